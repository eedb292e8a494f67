#include "ir/expr/expr.h"

#include "ir/expr/unsigned_forms.h"

namespace relight {
namespace {

bool compares(ExprOp op) { return op >= ExprOp::Equal && op <= ExprOp::LessEqual; }

/// Bools add and multiply as PyTorch's do, without leaving their type.
ExprOp on_bools(ExprOp op) {
  switch (op) {
    case ExprOp::Add:
    case ExprOp::Max: return ExprOp::Or;
    case ExprOp::Mul:
    case ExprOp::Min: return ExprOp::And;
    default: return op;
  }
}

void require_same_type(Expr a, Expr b) {
  if (a.dtype() != b.dtype()) internal_error("a formula mixes {} and {}", a.dtype(), b.dtype());
}

/// It leaves no guard on a variable constant.
bool is_always_one(Expr a) {
  const ExprNode& node = a.graph().nodes[a.id()];
  return node.op == ExprOp::Constant && !a.graph().constants[node.index].is_variable() && a.is_constant(1);
}

Expr call(const ScalarFunction& function, Expr a, Expr b) {
  require_same_type(a, b);
  if (const std::optional<Expr> form = unsigned_form(ExprOp::Call, a, b)) return *form;
  ExprGraph& graph = a.graph();
  graph.functions.push_back(&function);
  return graph.add({ExprOp::Call, a.dtype(), {a.id(), b.id(), -1}, static_cast<int32_t>(graph.functions.size() - 1)});
}

}  // namespace

Expr ExprGraph::add(const ExprNode& node) {
  nodes.push_back(node);
  return {*this, static_cast<int32_t>(nodes.size() - 1)};
}

Expr ExprGraph::input(int32_t index, DType dtype) { return add({.op = ExprOp::Input, .dtype = dtype, .index = index}); }

Expr ExprGraph::constant(const Scalar& value, DType dtype) {
  constants.push_back(value.converted(dtype));
  return add({.op = ExprOp::Constant, .dtype = dtype, .index = static_cast<int32_t>(constants.size() - 1)});
}

bool Expr::is_constant(const Scalar& value) const {
  const ExprNode& node = graph_->nodes[id_];
  return node.op == ExprOp::Constant && graph_->constants[node.index] == value;
}

Expr Term::beside(const Term& other) const {
  if (expr_) return *expr_;
  if (!other.expr_) internal_error("a formula combines two plain numbers");
  return other.expr_->like(number_);
}

Expr apply(ExprOp op, Expr a) {
  const bool rounds = op >= ExprOp::Floor && op <= ExprOp::Trunc;
  if (rounds && is_integral(a.dtype())) return a;
  if (const std::optional<Expr> form = unsigned_form(op, a, a)) return *form;
  return a.graph().add({op, a.dtype(), {a.id(), -1, -1}});
}

Expr apply(ExprOp op, const Term& a, const Term& b) {
  const Expr left = a.beside(b);
  const Expr right = b.beside(a);
  require_same_type(left, right);
  if ((op == ExprOp::Mul || op == ExprOp::Div) && is_always_one(right)) return left;
  if (op == ExprOp::Mul && is_always_one(left)) return right;
  if (const std::optional<Expr> form = unsigned_form(op, left, right)) return *form;
  if (left.dtype() == DType::Bool) op = on_bools(op);
  return left.graph().add({op, compares(op) ? DType::Bool : left.dtype(), {left.id(), right.id(), -1}});
}

Expr apply(const ScalarFunction& function, Expr a) { return call(function, a, a); }

Expr apply(const ScalarFunction& function, const Term& a, const Term& b) {
  const Expr left = a.beside(b);
  return call(function, left, b.beside(a));
}

Expr cast(Expr a, DType dtype) {
  if (a.dtype() == dtype) return a;
  if (const std::optional<Expr> form = unsigned_cast(a, dtype)) return *form;
  const ExprNode node = a.graph().nodes[a.id()];
  if (node.op == ExprOp::Constant) return a.graph().constant(Scalar(a.graph().constants[node.index]), dtype);
  return a.graph().add({ExprOp::Cast, dtype, {a.id(), -1, -1}});
}

Expr select(Expr condition, const Term& if_true, const Term& if_false) {
  const Expr test = cast(condition, DType::Bool);
  const Expr a = if_true.beside(if_false);
  const Expr b = if_false.beside(if_true);
  require_same_type(a, b);
  return a.graph().add({ExprOp::Select, a.dtype(), {test.id(), a.id(), b.id()}});
}

}  // namespace relight
