#include "runtime/keys/quantized.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/ops/quantized/quantization.h"
#include "runtime/ops/reduction/reductions.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

/// Calls `op` with `map` of its quantized arguments. `restore` gets the first result, unless that holds indices.
IValue call_mapped(const Operator& op, Args args, Tensor (*map)(const Tensor&),
                   const std::function<Tensor(const Tensor&)>& restore) {
  std::vector<IValue> mapped;
  for (const IValue& argument : args)
    mapped.push_back(map_tensors(argument, [&](const Tensor& x) { return x.is_quantized() ? map(x) : x; }));
  bool is_first = true;
  return map_tensors(op.call(mapped), [&](const Tensor& result) {
    return std::exchange(is_first, false) && result.dtype() != DType::Long ? restore(result) : result;
  });
}

const Tensor& first_quantized(Args args) {
  const Tensor* first = nullptr;
  for_each_tensor(args, [&](const Tensor& tensor) { first = !first && tensor.is_quantized() ? &tensor : first; });
  if (!first) fail(ErrorKind::Usage, "a quantized kernel was called without a quantized tensor");
  return *first;
}

/// For an operator that picks and moves the elements of one tensor.
IValue on_integers(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(args[0].to_tensor());
  return call_mapped(op, args, integers_of, [&](const Tensor& result) { return as_quantized(result, quantizer); });
}

/// For one that commutes with scaling. Without the scale, an average that is a tie stays one.
IValue on_steps(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(args[0].to_tensor());
  return call_mapped(op, args, centered,
                     [&](const Tensor& steps) { return round_shifted(steps + quantizer.zero_point, quantizer); });
}

/// Where channels lie last, PyTorch rounds whole vectors of them before it adds the zero point, and the rest after.
template <int64_t Rank>
IValue average_windows(const Operator& op, DispatchKeySet keys, Args args) {
  constexpr int64_t lanes = 8;
  const Tensor& self = args[0].to_tensor();
  if (Rank < 3 && !has_channels_innermost(Rank == 1 ? unsqueeze(self, -2) : self)) return on_steps(op, keys, args);
  const Quantizer& quantizer = single_quantizer(self);
  return call_mapped(op, args, centered, [&](const Tensor& steps) {
    const int64_t channels = steps.size(-Rank - 1);
    if (channels % lanes == 0) return requantize(steps, quantizer);
    const Tensor is_in_vector = along_channels(iota(channels) < channels - (channels % lanes), Rank + 2);
    const Tensor shifted = where(is_in_vector, call<"aten::round">(steps), steps) + quantizer.zero_point;
    return round_shifted(in_layout(shifted, steps.geometry()), quantizer);
  });
}

/// PyTorch averages the integers only over the last dimensions of a contiguous tensor, and else the real numbers.
IValue average(const Operator& op, DispatchKeySet keys, Args args) {
  const Tensor& self = args[0].to_tensor();
  const bool has_dims = op.schema.find_argument("dim").has_value();
  const Dims dims = wrap_dims(chosen_dims(self, has_dims ? unbox<OptionalDims>(args[1]) : std::nullopt), self.dim());
  if (self.is_contiguous() && (dims.empty() || dims[0] == self.dim() - std::ssize(dims)))
    return on_steps(op, keys, args);
  const Quantizer& quantizer = single_quantizer(self);
  const Tensor result = quantize_with_fbgemm(dequantized_mean(self, dims), quantizer);
  return has_dims && args[2].to_bool() ? result : squeeze(result, dims);
}

/// The result has the quantizer of the first argument.
IValue on_reals(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(first_quantized(args));
  return call_mapped(op, args, dequantize, [&](const Tensor& result) { return quantize(result, quantizer); });
}

/// For one that keeps an element or puts a number in its place. That is rounded after the zero point is added.
IValue with_numbers(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(first_quantized(args));
  return call_mapped(op, args, dequantize, [&](const Tensor& result) {
    return round_shifted((result * (1 / static_cast<float>(quantizer.scale))) + quantizer.zero_point, quantizer);
  });
}

/// For a function whose values lie between `Lowest` and 1.
template <int Lowest>
IValue on_bounded_reals(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const QuantizedTypeInfo& type = info(single_quantizer(args[0].to_tensor()).type);
  const int64_t count = type.highest - type.lowest + 1;
  const Quantizer quantizer{type.type, (1.0 - Lowest) / static_cast<double>(count), type.lowest - (Lowest * count / 2)};
  return call_mapped(op, args, dequantize, [&](const Tensor& result) { return quantize(result, quantizer); });
}

