#include "runtime/dispatch/library.h"
#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/quantized/widening_products.h"
#include "runtime/ops/spatial.h"
#include "runtime/ops/views.h"

/// Linear layers and convolutions with packed, quantized weights. They sum exactly, and scale the sums as FBGEMM does.
namespace relight {
namespace {

/// A layer's result before it is rounded: `sums * unit + bias`. The last two broadcast along the channels.
struct Accumulated {
  /// The channels are followed by `spatial_rank` dimensions. `input_scale` has none.
  Accumulated(Tensor sums, const Tensor& input_scale, const PackedLayer& layer, int64_t spatial_rank)
      : sums(std::move(sums)) {
    const Quantizer& weight = quantizer_of(layer.weight);
    const auto spread = [&](const Tensor& vector) {
      return along_channels(cast(vector, DType::Float), spatial_rank + 2);
    };
    unit = weight.is_per_channel() ? spread(weight.scales) * input_scale : input_scale * weight.scale;
    if (layer.bias.defined()) bias = spread(layer.bias);
  }

  Tensor real() const { return bias.defined() ? (sums * unit) + bias : sums * unit; }

  /// The result in units of `scale`, which is a number or a tensor.
  template <class Scale>
  Tensor steps(const Scale& scale) const {
    return (bias.defined() ? sums + (bias / unit) : sums) * (unit / scale);
  }

  Tensor rounded(const Quantizer& quantizer, bool relu) const {
    return requantize(steps(quantizer.scale), quantizer, relu);
  }

  Tensor sums, unit, bias;
};

Tensor scale_of(const Tensor& input) { return Tensor::scalar(single_quantizer(input).scale, DType::Float); }

/// Floats as bytes, with a quantizer that fits their range. Since that depends on data, it is made of tensors.
struct DynamicInput {
  DynamicInput(const Tensor& input, bool reduces_range) {
    std::tie(scale, zero_point) = fit_range(input, reduces_range ? INT8_MAX : UINT8_MAX);
    scale = cast(scale, DType::Float);
    integers = saturate((input * (1 / scale)) + zero_point, QuantizedType::QUInt8, 0);
  }

