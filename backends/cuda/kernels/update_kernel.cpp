#include "backends/cuda/kernels/update_kernel.h"

#include <bit>

#include "backends/cuda/kernels/kernel.h"
#include "runtime/ops/indexing/update.h"
#include "runtime/plan/update_kernel.h"

namespace relight::cuda {
namespace {

using namespace emit;

enum class Direction : uint8_t { Do, Undo };

/// A thread takes one element of the source. Of the slices that go to one place, only the last does anything.
class UpdateKernel final : public Kernel {
 public:
  UpdateKernel(const UpdateNode& update, Value* saved, Direction direction)
      : Kernel("update"),
        direction_(structural(direction)),
        sizes_(variables(saved->type()->geometry().sizes)),
        target_(add_strided(
            Operand::of(update.self).viewed({saved->type()->geometry().sizes, update.strides, update.offset}))),
        saved_(add_strided(Operand::of(saved))) {
    if (direction == Direction::Do) source_ = add_strided(Operand::of(update.source));
    if (structural(update.starts != nullptr)) starts_ = add_strided(Operand::of(update.starts));
    set_tasks(saved->type()->geometry().numel(), 1);
  }

  bool can_fault() const override { return starts_ && direction_ == Direction::Do; }
  bool undoes() const override { return direction_ == Direction::Undo; }

 private:
  Val start_of(Val slice) const { return load(Element::I64, starts_->pointer(std::array{slice})); }

  Val is_last_at(Val start, Val slice) const {
    const Variable is_last(constant(Element::Bit, 1));
    loop(sizes_[0],
         [&](Val other) { is_last.set(is_last.get() & ~((other > slice) & equal(start_of(other), start))); });
    return is_last.get();
  }

  void move(std::span<const Val> indices, Val start) const {
    const int64_t width = size_of(target_.dtype);
    constexpr std::array words{Element::I8, Element::I16, Element::I32, Element::I64};
    const Element word = words[std::countr_zero(static_cast<uint64_t>(width))];
    const Val place = offset(target_.pointer(indices), start, width);
    if (source_) store(load(word, place), saved_.pointer(indices));
    store(load(word, source_.value_or(saved_).pointer(indices)), place);
  }

  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> indices = unravel(task, sizes_);
    if (!starts_) return move(indices, 0);
    const Val start = start_of(indices[0]);
    if (can_fault()) report_fault(start < 0);
    when(~(start < 0) & is_last_at(start, indices[0]), [&] { move(indices, start); });
  }

  Direction direction_;
  std::vector<Extent> sizes_;
  Strided target_, saved_;
  std::optional<Strided> source_, starts_;
};

}  // namespace

Launches launch_update(const LoopForm& form) {
  if (!is_undoable(*form.kernel)) internal_error("an update has not been through update_in_place");
  Launches launches;
  for (const Direction direction : {Direction::Do, Direction::Undo}) {
    launches.all.push_back(
        std::make_unique<UpdateKernel>(form.contraction_as<UpdateNode>(), saved_by(*form.kernel), direction));
  }
  return launches;
}

}  // namespace relight::cuda
