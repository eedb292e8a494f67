#pragma once

#include <vector>

#include "ir/expr/expr.h"
#include "ir/graph/graph.h"
#include "runtime/ops/call_reader.h"

namespace relight {

/// A `prim::Kernel` node as a scalar expression that is stored at each point of a space. No target is implied:
/// a backend chooses the order of the loops, and which of them become lanes or threads.
// NOLINTNEXTLINE(bugprone-exception-escape): moving the small vectors of an `ExprGraph` never allocates.
struct LoopForm {
  /// What becomes of a matrix product: a source of its own, or a sum over one more dimension of the space.
  enum class Product : uint8_t { Whole, AsSum };

  explicit LoopForm(const JitNode& kernel, Product product = Product::Whole);

  /// Memory, read or written with a stride for each dimension of the space.
  struct Access {
    Value* value;
    Dims strides;
  };

  /// What an input of `exprs` stands for.
  struct Source {
    enum class Kind : uint8_t {
      Load,
      Gather,  ///< A load that is displaced by each of `operands`, which must be below its size, times its stride.
      Reduce,  ///< `operands[0]`, folded over the reduced dimensions.
      Contraction,
    };

    Kind kind;
    size_t access = 0;
    std::vector<int32_t> operands;
    Geometry indexed;
    bool wraps = false;
    ReductionKind reduction = ReductionKind::Sum;
  };

  /// The contraction as a `View`, such as `MatmulNode`. Its operands are values of the graph around the kernel.
  template <class View>
  View contraction_as() const {
    return View::of({*contraction, kernel}).value();
  }

  /// The type of the elements that the strides of an access count. A real output may be stored as complex numbers.
  DType element_type(size_t access) const;
  /// Whether `access` moves along every reduced dimension. Ask before the dimensions are rearranged.
  bool spans_reduction(const Access& access) const;
  /// Puts the reduced dimensions last, sorts both kinds to run through memory in order, and merges what it can.
  /// Returns how many come before the reduced ones, at least one.
  int64_t sort_loops();
  /// Lists the dimensions in this order. Those left out must have size 1.
  void permute(const Dims& order);
  /// Replaces `dim` by two dimensions, of which the first has `outer_size`.
  void split(int64_t dim, int64_t outer_size);
  /// Merges neighbours from `begin` to `end` wherever all accesses allow. Returns how many are left, at least one.
  int64_t merge(int64_t begin, int64_t end);
  /// Inserts a dimension of size 1.
  void insert(int64_t dim);

  Dims sizes;
  Dims reduced;                  ///< The reduced dimensions, numbered as they were at first.
  std::vector<Access> accesses;  ///< The first is the store.
  Size store_offset;
  std::vector<Source> sources;
  ExprGraph exprs;
  int32_t result = 0;

  const JitNode* kernel;
  const JitNode* contraction = nullptr;  ///< It lies in the kernel's body.
};

/// Adds the formula of `call`, a node of a captured graph, to `graph`. Complex numbers take the form of
/// `split_complex`, and it returns nothing if they cannot. `load(i)` gives the element of input `i`.
std::optional<Expr> build_formula(const JitNode& call, ExprGraph& graph, const std::function<Expr(size_t)>& load);

/// The tensor that `value` is, if that is a constant or a view of one; else an undefined tensor.
Tensor constant_tensor(Value* value);

/// The contraction or the scatter in the body of a `prim::Kernel` node, or null.
const JitNode* contraction_of(const JitNode& kernel);

}  // namespace relight
