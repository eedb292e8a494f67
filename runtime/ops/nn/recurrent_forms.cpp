#include "runtime/autograd/pull_back.h"
#include "runtime/ops/named_arguments.h"

/// Recurrent networks under the names of PyTorch's kernels, which `make_fx` records. Their workspaces are empty here.
namespace relight {
namespace {

/// The argument `mode`.
enum class Unit : uint8_t { Relu, Tanh, Lstm, Gru };

Unit unit_of(const NamedArguments& given) {
  const auto mode = given.get<int64_t>("mode");
  check(mode >= 0 && mode <= static_cast<int64_t>(Unit::Gru), "there is no recurrent unit numbered {}", mode);
  return static_cast<Unit>(mode);
}

Tensor workspace() { return empty(Dims{0}, DType::Byte); }

/// One layer of an LSTM in one direction, over `[steps, batch, features]`. `operands` are the input, two weights, two
/// biases and the two parts of the state. The results are the output and the last state.
Tensors run_layer(const Tensors& operands, const NamedArguments& given) {
  check(unit_of(given) == Unit::Lstm && given.get<Dims>("batch_sizes").empty(),
        "it runs only an LSTM, on a full batch");
  const bool has_biases = given.get<bool>("has_biases");
  const auto in_order = [&](const Tensor& steps) {
    return given.get<bool>("reverse") ? call<"aten::flip">(steps, Dims{0}) : steps;
  };
  const auto as_state = [](const Tensor& part) { return reshape(part, {1, -1, part.size(-1)}); };
  const Tensors results = call<"aten::lstm.input", Tensors>(
      in_order(operands[0]), Tensors{as_state(operands[5]), as_state(operands[6])},
      Tensors(operands.begin() + 1, operands.begin() + (has_biases ? 5 : 3)), has_biases, 1, 0.0, false, false, false);
  return {in_order(results[0]), view(results[1], operands[5].sizes()), view(results[2], operands[6].sizes())};
}

Tensors layer_operands(const NamedArguments& given, std::initializer_list<const char*> names) {
  Tensors operands;
  for (const char* name : names) operands.push_back(given.get(name));
  return operands;
}

IValue layer(const NamedArguments& given) {
  Tensors results =
      run_layer(layer_operands(given, {"input", "weight0", "weight1", "weight2", "weight3", "hx_", "cx_"}), given);
  results.push_back(workspace());
  return as_results(results);
}

IValue layer_backward(const NamedArguments& given) {
  Tensors operands = layer_operands(given, {"input", "weight1", "weight2", "weight3", "weight4", "hx_", "cx_tmp"});
  for (Tensor& operand : operands) operand = contiguous(operand);
  return as_results(pull_back(operands, std::vector(operands.size(), true),
                              layer_operands(given, {"grad_output", "grad_hy", "grad_cy"}),
                              [&](const Tensors& variables) { return run_layer(variables, given); }));
}

IValue cudnn_network(const NamedArguments& given) {
  constexpr std::array names{"rnn_relu", "rnn_tanh", "lstm", "gru"};
  const Unit unit = unit_of(given);
  const Dims batch_sizes = given.get<Dims>("batch_sizes");
  const Tensor hidden = given.get("hx");
  std::vector<IValue> arguments{given.first()};
  if (!batch_sizes.empty()) arguments.emplace_back(index_tensor({batch_sizes.begin(), batch_sizes.end()}));
  if (unit == Unit::Lstm) check(given.get("cx").defined(), "an LSTM needs the state cx");
  arguments.push_back(unit == Unit::Lstm ? IValue(Tensors{hidden, given.get("cx")}) : IValue(hidden));
  arguments.insert(arguments.end(), {given.get<IValue>("weight"), given.get<int64_t>("weight_stride0") >= 4});
  for (const char* name : {"num_layers", "dropout", "train", "bidirectional"})
    arguments.push_back(given.get<IValue>(name));
  if (batch_sizes.empty()) arguments.push_back(given.get<IValue>("batch_first"));

  const std::string name =
      fmt::format("aten::{}.{}", names.at(static_cast<size_t>(unit)), batch_sizes.empty() ? "input" : "data");
  Tensors results = unbox<Tensors>(find_operator(name.c_str()).call(arguments));
  if (unit != Unit::Lstm) results.push_back(empty(Dims{0}, hidden.dtype()));
  results.insert(results.end(), {workspace(), empty(Dims{0}, hidden.dtype())});
  return as_results(results);
}

const Family family("recurrent_forms", [](Library& library) {
  composite_by_name(
      library,
      "aten::mkldnn_rnn_layer(Tensor input, Tensor weight0, Tensor weight1, Tensor weight2, Tensor weight3, "
      "Tensor hx_, Tensor cx_, bool reverse, int[] batch_sizes, int mode, int hidden_size, int num_layers, "
      "bool has_biases, bool bidirectional, bool batch_first, bool train) -> (Tensor, Tensor, Tensor, Tensor)",
      layer);
  composite_by_name(
      library,
      "aten::mkldnn_rnn_layer_backward(Tensor input, Tensor weight1, Tensor weight2, Tensor weight3, Tensor "
      "weight4, Tensor hx_, Tensor cx_tmp, Tensor output, Tensor hy_, Tensor cy_, Tensor? grad_output, "
      "Tensor? grad_hy, Tensor? grad_cy, bool reverse, int mode, int hidden_size, int num_layers, bool "
      "has_biases, bool train, bool bidirectional, int[] batch_sizes, bool batch_first, Tensor workspace) -> "
      "(Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
      layer_backward);
  composite_by_name(
      library,
      "aten::_cudnn_rnn(Tensor input, Tensor[] weight, int weight_stride0, Tensor? weight_buf, Tensor hx, "
      "Tensor? cx, int mode, SymInt hidden_size, SymInt proj_size, int num_layers, bool batch_first, float "
      "dropout, bool train, bool bidirectional, SymInt[] batch_sizes, Tensor? dropout_state) -> (Tensor, "
      "Tensor, Tensor, Tensor, Tensor)",
      cudnn_network);
});

}  // namespace
}  // namespace relight
