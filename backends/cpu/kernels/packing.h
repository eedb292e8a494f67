#pragma once

#include "backends/cpu/kernels/tile.h"

namespace relight::cpu {

/// Transposes as many vectors as each has lanes.
void transpose(std::vector<emit::Val>& rows);

/// Constant `[batch, terms, depth, columns]` weights as `[batch, panels, terms, depth, tile.width()]`, padded with
/// zeros. If the tile takes words, the result counts its depth in those. It runs on all threads.
Tensor pack_panels(const Tensor& matrices, const Tile& tile, const Context& context);

/// `pack_panels` of what `as_matrices` makes of `weight`, which the workspace shares under the name `format`.
/// Packing that only moves elements can be undone, so `weight` is then stowed.
Tensor packed_weight(const Tensor& weight, const std::string& format, const WeightConverter& as_matrices,
                     const Tile& tile, const Context& context);

/// The same for `[terms, depth, columns]` matrices whose panels of `width` columns keep their element type.
Tensor packed_narrow(const Tensor& matrices, int64_t width, const Context& context);

/// Packs one panel while a kernel runs, from a matrix that is no constant.
class PanelPacker final : public Routine {
 public:
  /// The matrix has a stride of 1 along its columns, or, if `is_transposed`, along its depth.
  PanelPacker(const Tile& tile, bool is_transposed);

  int64_t width() const { return width_; }
  /// The rows that a panel of this `depth` needs room for.
  Size padded_depth(Size depth) const { return round_up(depth, vector_.lanes); }
  /// `stride` is the matrix's other one. Columns of the panel from `columns` on are undefined.
  void emit_call(emit::Val panel, emit::Val matrix, emit::Val stride, emit::Val depth, emit::Val columns) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  void emit_copy() const;
  void emit_transposition() const;

  emit::Shape vector_;
  int64_t width_;
  bool is_transposed_;
  std::string key_;
};

/// A matrix operand whose panels are packed as they are needed.
struct UnpackedMatrix {
  /// `depth_dim` and `column_dim` are dimensions of `value`, of which one has a stride of 1.
  UnpackedMatrix(Value* value, int64_t depth_dim, int64_t column_dim, const Tile& tile, KernelCode& kernel);

  /// Packs the columns from `begin` to `end` of the matrix that starts `start` elements into the operand. The panels
  /// lie `panel_depth` rows apart.
  void emit_pack(emit::Val panels, emit::Val panel_depth, emit::Val start, emit::Val depth, emit::Val begin,
                 emit::Val end) const;

  bool is_transposed;
  PanelPacker packer;
  int operand;
  int64_t element_bytes;
  Extent stride;
};

}  // namespace relight::cpu
