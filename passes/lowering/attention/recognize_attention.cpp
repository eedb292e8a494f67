#include "passes/lowering/attention/recognize_attention.h"

#include <algorithm>
#include <cmath>

#include "passes/cleanup/remove_dead_code.h"
#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/decompose.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/attention.h"

namespace relight {
namespace {

const Symbol add_symbol("aten::add");
const Symbol sub_symbol("aten::sub");
const Symbol mul_symbol("aten::mul");
const Symbol div_symbol("aten::div");
const Symbol exp_symbol("aten::exp");
const Symbol equal_symbol("aten::eq");
const Symbol not_symbol("aten::logical_not");
const Symbol where_symbol("aten::where");

bool is_product(const JitNode& node) { return primitive_of(node) == Primitive::Matmul; }
bool is_fill(const JitNode& node) { return primitive_of(node) == Primitive::MaskedFill; }

/// The real number that `value` is, or is a constant tensor of.
std::optional<double> number_of(const Value* value) {
  const IValue* constant = constant_of(value);
  if (!constant || constant->is_variable() || (constant->is_tensor() && constant->to_tensor().numel() != 1))
    return std::nullopt;
  return (constant->is_tensor() ? item(constant->to_tensor()) : constant->to_scalar()).to_double();
}

/// Whether an `aten::add` or an `aten::sub` leaves its second operand unscaled.
bool has_unit_alpha(const JitNode& node) { return number_of(node.inputs().back()) == 1; }

/// The node that makes `value`, if it is of this kind and `value` has this many uses.
JitNode* producer(const Value* value, Symbol kind, size_t uses = 1) {
  return value->node()->is_a(kind) && value->uses().size() == uses ? value->node() : nullptr;
}

/// Whether `value` is a copy, or a view that only regroups the batch.
bool is_reshape(const Value* value) {
  if (!value->node()->is_a(prim::view) && primitive_of(*value->node()) != Primitive::Copy) return false;
  const Type& source = *value->node()->input()->type();
  const Geometry& from = source.geometry();
  const Geometry& to = geometry_of(value);
  return source.dtype() == value->type()->dtype() && from.rank() >= 2 && is_same(from.numel(), to.numel()) &&
         from.is_contiguous() && to.is_contiguous() &&
         std::equal(to.sizes.end() - 2, to.sizes.end(), from.sizes.end() - 2, assume_equal);
}

/// What `value` is a reshape of, as far back as nothing else reads it.
const Value* before_reshapes(const Value* value) {
  while (is_reshape(value) && value->node()->input()->uses().size() == 1) value = value->node()->input();
  return value;
}

/// Whether `folded`, which has one use, is this reduction of each row of `matrices`.
bool folds_rows_of(const Value* folded, ReductionKind kind, const Value* matrices) {
  const JitNode& node = *folded->node();
  const Operator* op = operator_of(node);
  const int64_t rank = geometry_of(matrices).rank();
  return op && op->kind == OperatorKind::Reduction && op->reduction == kind && folded->uses().size() == 1 &&
         node.input() == matrices && wrap_dims(reduced_dims(node), rank) == Dims{rank - 1};
}

/// The scores, if `weights` is their softmax along the last dimension and only `other_uses` more nodes read them.
Value* softmax_input(const Value* weights, size_t other_uses) {
  const JitNode* product = producer(weights, mul_symbol);
  if (!product) return nullptr;
  const JitNode* power = producer(product->input(0), exp_symbol, 2);
  const JitNode* inverse = producer(product->input(1), div_symbol);
  if (!power || !inverse || number_of(inverse->input(0)) != 1 ||
      !folds_rows_of(inverse->input(1), ReductionKind::Sum, power->output()))
    return nullptr;
  const JitNode* shift = producer(power->input(), sub_symbol);
  if (!shift || !has_unit_alpha(*shift)) return nullptr;
  Value* scores = shift->input(0);
  const bool is_alone = scores->uses().size() == 2 + other_uses;
  return is_alone && folds_rows_of(shift->input(1), ReductionKind::Max, scores) ? scores : nullptr;
}

/// Whether all elements of `value` are a zero that was copied or spread.
bool is_filled_with_zero(Value* value) {
  const Value* const base = placement_of(value).base;
  return primitive_of(*base->node()) == Primitive::Copy ? is_filled_with_zero(base->node()->input())
                                                        : number_of(base) == 0;
}

/// The scores, if `weights` is their softmax but for zeros in rows that hold only -inf. PyTorch decomposes attention
/// so.
Value* guarded_softmax_input(const Value* weights) {
  const JitNode* choice = producer(weights, where_symbol);
  if (!choice || !is_filled_with_zero(choice->input(1))) return nullptr;
  Value* const scores = softmax_input(choice->input(2), 1);
  const JitNode* is_vacant = producer(choice->input(0), not_symbol);
  if (!scores || !is_vacant || is_vacant->input()->node()->inputs().empty()) return nullptr;
  const Value* const counts = is_vacant->input()->node()->input();
  const JitNode* negation = producer(counts, not_symbol);
  const JitNode* test = negation ? producer(negation->input(), equal_symbol) : nullptr;
  const bool matches = test && test->input() == scores && number_of(test->input(1)) == -HUGE_VAL &&
                       folds_rows_of(is_vacant->input(), ReductionKind::Max, counts);
  return matches ? scores : nullptr;
}

/// A node through whose input number `input` the scores pass.
struct Step {
  const JitNode* node;
  size_t input;
};

/// Whether the node's result is the scores times a number, plus something, except where a mask replaces them.
bool is_affine(Step step) {
  const JitNode& node = *step.node;
  const Type& scores = *node.input(step.input)->type();
  if (!scores.is_shaped() || scores.dtype() != node.output()->type()->dtype() ||
      scores.geometry().sizes != geometry_of(node.output()).sizes)
    return false;
  if (node.is_a(mul_symbol) || (node.is_a(div_symbol) && step.input == 0))
    return std::isnormal(number_of(node.input(1 - step.input)).value_or(0));
  if (node.is_a(add_symbol)) return step.input == 0 || has_unit_alpha(node);
  if (node.is_a(sub_symbol) || is_fill(node)) return step.input == 0;
  return node.is_a(where_symbol) && step.input > 0;
}

/// The product that `scores` come from, or null. Appends the steps from there to here.
const JitNode* trace_scores(const Value* scores, std::vector<Step>& steps) {
  const JitNode* node = before_reshapes(scores)->node();
  if (is_product(*node)) return node;
  for (size_t input = 0; node->schema() && input < node->inputs().size(); ++input) {
    if (!is_affine({node, input})) continue;
    const Value* source = node->input(input);
    if (const JitNode* product = source->uses().size() == 1 ? trace_scores(source, steps) : nullptr) {
      steps.push_back({node, input});
      return product;
    }
  }
  return nullptr;
}

/// Emits the attention that replaces the second product.
class Rewriter {
 public:
  Rewriter(JitNode& last, Dims space, const Target& target)
      : last_(last), space_(std::move(space)), capture_(GraphBuilder(&last)), keys_(capture_, decomposition(target)) {}

