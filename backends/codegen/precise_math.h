#pragma once

#include "backends/emit.h"

namespace relight::emit {

/// The functions that the C library has, to within a few units in the last place of a double.
enum class Precise : uint8_t { Exp, Expm1, Log, Log1p, Tanh, Erf, Sin, Cos, Pow, Atan2, Remainder };

/// Emits the function, which computes in doubles. On a CPU, single numbers and rare cases call the C library instead.
Val precise(Precise function, Val a, Val b);
inline Val precise(Precise function, Val a) { return precise(function, a, a); }

/// Computes `log(1 + x)` as precisely as `log` computes a logarithm, also for a tiny `x`.
Val log1p_from(Val (*log)(Val), Val x);

}  // namespace relight::emit
