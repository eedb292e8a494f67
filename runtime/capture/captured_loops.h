#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "runtime/interpreter/code.h"
#include "runtime/ops/functional.h"

namespace relight {

class Functionalizer;

/// Decides what one capture does with the loops whose count is variable.
///
/// Such a loop is *rolled* if it can be: its body is captured once, as a `prim::Recurrence`. A list to which it appends
/// gets a single placeholder for the *run* of all those tensors, which only `stack` and `cat` can read. Any other loop
/// is unrolled, which pins its count, or left to the interpreter.
class CapturedLoops {
 public:
  /// Says whether an instruction may be unrolled for this count: a loop, or a call that returns a list of tensors.
  using Unrolling = std::function<bool(const Instruction& instruction, int64_t count)>;

  /// Returns what `capture` does, which gets the loops as its argument. If the model turns out to need the single items
  /// of a run, `capture` is called again, and that loop is not rolled. Without `may_unroll`, all may be unrolled.
  template <class Function>
  static auto during(const Function& capture, const Unrolling& may_unroll = nullptr) {
    std::unordered_set<const JitNode*> unrolled;
    while (true) {
      try {
        CapturedLoops loops(unrolled, may_unroll);
        return capture(loops);
      } catch (const MustUnroll& stop) {
        unrolled.insert(stop.loop);
      }
    }
  }

  /// Whether the interpreter can run a loop instead.
  bool may_refuse() const { return static_cast<bool>(may_unroll_); }
  bool may_unroll(const Instruction& instruction, int64_t count) const {
    return !may_unroll_ || may_unroll_(instruction, count);
  }
  bool may_roll(const Instruction& loop) const;

  /// A placeholder for the items along the first dimension of `stack`, which `loop` has appended. In PyTorch, some of
  /// them would share their memory with `aliases`.
  Tensor add_run(const Instruction& loop, const Tensor& stack, const Tensors& aliases);
  /// Sees each instruction without blocks before it runs. Returns its result if it joins a list that holds a run.
  std::optional<IValue> intercept(const Instruction& instruction, Args inputs);
  bool is_placeholder(const Tensor& tensor) const { return runs_.contains(tensor.identity()); }
  /// Says that all of `value` is read. It starts the capture again if there is a run in it.
  void read(const IValue& value);

  /// The lists that the innermost body has read so far, or null if none is being rolled.
  std::unordered_set<const void*>* read_lists = nullptr;

 private:
  struct MustUnroll : std::exception {
    explicit MustUnroll(const JitNode* loop) : loop(loop) {}

    const JitNode* loop;
  };
  struct Run {
    const JitNode* loop;
    const Functionalizer* owner;  ///< The body of a later loop has another, and cannot read the stack.
    Tensor placeholder;
    Tensor stack;
    /// Each alias, and its newest version when the loop ended.
    std::vector<std::pair<Tensor, Tensor>> aliases;
  };

  CapturedLoops(const std::unordered_set<const JitNode*>& unrolled, const Unrolling& may_unroll)
      : unrolled_(unrolled), may_unroll_(may_unroll) {}

  const Run* run_of(const IValue& item) const;
  Tensor join(const Operator& op, const Run& first, Args inputs) const;

  const std::unordered_set<const JitNode*>& unrolled_;
  const Unrolling& may_unroll_;
  std::unordered_map<const void*, Run> runs_;  ///< They are keyed by the identity of their placeholder.
};

}  // namespace relight
