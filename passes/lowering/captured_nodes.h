#pragma once

#include "ir/graph/graph_builder.h"
#include "runtime/dispatch/boxing.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {

inline const Geometry& geometry_of(const Value* value) { return value->type()->geometry(); }

/// `remap` where failing only makes the plan slower, and so needs no guard.
inline std::optional<Geometry> try_remap(const Geometry& view, const Geometry& from, const Geometry& to) {
  const bool is_variable = view.is_variable() || from.is_variable() || to.is_variable();
  return !is_variable || remap(view.hint(), from.hint(), to.hint()) ? remap(view, from, to) : std::nullopt;
}

/// Emits a copy of `value`, a tensor with sizes, that has the element type and dense layout of `type`.
inline Value* emit_copy(const GraphBuilder& builder, Value* value, const TypePtr& type) {
  const Values inputs{value, builder.constant(type->dtype()), builder.constant(type->geometry().strides)};
  const FunctionSchema& schema = operator_for(Primitive::Copy).schema;
  Value* copy = builder.value(schema.name, inputs, type);
  copy->node()->set_schema(&schema);
  return copy;
}

/// Emits a view, unless that would be `base` itself.
inline Value* emit_view(const GraphBuilder& builder, Value* base, const Geometry& geometry) {
  if (is_same(base->type()->geometry(), geometry)) return base;
  JitNode* view = builder.node(prim::view, {base})->size_(attr::offset, geometry.offset);
  return view->add_output(Type::tensor(base->type()->dtype(), geometry));
}

/// Whether `value` is an intermediate with memory of its own.
inline bool is_computed(const Value& value) {
  const JitNode& node = *value.node();
  return !node.is_a(prim::param) && !node.is_a(prim::constant) && !node.is_a(prim::view);
}

}  // namespace relight
