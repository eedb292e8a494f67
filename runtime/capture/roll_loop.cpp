#include "runtime/capture/roll_loop.h"

#include <algorithm>

#include "ir/support/limits.h"
#include "ir/values/parts.h"
#include "runtime/capture/loop_body.h"
#include "runtime/capture/write_back.h"
#include "runtime/interpreter/interpreter.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using Outcome = RolledLoop::Outcome;

/// Calls `map` on all that lies in `value` below its tuples, and returns the results in the same tuples.
IValue map_leaves(const IValue& value, const std::function<IValue(const IValue&)>& map) {
  if (!value.is(Kind::Tuple)) return map(value);
  const Nested nested;
  std::vector<IValue> items;
  for (const IValue& item : value.items()) items.push_back(map_leaves(item, map));
  return container_like(value, std::move(items));
}

std::vector<IValue> leaves_of(const IValue& value) {
  std::vector<IValue> leaves;
  map_leaves(value, [&](const IValue& leaf) { return leaves.emplace_back(leaf); });
  return leaves;
}

/// The lists, dicts, objects and wrappers without strides in `value`, in an order that is the same for a deep copy.
std::vector<IValue> containers_in(const IValue& value) {
  std::vector<IValue> containers;
  for_each_value(value, [&](const IValue& part) {
    if (part.is_tensor() ? !has_strides(part.to_tensor()) : part.identity() != nullptr) containers.push_back(part);
  });
  return containers;
}

/// Whether all that happens to the result of `view` is that one call writes it.
bool is_only_written(const JitNode& view) {
  const std::span<const Use> uses = view.output()->uses();
  const Operator* const op = uses.size() == 1 ? operator_of(*uses[0].user) : nullptr;
  return op && uses[0].user->owner() == view.owner() && op->may_write(uses[0].index) &&
         std::ranges::none_of(uses[0].user->outputs(), &Value::has_uses);
}

bool has_same_form(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && std::ranges::equal(a.sizes(), b.sizes(), assume_equal) &&
         std::ranges::equal(a.strides(), b.strides(), assume_equal);
}

class LoopRoller {
 public:
  LoopRoller(const RemainingTrips& trips, CapturedLoops& loops)
      : trips_(trips),
        loops_(loops),
        code_(trips.loop.blocks[0]),
        frame_(trips.frame.code(), trips.frame.caller()),
        body_(trips.end - trips.first) {}
  LoopRoller(const LoopRoller&) = delete;
  LoopRoller& operator=(const LoopRoller&) = delete;
  ~LoopRoller() { Modes::current() = modes_; }

  /// Captures the body. Throws `NeedsData` or an `Error` where it refuses.
  Outcome capture() {
    const ScopedValue<std::unordered_set<const void*>*> as_innermost(loops_.read_lists, &read_lists_);
    enter();
    if (!run_trip() || !(Modes::current() == modes_)) return Outcome::Refused;
    if (const Outcome outcome = tie_carried(); outcome != Outcome::Rolled) return outcome;
    if (!find_appends()) return Outcome::Refused;
    body_.close();
    return Outcome::Rolled;
  }

  std::vector<IValue> finish() {
    body_.record();
    std::vector<IValue> leaves = leaves_of(carried_);
    for (const auto& [position, input] : carried_tensors_) {
      const Tensor& next = next_[position].to_tensor();
      if (next.identity() != input->inner.identity())
        leaves[position] = copy_as(body_.last(next), next.dtype(), next.strides());
    }
    for (Append& append : appends_) {
      for (const auto& [position, input] : carried_tensors_) {
        if (next_[position].to_tensor().storage() == append.item.storage())
          append.aliases.push_back(leaves[position].to_tensor());
      }
      append.list.to_list().items.emplace_back(loops_.add_run(trips_.loop, body_.stack(append.item), append.aliases));
    }
    auto leaf = leaves.begin();
    return map_leaves(carried_, [&](const IValue& /*first*/) { return *leaf++; }).items();
  }

 private:
  /// A list, dict or object around the loop, and the copy that the body gets.
  struct Container {
    IValue outer;
    IValue inner;
    std::vector<IValue> parts;  ///< Those of the copy, before the trip.
  };
  /// A tensor that each trip appends to a list around the loop.
  struct Append {
    IValue list;
    Tensor item;
    Tensors aliases;
  };

  /// Fills the frame with stand-ins.
  void enter() {
    std::vector<IValue> shared;
    for (const Register id : trips_.loop.reads) shared.push_back(trips_.frame.read(id));
    for (const IValue& leaf : leaves_of(carried_)) shared.push_back(leaf.is_dense_tensor() ? IValue() : leaf);
    const IValue outer = IValue::tuple(std::move(shared));
    const IValue inner = deep_copy(outer, [&](const Tensor& tensor) {
      return loops_.is_placeholder(tensor) ? tensor : body_.add_parameter(tensor);
    });
    const std::vector<IValue> originals = containers_in(outer);
    for (const IValue& copy : containers_in(inner))
      containers_.push_back({originals[containers_.size()], copy, parts_of(copy)});

    auto copy = inner.items().begin();
    for (const Register id : trips_.loop.reads) frame_.write(id, *copy++);
    const IValue carried = map_leaves(carried_, [&](const IValue& leaf) {
      const IValue& other = *copy++;
      if (!leaf.is_dense_tensor()) return first_.emplace_back(other);
      LoopBody::Input& input = body_.add_carried(leaf.to_tensor());
      carried_tensors_.emplace_back(first_.size(), &input);
      return first_.emplace_back(input.inner);
    });
    for (size_t i = 1; i < code_.inputs.size(); ++i) frame_.write(code_.inputs[i], carried.items()[i - 1]);
  }

