#include "api/libtorch/include/gradients/autograd.h"

#include "api/libtorch/call.h"
#include "api/libtorch/gradients/history.h"
#include "api/libtorch/include/tensors/functions.h"
#include "api/libtorch/native.h"
#include "runtime/keys/autograd/reverse.h"

namespace own = relight::libtorch;
using own::call;
using own::guarded;
using own::HostModes;
using own::LazyOperator;
using own::Recording;

namespace c10::inline on_relight {

bool GradMode::is_enabled() { return HostModes::current().is_grad_enabled; }

void GradMode::set_enabled(bool is_enabled) { HostModes::current().is_grad_enabled = is_enabled; }

InferenceMode::InferenceMode(bool is_enabled)
    : gradients_(!is_enabled), outer_(std::exchange(HostModes::current().is_inference, is_enabled)) {}

InferenceMode::~InferenceMode() { HostModes::current().is_inference = outer_; }

bool InferenceMode::is_enabled() { return HostModes::current().is_inference; }

}  // namespace c10::inline on_relight

namespace at::inline on_relight {

bool Tensor::requires_grad() const { return defined() && own::is_followed(own::native(*this)); }

bool Tensor::is_leaf() const { return !own::has_history(own::defined(*this)); }

const Tensor& Tensor::requires_grad_(bool is_required) const {
  static LazyOperator op{"aten::requires_grad_"};
  call<void>(op, {*this, is_required});
  return *this;
}

void Tensor::retain_grad() const {
  static LazyOperator op{"aten::retain_grad"};
  TORCH_CHECK(requires_grad(), "can't retain_grad on Tensor that has requires_grad=False");
  call<void>(op, {*this});
}

const Tensor Tensor::grad() const {
  if (!requires_grad()) return {};
  return guarded([&] {
    const Recording recording;
    const relight::Tensor gradient = relight::stored_gradient(Recording::tape(), own::defined(*this));
    recording.hand_over({}, relight::as_args(relight::IValue(gradient)));
    return own::wrap(gradient);
  });
}

Tensor& Tensor::mutable_grad() const {
  const relight::Tensor& tensor = own::defined(*this);
  return guarded([&]() -> Tensor& {
    const Recording recording;
    const relight::Version::Read place = Recording::tape().read(tensor);
    TORCH_CHECK(place.version, "the tensor requires no gradient, so it has no place for one");
    TORCH_CHECK_NOT_IMPLEMENTED(place.window == place.version->layout,
                                "the .grad of a tensor with gaps cannot be replaced");
    recording.hand_over(relight::as_args(relight::IValue(tensor)), {});
    return own::lend(place.version->gradient);
  });
}

void Tensor::backward(const Tensor& gradient, std::optional<bool> retain_graph, bool create_graph,
                      std::optional<TensorList> inputs) const {
  torch::autograd::backward({*this}, {gradient}, retain_graph, create_graph, inputs.value_or(TensorList()).vec());
}

}  // namespace at::inline on_relight

namespace torch::inline on_relight::autograd {
namespace {

List<std::optional<Tensor>> as_seeds(const variable_list& grad_outputs) {
  const List<std::optional<Tensor>> seeds;
  for (const Tensor& seed : grad_outputs) seeds.push_back(seed);
  return seeds;
}

void require_history(const variable_list& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i)
    TORCH_CHECK(outputs[i].requires_grad(), "element ", i,
                " of tensors does not require grad and does not have a grad_fn");
}

}  // namespace

variable_list grad(const variable_list& outputs, const variable_list& inputs, const variable_list& grad_outputs,
                   std::optional<bool> retain_graph, bool create_graph, bool allow_unused) {
  static LazyOperator op{"aten::grad"};
  require_history(outputs);
  const auto all =
      call<IValue>(op, {outputs, inputs, as_seeds(grad_outputs), retain_graph, create_graph, allow_unused});
  variable_list gradients;
  std::ranges::transform(all.toListRef(), std::back_inserter(gradients), own::as_result<Tensor>);
  return gradients;
}

void backward(const variable_list& outputs, const variable_list& grad_outputs, std::optional<bool> retain_graph,
              bool create_graph, const variable_list& inputs) {
  static LazyOperator op{"aten::backward.TensorList"};
  require_history(outputs);
  if (inputs.empty()) return call<void>(op, {outputs, as_seeds(grad_outputs), retain_graph, create_graph});

  const variable_list gradients = grad(outputs, inputs, grad_outputs, retain_graph, create_graph, true);
  const AutoGradMode mode(create_graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Tensor earlier = inputs[i].grad();
    if (earlier.defined() && !create_graph) {
      earlier += gradients[i];
    } else {
      inputs[i].mutable_grad() = earlier.defined() ? earlier + gradients[i] : gradients[i];
    }
  }
}

}  // namespace torch::inline on_relight::autograd
