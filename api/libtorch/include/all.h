#pragma once

/// What each of libtorch's include paths, such as <torch/script.h> or <ATen/ATen.h>, stands for.

// Programs count on libtorch's headers to include these.
#include <algorithm>
#include <any>
#include <array>
#include <atomic>
#include <bitset>
#include <cassert>
#include <cfloat>
#include <chrono>
#include <climits>
#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <functional>
#include <iomanip>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <queue>
#include <random>
#include <set>
#include <sstream>
#include <stack>
#include <thread>
#include <unordered_map>
#include <unordered_set>

#include "autograd.h"
#include "conversions.h"
#include "custom_class.h"
#include "custom_function.h"
#include "dispatch.h"
#include "functional.h"
#include "functions.h"
#include "indexing.h"
#include "library.h"
#include "logging.h"
#include "module.h"
#include "optim.h"
#include "profiler.h"
#include "serialize.h"
#include "settings.h"
#include "training.h"
