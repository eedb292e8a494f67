#pragma once

#include <optional>

#include "runtime/keys/autograd/tape.h"

/// A model's history ends with its call, but a program's lasts for as long as its tensors do. So each thread has one
/// tape of its own, which is in force only while the program calls an operator that concerns it.
namespace relight::libtorch {

/// What a program has set on its thread.
struct HostModes {
  static HostModes& current();

  bool is_grad_enabled = true;
  bool is_inference = false;
  /// Whether a model or a backward pass has called the program's code. The tape is then the caller's, if there is any.
  bool is_in_kernel = false;
};

/// Whether gradients can flow to `tensor` or through it.
bool is_followed(const Tensor& tensor);
/// Whether `tensor` was computed from one that is marked, or views one.
bool has_history(const Tensor& tensor);

/// Puts this thread's tape and its `HostModes` in force, for as long as it lives.
class Recording {
 public:
  Recording();

  /// Whether the tape must see a call with these arguments, which `writes` to one of them or not.
  static bool is_needed(Args arguments, bool writes);
  /// Throws in a kernel whose model has none.
  static Tape& tape();

  // For a call that the tape has not seen, and that goes on it as one operator.
  /// The edges to those of `operands` that gradients flow to. Some may be undefined.
  std::vector<Version::Edge> edges_to(std::span<const Tensor> operands) const;
  /// A copy of `result` whose history says that it is the result `number` of `call`.
  Tensor add_result(const Tensor& result, size_t number, const std::shared_ptr<SavedCall>& call,
                    const std::vector<Version::Edge>& edges) const;
  /// Adds `tensor`, which may be undefined, to the arguments of `call`. A later write to it makes `call` an error.
  void save(const Tensor& tensor, const std::shared_ptr<SavedCall>& call) const;

  /// Must follow a write to a `tensor` that had no history before.
  void note_write(const Tensor& tensor) const;
  /// Must follow each call, since the history of a tensor that the program was never handed is freed. It may do that.
  void hand_over(Args arguments, Args results) const;

 private:
  bool is_for_host() const { return as_current_.has_value(); }

  GradientMode mode_{HostModes::current().is_grad_enabled};
  std::optional<ScopedValue<Tape*>> as_current_;
  std::optional<IncludeKeys> keys_;
};

}  // namespace relight::libtorch
