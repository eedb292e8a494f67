#include "runtime/autograd/pull_back.h"
#include "runtime/ops/named_arguments.h"
#include "runtime/ops/spatial.h"

/// The backward operators of normalizations, which work from what the forward operators saved.
namespace relight {
namespace {

using Wanted = std::vector<bool>;

void check_gradient(const Tensor& gradient, const Tensor& tensor) {
  check(gradient.sizes() == tensor.sizes(), "the gradient {} does not fit {}", gradient, tensor);
}

/// A call of `(input - center) * scale * weight + bias`, in which all broadcast together.
struct Normalization {
  Tensor input;
  Tensor center;  ///< It is undefined if the input is only scaled.
  Tensor scale;
  Tensor weight;  ///< May be undefined.
  /// The dimensions over which the statistics were taken from the input. It is absent if they are constants.
  std::optional<Dims> observed_dims;
  /// The dimensions along which the weight and the bias repeat.
  Dims shared_dims;

  /// Those of the input, the weight and the bias, as far as `wanted` goes. The last two get `parameter_sizes`.
  Tensors gradients(const Tensor& gradient, const Wanted& wanted, const Dims& parameter_sizes) const {
    const size_t count = center.defined() ? 3 : 2;
    check(wanted.size() == count, "output_mask must have {} entries, but has {}", count, wanted.size());
    const Tensor seed = widen(reshape(gradient, input.sizes()));
    const Tensor normalized = (center.defined() ? widen(input) - center : widen(input)) * scale;
    const auto of_parameter = [&](const Tensor& terms) {
      return packed(
          reshape(cast(sum(terms, shared_dims), (weight.defined() ? weight : input).dtype()), parameter_sizes));
    };
    Tensors all(count);
    if (wanted[0]) all[0] = reshape(cast(of_input(seed, normalized), input.dtype()), gradient.sizes());
    if (wanted[1]) all[1] = of_parameter(seed * normalized);
    if (count > 2 && wanted[2]) all[2] = of_parameter(clone(seed));
    return all;
  }

