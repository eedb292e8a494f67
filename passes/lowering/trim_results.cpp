#include "passes/lowering/trim_results.h"

#include <algorithm>
#include <ranges>

#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/keep_checks.h"

namespace relight {
namespace {

/// Evenly spaced indices of one dimension.
struct Selection {
  /// These indices of `dim` in `geometry`.
  Geometry within(Geometry geometry, int64_t dim) const {
    geometry.offset += first * geometry.strides[dim];
    geometry.strides[dim] *= step;
    geometry.sizes[dim] = count;
    return geometry;
  }

  Size first;
  Size step = 1;
  Size count = 1;
  std::optional<int64_t> view_dim;  ///< The dimension along which a view passes through them, if they are several.
};

/// The indices that `view` reads along `dim` of the dense `whole`.
std::optional<Selection> selection_of(const Geometry& view, const Geometry& whole, int64_t dim) {
  Geometry index_as_address{whole.sizes, Dims(whole.rank(), 0), 0};
  index_as_address.strides[dim] = 1;
  const std::optional<Geometry> indices = try_remap(view, whole, index_as_address);
  if (!indices) return std::nullopt;
  Selection selection{indices->offset};
  for (int64_t each = 0; each < view.rank(); ++each) {
    if (is_same(indices->strides[each], 0)) continue;
    if (selection.view_dim) return std::nullopt;
    selection = {indices->offset, indices->strides[each], indices->sizes[each], each};
  }
  return selection;
}

/// Whether leaving out the rest of `dim` would be worth it for `view` at today's sizes. It leaves no guard.
bool reads_little(const Geometry& view, const Geometry& whole, int64_t dim) {
  const std::optional<Selection> selection = selection_of(view.hint(), whole.hint(), dim);
  return selection && selection->count * 2 <= whole.sizes[dim].hint();
}

/// The inputs of which an index along `dim` affects only the same index of the result. The others serve all indices.
/// It is empty if the node has no such structure.
std::vector<size_t> inputs_along(const JitNode& node, int64_t dim) {
  const Operator& op = *operator_of(node);
  const bool is_row = dim == geometry_of(node.output()).rank() - 2;
  if (op.kind == OperatorKind::Contraction && op.traits.products == Products::Matrix && is_row) return {0};
  const bool is_attention = op.is(Primitive::Attention) && is_row;
  if (!is_attention && op.kind != OperatorKind::Pointwise && op.kind != OperatorKind::Reduction) return {};
  std::vector<size_t> inputs;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const bool is_key_or_value = is_attention && (i == 1 || i == 2);
    if (node.input(i)->type()->is_shaped() && !is_key_or_value) inputs.push_back(i);
  }
  return inputs;
}

/// A result's new layout, and where each of its views lies in that.
struct Trimmed {
  Selection selection;
  Geometry layout;
  std::vector<Geometry> views;
};

std::optional<Trimmed> trimmed_along(const Geometry& whole, int64_t dim, const std::vector<JitNode*>& views) {
  const auto geometry = [](const JitNode* view) { return placement_of(view->output()).geometry; };
  if (!std::ranges::all_of(views, [&](const JitNode* view) { return reads_little(geometry(view), whole, dim); }))
    return std::nullopt;
  const std::optional<Selection> kept = selection_of(geometry(views[0]), whole, dim);
  if (!kept) return std::nullopt;
  Trimmed trimmed{*kept, Geometry::dense(kept->within(whole, dim).sizes, whole.order()), {}};
  Geometry other_dims{whole.sizes, trimmed.layout.strides, 0};
  other_dims.strides[dim] = 0;
  for (const JitNode* view : views) {
    const std::optional<Selection> own = selection_of(geometry(view), whole, dim);
    if (!own || !is_same(Dims{own->first, own->step, own->count}, Dims{kept->first, kept->step, kept->count}))
      return std::nullopt;
    std::optional<Geometry> moved = try_remap(geometry(view), whole, other_dims);
    if (!moved) return std::nullopt;
    if (own->view_dim) moved->strides[*own->view_dim] += trimmed.layout.strides[dim];
    trimmed.views.push_back(std::move(*moved));
  }
  return trimmed;
}

void trim_input(JitNode& node, size_t index, int64_t dim_from_end, const Selection& selection) {
  const auto [base, geometry] = placement_of(node.input(index));
  const int64_t dim = geometry.rank() + dim_from_end;
  if (dim < 0 || geometry.sizes[dim].hint() == 1) return;  // It is broadcast, and capture has guarded on that.
  node.replace_input(index, emit_view(GraphBuilder(&node), base, selection.within(geometry, dim)));
}

void trim_output(JitNode& node, const Trimmed& trimmed, const std::vector<JitNode*>& views) {
  Value* const result = node.output();
  result->set_type(Type::tensor(result->type()->dtype(), trimmed.layout));
  if (primitive_of(node) == Primitive::Copy)
    node.replace_input(2, GraphBuilder(&node).constant(trimmed.layout.strides));
  for (size_t i = 0; i < views.size(); ++i) {
    views[i]->output()->replace_all_uses_with(emit_view(GraphBuilder(views[i]), result, trimmed.views[i]));
    views[i]->destroy();
  }
}

/// All users of `result`, if they are views that only operators read. Others, such as a caller, could see its layout.
std::vector<JitNode*> views_of(const Value& result) {
  std::vector<JitNode*> views;
  const auto is_operator = [](const Use& use) { return operator_of(*use.user) != nullptr; };
  for (const Use& use : result.uses()) {
    if (!use.user->is_a(prim::view) || !std::ranges::all_of(use.user->output()->uses(), is_operator)) return {};
    views.push_back(use.user);
  }
  return views;
}

bool trim(JitNode& node) {
  if (!operator_of(node) || node.outputs().size() != 1 || !node.output()->type()->is_shaped()) return false;
  const Geometry whole = geometry_of(node.output());
  const std::vector<JitNode*> views = views_of(*node.output());
  const auto is_part = [&](const JitNode* view) {
    const int64_t count = geometry_of(view->output()).numel().hint();
    return count > 0 && count < whole.numel().hint();
  };
  if (views.empty() || !std::ranges::all_of(views, is_part) || may_fail(node)) return false;
  for (int64_t dim = 0; dim < whole.rank(); ++dim) {
    const std::vector<size_t> inputs = inputs_along(node, dim);
    const std::optional<Trimmed> trimmed = inputs.empty() ? std::nullopt : trimmed_along(whole, dim, views);
    if (!trimmed) continue;
    for (const size_t input : inputs) trim_input(node, input, dim - whole.rank(), trimmed->selection);
    trim_output(node, *trimmed, views);
    return true;
  }
  return false;
}

}  // namespace

bool trim_results(Graph& graph) {
  const std::vector<JitNode*> nodes = graph.block().nodes();
  bool has_changed = false;
  for (JitNode* node : std::views::reverse(nodes)) {
    if (node->is_a(prim::view) && !node->output()->has_uses()) {
      node->destroy();  // It would count as a reader of all that it once showed.
    } else {
      has_changed |= trim(*node);
    }
  }
  return has_changed;
}

}  // namespace relight
