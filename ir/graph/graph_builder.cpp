#include "ir/graph/graph_builder.h"

namespace relight {

JitNode* GraphBuilder::node(Symbol kind, const Values& inputs) const {
  JitNode* node = position->graph().create(kind);
  for (Value* input : inputs) node->add_input(input);
  node->location = location;
  node->insert_before(position);
  return node;
}

Value* GraphBuilder::value(Symbol kind, const Values& inputs, TypePtr type) const {
  return node(kind, inputs)->add_output(std::move(type));
}

Value* GraphBuilder::constant(IValue value, TypePtr type) const {
  Value* result = this->value(prim::constant, {}, type ? std::move(type) : value.type());
  if (!value.is_none()) result->node()->ival_(attr::value, std::move(value));
  return result;
}

Value* GraphBuilder::list(TypePtr element_type, const Values& items) const {
  return value(prim::list_construct, items, Type::list(std::move(element_type)));
}

Value* GraphBuilder::tuple(const Values& items) const {
  std::vector<TypePtr> types;
  for (const Value* item : items) types.push_back(unshaped(item->type()));
  return value(prim::tuple_construct, items, Type::tuple(std::move(types)));
}

Values GraphBuilder::unpack(Value* tuple) const {
  if (tuple->node()->is_a(prim::tuple_construct)) return tuple->node()->inputs();
  JitNode* unpacking = node(prim::tuple_unpack, {tuple});
  for (const TypePtr& part : tuple->type()->parts()) unpacking->add_output(part);
  return unpacking->outputs();
}

Value* GraphBuilder::cast(Value* value, const TypePtr& type) const {
  return same_type(*value->type(), *type) ? value : this->value(prim::unchecked_cast, {value}, type);
}

}  // namespace relight
