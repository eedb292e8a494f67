#pragma once

#include <array>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <vector>

#include "ir/values/scalar.h"

namespace relight {

/// The scalar operations. Every pointwise operator is a formula over these, and every backend implements them.
enum class ExprOp : uint8_t {
  Input,
  Constant,
  Cast,
  Select,
  // On all numbers. Integer Div and Rem round toward zero, and fail on a zero divisor. Min and Max propagate NaN.
  Add,
  Sub,
  Mul,
  Div,
  Rem,
  Pow,
  Min,
  Max,
  Neg,
  Abs,
  // On integers and bools.
  And,
  Or,
  Xor,
  Not,
  ShiftLeft,
  ShiftRight,
  // Give a bool.
  Equal,
  Less,
  LessEqual,
  // On floats. Round goes to the even neighbour on a tie.
  Floor,
  Ceil,
  Round,
  Trunc,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Erf,
  Sin,
  Cos,
  Atan2,
  CopySign,
  Call,  ///< It calls a `ScalarFunction`.
};

/// A function too rare to be an `ExprOp`. Formulas that call one run in the fallback kernel.
struct ScalarFunction {
  double (*on_reals)(double, double) = nullptr;
  Complex (*on_complex)(Complex, Complex) = nullptr;
  int64_t (*on_integers)(int64_t, int64_t) = nullptr;
};

struct ExprNode {
  ExprOp op;
  DType dtype;
  std::array<int32_t, 3> operands{-1, -1, -1};  ///< Earlier nodes; -1 where there is none.
  int32_t index = 0;                            ///< The number of the input, the constant or the function.

  bool operator==(const ExprNode&) const = default;
};

class Expr;

/// Scalar computations as a list in which each node follows its operands.
///
/// Arithmetic is done in the types that `compute_type` gives. Other types occur only in inputs and casts.
struct ExprGraph {
  Expr input(int32_t index, DType dtype);
  Expr constant(const Scalar& value, DType dtype);
  Expr add(const ExprNode& node);

  boost::container::small_vector<ExprNode, 16> nodes;
  boost::container::small_vector<Scalar, 4> constants;
  std::vector<const ScalarFunction*> functions;
};

/// An operand in a formula: an `Expr`, or a number, which takes the type of the `Expr` beside it.
class Term;

/// A node of an `ExprGraph`. Its operators add nodes, so a formula reads as the arithmetic that it stands for.
class Expr {
 public:
  Expr(ExprGraph& graph, int32_t id) : graph_(&graph), id_(id) {}

  ExprGraph& graph() const { return *graph_; }
  int32_t id() const { return id_; }
  DType dtype() const { return graph_->nodes[id_].dtype; }
  /// `value` as a constant of this type.
  Expr like(const Scalar& value) const { return graph_->constant(value, dtype()); }
  /// Whether this is the constant `value`. If it is a variable number, the answer leaves a guard.
  bool is_constant(const Scalar& value) const;

 private:
  ExprGraph* graph_;
  int32_t id_;
};

class Term {
 public:
  Term(Expr expr) : expr_(expr) {}
  Term(const Scalar& number) : number_(number) {}
  template <class Number>
    requires std::is_arithmetic_v<Number> || std::same_as<Number, Size>
  Term(Number number) : number_(number) {}

  /// This term as an `Expr`, typed like `other` if it is a number.
  Expr beside(const Term& other) const;

