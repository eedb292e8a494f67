#include "runtime/plan/plan_builder.h"

#include "runtime/dispatch/dispatcher.h"
#include "runtime/keys/captured_graph.h"

namespace relight {

PlanBuilder::PlanBuilder(const Graph& graph, size_t written, PlanMemory& memory, Placer place)
    : graph_(graph), layout_(graph, written), memory_(memory), place_(std::move(place)) {
  for (const Value* output : graph.outputs()) {
    if (memory.result_bytes.size() + written < graph.outputs().size()) {
      memory.result_bytes.push_back(span_bytes(*output));
    } else {
      memory.new_contents.push_back(address_of(*output));
    }
  }
}

Address PlanBuilder::hold(const Tensor& tensor) {
  const Tensor& held = memory_.constants.emplace_back(tensor);
  if (!held.storage()->is_frozen) memory_.own_bytes += held.storage()->bytes();
  return {Address::absolute, reinterpret_cast<intptr_t>(held.address())};
}

Address PlanBuilder::address_of(const Value& value) {
  using Kind = PlanLayout::Place::Kind;
  const PlanLayout::Place place = layout_.place_of(value);
  if (place.kind == Kind::Arena) return {Address::arena, place.offset};
  if (place.kind == Kind::Constant) {
    const auto [known, is_new] = constants_.try_emplace(place.constant);
    if (is_new) known->second = hold(place_(*place.constant));
    return {Address::absolute, known->second.offset + place.offset};
  }
  const size_t first = Address::first_input + (place.kind == Kind::Result ? graph_.inputs().size() : 0);
  return {static_cast<uint32_t>(first + place.index), place.offset};
}

Slot PlanBuilder::slot_of(const Value& value) { return {meta_tensor(value), address_of(value)}; }

DispatchStep PlanBuilder::dispatch_step(const JitNode& call) {
  DispatchStep step{.op = operator_of(call)};
  step.arguments =
      captured_arguments(call, [&](const Value& input) { return step.inputs.emplace_back(slot_of(input)).shape; });
  for (const Value* result : captured_results(call)) step.outputs.push_back(slot_of(*result));
  return step;
}

}  // namespace relight
