#include "passes/lowering/fuse_kernels.h"

#include <map>

#include "passes/cleanup/remove_dead_code.h"
#include "passes/lowering/captured_nodes.h"
#include "passes/lowering/fusion_partition.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/formula.h"
#include "runtime/fallback/reduce.h"
#include "runtime/keys/captured_graph.h"

namespace relight {
namespace {

/// Gives each overwrite a base that nothing else reads, so that it can work in place.
void separate_bases(const Graph& graph) {
  for (JitNode* node : graph.block().nodes()) {
    if (!node->is_a(prim::overwrite) || (is_computed(*node->input()) && node->input()->uses().size() == 1)) continue;
    node->replace_input(0, emit_copy(GraphBuilder(node), node->input(), node->output()->type()));
  }
}

/// Builds the kernel node of one group.
class Outliner {
 public:
  explicit Outliner(const FusionGroup& group) : group_(group), outside_(group.root), values_(group.accesses.size()) {}

  /// The root's replacement.
  Value* run() {
    body_->block().add_output(element(0));
    JitNode& kernel = *outside_.node(prim::kernel, operands_);
    kernel.sizes_(attr::sizes, group_.store.sizes);
    kernel.sizes_(attr::strides, group_.store.strides);
    kernel.size_(attr::offset, group_.store.offset)->g_(attr::body, body_);
    if (group_.root->is_a(prim::overwrite)) kernel.i_(attr::in_place, 1)->add_input(group_.root->input());
    return kernel.add_output(group_.root->output()->type());
  }

 private:
  Value* add_operand(Value* outer) {
    operands_.push_back(outer);
    return body_->block().add_input(outer->type());
  }

  Value* element(size_t index) {
    Value*& value = values_[index];
    if (value) return value;
    const FusionGroup::Access& access = group_.accesses[index];
    const JitNode& producer = *access.base->node();
    if (&producer == group_.contraction) return value = contraction(producer);
    if (!access.operands) return value = add_operand(emit_view(outside_, access.base, access.geometry));
    const Operator& op = *operator_of(producer);
    if (op.kind == OperatorKind::Pointwise)
      return value = pointwise(producer, op, {access.operands->data(), access.operands->size()});
    if (op.kind == OperatorKind::Gather)
      return value = gather(producer, {access.operands->data(), access.operands->size()});
    Value* input = element(access.operands->front());
    return value = folds_nothing(producer) ? input : call(producer, {input, inside_.constant(group_.reduced)}, true);
  }

  Value* contraction(const JitNode& node) {
    Values inputs;
    for (Value* input : node.inputs())
      inputs.push_back(input->type()->is_shaped() ? add_operand(input) : copy_constant(input));
    return call(node, inputs, false);
  }

  Value* pointwise(const JitNode& node, const Operator& op, std::span<const size_t> accesses) {
    // In the body every tensor has dimensions, which would change the promotion, so operands are converted first.
    const DType common = op.formula->operand_type(formula_arguments(node));
    Values inputs;
    bool is_folded = true;
    auto access = accesses.begin();
    for (const Value* input : node.inputs()) {
      if (!input->type()->is_shaped()) {
        inputs.push_back(copy_constant(input));
        continue;
      }
      Value* operand = element(*access++);
      if (op.formula->is_promoted(inputs.size()) && operand->type()->dtype() != common)
        operand = convert(operand, common);
      is_folded = is_folded && this->is_folded(operand);
      inputs.push_back(operand);
    }
    return op.is(Primitive::Copy) ? convert(inputs[0], node.output()->type()->dtype()) : call(node, inputs, is_folded);
  }

  Value* gather(const JitNode& node, std::span<const size_t> accesses) {
    const FusionGroup::Access& leading = group_.accesses[accesses[0]];
    const Geometry& original = node.input()->type()->geometry();
    const auto indexed = std::ssize(accesses) - 1;
    Geometry source = leading.geometry;
    source.sizes.insert(source.sizes.end(), original.sizes.end() - indexed, original.sizes.end());
    source.strides.insert(source.strides.end(), original.strides.end() - indexed, original.strides.end());
    Value* table = add_operand(emit_view(outside_, leading.base, source));
    Values indices;
    for (const size_t access : accesses.subspan(1)) indices.push_back(element(access));
    return call(node, {table, inside_.list(Type::of(TypeKind::Tensor), indices), copy_constant(node.inputs().back())},
                false);
  }

  Value* convert(Value* value, DType dtype) {
    return value->type()->dtype() == dtype ? value : emit_copy(inside_, value, type_for(dtype, is_folded(value)));
  }

  Value* call(const JitNode& original, const Values& inputs, bool is_folded) {
    inside_.location = original.location;
    Value* result = inside_.value(original.kind(), inputs, type_for(original.output()->type()->dtype(), is_folded));
    result->node()->set_schema(original.schema());
    return result;
  }

  Value* copy_constant(const Value* constant) {
    Value*& copy = constants_[constant];
    return copy ? copy : copy = inside_.constant(*constant_of(constant), constant->type());
  }

  bool is_folded(const Value* value) const { return !is_same(value->type()->geometry().sizes, group_.store.sizes); }

  const TypePtr& type_for(DType dtype, bool is_folded) {
    TypePtr& type = types_[{dtype, is_folded}];
    if (!type)
      type = Type::tensor(dtype,
                          Geometry::contiguous(reduced_sizes(group_.store.sizes, is_folded ? group_.reduced : Dims())));
    return type;
  }

  const FusionGroup& group_;
  GraphBuilder outside_;
  std::shared_ptr<Graph> body_ = std::make_shared<Graph>();
  GraphBuilder inside_{body_->block()};
  Values operands_;
  std::vector<Value*> values_;  ///< The value of each access.
  std::map<const Value*, Value*> constants_;
  std::map<std::pair<DType, bool>, TypePtr> types_;
};

}  // namespace

bool fuse_kernels(Graph& graph, const Target& target) {
  separate_bases(graph);
  const std::deque<FusionGroup> groups = partition_for_fusion(graph, target);
  // The groups refer to the old values, so none is replaced until all kernels are built.
  Values replacements;
  for (const FusionGroup& group : groups) replacements.push_back(Outliner(group).run());
  for (size_t i = 0; i < groups.size(); ++i) groups[i].root->output()->replace_all_uses_with(replacements[i]);
  remove_dead_code(graph);
  return !groups.empty();
}

}  // namespace relight
