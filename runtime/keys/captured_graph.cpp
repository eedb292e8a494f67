#include "runtime/keys/captured_graph.h"

#include <map>

#include "runtime/dispatch/operator.h"

namespace relight {

std::vector<IValue> captured_arguments(const JitNode& call, const std::function<Tensor(const Value&)>& tensor_for) {
  std::vector<IValue> arguments;
  arguments.reserve(call.inputs().size());
  for (const Value* input : call.inputs()) {
    if (input->type()->is_shaped()) {
      arguments.emplace_back(tensor_for(*input));
    } else if (const IValue* constant = constant_of(input)) {
      arguments.push_back(*constant);
    } else if (input->node()->is_a(prim::list_construct)) {
      arguments.push_back(IValue::list(input->type()->element(), captured_arguments(*input->node(), tensor_for)));
    } else {
      fail(ErrorKind::Usage,
           "{} is not part of a captured region: an input is neither a constant nor a tensor with sizes", call.kind());
    }
  }
  return arguments;
}

std::vector<IValue> formula_arguments(const JitNode& call) {
  static const auto stand_ins = [] {
    std::map<std::pair<DType, bool>, Tensor> all;
    for (const DTypeInfo& type : all_dtypes()) {
      const DType dtype = type.dtype;
      for (const bool has_dims : {false, true}) all[{dtype, has_dims}] = Tensor::meta(dtype, Dims(has_dims ? 1 : 0, 1));
    }
    return all;
  }();
  return captured_arguments(call, [](const Value& value) {
    return stand_ins.at({value.type()->dtype(), value.type()->geometry().rank() > 0});
  });
}

Values captured_results(const JitNode& call) {
  const bool is_list = call.outputs().size() == 1 && call.output()->type()->is(TypeKind::List);
  if (!is_list) return call.outputs();
  return call.output()->has_uses() ? call.output()->uses()[0].user->outputs() : Values();
}

void for_each_result(const JitNode& call, const IValue& results,
                     const std::function<void(const Value&, const Tensor&)>& define) {
  const Values outputs = captured_results(call);
  size_t next = 0;
  for_each_tensor(as_args(results), [&](const Tensor& result) {
    if (next < outputs.size()) define(*outputs[next++], result);
  });
}

Geometry view_geometry(const JitNode& view) {
  Geometry geometry = view.output()->type()->geometry();
  geometry.offset = view.size(attr::offset);
  return geometry;
}

TypePtr with_sizes(const TypePtr& type, const SizeValues& values) {
  return type->is_shaped() ? Type::tensor(type->dtype(), type->geometry().with(values)) : type;
}

std::shared_ptr<Graph> with_sizes(const Graph& graph, const SizeValues& values) {
  auto plain = std::make_shared<Graph>();
  for (const Value* input : graph.inputs()) plain->block().add_input(with_sizes(input->type(), values));
  const auto fill_in = [&](JitNode* node) {
    for (Value* output : node->outputs()) output->set_type(with_sizes(output->type(), values));
    for (const auto& [name, attribute] : std::vector(node->attributes().begin(), node->attributes().end())) {
      if (const auto* value = std::get_if<IValue>(&attribute)) {
        node->ival_(name, value->with(values));
      } else if (const auto* body = std::get_if<std::shared_ptr<Graph>>(&attribute)) {
        node->g_(name, with_sizes(**body, values));
      }
    }
  };
  for (Value* output : splice_copy(graph.block(), plain->inputs(), plain->block().return_node(), fill_in))
    plain->block().add_output(output);
  return plain;
}

Tensor apply_view(const JitNode& view, const Tensor& base) {
  Geometry geometry = view_geometry(view);
  geometry.offset += base.offset();
  return base.view(std::move(geometry));
}

std::shared_ptr<Graph> graph_on(std::shared_ptr<SizeTape> size_tape) {
  auto graph = std::make_shared<Graph>();
  graph->size_tape = std::move(size_tape);
  return graph;
}

}  // namespace relight
