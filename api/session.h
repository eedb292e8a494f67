#pragma once

#include <memory>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "api/batching.h"
#include "api/model.h"
#include "api/session_state.h"

namespace relight {

/// The arguments of a method, without `self`. They are converted to the declared types, and defaults fill the gaps.
struct Inputs {
  std::vector<IValue> positional;
  std::vector<std::pair<std::string, IValue>> keywords;
};

struct Call {
  MemberPath method;
  Inputs inputs;
};

/// A call that is ready to run.
struct BoundCall {
  std::shared_ptr<const Model> model;
  const Function* entry;          ///< It belongs to the model's optimized code.
  std::vector<IValue> arguments;  ///< They are converted and complete. The first is a copy of the state.
};

/// An argument's index or name, and then the indices and keys that lead to a tensor within it.
using ArgumentPath = std::vector<IValue>;

/// The indices and keys that lead to a part of a result. If it is empty, that is the whole.
using ResultPath = std::vector<IValue>;

/// The sizes that one dimension of a tensor argument may have. Ranges with equal bounds are taken to vary together.
struct SizeRange {
  IValue argument;  ///< Its index or its name. In a list, a tuple or a dict, the range is for all tensors.
  int64_t dim;
  int64_t least;
  int64_t most;
};

struct ValueAndGradient {
  IValue value;
  Tensor gradient;
};

/// One stream of calls to a model: its state, over the model's shared weights and code.
///
///     Session session(Model::load("model.pt"));
///     Tensor y = session.forward({{x}}).to_tensor();
///
/// All methods are safe to call from several threads. Calls run at once if the model has no state, and else in turn.
class Session {
 public:
  /// Starts from the state that the model was saved with.
  explicit Session(const std::shared_ptr<const Model>& model) : model_(model), state_(*model, model->module().self) {}
  /// Starts from the state that `other` has now. Its tensors are copied only when one of the two is about to write.
  Session(const Session& other) : Session(other.fork()) {}
  Session& operator=(const Session&) = delete;
  ~Session() = default;

  std::shared_ptr<const Model> model() const;

  /// The method that calling the submodule at `path` runs: `__call__` if it has forward hooks, and else `forward`.
  MemberPath call_method(MemberPath path = {}) const;

  /// A name such as `forward` stands for the first of the overloads `forward__0`, `forward__1`, ... that fits.
  /// Writes to an argument's elements reach the caller. A result never shares memory with a frozen weight.
  IValue call(const MemberPath& method, const Inputs& inputs);
  IValue forward(const Inputs& inputs) { return call({"forward"}, inputs); }
  /// A call's result, and the gradient of the sum of its floating-point tensors with respect to the argument at `wrt`.
  /// The first one for a method optimizes the model again, for this session alone.
  ValueAndGradient value_and_grad(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt = {0});
  /// The part `of` a call's result, with each tensor in it replaced by its derivative. That has the tensor's sizes, and
  /// then those of the argument at `wrt`.
  IValue jacobian(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt = {0},
                  const ResultPath& of = {});
  /// The second derivative of the sum of the floating-point tensors in that part. It has the argument's sizes twice.
  Tensor hessian(const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt = {0},
                 const ResultPath& of = {});
  /// Runs a method that takes one sample on a batch. The samples share the state, which must not come to differ among
  /// them.
  IValue vmap(const MemberPath& method, const Inputs& inputs, const BatchDims& dims = {});
  /// Compiles what such calls will need, leaving the state and the arguments as they are.
  void prepare(const MemberPath& method, const Inputs& inputs);
  /// The same for all sizes in `ranges`. It calls the model on `inputs` repeated or cut to several of those sizes.
  void prepare(const MemberPath& method, const Inputs& inputs, std::span<const SizeRange> ranges);
  /// What each of `calls` would run now, for tools that run it in another way. All have the same model and state.
  std::vector<BoundCall> bind(std::span<const Call> calls);

  /// Throws an `ErrorKind::Usage` error, which lists the methods, if there is none at `path`. Of overloads, gives the
  /// first.
  const Function& method(const MemberPath& path) const;
  /// The type of the submodule at `path`, which is the root if that is empty.
  std::shared_ptr<const ClassType> type_of(const MemberPath& path) const;
  /// A copy of the current value of an attribute or a constant. For a submodule, an object without attributes.
  IValue attribute(const MemberPath& path) const;
  /// The same, but a tensor of the state is a view of it, so a write to that reaches the model. Any other tensor, and
  /// one that the host cannot write as it is, is a copy in a frozen storage.
  IValue attribute_view(const MemberPath& path) const;
  /// The submodule at `path` as it was loaded, but with a copy of its current state.
  Module snapshot(const MemberPath& path) const;
  /// These optimize the model again, for this session alone.
  void set_attribute(const MemberPath& path, const IValue& value);
  void set_training(const MemberPath& path, bool training);

 private:
  using Fork = std::pair<std::shared_ptr<const Model>, SessionState>;

  explicit Session(Fork fork) : model_(std::move(fork.first)), state_(std::move(fork.second)) {}
  Fork fork() const;
  Object& self() const { return *state_.shared(); }

  /// Optimizes the model again, for its state after `edit` and with an entry for `method`, unless `edit` returns false.
  /// A tensor that is state before and after keeps its memory, which the caller may be viewing.
  void derive(const std::function<bool(const std::shared_ptr<Object>& self)>& edit, const MemberPath& method = {});
  /// The attribute or constant at `path`, with each tensor mapped. It needs the lock.
  IValue read_attribute(const MemberPath& path, const std::function<Tensor(const Tensor&)>& map) const;
  /// Returns nothing if `method` is not overloaded.
  std::optional<MemberPath> choose_overload(const MemberPath& method, const Inputs& inputs) const;
  /// Makes sure that the model has an entry for `method`.
  void admit(const MemberPath& method);
  /// Calls `action` with the entry for `method`, under the lock that a call needs.
  template <class Action>
  IValue with_entry(const MemberPath& method, const Inputs& inputs, const Action& action);
  /// `kind` names the entry, as `gradient_entry` does, and `more` are the arguments that it takes after the tensor.
  IValue differentiate(std::string_view kind, const MemberPath& method, const Inputs& inputs, const ArgumentPath& wrt,
                       Args more);

  mutable std::shared_mutex mutex_;
  std::shared_ptr<const Model> model_;
  mutable SessionState state_;
};

/// `forward` for an overload such as `forward__1`, and any other name unchanged.
std::string_view without_overload_suffix(std::string_view method);

/// `forward(x: Tensor, scale: float = 1.0) -> Tensor`, without `self`.
std::string signature(const Function& method);

}  // namespace relight