  Tensor integers, scale, zero_point;
};

/// `zero_point` is an Int of no dimensions.
Accumulated accumulate_linear(const Tensor& integers, const Tensor& scale, const Tensor& zero_point,
                              const PackedLayer& layer) {
  check(integers.dim() > 0 && integers.size(-1) == layer.weight.size(1), "the input {} does not fit the weight {}",
        integers, layer.weight);
  if (!layer.sums.defined() || integers.dtype() != DType::Byte)
    return {linear(cast(integers, DType::Float) - zero_point, centered(layer.weight), {}), scale, layer, 0};
  const Tensor rows = reshape(integers, {numel(with_last_sizes(integers, 1, {})), integers.size(-1)});
  const Tensor sums = widening_matmul(rows, transpose(integers_of(layer.weight), 0, 1));
  const Dims sizes = with_last_sizes(integers, 1, {layer.weight.size(0)});
  return {cast(view(sums, sizes) - (layer.sums * zero_point), DType::Float), scale, layer, 0};
}

Accumulated accumulate_linear(const Tensor& input, const IValue& packed) {
  return accumulate_linear(integers_of(input), scale_of(input),
                           Tensor::scalar(quantizer_of(input).zero_point, DType::Int), PackedLayer::of(packed));
}

/// The sums of a convolution that no integer kernel serves. `steps` are the input's integers less its zero point.
Tensor convolve_as_floats(const Tensor& steps, const PackedLayer& layer) {
  return call<"aten::convolution">(steps, centered(layer.weight), Tensor(), layer.stride, layer.padding, layer.dilation,
                                   layer.is_transposed, layer.output_padding, layer.groups);
}

Sliding sliding_of(const PackedLayer& layer, int64_t fill) {
  return {layer.stride, layer.padding, layer.padding, layer.dilation, layer.groups, fill};
}

Accumulated accumulate_convolution(const Tensor& input, const IValue& packed) {
  const PackedLayer layer = PackedLayer::of(packed);
  const int64_t rank = std::ssize(layer.stride);
  check(input.dim() == rank + 2, "the input {} does not fit the weight {}", input, layer.weight);
  if (!layer.sums.defined() || input.dtype() != DType::Byte)
    return {convolve_as_floats(centered(input), layer), scale_of(input), layer, rank};
  const int64_t zero_point = single_quantizer(input).zero_point;
  Tensor sums = widening_convolution(integers_of(input), integers_of(layer.weight), sliding_of(layer, zero_point));
  if (zero_point != 0) sums = sums - along_channels(layer.sums * zero_point, input.dim());
  return {cast(sums, DType::Float), scale_of(input), layer, rank};
}

/// PyTorch's quantized convolutions give channels-last results.
Tensor with_channels_last(const Tensor& result) {
  const Tensor integers = movedim(packed(movedim(integers_of(result), 1, -1)), -1, 1);
  return integers.with_quantizer(result.quantizer());
}

Tensor convolve_quantized(const Tensor& input, const IValue& packed, double scale, int64_t zero_point, bool relu) {
  return with_channels_last(
      accumulate_convolution(input, packed).rounded(result_quantizer(input, scale, zero_point), relu));
}

/// PyTorch rounds the result with the quantizer that it chose for the input, and so clips it to the input's range.
Tensor convolve_dynamically(const Tensor& input, const PackedLayer& layer, bool reduces_range) {
  const int64_t rank = std::ssize(layer.stride);
  check(input.dim() == rank + 2 && input.dtype() == DType::Float, "the input {} does not fit the weight {}", input,
        layer.weight);
  const auto [integers, scale, zero_point] = DynamicInput(input, reduces_range);
  const auto less_zero = [&](const Tensor& bytes) { return cast(bytes, DType::Float) - zero_point; };
  Tensor sums;
  if (layer.sums.defined()) {
    const Sliding sliding = sliding_of(layer, 0);
    const Tensor padded = sliding.padded(less_zero(integers)) + zero_point;
    sums = widening_convolution(cast(padded, DType::Byte), integers_of(layer.weight), sliding.without_padding());
    sums = cast(sums - along_channels(layer.sums * zero_point, input.dim()), DType::Float);
  } else {
    sums = convolve_as_floats(less_zero(integers), layer);
  }
  const Tensor steps = call<"aten::round">(Accumulated(sums, scale, layer, rank).steps(scale));
  return with_channels_last(less_zero(saturate(steps + zero_point, QuantizedType::QUInt8, 0)) * scale);
}

/// `weight` with other sizes, which keep its first two.
Tensor reshaped_filters(const Tensor& weight, const Dims& sizes) {
  return reshape(integers_of(weight), sizes).with_quantizer(weight.quantizer());
}

std::pair<Tensor, Tensor> unpack(const IValue& packed) {
  const PackedLayer layer = PackedLayer::of(packed);
  return {clone(layer.weight), layer.bias.defined() ? clone(layer.bias) : Tensor()};
}

void define_linear(Library& library) {
  const std::string& packed = name_of(PackedClass::Linear);
  const auto schema = [&](std::string_view name, std::string_view rest) {
    return fmt::format("quantized::{}(Tensor X, {} W_prepack{}) -> Tensor Y", name, packed, rest);
  };
  const std::string output = ", float Y_scale_i, int Y_zero_point_i";
  for (const bool relu : {false, true}) {
    const std::string name = relu ? "linear_relu" : "linear";
    library
        .composite(schema(name, output),
                   [relu](const Tensor& input, const IValue& layer, double scale, int64_t zero_point) {
                     return accumulate_linear(input, layer).rounded(result_quantizer(input, scale, zero_point), relu);
                   })
        .computes(Products::Matrix);
    library
        .composite({schema(name + "_dynamic", ", bool reduce_range=False"), schema(name + "_dynamic_fp16", "")},
                   [relu](Args args) {
                     const Tensor result = dynamic_linear(args[0].to_tensor(), PackedLayer::of(args[1]),
                                                          args.size() > 2 && args[2].to_bool());
                     return relu ? call<"aten::relu">(result) : result;
                   })
        .computes(Products::Matrix);
    library.composite(
        fmt::format("quantized::linear_with_input_q_dq_qweight_dq{}_output_fp32(Tensor X, float X_scale, int "
                    "X_zero_point, {} W_prepack) -> Tensor Y",
                    relu ? "_relu" : "", packed),
        [relu](const Tensor& input, double scale, int64_t zero_point, const IValue& layer) {
          const Tensor result =
              accumulate_linear(quantize(input, {QuantizedType::QUInt8, scale, zero_point}), layer).real();
          return relu ? call<"aten::relu">(result) : result;
        });
  }
  library.composite(
      schema("linear_tanh", output), [](const Tensor& input, const IValue& layer, double scale, int64_t zero_point) {
        return quantize(tanh(accumulate_linear(input, layer).real()), result_quantizer(input, scale, zero_point));
      });
  library.composite(schema("linear_leaky_relu", output + ", float negative_slope"),
                    [](const Tensor& input, const IValue& layer, double scale, int64_t zero_point, double slope) {
                      return quantize(call<"aten::leaky_relu">(accumulate_linear(input, layer).real(), slope),
                                      result_quantizer(input, scale, zero_point));
                    });

  library.builtin(fmt::format("quantized::linear_prepack(Tensor W, Tensor? B=None) -> {} W_prepack", packed),
                  [](const Tensor& weight, const Tensor& bias) {
                    quantizer_of(weight);
                    return PackedLayer{fixed(weight), fixed(bias)}.pack(PackedClass::Linear);
                  });
  library.builtin(fmt::format("quantized::linear_prepack_fp16(Tensor W, Tensor? B=None) -> {} W_prepack", packed),
                  [](const Tensor& weight, const Tensor& bias) {
                    const Tensor halves = call<"aten::_saturate_weight_to_fp16">(weight);
                    return PackedLayer{fixed(halves), fixed(bias)}.pack(PackedClass::Linear);
                  });
  library
      .builtin(fmt::format("quantized::linear_unpack({} W_prepack) -> (Tensor W_origin, Tensor? B_origin)", packed),
               unpack)
      .also("quantized::linear_unpack_fp16");
}

/// The operators of one kind of convolution. A sequence is packed and convolved as an image of one line.
class ConvolutionFamily {
 public:
  ConvolutionFamily(Library& library, int64_t rank, bool is_transposed)
      : library_(library),
        rank_(rank),
        is_transposed_(is_transposed),
        name_(fmt::format("quantized::conv{}{}d", is_transposed ? "_transpose" : "", rank)),
        packed_(rank == 3 ? PackedClass::Conv3d : PackedClass::Conv2d) {}

