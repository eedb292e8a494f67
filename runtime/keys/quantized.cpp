#include "runtime/keys/quantized.h"

#include <algorithm>
#include <map>

#include "runtime/ops/named_arguments.h"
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

IValue on_integers(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(args[0].to_tensor());
  return call_mapped(op, args, integers_of, [&](const Tensor& result) { return as_quantized(result, quantizer); });
}

/// Without the scale, an average that is a tie stays one.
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
  const NamedArguments given(op.schema, args);
  const Dims dims = wrap_dims(chosen_dims(self, given.get<Dims>("dim")), self.dim());
  if (self.is_contiguous() && (dims.empty() || dims[0] == self.dim() - std::ssize(dims)))
    return on_steps(op, keys, args);
  const Quantizer& quantizer = single_quantizer(self);
  const Tensor result = quantize_with_fbgemm(dequantized_mean(self, dims), quantizer);
  return given.get<bool>("keepdim") ? result : squeeze(result, dims);
}

IValue on_reals(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(first_quantized(args));
  return call_mapped(op, args, dequantize, [&](const Tensor& result) { return quantize(result, quantizer); });
}

/// A number is rounded after the zero point is added.
IValue with_numbers(const Operator& op, DispatchKeySet /*keys*/, Args args) {
  const Quantizer& quantizer = single_quantizer(first_quantized(args));
  return call_mapped(op, args, dequantize, [&](const Tensor& result) {
    return round_shifted((result * (1 / static_cast<float>(quantizer.scale))) + quantizer.zero_point, quantizer);
  });
}

/// The results lie between `Lowest` and 1.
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

}  // namespace

const CppFunction* quantized_kernel(const Operator& op) {
  using enum QuantizedForm;
  // These are never freed, since dispatch tables point to them.
  static const auto* const copier = new CppFunction(copy);
  static const auto* const writer = new CppFunction(write, NoInferSchemaTag());
  static const auto* const kernels = new std::map<QuantizedForm, CppFunction>{
      {Integers, on_integers},
      {Steps, on_steps},
      {Average, average},
      {WindowAverage1d, average_windows<1>},
      {WindowAverage2d, average_windows<2>},
      {WindowAverage3d, average_windows<3>},
      {Reals, on_reals},
      {RealsAndNumbers, with_numbers},
      {UnitRange, on_bounded_reals<0>},
      {SignedUnitRange, on_bounded_reals<-1>},
      {PlainResult, with_plain_result},
  };
  if (op.is(Primitive::Copy)) return copier;
  if (op.is(Primitive::Write)) return writer;
  return op.traits.quantized_form == None ? nullptr : &kernels->at(op.traits.quantized_form);
}

bool has_quantized_arguments(DispatchKeySet keys, Args args) {
  const auto holds_packed = [](const IValue& argument) {
    return is_packed(argument) || (argument.is(IValue::Kind::List) && is_packed(*argument.to_list().element_type));
  };
  return !(keys & DispatchKeySet{DispatchKey::Quantized}).empty() || std::ranges::any_of(args, holds_packed);
}

}  // namespace relight
