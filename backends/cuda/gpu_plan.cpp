#include "backends/cuda/gpu_plan.h"

#include <ranges>

#include "backends/cuda/driver/arenas.h"
#include "backends/cuda/driver/memory.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "ir/budget.h"
#include "runtime/plan/observer.h"

namespace relight::cuda {

/// One run of a plan. It undoes its updates of the inputs unless it gets to its end.
class GpuPlan::Call {
 public:
  Call(const GpuPlan& plan, Inputs inputs)
      : plan_(plan), gpu_(plan.gpu_), arena_(gpu_.arenas(), plan.model_), queue_(gpu_), inputs_(inputs) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  ~Call() {
    try {
      undo_updates();
    } catch (...) {  // NOLINT(bugprone-empty-catch): a GPU that refuses a launch has failed for good, and will say so.
    }
  }

  bool run(Results& results) {
    place_memories(results);
    for (position_ = 0; position_ < plan_.stages_.size(); ++position_) {
      checkpoint();
      if (!std::visit([&](const auto& stage) { return run_stage(stage); }, plan_.stages_[position_])) return false;
    }
    write_back();
    updates_.clear();
    return true;
  }

 private:
  Tensor on_gpu(const Tensor& input) const {
    const bool is_weight = input.is_on_host() && input.storage()->is_frozen;
    const Tensor found = is_weight ? gpu_.resident(input) : input;
    const bool is_usable =
        found.device() == gpu_.device() && reinterpret_cast<uintptr_t>(found.address()) % base_alignment == 0;
    return is_usable ? found : gpu_.copy_of(found);
  }

  /// The numbers of the inputs that steps update in place.
  std::span<const size_t> updated() const { return plan_.written().subspan(plan_.memory_.new_contents.size()); }

  void place_memories(Results& results) {
    Memory& memory = gpu_.memory();
    bases_ = {nullptr, arena_.take(*queue_, plan_.arena_bytes_)};
    for (const Tensor& constant : plan_.memory_.constants) memory.will_read(*queue_, constant.storage());
    for (const Tensor* input : inputs_) {
      const Tensor& held = held_inputs_.emplace_back(on_gpu(*input));
      memory.will_read(*queue_, held.storage());
      bases_.push_back(held.address());
    }
    for (const size_t input : updated()) memory.will_write(*queue_, held_inputs_[input].storage());
    for (const int64_t bytes : plan_.memory_.result_bytes)
      bases_.push_back(results.emplace_back(memory.allocate(*queue_, bytes))->address());
  }

  void note_update(const Stretch& stretch, const Stretch::Step& step) {
    if (step.undoing) updates_.emplace_back(&stretch, &*step.undoing);
  }

  void launch(const Stretch& stretch, const Stretch::Step& step) {
    const std::scoped_lock lock(gpu_.launch_mutex());
    stretch.enqueue(step, bases_, queue_->stream());
    note_update(stretch, step);
  }

  void launch_observed(const Stretch& stretch, const Stretch::Step& step, Observer& observer) {
    queue_->wait();
    observer.before_step();
    launch(stretch, step);
    queue_->wait();
    observer.after_step(step.summary);
  }

  void launch_each(const Stretch& stretch, Observer* observer) {
    for (const Stretch::Part& part : stretch.parts) {
      for (const Stretch::Step& step : part.steps)
        observer ? launch_observed(stretch, step, *observer) : launch(stretch, step);
      if (part.ends_checks) gpu_.driver().record_event(queue_->checks_event(), queue_->stream());
    }
  }

  bool run_stage(const std::shared_ptr<const Stretch>& stretch) {
    Observer* const observer = Observer::current();
    const bool may_replay = !observer && stretch->steps.size() > 1;
    if (may_replay && (*plan_.replays_)[*queue_][position_].launch(*queue_, stretch, bases_)) {
      for (const Stretch::Step& step : stretch->steps) note_update(*stretch, step);
    } else {
      launch_each(*stretch, observer);
    }
    return !stretch->can_fault() || !queue_->take_fault();
  }

  bool run_stage(const HostCall& call) const {
    Observer* const observer = Observer::current();
    if (observer) observer->before_step();
    if (observer) observer->on_host_call(*call.step.op);
    if (!call.step.run(bases_, {}, gpu_.device())) return false;
    if (observer) observer->after_step(call.summary);
    return true;
  }

  void write_back() const {
    for (size_t i = 0; i < plan_.memory_.new_contents.size(); ++i) {
      const Tensor& input = *inputs_[plan_.written()[i]];
      copy_elements(gpu_, input, Slot{input, plan_.memory_.new_contents[i]}.resolve(bases_, {}, gpu_.device()));
    }
    for (const size_t input : updated()) {
      if (held_inputs_[input].storage() != inputs_[input]->storage())
        copy_elements(gpu_, *inputs_[input], held_inputs_[input]);
    }
  }

  void undo_updates() const {
    for (const auto& [stretch, undoing] : std::views::reverse(updates_)) {
      const std::scoped_lock lock(gpu_.launch_mutex());
      stretch->enqueue(*undoing, bases_, queue_->stream());
    }
  }

  const GpuPlan& plan_;
  Gpu& gpu_;
  Arenas::Loan arena_;
  Queue::Lease queue_;
  Inputs inputs_;
  boost::container::small_vector<Tensor, 16> held_inputs_;
  Bases bases_;
  size_t position_ = 0;
  std::vector<std::pair<const Stretch*, const Stretch::PlacedLaunch*>> updates_;
};

bool GpuPlan::run(Inputs inputs, Results& results) const {
  return !has_overlap(inputs) && Call(*this, inputs).run(results);
}

}  // namespace relight::cuda
