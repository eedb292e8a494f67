#pragma once

/// All that a plug-in needs. docs/extending.md is its manual.

#include "runtime/class.h"
#include "runtime/devices.h"
#include "runtime/dispatch/plugin.h"
#include "runtime/dispatch/registry.h"
#include "runtime/dispatch/schema_info.h"
#include "runtime/dispatch/typed_operator.h"
#include "runtime/keys/tracer.h"
#include "runtime/ops/functional.h"
