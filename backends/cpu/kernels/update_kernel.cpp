#include "runtime/plan/update_kernel.h"

#include <algorithm>

#include "backends/codegen/element_code.h"
#include "backends/cpu/kernels/scatter_kernel.h"
#include "runtime/ops/indexing/update.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// An integer type as which elements move without a change of their bits.
DType bits_type(DType dtype) {
  switch (size_of(dtype)) {
    case sizeof(int8_t): return DType::Char;
    case sizeof(int16_t): return DType::Short;
    case sizeof(int32_t): return DType::Int;
    default: return DType::Long;
  }
}

class UpdateKernel final : public KernelCode {
 public:
  UpdateKernel(const JitNode& kernel, const UpdateNode& update, const Context& context)
      : KernelCode("update"),
        dtype_(structural(bits_type(update.self->type()->dtype()))),
        lanes_(structural(std::min(context.lanes(dtype_), context.lanes(DType::Float)))) {
    const Geometry& source = update.source->type()->geometry();
    // The slices come first, and the other dimensions follow the target's memory.
    const int64_t slice_rank = structural(update.starts != nullptr) ? 1 : 0;
    Dims order = identity_order(source.rank());
    std::sort(order.begin() + slice_rank, order.end(),
              [&](int64_t a, int64_t b) { return update.strides[a].hint() > update.strides[b].hint(); });
    order.erase(std::remove_if(order.begin() + slice_rank, order.end(),
                               [&](int64_t dim) { return is_same(source.sizes[dim], 1); }),
                order.end());
    for (const int64_t dim : order) sizes_.push_back(variable(source.sizes[dim]));
    has_rows_ = structural(std::ssize(order)) > slice_rank;

    const auto describe = [&](Value* value, const Dims& strides) {
      Memory memory{add_operand({value})};
      for (size_t i = 0; i < order.size(); ++i)
        memory.strides.push_back(i + 1 < order.size() ? variable(strides[order[i]]) : stride(strides[order[i]]));
      return memory;
    };
    target_ = describe(update.self, update.strides);
    source_ = describe(update.source, source.strides);
    saved_ = describe(saved_by(kernel), saved_by(kernel)->type()->geometry().strides);
    offset_ = variable(update.offset);
    if (update.starts)
      starts_ = {add_operand({update.starts}), {variable(update.starts->type()->geometry().strides[0])}};
    call().cycles = source.numel();
  }

 private:
  struct Memory {
    int operand = 0;
    std::vector<Extent> strides;
  };

  Val start_of(Val slice) const {
    return load(Element::I64, offset(operand_pointer(starts_->operand), slice * starts_->strides[0], sizeof(int64_t)));
  }

  Val pointer(const Memory& memory, std::span<const Val> indices) const {
    Val element = dot(indices, memory.strides);
    if (&memory == &target_) element = element + offset_ + (starts_ ? start_of(indices[0]) : Val(0));
    return offset(operand_pointer(memory.operand), element, size_of(dtype_));
  }

  /// Emits the loops over the dimensions that follow `indices`.
  void copy(const Memory& from, const Memory& to, const std::vector<Val>& indices = {}) const {
    if (indices.size() + (has_rows_ ? 1 : 0) < sizes_.size()) {
      loop(sizes_[indices.size()], [&](Val index) {
        std::vector<Val> inner = indices;
        inner.push_back(index);
        copy(from, to, inner);
      });
      return;
    }
    const Val from_row = pointer(from, indices);
    const Val to_row = pointer(to, indices);
    if (!has_rows_) return store_elements(dtype_, load_elements(dtype_, from_row, {}, 1, {}), to_row, {}, 1, {});
    vector_loop(0, sizes_.back(), lanes_, false, [&](Val column, const Mask& mask) {
      const auto at = [&](Val row, const Memory& memory) {
        return offset(row, column * memory.strides.back(), size_of(dtype_));
      };
      const Val elements = load_elements(dtype_, at(from_row, from), from.strides.back(), lanes_, mask);
      store_elements(dtype_, elements, at(to_row, to), to.strides.back(), lanes_, mask);
    });
  }

  void emit_tasks(Val begin, Val /*end*/) const override {
    const auto apply = [&] {
      if (starts_) loop(sizes_[0], [&](Val slice) { when(start_of(slice) < 0, leave_with_fault); });
      copy(target_, saved_);  // All is saved first, since slices may repeat.
      copy(source_, target_);
    };
    when(equal(begin, undoing_task), [&] { copy(saved_, target_); }, apply);
  }

  DType dtype_;
  int lanes_;
  std::vector<Extent> sizes_;
  bool has_rows_;  ///< Whether the lanes run along the last of those. Else it moves single elements.
  Memory target_, source_, saved_;
  std::optional<Memory> starts_;
  Extent offset_;
};

}  // namespace

std::unique_ptr<KernelCode> make_update_kernel(const LoopForm& form, const Context& context) {
  if (!is_undoable(*form.kernel)) internal_error("an update has not been through update_in_place");
  return std::make_unique<UpdateKernel>(*form.kernel, form.contraction_as<UpdateNode>(), context);
}

}  // namespace relight::cpu