  void define() const {
    define_packing();
    define_call(false);
    if (!is_transposed_) define_call(true);
    define_dynamic_call();
    if (rank_ > 1) define_settings();
  }

 private:
  void define_call(bool relu) const {
    const std::string name = relu ? name_ + "_relu" : name_;
    const bool has_old_form = rank_ > 1 && !is_transposed_;
    Schemas schemas{
        fmt::format("{}{}(Tensor qx, {} packed_weight, float output_scale, int output_zero_point) -> Tensor", name,
                    has_old_form ? ".new" : "", name_of(packed_))};
    if (has_old_form) {  // It repeats the settings, which PyTorch ignores.
      schemas.push_back(
          fmt::format("{}(Tensor qx, {} weight, int[] stride, int[] padding, int[] dilation, int groups, "
                      "float output_scale, int output_zero_point) -> Tensor",
                      name, name_of(packed_)));
    }
    library_.composite(schemas, [relu, is_sequence = rank_ == 1](Args args) {
      const Tensor& input = args[0].to_tensor();
      const Tensor result = convolve_quantized(is_sequence ? unsqueeze(input, 2) : input, args[1],
                                               args[args.size() - 2].to_double(), args.back().to_int(), relu);
      return is_sequence ? squeeze(result, {2}) : result;
    });
  }

  void define_dynamic_call() const {
    library_.composite(fmt::format("{}_dynamic(Tensor qx, {} packed_weight, bool reduce_range=False) -> Tensor", name_,
                                   name_of(packed_)),
                       [is_sequence = rank_ == 1](const Tensor& input, const IValue& packed, bool reduces_range) {
                         const Tensor result = convolve_dynamically(is_sequence ? unsqueeze(input, 2) : input,
                                                                    PackedLayer::of(packed), reduces_range);
                         return is_sequence ? squeeze(result, {2}) : result;
                       });
  }