 private:
  std::optional<Expr> expr_;
  Scalar number_ = 0;
};

Expr apply(ExprOp op, Expr a);
Expr apply(ExprOp op, const Term& a, const Term& b);
/// A unary function ignores its second argument.
Expr apply(const ScalarFunction& function, Expr a);
Expr apply(const ScalarFunction& function, const Term& a, const Term& b);
Expr cast(Expr a, DType dtype);
Expr select(Expr condition, const Term& if_true, const Term& if_false);

/// Two operands of which at least one is an `Expr`.
template <class A, class B>
concept ExprOperands = (std::derived_from<A, Expr> || std::derived_from<B, Expr>) && std::convertible_to<A, Term> &&
                       std::convertible_to<B, Term>;

#define RELIGHT_BINARY_EXPR(name, result) \
  template <class A, class B>             \
    requires ExprOperands<A, B>           \
  Expr name(const A& a, const B& b) {     \
    return result;                        \
  }
RELIGHT_BINARY_EXPR(operator+, apply(ExprOp::Add, a, b))
RELIGHT_BINARY_EXPR(operator-, apply(ExprOp::Sub, a, b))
RELIGHT_BINARY_EXPR(operator*, apply(ExprOp::Mul, a, b))
RELIGHT_BINARY_EXPR(operator/, apply(ExprOp::Div, a, b))
RELIGHT_BINARY_EXPR(operator%, apply(ExprOp::Rem, a, b))
RELIGHT_BINARY_EXPR(operator&, apply(ExprOp::And, a, b))
RELIGHT_BINARY_EXPR(operator|, apply(ExprOp::Or, a, b))
RELIGHT_BINARY_EXPR(operator^, apply(ExprOp::Xor, a, b))
RELIGHT_BINARY_EXPR(operator<<, apply(ExprOp::ShiftLeft, a, b))
RELIGHT_BINARY_EXPR(operator>>, apply(ExprOp::ShiftRight, a, b))
RELIGHT_BINARY_EXPR(operator==, apply(ExprOp::Equal, a, b))
RELIGHT_BINARY_EXPR(operator!=, apply(ExprOp::Not, apply(ExprOp::Equal, a, b)))
RELIGHT_BINARY_EXPR(operator<, apply(ExprOp::Less, a, b))
RELIGHT_BINARY_EXPR(operator<=, apply(ExprOp::LessEqual, a, b))
RELIGHT_BINARY_EXPR(operator>, apply(ExprOp::Less, b, a))
RELIGHT_BINARY_EXPR(operator>=, apply(ExprOp::LessEqual, b, a))
RELIGHT_BINARY_EXPR(pow, apply(ExprOp::Pow, a, b))
RELIGHT_BINARY_EXPR(minimum, apply(ExprOp::Min, a, b))
RELIGHT_BINARY_EXPR(maximum, apply(ExprOp::Max, a, b))
RELIGHT_BINARY_EXPR(atan2, apply(ExprOp::Atan2, a, b))
RELIGHT_BINARY_EXPR(copysign, apply(ExprOp::CopySign, a, b))
#undef RELIGHT_BINARY_EXPR

inline Expr operator-(Expr a) { return apply(ExprOp::Neg, a); }
/// Logical on bools, bitwise on integers.
inline Expr operator~(Expr a) { return apply(ExprOp::Not, a); }
inline Expr abs(Expr a) { return apply(ExprOp::Abs, a); }
inline Expr floor(Expr a) { return apply(ExprOp::Floor, a); }
inline Expr ceil(Expr a) { return apply(ExprOp::Ceil, a); }
inline Expr round(Expr a) { return apply(ExprOp::Round, a); }
inline Expr trunc(Expr a) { return apply(ExprOp::Trunc, a); }
inline Expr sqrt(Expr a) { return apply(ExprOp::Sqrt, a); }
inline Expr exp(Expr a) { return apply(ExprOp::Exp, a); }
inline Expr expm1(Expr a) { return apply(ExprOp::Expm1, a); }
inline Expr log(Expr a) { return apply(ExprOp::Log, a); }
inline Expr log1p(Expr a) { return apply(ExprOp::Log1p, a); }
inline Expr tanh(Expr a) { return apply(ExprOp::Tanh, a); }
inline Expr erf(Expr a) { return apply(ExprOp::Erf, a); }
inline Expr sin(Expr a) { return apply(ExprOp::Sin, a); }
inline Expr cos(Expr a) { return apply(ExprOp::Cos, a); }
inline Expr isnan(Expr a) { return apply(ExprOp::Not, apply(ExprOp::Equal, a, a)); }

}  // namespace relight
