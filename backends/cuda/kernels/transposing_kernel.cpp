#include "backends/cuda/kernels/transposing_kernel.h"

#include <algorithm>
#include <bit>

namespace relight::cuda {
namespace {

using namespace emit;

constexpr int tile_bits = 10;
constexpr int tile_points = 1 << tile_bits;
/// With fewer columns, a warp that reads directly still gets a few neighbours of each.
constexpr int64_t fewest_columns = 8;
/// Each row is one slot longer than it need be, so that the elements of a column lie in different banks.
constexpr int64_t tile_slots = tile_points + (tile_points / fewest_columns);

/// The bits of a tile's side, up to those of a square one, that covers `size`.
int side_bits(int64_t size) { return std::min<int>(std::bit_width(static_cast<uint64_t>(size - 1)), tile_bits / 2); }

Dims in_tiles(Dims sizes, const Transposition& transposition) {
  sizes[transposition.dim] = ceil_div(sizes[transposition.dim], 1 << transposition.row_bits);
  sizes.back() = ceil_div(sizes.back(), tile_points >> transposition.row_bits);
  return sizes;
}

}  // namespace

std::optional<Transposition> Transposition::of(const Geometry& read) {
  const int64_t dim = std::ranges::find(read.strides, 1) - read.strides.begin();
  if (dim >= read.rank() - 1 || read.strides.back() <= 1 || read.sizes.back() < fewest_columns) return std::nullopt;
  const int64_t rows = read.sizes[dim];
  const int64_t columns = read.sizes.back();
  const Transposition transposition{dim, rows < columns ? side_bits(rows) : tile_bits - side_bits(columns)};
  const bool fills_a_quarter = 4 * read.numel() >= numel(in_tiles(read.sizes, transposition)) * tile_points;
  return rows > 1 && fills_a_quarter ? std::optional(transposition) : std::nullopt;
}

/// The tile of one block, and the shared memory that holds it.
class TransposingKernel::Tile {
 public:
  Tile(const TransposingKernel& kernel, Val number)
      : kernel_(kernel), column_bits_(Val(tile_bits) - kernel.row_bits_), corner_(kernel.tiles_.unravel(number)) {
    corner_[kernel.dim_] = corner_[kernel.dim_] << kernel.row_bits_;
    corner_.back() = corner_.back() << column_bits_;
  }

  /// All loads come before the first store, so that they are under way together.
  void fill(Val thread) {
    std::vector<std::pair<Val, std::vector<Val>>> loaded;
    for (int first = 0; first < tile_points; first += block_threads) {
      const auto [column, row] = divide(thread + first, kernel_.row_bits_);
      std::vector<Val> indices = indices_of(row, column);
      indices[kernel_.dim_] = min(indices[kernel_.dim_], Val(kernel_.rows_) - 1);
      indices.back() = min(indices.back(), Val(kernel_.columns_) - 1);
      loaded.emplace_back(slot_of(row, column), kernel_.read(indices));
    }
    for (const Val value : loaded[0].second)
      planes_.push_back({value.shape(), shared_memory(tile_slots * value.shape().element_bytes())});
    for (const auto& [slot, values] : loaded) {
      for (size_t i = 0; i < values.size(); ++i) store(values[i], planes_[i].pointer(slot));
    }
  }

  void drain(Val thread) const {
    loop(thread, tile_points, block_threads, [&](Val point) {
      const auto [row, column] = divide(point, column_bits_);
      const std::vector<Val> indices = indices_of(row, column);
      const Val slot = slot_of(row, column);
      when((indices[kernel_.dim_] < kernel_.rows_) & (indices.back() < kernel_.columns_), [&] {
        std::vector<Val> staged;
        for (const Plane& plane : planes_) staged.push_back(load(plane.shape, plane.pointer(slot)));
        kernel_.write(indices, staged);
      });
    });
  }

 private:
  /// The memory for one value of each point.
  struct Plane {
    Val pointer(Val slot) const { return offset(memory, slot, shape.element_bytes()); }

    Shape shape;
    Val memory;
  };

  /// The quotient and the remainder by two to the power of `bits`.
  static std::pair<Val, Val> divide(Val number, Val bits) { return {number >> bits, number & ((Val(1) << bits) - 1)}; }

  Val slot_of(Val row, Val column) const { return (row << column_bits_) + row + column; }

  std::vector<Val> indices_of(Val row, Val column) const {
    std::vector<Val> indices = corner_;
    indices[kernel_.dim_] = indices[kernel_.dim_] + row;
    indices.back() = indices.back() + column;
    return indices;
  }

  const TransposingKernel& kernel_;
  Val column_bits_;
  std::vector<Val> corner_;
  std::vector<Plane> planes_;
};

TransposingKernel::TransposingKernel(std::string kind, const Dims& sizes, const Transposition& transposition)
    : Kernel(std::move(kind)),
      dim_(structural(transposition.dim)),
      row_bits_(variable(transposition.row_bits)),
      rows_(variable(sizes[dim_])),
      columns_(variable(sizes.back())),
      tiles_(in_tiles(sizes, transposition), *this) {
  set_tasks(numel(in_tiles(sizes, transposition)), block_threads);
}

void TransposingKernel::emit_task(Val task, Val member) const {
  Tile tile(*this, task);
  tile.fill(member);
  synchronize_block();
  tile.drain(member);
}

}  // namespace relight::cuda