IValue with_plain_result(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  return call_mapped(op, args, dequantize, std::identity());
}

IValue copy(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Tensor& self = args[0].to_tensor();
  check(unbox<DType>(args[1]) == self.dtype(), "a quantized tensor cannot be converted; dequantize it first");
  return call_mapped(op, args, integers_of,
                     [&](const Tensor& result) { return result.with_quantizer(self.quantizer()); });
}

/// Real numbers take the quantizer of `self`, and quantized ones bring their own.
void write(const Tensor& self, const Tensor& source) {
  check(self.is_quantized(), "a quantized tensor cannot be copied to a plain one; dequantize it first");
  const Quantizer& before = single_quantizer(self);
  const Tensor elements = source.is_quantized() ? source : quantize(source, before);
  const Quantizer& after = single_quantizer(elements);
  check(after.type == before.type, "{} cannot be copied to {}", info(after.type).name, info(before.type).name);
  copy_(integers_of(self), integers_of(elements));
  if (after.scale != before.scale || after.zero_point != before.zero_point)
    rebind(self, self.with_quantizer(elements.quantizer()));
}

/// By the operators' names, for all of their overloads that write nothing.
std::unordered_map<Symbol, CppFunction> make_kernels() {
  std::unordered_map<Symbol, CppFunction> kernels;
  const auto serve = [&](const CppFunction& kernel, std::initializer_list<const char*> names) {
    for (const char* name : names) kernels.emplace(Symbol::in("aten", name), kernel);
  };
  serve(on_integers, {"max_pool1d",
                      "max_pool2d",
                      "max_pool3d",
                      "upsample_nearest1d",
                      "upsample_nearest2d",
                      "upsample_nearest3d",
                      "_upsample_nearest_exact1d",
                      "_upsample_nearest_exact2d",
                      "_upsample_nearest_exact3d",
                      "reflection_pad1d",
                      "reflection_pad2d",
                      "reflection_pad3d",
                      "replication_pad1d",
                      "replication_pad2d",
                      "replication_pad3d",
                      "channel_shuffle",
                      "pixel_shuffle",
                      "pixel_unshuffle",
                      "flip",
                      "roll",
                      "repeat",
                      "index",
                      "index_select",
                      "gather",
                      "sort",
                      "topk",
                      "argmax",
                      "argmin"});
  serve(on_steps, {"relu", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "_adaptive_avg_pool2d",
                   "_adaptive_avg_pool3d", "upsample_bilinear2d"});
  serve(average_windows<1>, {"avg_pool1d"});
  serve(average_windows<2>, {"avg_pool2d"});
  serve(average_windows<3>, {"avg_pool3d"});
  serve(average, {"mean"});
  serve(on_reals, {"leaky_relu", "gelu", "cat", "concat", "stack", "max", "min", "std"});
  serve(with_numbers, {"hardtanh", "relu6", "clamp", "threshold", "constant_pad_nd", "pad", "masked_fill"});
  serve(on_bounded_reals<0>, {"sigmoid", "hardsigmoid"});
  serve(on_bounded_reals<-1>, {"tanh"});
  serve(with_plain_result, {"eq", "ne", "lt", "le", "gt", "ge", "equal"});
  kernels.emplace(Symbol("relight::contents"), with_plain_result);
  kernels.emplace(Symbol("relight::copy"), copy);
  kernels.emplace(Symbol("relight::write"), CppFunction(write, NoInferSchemaTag()));
  return kernels;
}

}  // namespace

const CppFunction* quantized_kernel(const Operator& op) {
  static const auto* const kernels = new auto(make_kernels());  // Never freed: tables point to them.
  const auto found = kernels->find(op.schema.name);
  return found == kernels->end() || op.schema.find_argument("out") ? nullptr : &found->second;
}

bool has_quantized_arguments(DispatchKeySet keys, Args args) {
  const auto holds_packed = [](const IValue& argument) {
    return is_packed(argument) || (argument.is(IValue::Kind::List) && is_packed(*argument.to_list().element_type));
  };
  return !(keys & DispatchKeySet{DispatchKey::Quantized}).empty() || std::ranges::any_of(args, holds_packed);
}

}  // namespace relight
