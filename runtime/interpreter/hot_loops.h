#pragma once

#include <atomic>
#include <vector>

#include "runtime/interpreter/number_host.h"

namespace relight {

class RegionCompiler;

/// Counts the work of one graph's loops over numbers, and compiles each once that has cost about as much as compiling
/// it will. Several threads may use it.
class HotLoops {
 public:
  HotLoops(const Code& code, RegionCompiler& compiler) : code_(code), compiler_(compiler), loops_(code.loop_count) {}

  /// Counts the instructions that a trip of `loop`, which `is_on_numbers`, has taken. Returns whether `finish` can take
  /// over.
  bool is_compiled_after(const Instruction& loop, int64_t steps);
  /// Runs the trips that are left, from the inputs of the body in `frame`, and writes the loop's outputs.
  void finish(const Instruction& loop, Frame& frame, NumberHost::Callbacks callbacks) const;

 private:
  struct Loop {
    std::atomic<int64_t> steps = 0;
    std::atomic<bool> is_compiled = false;
    NumberFunction function;
    std::vector<const Instruction*> instructions;
  };

  const Code& code_;
  RegionCompiler& compiler_;
  std::vector<Loop> loops_;
};

}  // namespace relight
