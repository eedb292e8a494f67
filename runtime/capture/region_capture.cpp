#include "runtime/capture/region_capture.h"

#include <algorithm>
#include <unordered_set>

#include "ir/sizes/size_tape.h"
#include "ir/support/limits.h"
#include "runtime/keys/autograd/tape.h"
#include "runtime/keys/functionalize.h"
#include "runtime/ops/pointwise/marked_views.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using StepKind = WriteBack::Step::Kind;

std::shared_ptr<Graph> graph_on(std::shared_ptr<SizeTape> size_tape) {
  auto graph = std::make_shared<Graph>();
  graph->size_tape = std::move(size_tape);
  return graph;
}

/// Takes the strides of a dense tensor to follow from its sizes, as they will in the calls to come.
void assume_dense(const Geometry& geometry) {
  const Geometry present = geometry.hint();
  if (!present.is_dense()) return;
  const Geometry dense = Geometry::dense(geometry.sizes, present.preferred_order());
  for (int64_t dim = 0; dim < geometry.rank(); ++dim) assume_equal(geometry.strides[dim], dense.strides[dim]);
}

/// Whether the first dimension has size 1, and the stride that a longer one would have. Larger batches may follow it.
bool is_batch_of_one(const Geometry& geometry) {
  return geometry.sizes[0] == 1 && geometry.is_dense() && geometry.strides[0] == geometry.numel();
}

class RegionCapture {
 public:
  RegionCapture(const RegionCall& call, std::shared_ptr<SizeTape> size_tape)
      : code_(call.frame.code()),
        references_(call.references),
        recording_(call.recording),
        result_{graph_on(std::move(size_tape))} {
    if (recording_ != Recording::None) tape_.emplace();
  }
  RegionCapture(const RegionCapture&) = delete;
  RegionCapture& operator=(const RegionCapture&) = delete;
  ~RegionCapture() { Modes::current() = modes_before_; }

  std::variant<CapturedRegion, RegionEnd> run(const RegionCall& call, CapturedLoops& loops) {
    const Region& region = call.region;
    Frame frame(code_, call.frame.caller());
    CapturedExecution execution(frame, capture_, loops);
    for (const Register input : region.inputs) frame.write(input, stand_in(call.frame.read(input)));
    size_t position = 0;
    size_t first_recorded = 0;
    try {
      for (; position < region.instructions.size(); ++position) {
        if (tape_ && tape_->is_blank()) first_recorded = position;
        execution.execute(region.instructions[position]);
      }
      --position;  // Should a result be impossible to describe, the region is tried without its last instruction.
      for (const Register output : region.outputs) loops.read(frame.read(output));
      for (const IValue& reference : stand_ins_) loops.read(reference);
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
    result_.write_back.has_updates = functionalizer_.has_updates();
    result_.computes = capture_.size() > 0 || !result_.graph->outputs().empty();
    return std::move(result_);
  }

 private:
  /// The next input of the tape, if there is one. Its inputs come in the order in which `stand_in` meets them.
  Size variable_for(int64_t value) {
    const SizeTape* tape = result_.graph->size_tape.get();
    const Size size = tape ? tape->input(next_size_++) : Size(value);
    if (size.hint() != value) internal_error("capture and its snapshot meet sizes in different orders");
    return size;
  }

  Geometry variables_for(const Geometry& real) {
    Geometry geometry;
    for (const Size size : real.sizes) {
      const Size variable = variable_for(size);
      const bool stays = geometry.sizes.empty() && is_batch_of_one(real) && variable > 0;
      geometry.sizes.push_back(stays ? variable : SizeTape::as_extent(variable));
    }
    for (const Size stride : real.strides) geometry.strides.push_back(SizeTape::as_extent(variable_for(stride)));
    return geometry;
  }

  Tensor tensor_for(const Tensor& real) {
    const Geometry geometry = variables_for(real.geometry());
    assume_dense(geometry);
    const Tensor tensor = capture_.bind(result_.graph->block().add_input(Type::tensor(real.dtype(), geometry)))
                              .with_quantizer(real.quantizer());
    tensor.set_requires_grad(real.requires_grad());
    functionalizer_.pin(tensor);
    if (modes_before_.device.type == DeviceType::CPU && real.is_on_host()) functionalizer_.allow_updates(tensor);
    input_of_storage_[tensor.storage().get()] = stand_ins_.size();
    return tensor;
  }

  void fill(const IValue& copy, const IValue& real) {
    if (real.is(Kind::List)) {
      for (const IValue& item : real.items()) copy.to_list().items.push_back(stand_in(item));
    } else if (real.is(Kind::Dict)) {
      for (const auto& [key, value] : real.to_dict().entries()) {
        const IValue own_key = stand_in(key);
        copy.to_dict().set(own_key, stand_in(value));
      }
    } else {
      for (const size_t slot : Snapshot::touched_slots(code_.touched_slots, *real.to_object()))
        copy.to_object()->slots[slot] = stand_in(real.to_object()->slots[slot]);
    }
  }

  /// It walks values as `Snapshot` does, so the stand-ins are numbered as its references are.
  IValue stand_in(const IValue& real) {
    if (Snapshot::may_vary(real)) return variable_for(real.to_int());
    if (real.is(Kind::Tuple)) {
      std::vector<IValue> items;
      for (const IValue& item : real.items()) items.push_back(stand_in(item));
      return container_like(real, std::move(items));
    }
    if (!real.identity()) return real;
    const auto [known, is_new] = index_of_real_.try_emplace(real.identity(), stand_ins_.size());
    const WriteBack::Index index = known->second;
    if (!is_new) return stand_ins_[index];

    const IValue copy = real.is_tensor() ? tensor_for(real.to_tensor()) : container_like(real, {});
    stand_ins_.push_back(copy);
    parts_before_.emplace_back();
    described_[copy.identity()] = index;
    if (real.is_tensor()) return copy;
    fill(copy, real);
    parts_before_[index] = parts_of(copy);
    return copy;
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
    const Tensor model =
        with_marks_of(tensor, Tensor::meta(tensor.dtype(), tensor.geometry())).with_quantizer(tensor.quantizer());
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
      if (functionalizer_.needs_write_back(value.to_tensor())) {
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
  size_t next_size_ = 0;
  CapturedRegion result_;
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

std::variant<CapturedRegion, RegionEnd> capture_region(const RegionCall& call, const std::shared_ptr<SizeTape>& tape) {
  return CapturedLoops::during([&](CapturedLoops& loops) { return RegionCapture(call, tape).run(call, loops); },
                               call.may_unroll);
}

}  // namespace relight
