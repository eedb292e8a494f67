#pragma once

#include "runtime/interpreter/code.h"
#include "runtime/plan/number_code.h"

namespace relight {

/// A loop as a program for a `NumberHost`.
// NOLINTNEXTLINE(bugprone-exception-escape): moving the small vectors of an `ExprGraph` never allocates.
struct LoweredLoop {
  NumberCode code;
  std::vector<const Instruction*> instructions;  ///< Those that it may leave to the interpreter.
};

/// Translates `loop`, which lies in `code` and `is_on_numbers`. Its bools, ints and floats become variables.
///
/// The program takes over at the start of a trip, when the frame holds the inputs of the body. It runs all trips that
/// are left, and writes the outputs of the loop.
LoweredLoop lower_loop(const Instruction& loop, const Code& code);

}  // namespace relight
