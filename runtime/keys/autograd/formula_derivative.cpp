#include "runtime/keys/autograd/formula_derivative.h"

#include <algorithm>
#include <numbers>

#include "runtime/ops/functional.h"

namespace relight {
namespace {

// A tangent that is undefined stands for zero.

Tensor negated(const Tensor& a) { return a.defined() ? call<"aten::neg">(a) : a; }

Tensor plus(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() ? a : b;
  return a + b;
}

Operand or_zero(const Tensor& a) { return a.defined() ? Operand(a) : Operand(0); }

/// The operator that applies `op` to whole tensors.
const char* name_of(ExprOp op) {
  switch (op) {
    case ExprOp::Rem: return "aten::fmod.Tensor";
    case ExprOp::Pow: return "aten::pow.Tensor_Tensor";
    case ExprOp::Min: return "aten::minimum";
    case ExprOp::Max: return "aten::maximum";
    case ExprOp::Neg: return "aten::neg";
    case ExprOp::Abs: return "aten::abs";
    case ExprOp::And: return "aten::bitwise_and.Tensor";
    case ExprOp::Or: return "aten::bitwise_or.Tensor";
    case ExprOp::Xor: return "aten::bitwise_xor.Tensor";
    case ExprOp::Not: return "aten::bitwise_not";
    case ExprOp::Floor: return "aten::floor";
    case ExprOp::Ceil: return "aten::ceil";
    case ExprOp::Round: return "aten::round";
    case ExprOp::Trunc: return "aten::trunc";
    case ExprOp::Sqrt: return "aten::sqrt";
    case ExprOp::Exp: return "aten::exp";
    case ExprOp::Expm1: return "aten::expm1";
    case ExprOp::Log: return "aten::log";
    case ExprOp::Log1p: return "aten::log1p";
    case ExprOp::Tanh: return "aten::tanh";
    case ExprOp::Erf: return "aten::erf";
    case ExprOp::Sin: return "aten::sin";
    case ExprOp::Cos: return "aten::cos";
    case ExprOp::Atan2: return "aten::atan2";
    case ExprOp::CopySign: return "aten::copysign.Tensor";
    default: return nullptr;
  }
}

/// The values and tangents of a formula's nodes, as tensors. A value is computed only if a tangent needs it.
class Tangents {
 public:
  Tangents(const Backward& backward, const ExprGraph& graph)
      : backward_(backward), graph_(graph), values_(graph.nodes.size()), tangents_(graph.nodes.size()) {}

  Tensor tangent(int32_t id) {
    if (!tangents_[id]) tangents_[id] = is_floating(graph_.nodes[id].dtype) ? new_tangent(id) : Tensor();
    return *tangents_[id];
  }

 private:
  [[noreturn]] void refuse() const {
    fail(ErrorKind::Unsupported, "the derivative of {} is not implemented", backward_.op().schema.full_name());
  }

  bool is(int32_t id, ExprOp op) const { return graph_.nodes[id].op == op; }
  int32_t part(int32_t id, int which = 0) const { return graph_.nodes[id].operands[which]; }

  Operand operand(int32_t id) {
    return is(id, ExprOp::Constant) ? Operand(graph_.constants[graph_.nodes[id].index]) : Operand(value(id));
  }

  Tensor value(int32_t id) {
    if (!values_[id].defined()) values_[id] = new_value(graph_.nodes[id]);
    return values_[id];
  }

  Tensor new_value(const ExprNode& node) {
    const auto [a, b, c] = node.operands;
    switch (node.op) {
      case ExprOp::Input: return backward_.tensor(node.index);
      case ExprOp::Constant: return Tensor::scalar(graph_.constants[node.index], node.dtype);
      case ExprOp::Cast: return cast(value(a), node.dtype);
      case ExprOp::Select: return where(value(a), value(b), operand(c));
      case ExprOp::Add: return value(a) + operand(b);
      case ExprOp::Sub: return value(a) - operand(b);
      case ExprOp::Mul: return value(a) * operand(b);
      case ExprOp::Div: return value(a) / operand(b);
      case ExprOp::Equal: return value(a) == operand(b);
      case ExprOp::Less: return value(a) < operand(b);
      case ExprOp::LessEqual: return value(a) <= operand(b);
      default: break;
    }
    const char* name = name_of(node.op);
    if (!name) refuse();
    std::vector<IValue> operands{value(a)};
    if (b >= 0) operands.emplace_back(value(b));
    return find_operator(name).call(operands).to_tensor();
  }

  /// The tangent of `of` times the value of `by`.
  Tensor scaled(int32_t of, int32_t by) { return tangent(of).defined() ? tangent(of) * operand(by) : Tensor(); }

