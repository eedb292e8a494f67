#include "backends/cpu/kernels/packing.h"

#include <array>

#include "backends/cpu/kernels/sharing/weight_sharing.h"
#include "backends/cpu/kernels/words.h"
#include "runtime/ops/functional.h"
#include "runtime/plan/fused_kernel.h"
#include "runtime/plan/thread_pool.h"

namespace relight::cpu {
namespace {

using namespace emit;

enum PackerArgument : uint8_t { Panel, Matrix, Stride, Depth, Columns };

/// Where each element of `[batch, terms, depth, columns]` matrices lies among their panels.
struct PanelLayout {
  int64_t panels() const { return ceil_div(matrices.sizes[3], width); }
  int64_t panel_count() const { return matrices.sizes[0] * panels(); }
  int64_t panel_elements() const { return matrices.sizes[1] * matrices.sizes[2] * width; }

  /// Calls `move` with the place in the matrices and the place in the panels of each element of one panel.
  template <class Move>
  void for_each_element(int64_t panel, Move move) const {
    constexpr int64_t depth_block = 32;  // Keeps both the rows that are read and those that are written in the cache.
    const std::span<const int64_t> strides = as_integers(matrices.strides);
    const int64_t depth = matrices.sizes[2];
    const int64_t first_column = panel % panels() * width;
    const int64_t columns = std::min<int64_t>(width, matrices.sizes[3] - first_column);
    for (int64_t begin = 0; begin < depth; begin += depth_block) {
      const int64_t end = std::min(begin + depth_block, depth);
      for (int64_t term = 0; term < matrices.sizes[1]; ++term) {
        for (int64_t column = 0; column < columns; ++column) {
          const int64_t plain =
              (panel / panels() * strides[0]) + (term * strides[1]) + ((first_column + column) * strides[3]);
          const int64_t packed = (panel * panel_elements()) + (term * depth * width) + (column * word);
          for (int64_t part = 0; part < word; ++part) {
            for (int64_t k = begin, stride = strides[2]; k < end; k += word)
              move(plain + ((k + part) * stride), packed + (k * width) + part);
          }
        }
      }
    }
  }

  Geometry matrices;
  int64_t width;
  int64_t word;  ///< How many elements that follow each other along the depth lie side by side.
};

/// Calls `action` with an integer of the size of `dtype`, as which elements move without a change of their bits.
template <class Action>
void with_bits_of(DType dtype, Action action) {
  switch (size_of(dtype)) {
    case sizeof(int8_t): action(int8_t{}); break;
    case sizeof(int16_t): action(int16_t{}); break;
    case sizeof(int32_t): action(int32_t{}); break;
    default: action(int64_t{});
  }
}

/// The elements of panels, and the words that they form.
struct PanelType {
  static PanelType of(const Tile& tile) {
    // Bytes are multiplied by signed ones.
    return {tile.operands() == DType::Byte ? DType::Char : tile.operands(), tile.dtype(), tile.width()};
  }

  PanelLayout layout_of(const Tensor& matrices) const {
    return {matrices.geometry(), width, size_of(word) / size_of(element)};
  }

  DType element;
  DType word;
  int64_t width;
};

/// Undoes `pack`.
Storage::Restorer unpacker(const Tensor& packed, PanelLayout layout, DType dtype) {
  return [packed, dtype, layout = std::move(layout)](std::byte* first) {
    with_bits_of(dtype, [&]<class T>(T) {
      const auto move = [to = reinterpret_cast<T*>(first), from = packed.data<T>()](int64_t plain, int64_t in_panels) {
        to[plain] = from[in_panels];
      };
      for (int64_t panel = 0; panel < layout.panel_count(); ++panel) layout.for_each_element(panel, move);
    });
  };
}

bool has_unit_stride(const Value& value, int64_t dim) {
  const Geometry& geometry = value.type()->geometry();
  return geometry.strides[dim] == 1 || geometry.sizes[dim] == 1;
}

Tensor pack(const Tensor& matrices, const PanelType& type, const Context& context) {
  const Tensor source = cast(matrices, type.element);
  const PanelLayout layout = type.layout_of(source);
  const Tensor packed = WeightSharing::allocate(
      type.word, Dims{source.size(0), layout.panels(), source.size(1), source.size(2) / layout.word, layout.width});
  with_bits_of(source.dtype(), [&]<class T>(T) {
    const T* const from = source.data<T>();
    T* const to = packed.data<T>();
    Workers(context.threads()).run(layout.panel_count(), 1, [&](int64_t begin, int64_t end, int /*thread*/) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const bool is_padded = (panel % layout.panels() + 1) * layout.width > source.size(3);
        if (is_padded) std::fill_n(to + (panel * layout.panel_elements()), layout.panel_elements(), T{0});
        layout.for_each_element(panel, [=](int64_t plain, int64_t in_panels) { to[in_panels] = from[plain]; });
      }
    });
  });
  return packed;
}

