#include "runtime/plan/host/bands.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <cstring>
#include <memory>

#include "runtime/plan/plan_parts.h"

namespace relight {
namespace {

using Stages = std::span<const Bands::Stage>;
using RowRanges = boost::container::small_vector<RowRange, 8>;

/// A product adds up fewer rows than this in another order, and a row's result must not depend on its band.
constexpr int64_t least_rows = 3;
/// Planning looks at each band.
constexpr int64_t most_bands = 1 << 16;

RowRange rows_of_band(Stages stages, int64_t band, int64_t count) {
  const RowShape& result = stages.back().rows.result;
  const int64_t lines = result.images * result.lines;
  const auto start = [&](int64_t index) -> int64_t {
    return ((index * (lines / count)) + (index * (lines % count) / count)) * result.width;
  };
  return {start(band), start(band + 1)};
}

/// The rows that `stage` must have computed for the next one to compute `rows`.
RowRange needed_from(Stages stages, size_t stage, RowRange rows) {
  return rows.size() > 0 ? stages[stage + 1].rows.needed_for(rows) : rows;
}

/// The rows that each stage computes for a band, if none are left from the one before.
RowRanges rows_by_stage(Stages stages, int64_t band, int64_t count) {
  RowRanges rows(stages.size(), rows_of_band(stages, band, count));
  for (size_t stage = stages.size() - 1; stage-- > 0;) rows[stage] = needed_from(stages, stage, rows[stage + 1]);
  return rows;
}

/// The bytes that all stages read and write for a band in the middle.
int64_t band_bytes(Stages stages, int64_t count) {
  const RowRanges rows = rows_by_stage(stages, count / 2, count);
  const KernelRows& first = stages[0].rows;
  int64_t bytes = rows[0].size() > 0 ? int64_t{first.needed_for(rows[0]).size() * first.input.row_bytes} : 0;
  for (size_t stage = 0; stage < rows.size(); ++stage)
    bytes += rows[stage].size() * stages[stage].rows.result.row_bytes;
  return bytes;
}

/// Estimates the cycles of a chain on some threads, with bands and without.
class CostModel {
 public:
  CostModel(Stages stages, int64_t threads, int64_t cache_bytes)
      : stages_(stages), threads_(threads), cache_bytes_(cache_bytes) {
    for (const Bands::Stage& stage : stages) weight_bytes_ += stage.weight_bytes;
  }

  /// About the fewest bands that fit in the cache one at a time, equally many for each thread. If that is more than
  /// `most`, so is the result.
  int64_t fitting_count(int64_t most) const {
    constexpr int64_t growth = 8;
    const int64_t room = cache_bytes_ * 3 / 4;  // The weights pass through the rest.
    int64_t count = threads_;
    while (count <= most && band_bytes(stages_, count) > room) count = round_up(count + 1 + (count / growth), threads_);
    return count;
  }

  /// The threads divide the weights, and the tensors between the stages leave the core that wrote them.
  int64_t in_turn() const {
    int64_t cycles = weight_bytes_ / threads_ / shared_cache_bytes_per_cycle;
    for (const Bands::Stage& stage : stages_) cycles += stage.shared_cycles;
    for (const Bands::Stage& stage : stages_.first(stages_.size() - 1)) {
      const int64_t share = stage.rows.result.bytes() / threads_;
      if (share > cache_bytes_) cycles += share / shared_cache_bytes_per_cycle;
      if (threads_ > 1) cycles += share / other_core_bytes_per_cycle;
    }
    return cycles;
  }

  /// Each thread reads all weights, and again for each band if they do not stay in its cache. It also computes the
  /// margins of its share, as its neighbours do.
  int64_t in_bands(int64_t count) const {
    const int64_t turns = count / threads_;
    const int64_t readings = weight_bytes_ > cache_bytes_ / 2 ? turns : 1;
    int64_t cycles = cycles_to_join + (readings * weight_bytes_ / shared_cache_bytes_per_cycle);
    const RowRanges rows = rows_by_stage(stages_, threads_ / 2, threads_);
    for (size_t i = 0; i < rows.size(); ++i) {
      const RowShape& result = stages_[i].rows.result;
      const int64_t lines = result.images * result.lines;
      const int64_t share = std::max<int64_t>(rows[i].size() / result.width, ceil_div(lines, threads_));
      cycles += (stages_[i].cycles / lines * share) + (turns * cycles_per_piece);
    }
    return cycles;
  }

