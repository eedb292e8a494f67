#include "runtime/ops/pointwise/complex_parts.h"

#include <algorithm>
#include <cmath>

#include "runtime/ops/pointwise/formulas.h"

namespace relight {
namespace {

constexpr ScalarFunction take_imaginary{.on_complex = [](Complex z, Complex /*same*/) { return Complex(z.imag()); }};
/// Multiplying by i instead would turn an infinite part into NaN.
constexpr ScalarFunction join_real_parts{
    .on_complex = [](Complex a, Complex b) { return Complex(a.real(), b.real()); }};

ComplexParts product(const ComplexParts& a, const ComplexParts& b) {
  return {(a.real * b.real) - (a.imaginary * b.imaginary), (a.real * b.imaginary) + (a.imaginary * b.real)};
}

ComplexParts choice(Expr condition, const ComplexParts& a, const ComplexParts& b) {
  return {select(condition, a.real, b.real), select(condition, a.imaginary, b.imaginary)};
}

/// Smith's method divides by the larger part of `b` first, so that no square overflows.
ComplexParts quotient(const ComplexParts& a, const ComplexParts& b) {
  const Expr is_steep = abs(b.real) < abs(b.imaginary);
  const auto [along, across] = choice(is_steep, {a.imaginary, a.real}, a);
  const auto [larger, smaller] = choice(is_steep, {b.imaginary, b.real}, b);
  const Expr ratio = select(larger == 0, 0, smaller / larger);
  const Expr scale = 1 / (larger + (smaller * ratio));
  const Expr imaginary = (across - (along * ratio)) * scale;
  return {(along + (across * ratio)) * scale, select(is_steep, -imaginary, imaginary)};
}

/// Parts whose squares would leave the range are scaled by a power of two first.
Expr modulus(const ComplexParts& z) {
  const bool is_double = z.real.dtype() == DType::Double;
  const double limit = is_double ? 0x1p500 : 0x1p60;
  const double shift = is_double ? 0x1p600 : 0x1p90;
  const Expr x = abs(z.real);
  const Expr y = abs(z.imaginary);
  const Expr is_huge = x + y > limit;
  const Expr is_tiny = x + y < 1 / limit;
  const auto power = [&](double if_tiny) { return select(is_huge, 1 / if_tiny, select(is_tiny, if_tiny, x.like(1))); };
  const Expr scale = power(shift);
  const Expr scaled_x = x * scale;
  const Expr scaled_y = y * scale;
  const Expr length = sqrt((scaled_x * scaled_x) + (scaled_y * scaled_y)) * power(1 / shift);
  return select((x == infinity) | (y == infinity), infinity, length);  // Even beside a NaN.
}

/// The modulus is applied as two factors, since it may overflow where a part does not.
ComplexParts exponential(const ComplexParts& z) {
  const Expr root = exp(z.real * 0.5);
  const Expr has_angle = abs(z.imaginary) < infinity;
  const Expr real = select(has_angle | (abs(z.real) != infinity), root * cos(z.imaginary) * root, root);
  const Expr is_real = (z.imaginary == 0) | (~has_angle & (z.real == -infinity));
  return {real, select(is_real, copysign(0, z.imaginary), root * sin(z.imaginary) * root)};
}

class Splitter {
 public:
  Splitter(Expr result, ExprGraph& graph, const std::function<Expr(size_t)>& load)
      : source_(result.graph()), graph_(graph), load_(load) {
    const auto is_wide_input = [](const ExprNode& node) {
      return node.op == ExprOp::Input && real_type(node.dtype) == DType::Double;
    };
    keeps_doubles_ = real_type(result.dtype()) == DType::Double || std::ranges::any_of(source_.nodes, is_wide_input);
  }

  std::optional<Expr> run(int32_t result) {
    for (const ExprNode& node : std::span(source_.nodes.data(), result + 1)) {
      const std::optional<Expr> value = translate(node);
      if (!value) return std::nullopt;
      values_.push_back(*value);
    }
    return values_.back();
  }

 private:
  DType part_type(DType dtype) const {
    return real_type(dtype) == DType::Double && !keeps_doubles_ ? DType::Float : real_type(dtype);
  }

  Expr operand(const ExprNode& node, size_t index) const { return values_[node.operands.at(index)]; }

