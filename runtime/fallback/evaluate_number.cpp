#include "runtime/fallback/evaluate_number.h"

#include <bit>

#include "runtime/fallback/evaluate.h"

namespace relight {
namespace {

using Operands = std::array<Scalar, 3>;

/// The words are a node's operation, its type, the type of its operands, its function, and three operands.
Scalar evaluate_node(std::span<const Scalar> words) {
  ExprNode node{static_cast<ExprOp>(words[0].to_int()), static_cast<DType>(words[1].to_int())};
  ExprGraph graph;
  graph.functions.push_back(std::bit_cast<const ScalarFunction*>(words[3].to_int()));
  for (size_t i = 0; i < node.operands.size(); ++i) {
    const bool is_condition = node.op == ExprOp::Select && i == 0;
    node.operands[i] =
        graph.constant(words[4 + i], is_condition ? DType::Bool : static_cast<DType>(words[2].to_int())).id();
  }
  const Tensor result = Tensor::empty(node.dtype, Dims());
  evaluate(graph.add(node), {}, result);
  return Scalar::load(result.bytes(), node.dtype);
}

/// The operations of `Size`, whose results the tape can simplify.
std::optional<Scalar> apply_to_sizes(ExprOp op, Size a, Size b) {
  switch (op) {
    case ExprOp::Add: return a + b;
    case ExprOp::Sub: return a - b;
    case ExprOp::Mul: return a * b;
    case ExprOp::Div: return a / b;
    case ExprOp::Rem: return a % b;
    case ExprOp::Neg: return -a;
    case ExprOp::Min: return std::min(a, b);
    case ExprOp::Max: return std::max(a, b);
    case ExprOp::Less: return a < b;
    case ExprOp::LessEqual: return a <= b;
    default: return std::nullopt;
  }
}

Scalar apply_node(const ExprGraph& graph, const ExprNode& node, const Operands& operands) {
  const auto& [a, b, c] = operands;
  const auto is_false = [](const Scalar& operand) { return !operand.is_variable() && !operand.to_bool(); };
  if (node.op == ExprOp::Select && !a.is_variable()) return a.to_bool() ? b : c;
  if (node.op == ExprOp::And && (is_false(a) || is_false(b))) return Scalar(0).converted(node.dtype);

  const DType dtype = graph.nodes[node.operands[node.op == ExprOp::Select ? 1 : 0]].dtype;
  if (dtype == DType::Long && (a.is_variable() || b.is_variable())) {
    if (const std::optional<Scalar> result = apply_to_sizes(node.op, a.to_size(), b.to_size())) return *result;
  }
  const ScalarFunction* function = node.op == ExprOp::Call ? graph.functions[node.index] : nullptr;
  return Scalar::computed(evaluate_node, {static_cast<int64_t>(node.op), static_cast<int64_t>(node.dtype),
                                          static_cast<int64_t>(dtype), std::bit_cast<int64_t>(function), a, b, c});
}

}  // namespace

Scalar only_element(const Tensor& tensor) {
  const Scalar* variable = tensor.storage()->variable_number(tensor.dtype());
  return variable ? *variable : Scalar::load(tensor.bytes(), tensor.dtype());
}

Scalar evaluate_number(Expr result, Args inputs) {
  const ExprGraph& graph = result.graph();
  std::vector<Scalar> values;
  const auto value = [&](int32_t id) { return id < 0 ? Scalar(0) : values[id]; };
  for (const ExprNode& node : std::span(graph.nodes.data(), result.id() + 1)) {
    if (node.op == ExprOp::Input) {
      values.push_back(only_element(inputs[node.index].to_tensor()));
    } else if (node.op == ExprOp::Constant) {
      values.push_back(graph.constants[node.index]);
    } else {
      const auto [a, b, c] = node.operands;
      values.push_back(apply_node(graph, node, {value(a), value(b), value(c)}));
    }
  }
  return values.back();
}

}  // namespace relight
