#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/dispatch_key.h"
#include "ir/schema.h"

namespace relight {

class Backward;
class Formula;
struct DispatchTable;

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

enum class ReductionKind : uint8_t { Sum, Product, Max, Min };

/// What passes must know beyond the schema.
struct Traits {
  /// The results may share memory with the arguments, although the schema does not say so.
  bool may_return_input = false;
  /// Draws from the generator, so calls are neither folded, merged nor reordered.
  bool is_random = false;
  /// Raises, warns, or reads or sets a mode. Calls stay where they are, and capture runs them.
  bool has_effects = false;
  /// Cannot run under capture: it prints, or sees more of a tensor's storage than its sizes and strides.
  bool ends_region = false;
  /// May write its arguments, keep them, and return any memory that it has seen.
  /// `may_return_input`, `has_effects` and `ends_region` are set with it.
  bool is_conservative = false;
  /// Sees which calls made its tensor arguments, so those are neither merged with equal ones nor frozen.
  bool reads_history = false;
  /// PyTorch differentiates this formula from its result: that must stay unwritten, and the operands need not.
  bool is_derived_from_result = false;
  /// A kernel that may raise because of its tensors' elements, as on a bad index. A plan runs it even if its results
  /// are unused.
  bool checks_values = false;
  /// The tensor that its `out=` overload writes may share no memory with an argument.
  bool needs_separate_output = false;
  /// Arguments that are written, although the schema does not say so, if the bool argument `writes_if` is true.
  std::vector<size_t> hidden_writes;
  size_t writes_if = 0;

  bool operator==(const Traits&) const = default;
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
  ReductionKind reduction = ReductionKind::Sum;
  /// Of an in-place variant: the operator whose result it writes into `self`.
  const Operator* pure_variant = nullptr;
  /// Without one, the derivative comes from `formula` or from `body`.
  Derivative derivative;
  Cache cache;

  /// Calls the kernel of the highest key among the arguments' and this thread's.
  IValue call(Args args) const;
  /// Calls the kernel of the highest of `keys`, whatever the arguments' and this thread's are.
  IValue redispatch(DispatchKeySet keys, Args args) const;

  bool may_alias() const;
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
