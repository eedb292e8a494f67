#include "backends/cuda/kernels/attention/staging.h"

#include <bit>

namespace relight::cuda {

using namespace emit;

Val RowLayout::read_chunk(Val row, Val column, Val is_wanted) const {
  const int64_t bytes = size_of(dtype);
  if (has_whole_chunks) {  // A read that has no branch around it can overlap with the next.
    const Val is_inside = column < width;
    const Val chunk = load({Element::I32, 4}, offset(row, select(is_inside, column, 0), bytes));
    return select(is_wanted & is_inside, chunk, 0);
  }
  const Shape shape(bytes == 2 ? Element::I16 : Element::I32, static_cast<int>(chunk_bytes / bytes));
  const Val columns = column + iota(Element::I64, shape.lanes);
  const Val is_inside = columns < width;
  const Val elements = load(shape, offset(row, select(is_inside, columns, 0) * stride, bytes));
  return recut(select(is_wanted & is_inside, elements, 0), Element::I32);
}

Val floats_in(Val chunk, DType dtype) {
  if (dtype == DType::Half) return convert(recut(chunk, Element::F16), Element::F32);
  return bit_cast(dtype == DType::Float ? chunk : zero_extend(recut(chunk, Element::I16), Element::I32) << 16,
                  Element::F32);
}

Tile::Tile(const Tiling& tiling, TileLayout layout, const Source& source)
    : tiling_(tiling),
      layout_(layout),
      source_(source),
      memory_(shared_memory(tiling.keys * layout.pitch)),
      copies_in_background_(tiling.is_ampere && source.rows.has_whole_chunks) {}

void Tile::start_filling(Val thread, Val first, Val end) const {
  const int64_t bytes = size_of(layout_.dtype);
  const int64_t chunk = chunk_bytes / bytes;
  // Neighbouring threads take neighbouring chunks, a whole cache line of them if the rows allow.
  const unsigned threads_per_row = layout_.row_bytes % (2 * step_bytes) == 0 ? 2 * quad_size : quad_size;
  const Val own_column = (thread & (threads_per_row - 1)) * chunk;
  loop(thread >> std::countr_zero(threads_per_row), tiling_.keys, tiling_.threads() / threads_per_row, [&](Val index) {
    const Val exists = first + index < end;
    const Val row = offset(source_.start, select(exists, first + index, first) * source_.row_stride, bytes);
    for (int64_t step = 0; step < layout_.row_bytes / bytes; step += threads_per_row * chunk) {
      const Val to = pointer(index, own_column + step);
      const Val column = source_.first_column + own_column + step;
      if (copies_in_background_) {
        const Val is_inside = column < source_.rows.width;
        start_copy(to, offset(row, select(is_inside, column, 0), bytes), exists & is_inside);
      } else {
        store(source_.rows.read_chunk(row, column, exists), to);
      }
    }
  });
}

void Tile::finish_filling() const {
  if (copies_in_background_) finish_copies();
  synchronize_block();
}

Val Tile::pointer(Val row, Val column) const {
  return offset(offset(memory_, row, layout_.pitch), column, size_of(layout_.dtype));
}

}  // namespace relight::cuda