  /// What the step makes of scores of zero is the bias.
  void apply(Step step) {
    const JitNode& node = *step.node;
    const bool scales = node.is_a(mul_symbol) || node.is_a(div_symbol);
    if (scales) scale_ *= std::pow(*number_of(node.input(1 - step.input)), node.is_a(div_symbol) ? -1 : 1);
    if (scales && !bias_.defined()) return;

    const Tensor zero = full(Dims(space_.size(), 1), 0, last_.output()->type()->dtype());
    const std::vector<IValue> arguments = captured_arguments(node, [&](const Value& input) {
      if (&input == node.input(step.input)) return bias_.defined() ? bias_ : zero;
      return in_space(tensor_for(input), geometry_of(node.output()).sizes);
    });
    bias_ = operator_of(node)->call(arguments).to_tensor();
    if (!node.is_a(where_symbol) && !is_fill(node)) return;
    Tensor replaced = cast(arguments[node.is_a(where_symbol) ? 0 : 1].to_tensor(), DType::Bool);
    if (step.input == 1) replaced = call<"aten::logical_not">(replaced);
    mask_ = mask_.defined() ? mask_ | replaced : replaced;
  }

  Value* finish(const MatmulNode& scoring, const MatmulNode& weighting, double vacant) {
    const auto matrices = [&](const Value* value) {
      Dims sizes = space_;
      std::copy_n(geometry_of(value).sizes.end() - 2, 2, sizes.end() - 2);
      return reshape(tensor_for(*value), sizes);
    };
    const auto spread = [&](const Tensor& tensor) { return tensor.defined() ? expand(tensor, space_) : tensor; };
    const Tensor result = attend({.query = matrices(scoring.left),
                                  .key = transpose(matrices(scoring.right), -1, -2),
                                  .value = matrices(weighting.right),
                                  .bias = spread(bias_),
                                  .mask = spread(mask_),
                                  .scale = scale_,
                                  .vacant = vacant});
    return capture_.value_of(view(result, geometry_of(last_.output()).sizes));
  }