  /// Returns false if the trip's number is put to a use that `index` cannot follow.
  bool run(const Sequence& sequence, TripIndex& index, CapturedExecution& execution) {
    check_stack();
    for (const Instruction& instruction : sequence.instructions) {
      if (!index.moves(instruction.reads)) {
        execution.execute(instruction);
      } else if (instruction.opcode == Instruction::Opcode::If) {
        const Sequence& branch = instruction.blocks[frame_.read(instruction.inputs[0]).to_bool() ? 0 : 1];
        if (!run(branch, index, execution)) return false;
        for (size_t i = 0; i < branch.outputs.size(); ++i)
          frame_.write(instruction.outputs[i], frame_.read(branch.outputs[i]));
      } else if (!index.follow(instruction, frame_)) {
        const std::optional<TripIndex::Item> item = index.item_of(instruction, frame_);
        if (!item) return false;
        frame_.write(instruction.outputs[0], body_.add_item(*item, is_only_written(*instruction.node)));
      }
    }
    return !index.moves(sequence.outputs);
  }

  bool run_trip() {
    TripIndex index(code_.inputs[0], trips_.first, trips_.end - trips_.first);
    CapturedExecution execution(frame_, body_.capture(), loops_);
    if (!run(code_, index, execution) || !frame_.read(code_.outputs[0]).to_bool()) return false;
    for (size_t i = 1; i < code_.outputs.size(); ++i)
      std::ranges::copy(leaves_of(frame_.read(code_.outputs[i])), std::back_inserter(next_));
    return true;
  }

  /// Makes each tensor that the trip hands on take the place of the one that it got.
  Outcome tie_carried() {
    const auto is_settled = [](const IValue& first, const IValue& next) {
      return first.is_dense_tensor() ? next.is_dense_tensor() && has_same_form(first.to_tensor(), next.to_tensor())
                                     : identical(first, next);
    };
    if (!std::ranges::equal(first_, next_, is_settled)) return Outcome::Unsettled;
    std::unordered_set<size_t> outputs;
    for (const auto& [position, input] : carried_tensors_) {
      const Tensor& next = next_[position].to_tensor();
      if (next.identity() == input->inner.identity()) continue;
      if (!body_.is_fresh(next)) return Outcome::Refused;
      input->next = body_.add_output(next, false);
      if (!outputs.insert(*input->next).second) return Outcome::Refused;
    }
    return Outcome::Rolled;
  }

  /// Returns false if the trip has changed a container in any other way.
  bool find_appends() {
    for (const auto& [outer, inner, before] : containers_) {
      const std::vector<IValue> after = parts_of(inner);
      if (std::ranges::equal(before, after, identical)) continue;
      const bool is_append = inner.is(Kind::List) && !read_lists_.contains(inner.identity()) &&
                             after.size() == before.size() + 1 && after.back().is_dense_tensor();
      if (!is_append) return false;
      Append& append = appends_.emplace_back(outer, after.back().to_tensor());
      if (const LoopBody::Input* input = body_.input_under(append.item)) {
        if (body_.is_written(append.item)) return false;
        append.aliases.push_back(input->outer);
      }
      if (!body_.is_fresh(append.item)) {
        if (is_channels_last(append.item) || is_handed_on(append.item)) return false;
        append.item = copy_as(append.item, append.item.dtype(), Geometry::contiguous(append.item.sizes()).strides);
        if (!body_.is_fresh(append.item)) return false;
      }
      body_.add_output(append.item, true);
    }
    return true;
  }

  bool is_handed_on(const Tensor& inner) const {
    return std::ranges::any_of(
        next_, [&](const IValue& next) { return next.is_tensor() && next.to_tensor().storage() == inner.storage(); });
  }

  const RemainingTrips& trips_;
  CapturedLoops& loops_;
  const Sequence& code_;
  Modes modes_ = Modes::current();
  IValue carried_ = IValue::tuple({trips_.carried.begin(), trips_.carried.end()});
  Frame frame_;
  LoopBody body_;
  std::unordered_set<const void*> read_lists_;
  std::vector<Container> containers_;
  /// The leaves of what the body gets, and of what it hands on.
  std::vector<IValue> first_, next_;
  /// The position of each tensor among those leaves, and its input.
  std::vector<std::pair<size_t, LoopBody::Input*>> carried_tensors_;
  std::vector<Append> appends_;
};

}  // namespace

RolledLoop roll_loop(const RemainingTrips& trips, CapturedLoops& loops) {
  if (loops.read_lists) {  // To a body around this loop, which sees only copies of them.
    for (const Register id : trips.loop.reads) {
      for (const IValue& container : containers_in(trips.frame.read(id)))
        loops.read_lists->insert(container.identity());
    }
  }
  LoopRoller roller(trips, loops);
  try {
    if (const Outcome outcome = roller.capture(); outcome != Outcome::Rolled) return {outcome};
  } catch (const Error&) {
    return {Outcome::Refused};  // If the model raises, it does so again when the loop is unrolled.
  } catch (const NeedsData&) {
    return {Outcome::Refused};
  }
  return {Outcome::Rolled, roller.finish()};
}

}  // namespace relight
