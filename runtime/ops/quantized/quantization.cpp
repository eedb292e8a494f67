#include "runtime/ops/quantized/quantization.h"

#include <limits>
#include <numeric>

#include "runtime/dispatch/library.h"
#include "runtime/fallback/reduce.h"
#include "runtime/ops/reduction/reductions.h"
#include "runtime/ops/views.h"

/// Into and out of quantized tensors.
namespace relight {
namespace {

QuantizedType quantized_type(int64_t code) {
  const QuantizedTypeInfo* type = find_quantized_type(code);
  check(type != nullptr, "the element type with code {} is not a quantized one", code);
  return type->type;
}

QuantizedType quantized_type_of(const Tensor& integers) {
  for (const QuantizedTypeInfo& row : all_quantized_types()) {
    if (row.integers == integers.dtype()) return row.type;
  }
  fail("a quantized tensor cannot be made of {}", integers.dtype());
}

/// A vector as floats that broadcast along dimension `axis` of `tensor`.
Tensor along(const Tensor& vector, int64_t axis, const Tensor& tensor) {
  check(vector.sizes() == Dims{tensor.size(axis)}, "{} does not fit dimension {} of {}", vector, axis, tensor);
  Dims sizes(tensor.dim() - wrap_dim(axis, tensor.dim()), 1);
  sizes[0] = vector.numel();
  return view(cast(vector, DType::Float), sizes);
}

void check_quantizable(const Tensor& real) {
  check(real.dtype() == DType::Float, "only Float can be quantized, but this is {}", real);
}

Tensor rounded(const Tensor& self) { return call<"aten::round">(self); }

/// The sum over the first dimension in PyTorch's order: one by one in runs of 16, whose sums are added in the same way.
Tensor sum_in_runs(const Tensor& terms) {
  constexpr int64_t run = 16;
  const auto one_by_one = [](const Tensors& parts) {
    return std::accumulate(parts.begin() + 1, parts.end(), parts[0]);
  };
  const int64_t runs = terms.size(0) / run;
  Tensors parts = unbind(slice(terms, 0, runs * run, std::nullopt), 0);
  if (runs > 0)
    parts.push_back(sum_in_runs(one_by_one(unbind(unflatten(narrow(terms, 0, 0, runs * run), 0, {runs, run}), 1))));
  return one_by_one(parts);
}

Tensor mean_in_runs(const Tensor& self, const Dims& dims) {
  if (self.numel() == 0) return packed(mean(self, dims));
  const Size count = reduced_count(self, dims);
  Tensor moved = self;
  for (int64_t i = 0; i < std::ssize(dims); ++i) moved = movedim(moved, dims[i], i);
  Dims sizes = reduced_sizes(self.sizes(), dims);
  sizes.insert(sizes.begin(), count);
  return packed(sum_in_runs(reshape(moved, sizes)) / count);
}

const Quantizer& channel_quantizer(const Tensor& self) {
  check(quantizer_of(self).is_per_channel(), "the tensor is not quantized per channel");
  return quantizer_of(self);
}

Expr saturate_formula(Expr steps, int64_t zero_point, int64_t lowest, int64_t highest, DType dtype) {
  const Expr shifted = zero_point == 0 ? round(steps) : round(steps) + zero_point;
  return cast(minimum(maximum(shifted, lowest), highest), dtype);
}

/// The step with which `highest` of them span from `low` to `high`. A range that is all but empty gets 0.1.
Expr even_step(Expr low, Expr high, int64_t highest) {
  const Expr step = (cast(maximum(high, 0), DType::Double) - cast(minimum(low, 0), DType::Double)) / highest;
  return select(step < 1.0 / std::numeric_limits<float>::max(), 0.1, step);
}

void define_primitives(Library& library) {
  library.opaque(
      "relight::mean_in_runs(Tensor self, int[] dims) -> Tensor",
      [](const Tensor& self, const Dims& dims) {
        return Tensor::meta(self.dtype(), reduced_sizes(self.sizes(), wrap_dims(dims, self.dim())));
      },
      [](const Tensor& self, const Dims& dims) { return mean_in_runs(self, wrap_dims(dims, self.dim())); });
  library.pointwise(
      "relight::saturate(Tensor steps, int zero_point, int lowest, int highest, ScalarType dtype) -> Tensor",
      Promotion::AsWritten, saturate_formula);
  library.pointwise("relight::range_scale(Tensor low, Tensor high, int highest) -> Tensor", Promotion::AsWritten,
                    [](Expr low, Expr high, int64_t highest) {
                      constexpr float least_scale = 6.1e-5F;  // PyTorch keeps scales normal in half precision.
                      return maximum(even_step(low, high, highest), double{least_scale});
                    });
  library.pointwise("relight::range_zero_point(Tensor low, Tensor high, int highest) -> Tensor", Promotion::AsWritten,
                    [](Expr low, Expr high, int64_t highest) {
                      const Expr steps = -cast(low, DType::Double) / even_step(low, high, highest);
                      return saturate_formula(steps, 0, 0, highest, DType::Int);
                    });
}

Tensor quantize_per_tensor(const Tensor& self, double scale, int64_t zero_point, int64_t type) {
  return quantize_with_fbgemm(self, {quantized_type(type), scale, zero_point});
}

void define_conversions(Library& library) {
  library.composite("aten::quantize_per_tensor(Tensor self, float scale, int zero_point, ScalarType dtype) -> Tensor",
                    quantize_per_tensor);
  library.composite(
      "aten::quantize_per_tensor.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, ScalarType dtype) -> "
      "Tensor",
      [](const Tensor& self, const Tensor& scale, const Tensor& zero_point, int64_t type) {
        return quantize_per_tensor(self, item(scale).to_double(), item(zero_point).to_int(), type);
      });
  library.composite(
      "aten::quantize_per_tensor.tensors(Tensor[] tensors, Tensor scales, Tensor zero_points, ScalarType dtype) -> "
      "Tensor[]",
      [](Tensors tensors, const Tensor& scales, const Tensor& zero_points, int64_t type) {
        for (int64_t i = 0; i < std::ssize(tensors); ++i) {
          tensors[i] = quantize_per_tensor(tensors[i], item(select(scales, 0, i)).to_double(),
                                           item(select(zero_points, 0, i)).to_int(), type);
        }
        return tensors;
      });
  library.composite(
      "aten::quantize_per_channel(Tensor self, Tensor scales, Tensor zero_points, int axis, ScalarType dtype) -> "
      "Tensor",
      [](const Tensor& self, const Tensor& scales, const Tensor& zero_points, int64_t axis, int64_t type) {
        return quantize(self, {quantized_type(type), 1, 0, contents(scales), contents(zero_points), axis});
      });
  library.composite("aten::quantize_per_tensor_dynamic(Tensor self, ScalarType dtype, bool reduce_range) -> Tensor",
                    [](const Tensor& self, int64_t code, bool reduces_range) {
                      if (code == static_cast<int64_t>(DType::Half)) return clone(cast(self, DType::Half));
                      const QuantizedTypeInfo& type = info(quantized_type(code));
                      const int64_t share = reduces_range ? 2 : 1;
                      const auto [scale, zero] = fit_range(self, (type.highest / share) - (type.lowest / share));
                      return quantize_per_tensor(self, item(scale).to_double(),
                                                 item(zero).to_int() + (type.lowest / share), code);
                    });

  const auto real = [](const Tensor& self) {
    return self.is_quantized() ? dequantize(self) : clone(cast(self, DType::Float));
  };
  library.composite("aten::dequantize.self(Tensor self) -> Tensor", real);
  library.composite({"aten::dequantize.tensors(Tensor[] tensors) -> Tensor[]"},
                    [real](const IValue& tensors) { return map_tensors(tensors, real); });
  library
      .composite("aten::dequantize.any(Any tensors) -> Any",
                 [](const IValue& all) { return map_tensors(all, dequantize); })
      .may_return_input();

  library.composite("aten::int_repr(Tensor self) -> Tensor", [](const Tensor& self) {
    quantizer_of(self);
    return clone(integers_of(self));
  });
  library.composite("aten::_make_per_tensor_quantized_tensor(Tensor self, float scale, int zero_point) -> Tensor",
                    [](const Tensor& self, double scale, int64_t zero_point) {
                      return as_quantized(clone(self), {quantized_type_of(self), scale, zero_point});
                    });
  library.composite(
      "aten::_make_per_channel_quantized_tensor(Tensor self, Tensor scale, Tensor zero_point, int axis) -> Tensor",
      [](const Tensor& self, const Tensor& scales, const Tensor& zero_points, int64_t axis) {
        return as_quantized(clone(self),
                            {quantized_type_of(self), 1, 0, contents(scales), contents(zero_points), axis});
      });
}

void define_queries(Library& library) {
  library.builtin("prim::is_quantized(Tensor self) -> bool", [](const Tensor& self) { return self.is_quantized(); });
  library.builtin("aten::qscheme(Tensor self) -> QScheme",
                  [](const Tensor& self) { return static_cast<int64_t>(quantizer_of(self).scheme()); });
  library.builtin("aten::q_scale(Tensor self) -> float",
                  [](const Tensor& self) { return single_quantizer(self).scale; });
  library.builtin("aten::q_zero_point(Tensor self) -> int",
                  [](const Tensor& self) { return single_quantizer(self).zero_point; });
  library.builtin("aten::q_per_channel_axis(Tensor self) -> int",
                  [](const Tensor& self) { return channel_quantizer(self).axis; });
  library.composite("aten::q_per_channel_scales(Tensor self) -> Tensor",
                    [](const Tensor& self) { return clone(channel_quantizer(self).scales); });
  library.composite("aten::q_per_channel_zero_points(Tensor self) -> Tensor",
                    [](const Tensor& self) { return clone(channel_quantizer(self).zero_points); });
}

/// Quantizes and dequantizes, as models do that were trained for quantization but not converted.
Tensor fake_quantize(const Tensor& self, const Tensor& scale, const Tensor& zero_point, int64_t lowest,
                     int64_t highest) {
  const Tensor integers = call<"aten::clamp">(rounded(widen(self) * (1 / scale)) + zero_point, lowest, highest);
  return cast((integers - zero_point) * scale, self.dtype());
}

void define_fakes(Library& library) {
  library.composite(
      "aten::fake_quantize_per_tensor_affine(Tensor self, float scale, int zero_point, int quant_min, int quant_max) "
      "-> Tensor",
      [](const Tensor& self, double scale, int64_t zero_point, int64_t lowest, int64_t highest) {
        return fake_quantize(self, Tensor::scalar(scale, DType::Float), Tensor::scalar(zero_point, DType::Float),
                             lowest, highest);
      });
  library.composite(
      "aten::fake_quantize_per_tensor_affine.tensor_qparams(Tensor self, Tensor scale, Tensor zero_point, int "
      "quant_min, "
      "int quant_max) -> Tensor",
      [](const Tensor& self, const Tensor& scale, const Tensor& zero_point, int64_t lowest, int64_t highest) {
        return fake_quantize(self, reshape(scale, {}), reshape(zero_point, {}), lowest, highest);
      });
  library.composite(
      "aten::fake_quantize_per_channel_affine(Tensor self, Tensor scale, Tensor zero_point, int axis, int quant_min, "
      "int quant_max) -> Tensor",
      [](const Tensor& self, const Tensor& scales, const Tensor& zero_points, int64_t axis, int64_t lowest,
         int64_t highest) {
        return fake_quantize(self, along(scales, axis, self), along(zero_points, axis, self), lowest, highest);
      });
}

const Family family("quantization", [](Library& library) {
  define_primitives(library);
  define_conversions(library);
  define_queries(library);
  define_fakes(library);
});

}  // namespace

Tensor saturate(const Tensor& steps, QuantizedType type, int64_t zero_point, bool relu) {
  const QuantizedTypeInfo& range = info(type);
  const bool is_wide = type == QuantizedType::QInt32;  // A float cannot hold its bounds.
  return call<"relight::saturate">(is_wide ? cast(steps, DType::Double) : steps, zero_point,
                                   relu ? zero_point : range.lowest, range.highest, range.integers);
}

Tensor requantize(const Tensor& steps, const Quantizer& quantizer, bool relu) {
  return as_quantized(saturate(steps, quantizer.type, quantizer.zero_point, relu), quantizer);
}

Tensor quantize(const Tensor& real, const Quantizer& quantizer, bool relu) {
  check_quantizable(real);
  if (!quantizer.is_per_channel()) return requantize(real * (1 / static_cast<float>(quantizer.scale)), quantizer, relu);
  const Tensor steps = real * (1 / along(quantizer.scales, quantizer.axis, real));
  return round_shifted(steps + along(quantizer.zero_points, quantizer.axis, real), quantizer);
}

Tensor round_shifted(const Tensor& shifted, const Quantizer& quantizer) {
  return as_quantized(saturate(shifted, quantizer.type, 0), quantizer);
}

Tensor quantize_with_fbgemm(const Tensor& real, const Quantizer& quantizer) {
  check_quantizable(real);
  // For bytes it is one fused multiply-add. The product of two floats is exact in a double, which gives the same.
  const DType exact = quantizer.type == QuantizedType::QInt32 ? DType::Float : DType::Double;
  const Tensor shifted = (cast(real, exact) * (1 / static_cast<float>(quantizer.scale))) + quantizer.zero_point;
  return round_shifted(cast(shifted, DType::Float), quantizer);
}

Tensor centered(const Tensor& quantized) {
  const Quantizer& quantizer = quantizer_of(quantized);
  const Tensor integers = cast(integers_of(quantized), DType::Float);
  if (quantizer.is_per_channel()) return integers - along(quantizer.zero_points, quantizer.axis, integers);
  return quantizer.zero_point == 0 ? integers : integers - quantizer.zero_point;
}

Tensor dequantize(const Tensor& tensor) {
  if (!tensor.is_quantized()) return tensor;
  const Quantizer& quantizer = quantizer_of(tensor);
  if (!quantizer.is_per_channel()) return centered(tensor) * quantizer.scale;
  return centered(tensor) * along(quantizer.scales, quantizer.axis, tensor);
}

Tensor dequantized_mean(const Tensor& self, const Dims& dims) {
  const Size count = reduced_count(self, dims);
  // The terms of a plain count are added one by one in generated code. Those of a variable one cannot be.
  if (count.is_variable()) return call<"relight::mean_in_runs">(dequantize(self), dims);
  if (count % 2 == 1 || self.numel() == 0) return mean(dequantize(self), dims);
  return mean_in_runs(dequantize(self), dims);
}

const Quantizer& single_quantizer(const Tensor& quantized) {
  check(!quantizer_of(quantized).is_per_channel(), "the tensor must be quantized per tensor, not per channel");
  return quantizer_of(quantized);
}

std::pair<Tensor, Tensor> fit_range(const Tensor& real, int64_t highest) {
  const auto extreme = [&](Tensor (*reduce)(const Tensor&, const Dims&)) {
    if (real.numel() == 0) return Tensor::scalar(0, real.dtype());
    const Tensor of_rows = real.dim() > 1 ? reduce(real, {real.dim() - 1}) : real;  // Which threads can share.
    return view(reduce(of_rows, identity_order(real.dim())), {});
  };
  const Tensor low = extreme(amin);
  const Tensor high = extreme(amax);
  return {call<"relight::range_scale">(low, high, highest), call<"relight::range_zero_point">(low, high, highest)};
}

}  // namespace relight
