#include "passes/lowering/choose_layouts.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "passes/lowering/captured_nodes.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/ops/linalg/fourier.h"
#include "runtime/ops/nn/fused_attention.h"
#include "runtime/ops/recurrence.h"

namespace relight {
namespace {

constexpr int64_t short_dimension = 4;

/// The dimensions along which the address changes. Only their strides say something about the layout.
Dims strided_dims(const Geometry& geometry) {
  Dims dims;
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) {
    if (!is_same(geometry.sizes[dim], 1) && geometry.strides[dim].hint() != 0) dims.push_back(dim);
  }
  return dims;
}

/// `order`, with the dimensions on which `leader` has a say rearranged among their places as it has them.
Dims following(Dims order, const Geometry& leader) {
  const Dims strided = strided_dims(leader);
  Dims sorted = strided;
  std::ranges::sort(sorted, {}, [&](int64_t dim) { return std::pair(-leader.strides[dim].hint(), dim); });
  auto next = sorted.begin();
  for (Size& dim : order) {
    if (std::ranges::count(strided, dim) > 0) dim = *next++;
  }
  return order;
}

/// A gather's result is best laid out like its source, with each index's dimensions where the indexed one was.
Geometry gather_leader(const JitNode& gather) {
  const Geometry source = geometry_of(gather.input(0)).hint();
  const Values indices = GatherNode::of(gather)->indices;
  const size_t leading = source.sizes.size() - indices.size();
  const Dims sizes = geometry_of(gather.output()).hint().sizes;
  Geometry leader = Geometry{{source.sizes.begin(), source.sizes.begin() + leading},
                             {source.strides.begin(), source.strides.begin() + leading}}
                        .broadcast_to(sizes);
  for (size_t i = 0; i < indices.size(); ++i) {
    for (const int64_t dim : strided_dims(geometry_of(indices[i]).hint().broadcast_to(sizes))) {
      leader.strides[dim] = std::max(leader.strides[dim], source.strides[leading + i]);
    }
  }
  return leader;
}

/// A dense layout for a tensor that lies as `actual`, in which `view` of its `logical` layout can be expressed.
/// Where the view merges dimensions, as upsampling does, the merged ones keep their places in memory.
Geometry layout_for_view(const Geometry& view, const Geometry& logical, const Geometry& actual) {
  if (!assume_equal(view.numel(), logical.numel()) || !view.is_always_dense()) return logical;
  const Geometry present = view.hint();
  Geometry leader{present.sizes, Dims(present.sizes.size(), 0)};
  for (const int64_t part : strided_dims(actual)) {
    const int64_t stride = logical.strides[part].hint();
    for (const int64_t dim : strided_dims(present)) {
      if (stride >= present.strides[dim] && stride < present.strides[dim] * present.sizes[dim])
        leader.strides[dim] = std::max<Size>(leader.strides[dim], actual.strides[part].hint());
    }
  }
  const std::optional<Geometry> layout =
      remap(logical, view, Geometry::dense(view.sizes, following(view.order(), leader)));
  return layout && remap(view, logical, *layout) ? *layout : logical;
}

/// `order` with `dim` moved to its end.
Dims with_innermost(Dims order, int64_t dim) {
  const auto place = std::ranges::find(order, dim);
  std::rotate(place, place + 1, order.end());
  return order;
}

/// Estimates the cycles of a pointwise operator by the dimension that its lanes run along. A short one leaves lanes
/// idle. An operand that has a stride along it must be gathered, either each time that it is read or once into a copy.
class LaneCosts {
 public:
  explicit LaneCosts(const JitNode& node) : result_(geometry_of(node.output()).hint()), elements_(result_.numel()) {
    for (const Value* input : tensor_inputs(node)) operands_.push_back(operand_of(*input));
  }

  /// The dimension along which the lanes should run, if copies of some operands make that clearly the fastest.
  std::optional<int64_t> dim_that_needs_copies() const {
    Dims dims = strided_dims(result_);
    if (dims.size() < 2) return std::nullopt;
    std::ranges::sort(dims, {}, [&](int64_t dim) { return result_.strides[dim]; });
    double least_with = INFINITY;
    double least_without = INFINITY;
    for (const int64_t dim : dims) {
      least_with = std::min(least_with, with_copies(dim));
      least_without = std::min(least_without, without_copies(dim));
    }
    // The nearer the result stays to its present layout, the likelier its readers are to suit it.
    constexpr double about_as_fast = 1.25;
    constexpr double clearly_faster = 0.9;
    const int64_t best =
        *std::ranges::find_if(dims, [&](int64_t dim) { return with_copies(dim) <= least_with * about_as_fast; });
    const bool has_copy =
        std::ranges::any_of(operands_, [&](const Geometry& operand) { return repays_copy(operand, best); });
    return has_copy && with_copies(best) < least_without * clearly_faster ? std::optional(best) : std::nullopt;
  }

