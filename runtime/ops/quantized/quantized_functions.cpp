#include <algorithm>
#include <cmath>

#include "runtime/dispatch/library.h"
#include "runtime/ops/quantized/quantization.h"

/// The `quantized::` operators that have no packed weights.
namespace relight {
namespace {

Tensor add(const Tensor& a, const Tensor& b, const Quantizer& result, bool relu) {
  return quantize(dequantize(a) + dequantize(b), result, relu);
}

Tensor multiply(const Tensor& a, const Tensor& b, const Quantizer& result, bool relu) {
  const float unit = static_cast<float>(single_quantizer(a).scale) * static_cast<float>(single_quantizer(b).scale);
  return requantize(centered(a) * centered(b) * (unit * (1 / static_cast<float>(result.scale))), result, relu);
}

/// Moves the zero point, and widens the steps if that would leave the type's range.
Tensor add_number(const Tensor& self, double number, bool relu) {
  Quantizer result = single_quantizer(self);
  const auto lowest = static_cast<double>(info(result.type).lowest);
  const auto highest = static_cast<double>(info(result.type).highest);
  const double shift = std::nearbyint(number / result.scale);
  check(std::isfinite(shift), "{} cannot be added to a quantized tensor", number);
  const double zero_point = static_cast<double>(result.zero_point) - shift;
  const double widening = (std::max(highest, zero_point) - std::min(lowest, zero_point)) / (highest - lowest);
  result.scale *= widening;
  result.zero_point = static_cast<int64_t>(std::clamp(zero_point, lowest, highest));
  return requantize((centered(self) + shift) * (1 / widening), result, relu);
}

/// Changes the scale. A negative number also mirrors the integers.
Tensor multiply_by_number(const Tensor& self, double number, bool relu) {
  const Quantizer& input = single_quantizer(self);
  if (number == 0) return requantize(centered(self) * 0, {input.type, 1, 0});
  const int64_t mirrored = info(input.type).lowest + info(input.type).highest - input.zero_point;
  return requantize(centered(self) * std::copysign(1.0, number),
                    {input.type, input.scale * std::abs(number), number < 0 ? mirrored : input.zero_point}, relu);
}

void define_arithmetic(Library& library, std::string_view name, bool relu, decltype(&add) on_tensors,
                       decltype(&add_number) with_number) {
  const auto schema = [&](std::string_view infix, std::string_view rest) {
    return fmt::format("quantized::{}{}{}{} -> Tensor qc", name, infix, relu ? "_relu" : "", rest);
  };
  library.composite(schema("", "(Tensor qa, Tensor qb, float scale, int zero_point)"),
                    [=](const Tensor& a, const Tensor& b, double scale, int64_t zero_point) {
                      return on_tensors(a, b, result_quantizer(a, scale, zero_point), relu);
                    });
  library.composite({schema("", ".Scalar(Tensor qa, Scalar b)"), schema("_scalar", "(Tensor qa, Scalar b)"),
                     schema("_scalar", ".Tensor(Tensor qa, Tensor b)")},
                    [=](const Tensor& a, const IValue& b) {
                      return with_number(a, (b.is_tensor() ? item(b.to_tensor()) : b.to_scalar()).to_double(), relu);
                    });
  library.composite(schema("", ".Scalar2(Scalar b, Tensor qa)"),
                    [=](double b, const Tensor& a) { return with_number(a, b, relu); });
}

Tensor concatenate(const Tensors& tensors, int64_t dim, std::optional<double> scale, std::optional<int64_t> zero_point,
                   bool relu) {
  check(!tensors.empty(), "it needs at least one tensor");
  const Quantizer& first = single_quantizer(tensors[0]);
  const Quantizer result{first.type, scale.value_or(first.scale), zero_point.value_or(first.zero_point)};
  Tensors parts;
  for (const Tensor& tensor : tensors) {
    const Tensor real = relu ? call<"aten::relu">(dequantize(tensor)) : dequantize(tensor);
    parts.push_back(
        integers_of(has_channels_innermost(tensors[0]) ? quantize(real, result) : quantize_with_fbgemm(real, result)));
  }
  return as_quantized(cat(parts, dim), result);
}

/// Defines an operator that is `function` on real numbers. That gets all of the arguments, the tensors dequantized, and
/// need not take `output_scale` and `output_zero_point` if they come last.
template <class Function>
void define_on_reals(Library& library, const std::string& schema, const Function& function, bool relu = false) {
  // Counting commas spares parsing the schema twice.
  const auto scale = static_cast<size_t>(std::ranges::count(schema.substr(0, schema.find("scale")), ','));
  library.composite(schema, [scale, relu, kernel = boxed(function)](Args args) {
    std::vector<IValue> reals;
    for (const IValue& argument : args) reals.push_back(map_tensors(argument, dequantize));
    const Quantizer result = result_quantizer(args[0].to_tensor(), args[scale].to_double(), args[scale + 1].to_int());
    return quantize(kernel(reals).to_tensor(), result, relu);
  });
}

using Ignored = const IValue&;

std::string with_output(std::string_view head, std::string_view tail = "") {
  return fmt::format("{}, float output_scale, int output_zero_point{}) -> Tensor", head, tail);
}

void define_activations(Library& library) {
  define_on_reals(library, with_output("quantized::hardswish(Tensor input"),
                  [](const Tensor& x) { return call<"aten::hardswish">(x); });
  define_on_reals(library, with_output("quantized::sigmoid(Tensor qx"), [](const Tensor& x) { return sigmoid(x); });
  define_on_reals(library, with_output("quantized::softmax(Tensor qx, int dim"),
                  [](const Tensor& x, int64_t dim) { return call<"aten::softmax.int">(x, dim); });
  define_on_reals(library, with_output("quantized::leaky_relu(Tensor qx, Scalar negative_slope, bool inplace"),
                  [](const Tensor& x, double slope) { return call<"aten::leaky_relu">(x, slope); });
  define_on_reals(library, with_output("quantized::prelu(Tensor qx, Tensor weight"),
                  [](const Tensor& x, const Tensor& slopes) { return call<"aten::prelu">(x, slopes); });
  define_on_reals(library,
                  with_output("quantized::elu(Tensor self", ", Scalar alpha=1, Scalar scale=1, Scalar input_scale=1"),
                  [](const Tensor& x, Ignored, Ignored, double alpha, double scale, double input_scale) {
                    return call<"aten::elu">(x, alpha, scale, input_scale);
                  });
  define_on_reals(library, with_output("quantized::celu(Tensor self", ", Scalar alpha=1"),
                  [](const Tensor& x, Ignored, Ignored, double alpha) { return call<"aten::celu">(x, alpha); });

  // These keep the quantizer, as the operators that they call do.
  library
      .composite("quantized::relu6(Tensor qx, bool inplace=False) -> Tensor",
                 [](const Tensor& self, bool is_in_place) {
                   return is_in_place ? call<"aten::hardtanh_">(self, 0, 6) : call<"aten::hardtanh">(self, 0, 6);
                 })
      .may_return_input()
      .writes({"qx"}, "inplace");
  library.composite(
      "quantized::clamp(Tensor qx, Scalar? min=None, Scalar? max=None) -> Tensor qy",
      [](const Tensor& x, const IValue& low, const IValue& high) { return call<"aten::clamp">(x, low, high); });
  library.composite("quantized::threshold(Tensor qx, Scalar threshold, Scalar value) -> Tensor qy",
                    [](const Tensor& x, const Scalar& threshold, const Scalar& value) {
                      return call<"aten::threshold">(x, threshold, value);
                    });
}

void define_normalizations(Library& library) {
  const auto batch_norm = [](const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& mean,
                             const Tensor& variance, double eps) {
    return call<"aten::batch_norm">(x, weight, bias, mean, variance, false, 0.0, eps, false);
  };
  constexpr std::string_view statistics = "Tensor? weight, Tensor? bias, Tensor mean, Tensor var, float eps";
  define_on_reals(library, with_output(fmt::format("aten::quantized_batch_norm(Tensor input, {}", statistics)),
                  batch_norm);
  for (const std::string_view rank : {"", "1d", "2d", "3d"}) {
    for (const bool relu : {false, true}) {
      const std::string head =
          fmt::format("quantized::batch_norm{}{}(Tensor qx, {}", rank, relu ? "_relu" : "", statistics);
      define_on_reals(library, with_output(head), batch_norm, relu);
    }
  }
  define_on_reals(
      library,
      with_output(
          "quantized::layer_norm(Tensor input, int[] normalized_shape, Tensor? weight, Tensor? bias, float eps"),
      [](const Tensor& x, const Dims& sizes, const Tensor& weight, const Tensor& bias, double eps) {
        return call<"aten::layer_norm">(x, sizes, weight, bias, eps);
      });
  define_on_reals(
      library,
      with_output("quantized::group_norm(Tensor input, int num_groups, Tensor? weight, Tensor? bias, float eps"),
      [](const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, double eps) {
        return call<"aten::group_norm">(x, groups, weight, bias, eps);
      });
  define_on_reals(library,
                  with_output("quantized::instance_norm(Tensor input, Tensor? weight, Tensor? bias, float eps"),
                  [](const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
                    return call<"aten::group_norm">(x, x.size(1), weight, bias, eps);
                  });
}

void define_pooling(Library& library, int64_t rank) {
  Schemas schemas{
      fmt::format("aten::quantized_max_pool{0}d(Tensor self, int[{0}] kernel_size, int[{0}] stride=[], int[{0}] "
                  "padding=0, int[{0}] dilation=1, bool ceil_mode=False) -> Tensor",
                  rank)};
  if (rank < 3) {
    schemas.push_back(
        fmt::format("quantized::max_pool{}d(Tensor qx, int[] kernel_size, int[] stride, int[] padding, int[] "
                    "dilation, bool ceil_mode) -> Tensor",
                    rank));
  }
  library.composite(schemas, [name = fmt::format("aten::max_pool{}d", rank)](Args args) {
    return find_operator(name.c_str()).call(args);
  });
}

const Family family("quantized_functions", [](Library& library) {
  for (const bool relu : {false, true}) {
    define_arithmetic(library, "add", relu, add, add_number);
    define_arithmetic(library, "mul", relu, multiply, multiply_by_number);
    library.composite(
        fmt::format("quantized::cat{}(Tensor[] qx, int dim, float? scale, int? zero_point) -> Tensor",
                    relu ? "_relu" : ""),
        [relu](const Tensors& tensors, int64_t dim, std::optional<double> scale, std::optional<int64_t> zero_point) {
          return concatenate(tensors, dim, scale, zero_point, relu);
        });
  }
  define_on_reals(library, "quantized::matmul(Tensor qa, Tensor qb, float scale, int zero_point) -> Tensor qc", matmul);
  define_activations(library);
  define_normalizations(library);
  for (const int64_t rank : {1, 2, 3}) define_pooling(library, rank);
});

}  // namespace
}  // namespace relight
