#pragma once

#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/tile.h"

namespace relight::cpu {

/// What matrix products and convolutions share: batches of `[rows, depth] x [depth, columns]`, split into tasks.
///
/// A task is a group of panels times a block of rows. The group stays in the second-level cache while the block's
/// tiles pass by it, and each tile fetches a part of the next group. Subclasses say where rows and panels come from.
class TiledKernel : public KernelCode {
 public:
  std::vector<const Routine*> callees() const override { return {&tile_}; }

 protected:
  /// `form` is `[batch..., rows..., columns]`.
  TiledKernel(std::string kind, LoopForm form, int64_t batch_rank, Size depth, Tile tile, const Context& context);

  const Tile& tile() const { return tile_; }
  const LoopForm& form() const { return form_; }

  Size tile_count() const { return tiles_.value(); }
  /// The most panels in a group.
  Size group_panels() const { return group_panels_; }

  /// Takes the panels from `packed`, the result of `pack_panels`. Its batch runs over those of the kernel's batch
  /// dimensions that are in `varying`. Without this, the subclass overrides `emit_group`.
  void use_packed(const Tensor& packed, const std::vector<bool>& varying, const Context& context);

  struct Group {
    emit::Val first_panel;
    emit::Val panel_depth;  ///< The rows from one panel to the next.
  };
  /// The `count` panels from `first_column` on.
  virtual Group emit_group(std::span<const emit::Val> batch, emit::Val first_column, emit::Val count) const;
  /// Writes the terms for `call.row_count` rows from `first_row`, and sets those fields of `call` that describe them.
  virtual void emit_terms(std::span<const emit::Val> batch, emit::Val first_row, emit::Val panel,
                          Tile::Call& call) const = 0;
  /// Multiplies the terms by the group that starts at `first_column`.
  virtual void emit_product(const Tile::Call& call, const Tile::Prefetch* prefetch, emit::Val first_column) const;

  Extent depth_;
  Extent columns_;

 private:
  void divide_into_tasks(Size batches, const Context& context);
  /// The position of a panel in the packed weights, in bytes.
  emit::Val packed_position(std::span<const emit::Val> batch, emit::Val first_column) const;
  void emit_tasks(emit::Val begin, emit::Val end) const final;

  LoopForm form_;
  Tile tile_;
  int64_t bundle_;  ///< Groups are made of bundles of this many panels.
  Epilogue epilogue_;
  Extent rows_;
  Extent tiles_, panels_;
  Size group_panels_ = 1;
  std::vector<Extent> task_sizes_;  ///< The batch dimensions, the blocks, and the groups.
  std::optional<int> packed_;
  std::vector<Extent> packed_strides_;
  Extent packed_bytes_, prefetch_step_;
  Extent reverses_;  ///< Whether a thread takes its tasks from the last.
};

}  // namespace relight::cpu
