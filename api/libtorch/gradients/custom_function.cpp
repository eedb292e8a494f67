#include "api/libtorch/include/gradients/custom_function.h"

#include "api/libtorch/host_code.h"
#include "api/libtorch/include/tensors/functions.h"
#include "api/libtorch/native.h"

namespace own = relight::libtorch;

namespace torch::inline on_relight::autograd {
namespace {

/// For each argument that is a tensor, what `is_wanted` says of its position among all.
template <class IsWanted>
std::vector<bool> wanted_tensors(const std::vector<bool>& is_tensor, const IsWanted& is_wanted) {
  std::vector<bool> wanted;
  for (size_t i = 0; i < is_tensor.size(); ++i) {
    if (is_tensor[i]) wanted.push_back(is_wanted(i));
  }
  return wanted;
}

size_t position_of(const Tensor& tensor, const variable_list& tensors) {
  return std::ranges::find_if(tensors, [&](const Tensor& other) { return other.is_same(tensor); }) - tensors.begin();
}

}  // namespace

/// The call as the tape holds it. Its `arguments` are the tensors that `forward` has saved.
class FunctionCall::Saved : public relight::SavedCall {
 public:
  Saved(AutogradContext context, Backward backward, std::vector<bool> is_tensor, const variable_list& results)
      : SavedCall{&operator_},
        context_(std::move(context)),
        backward_(std::move(backward)),
        is_tensor_(std::move(is_tensor)) {
    for (const Tensor& result : results) results_.emplace_back(result.sizes().vec(), result.scalar_type());
  }

 private:
  variable_list seeds_for(const relight::Backward& request) const {
    variable_list seeds;
    for (const auto& [sizes, dtype] : results_)
      seeds.push_back(context_.gets_zeros_ && dtype != ScalarType::Undefined ? zeros(sizes, dtype) : Tensor());
    seeds[request.result] = own::wrap(request.gradient);
    return seeds;
  }

  relight::Tensor differentiate(const relight::Backward& request) const {
    AutogradContext context = context_;
    for (size_t i = 0; i < arguments.size(); ++i)
      context.saved_.push_back(arguments[i].is_none() ? Tensor() : own::wrap(request.tensor(i)));
    context.is_wanted_ = wanted_tensors(is_tensor_, [&](size_t i) { return i == request.operand; });
    const variable_list gradients = own::run_host_code([&] { return backward_(&context, seeds_for(request)); });
    relight::check(gradients.size() >= is_tensor_.size(),
                   "a Function has {} arguments, but its backward gives {} gradients", is_tensor_.size(),
                   gradients.size());
    return own::native(gradients[request.operand]);
  }

  relight::Operator operator_{
      .schema = {.name = relight::Symbol("relight::custom_function")},
      .kind = relight::OperatorKind::Opaque,
      .derivative = [this](const relight::Backward& request) { return differentiate(request); }};
  AutogradContext context_;
  Backward backward_;
  std::vector<bool> is_tensor_;
  std::vector<std::pair<std::vector<int64_t>, ScalarType>> results_;
};

variable_list FunctionCall::run(const Forward& forward, Backward backward) const {
  std::vector<relight::Tensor> operands;
  std::vector<bool> is_tensor;
  for (const std::optional<Tensor>& argument : arguments_) {
    operands.push_back(own::native(argument.value_or(Tensor())));
    is_tensor.push_back(argument.has_value());
  }
  AutogradContext context;
  context.is_wanted_ =
      wanted_tensors(is_tensor, [&](size_t i) { return GradMode::is_enabled() && arguments_[i]->requires_grad(); });
  variable_list given = [&] {
    const NoGradGuard no_grad;
    return forward(&context);
  }();
  if (std::ranges::count(context.is_wanted_, true) == 0) return given;

  return own::guarded([&] {
    const variable_list saved = std::exchange(context.saved_, {});
    const variable_list constants = std::exchange(context.constants_, {});
    const auto call = std::make_shared<Saved>(std::move(context), std::move(backward), is_tensor, given);
    const own::Recording recording;
    const std::vector<relight::Version::Edge> edges = recording.edges_to(operands);
    variable_list results = given;
    for (size_t i = 0; i < given.size(); ++i) {
      if (isFloatingType(given[i].scalar_type()) && position_of(given[i], constants) == constants.size())
        results[i] = own::wrap(recording.add_result(own::native(given[i]), i, call, edges));
    }
    for (const Tensor& tensor : saved) {
      const size_t number = position_of(tensor, given);  // A saved result has the history of the call.
      recording.save(own::native(number < given.size() ? results[number] : tensor), call);
    }
    recording.hand_over(std::vector<relight::IValue>(operands.begin(), operands.end()),
                        relight::as_args(own::native(IValue(results))));
    return results;
  });
}

}  // namespace torch::inline on_relight::autograd
