#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/expr/expr.h"
#include "runtime/dispatch/boxing.h"

namespace relight {

/// How a pointwise operator's element type follows from its operands' common type.
enum class Promotion : uint8_t {
  Common,        ///< The common type.
  ToFloat,       ///< The common type, or float if that is an integer or bool.
  FloatOnly,     ///< The common type, which must be floating or complex.
  IntegralOnly,  ///< The common type, which must be an integer or bool.
  ToBool,        ///< Computes in the common type, and gives bool.
  ToReal,        ///< The common type, or the type of its parts if it is complex.
  AsWritten,     ///< Whatever type the formula gives.
};

/// The type that PyTorch gives an operation on these tensors and numbers. Within a category, tensors with
/// dimensions decide before those without, and those before numbers. None is skipped.
DType result_type(Args operands);

/// The strides that PyTorch gives a pointwise result of these `sizes`: they follow those of the tensors in `operands`.
Geometry pointwise_geometry(const Dims& sizes, Args operands);

/// A tensor argument that takes no part in promotion and keeps its element type, such as a mask.
struct Unpromoted : Expr {};

/// How an operand, a tensor or a number, comes to the operands' common type.
struct Conversion {
  /// Whether it has a say in which type that is.
  bool is_promoted = true;
  /// Whether a number outside the type's range is an error. Otherwise it wraps, or becomes infinite.
  bool is_checked = false;
  /// Whether a number, or a tensor without dimensions, stays a float beside half precision.
  bool keeps_precision = false;
};

/// An operand that is converted by another rule than a plain `Expr` is.
template <Conversion Rule>
struct Converted : Expr {
  /// The type to which it was rounded before it was widened.
  DType precision;
};

/// The right side of a product or a quotient.
using Factor = Converted<Conversion{.keeps_precision = true}>;
/// An operand that must fit the common type, such as a bound of `clamp`.
using Checked = Converted<Conversion{.is_checked = true}>;
/// A value that must fit the type of the other operands, such as that of `masked_fill`.
using Fitted = Converted<Conversion{.is_promoted = false, .is_checked = true}>;
/// A `Fitted` value that is not rounded to half precision, such as the `value` of `addcmul`.
using Coefficient = Converted<Conversion{.is_promoted = false, .is_checked = true, .keeps_precision = true}>;

/// The conversion that a parameter of this type asks for, if it is an operand.
template <class T>
inline constexpr std::optional<Conversion> conversion_of = std::nullopt;
template <>
inline constexpr std::optional<Conversion> conversion_of<Expr> = Conversion{};
template <Conversion Rule>
inline constexpr std::optional<Conversion> conversion_of<Converted<Rule>> = Rule;
template <class T>
inline constexpr std::optional<Conversion> conversion_of<std::optional<T>> = conversion_of<T>;

/// What a pointwise operator computes for one element.
///
/// It is made from a function whose parameters stand for the schema's arguments. An `Expr` or a `Converted`, which may
/// be optional, is an operand: a tensor or a number that is converted to the common type, and then widened to its
/// compute type. Any other parameter, `Scalar` included, gets the argument's value.
class Formula {
 public:
  template <class Function>
  Formula(Promotion promotion, Function function) : promotion_(promotion) {
    [&]<class... Types>(Parameters<Types...>) {
      conversions_ = {conversion_of<Types>...};
      body_ = [function](Args args, const Operands& operands) {
        return [&]<size_t... Index>(std::index_sequence<Index...>) -> Expr {
          return function(parameter<Types>(args[Index], operands[Index])...);
        }(std::index_sequence_for<Types...>());
      };
    }(decltype(parameters_of(function))());
  }

  Promotion promotion() const { return promotion_; }
  bool is_promoted(size_t argument) const;
  /// The type that the promoted operands take.
  DType operand_type(Args args) const;
  /// The type to which the operand numbered `argument` is rounded.
  DType precision(Args args, size_t argument) const;
  /// Whether a tensor among `args` stays a float although the operands' type is of half precision.
  bool mixes_precisions(Args args) const;

  /// Adds the formula to `graph`, and returns a node of the result's element type.
  /// `load(i)` gives the element of the tensor `args[i]`.
  Expr build(ExprGraph& graph, Args args, const std::function<Expr(size_t)>& load) const;
  /// Builds the expression with each tensor `args[i]` as input `i`.
  Expr build(ExprGraph& graph, Args args) const;

 private:
  struct Operand {
    Expr element;
    DType precision;
  };
  using Operands = boost::container::small_vector<std::optional<Operand>, 4>;

  static const Operand& required(const std::optional<Operand>& operand);

  template <class T>
  static decltype(auto) parameter(const IValue& argument, const std::optional<Operand>& operand) {
    if constexpr (std::is_same_v<T, Expr> || std::is_same_v<T, Unpromoted>) {
      return T{required(operand).element};
    } else if constexpr (!conversion_of<T>) {
      return unbox<T>(argument);
    } else if constexpr (is_instance_of<T, std::optional>) {
      return operand ? T(parameter<typename T::value_type>(argument, operand)) : T();
    } else {
      return T{required(operand).element, required(operand).precision};
    }
  }

  Promotion promotion_;
  std::vector<std::optional<Conversion>> conversions_;
  std::function<Expr(Args, const Operands&)> body_;
};

}  // namespace relight
