#include "passes/loops/hoist_projections.h"

#include <algorithm>

#include "passes/analysis/affine_layer.h"
#include "passes/loops/hoist_invariants.h"

namespace relight {
namespace {

/// The results for all items take at most this many times the memory of the sequence.
constexpr int64_t most_widening = 8;

struct TensorAxis {
  bool operator==(const TensorAxis&) const = default;

  Value* tensor;
  int64_t dim;
};

/// The first two arguments of `call`, if it is one of `name` with a tensor and a constant integer there.
std::optional<TensorAxis> sequence_in(const JitNode& call, std::string_view name) {
  if (!calls(call, name) || call.inputs().size() < 2 || !call.input()->type()->is(TypeKind::Tensor))
    return std::nullopt;
  const IValue* dim = constant_of(call.input(1));
  return dim && dim->is(IValue::Kind::Int) ? std::optional(TensorAxis{call.input(), dim->to_int()}) : std::nullopt;
}

/// The sequence for each of whose items `loop` makes one trip.
std::optional<TensorAxis> visited_by(const JitNode& loop, const AliasAnalysis& aliases) {
  const JitNode& count = *loop.input(0)->node();
  if (!is_true(loop.input(1)) || !is_true(loop.block()->outputs()[0])) return std::nullopt;
  if (!calls(count, "aten::len")) return sequence_in(count, "aten::size");
  if (aliases.may_be_written(count.input()) || !count.input()->type()->is(TypeKind::Tensor)) return std::nullopt;
  return TensorAxis{count.input(), 0};
}

/// The sequence of which `item` is the item numbered `trip`.
std::optional<TensorAxis> sequence_of(const Value& item, const Value* trip, const AliasAnalysis& aliases) {
  const JitNode& access = *item.node();
  if (!access.schema() || access.inputs().empty() || access.inputs().back() != trip ||
      aliases.may_be_written(access.input()))
    return std::nullopt;
  return sequence_in(access, "aten::select");
}

bool has_suitable_weights(const LayerNode& layer, const AliasAnalysis& aliases) {
  const IValue* weight = fixed_value(layer.weight(), aliases);
  if (!weight || !fixed_value(layer.bias(), aliases)) return false;
  const Tensor& matrix = weight->to_tensor();
  const IValue& bias = *constant_of(layer.bias());
  return matrix.dim() == 2 && matrix.size(0) <= most_widening * matrix.size(1) &&
         (bias.is_none() || bias.to_tensor().dim() == 1);
}

std::vector<LayerNode> find_projections(const JitNode& loop, const TensorAxis& sequence, const AliasAnalysis& aliases) {
  std::vector<LayerNode> layers;
  if (aliases.may_be_written(sequence.tensor)) return layers;
  for (JitNode* node : nodes_before_effects(*loop.block())) {
    const std::optional<LayerNode> layer = LayerNode::of(*node);
    if (layer && layer->is_linear() && sequence_of(*layer->input(), loop.block()->inputs()[0], aliases) == sequence &&
        has_suitable_weights(*layer, aliases) && !must_be_fresh(node->output(), aliases))
      layers.push_back(*layer);
  }
  return layers;
}

void hoist(JitNode& loop, const TensorAxis& sequence, const LayerNode& layer) {
  GraphBuilder before(&loop);
  before.location = layer.node().location;
  Value* const first = before.constant(0);
  Value* const second = before.constant(1);
  Value* items = emit_operator(before, "aten::movedim", {{sequence.tensor, before.constant(sequence.dim), first}});
  // It changes nothing, but raises if the items have no dimensions, as the layer would.
  items = emit_operator(before, "aten::flatten", {{items, second, second}});
  const auto copy_of = [&](const Value* constant) { return before.constant(*constant_of(constant), constant->type()); };
  Value* const all = emit_operator(before, "aten::linear", {{items, copy_of(layer.weight()), copy_of(layer.bias())}});
  replace_node(layer.node(),
               {emit_operator(GraphBuilder(&layer.node()), "aten::select", {{all, first, loop.block()->inputs()[0]}})});
}

}  // namespace

bool hoist_projections(Graph& graph) {
  // All is decided first, since the analysis would not know the results of new branches.
  const AliasAnalysis aliases(graph);
  std::vector<std::pair<JitNode*, std::vector<LayerNode>>> moves;
  for_each_node(graph.block(), [&](JitNode* node) {
    const std::optional<TensorAxis> sequence = node->is_a(prim::loop) ? visited_by(*node, aliases) : std::nullopt;
    if (!sequence) return;
    if (std::vector<LayerNode> layers = find_projections(*node, *sequence, aliases); !layers.empty())
      moves.emplace_back(node, std::move(layers));
  });
  for (const auto& [loop, layers] : moves) {
    guard_first_trip(*loop);
    // It is looked up again, since it may be the result of a loop that has been put on a branch meanwhile.
    const TensorAxis sequence = visited_by(*loop, aliases).value();
    for (const LayerNode& layer : layers) hoist(*loop, sequence, layer);
  }
  return !moves.empty();
}

}  // namespace relight