Tensor pack_and_stow(const Tensor& weight, const std::string& format, const WeightConverter& as_matrices,
                     const PanelType& type, const Context& context) {
  return context.workspace.converted(weight, format, [&](const Tensor& source) {
    const Tensor matrices = as_matrices(source);
    Tensor packed = pack(matrices, type, context);
    if (matrices.storage() == source.storage() && matrices.dtype() == type.element && matrices.geometry().is_dense()) {
      const int64_t bytes = size_of(matrices.dtype());
      weight.storage()->stow(matrices.offset() * bytes, matrices.numel() * bytes,
                             unpacker(packed, type.layout_of(matrices), matrices.dtype()));
    }
    return packed;
  });
}

}  // namespace

Tensor pack_panels(const Tensor& matrices, const Tile& tile, const Context& context) {
  return pack(matrices, PanelType::of(tile), context);
}

Tensor packed_weight(const Tensor& weight, const std::string& format, const WeightConverter& as_matrices,
                     const Tile& tile, const Context& context) {
  return pack_and_stow(weight, format, as_matrices, PanelType::of(tile), context);
}

Tensor packed_narrow(const Tensor& matrices, int64_t width, const Context& context) {
  return pack_and_stow(
      matrices, fmt::format("narrow panels of {}", width), [](const Tensor& source) { return unsqueeze(source, 0); },
      {matrices.dtype(), matrices.dtype(), width}, context);
}

/// It swaps ever smaller blocks across the diagonal.
void transpose(std::vector<Val>& rows) {
  const int count = static_cast<int>(rows.size());
  for (int block = count / 2; block > 0; block /= 2) {
    std::vector<int> low(count);
    std::vector<int> high(count);
    for (int i = 0; i < count; ++i) {
      low[i] = (i & block) == 0 ? i : count + i - block;
      high[i] = low[i] + block;
    }
    for (int i = 0; i < count; ++i) {
      if ((i & block) != 0) continue;
      const Val upper = pick_lanes(rows[i], rows[i + block], low);
      rows[i + block] = pick_lanes(rows[i], rows[i + block], high);
      rows[i] = upper;
    }
  }
}

PanelPacker::PanelPacker(const Tile& tile, bool is_transposed)
    : vector_(tile.vector()),
      width_(tile.width()),
      is_transposed_(is_transposed),
      key_(fmt::format("pack_{}_{}{}", info(tile.dtype()).python_name, width_, is_transposed ? "_transposed" : "")) {}

void PanelPacker::emit_call(Val panel, Val matrix, Val stride, Val depth, Val columns) const {
  call(key_, {panel, matrix, stride, depth, columns});
}

void PanelPacker::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, I64, I64, I64});
  is_transposed_ ? emit_transposition() : emit_copy();
  function.finish();
}

void PanelPacker::emit_copy() const {
  const int64_t bytes = vector_.element_bytes();
  loop(argument(Depth), [&](Val k) {
    const Val from = offset(argument(Matrix), k * argument(Stride), bytes);
    const Val to = offset(argument(Panel), k * width_, bytes);
    for (int64_t column = 0; column < width_; column += vector_.lanes) {
      const Val mask = first_lanes(argument(Columns) - column, vector_.lanes);
      const Val elements = load(vector_, offset(from, column, bytes), mask);
      store(elements, offset(to, column, bytes));
    }
  });
}

void PanelPacker::emit_transposition() const {
  const int64_t bytes = vector_.element_bytes();
  const int lanes = vector_.lanes;
  // Beyond the last column it repeats that one, since stale memory might hold denormals, which are slow.
  loop(0, width_, lanes, [&](Val column) {
    loop(0, argument(Depth), lanes, [&](Val k) {
      const Val mask = first_lanes(argument(Depth) - k, lanes);
      const Val last = argument(Columns) - 1;
      std::vector<Val> block;
      for (int i = 0; i < lanes; ++i) {
        block.push_back(
            load(vector_, offset(argument(Matrix), (min(column + i, last) * argument(Stride)) + k, bytes), mask));
      }
      transpose(block);
      for (int i = 0; i < lanes; ++i) store(block[i], offset(argument(Panel), ((k + i) * width_) + column, bytes));
    });
  });
}

UnpackedMatrix::UnpackedMatrix(Value* value, int64_t depth_dim, int64_t column_dim, const Tile& tile,
                               KernelCode& kernel)
    : is_transposed(kernel.structural(!has_unit_stride(*value, column_dim))),
      packer(tile, is_transposed),
      operand(kernel.add_operand({value})),
      element_bytes(size_of(tile.dtype())),
      stride(kernel.variable(value->type()->geometry().strides[is_transposed ? column_dim : depth_dim])) {}

void UnpackedMatrix::emit_pack(Val panels, Val panel_depth, Val start, Val depth, Val begin, Val end) const {
  loop(begin, end, packer.width(), [&](Val column) {
    const Val panel = offset(panels, (column - begin) * panel_depth, element_bytes);
    const Val first = start + (is_transposed ? column * stride : column);
    packer.emit_call(panel, offset(KernelCode::operand_pointer(operand), first, element_bytes), stride, depth,
                     end - column);
  });
}

}  // namespace relight::cpu