  std::optional<Expr> translate(const ExprNode& node) {
    switch (node.op) {
      case ExprOp::Input: return load_(node.index);
      case ExprOp::Constant: return constant(source_.constants[node.index], node.dtype);
      case ExprOp::Cast: return convert(operand(node, 0), node.dtype);
      default: break;
    }
    if (is_complex(operand(node, node.op == ExprOp::Select ? 1 : 0).dtype())) return on_complex(node);
    if (node.op == ExprOp::Call) return std::nullopt;
    ExprNode copy{node.op, part_type(node.dtype)};
    for (size_t i = 0; i < copy.operands.size() && node.operands.at(i) >= 0; ++i)
      copy.operands.at(i) = operand(node, i).id();
    return graph_.add(copy);
  }

  Expr constant(const Scalar& value, DType dtype) {
    const DType part = part_type(dtype);
    if (!is_complex(dtype)) return graph_.constant(value, part);
    return joined({graph_.constant(value.to_complex().real(), part), graph_.constant(value.to_complex().imag(), part)});
  }

  Expr convert(Expr value, DType dtype) const {
    const DType part = part_type(dtype);
    if (!is_complex(value.dtype())) return is_complex(dtype) ? on_real_axis(cast(value, part)) : cast(value, part);
    const auto [real, imaginary] = parts_of(value);
    if (dtype == DType::Bool) return (real != 0) | (imaginary != 0);
    return is_complex(dtype) ? joined({cast(real, part), cast(imaginary, part)}) : cast(real, part);
  }

  static Expr on_real_axis(Expr real) { return joined({real, real.like(0)}); }

  std::optional<Expr> on_complex(const ExprNode& node) const {
    const auto parts = [&](size_t index) { return parts_of(operand(node, index)); };
    if (node.op == ExprOp::Select) return joined(choice(operand(node, 0), parts(1), parts(2)));
    const ComplexParts a = parts(0);
    const ComplexParts b = node.operands[1] < 0 ? a : parts(1);
    switch (node.op) {
      case ExprOp::Add: return joined({a.real + b.real, a.imaginary + b.imaginary});
      case ExprOp::Sub: return joined({a.real - b.real, a.imaginary - b.imaginary});
      case ExprOp::Mul: return joined(product(a, b));
      case ExprOp::Div: return joined(quotient(a, b));
      case ExprOp::Neg: return joined({-a.real, -a.imaginary});
      case ExprOp::Abs: return on_real_axis(modulus(a));
      case ExprOp::Equal: return (a.real == b.real) & (a.imaginary == b.imaginary);
      case ExprOp::Exp: return joined(exponential(a));
      case ExprOp::Log: return joined({log(modulus(a)), atan2(a.imaginary, a.real)});
      case ExprOp::Call:
        if (source_.functions[node.index] == &take_imaginary) return on_real_axis(a.imaginary);
        if (source_.functions[node.index] == &join_real_parts) return joined({a.real, b.real});
        [[fallthrough]];
      default: return std::nullopt;
    }
  }

  const ExprGraph& source_;
  ExprGraph& graph_;
  const std::function<Expr(size_t)>& load_;
  bool keeps_doubles_;
  std::vector<Expr> values_;  ///< What each node of the source has become.
};

}  // namespace

Expr real_part(Expr z) { return cast(z, DType::Double); }

Expr imaginary_part(Expr z) { return real_part(apply(take_imaginary, z)); }

Expr complex_from(Expr real, Expr imaginary) {
  return apply(join_real_parts, cast(real, DType::ComplexDouble), cast(imaginary, DType::ComplexDouble));
}

ComplexParts parts_of(Expr number) {
  ExprGraph& graph = number.graph();
  const ExprNode node = graph.nodes[number.id()];
  if (node.op == ExprOp::Call) return {{graph, node.operands[0]}, {graph, node.operands[1]}};
  const DType part = real_type(node.dtype);
  return {cast(number, part), graph.add({ExprOp::Call, part, {number.id(), -1, -1}})};
}

Expr joined(const ComplexParts& parts) {
  const DType dtype = promote_types(parts.real.dtype(), DType::ComplexFloat);
  return parts.real.graph().add({ExprOp::Call, dtype, {parts.real.id(), parts.imaginary.id(), -1}});
}

std::optional<Expr> split_complex(Expr result, ExprGraph& graph, const std::function<Expr(size_t)>& load) {
  return Splitter(result, graph, load).run(result.id());
}

}  // namespace relight
