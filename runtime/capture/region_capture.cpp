#include "runtime/capture/region_capture.h"

#include <algorithm>
#include <deque>

#include "ir/sizes/size_tape.h"
#include "ir/support/limits.h"
#include "runtime/capture/value_copier.h"
#include "runtime/keys/captured_graph.h"
#include "runtime/keys/functionalize.h"
#include "runtime/keys/vmap/vmap.h"
#include "runtime/ops/pointwise/marked_views.h"

namespace relight {
namespace {

using Kind = IValue::Kind;
using StepKind = WriteBack::Step::Kind;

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
      : call_(call), result_{graph_on(std::move(size_tape))} {
    if (call.is_on_batch) vmap_.emplace();
    if (call.recording != Recording::None) tape_.emplace();
    if (call.continues_history) tape_->make_partial();
  }
  RegionCapture(const RegionCapture&) = delete;
  RegionCapture& operator=(const RegionCapture&) = delete;
  ~RegionCapture() { Modes::current() = modes_before_; }

  std::variant<CapturedRegion, RegionEnd> run(CapturedLoops& loops) {
    const Region& region = call_.region;
    Frame frame(call_.frame.code(), call_.frame.caller());
    CapturedExecution execution(frame, capture_, loops);
    const std::optional<SegmentQuery> query = enter(frame);
    size_t position = 0;
    // The first instructions that are recorded, and that a backward pass could not run again.
    size_t first_recorded = 0;
    size_t first_unrepeatable = 0;
    try {
      if (call_.recording == Recording::Segment || call_.continues_history)
        segment_.emplace(*tape_, inputs_, call_.origins);
      for (; position < region.instructions.size(); ++position) {
        if (tape_ && tape_->is_blank()) first_recorded = position;
        if (is_repeatable()) first_unrepeatable = position;
        execution.execute(region.instructions[position]);
      }
      --position;  // Should a result be impossible to describe, the region is tried without its last instruction.
      const std::vector<IValue> left = values_left(region, frame, entered_);
      for (const IValue& value : left) loops.read(value);
      if (call_.recording == Recording::Segment) segment_end_ = segment_->finish(left);
      if (query) {
        describe(segment_->answer(*query));
      } else {
        describe_outcome(frame);
      }
    } catch (const Obstacle& obstacle) {
      return RegionEnd{position, {obstacle.reason, obstacle.node}};
    } catch (const NeedsData& stop) {
      return RegionEnd{position, {stop.reason, region.instructions[position].node}};
    }
    const auto end_at = [&](size_t at, const char* reason) {
      return RegionEnd{at, {reason, region.instructions[at].node}};
    };
    if (call_.recording == Recording::Inner && (leaves_history_ || tape_->holds_gradients()))
      return end_at(first_recorded, "under a vmap, its gradient is taken in a later region");
    if (call_.recording == Recording::Segment && (leaves_history_ || tape_->holds_gradients()) && !is_repeatable())
      return end_at(first_unrepeatable, "a later region's gradient would have to run it a second time");
    result_.write_back.modes = Modes::current();
    result_.write_back.has_updates = functionalizer_.has_updates();
    result_.computes = capture_.size() > 0 || !result_.graph->outputs().empty();
    return std::move(result_);
  }

 private:
  bool is_repeatable() const { return !capture_.draws_random_numbers() && !(tape_ && tape_->was_asked()); }

  /// Puts stand-ins for the region's inputs in `frame`. Returns the call's query, with stand-ins for its seeds.
  std::optional<SegmentQuery> enter(Frame& frame) {
    ValueCopier copier(frame.code().touched_slots, [&](const IValue& real) {
      return real.is_tensor() ? IValue(tensor_for(real.to_tensor())) : IValue(variable_for(real.to_int()));
    });
    for (const Register input : call_.region.inputs) frame.write(input, copier.copy(call_.frame.read(input)));
    entered_ = copier.references();
    inputs_ = tensors_among(entered_);
    std::optional<SegmentQuery> query = call_.query ? std::optional(*call_.query) : std::nullopt;
    if (query) map_seeds(*query, [&](const Tensor& seed) { return copier.copy(seed).to_tensor(); });
    stand_ins_ = copier.references();
    for (WriteBack::Index index = 0; index < stand_ins_.size(); ++index) {
      const IValue& stand_in = stand_ins_[index];
      described_[stand_in.identity()] = index;
      parts_before_.push_back(stand_in.is_tensor() ? std::vector<IValue>() : parts_of(stand_in));
      if (!stand_in.is_tensor()) continue;
      input_of_storage_[stand_in.to_tensor().storage().get()] = index;
      functionalizer_.pin(stand_in.to_tensor());
    }
    return query;
  }

  /// The next input of the tape, if there is one. Its inputs come in the order in which `enter` meets them.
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
    Value* const input = result_.graph->block().add_input(Type::tensor(real.dtype(), geometry));
    const Tensor tensor = with_marks_of(real, capture_.bind(input)).with_quantizer(real.quantizer());
    tensor.set_requires_grad(real.requires_grad());
    const bool is_at_home =
        modes_before_.device.type == DeviceType::CPU ? real.is_on_host() : real.storage()->is_on_gpu();
    if (is_at_home && !call_.query) functionalizer_.allow_updates(tensor);
    return tensor;
  }

