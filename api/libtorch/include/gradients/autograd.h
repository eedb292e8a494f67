#pragma once

#include "../tensors/tensor.h"

/// Gradients flow from a tensor that the program has marked, through operators and through calls of modules.
/// History and `.grad` belong to the thread that made them. A module's weights and state get no gradient.
namespace c10 {
inline namespace on_relight {

/// Whether this thread records what gradients need. It does until it is told otherwise.
struct GradMode {
  static bool is_enabled();
  static void set_enabled(bool is_enabled);
};

/// Sets that for as long as it lives.
class AutoGradMode {
 public:
  AutoGradMode(bool is_enabled) { GradMode::set_enabled(is_enabled); }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(outer_); }

 private:
  bool outer_ = GradMode::is_enabled();
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

/// Older programs have these in the place of `InferenceMode`.
struct AutoDispatchBelowAutograd : NoGradGuard {
  AutoDispatchBelowAutograd(bool /*is_enabled*/ = true) {}
};
using AutoDispatchBelowADInplaceOrView = AutoDispatchBelowAutograd;
using AutoNonVariableTypeMode = AutoDispatchBelowAutograd;

/// It switches gradients off. The tensors that are made under it are ordinary ones.
class InferenceMode {
 public:
  InferenceMode(bool is_enabled = true);
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;
  ~InferenceMode();

  static bool is_enabled();

 private:
  AutoGradMode gradients_;
  bool outer_;
};

/// Stands for the keys of autograd. Excluding them switches gradients off.
inline constexpr struct AutogradKeys {
} autograd_dispatch_keyset;

namespace impl {
struct ExcludeDispatchKeyGuard : NoGradGuard {
  explicit ExcludeDispatchKeyGuard(AutogradKeys /*keys*/) {}
};
}  // namespace impl

/// The modes of the thread that made it, for another thread to work under.
class ThreadLocalState {
  friend class ThreadLocalStateGuard;

  bool is_inference_ = InferenceMode::is_enabled();
  bool is_grad_enabled_ = GradMode::is_enabled();
};

class ThreadLocalStateGuard {
 public:
  explicit ThreadLocalStateGuard(const ThreadLocalState& state)
      : inference_(state.is_inference_), gradients_(state.is_grad_enabled_) {}

 private:
  InferenceMode inference_;
  AutoGradMode gradients_;
};

}  // namespace on_relight
}  // namespace c10

namespace torch {
inline namespace on_relight {
namespace autograd {

using c10::AutoGradMode;
using c10::GradMode;
using Variable = Tensor;
using variable_list = std::vector<Tensor>;

inline Tensor make_variable(const Tensor& data, bool requires_grad = false) {
  return data.detach().requires_grad_(requires_grad);
}

// History stays for as long as its tensors do, whatever `retain_graph` says.

/// The gradient of `outputs`, each times its part of `grad_outputs`, for each of `inputs`.
variable_list grad(const variable_list& outputs, const variable_list& inputs, const variable_list& grad_outputs = {},
                   std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
                   bool allow_unused = false);
/// Adds the same to the `.grad` of each of `inputs`, or of each marked tensor if there are none.
void backward(const variable_list& outputs, const variable_list& grad_outputs = {},
              std::optional<bool> retain_graph = std::nullopt, bool create_graph = false,
              const variable_list& inputs = {});

}  // namespace autograd
}  // namespace on_relight
}  // namespace torch