 private:
  Tensor tensor_for(const Value& value) {
    const Placement placement = placement_of(const_cast<Value*>(&value));
    const IValue* constant = constant_of(placement.base);
    return placement.within(constant ? constant->to_tensor() : capture_.bind(placement.base));
  }

  /// An operand that broadcasts to `sizes`, as the smallest tensor that broadcasts to the space alike.
  Tensor in_space(const Tensor& operand, const Dims& sizes) const {
    if (operand.dim() == 0) return operand;
    Tensor result = reshape(expand(operand, sizes), space_);
    for (int64_t dim = 0; dim < result.dim(); ++dim) {
      if (result.stride(dim) == 0) result = narrow(result, dim, 0, 1);
    }
    return result;
  }

  const JitNode& last_;
  Dims space_;
  Capture capture_;
  Functionalizer keys_;
  double scale_ = 1;
  Tensor bias_;
  Tensor mask_;
};

/// Weights are better packed once, by a plain product.
bool is_weight(Value* value) { return constant_of(placement_of(value).base) != nullptr; }

bool recognize(JitNode& last, const Target& target) {
  const MatmulNode weighting = *MatmulNode::of(last);
  if (is_weight(weighting.right) || weighting.left->uses().size() != 1) return false;
  const Value* const weights = before_reshapes(weighting.left);
  const Value* const guarded = guarded_softmax_input(weights);
  const Value* const scores = guarded ? guarded : softmax_input(weights, 0);
  if (!scores || !target.can_compile(last)) return false;
  std::vector<Step> steps;
  const JitNode* first = trace_scores(scores, steps);
  if (!first || is_weight(MatmulNode::of(*first)->right) || !target.can_compile(*first)) return false;

  // The scores' shape with the most dimensions, to which the others' operands can usually be carried by views.
  Dims space = geometry_of(first->output()).sizes;
  for (const Step& step : steps) {
    if (const Dims& sizes = geometry_of(step.node->output()).sizes; sizes.size() > space.size()) space = sizes;
  }
  Rewriter rewriter(last, space, target);
  for (const Step& step : steps) rewriter.apply(step);
  last.output()->replace_all_uses_with(rewriter.finish(*MatmulNode::of(*first), weighting, guarded ? 0 : std::nan("")));
  return true;
}

}  // namespace

bool recognize_attention(Graph& graph, const Target& target) {
  bool has_changed = false;
  for (JitNode* node : graph.block().nodes()) has_changed |= is_product(*node) && recognize(*node, target);
  if (has_changed) remove_dead_code(graph);
  return has_changed;
}

}  // namespace relight
