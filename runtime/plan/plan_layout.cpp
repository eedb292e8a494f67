#include "runtime/plan/plan_layout.h"

#include "ir/sizes/extents.h"
#include "runtime/plan/fused_kernel.h"

namespace relight {

int64_t aligned_end(int64_t end, int64_t offset, int64_t bytes) {
  return std::max(end, round_up(int64_t{bounded(offset + bytes)}, Storage::alignment));
}

Size extend_past(Size end, Size offset, Size bytes) { return computed<aligned_end>(end, offset, bytes); }

Size span_bytes(const Value& value) { return value.type()->geometry().span() * size_of(value.type()->dtype()); }

PlanLayout::PlanLayout(const Graph& graph, size_t staged) : places_(graph.value_count()) {
  for (const JitNode* node : graph.block().nodes()) {
    if (!node->has_attribute(attr::arena_offsets)) continue;
    for (const Value* output : node->outputs()) {
      const Size offset = node->sizes(attr::arena_offsets).at(output->index());
      if (offset.is_variable() || offset >= 0) place_in_arena(*output, offset);
    }
  }
  place_boundary(graph, staged);
  place_updates(graph);
}

void PlanLayout::place_in_arena(const Value& value, Size offset) {
  places_[value.id()] = {.kind = Place::Kind::Arena, .offset = offset};
  arena_bytes_ = extend_past(arena_bytes_, offset, span_bytes(value));
}

void PlanLayout::place_boundary(const Graph& graph, size_t staged) {
  for (const Value* input : graph.inputs()) places_[input->id()] = {Place::Kind::Input, input->index()};
  const Values& outputs = graph.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < outputs.size() - staged) {
      places_[outputs[i]->id()] = {Place::Kind::Result, i};
    } else {
      place_in_arena(*outputs[i], arena_bytes_);
    }
  }
}

/// A chain of updates in place lies where its last value does, if that is an output, and else where its first does.
void PlanLayout::place_updates(const Graph& graph) {
  for (const Value* output : graph.outputs()) {
    for (const Value* link = updated_by(*output->node()); link; link = updated_by(*link->node()))
      places_[link->id()] = places_[output->id()];
  }
  for (const JitNode* node : graph.block().nodes()) {
    if (const Value* updated = updated_by(*node)) places_[node->output()->id()] = place_of(*updated);
  }
}

PlanLayout::Place PlanLayout::place_of(const Value& value) const {
  const Placement placement = placement_of(const_cast<Value*>(&value));
  const IValue* constant = constant_of(placement.base);
  Place place = constant ? Place{.kind = Place::Kind::Constant, .constant = &constant->to_tensor()}
                         : places_[placement.base->id()];
  place.offset += placement.geometry.offset * size_of(value.type()->dtype());
  return place;
}

}  // namespace relight
