#include "runtime/capture/region_capture.h"

#include <algorithm>
#include <unordered_set>

#include "ir/support/limits.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/functionalize.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using StepKind = WriteBack::Step::Kind;

class RegionCapture {
 public:
  RegionCapture(const Code& code, const Snapshot& snapshot, Recording recording)
      : code_(code), references_(snapshot.references()), recording_(recording) {
    if (recording != Recording::None) tape_.emplace();
    for (WriteBack::Index index = 0; index < references_.size(); ++index) add_stand_in(index);
    for (WriteBack::Index index = 0; index < references_.size(); ++index) fill_stand_in(index);
  }
  RegionCapture(const RegionCapture&) = delete;
  RegionCapture& operator=(const RegionCapture&) = delete;
  ~RegionCapture() { Modes::current() = modes_before_; }

  std::variant<CapturedRegion, RegionEnd> run(const Region& region, const Frame& real) {
    Frame frame(code_, real.caller());
    CapturedExecution execution(frame, capture_);
    for (const Register input : region.inputs) frame.write(input, stand_in(real.read(input)));
    size_t position = 0;
    size_t first_recorded = 0;
    try {
      for (; position < region.instructions.size(); ++position) {
        if (tape_ && tape_->is_blank()) first_recorded = position;
        execution.execute(region.instructions[position]);
      }
      --position;  // Should a result be impossible to describe, the region is tried without its last instruction.
      for (const Register output : region.outputs)
        result_.write_back.results.emplace_back(output, describe(frame.read(output)));
      describe_effects();
      describe_writes();
    } catch (const Obstacle& obstacle) {
      return RegionEnd{position, {obstacle.reason, obstacle.node}};
    } catch (const NeedsData& stop) {
      return RegionEnd{position, {stop.reason, region.instructions[position].node}};
    }
    if (recording_ == Recording::Inner && (leaves_history_ || tape_->holds_gradients())) {
      return RegionEnd{first_recorded,
                       {"its gradient is taken after its region has ended, and a plan leaves no history",
                        region.instructions[first_recorded].node}};
    }
    result_.write_back.modes = Modes::current();
    result_.computes = capture_.size() > 0 || !result_.graph->outputs().empty();
    return std::move(result_);
  }

 private:
  void add_stand_in(WriteBack::Index index) {
    const IValue& real = references_[index];
    if (real.is_tensor()) {
      const Tensor tensor =
          capture_.bind(result_.graph->block().add_input(real.type())).with_quantizer(real.to_tensor().quantizer());
      tensor.set_requires_grad(real.to_tensor().requires_grad());
      functionalizer_.pin(tensor);
      input_of_storage_[tensor.storage().get()] = index;
      stand_ins_.emplace_back(tensor);
    } else {
      stand_ins_.push_back(container_like(real, {}));
    }
    index_of_real_[real.identity()] = index;
    described_[stand_ins_.back().identity()] = index;
  }

  void fill_stand_in(WriteBack::Index index) {
    const IValue& real = references_[index];
    const IValue& copy = stand_ins_[index];
    if (real.is(Kind::List)) {
      for (const IValue& item : real.items()) copy.to_list().items.push_back(stand_in(item));
    } else if (real.is(Kind::Dict)) {
      for (const auto& [key, value] : real.to_dict().entries()) copy.to_dict().set(stand_in(key), stand_in(value));
    } else if (real.is(Kind::Object)) {
      for (const size_t slot : Snapshot::touched_slots(code_.touched_slots, *real.to_object())) {
        copy.to_object()->slots[slot] = stand_in(real.to_object()->slots[slot]);
      }
    }
    parts_before_.push_back(real.is_tensor() ? std::vector<IValue>() : parts_of(copy));
  }

  IValue stand_in(const IValue& real) const {
    if (real.identity()) return stand_ins_[index_of_real_.at(real.identity())];
    if (!real.is(Kind::Tuple)) return real;
    std::vector<IValue> items;
    for (const IValue& item : real.items()) items.push_back(stand_in(item));
    return container_like(real, std::move(items));
  }

  WriteBack::Index describe(const IValue& value) {
    if (const auto known = described_.find(value.identity()); known != described_.end()) return known->second;
    WriteBack::Step step{StepKind::Constant, value};
    if (value.is_tensor()) {
      step = describe_tensor(value.to_tensor());
    } else if (value.identity() || value.is(Kind::Tuple)) {
      const Nested nested;
      step = {StepKind::Container, container_like(value, {}), describe_all(parts_of(value))};
    }
    const auto index = static_cast<WriteBack::Index>(references_.size() + result_.write_back.steps.size());
    result_.write_back.steps.push_back(std::move(step));
    if (value.identity()) described_[value.identity()] = index;
    return index;
  }

