#pragma once

#include <functional>
#include <optional>
#include <span>

#include "ir/expr/expr.h"

namespace relight {

/// What a builtin computes from single numbers, so that a loop can do it in machine code.
///
///     library.builtin("aten::remainder.int(int a, int b) -> int", modulo)
///         .on_numbers({[](Expr a, Expr b) { return (a % b + b) % b; }, [](Expr a, Expr b) { return b > 0; }});
///
/// The operands come in the widest of their types, and the value is converted to the schema's. It must have the same
/// bits as the builtin's result. Outside the domain the builtin itself is called, so only that raises errors.
struct NumberFormula {
  /// A function of one, two or three `Expr`s.
  class Function {
   public:
    template <class Body>
    Function(Body body)
        : body_([body](std::span<const Expr> operands) -> Expr {
            if constexpr (std::invocable<Body, Expr>) {
              return body(operands[0]);
            } else if constexpr (std::invocable<Body, Expr, Expr>) {
              return body(operands[0], operands[1]);
            } else {
              return body(operands[0], operands[1], operands[2]);
            }
          }) {}

    Expr operator()(std::span<const Expr> operands) const { return body_(operands); }

   private:
    std::function<Expr(std::span<const Expr>)> body_;
  };

  Function value;
  std::optional<Function> domain;  ///< Without one, the value is right for all operands.
};

}  // namespace relight