  /// The present geometry of an input, broadcast to the result.
  Geometry operand_of(const Value& input) const { return geometry_of(&input).hint().broadcast_to(result_.sizes); }
  bool repays_copy(const Geometry& operand, int64_t dim) const {
    return through_copy(operand, dim) < access(operand, dim);
  }

 private:
  static constexpr int64_t lanes = 16;
  static constexpr double cycles_per_gather = 12;
  static constexpr double cycles_per_copied_element = 2;
  static constexpr double cycles_per_kernel = 200;

  double steps(int64_t dim) const {
    return static_cast<double>(elements_ / result_.sizes[dim] * ceil_div(result_.sizes[dim], lanes));
  }
  double access(const Geometry& tensor, int64_t dim) const {
    return steps(dim) * (tensor.strides[dim] > 1 ? cycles_per_gather : 1);
  }
  double through_copy(const Geometry& operand, int64_t dim) const {
    int64_t distinct = 1;
    for (int64_t each = 0; each < operand.rank(); ++each)
      distinct *= operand.strides[each] == 0 ? 1 : int64_t{operand.sizes[each]};
    return cycles_per_kernel + (static_cast<double>(distinct) * cycles_per_copied_element) + steps(dim);
  }

  double without_copies(int64_t dim) const {
    double cycles = steps(dim) + access(result_, dim);
    for (const Geometry& operand : operands_) cycles += access(operand, dim);
    return cycles;
  }
  /// The result then lies along the lanes too.
  double with_copies(int64_t dim) const {
    double cycles = 2 * steps(dim);
    for (const Geometry& operand : operands_) cycles += std::min(access(operand, dim), through_copy(operand, dim));
    return cycles;
  }

  Geometry result_;
  int64_t elements_;
  std::vector<Geometry> operands_;
};

class LayoutChooser {
 public:
  LayoutChooser(Graph& graph, const Target& target) : target_(target), logical_(graph.value_count()) {
    for (const Value* input : graph.inputs()) logical_[input->id()] = input->type();
    // Views move up to their bases, so that the parts of a concatenation have their layouts before it needs one.
    for (JitNode* node : graph.block().nodes()) {
      JitNode* after_base = node->is_a(prim::view) ? node->input()->node()->next() : node;
      if (after_base != node) node->insert_before(after_base);
    }
    const std::vector<JitNode*> nodes = graph.block().nodes();
    for (const JitNode* node : nodes) {
      for (const Value* output : node->outputs()) logical_[output->id()] = output->type();
    }
    for (JitNode* node : nodes) visit(*node);
    fix_outputs(*graph.block().return_node());
  }

 private:
  void visit(JitNode& node) {
    const Operator* op = operator_of(node);
    if (node.is_a(prim::view)) visit_view(node);
    if (node.is_a(prim::empty)) visit_empty(node);
    if (node.is_a(prim::overwrite)) visit_overwrite(node);
    if (node.is_a(prim::recurrence)) restore_inputs(node);
    if (op && op->is(Primitive::Recurrence)) visit_recurrence(node);
    if (!op || op->kind == OperatorKind::Opaque) return;

    const Type& result = *node.output()->type();
    if (result.geometry().numel() == 0) {
      replace(node, GraphBuilder(&node).value(prim::empty, {}, node.output()->type()));
    } else if (is_mere_copy(node, *op)) {
      replace(node, GraphBuilder(&node)
                        .node(prim::view, {node.input()})
                        ->size_(attr::offset, 0)
                        ->add_output(node.input()->type()));
    } else if (op->kind == OperatorKind::Contraction || op->kind == OperatorKind::Scatter) {
      visit_contraction(node);
    } else if (op->kind == OperatorKind::Pointwise) {
      visit_pointwise(node);
    } else if (op->kind != OperatorKind::Composite) {
      lay_out(*node.output(), op->kind == OperatorKind::Gather ? gather_leader(node) : geometry_of(node.input()));
    }
  }

  static bool is_mere_copy(const JitNode& node, const Operator& op) {
    if (!op.is(Primitive::Copy) && op.kind != OperatorKind::Reduction) return false;
    const Type& from = *node.input()->type();
    const Type& to = *node.output()->type();
    return from.dtype() == to.dtype() && is_same(from.geometry().sizes, to.geometry().sizes);
  }

