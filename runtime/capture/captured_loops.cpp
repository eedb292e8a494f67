#include "runtime/capture/captured_loops.h"

#include <algorithm>

#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/functionalize.h"
#include "runtime/keys/vmap/vmap.h"

namespace relight {
namespace {

bool is_one_of(const Operator& op, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, op.schema.name.str()) > 0;
}

/// Whether it only adds to the end of its first argument.
bool extends_list(const Operator& op, Args inputs) {
  return is_one_of(op, {"aten::append", "aten::extend", "aten::add_"}) && inputs[0].is(IValue::Kind::List);
}

}  // namespace

bool CapturedLoops::may_roll(const Instruction& loop) const {
  // On a GPU, the launches of all trips of an unrolled loop become one CUDA graph. A tape needs each trip's values,
  // and a state that the samples of a vmap share may come to differ among them in any trip.
  return !loop.is_on_numbers && !unrolled_.contains(loop.node) && Modes::current().device.type != DeviceType::CUDA &&
         !Tape::current() && !Vmap::current();
}

Tensor CapturedLoops::add_run(const Instruction& loop, const Tensor& stack, const Tensors& aliases) {
  const Functionalizer& functionalizer = Functionalizer::current();
  const Tensor item = select(stack, 0, 0);
  Run run{loop.node, &functionalizer, Tensor::meta(item.dtype(), Geometry{item.sizes(), item.strides()}), stack};
  for (const Tensor& alias : aliases) run.aliases.emplace_back(alias, functionalizer.newest(alias));
  const void* const identity = run.placeholder.identity();
  return runs_.emplace(identity, std::move(run)).first->second.placeholder;
}

const CapturedLoops::Run* CapturedLoops::run_of(const IValue& item) const {
  const auto found = runs_.find(item.identity());
  return found == runs_.end() ? nullptr : &found->second;
}

void CapturedLoops::read(const IValue& value) {
  if ((runs_.empty() && !read_lists) || value.is_number()) return;
  for_each_value(value, [&](const IValue& part) {
    if (const Run* run = run_of(part)) throw MustUnroll(run->loop);
    if (read_lists && part.is(IValue::Kind::List)) read_lists->insert(part.identity());
  });
}

std::optional<IValue> CapturedLoops::intercept(const Instruction& instruction, Args inputs) {
  const Operator* const op = instruction.op;
  if ((runs_.empty() && !read_lists) || inputs.empty()) return std::nullopt;
  if (!op) {
    const bool unpacks_list = instruction.opcode == Instruction::Opcode::Unpack && inputs[0].is(IValue::Kind::List);
    if (unpacks_list) read(inputs[0]);
    return std::nullopt;
  }
  if (read_lists && is_one_of(*op, {"aten::__is__", "aten::__isnot__"}) &&
      std::ranges::all_of(inputs, &IValue::is_tensor))
    throw NeedsData("which tensors are the same differs from trip to trip");
  if (is_one_of(*op, {"aten::stack", "aten::cat", "aten::concat", "aten::concatenate"}) && inputs.size() == 2) {
    for (const IValue& item : inputs[0].items()) {
      const Run* const run = run_of(item);
      if (!run) continue;
      if (read_lists) read_lists->insert(inputs[0].identity());
      return join(*op, *run, inputs);
    }
  }
  for (const IValue& input : inputs.subspan(extends_list(*op, inputs) ? 1 : 0)) read(input);
  return std::nullopt;
}

Tensor CapturedLoops::join(const Operator& op, const Run& first, Args inputs) const {
  const Functionalizer& functionalizer = Functionalizer::current();
  Tensor shape;
  {
    const LocalKeys shapes_only({DispatchKey::Meta});
    shape = op.call(inputs).to_tensor();
  }
  if (!shape.is_contiguous()) throw MustUnroll(first.loop);

  const bool is_stack = is_one_of(op, {"aten::stack"});
  const int64_t dim = wrap_dim(inputs[1].to_int(), shape.dim());
  Tensors parts;
  for (const IValue& item : inputs[0].items()) {
    const Run* const run = run_of(item);
    if (!run) {
      parts.push_back(is_stack ? unsqueeze(item.to_tensor(), dim) : item.to_tensor());
      continue;
    }
    const auto is_changed = [&](const std::pair<Tensor, Tensor>& alias) {
      return functionalizer.newest(alias.first).storage() != alias.second.storage();
    };
    if (run->owner != &functionalizer || std::ranges::any_of(run->aliases, is_changed)) throw MustUnroll(run->loop);
    const Tensor moved = movedim(run->stack, 0, dim);
    // Copying it in any case leaves no guards on how its strides compare.
    const Tensor items = copy_as(moved, moved.dtype(), Geometry::contiguous(moved.sizes()).strides);
    parts.push_back(is_stack ? items : call<"aten::flatten.using_ints">(items, dim, dim + 1));
  }
  return packed(cat(parts, dim));
}

}  // namespace relight
