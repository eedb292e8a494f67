#include "backends/codegen/lowerings.h"

#include "runtime/dispatch/dispatcher.h"
#include "runtime/fallback/overlap.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/nn/transposed_convolution.h"

namespace relight {

WeightCache cache_in(Workspace& workspace) {
  return [&workspace](const Tensor& source, const std::string& format, const WeightConverter& convert) {
    const LocalKeys at_once({});
    return workspace.converted(source, format, convert);
  };
}

Tensor lower_as_floats(const Operator& contraction, Args args) {
  std::vector<IValue> widened;
  for (const IValue& argument : args) widened.push_back(map_tensors(argument, widen));
  return cast(contraction.call(widened).to_tensor(), args[0].to_tensor().dtype());
}

Tensor lower_complex_product(const MatmulCall& product, Workspace& workspace) {
  constexpr int64_t few_rows = 8;
  const auto& [primitive, left, right] = product;
  const auto turned = [](const Tensor& matrices) { return transpose(matrices, -1, -2); };
  if (left.has_data() && !right.has_data())
    return packed(turned(lower_complex_product({primitive, turned(right), turned(left)}, workspace)));
  const Size rows = left.size(-2);
  if (right.has_data() && !right.is_variable() && right.size(-1) >= few_rows && assume_below(rows, few_rows + 1)) {
    const Tensor distinct = without_repeats(right);
    const Tensor weights = distinct.is_contiguous() ? distinct : cache_in(workspace)(distinct, "row-major", contiguous);
    return packed(squeeze(sum(unsqueeze(left, -1) * unsqueeze(expand(weights, right.sizes()), -3), {-2}), {-2}));
  }
  const Tensor parts = cat({call<"aten::real">(left), call<"aten::imag">(left)}, -2);
  const Tensors by_real = split(matmul(parts, call<"aten::real">(right)), {rows, rows}, -2);
  const Tensors by_imaginary = split(matmul(parts, call<"aten::imag">(right)), {rows, rows}, -2);
  return call<"aten::complex">(by_real[0] - by_imaginary[1], by_imaginary[0] + by_real[1]);
}

IValue lower_transposed(const Operator& op, Args args, Workspace& workspace) {
  const TransposedConvolutionCall convolution = *TransposedConvolutionCall::of({op, args});
  const std::optional<Tensor> result =
      convolution.weight.has_data() ? convolve_phases(convolution, cache_in(workspace)) : std::nullopt;
  return result ? IValue(*result) : op.body(args);
}

Tensor lower_padding(const ConvolutionCall& convolution) {
  const auto& [is_widening, input, weight, sliding] = convolution;
  return convolve(sliding.padded(input), weight, sliding.without_padding());
}

}  // namespace relight