  void replace(JitNode& node, Value* replacement) {
    logical_.resize(node.graph().value_count());
    logical_[replacement->id()] = logical_[node.output()->id()];
    node.output()->replace_all_uses_with(replacement);
    node.destroy();
  }

  /// The layout that views of `value` were recorded against.
  const TypePtr& logical(const Value* value) const { return logical_[value->id()]; }

  static void lay_out(Value& value, const Geometry& leader) {
    const Geometry& current = geometry_of(&value);
    const Geometry chosen = Geometry::dense(current.sizes, following(current.order(), leader));
    if (!is_same(chosen, current)) value.set_type(Type::tensor(value.type()->dtype(), chosen));
  }

  /// `view`, which was recorded against the logical layout of input 0 of `node`, in that input's real layout.
  /// If no strides can say that, the input is first copied to a layout in which they can.
  Geometry carry_over(JitNode& node, const Geometry& view) const {
    Value* base = node.input();
    const Geometry& expected = logical(base)->geometry();
    if (geometry_of(base).is_equivalent(expected)) return view;
    if (std::optional<Geometry> moved = try_remap(view, expected, geometry_of(base))) return std::move(*moved);
    const Geometry layout = layout_for_view(view, expected, geometry_of(base));
    node.replace_input(0, emit_copy(GraphBuilder(&node), base, Type::tensor(base->type()->dtype(), layout)));
    return remap(view, expected, layout).value_or(view);
  }

  /// Whether `view` reads `base` several times over, as sliding windows do, and its logical layout would give whole
  /// vectors where its real one has only a few channels side by side.
  bool is_better_restored(const Value* base, const Geometry& view) const {
    const auto run_of = [](const Geometry& layout) {
      const Dims dims = strided_dims(layout);
      const auto inner = std::ranges::find(dims, 1, [&](int64_t dim) { return layout.strides[dim].hint(); });
      return inner == dims.end() ? 0 : layout.sizes[*inner].hint();
    };
    const Geometry& actual = geometry_of(base);
    const Geometry& expected = logical(base)->geometry();
    if (is_same(actual, expected) || run_of(actual) >= 2 * short_dimension || run_of(expected) <= run_of(actual))
      return false;
    int64_t reads = 1;
    for (const int64_t dim : strided_dims(view)) reads *= view.sizes[dim].hint();
    return reads >= 2 * actual.numel().hint();
  }

  void visit_view(JitNode& node) const {
    const Geometry old = view_geometry(node);
    if (is_better_restored(node.input(), old)) {
      node.replace_input(0, emit_copy(GraphBuilder(&node), node.input(), logical(node.input())));
      return;
    }
    const Geometry view = carry_over(node, old);
    node.size_(attr::offset, view.offset);
    if (!is_same(view.strides, old.strides))
      node.output()->set_type(Type::tensor(node.output()->type()->dtype(), view));
  }

  /// Takes the layout of the largest part that is written into it.
  static void visit_empty(const JitNode& node) {
    const Geometry* largest = nullptr;
    for (const Value* link = node.output(); link->uses().size() == 1 && link->uses()[0].user->is_a(prim::overwrite);) {
      const JitNode& write = *link->uses()[0].user;
      const Geometry& part = geometry_of(write.input(1));
      const bool is_comparable = part.rank() == geometry_of(link).rank() && !strided_dims(part).empty();
      if (is_comparable && (!largest || part.numel().hint() > largest->numel().hint())) largest = &part;
      link = write.output();
    }
    if (largest) lay_out(*node.output(), *largest);
  }

  void visit_overwrite(JitNode& node) const {
    if (!geometry_of(node.input()).is_always_dense()) {
      node.replace_input(0, emit_copy(GraphBuilder(&node), node.input(), logical(node.input())));
    } else {
      const Geometry window = carry_over(node, window_of(node));
      node.size_(attr::offset, window.offset)->sizes_(attr::strides, window.strides);
    }
    node.output()->set_type(node.input()->type());
  }

  /// The body of a loop was captured against the logical layouts.
  void restore_inputs(JitNode& node) const {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* const input = node.input(i);
      if (!geometry_of(input).is_equivalent(logical(input)->geometry()))
        node.replace_input(i, emit_copy(GraphBuilder(&node), input, logical(input)));
    }
  }

