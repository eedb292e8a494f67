#include "runtime/keys/tracer.h"

#include <unordered_map>
#include <unordered_set>

#include "ir/match_schema.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/dispatch/thread_state.h"
#include "runtime/ops/functional.h"

namespace relight {

constexpr DispatchKeySet tracing{DispatchKey::Tracer};

/// Knows which value of a graph each tensor is. It serves this thread for as long as it lives.
class Tracer {
 public:
  explicit Tracer(const Block& block) : builder_(block) {}

  bool knows(const Tensor& tensor) const { return traced_.contains(tensor.identity()); }
  void bind(const IValue& result, Value* value);
  /// `is_shared` if the value may be written or viewed, which a constant must not be.
  Value* value_of(const IValue& argument, bool is_shared);
  IValue record(const Operator& op, DispatchKeySet keys, Args args);

 private:
  struct Traced {
    Tensor tensor;  ///< It is held so that its address stays unique.
    Value* value;
  };

  Value* value_of(const Tensor& tensor, bool is_shared);

  GraphBuilder builder_;
  std::unordered_map<const void*, Traced> traced_;
  std::unordered_set<std::shared_ptr<Storage>> computed_;
  ScopedValue<Tracer*> as_current_{ThreadState::current().tracer, this};
};

IValue Tracer::record(const Operator& op, DispatchKeySet keys, Args args) {
  Values inputs;
  for (const IValue& argument : args) inputs.push_back(value_of(argument, op.may_alias() || op.writes(args)));
  IValue results = op.redispatch(keys, args);

  JitNode* node = builder_.node(op.schema.name, inputs);
  node->set_schema(&op.schema);
  for (size_t i = 0; i < op.schema.results.size(); ++i) {
    const IValue& result = op.schema.results.size() == 1 ? results : results.items()[i];
    bind(result, node->add_output(unshaped(result.type())));
  }
  return results;
}

Value* Tracer::value_of(const IValue& argument, bool is_shared) {
  if (argument.is_tensor()) return value_of(argument.to_tensor(), is_shared);
  if (!argument.is(IValue::Kind::List) && !argument.is(IValue::Kind::Tuple)) return builder_.constant(argument);
  Values items;
  for (const IValue& item : argument.items()) items.push_back(value_of(item, is_shared));
  return argument.is(IValue::Kind::List) ? builder_.list(argument.to_list().element_type, items)
                                         : builder_.tuple(items);
}

Value* Tracer::value_of(const Tensor& tensor, bool is_shared) {
  auto found = traced_.find(tensor.identity());
  if (found == traced_.end()) {
    if (computed_.contains(tensor.storage())) {
      fail(ErrorKind::Usage,
           "the trace cannot follow a view {} that was taken without the dispatcher; call an operator instead, as in "
           "call<\"aten::select.int\">(x, 0, 1)",
           tensor);
    }
    Value* constant = builder_.constant(clone(tensor), Type::of(TypeKind::Tensor));
    found = traced_.try_emplace(tensor.identity(), tensor, constant).first;
  }
  Value* value = found->second.value;
  if (!is_shared || !constant_of(value)) return value;
  value = emit_call(builder_, Dispatcher::instance(), Symbol("aten::clone"), {{value}})->output();
  bind(tensor, value);
  return value;
}

void Tracer::bind(const IValue& result, Value* value) {
  if (result.is_tensor()) {
    traced_.insert_or_assign(result.identity(), Traced{result.to_tensor(), value});
    computed_.insert(result.to_tensor().storage());
  } else if (value->type()->may_contain(TypeKind::Tensor) &&
             (result.is(IValue::Kind::List) || result.is(IValue::Kind::Tuple))) {
    JitNode* unpacking = builder_.node(result.is(IValue::Kind::List) ? prim::list_unpack : prim::tuple_unpack, {value});
    for (const IValue& item : result.items()) bind(item, unpacking->add_output(unshaped(item.type())));
  }
}

std::shared_ptr<Graph> trace(const std::vector<Tensor>& inputs, const std::function<IValue()>& function) {
  auto graph = std::make_shared<Graph>();
  Tracer tracer(graph->block());
  for (const Tensor& input : inputs) {
    if (tracer.knows(input)) fail(ErrorKind::Usage, "a tensor is given twice as an input of a trace");
    tracer.bind(input, graph->block().add_input(Type::of(TypeKind::Tensor)));
  }
  const LocalKeys traced(LocalKeys::included() | tracing, LocalKeys::excluded() - tracing);
  const IValue result = function();
  const ExcludeKeys untraced(tracing);
  graph->block().add_output(tracer.value_of(result, true));
  return graph;
}

IValue trace_call(const Operator& op, DispatchKeySet keys, Args args) {
  const ExcludeKeys untraced(tracing);
  keys = keys.below(DispatchKey::Tracer);
  Tracer* const tracer = ThreadState::current().tracer;
  return tracer ? tracer->record(op, keys, args) : op.redispatch(keys, args);
}

}  // namespace relight