  Tensor of_input(const Tensor& seed, const Tensor& normalized) const {
    const Tensor direct = weight.defined() ? seed * weight : seed;
    if (!observed_dims) return direct * scale;
    const Tensor with_spread = direct - (normalized * mean(direct * normalized, *observed_dims));
    return (center.defined() ? with_spread - mean(direct, *observed_dims) : with_spread) * scale;
  }
};

/// `statistic` with these sizes. It may be undefined.
Tensor shaped(const Tensor& statistic, const Dims& sizes) {
  return statistic.defined() ? reshape(statistic, sizes) : statistic;
}

/// Serves the RMS norm too, which has no mean.
IValue layer_norm_backward(const NamedArguments& given) {
  const Tensor input = given.get("input");
  const Tensor gradient = given.get("grad_out");
  const Dims sizes = given.get<Dims>("normalized_shape");
  const int64_t rank = std::ssize(sizes);
  check_gradient(gradient, input);
  check(rank > 0 && rank <= input.dim() && last_sizes(input, rank) == sizes,
        "the input has the sizes {}, which do not end in the normalized shape {}", input.sizes(), sizes);
  const Dims per_row = with_last_sizes(input, rank, Dims(rank, 1));
  const Normalization norm{.input = input,
                           .center = shaped(given.get("mean"), per_row),
                           .scale = reshape(given.get("rstd"), per_row),
                           .weight = shaped(given.get("weight"), sizes),
                           .observed_dims = last_dims(rank),
                           .shared_dims = identity_order(input.dim() - rank)};
  Tensors gradients = norm.gradients(gradient, given.get<Wanted>("output_mask"), sizes);
  if (gradients[0].defined()) gradients[0] = packed(gradients[0]);
  return as_results(gradients);
}

IValue image_results(const Tensor& input, Tensors gradients) {
  if (gradients[0].defined()) gradients[0] = in_layout_of(input, gradients[0]);
  return as_results(gradients);
}

IValue group_norm_backward(const Tensor& gradient, const Tensor& input, const Tensor& center, const Tensor& scale,
                           const Tensor& weight, int64_t batch, int64_t channels, int64_t pixels, int64_t groups,
                           const Wanted& wanted) {
  check_gradient(gradient, input);
  check(groups > 0 && channels % groups == 0, "{} channels cannot form {} groups", channels, groups);
  const Normalization norm{.input = reshape(input, {batch, groups, channels / groups, pixels}),
                           .center = reshape(center, {batch, groups, 1, 1}),
                           .scale = reshape(scale, {batch, groups, 1, 1}),
                           .weight = shaped(weight, {groups, channels / groups, 1}),
                           .observed_dims = Dims{2, 3},
                           .shared_dims = {0, 3}};
  return image_results(input, norm.gradients(gradient, wanted, {channels}));
}

/// What some schemas call `save_var` is the reciprocal of the standard deviation as well.
IValue batch_norm_backward(const NamedArguments& given) {
  const Tensor input = given.get("input");
  const Tensor gradient = given.get("grad_out", given.get("grad_output"));
  check_gradient(gradient, input);
  check(input.dim() >= 2, "it needs an input with channels, not {}", input);
  const bool is_training = given.get<bool>("train", given.get<bool>("update", true));
  const Tensor center = given.get(is_training ? "save_mean" : "running_mean");
  const Tensor spread = is_training ? given.get("save_invstd", given.get("save_var")) : given.get("running_var");
  check(center.defined() && spread.defined(), "the {} statistics are missing", is_training ? "saved" : "running");

  Dims per_channel(input.dim(), 1);
  per_channel[1] = input.size(1);
  Dims others = identity_order(input.dim());
  others.erase(others.begin() + 1);
  const Normalization norm{
      .input = input,
      .center = reshape(center, per_channel),
      .scale = reshape(is_training ? spread : rsqrt(widen(spread) + given.get<double>("eps")), per_channel),
      .weight = shaped(given.get("weight"), per_channel),
      .observed_dims = is_training ? std::optional(others) : std::nullopt,
      .shared_dims = others};
  return image_results(input,
                       norm.gradients(gradient, given.get<Wanted>("output_mask", Wanted(3, true)), {input.size(1)}));
}

IValue weight_norm_backward(const Tensor& gradient, const Tensor& direction, const Tensor& length,
                            const IValue& /*norms*/, int64_t dim) {
  return as_results(pull_back({direction, length}, {true, true}, {gradient},
                              [&](const Tensors& x) { return Tensors{call<"aten::_weight_norm">(x[0], x[1], dim)}; }));
}

const Family family("normalization_gradients", [](Library& library) {
  for (const char* schema : {
           "aten::native_layer_norm_backward(Tensor grad_out, Tensor input, SymInt[] normalized_shape, Tensor mean, "
           "Tensor rstd, Tensor? weight, Tensor? bias, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
           "aten::_fused_rms_norm_backward(Tensor grad_out, Tensor input, int[] normalized_shape, Tensor rstd, Tensor? "
           "weight, bool[2] output_mask) -> (Tensor, Tensor)",
       }) {
    composite_by_name(library, schema, layer_norm_backward);
  }
  library.composite(
      "aten::native_group_norm_backward(Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? weight, "
      "SymInt "
      "N, SymInt C, SymInt HxW, int group, bool[3] output_mask) -> (Tensor, Tensor, Tensor)",
      group_norm_backward);
  for (const char* schema : {
           "aten::native_batch_norm_backward(Tensor grad_out, Tensor input, Tensor? weight, Tensor? running_mean, "
           "Tensor? running_var, Tensor? save_mean, Tensor? save_invstd, bool train, float eps, bool[3] output_mask) "
           "-> "
           "(Tensor, Tensor, Tensor)",
           "aten::batch_norm_backward(Tensor grad_out, Tensor input, Tensor weight, Tensor? running_mean, Tensor? "
           "running_var, Tensor? save_mean, Tensor? save_var, bool update, float eps, bool[3] output_mask, Tensor "
           "reserve) -> (Tensor, Tensor, Tensor)",
           "aten::cudnn_batch_norm_backward(Tensor input, Tensor grad_output, Tensor weight, Tensor? running_mean, "
           "Tensor? running_var, Tensor? save_mean, Tensor? save_var, float epsilon, Tensor reserveSpace) -> (Tensor, "
           "Tensor, Tensor)",
       }) {
    composite_by_name(library, schema, batch_norm_backward);
  }
  library.composite(
      "aten::_weight_norm_interface_backward(Tensor grad_w, Tensor saved_v, Tensor saved_g, Tensor saved_norms, int "
      "dim) "
      "-> (Tensor, Tensor)",
      weight_norm_backward);
});

}  // namespace
}  // namespace relight
