#include "api/libtorch/gradients/history.h"

#include "api/libtorch/gradients/holdings.h"
#include "ir/values/parts.h"
#include "runtime/ops/functional.h"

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

  static ThreadTape& current() {
    thread_local ThreadTape own;
    return own;
  }

  Tape& tape() { return *tape_; }
  Holdings& holdings() { return holdings_; }

  /// Frees dead history once as much has happened as was left the last time, so that the cost is in proportion.
  void tidy() {
    constexpr size_t slack = 8;
    survivors_ = std::min(survivors_, size());
    if (size() + ++calls_ <= (2 * survivors_) + slack) return;
    tape_->keep_only(holdings_.survivors());
    survivors_ = size();
    calls_ = 0;
  }

 private:
  size_t size() const { return tape_->versions().size() + holdings_.size(); }

  std::optional<Tape> tape_;
  Holdings holdings_;
  size_t survivors_ = 0;
  size_t calls_ = 0;
};

/// Calls `visit` on the tensors in `values`, and on the parts of wrappers, whose history lies in those.
template <class Visit>
void for_each_with_parts(Args values, const Visit& visit) {
  for_each_tensor(values, [&](const Tensor& tensor) {
    visit(tensor);
    if (tensor.is_wrapper()) std::ranges::for_each(tensor.parts()->tensors, visit);
  });
}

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
  as_current_.emplace(ThreadState::current().tape, &ThreadTape::current().tape());
  keys_.emplace(autograd_keys);
}

bool Recording::is_needed(Args arguments, bool writes) {
  // A write may hit what the tape has saved.
  bool is_concerned = modes.is_in_kernel || (writes && host_tape && !host_tape->is_blank());
  for_each_with_parts(arguments, [&](const Tensor& tensor) { is_concerned = is_concerned || is_followed(tensor); });
  return is_concerned;
}

Tape& Recording::tape() {
  check(Tape::current() != nullptr, "a kernel cannot ask for gradients unless its model does");
  return *Tape::current();
}

std::vector<Version::Edge> Recording::edges_to(std::span<const Tensor> operands) const {
  std::vector<Version::Edge> edges;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].defined() && is_followed(operands[i])) edges.push_back({tape().read(operands[i]), i});
  }
  return edges;
}

Tensor Recording::add_result(const Tensor& result, size_t number, const std::shared_ptr<SavedCall>& call,
                             const std::vector<Version::Edge>& edges) const {
  Tensor copy = clone(detach(result));  // History belongs to memory, so each result needs its own.
  tape().add_version(copy, {.kind = Version::Kind::Result,
                            .layout = layout_of(copy),
                            .dtype = copy.dtype(),
                            .edges = edges,
                            .call = call,
                            .result = number});
  return copy;
}

void Recording::save(const Tensor& tensor, const std::shared_ptr<SavedCall>& call) const {
  call->arguments.emplace_back(tensor.defined() ? tensor.view(tensor.geometry()) : tensor);
  call->guards.push_back(SavedCall::Guard::Intact);
  if (tensor.defined()) tape().add_reader(*tensor.storage(), call);
}

void Recording::note_write(const Tensor& tensor) const {
  if (is_for_host() && is_followed(tensor)) ThreadTape::current().holdings().add_memory(tensor);
}

void Recording::hand_over(Args arguments, Args results) const {
  if (!is_for_host()) return;
  ThreadTape& own = ThreadTape::current();
  for (const Args values : {arguments, results}) {
    for_each_with_parts(values, [&](const Tensor& tensor) {
      if (is_followed(tensor)) own.holdings().add(tensor);
    });
  }
  own.tidy();
}

}  // namespace relight::libtorch