  Tensor new_tangent(int32_t id) {
    const ExprNode& node = graph_.nodes[id];
    const auto [a, b, c] = node.operands;
    if (node.op == ExprOp::Input) return std::cmp_equal(node.index, backward_.operand) ? backward_.gradient : Tensor();
    if (std::ranges::none_of(node.operands, [&](int32_t each) { return each >= 0 && tangent(each).defined(); }))
      return {};
    switch (node.op) {
      case ExprOp::Cast: return cast(tangent(a), compute_type(node.dtype));
      case ExprOp::Select:
        if (tangent(b).identity() == tangent(c).identity()) return tangent(b);
        return where(value(a), or_zero(tangent(b)), or_zero(tangent(c)));
      case ExprOp::Add: return plus(tangent(a), tangent(b));
      case ExprOp::Sub: return plus(tangent(a), negated(tangent(b)));
      case ExprOp::Mul: return plus(scaled(a, b), scaled(b, a));
      case ExprOp::Div: return quotient(id, a, b);
      case ExprOp::Rem:
        if (!tangent(b).defined()) return tangent(a);
        return plus(tangent(a), negated(tangent(b) * call<"aten::trunc">(value(a) / value(b))));
      case ExprOp::Pow: return power(id, a, b);
      case ExprOp::Min:
      case ExprOp::Max: return extreme(node.op == ExprOp::Max, a, b);
      case ExprOp::Atan2:
        return plus(scaled(a, b), negated(scaled(b, a))) / ((value(a) * value(a)) + (value(b) * value(b)));
      case ExprOp::CopySign:
        return tangent(a).defined() ? tangent(a) * call<"aten::sign">(value(a)) * call<"aten::sign">(value(id))
                                    : Tensor();
      default: return of_function(id, a);
    }
  }

  Tensor of_function(int32_t id, int32_t a) {
    const Tensor inner = tangent(a);
    switch (graph_.nodes[id].op) {
      case ExprOp::Floor:
      case ExprOp::Ceil:
      case ExprOp::Round:
      case ExprOp::Trunc: return {};
      case ExprOp::Neg: return negated(inner);
      case ExprOp::Abs: return inner * call<"aten::sign">(value(a));
      case ExprOp::Sqrt: return inner / (value(id) * 2);
      case ExprOp::Exp: return inner * value(id);
      case ExprOp::Expm1: return inner * exp(value(a));
      case ExprOp::Log: return inner / value(a);
      case ExprOp::Log1p:
        return is(a, ExprOp::Exp) ? tangent(part(a)) * sigmoid(value(part(a))) : inner / (value(a) + 1);
      case ExprOp::Tanh: return inner * call<"aten::rsub.Scalar">(value(id) * value(id), 1);
      case ExprOp::Erf: return inner * exp(negated(value(a) * value(a))) * (2 * std::numbers::inv_sqrtpi);
      case ExprOp::Sin: return inner * call<"aten::cos">(value(a));
      case ExprOp::Cos: return negated(inner * call<"aten::sin">(value(a)));
      default: refuse();
    }
  }

  /// The `u` of a node that is `1 + exp(u)`, or -1.
  int32_t logistic_exponent(int32_t id) {
    const bool fits = is(id, ExprOp::Add) && is(part(id, 0), ExprOp::Constant) && is(part(id, 1), ExprOp::Exp) &&
                      graph_.constants[graph_.nodes[part(id, 0)].index] == 1;
    return fits ? part(part(id, 1)) : -1;
  }

  Tensor quotient(int32_t id, int32_t a, int32_t b) {
    if (!tangent(b).defined()) return tangent(a) / operand(b);
    const int32_t u = logistic_exponent(b);
    if (u < 0) return plus(tangent(a), negated(scaled(b, id))) / value(b);
    // That divisor overflows where the quotient is merely small.
    const Tensor share = sigmoid(is(u, ExprOp::Neg) ? value(part(u)) : negated(value(u)));
    return plus(tangent(a), scaled(u, a) * (share - 1)) * share;
  }

  Tensor power(int32_t id, int32_t a, int32_t b) {
    if (is(b, ExprOp::Constant)) {
      const double exponent = operand(b).to_scalar().to_double();
      return exponent == 0 ? Tensor() : tangent(a) * call<"aten::pow.Tensor_Scalar">(value(a), exponent - 1) * exponent;
    }
    const Tensor base = value(a);
    const Tensor exponent = value(b);
    Tensor total;
    if (tangent(a).defined())
      total = where(exponent == 0, 0, tangent(a) * exponent * call<"aten::pow.Tensor_Tensor">(base, exponent - 1));
    if (!tangent(b).defined()) return total;
    return plus(total, where((base == 0) & (exponent >= 0), 0, scaled(b, id) * log(base)));
  }

  Tensor extreme(bool is_max, int32_t a, int32_t b) {
    if (is(a, ExprOp::Constant)) std::swap(a, b);
    if (is(b, ExprOp::Constant)) return where(is_max ? value(a) <= operand(b) : value(a) >= operand(b), 0, tangent(a));
    const Tensor takes_b = is_max ? value(a) < value(b) : value(a) > value(b);
    return where(value(a) == value(b), plus(tangent(a), tangent(b)) * 0.5,
                 where(takes_b, or_zero(tangent(b)), or_zero(tangent(a))));
  }

  const Backward& backward_;
  const ExprGraph& graph_;
  std::vector<Tensor> values_;
  std::vector<std::optional<Tensor>> tangents_;
};

}  // namespace

Tensor differentiate_formula(const Backward& call) {
  ExprGraph graph;
  const Expr result = call.op().formula->build(graph, call.arguments());
  return Tangents(call, graph).tangent(result.id());
}

}  // namespace relight
