#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/dispatch_key.h"
#include "ir/schema.h"
#include "runtime/dispatch/traits.h"
#include "runtime/fallback/reduce.h"

namespace relight {

class Backward;
class Formula;
struct DispatchTable;
struct NumberFormula;

/// How an operator is defined. Everything else about it is derived from that one definition.
enum class OperatorKind : uint8_t {
  Builtin,      ///< Works on numbers, strings and containers, or on a tensor's sizes. It has no dispatch keys.
  Pointwise,    ///< A `Formula` over broadcast operands.
  Reduction,    ///< `(Tensor self, int[] dims)`: folds those dimensions to size 1.
  Gather,       ///< Reads elements at indices that come from data.
  Scatter,      ///< Combines rows into a copy of its first argument, at indices that come from data.
  View,         ///< A map of sizes and strides.
  Composite,    ///< Calls other operators.
  Contraction,  ///< A product, convolution or attention, which a target may keep whole.
  Opaque,       ///< A C++ kernel. Without a shape rule, it ends a region.
};

/// Takes one value for each of the schema's arguments. Returns None, the one result, or a tuple of the results.
using Kernel = std::function<IValue(Args)>;

/// The gradient of one operand of a call, or an undefined tensor for zero. See runtime/autograd/backward.h.
using Derivative = std::function<Tensor(const Backward&)>;

/// One overload. Once registered, it never changes and is never freed.
struct Operator {
  /// The kernels that calls have resolved to so far. A copy starts without any.
  struct Cache {
    Cache() = default;
    Cache(const Cache& /*other*/) noexcept {}
    Cache& operator=(const Cache&) = delete;

    mutable std::atomic<DispatchTable*> table = nullptr;
  };

  FunctionSchema schema;
  OperatorKind kind;
  Traits traits;

  /// The kernels that come with the definition, for the keys CPU and Meta. `Library::impl` adds or covers kernels.
  Kernel cpu_kernel;
  Kernel shape_rule;
  /// The definition of a builtin, a view or a composite, and the reference for a contraction that has one.
  Kernel body;
  std::shared_ptr<const Formula> formula;
  /// What a builtin computes from single numbers. Without one, compiled loops call `body`.
  std::shared_ptr<const NumberFormula> number_formula;
  ReductionKind reduction = ReductionKind::Sum;
  /// The operator whose result an in-place variant writes into `self`.
  const Operator* pure_variant = nullptr;
  /// Without one, the derivative comes from `formula` or from `body`.
  Derivative derivative;
  Cache cache;

  /// Calls the kernel of the highest key among the arguments' and this thread's.
  IValue call(Args args) const;
  /// Calls the kernel of the highest of `keys`, whatever the arguments' and this thread's are.
  IValue redispatch(DispatchKeySet keys, Args args) const;

  bool is(Primitive primitive) const { return traits.primitive == primitive; }
  bool may_alias() const;
  /// Whether it declares that it writes the argument at `position`, or may write any.
  bool may_write(size_t position) const {
    return traits.is_conservative || (position < schema.arguments.size() && schema.arguments[position].is_written());
  }
  /// Whether a call with these arguments writes to one of them.
  bool writes(Args args) const;
};

/// Calls `visit` on each tensor that is an argument or an item of one.
template <class Visit>
void for_each_tensor(Args args, Visit visit) {
  for (const IValue& argument : args) {
    if (argument.is_tensor()) {
      visit(argument.to_tensor());
    } else if (argument.is(IValue::Kind::List) || argument.is(IValue::Kind::Tuple)) {
      for_each_tensor(argument.items(), visit);
    }
  }
}

/// `value`, with each tensor that it is, or that it holds in lists and tuples, replaced.
IValue map_tensors(const IValue& value, const std::function<Tensor(const Tensor&)>& map);

}  // namespace relight
