#include <algorithm>

#include "runtime/ops/spatial.h"

namespace relight {
namespace {

struct Moments {
  Tensor mean;
  Tensor centered;
  Tensor variance;  ///< Biased.
};

/// It takes two passes, since the mean of the squares less the square of the mean would cancel.
Moments moments(const Tensor& x, const Dims& dims) {
  const Tensor center = mean(x, dims);
  const Tensor centered = x - center;
  return {center, centered, mean(centered * centered, dims)};
}

/// `x * weight + bias`, of which either may be undefined.
Tensor affine(Tensor x, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) x = x * weight;
  return bias.defined() ? x + bias : x;
}

/// A parameter has the type of the input, or is a float beside half precision.
void check_parameter_type(const Tensor& parameter, const Tensor& input) {
  if (!parameter.defined()) return;
  check(parameter.dtype() == input.dtype() || parameter.dtype() == compute_type(input.dtype()),
        "the input is {}, but a weight, a bias or a statistic is {}", input.dtype(), parameter.dtype());
}

/// An optional vector with an entry for each channel of `input`, widened, and ready to broadcast.
Tensor per_channel(const Tensor& vector, const Tensor& input, std::string_view name) {
  if (!vector.defined()) return vector;
  check(vector.numel() == input.size(1), "{} should contain {} elements not {}", name, input.size(1), vector.numel());
  check_parameter_type(vector, input);
  return along_channels(widen(vector), input.dim());
}

void update_statistic(const Tensor& running, const Tensor& observed, double momentum) {
  if (running.defined()) copy_(running, (running * (1 - momentum)) + (reshape(observed, running.sizes()) * momentum));
}

/// All dimensions but that of the channels.
Dims batch_dims(const Tensor& input) {
  check(input.dim() >= 2, "it needs an input with channels, not {}", input);
  Dims dims = identity_order(input.dim());
  dims.erase(dims.begin() + 1);
  return dims;
}

/// The variance of a sample, from the biased one of each part of `x`.
Tensor unbiased(const Tensor& variance, const Tensor& x) {
  const double count = static_cast<double>(x.numel()) / static_cast<double>(variance.numel());
  return variance * (count / (count - 1));
}

Tensor batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, bool training, double momentum, double eps) {
  if (input.numel() == 0) return empty(layout_for(input), type_beside(input, weight));  // It need not have channels.
  check(input.dim() >= 2 && is_floating(input.dtype()), "it needs a floating-point input with channels, not {}", input);
  const Tensor x = widen(input);
  Tensor center = per_channel(running_mean, input, "running_mean");
  Tensor variance = per_channel(running_var, input, "running_var");
  if (training) {
    const Moments batch = moments(x, batch_dims(x));
    update_statistic(running_mean, center = batch.mean, momentum);
    update_statistic(running_var, unbiased(variance = batch.variance, x), momentum);
  }
  check(center.defined() && variance.defined(), "running_mean and running_var must be defined in evaluation mode");
  const Tensor scale = affine(rsqrt(variance + eps), per_channel(weight, input, "weight"), {});
  const Tensor shift = per_channel(bias, input, "bias");
  // With stored statistics, everything but one multiplication and one addition is known in advance.
  const Tensor result =
      training ? affine(x - center, scale, shift) : affine(x, scale, affine(center * -1, scale, shift));
  // Unlike other layers, it asks only whether the input is dense in a format, whatever strides its sizes of 1 have.
  const Tensor rounded = cast(result, input.dtype());
  if (input.is_contiguous()) return packed(rounded);
  const bool is_dense_image = (input.dim() == 4 || input.dim() == 5) && movedim(input, 1, -1).is_contiguous();
  return is_dense_image ? in_layout(rounded, Geometry::channels_last(input.sizes())) : in_layout_of(input, rounded);
}

Tensor instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                     const Tensor& running_var, bool uses_input, double momentum, double eps) {
  if (input.numel() == 0 && input.dim() >= 2) return empty(input.sizes(), type_beside(input, weight));
  if (!uses_input) return packed(batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps));
  check(input.dim() >= 2 && is_floating(input.dtype()), "it needs a floating-point input with channels, not {}", input);
  const Moments each = moments(widen(input), last_dims(input.dim() - 2));
  if (running_mean.defined()) update_statistic(running_mean, mean(each.mean, {0}), momentum);
  if (running_var.defined()) update_statistic(running_var, mean(unbiased(each.variance, input), {0}), momentum);
  const Tensor scale = affine(rsqrt(each.variance + eps), per_channel(weight, input, "weight"), {});
  return packed(cast(affine(each.centered, scale, per_channel(bias, input, "bias")), input.dtype()));
}

