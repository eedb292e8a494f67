#pragma once

#include <deque>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "runtime/dispatch/operator.h"

namespace relight {

/// Runs a call on known tensors now, which pins whatever is variable in it.
IValue evaluate_known(const Operator& op, Args args);

/// The tensors of one capture that would have been known, had they not depended on a variable size.
///
/// Those with plain sizes of their own, such as `torch.tensor([height, width])`, can still be computed if the model
/// reads one. All of them so far are then computed, which pins the sizes that went into any, and no others.
class PostponedTensors {
 public:
  /// Whether each tensor in `args` is known or postponed.
  bool covers(Args args) const;
  /// Notes a tensor that cannot be computed here. The capture must keep its storage alive.
  void add(const Tensor& tensor) { storages_.insert(tensor.storage().get()); }
  /// Notes the `results` of a recorded call whose arguments this covers.
  void add(const Operator& op, Args args, const IValue& results);

  /// `args` with known tensors in the place of postponed ones, or nothing if one cannot be computed.
  std::optional<std::vector<IValue>> computed(Args args);

 private:
  struct Call {
    const Operator* op;
    std::vector<IValue> args;
    IValue results;
  };

  bool can_compute(Args args) const;
  std::vector<IValue> with_elements(Args args) const;

  std::unordered_set<const Storage*> storages_;
  std::deque<Call> pending_;
  /// The elements of each result of such calls. They are null while it is pending.
  std::unordered_map<const Storage*, std::shared_ptr<Storage>> elements_;
};

}  // namespace relight
