#include "runtime/capture/loop_body.h"

#include <algorithm>

#include "ir/sizes/size_tape.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/ops/functional.h"

namespace relight {
namespace {

void require(bool condition) {
  if (!condition) throw NeedsData("the trips of the loop cannot share one body");
}

Size elements_under(const Tensor& tensor) { return tensor.storage()->bytes() / size_of(tensor.dtype()); }

/// `item`, and `count - 1` more that follow it at distances of `stride`.
Geometry repeated(Geometry item, Size count, Size stride) {
  item.sizes.insert(item.sizes.begin(), count);
  item.strides.insert(item.strides.begin(), stride);
  return item;
}

}  // namespace

LoopBody::LoopBody(Size count) : count_(count), graph_(graph_on(count.tape()->shared_from_this())) {}

LoopBody::Input& LoopBody::add_input(const Tensor& outer, Size stride) {
  require(!outer.is_quantized() && !outer.is_conj() && !outer.is_neg() && !outer.is_fake() && !outer.requires_grad());
  const TypePtr type = Type::tensor(outer.dtype(), Geometry{outer.sizes(), outer.strides()});
  const Tensor inner = capture_.bind(graph_->block().add_input(type));
  functionalizer_->pin(inner);
  return inputs_.emplace_back(outer, inner, stride);
}

Tensor LoopBody::add_parameter(const Tensor& outer) {
  return outer.storage()->is_frozen ? outer : add_input(outer, 0).inner;
}

LoopBody::Input& LoopBody::add_carried(const Tensor& outer) {
  Input& input = add_input(outer, 0);
  input.is_carried = true;
  return input;
}

Tensor LoopBody::add_item(const TripIndex::Item& item, bool is_target) {
  if (item.first.storage()->is_frozen) return add_input(item.first, item.stride).inner;
  const Input* const whole = input_under(item.first);
  require(whole && !whole->is_carried && is_same(whole->stride, 0) && whole->inner.dtype() == item.first.dtype());
  Geometry place = item.first.geometry();
  place.offset += whole->outer.offset();
  Input& input = add_input(whole->outer.view(place), item.stride);
  if (!is_target) return input.inner;
  require(!item.overlaps && whole->outer.geometry().is_dense());
  return input.draft = clone(input.inner);
}

const LoopBody::Input* LoopBody::input_under(const Tensor& inner) const {
  const auto found = std::ranges::find(inputs_, inner.storage(), [](const Input& in) { return in.inner.storage(); });
  return found == inputs_.end() ? nullptr : &*found;
}

bool LoopBody::is_fresh(const Tensor& inner) const {
  return !input_under(inner) && !inner.storage()->is_frozen && !inner.is_quantized() && !inner.is_conj() &&
         !inner.is_neg() && !inner.requires_grad() && assume_equal(elements_under(inner), inner.numel()) &&
         inner.geometry().is_dense();
}

size_t LoopBody::add_output(const Tensor& inner, bool is_stacked) {
  require(inner.numel() > 0);
  auto output = std::ranges::find(outputs_, inner.storage(), [](const Output& out) { return out.inner.storage(); });
  if (output == outputs_.end()) output = outputs_.insert(output, {inner});
  require(output->inner.dtype() == inner.dtype());
  output->is_stacked |= is_stacked;
  return output - outputs_.begin();
}

void LoopBody::add_written_outputs() {
  for (Input& input : inputs_) {
    require(!input.inner.requires_grad());
    if (input.draft.defined()) {
      outputs_[add_output(input.draft, true)].is_reversed = input.stride < 0;
    } else if (is_written(input.inner)) {
      require(!input.next && is_same(input.stride, 0) && input.inner.geometry().is_dense());
      input.next = add_output(input.inner, false);
    }
  }
}

void LoopBody::close() {
  add_written_outputs();
  for (const Output& output : outputs_) graph_->block().add_output(functionalizer_->contents_of(output.inner));
  require(!outputs_.empty() && !capture_.draws_random_numbers());

  for (const Input& input : inputs_) {
    const bool is_changed = input.draft.defined() || is_written(input.inner);
    if (is_changed) written_.push_back(&input);
    if (is_changed || graph_->inputs()[used_.size()]->has_uses()) {
      used_.push_back(&input);
    } else {
      graph_->block().param_node()->remove_output(used_.size());
    }
  }
  for (const Input* input : written_) {
    const auto shares_memory = [&](const Input* other) { return other->outer.storage() == input->outer.storage(); };
    require(!input->outer.storage()->is_frozen && std::ranges::count_if(used_, shares_memory) == 1);
  }
  functionalizer_.reset();
}

void LoopBody::record() {
  RecurrenceNode recurrence(graph_, count_);
  Values operands;
  for (const Input* input : used_) {
    operands.push_back(outer_.contents_of(input->outer));
    require(operands.back()->type()->dtype() == input->outer.dtype());
    recurrence.inputs.push_back(
        {{input->outer.offset(), input->stride}, input->next ? static_cast<int64_t>(*input->next) : -1});
  }
  JitNode& node = outer_.capture().add_node(prim::recurrence, operands);
  for (Output& output : outputs_) {
    const Size row = elements_under(output.inner);
    const Size stride = output.is_stacked ? row : Size(0);
    recurrence.outputs.push_back(output.is_reversed ? RecurrenceNode::Track{(count_ - 1) * row, -row}
                                                    : RecurrenceNode::Track{0, stride});
    const Geometry rows = Geometry::contiguous({output.is_stacked ? count_ : Size(2), row});
    output.outer = outer_.capture().bind(node.add_output(Type::tensor(output.inner.dtype(), rows)));
  }
  recurrence.describe(node);
  for (const Input* input : written_) write_back(*input);
}

void LoopBody::write_back(const Input& input) const {
  if (!input.draft.defined()) {
    copy_(input.outer, last(input.inner));
    return;
  }
  Geometry lowest = input.outer.geometry();
  const bool is_reversed = output_under(input.draft).is_reversed;
  if (is_reversed) lowest.offset += (count_ - 1) * input.stride;
  copy_(input.outer.view(repeated(lowest, count_, is_reversed ? -input.stride : input.stride)), stack(input.draft));
}

const LoopBody::Output& LoopBody::output_under(const Tensor& inner) const {
  return *std::ranges::find(outputs_, inner.storage(), [](const Output& out) { return out.inner.storage(); });
}

Tensor LoopBody::stack(const Tensor& inner) const {
  return output_under(inner).outer.view(repeated(inner.geometry(), count_, elements_under(inner)));
}

Tensor LoopBody::last(const Tensor& inner) const {
  const Output& output = output_under(inner);
  Geometry place = inner.geometry();
  if (output.is_stacked) place.offset += (count_ - 1) * elements_under(inner);
  return output.outer.view(place);
}

}  // namespace relight
