#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/copy_kernel.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/loop_kernel.h"
#include "backends/cuda/threads/space.h"
#include "runtime/ops/indexing/index_primitives.h"

namespace relight::cuda {
namespace {

using namespace emit;

ReductionKind reduction_for(Combine combine) {
  switch (combine) {
    case Combine::Add: return ReductionKind::Sum;
    case Combine::Multiply: return ReductionKind::Product;
    case Combine::Min: return ReductionKind::Min;
    case Combine::Max: return ReductionKind::Max;
    default: internal_error("a GPU's scatter cannot replace");
  }
}

/// A thread takes one element of the source.
class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(const LoopForm& form, const CombineRowsNode& scatter)
      : Kernel("scatter"),
        result_(add_strided(operand_of(form, 0))),
        index_(add_strided(Operand::of(scatter.index))),
        source_(add_strided(Operand::of(scatter.source))),
        elements_(operands().back().geometry.sizes, *this),
        rows_(variable(form.sizes[0])),
        wraps_(structural(scatter.wraps)),
        reduction_(structural(reduction_for(scatter.combine))) {
    set_tasks(operands().back().geometry.numel(), 1);
  }

  bool can_fault() const override { return true; }

 private:
  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> indices = elements_.unravel(task);
    const CheckedIndex row(load(Element::I64, index_.pointer(std::span(indices).first(1))), rows_, wraps_);
    report_fault(~row.is_valid);
    when(row.is_valid, [&] {
      const Element element = register_type(result_.dtype);
      const Val value = load(element, source_.pointer(indices));
      const Val place = result_.pointer(std::array{row.position, indices[1]});
      if (reduction_ == ReductionKind::Sum) {
        atomic_add(value, place);
      } else {
        atomic_update(element, place, [&](Val so_far) { return combine(reduction_, so_far, value); });
      }
    });
  }

  Strided result_, index_, source_;
  Space elements_;
  Extent rows_;
  bool wraps_;
  ReductionKind reduction_;
};

}  // namespace

Launches launch_scatter(const LoopForm& form) {
  const auto scatter = form.contraction_as<CombineRowsNode>();
  Launches launches;
  launches.all.push_back(make_copy_kernel(operand_of(form, 0), Operand::of(scatter.self)));
  launches.all.push_back(std::make_unique<ScatterKernel>(form, scatter));
  return launches;
}

}  // namespace relight::cuda
