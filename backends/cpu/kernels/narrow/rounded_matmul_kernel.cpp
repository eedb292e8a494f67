#include <algorithm>

#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/largest_share.h"
#include "backends/cpu/kernels/narrow/rounded_tile.h"
#include "backends/cpu/kernels/narrow/row_rounder.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// With this many tiles in a block, fetching the weights costs little beside using them.
constexpr int64_t least_block_tiles = 4;
constexpr int64_t most_block_tiles = 12;
/// With this many panels in a share, rounding the rows costs little beside multiplying them.
constexpr int64_t ample_share_panels = 32;
/// A tile's results for a whole stage wait for the epilogue in the first-level cache.
constexpr int64_t most_stage_panels = 8;

/// The blocks of tiles, and the shares of the panels. Threads that split the rows all read the same weights, and those
/// that split the columns all round the same rows.
std::array<int64_t, 2> divide_product(int64_t tiles, int64_t panels, int64_t threads) {
  int64_t along_rows = std::clamp<int64_t>(tiles / least_block_tiles, 1, threads);
  while (threads % along_rows != 0) --along_rows;
  const int64_t along_columns = threads / along_rows;
  const int64_t shares = along_columns * std::max<int64_t>(panels / (along_columns * ample_share_panels), 1);
  return {round_up(ceil_div(tiles, most_block_tiles), along_rows), std::min(shares, panels)};
}

/// A stage and the next share the cache with the rows. With few tiles it is short, since nothing hides the time that
/// the first takes to arrive.
int64_t panels_per_stage(int64_t block_tiles, int64_t panel_bytes, int64_t cache_bytes) {
  return std::clamp<int64_t>(cache_bytes / 4 / panel_bytes, 1, std::min(block_tiles, most_stage_panels));
}

/// A task is a block of rows times a share of the panels. It rounds its rows, and then takes the panels in *stages*:
/// one stays in the cache while the block's tiles pass by it, and each tile fetches a part of the next.
class RoundedMatmulKernel final : public KernelCode {
 public:
  RoundedMatmulKernel(LoopForm form, const RoundedMatmulNode& product, const Context& context)
      : KernelCode("rounded_matmul"),
        form_(std::move(form)),
        layout_(product.layout),
        tile_(layout_, context),
        rounder_(structural(product.factors != nullptr)),
        epilogue_(form_, 0, tile_.lanes(), layout_.width, *this),
        left_(add_operand({product.left})),
        factors_(product.factors ? add_operand({product.factors}) : left_),
        weights_(add_operand({product.panels})) {
    tile_.describe_to(*this);
    const Geometry& left = product.left->type()->geometry();
    const Dims& weights = product.panels->type()->geometry().sizes;
    rows_ = variable(left.sizes[0]);
    depth_ = variable(left.sizes[1]);
    row_stride_ = variable(left.strides[0]);
    panels_ = variable(weights[0]);
    groups_ = variable(weights[1]);
    divide_into_tasks(context);
  }

  std::vector<const Routine*> callees() const override { return {&tile_, &rounder_}; }

 private:
  /// Rows whose records are in the scratch memory.
  struct Block {
    Val first_row, rows, tiles;
  };

  void divide_into_tasks(const Context& context) {
    tiles_ = variable(ceil_div(rows_.value(), tile_.rows()));
    const auto [blocks, shares] = computed<divide_product>(tiles_.value(), panels_.value(), context.threads());
    task_sizes_ = {variable(blocks), variable(shares)};
    call().tasks = blocks * shares;
    call().cycles = (tile_.cycles(rows_.value()) * groups_.value() * panels_.value()) + epilogue_.cycles();

    const Size block_tiles = largest_share(tiles_.value(), blocks);
    stage_panels_ = variable(
        computed<panels_per_stage>(block_tiles, groups_.value() * layout_.bytes(), context.machine.cache_bytes));
    records_ = add_scratch(block_tiles * tile_.rows() * groups_.value() * RowRounder::record_bytes);
  }

  void emit_tasks(Val begin, Val end) const override {
    loop(begin, end, 1, [&](Val task) {
      const std::vector<Val> indices = unravel(task, task_sizes_);
      const auto [first_tile, tiles] = even_share(indices[0], task_sizes_[0], tiles_);
      const auto [first_panel, panels] = even_share(indices[1], task_sizes_[1], panels_);
      const Val first_row = first_tile * tile_.rows();
      const Block block{first_row, min(tiles * tile_.rows(), Val(rows_) - first_row), tiles};
      const Val rows = offset(operand_pointer(left_), first_row * row_stride_, size_of(DType::Float));
      rounder_.emit_call(scratch_pointer(records_), rows, row_stride_, block.rows, depth_, operand_pointer(factors_));
      loop(0, panels, stage_panels_, [&](Val done) { emit_stage(block, first_panel + done, panels - done); });
    });
  }

  /// `remaining` counts the panels of the task from `first_panel` on.
  void emit_stage(const Block& block, Val first_panel, Val remaining) const {
    const int64_t result_stride = most_stage_panels * layout_.width;
    const Val results = stack_memory(tile_.rows() * result_stride * size_of(DType::Float));
    const Val panel_bytes = Val(groups_) * layout_.bytes();
    const Val weights = offset(operand_pointer(weights_), first_panel * panel_bytes, 1);
    const Val panels = min(remaining, stage_panels_);
    const Val fetch_step = (block.tiles + (layout_.bytes() - 1)) / block.tiles;
    loop(block.tiles, [&](Val tile) {
      const Val first = tile * tile_.rows();
      const Val rows = min(block.rows - first, tile_.rows());
      const Val records = offset(scratch_pointer(records_), first, RowRounder::record_bytes);
      const RoundedTile::Prefetch next{panels * (panel_bytes + (tile * fetch_step * groups_)), remaining * panel_bytes,
                                       fetch_step};
      tile_.emit_call({results, result_stride, records, block.rows, rows, weights, panels, groups_, next});
      epilogue_.emit({}, {block.first_row + first, rows, first_panel * layout_.width, panels * layout_.width, results,
                          result_stride});
    });
  }

  LoopForm form_;
  RoundedGroup layout_;
  RoundedTile tile_;
  RowRounder rounder_;
  Epilogue epilogue_;
  int left_, factors_, weights_;
  Extent rows_, depth_, row_stride_, tiles_, panels_, groups_, stage_panels_;
  std::vector<Extent> task_sizes_;  ///< The blocks and the shares.
  Extent records_;
};

}  // namespace

std::unique_ptr<KernelCode> make_rounded_matmul_kernel(LoopForm form, const Context& context) {
  const auto product = form.contraction_as<RoundedMatmulNode>();
  return std::make_unique<RoundedMatmulKernel>(std::move(form), product, context);
}

}  // namespace relight::cpu
