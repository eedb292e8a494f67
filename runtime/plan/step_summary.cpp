#include "runtime/plan/step_summary.h"

#include <algorithm>

#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {
namespace {

/// The types of some values, as a span.
class TypesOf {
 public:
  explicit TypesOf(const Values& values) { std::ranges::transform(values, std::back_inserter(types_), &Value::type); }
  const TypePtr* begin() const { return types_.data(); }
  const TypePtr* end() const { return begin() + types_.size(); }

 private:
  boost::container::small_vector<TypePtr, 8> types_;
};

double elements_of(const Type& type) { return type.is_shaped() ? static_cast<double>(type.geometry().numel()) : 0; }

/// An element that is broadcast counts once.
double bytes_of(const Geometry& geometry, DType dtype) {
  return static_cast<double>(std::min(geometry.numel(), geometry.span()) * size_of(dtype));
}

double bytes_of(std::span<const TypePtr> types) {
  double bytes = 0;
  for (const TypePtr& type : types) bytes += type->is_shaped() ? bytes_of(type->geometry(), type->dtype()) : 0;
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

StepSummary::StepSummary(const JitNode& node)
    : is_compiled(node.is_a(prim::kernel)), op(operator_of(node)), inputs(node.inputs().size()) {
  std::ranges::transform(node.inputs(), inputs.begin(), &Value::type);
  double most_flops = 0;
  const auto add = [&](const JitNode& call, const Operator* callee) {
    const double flops = callee ? cost_of(*callee, TypesOf(call.inputs()), TypesOf(call.outputs())).flops : 0;
    cost.flops += flops;
    const std::shared_ptr<const Scope>& scope = call.location.scope;
    if (!scope) return;
    auto origin = std::ranges::find(origins, scope);
    if (origin == origins.end()) origin = origins.insert(origin, scope);
    if (flops > most_flops) std::rotate(origins.begin(), origin, origin + 1);
    most_flops = std::max(most_flops, flops);
  };
  for (const JitNode* inner : is_compiled ? node.g(attr::body)->block().nodes() : std::vector<JitNode*>()) {
    if (!inner->schema()) continue;
    label.append(inner->kind().name()).push_back(' ');
    add(*inner, operator_of(*inner));
  }
  if (label.empty()) add(node, op);
  label = is_compiled ? (label.empty() ? "copy " : label) + to_string(dims_attribute(node, attr::sizes))
                      : node.kind().str();

  if (updated_by(node)) inputs.pop_back();
  cost.bytes = bytes_of(inputs) + (is_compiled ? bytes_of(store_geometry(node), node.output()->type()->dtype())
                                               : bytes_of(TypesOf(node.outputs())));
}

}  // namespace relight
