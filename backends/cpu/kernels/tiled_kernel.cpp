#include "backends/cpu/kernels/tiled_kernel.h"

#include <algorithm>

namespace relight::cpu {
namespace {

using namespace emit;

/// With this many tiles in a block, fetching a group costs little beside using it.
constexpr int64_t most_block_tiles = 48;
constexpr int64_t least_block_tiles = 4;
/// A tile's results for a whole group wait for the epilogue in the first-level cache.
constexpr int64_t most_group_bytes = 1024;
/// Threads that are slowed, or that get unequal tasks, end nearly together if each has this many.
constexpr int64_t many_tasks_per_thread = 6;
constexpr int64_t least_task_cycles = 20000;

/// A group and the next share the cache with the rows that pass by. `row_bytes` is the size of one row of a panel.
int64_t cached_panels(int64_t row_bytes, int64_t depth, int64_t cache_bytes) {
  return std::clamp<int64_t>(cache_bytes / 4 / (depth * row_bytes), 1, most_group_bytes / row_bytes);
}

/// Two narrow panels give the epilogue four vectors to work on at once.
int64_t panels_per_bundle(const Tile& tile, Size depth, Size columns, const Context& context) {
  const bool is_narrow = tile.width() == int64_t{2} * tile.vector().lanes;
  const bool fit_cache = cached_panels(tile.panel_bytes(1), depth.hint(), context.machine.cache_bytes) > 1;
  return is_narrow && is_same(columns % (2 * tile.width()), 0) && fit_cache ? 2 : 1;
}

/// How much better it is to split the rows among the threads than the columns.
enum Preference : uint8_t { None, Slight, Strong };

/// Splitting the rows makes each thread read all weights. Splitting the columns makes it read rows that another
/// thread wrote, and write parts of rows that another will read. Returns a `Preference`.
int64_t preference_for_rows(int64_t rows, int64_t depth, int64_t columns) {
  if (rows * (depth + columns) <= depth * columns) return None;
  return rows > columns ? Strong : Slight;
}

/// The blocks of tiles, the groups of bundles, the most bundles in a group, and how many tiles fetch the next group.
std::array<int64_t, 4> divide_product(int64_t batches, int64_t tiles, int64_t bundles, int64_t cached_bundles,
                                      int64_t preference, int64_t cycles, int64_t threads) {
  int64_t blocks = ceil_div(tiles, most_block_tiles);
  int64_t groups = ceil_div(bundles, std::max<int64_t>(cached_bundles, 1));
  const int64_t wanted = std::clamp(cycles / least_task_cycles, threads, many_tasks_per_thread * threads);
  const auto is_balanced = [&] {
    const int64_t tasks = batches * blocks * groups;
    return threads == 1 || (tasks >= wanted && (tasks % threads == 0 || tasks >= 2 * many_tasks_per_thread * threads));
  };
  if (preference != None && batches == 1 && tiles / round_up(blocks, threads) >= least_block_tiles)
    blocks = round_up(blocks, threads);
  while (!is_balanced()) {
    // Short blocks are better than idle threads. With two tiles, the last can still be evened out.
    const bool leaves_threads_idle = groups == bundles && batches * blocks * groups < threads;
    const int64_t least_tiles = leaves_threads_idle ? 2 : least_block_tiles;
    if (tiles / (blocks + 1) >= least_tiles && (groups == bundles || preference == Strong)) {
      ++blocks;
    } else if (groups < bundles) {
      ++groups;
    } else {
      break;
    }
  }
  return {blocks, groups, ceil_div(bundles, groups), tiles == 1 || groups == 1 ? 0 : tiles / blocks};
}

int64_t is_one(int64_t count) { return count == 1 ? 1 : 0; }

}  // namespace

TiledKernel::TiledKernel(std::string kind, LoopForm form, int64_t batch_rank, Size depth, Tile tile,
                         const Context& context)
    : KernelCode(std::move(kind)),
      form_(std::move(form)),
      tile_(std::move(tile)),
      bundle_(structural(panels_per_bundle(tile_, depth, form_.sizes.back(), context))),
      epilogue_(form_, batch_rank, tile_.vector().lanes, bundle_ * tile_.width(), *this) {
  tile_.describe_to(*this);
  for (int64_t dim = 0; dim < batch_rank; ++dim) task_sizes_.push_back(variable(form_.sizes[dim]));
  const Size batches = numel(Dims(form_.sizes.begin(), form_.sizes.begin() + batch_rank));
  depth_ = variable(depth);
  columns_ = variable(form_.sizes.back());
  rows_ = variable(numel(Dims(form_.sizes.begin() + batch_rank, form_.sizes.end() - 1)));
  tiles_ = variable(ceil_div(rows_.value(), tile_.rows()));
  panels_ = variable(ceil_div(columns_.value(), tile_.width()));
  call().cycles = (batches * tile_.cycles(rows_.value(), depth, columns_.value())) + epilogue_.cycles();
  divide_into_tasks(batches, context);
}

void TiledKernel::divide_into_tasks(Size batches, const Context& context) {
  const Size cached = computed<cached_panels>(tile_.panel_bytes(1), depth_.value(), context.machine.cache_bytes);
  const Size preference = computed<preference_for_rows>(rows_.value(), depth_.value(), columns_.value());
  const auto [blocks, groups, group_bundles, fetching_tiles] =
      computed<divide_product>(batches, tiles_.value(), panels_.value() / bundle_, cached / bundle_, preference,
                               call().cycles, context.threads());
  task_sizes_.push_back(variable(blocks));
  task_sizes_.push_back(variable(groups));
  call().tasks = batches * blocks * groups;
  group_panels_ = group_bundles * bundle_;
  prefetch_step_ = variable(tile_.prefetch_step(fetching_tiles));
}

void TiledKernel::use_packed(const Tensor& packed, const std::vector<bool>& varying, const Context& context) {
  packed_ = add_operand({.tensor = packed});
  call().takes_bands = is_same(numel(Dims(form_.sizes.begin(), form_.sizes.begin() + std::ssize(varying))), 1);
  packed_bytes_ = variable(packed.numel() * size_of(packed.dtype()));
  // With one tile, the time goes into reading the weights. What the last reader took last is still in the cache.
  const bool is_odd_reader = context.reads[packed.bytes()]++ % 2 == 1;
  reverses_ = variable(is_odd_reader ? computed<is_one>(tiles_.value()) : Size());
  packed_strides_.resize(varying.size());
  Size stride = packed.stride(0);
  for (size_t dim = varying.size(); dim-- > 0;) {
    packed_strides_[dim] = variable(varying[dim] ? std::exchange(stride, stride * form_.sizes[dim]) : Size());
  }
}

Val TiledKernel::packed_position(std::span<const Val> batch, Val first_column) const {
  return (dot(batch, packed_strides_) + (first_column * depth_)) * size_of(tile_.dtype());
}

TiledKernel::Group TiledKernel::emit_group(std::span<const Val> batch, Val first_column, Val /*count*/) const {
  return {offset(operand_pointer(packed_.value()), packed_position(batch, first_column), 1), depth_};
}

void TiledKernel::emit_product(const Tile::Call& call, const Tile::Prefetch* prefetch, Val /*first_column*/) const {
  tile_.emit_call(call, prefetch);
}

void TiledKernel::emit_tasks(Val begin, Val end) const {
  const Val results = stack_memory(tile_.rows() * most_group_bytes);
  const int64_t result_stride = most_group_bytes / size_of(tile_.dtype());
  // A band takes the place of the first block, whose tasks are the groups.
  const Val is_band = begin < 0;
  const Val first_task = select(is_band, 0, begin);
  const Val end_task = select(is_band, task_sizes_.back(), end);
  loop(first_task, end_task, 1, [&](Val turn) {
    const Val task = select(Val(reverses_) > 0, first_task + end_task - 1 - turn, turn);
    const std::vector<Val> indices = unravel(task, task_sizes_);
    const std::span<const Val> batch = std::span(indices).first(indices.size() - 2);
    const auto [first_tile, tiles] = even_share(indices[batch.size()], task_sizes_[batch.size()], tiles_);
    const auto [first_bundle, bundles] = even_share(indices.back(), task_sizes_.back(), Val(panels_) / bundle_);
    const Val first_column = first_bundle * (bundle_ * tile_.width());
    const Val panels = bundles * bundle_;
    const Group group = emit_group(batch, first_column, panels);
    std::optional<Tile::Prefetch> prefetch;
    if (packed_) {
      const Variable next(packed_position(batch, first_column + (panels * tile_.width())));
      prefetch.emplace(Tile::Prefetch{operand_pointer(*packed_), packed_bytes_, next, prefetch_step_});
    }

    const Val block_begin = select(is_band, ~begin, first_tile * tile_.rows());
    const Val block_end = select(is_band, end, min((first_tile + tiles) * tile_.rows(), rows_));
    tile_.for_each_run(block_begin, block_end, [&](Val first_row, Val rows) {
      Tile::Call call{results, result_stride, rows, results, 1, depth_, panels, group.panel_depth};
      emit_terms(batch, first_row, group.first_panel, call);
      emit_product(call, prefetch ? &*prefetch : nullptr, first_column);
      epilogue_.emit(batch, {first_row, rows, first_column, panels * tile_.width(), results, result_stride});
    });
  });
}

}  // namespace relight::cpu