  /// The body reads the first state as it reads the later ones, which are contiguous.
  static void visit_recurrence(const JitNode& node) {
    JitNode& state = *RecurrenceView<Value*>::state_list(node);
    for (size_t i = 0; i < state.inputs().size(); ++i) {
      const Type& part = *state.input(i)->type();
      if (part.geometry().is_contiguous()) continue;
      const TypePtr contiguous = Type::tensor(part.dtype(), Geometry::contiguous(part.geometry().sizes));
      state.replace_input(i, emit_copy(GraphBuilder(&state), state.input(i), contiguous));
    }
  }

  void visit_contraction(JitNode& node) const {
    if (!target_.can_compile(node)) return;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!node.input(i)->type()->is_shaped()) continue;
      const std::optional<Dims> order = target_.required_order(node, i, geometry_of(node.input(i)));
      if (order) node.replace_input(i, reordered(node, node.input(i), *order));
    }
    if (const auto transform = FourierNode::of(node)) lay_out(*node.output(), geometry_of(transform->input));
    // Heads that were split from one matrix are about to be joined again.
    const std::optional<FusedAttentionNode> fused = FusedAttentionNode::of(node);
    const std::optional<AttentionNode> attention = fused ? fused->attention : AttentionNode::of(node);
    lay_out(*node.output(), Geometry(geometry_of(attention ? attention->query : node.output())));
  }

  static void visit_pointwise(JitNode& node) {
    const Dims& sizes = geometry_of(node.output()).sizes;
    std::optional<Geometry> leader;
    std::pair<size_t, bool> strongest;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (!node.input(i)->type()->is_shaped()) continue;
      Geometry operand = geometry_of(node.input(i)).broadcast_to(sizes);
      // A transform passes through memory of its own, from where it writes any layout at the same cost.
      const std::pair say(strided_dims(operand).size(), !FourierNode::of(*placement_of(node.input(i)).base->node()));
      if (leader && say <= strongest) continue;
      leader = std::move(operand);
      strongest = say;
    }
    if (leader) lay_out(*node.output(), *leader);
    suit_lanes(node);
  }

  /// Transposes the operands that are read many times with a stride, and lays the result out like them.
  static void suit_lanes(JitNode& node) {
    const LaneCosts costs(node);
    const std::optional<int64_t> dim = costs.dim_that_needs_copies();
    if (!dim) return;
    const Type& result = *node.output()->type();
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* const input = node.input(i);
      if (!input->type()->is_shaped() || !costs.repays_copy(costs.operand_of(*input), *dim)) continue;
      const int64_t own_dim = *dim - (result.geometry().rank() - geometry_of(input).rank());
      node.replace_input(i, reordered(node, input, with_innermost(geometry_of(input).hint().order(), own_dim)));
    }
    const Geometry layout = Geometry::dense(result.geometry().sizes, with_innermost(result.geometry().order(), *dim));
    node.output()->set_type(Type::tensor(result.dtype(), layout));
  }

  /// A copy of `value` in this order of dimensions. Dimensions along which it is broadcast stay so.
  static Value* reordered(JitNode& user, Value* value, const Dims& order) {
    const GraphBuilder builder(&user);
    Geometry distinct = geometry_of(value);
    for (int64_t dim = 0; dim < distinct.rank(); ++dim) {
      if (distinct.strides[dim] == 0 && dim != order.back()) distinct.sizes[dim] = 1;
    }
    const Geometry layout = Geometry::dense(distinct.sizes, order);
    Value* copy = emit_copy(builder, emit_view(builder, value, distinct), Type::tensor(value->type()->dtype(), layout));
    return emit_view(builder, copy, layout.broadcast_to(geometry_of(value).sizes));
  }

  void fix_outputs(JitNode& returned) const {
    std::unordered_set<const Value*> taken;
    for (size_t i = 0; i < returned.inputs().size(); ++i) {
      Value* output = returned.input(i);
      const Placement placement = placement_of(output);
      const Geometry& base = geometry_of(placement.base);
      const bool is_whole_base = is_computed(*placement.base) && !UpdateNode::of(*placement.base->node()) &&
                                 assume_equal(base.numel(), placement.geometry.numel()) &&
                                 placement.geometry.is_equivalent(logical(output)->geometry());
      const bool serves = is_whole_base && taken.insert(placement.base).second;
      returned.replace_input(i, serves ? placement.base : emit_copy(GraphBuilder(&returned), output, logical(output)));
    }
  }

  const Target& target_;
  std::vector<TypePtr> logical_;
};

}  // namespace

bool choose_layouts(Graph& graph, const Target& target) {
  const LayoutChooser chooser(graph, target);
  return true;
}

}  // namespace relight
