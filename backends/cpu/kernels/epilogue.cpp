#include "backends/cpu/kernels/epilogue.h"

#include <numeric>

#include "backends/cpu/kernels/index_runs.h"

namespace relight::cpu {
namespace {

using namespace emit;
using Source = LoopForm::Source;

constexpr ElementEmitter::Loops along_columns = 1;
constexpr ElementEmitter::Loops along_rows = 2;

/// Several vectors a step, if the columns allow. Their chains of dependent instructions then overlap.
int lanes_per_step(int lanes, Size columns, Size granule) {
  if (columns.is_variable()) return lanes;
  constexpr int most_vectors = 4;
  int step = lanes;
  while (step < most_vectors * lanes && std::gcd<int64_t, int64_t>(columns, granule) % (int64_t{2} * step) == 0)
    step *= 2;
  return step;
}

}  // namespace

Epilogue::Epilogue(LoopForm& form, int64_t outer_rank, int lanes, Size granule, KernelCode& kernel)
    : form_(form),
      outer_rank_(kernel.structural(outer_rank)),
      row_rank_(kernel.structural(form.merge(outer_rank, std::ssize(form.sizes) - 1))),
      elements_(form, kernel),
      cycles_(numel(form.sizes) / lanes * elements_.cost()),
      lanes_(kernel.structural(lanes_per_step(lanes, form.sizes.back(), granule))),
      has_whole_steps_(kernel.structural(is_same(form.sizes.back() % lanes_, 0))),
      store_offset_(kernel.variable(form.store_offset)) {
  for (const Size size : form.sizes) sizes_.push_back(kernel.variable(size));
  for (const LoopForm::Access& access : form.accesses) {
    operands_.push_back(kernel.add_operand({access.value}));
    std::vector<Extent>& strides = strides_.emplace_back();
    for (const Size stride : std::span(access.strides.data(), access.strides.size() - 2))
      strides.push_back(kernel.variable(stride));
    const Size row_stride = access.strides.end()[-2];
    const bool repeats = kernel.structural(operands_.size() > 1 && is_same(row_stride, 0));
    strides.push_back(repeats ? kernel.fixed(0) : kernel.variable(row_stride));
    strides.push_back(kernel.stride(access.strides.back()));
  }
}

/// The loops over a run of rows that lie evenly spaced in all operands. The one over the rows is the inner, so that
/// what belongs to a column, such as a bias, is loaded once.
class Epilogue::Emission {
 public:
  /// `indices` are those of the first element, whose result lies at `results`.
  Emission(const Epilogue& epilogue, std::span<const Val> indices, Val results, Val result_stride)
      : epilogue_(epilogue),
        form_(epilogue.form_),
        results_(results),
        result_stride_(result_stride),
        elements_(
            epilogue.elements_, [this](const Source& source) { return loops_of(source); }, 0,
            [this](const Source& source, DType dtype) { return emit_source(source, dtype); }) {
    for (size_t access = 0; access < epilogue.operands_.size(); ++access) {
      const Val start = dot(indices, epilogue.strides_[access]);
      starts_.push_back(offset(KernelCode::operand_pointer(epilogue.operands_[access]),
                               access == 0 ? start + epilogue.store_offset_ : start, bytes_of(access)));
    }
  }

  void emit(Val rows, Val columns) {
    elements_.hoist(form_.result, along_rows | along_columns);
    vector_loop(0, columns, epilogue_.lanes_, epilogue_.has_whole_steps_, [&](Val column, const Mask& mask) {
      column_ = column;
      elements_.scoped(mask, [&] {
        elements_.hoist(form_.result, along_rows);
        loop(rows, [&](Val row) {
          row_ = row;
          const Val value = elements_.value(form_.result);
          store_elements(form_.element_type(0), value, pointer_to(0), column_stride(0), epilogue_.lanes_, mask);
          row_ = 0;
        });
      });
    });
  }

 private:
  int64_t bytes_of(size_t access) const { return size_of(form_.element_type(access)); }
  Extent column_stride(size_t access) const { return epilogue_.strides_[access].back(); }
  Extent row_stride(size_t access) const { return epilogue_.strides_[access].end()[-2]; }

  ElementEmitter::Loops loops_of(const Source& source) const {
    if (source.kind == Source::Kind::Contraction) return along_rows | along_columns;
    return (row_stride(source.access).is(0) ? 0 : along_rows) |
           (column_stride(source.access).is(0) ? 0 : along_columns);
  }

  Val pointer_to(size_t access) const {
    const Val top = offset(starts_[access], column_ * column_stride(access), bytes_of(access));
    return offset(top, row_ * row_stride(access), bytes_of(access));
  }

  Val emit_source(const Source& source, DType dtype) const {
    const int lanes = epilogue_.lanes_;
    if (source.kind != Source::Kind::Contraction)
      return load_elements(dtype, pointer_to(source.access), column_stride(source.access), lanes, elements_.mask());
    const Val results = offset(offset(results_, column_, size_of(dtype)), row_ * result_stride_, size_of(dtype));
    if (dtype != DType::Int) return load({register_type(dtype), is_complex(dtype) ? 2 * lanes : lanes}, results);
    return convert(load({Element::I32, lanes}, results), register_type(dtype));
  }

  const Epilogue& epilogue_;
  const LoopForm& form_;
  Val results_, result_stride_;
  std::vector<Val> starts_;   ///< Where each access has the first element.
  Val row_ = 0, column_ = 0;  ///< They count from the first element.
  ElementEmitter elements_;
};

void Epilogue::emit(std::span<const Val> outer, const Block& block) const {
  const Val columns = min(Val(sizes_.back()) - block.first_column, block.columns);
  const int64_t result_bytes = size_of(form_.contraction->output()->type()->dtype());
  const Variable results(block.results);
  for_each_index_run(block.first_row, block.first_row + block.rows, std::span(sizes_).subspan(outer_rank_, row_rank_),
                     [&](std::vector<Val> indices, Val rows) {
                       indices.insert(indices.begin(), outer.begin(), outer.end());
                       indices.push_back(block.first_column);
                       Emission(*this, indices, results.get(), block.result_stride).emit(rows, columns);
                       results.set(offset(results.get(), rows * block.result_stride, result_bytes));
                     });
}

}  // namespace relight::cpu
