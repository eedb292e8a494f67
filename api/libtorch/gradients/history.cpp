#include "api/libtorch/gradients/history.h"

namespace relight::libtorch {
namespace {

constinit thread_local HostModes modes;
/// It is null until the thread has needed a tape, and again once the thread ends.
constinit thread_local Tape* host_tape = nullptr;

/// Undoes, when it ends, what making or ending a `Tape` meanwhile has done to the thread.
struct KeptThreadState {
  ScopedValue<Tape*> tape{ThreadState::current().tape, Tape::current()};
  LocalKeys keys{LocalKeys::included(), LocalKeys::excluded()};
};

class ThreadTape {
 public:
  ThreadTape() {
    const KeptThreadState kept;
    host_tape = &tape_.emplace();
  }
  ThreadTape(const ThreadTape&) = delete;
  ThreadTape& operator=(const ThreadTape&) = delete;
  ~ThreadTape() {
    const KeptThreadState kept;
    host_tape = nullptr;
    tape_.reset();
  }

  /// Frees dead history whenever the tape has doubled, so that the cost is in proportion to what is recorded.
  Tape& swept() {
    constexpr size_t slack = 8;
    survivors_ = std::min(survivors_, tape_->versions().size());
    if (tape_->versions().size() > (2 * survivors_) + slack) {
      tape_->sweep();
      survivors_ = tape_->versions().size();
    }
    return *tape_;
  }

 private:
  std::optional<Tape> tape_;
  size_t survivors_ = 0;
};

const Tape* tape_in_charge() { return modes.is_in_kernel ? Tape::current() : host_tape; }

}  // namespace

HostModes& HostModes::current() { return modes; }

bool is_followed(const Tensor& tensor) { return tensor.requires_grad() || has_history(tensor); }

bool has_history(const Tensor& tensor) {
  const Tape* tape = tape_in_charge();
  return tape && tape->has_history(tensor);
}

Recording::Recording() {
  if (modes.is_in_kernel) return;
  thread_local ThreadTape own;
  as_current_.emplace(ThreadState::current().tape, &own.swept());
  keys_.emplace(autograd_keys);
}

bool Recording::is_needed(Args arguments, bool writes) {
  // A write may hit what the tape has saved.
  bool is_concerned = modes.is_in_kernel || (writes && host_tape && !host_tape->is_blank());
  for_each_tensor(arguments, [&](const Tensor& tensor) { is_concerned = is_concerned || is_followed(tensor); });
  return is_concerned;
}

Tape& Recording::tape() {
  check(Tape::current() != nullptr, "a kernel cannot ask for gradients unless its model does");
  return *Tape::current();
}

}  // namespace relight::libtorch
