#pragma once

#include <functional>

#include "../script/ivalue.h"
#include "autograd.h"

/// Functions whose derivative a program writes itself, as libraries of operators do to give forces.
namespace torch {
inline namespace on_relight {
namespace autograd {

using tensor_list = std::vector<Tensor>;

/// What the `forward` of a `Function` leaves for its `backward`.
class AutogradContext {
 public:
  void save_for_backward(variable_list tensors) { saved_ = std::move(tensors); }
  variable_list get_saved_variables() const { return saved_; }
  /// `index` counts only the arguments that are tensors.
  bool needs_input_grad(size_t index) const { return index < is_wanted_.size() && is_wanted_[index]; }
  void mark_non_differentiable(variable_list results) { constants_ = std::move(results); }
  /// Says whether `backward` gets zeros or undefined tensors for the results that have no gradient.
  void set_materialize_grads(bool gets_zeros) { gets_zeros_ = gets_zeros; }
  void mark_dirty(const variable_list& written) RELIGHT_UNAVAILABLE("a Function cannot write to its arguments here");

  std::unordered_map<std::string, IValue> saved_data;

 private:
  friend class FunctionCall;

  variable_list saved_;
  variable_list constants_;
  std::vector<bool> is_wanted_;
  bool gets_zeros_ = true;
};

/// One call of a `Function`.
class FunctionCall {
 public:
  using Forward = std::function<variable_list(AutogradContext*)>;
  using Backward = std::function<variable_list(AutogradContext*, variable_list)>;

  /// Notes the next argument, for which `backward` returns one gradient, or one for each item of a `TensorList`.
  void add(const Tensor& tensor) { arguments_.emplace_back(tensor); }
  void add(const std::optional<Tensor>& tensor) {
    arguments_.push_back(tensor && tensor->defined() ? tensor : nullopt);
  }
  void add(TensorList tensors) { arguments_.insert(arguments_.end(), tensors.begin(), tensors.end()); }
  template <class Other>
  void add(const Other& /*value*/) {
    arguments_.emplace_back();
  }

  /// Runs `forward` with gradients off, and puts the call on the tape if they could flow through it.
  variable_list run(const Forward& forward, Backward backward) const;

 private:
  class Saved;

  std::vector<std::optional<Tensor>> arguments_;
};

/// `Derived` has the static functions `forward` and `backward`. A backward pass calls the latter once for each pair of
/// an argument and a result that it needs.
template <class Derived>
struct Function {
  template <class... Types>
  static auto apply(Types&&... arguments) {
    using Result = decltype(Derived::forward(nullptr, std::forward<Types>(arguments)...));
    FunctionCall call;
    (call.add(arguments), ...);
    variable_list results = call.run(
        [&](AutogradContext* context) {
          return variable_list{Derived::forward(context, std::forward<Types>(arguments)...)};
        },
        [](AutogradContext* context, variable_list gradients) { return Derived::backward(context, gradients); });
    if constexpr (std::is_same_v<Result, Tensor>) {
      return results[0];
    } else {
      return results;
    }
  }
};

}  // namespace autograd
}  // namespace on_relight
}  // namespace torch