  void define_packing() const {
    const std::string prepack = fmt::format(
        "{}_prepack(Tensor weight, Tensor? bias, int[] stride, int[] padding, {}int[] dilation, int groups) -> {}",
        name_, is_transposed_ ? "int[] output_padding, " : "", name_of(packed_));
    Definition packing =
        library_.builtin(prepack, [rank = rank_, is_transposed = is_transposed_, packed = packed_](Args args) {
          Tensor weight = fixed(args[0].to_tensor());
          quantizer_of(weight);
          if (rank == 1 && weight.dim() == 3)
            weight = reshaped_filters(weight, with_last_sizes(weight, 1, {1, weight.size(2)}));
          const auto setting = [&](const Dims& given, int64_t of_line) {
            check(!given.empty(), "a setting of the convolution is empty");
            return rank == 1 ? Dims{of_line, given[0]} : per_dimension(given, rank, "each setting");
          };
          return PackedLayer{.weight = weight,
                             .bias = fixed(unbox<Tensor>(args[1])),
                             .stride = setting(args[2].to_dims(), 1),
                             .padding = setting(args[3].to_dims(), 0),
                             .output_padding = setting(is_transposed ? args[4].to_dims() : Dims{0}, 0),
                             .dilation = setting(args[args.size() - 2].to_dims(), 1),
                             .groups = args.back().to_int(),
                             .is_transposed = is_transposed}
              .pack(packed);
        });
    Definition unpacking = library_.builtin(
        fmt::format("{}_unpack({} packed_weights) -> (Tensor unpacked_weights, Tensor? B_origin)", name_,
                    name_of(packed_)),
        [rank = rank_](const IValue& packed) {
          auto [weight, bias] = unpack(packed);
          return std::pair(rank == 1 ? reshaped_filters(weight, with_last_sizes(weight, 2, {weight.size(3)})) : weight,
                           bias);
        });
    if (rank_ == 2 && !is_transposed_) {  // Their names from when there was only this kind.
      packing.also("quantized::conv_prepack");
      unpacking.also("quantized::conv_unpack");
    }
  }

  void define_settings() const {
    const auto define_setting = [&](std::string_view name, std::string_view type, IValue (*read)(const PackedLayer&)) {
      library_.builtin(fmt::format("{}_{}({} packed_weights) -> {}", name_, name, name_of(packed_), type),
                       [read](const IValue& packed) { return read(PackedLayer::of(packed)); });
    };
    define_setting("stride", "int[]", [](const PackedLayer& layer) -> IValue { return layer.stride; });
    define_setting("padding", "int[]", [](const PackedLayer& layer) -> IValue { return layer.padding; });
    define_setting("output_padding", "int[]", [](const PackedLayer& layer) -> IValue { return layer.output_padding; });
    define_setting("dilation", "int[]", [](const PackedLayer& layer) -> IValue { return layer.dilation; });
    define_setting("groups", "int", [](const PackedLayer& layer) -> IValue { return layer.groups; });
    define_setting("transpose", "int", [](const PackedLayer& layer) -> IValue { return int64_t{layer.is_transposed}; });
  }

  Library& library_;
  int64_t rank_;
  bool is_transposed_;
  std::string name_;
  PackedClass packed_;
};

void define_residual(Library& library, bool relu) {
  library.composite(
      fmt::format("quantized::conv2d_add{}(Tensor qx, Tensor qaccum, {} packed_weight, float output_scale, int "
                  "output_zero_point) -> Tensor",
                  relu ? "_relu" : "", name_of(PackedClass::Conv2d)),
      [relu](const Tensor& input, const Tensor& residual, const IValue& packed, double scale, int64_t zero_point) {
        const Tensor sum = accumulate_convolution(input, packed).real() + dequantize(residual);
        return with_channels_last(quantize(sum, result_quantizer(input, scale, zero_point), relu));
      });
}

const Family family("quantized_layers", [](Library& library) {
  define_linear(library);
  for (const bool choice : {false, true}) {
    for (const int64_t rank : {1, 2, 3}) ConvolutionFamily(library, rank, choice).define();
    define_residual(library, choice);
  }
});

}  // namespace

Tensor dynamic_linear(const Tensor& input, const PackedLayer& layer, bool reduces_range) {
  check(input.dtype() == DType::Float, "the input must be Float, but is {}", input);
  if (!layer.weight.is_quantized()) return linear(input, layer.weight, layer.bias);
  const auto [integers, scale, zero_point] = DynamicInput(input, reduces_range);
  return accumulate_linear(integers, scale, zero_point, layer).real();
}

}  // namespace relight