/// The last dimensions of `input`, which must have `sizes`, as must the parameters.
Dims normalized_dims(const Tensor& input, const Dims& sizes, const Tensors& parameters) {
  check(is_floating(input.dtype()), "it needs a floating-point input, not {}", input.dtype());
  check(!sizes.empty() && std::ssize(sizes) <= input.dim() &&
            std::equal(sizes.rbegin(), sizes.rend(), input.sizes().rbegin()),
        "the input has the sizes {}, which do not end in the normalized shape {}", input.sizes(), sizes);
  for (const Tensor& parameter : parameters) {
    check(!parameter.defined() || parameter.sizes() == sizes, "the weight and bias must have the normalized shape {}",
          sizes);
  }
  return last_dims(std::ssize(sizes));
}

Tensor layer_norm(const Tensor& input, const Dims& sizes, const Tensor& weight, const Tensor& bias, double eps) {
  check_parameter_type(weight, input);
  check_parameter_type(bias, input);
  const Moments rows = moments(widen(input), normalized_dims(input, sizes, {weight, bias}));
  return packed(cast(affine(rows.centered * rsqrt(rows.variance + eps), weight, bias), input.dtype()));
}

Tensor rms_norm(const Tensor& input, const Dims& sizes, const Tensor& weight, std::optional<double> eps) {
  const Dims dims = normalized_dims(input, sizes, {weight});
  const Tensor x = widen(input);
  const double epsilon = eps.value_or(x.dtype() == DType::Double ? 0x1p-52 : 0x1p-23);
  return in_layout_of(input, cast(affine(x * rsqrt(mean(x * x, dims) + epsilon), weight, {}), input.dtype()));
}

Tensor group_norm(const Tensor& input, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
  check(input.dim() >= 2 && groups > 0 && input.size(1) % groups == 0, "the channels of {} cannot form {} groups",
        input, groups);
  for (const Tensor& parameter : {weight, bias})
    check(!parameter.defined() || parameter.dim() == 1, "the weight and the bias must be vectors");
  const Tensor x = unflatten(widen(input), 1, {groups, input.size(1) / groups});
  const Moments each = moments(x, last_dims(x.dim() - 2));
  const Tensor normalized = reshape(each.centered * rsqrt(each.variance + eps), input.sizes());
  const Tensor result = affine(normalized, per_channel(weight, input, "weight"), per_channel(bias, input, "bias"));
  return in_layout_of(input, cast(result, input.dtype()));
}

/// The norm over all dimensions but `dim`, ready to broadcast. For a `dim` of -1, over all of them.
Tensor norm_except_dim(const Tensor& self, int64_t power, int64_t dim) {
  if (dim == -1) return call<"aten::linalg_vector_norm">(self, power);
  Dims others = identity_order(self.dim() + 1);  // With one more dimension, since none would mean all.
  others.erase(others.begin() + wrap_dim(dim, self.dim()));
  return squeeze(call<"aten::linalg_vector_norm">(unsqueeze(self, -1), power, others, true), {-1});
}

Tensor weight_norm(const Tensor& direction, const Tensor& length, int64_t dim) {
  const Tensor x = widen(direction);
  return packed(cast(x * (length / norm_except_dim(x, 2, dim)), direction.dtype()));
}

/// What the `native_` forms return: the result, the mean, and the reciprocal of the standard deviation.
using WithStatistics = std::tuple<Tensor, Tensor, Tensor>;

/// The statistics are those of `x` over `dims`, and take the `sizes` and the type of the weight, if there is one.
WithStatistics with_statistics(const Tensor& result, const Tensor& x, const Dims& dims, const Dims& sizes,
                               const Tensor& weight, double eps) {
  const Moments each = moments(widen(x), dims);
  const DType dtype = (weight.defined() ? weight : x).dtype();
  return {result, cast(reshape(each.mean, sizes), dtype), cast(reshape(rsqrt(each.variance + eps), sizes), dtype)};
}

