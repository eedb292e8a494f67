#include "backends/cpu/kernels/scatter_kernel.h"

#include "backends/codegen/element_code.h"
#include "runtime/ops/indexing/index_primitives.h"

namespace relight::cpu {
namespace {

using namespace emit;

ReductionKind reduction_for(Combine combine) {
  if (combine == Combine::Add) return ReductionKind::Sum;
  if (combine == Combine::Multiply) return ReductionKind::Product;
  return combine == Combine::Min ? ReductionKind::Min : ReductionKind::Max;
}

class ScatterKernel final : public KernelCode {
 public:
  ScatterKernel(const LoopForm& form, const CombineRowsNode& scatter, const Context& context)
      : KernelCode("scatter"),
        dtype_(structural(form.accesses[0].value->type()->dtype())),
        lanes_(structural(is_same(form.sizes[1], 1) ? 1 : context.lanes(dtype_))),
        wraps_(structural(scatter.wraps)),
        combine_(structural(scatter.combine)),
        result_(matrix(form.accesses[0].value)),
        start_(matrix(scatter.self)),
        source_(matrix(scatter.source)),
        index_(add_operand({scatter.index})),
        index_stride_(variable(scatter.index->type()->geometry().strides[0])),
        count_(variable(scatter.index->type()->geometry().sizes[0])),
        rows_(variable(form.sizes[0])),
        columns_(variable(form.sizes[1])),
        parts_(variable(context.threads())) {
    constexpr int64_t cycles_per_vector = 4;
    call().tasks = parts_.value();
    call().cycles = (count_.value() + rows_.value()) * ceil_div(columns_.value(), lanes_) * cycles_per_vector;
  }

 private:
  struct Matrix {
    int operand;
    Extent row_stride;
    Extent column_stride;
  };

  Matrix matrix(Value* value) {
    const Dims& strides = value->type()->geometry().strides;
    return {add_operand({value}), variable(strides[0]), stride(strides[1])};
  }

  Val pointer(const Matrix& matrix, Val row, Val column) const {
    return offset(operand_pointer(matrix.operand), (row * matrix.row_stride) + (column * matrix.column_stride),
                  size_of(dtype_));
  }

  Val read(const Matrix& matrix, Val row, Val column, const Mask& mask) const {
    return load_elements(dtype_, pointer(matrix, row, column), matrix.column_stride, lanes_, mask);
  }

  void write_row(Val row, const std::function<Val(Val, const Mask&)>& elements) const {
    vector_loop(0, columns_, lanes_, false, [&](Val column, const Mask& mask) {
      store_elements(dtype_, elements(column, mask), pointer(result_, row, column), result_.column_stride, lanes_,
                     mask);
    });
  }

  void emit_tasks(Val begin, Val end) const override {
    const Val first_row = begin * rows_ / parts_;
    const Val end_row = end * rows_ / parts_;
    loop(first_row, end_row, 1, [&](Val row) {
      write_row(row, [&](Val column, const Mask& mask) { return read(start_, row, column, mask); });
    });
    loop(count_, [&](Val i) {
      const CheckedIndex index(load(Element::I64, offset(operand_pointer(index_), i * index_stride_, sizeof(int64_t))),
                               rows_, wraps_);
      const Val row = index.position;
      report_fault(~index.is_valid);
      when(is_within(row - first_row, end_row - first_row), [&] {
        write_row(row, [&](Val column, const Mask& mask) {
          const Val incoming = read(source_, i, column, mask);
          if (combine_ == Combine::Replace) return incoming;
          return combine(reduction_for(combine_), read(result_, row, column, mask), incoming);
        });
      });
    });
  }

  DType dtype_;
  int lanes_;
  bool wraps_;
  Combine combine_;
  Matrix result_, start_, source_;
  int index_;
  Extent index_stride_, count_, rows_, columns_, parts_;
};

}  // namespace

std::unique_ptr<KernelCode> make_scatter_kernel(const LoopForm& form, const Context& context) {
  return std::make_unique<ScatterKernel>(form, form.contraction_as<CombineRowsNode>(), context);
}

}  // namespace relight::cpu
