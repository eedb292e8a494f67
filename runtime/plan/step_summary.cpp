#include "runtime/plan/step_summary.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/recurrence_node.h"
#include "runtime/plan/update_kernel.h"

namespace relight {
namespace {

std::vector<TypePtr> types_of(const Values& values) {
  std::vector<TypePtr> types(values.size());
  std::ranges::transform(values, types.begin(), &Value::type);
  return types;
}

std::vector<TypePtr> with_plain_sizes(std::vector<TypePtr> types, const SizeValues& values) {
  for (TypePtr& type : types) type = with_sizes(type, values);
  return types;
}

StepOutline::Call call_of(const JitNode& node) {
  return {operator_of(node), node.location.scope, types_of(node.inputs()), types_of(node.outputs())};
}

/// Appends the calls in the body of `node`, and in the bodies of the nodes there.
void add_inner_calls(const JitNode& node, std::vector<StepOutline::Call>& calls) {
  for (const JitNode* inner : node.g(attr::body)->block().nodes()) {
    if (inner->schema()) calls.push_back(call_of(*inner));
    if (inner->has_attribute(attr::body)) add_inner_calls(*inner, calls);
  }
}

double elements_of(const Type& type) { return type.is_shaped() ? static_cast<double>(type.geometry().numel()) : 0; }

/// An element that is broadcast counts once.
double bytes_of(std::span<const TypePtr> types) {
  double bytes = 0;
  for (const TypePtr& type : types) {
    const Geometry& geometry = type->geometry();
    if (type->is_shaped())
      bytes += static_cast<double>(std::min(geometry.numel(), geometry.span()) * size_of(type->dtype()));
  }
  return bytes;
}

/// Counts the multiplications of a call by the direct algorithm.
double count_products(Products products, std::span<const TypePtr> inputs, const Type& result) {
  const auto size = [&](size_t input, int64_t dim) {
    const Dims& sizes = inputs[input]->geometry().sizes;
    const int64_t at = dim < 0 ? dim + std::ssize(sizes) : dim;
    return at >= 0 && at < std::ssize(sizes) ? static_cast<double>(std::max<int64_t>(sizes[at], 1)) : 1;
  };
  const auto each_filter = [&] { return elements_of(*inputs[1]) / size(1, 0); };
  switch (products) {
    case Products::None: break;
    case Products::Matrix: return elements_of(result) * size(0, -1);
    case Products::AddedMatrix: return elements_of(result) * size(1, -1);
    case Products::Convolution:
    case Products::GeneralConvolution: return elements_of(result) * each_filter();
    case Products::TransposedConvolution: return elements_of(*inputs[0]) * each_filter();
    case Products::Attention: return (elements_of(*inputs[0]) + elements_of(result)) * size(1, -2);
  }
  return 0;
}

}  // namespace

Cost cost_of(const Operator& op, std::span<const TypePtr> inputs, std::span<const TypePtr> outputs) {
  if (op.kind == OperatorKind::View || op.kind == OperatorKind::Builtin || outputs.empty()) return {};
  const double elements = elements_of(*(op.kind == OperatorKind::Reduction ? inputs : outputs)[0]);
  const double flops = std::max(elements, 2 * count_products(op.traits.products, inputs, *outputs[0]));
  return {flops, bytes_of(inputs) + bytes_of(outputs)};
}

StepOutline::StepOutline(const JitNode& node)
    : kind(node.kind()), op(operator_of(node)), inputs(types_of(node.inputs())), outputs(types_of(node.outputs())) {
  if (node.has_attribute(attr::body)) add_inner_calls(node, calls);
  if (calls.empty()) calls.push_back(call_of(node));
  if (node.is_a(prim::recurrence)) repeats = RecurrenceNode(node).count;
  if (node.is_a(prim::kernel)) outputs = {Type::tensor(node.output()->type()->dtype(), store_geometry(node))};
  if (updated_by(node)) inputs.pop_back();
  if (is_undoable(node)) inputs = outputs = {saved_by(node)->type()};  // It touches only the part.
}

StepSummary::StepSummary(const StepOutline& outline, const SizeValues& values)
    : is_compiled(outline.kind == prim::kernel || outline.kind == prim::recurrence),
      op(outline.op),
      inputs(with_plain_sizes(outline.inputs, values)) {
  double most_flops = 0;
  for (const auto& [callee, scope, arguments, results] : outline.calls) {
    const double flops =
        callee ? cost_of(*callee, with_plain_sizes(arguments, values), with_plain_sizes(results, values)).flops : 0;
    cost.flops += flops * static_cast<double>(values(outline.repeats));
    if (callee) label.append(callee->schema.name.name()).push_back(' ');
    if (!scope) continue;
    auto origin = std::ranges::find(origins, scope);
    if (origin == origins.end()) origin = origins.insert(origin, scope);
    if (flops > most_flops) std::rotate(origins.begin(), origin, origin + 1);
    most_flops = std::max(most_flops, flops);
  }
  const std::vector<TypePtr> outputs = with_plain_sizes(outline.outputs, values);
  if (outline.kind == prim::recurrence) label.insert(0, "recurrence of ");
  label =
      is_compiled ? (label.empty() ? "copy " : label) + to_string(outputs[0]->geometry().sizes) : outline.kind.str();
  cost.bytes = bytes_of(inputs) + bytes_of(outputs);
}

}  // namespace relight