WithStatistics native_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                 const Tensor& running_mean, const Tensor& running_var, bool training, double momentum,
                                 double eps) {
  const Tensor result = batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps);
  if (!training) return {result, empty(Dims{0}, input.dtype()), empty(Dims{0}, input.dtype())};
  return with_statistics(result, input, batch_dims(input), {input.size(1)}, weight, eps);
}

WithStatistics native_layer_norm(const Tensor& input, const Dims& sizes, const Tensor& weight, const Tensor& bias,
                                 double eps) {
  const Tensor result = layer_norm(input, sizes, weight, bias, eps);
  const int64_t rank = std::ssize(sizes);
  return with_statistics(result, input, last_dims(rank), with_last_sizes(input, rank, Dims(rank, 1)), weight, eps);
}

WithStatistics native_group_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, Size batch,
                                 Size channels, Size pixels, int64_t groups, double eps) {
  check(input.numel() == numel({batch, channels, pixels}), "the input {} is not {} by {} by {}", input, batch, channels,
        pixels);
  const Tensor result = group_norm(input, groups, weight, bias, eps);
  const Tensor rows = reshape(input, {batch, groups, channels / groups, pixels});
  return with_statistics(result, rows, {2, 3}, {batch, groups}, weight, eps);
}

void define_native_forms(Library& library) {
  const auto batch_schema = [](std::string_view name, std::string_view middle) {
    return fmt::format(
        "aten::{}(Tensor input, Tensor? weight, Tensor? bias, {}, float momentum, float eps) -> (Tensor, Tensor, "
        "Tensor)",
        name, middle);
  };
  library
      .composite(batch_schema("native_batch_norm", "Tensor? running_mean, Tensor? running_var, bool training"),
                 native_batch_norm)
      .writes({"running_mean", "running_var"}, "training");
  library.composite(
      batch_schema("_native_batch_norm_legit", "Tensor(a!) running_mean, Tensor(b!) running_var, bool training"),
      native_batch_norm);
  library.composite(batch_schema("_native_batch_norm_legit.no_stats", "bool training"),
                    [](const Tensor& input, const Tensor& weight, const Tensor& bias, bool training, double momentum,
                       double eps) { return native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps); });
  library.composite(batch_schema("_native_batch_norm_legit_no_training", "Tensor running_mean, Tensor running_var"),
                    [](const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                       const Tensor& running_var, double momentum, double eps) {
                      return native_batch_norm(input, weight, bias, running_mean, running_var, false, momentum, eps);
                    });
  library
      .composite(
          "aten::native_layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight, Tensor? bias, float eps) "
          "-> "
          "(Tensor, Tensor, Tensor)",
          native_layer_norm)
      .autocast(CastPolicy::Widen);
  library.composite(
      "aten::native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, "
      "float eps) -> (Tensor, Tensor, Tensor)",
      native_group_norm);
}

const Family family("normalization", [](Library& library) {
  library
      .composite(
          "aten::batch_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, "
          "bool training, float momentum, float eps, bool cudnn_enabled) -> Tensor",
          batch_norm)
      .writes({"running_mean", "running_var"}, "training");
  library
      .composite(
          "aten::layer_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, Tensor? bias=None, "
          "float eps=1e-05, bool cudnn_enable=True) -> Tensor",
          layer_norm)
      .autocast(CastPolicy::Widen);
  library.composite(
      "aten::rms_norm(Tensor input, SymInt[] normalized_shape, Tensor? weight=None, float? eps=None) -> Tensor",
      rms_norm);
  library
      .composite(
          "aten::group_norm(Tensor input, int num_groups, Tensor? weight=None, Tensor? bias=None, float eps=1e-05, "
          "bool cudnn_enabled=True) -> Tensor",
          group_norm)
      .autocast(CastPolicy::Widen);
  library
      .composite(
          "aten::instance_norm(Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var, "
          "bool use_input_stats, float momentum, float eps, bool cudnn_enabled) -> Tensor",
          instance_norm)
      .writes({"running_mean", "running_var"}, "use_input_stats");
  library.composite("aten::norm_except_dim(Tensor v, int pow=2, int dim=0) -> Tensor", norm_except_dim);
  library.composite("aten::_weight_norm(Tensor v, Tensor g, int dim=0) -> Tensor", weight_norm);
  define_native_forms(library);
});

}  // namespace
}  // namespace relight