 private:
  static constexpr int64_t shared_cache_bytes_per_cycle = 16;
  /// Memory that another core has had must be taken from it, which is slow if they share no cache.
  static constexpr int64_t other_core_bytes_per_cycle = 8;
  static constexpr int64_t cycles_to_join = 3000;
  static constexpr int64_t cycles_per_piece = 1000;

  Stages stages_;
  int64_t threads_;
  int64_t cache_bytes_;
  int64_t weight_bytes_ = 0;
};

/// The most bands for which each piece has `least_rows`.
int64_t most_bands_for(Stages stages) {
  const auto is_wide = [](const Bands::Stage& stage) { return stage.rows.result.width >= least_rows; };
  const auto is_matrix = [](const Bands::Stage& stage) { return stage.rows.result.rows() == stage.rows.result.images; };
  if (!std::ranges::all_of(stages, is_wide) && !std::ranges::all_of(stages, is_matrix)) return 0;
  const RowShape& result = stages.back().rows.result;
  return std::min<int64_t>({result.images * result.lines, result.rows() / least_rows, most_bands});
}

}  // namespace

Bands::Bands(std::vector<Stage> stages, int64_t count) : stages_(std::move(stages)), count_(count) {
  std::vector<int64_t> most_rows(stages_.size() - 1);
  for (int64_t band = 0; band < count; ++band) {
    const RowRanges rows = rows_by_stage(stages_, band, count);
    for (size_t stage = 0; stage < most_rows.size(); ++stage)
      most_rows[stage] = std::max(most_rows[stage], rows[stage].size());
  }
  const auto aligned = [](int64_t bytes) { return round_up(bytes, Storage::alignment); };
  buffer_offsets_.push_back(aligned(std::ssize(most_rows) * int64_t{sizeof(RowRange)}));
  for (size_t stage = 0; stage < most_rows.size(); ++stage)
    buffer_offsets_.push_back(buffer_offsets_.back() +
                              aligned(most_rows[stage] * stages_[stage].rows.result.row_bytes));
}

std::optional<Bands> Bands::choose(std::vector<Stage> stages, int64_t threads, int64_t cache_bytes) {
  const CostModel costs(stages, threads, cache_bytes);
  const int64_t most = most_bands_for(stages);
  const int64_t count = costs.fitting_count(most);
  if (count == 1 || count > most || costs.in_bands(count) >= costs.in_turn()) return std::nullopt;
  return Bands(std::move(stages), count);
}

std::span<RowRange> Bands::held_in(std::byte* memory) const {
  return {reinterpret_cast<RowRange*>(memory), stages_.size() - 1};
}

void Bands::clear(std::byte* memory) const { std::ranges::uninitialized_fill(held_in(memory), RowRange()); }

RowRange Bands::slide(size_t stage, RowRange needed, std::byte* memory) const {
  const RowRange held = std::exchange(held_in(memory)[stage], needed);
  if (needed.begin < held.begin || needed.begin >= held.end) return needed;
  const int64_t kept_end = std::min(held.end, needed.end);
  const int64_t row_bytes = stages_[stage].rows.result.row_bytes;
  std::byte* const buffer = memory + buffer_offsets_[stage];
  std::memmove(buffer, buffer + ((needed.begin - held.begin) * row_bytes), (kept_end - needed.begin) * row_bytes);
  return {kept_end, needed.end};
}

bool Bands::run(int64_t band, std::byte* memory, const std::function<bool(const Piece&)>& compute) const {
  const size_t last = stages_.size() - 1;
  RowRanges missing(stages_.size(), rows_of_band(stages_, band, count_));
  for (size_t stage = last; stage-- > 0;)
    missing[stage] = slide(stage, needed_from(stages_, stage, missing[stage + 1]), memory);

  const auto origin_of = [&](size_t stage) -> std::optional<std::byte*> {
    return displaced(memory + buffer_offsets_[stage],
                     -held_in(memory)[stage].begin * stages_[stage].rows.result.row_bytes);
  };
  for (size_t stage = 0; stage <= last; ++stage) {
    const Piece piece{stage, missing[stage], stage > 0 ? origin_of(stage - 1) : std::nullopt,
                      stage < last ? origin_of(stage) : std::nullopt};
    if (piece.rows.size() > 0 && !compute(piece)) return false;
  }
  return true;
}

}  // namespace relight
