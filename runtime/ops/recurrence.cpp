#include "runtime/ops/recurrence.h"

#include <algorithm>

namespace relight {
namespace {

RecurrenceCall recurrence_call(Args args) {
  return RecurrenceCall::of({operator_for(Primitive::Recurrence), args}).value();
}

Size count_of(const RecurrenceCall& loop) {
  check(!loop.sequences.empty(), "it needs a sequence");
  const Size count = loop.sequences[0].size(0);
  for (const Tensor& sequence : loop.sequences) check(sequence.size(0) == count, "the sequences differ in length");
  return count;
}

Tensors items_at(const RecurrenceCall& loop, int64_t position) {
  Tensors items;
  for (const Tensor& sequence : loop.sequences) items.push_back(select(sequence, 0, position));
  return items;
}

Tensors stacks_for(const RecurrenceCall& loop, Tensor (*make)(DType, const Dims&)) {
  Tensors stacks;
  for (const Tensor& part : loop.state) {
    Dims sizes = part.sizes();
    sizes.insert(sizes.begin(), count_of(loop));
    stacks.push_back(make(part.dtype(), sizes));
  }
  return stacks;
}

IValue recurrence_shapes(Args args) {
  const RecurrenceCall loop = recurrence_call(args);
  take_step(loop, items_at(loop, 0));
  return stacks_for(loop, Tensor::meta);
}

IValue recurrence_kernel(Args args) {
  RecurrenceCall loop = recurrence_call(args);
  const Tensors stacks = stacks_for(loop, Tensor::empty);
  const int64_t count = count_of(loop);
  for (int64_t done = 0; done < count; ++done) {
    const int64_t position = loop.is_reversed ? count - 1 - done : done;
    loop.state = take_step(loop, items_at(loop, position));
    for (size_t i = 0; i < stacks.size(); ++i) copy_(select(stacks[i], 0, position), loop.state[i]);
  }
  return stacks;
}

const Family family("recurrence", [](Library& library) {
  library
      .opaque(
          "relight::recurrence(str step, Tensor[] sequences, Tensor[] state, Tensor[] parameters, bool is_reversed) -> "
          "Tensor[]",
          recurrence_shapes, recurrence_kernel)
      .is(Primitive::Recurrence);
});

}  // namespace

Tensors recur(const RecurrenceCall& loop) {
  Tensors state;
  std::ranges::transform(loop.state, std::back_inserter(state), contiguous);
  return call<"relight::recurrence", Tensors>(loop.step, loop.sequences, state, loop.parameters, loop.is_reversed);
}

Tensors take_step(const RecurrenceCall& loop, const Tensors& items) {
  const Operator& step = find_operator(loop.step.c_str());
  check(step.is(Primitive::RecurrenceStep), "{} is not the step of a recurrence", loop.step);
  const Tensors next = unbox<Tensors>(step.call(std::array<IValue, 3>{items, loop.state, loop.parameters}));
  const auto is_alike = [](const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.sizes() == b.sizes();
  };
  check(std::ranges::equal(next, loop.state, is_alike), "{} changes the sizes or the types of its state", loop.step);
  return next;
}

}  // namespace relight