  std::vector<WriteBack::Index> describe_all(const std::vector<IValue>& values) {
    std::vector<WriteBack::Index> indices;
    std::ranges::transform(values, std::back_inserter(indices), [&](const IValue& value) { return describe(value); });
    return indices;
  }

  WriteBack::Step describe_tensor(const Tensor& tensor) {
    const Storage* storage = tensor.storage().get();
    if (storage->is_frozen) return {StepKind::Constant, tensor};
    note_history(tensor);
    const Tensor model = Tensor::meta(tensor.dtype(), tensor.geometry()).with_quantizer(tensor.quantizer());
    model.set_requires_grad(tensor.requires_grad());
    if (const auto input = input_of_storage_.find(storage); input != input_of_storage_.end()) {
      if (references_[input->second].to_tensor().dtype() != tensor.dtype()) throw NeedsData(viewed_as_another_type);
      if (tensor.lineage() != stand_ins_[input->second].to_tensor().lineage()) model.start_lineage();
      return {StepKind::ViewOfInput, model, {input->second}};
    }
    const auto [result, is_new] = result_of_storage_.try_emplace(storage, result_.graph->outputs().size());
    if (is_new) add_output(tensor);
    return {StepKind::ViewOfResult, model, {result->second}};
  }

  void note_history(const Tensor& tensor) { leaves_history_ |= tape_ && tape_->has_history(tensor); }

  void add_output(const Tensor& tensor) { result_.graph->block().add_output(functionalizer_.contents_of(tensor)); }

  void describe_effects() {
    for (WriteBack::Index index = 0; index < stand_ins_.size(); ++index) {
      if (stand_ins_[index].is_tensor()) {
        const Tensor& tensor = stand_ins_[index].to_tensor();
        note_history(tensor);
        if (tensor.requires_grad() != references_[index].to_tensor().requires_grad())
          result_.write_back.toggled.push_back(index);
        continue;
      }
      const std::vector<IValue> parts = parts_of(stand_ins_[index]);
      const std::vector<IValue>& before = parts_before_[index];
      if (std::ranges::equal(parts, before, identical)) continue;
      WriteBack::Effect effect{.container = index};
      for (size_t i = 0; i < parts.size(); ++i) {
        if (stand_ins_[index].is(Kind::Object)) {
          if (identical(parts[i], before[i])) continue;
          effect.slots.push_back(i);
        }
        effect.parts.push_back(describe(parts[i]));
      }
      result_.write_back.effects.push_back(std::move(effect));
    }
  }

  void describe_writes() {
    size_t input = 0;
    for (const IValue& value : stand_ins_) {
      if (!value.is_tensor()) continue;
      if (functionalizer_.is_written(value.to_tensor())) {
        add_output(value.to_tensor());
        result_.written.push_back(input);
      }
      ++input;
    }
  }

  const Code& code_;
  Args references_;
  Recording recording_;
  bool leaves_history_ = false;
  Modes modes_before_ = Modes::current();
  CapturedRegion result_{std::make_shared<Graph>()};
  Capture capture_{result_.graph->block()};
  Functionalizer functionalizer_{capture_};
  std::optional<Tape> tape_;
  std::vector<IValue> stand_ins_;
  std::vector<std::vector<IValue>> parts_before_;
  std::unordered_map<const void*, WriteBack::Index> index_of_real_;
  std::unordered_map<const void*, WriteBack::Index> described_;
  std::unordered_map<const Storage*, WriteBack::Index> input_of_storage_;
  std::unordered_map<const Storage*, WriteBack::Index> result_of_storage_;
};

}  // namespace

Region::Region(const Sequence& sequence, size_t begin, size_t end)
    : instructions(std::span(sequence.instructions).subspan(begin, end - begin)) {
  std::unordered_set<Register> seen;
  std::unordered_set<Register> released;
  for (const Instruction& instruction : instructions) {
    for (const Register id : instruction.reads) {
      if (seen.insert(id).second) inputs.push_back(id);
    }
    seen.insert(instruction.outputs.begin(), instruction.outputs.end());
    outputs.insert(outputs.end(), instruction.outputs.begin(), instruction.outputs.end());
    released.insert(instruction.releases.begin(), instruction.releases.end());
  }
  const auto is_released = [&](Register id) { return released.contains(id); };
  std::erase_if(outputs, is_released);
  std::ranges::copy_if(inputs, std::back_inserter(releases), is_released);
}

std::variant<CapturedRegion, RegionEnd> capture_region(const Region& region, const Frame& frame,
                                                       const Snapshot& snapshot, Recording recording) {
  return RegionCapture(frame.code(), snapshot, recording).run(region, frame);
}

}  // namespace relight
