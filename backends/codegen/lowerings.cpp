#include "backends/codegen/lowerings.h"

#include "runtime/dispatch/dispatcher.h"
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