  void describe_outcome(const Frame& frame) {
    for (const Exit& exit : segment_end_.exits) describe_exit(exit);
    for (const Tensor& survivor : segment_end_.survivors) result_.write_back.survivors.push_back(describe(survivor));
    for (const Register output : call_.region.outputs)
      result_.write_back.results.emplace_back(output, describe(frame.read(output)));
    describe_effects();
    describe_writes();
  }

  /// An exit gets a lineage of its own, which the other tensors of its lineage inherit as views of it.
  void describe_exit(const Exit& exit) {
    const WriteBack::Index index = describe(exit.tensor);
    if (index >= stand_ins_.size()) result_.write_back.steps.back().model.to_tensor().start_lineage();
    exit_of_kin_[kin_of(exit.tensor)] = {exit.tensor, index};
    result_.write_back.exits.push_back({exit.kind, index, describe(exit.window), exit.parent});
    leaves_history_ = true;
  }

  WriteBack::Index describe(const IValue& value) {
    if (const auto known = described_.find(value.identity()); known != described_.end()) return known->second;
    WriteBack::Step step{StepKind::Constant, value};
    if (value.is_tensor()) {
      step = describe_any_tensor(value.to_tensor());
    } else if (value.identity() || value.is(Kind::Tuple)) {
      const Nested nested;
      step = {StepKind::Container, container_like(value, {}), describe_all(parts_of(value))};
    }
    const auto index = static_cast<WriteBack::Index>(stand_ins_.size() + result_.write_back.steps.size());
    result_.write_back.steps.push_back(std::move(step));
    if (value.identity()) described_[value.identity()] = index;
    return index;
  }

  std::vector<WriteBack::Index> describe_all(const std::vector<IValue>& values) {
    std::vector<WriteBack::Index> indices;
    std::ranges::transform(values, std::back_inserter(indices), [&](const IValue& value) { return describe(value); });
    return indices;
  }

  WriteBack::Step describe_any_tensor(const Tensor& tensor) {
    const Tensor newest = vmap_ ? vmap_->newest(tensor) : tensor;
    if (!newest.is_wrapper()) return describe_dense_tensor(tensor);
    note_history(tensor);
    newest.set_requires_grad(tensor.requires_grad());
    return {StepKind::Container, newest, describe_all(held_.emplace_back(parts_of(newest)))};
  }

  WriteBack::Step describe_dense_tensor(const Tensor& tensor) {
    const Storage* storage = tensor.storage().get();
    if (storage->is_frozen) return {StepKind::Constant, tensor};
    note_history(tensor);
    const Tensor model =
        with_marks_of(tensor, Tensor::meta(tensor.dtype(), tensor.geometry())).with_quantizer(tensor.quantizer());
    model.set_requires_grad(tensor.requires_grad());
    if (const auto exit = exit_of_kin_.find(kin_of(tensor)); exit != exit_of_kin_.end()) {
      const auto& [first, index] = exit->second;
      if (first.dtype() != tensor.dtype()) throw NeedsData(viewed_as_another_type);
      return {StepKind::ViewOfValue, model, {index}, tensor.offset() - first.offset()};
    }
    if (const auto input = input_of_storage_.find(storage); input != input_of_storage_.end()) {
      if (call_.references[input->second].to_tensor().dtype() != tensor.dtype())
        throw NeedsData(viewed_as_another_type);
      if (tensor.lineage() != stand_ins_[input->second].to_tensor().lineage()) model.start_lineage();
      return {StepKind::ViewOfValue, model, {input->second}, tensor.offset()};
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
        if (tensor.requires_grad() != call_.references[index].to_tensor().requires_grad())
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
      if (!value.is_dense_tensor()) continue;
      if (functionalizer_.needs_write_back(value.to_tensor())) {
        add_output(value.to_tensor());
        result_.written.push_back(input);
      }
      ++input;
    }
  }

  const RegionCall& call_;
  bool leaves_history_ = false;
  Modes modes_before_ = Modes::current();
  size_t next_size_ = 0;
  CapturedRegion result_;
  Capture capture_{result_.graph->block()};
  Functionalizer functionalizer_{capture_};
  std::optional<Vmap> vmap_;
  std::optional<Tape> tape_;
  std::optional<SegmentRun> segment_;
  SegmentEnd segment_end_;
  std::vector<IValue> stand_ins_;  ///< There is one for each of the call's references.
  std::vector<IValue> entered_;    ///< The same without any seeds.
  Tensors inputs_;                 ///< The tensors among those.
  std::map<Memory, std::pair<Tensor, WriteBack::Index>> exit_of_kin_;
  std::vector<std::vector<IValue>> parts_before_;
  std::deque<std::vector<IValue>> held_;  ///< The parts of wrappers are held so that their identities stay unique.
  std::unordered_map<const void*, WriteBack::Index> described_;
  std::unordered_map<const Storage*, WriteBack::Index> input_of_storage_;
  std::unordered_map<const Storage*, WriteBack::Index> result_of_storage_;
};

}  // namespace

std::variant<CapturedRegion, RegionEnd> capture_region(const RegionCall& call, const std::shared_ptr<SizeTape>& tape) {
  return CapturedLoops::during([&](CapturedLoops& loops) { return RegionCapture(call, tape).run(loops); },
                               call.may_unroll);
}

}  // namespace relight
