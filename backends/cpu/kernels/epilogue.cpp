#include "backends/cpu/kernels/epilogue.h"

#include <numeric>

namespace relight::cpu {
namespace {

using namespace emit;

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
    for (const Size stride : std::span(access.strides.data(), access.strides.size() - 1))
      strides.push_back(kernel.variable(stride));
    strides.push_back(kernel.stride(access.strides.back()));
  }
}

void Epilogue::emit(std::span<const Val> outer, const Block& block) const {
  std::vector<Val> row_starts;
  Val row = 0;
  Val column = 0;
  const auto pointer_to = [&](size_t access) {
    return offset(row_starts[access], column * strides_[access].back(), size_of(form_.element_type(access)));
  };
  const auto loops_of = [&](const LoopForm::Source& source) {
    const bool is_uniform = source.kind == LoopForm::Source::Kind::Load && strides_[source.access].back().is(0);
    return is_uniform ? along_rows : along_rows | along_columns;
  };
  ElementEmitter elements(elements_, loops_of, 0, [&](const LoopForm::Source& source, DType dtype) {
    if (source.kind == LoopForm::Source::Kind::Contraction) {
      const Val results = offset(block.results, (row * block.result_stride) + column, size_of(dtype));
      if (is_complex(dtype)) return load({register_type(dtype), 2 * lanes_}, results);
      return convert(load({dtype == DType::Int ? Element::I32 : register_type(dtype), lanes_}, results),
                     register_type(dtype));
    }
    return load_elements(dtype, pointer_to(source.access), strides_[source.access].back(), lanes_, elements.mask());
  });
  const auto store_vector = [&](Val at, const Mask& mask) {
    column = at;
    elements.scoped(mask, [&] {
      const Val value = elements.value(form_.result);
      store_elements(form_.element_type(0), value, pointer_to(0), strides_[0].back(), lanes_, mask);
    });
  };

  elements.hoist(form_.result, along_rows);
  const Val columns = min(Val(sizes_.back()) - block.first_column, block.columns);
  loop(block.rows, [&](Val index) {
    row = index;
    std::vector<Val> indices(outer.begin(), outer.end());
    std::ranges::copy(unravel(block.first_row + row, std::span(sizes_).subspan(outer_rank_, row_rank_)),
                      std::back_inserter(indices));
    indices.push_back(block.first_column);
    for (size_t access = 0; access < operands_.size(); ++access) {
      const Val start = dot(indices, strides_[access]);
      row_starts.push_back(offset(KernelCode::operand_pointer(operands_[access]),
                                  access == 0 ? start + store_offset_ : start, size_of(form_.element_type(access))));
    }
    elements.hoist(form_.result, along_columns);
    vector_loop(0, columns, lanes_, has_whole_steps_, store_vector);
  });
}

}  // namespace relight::cpu
