#include "runtime/interpreter/hot_loops.h"

#include "runtime/capture/region_compiler.h"
#include "runtime/interpreter/lower_loop.h"

namespace relight {
namespace {

/// Compiling takes about as long as interpreting this many instructions, and this many more for each of the loop's.
constexpr int64_t steps_to_compile = 30'000;
constexpr int64_t steps_to_compile_instruction = 2000;
/// A longer loop would keep LLVM, which no budget can stop, for more than about a second.
constexpr size_t most_instructions = 4096;

}  // namespace

bool HotLoops::is_compiled_after(const Instruction& loop, int64_t steps) {
  Loop& state = loops_[loop.slot];
  if (state.is_compiled.load(std::memory_order_acquire)) return true;
  if (loop.inner_count > most_instructions) return false;
  const int64_t threshold = steps_to_compile + (steps_to_compile_instruction * static_cast<int64_t>(loop.inner_count));
  // Only one thread passes the threshold. The others go on interpreting meanwhile.
  const int64_t before = state.steps.fetch_add(steps, std::memory_order_relaxed);
  if (before >= threshold || before + steps < threshold) return false;

  LoweredLoop lowered = lower_loop(loop, code_);
  state.function = compiler_.compile(lowered.code);
  state.instructions = std::move(lowered.instructions);
  state.is_compiled.store(state.function != nullptr, std::memory_order_release);
  return state.function != nullptr;
}

void HotLoops::finish(const Instruction& loop, Frame& frame, NumberHost::Callbacks callbacks) const {
  const Loop& state = loops_[loop.slot];
  NumberHost(frame, state.instructions, std::move(callbacks)).run(state.function);
}

}  // namespace relight
