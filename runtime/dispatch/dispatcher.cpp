#include "runtime/dispatch/dispatcher.h"

#include <map>

#include "ir/graph/graph.h"
#include "runtime/dispatch/registry.h"

namespace relight {

const Dispatcher& Dispatcher::instance() {
  static const auto* const dispatcher = new Dispatcher;  // Never freed: other statics may need it to the end.
  return *dispatcher;
}

std::span<const FunctionSchema* const> Dispatcher::overloads(Symbol name) const {
  return Registry::instance().overloads(name);
}

std::vector<std::reference_wrapper<const Operator>> Dispatcher::operators() const {
  return Registry::instance().operators();
}

const Operator* Dispatcher::try_find(std::string_view full_name) const { return Registry::instance().find(full_name); }

const Operator& Dispatcher::find(std::string_view full_name) const {
  const Operator* op = try_find(full_name);
  if (!op) fail(ErrorKind::Unsupported, "there is no operator {}", full_name);
  return *op;
}

const Operator& Dispatcher::find(const FunctionSchema& schema) {
  if (!schema.op || &schema.op->schema != &schema) internal_error("the schema {} is not an operator's", schema);
  return *schema.op;
}

int64_t Dispatcher::generation() { return Registry::instance().generation(); }

const Operator* operator_of(const JitNode& node) { return node.schema() ? &Dispatcher::find(*node.schema()) : nullptr; }

Primitive primitive_of(const JitNode& node) {
  const Operator* op = operator_of(node);
  return op ? op->traits.primitive : Primitive::None;
}

const Operator& operator_for(Primitive primitive) {
  static const auto operators = [] {
    std::map<Primitive, const Operator*> all;
    for (const Operator& op : Dispatcher::instance().operators()) all.emplace(op.traits.primitive, &op);
    return all;
  }();
  return *operators.at(primitive);
}

}  // namespace relight
