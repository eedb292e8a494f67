#include "backends/codegen/lowerings.h"

#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/nn/transposed_convolution.h"
#include "runtime/ops/spatial.h"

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
  const std::optional<Tensor> result =
      args[1].to_tensor().has_data() ? convolve_phases(args, cache_in(workspace)) : std::nullopt;
  return result ? IValue(*result) : op.body(args);
}

Tensor lower_padding(Args args) {
  const Tensor padded = constant_pad(args[0].to_tensor(), pad_list(args[3].to_dims(), args[4].to_dims()), 0);
  const Dims none(args[3].items().size(), 0);
  return call<"relight::convolution">(padded, args[1], args[2], none, none, args[5], args[6]);
}

}  // namespace relight
