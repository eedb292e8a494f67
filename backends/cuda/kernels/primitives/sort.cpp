#include "backends/cuda/kernels/primitives/sort.h"

#include <bit>

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/primitives/sort_entries.h"
#include "backends/cuda/threads/space.h"

namespace relight::cuda {
namespace {

using namespace emit;

constexpr int64_t tile_length = SortTile::capacity;

/// One launch of a sort. It puts each `span` entries of a row in order, and keeps the first `kept` of them as a *run*.
/// The runs follow each other without gaps, and only the last of a row can be shorter.
struct SortPass {
  int64_t rows() const { return source.geometry.sizes[0]; }
  int64_t length() const { return source.geometry.sizes[1]; }
  int64_t spans() const { return ceil_div(length(), span); }
  int64_t length_of_runs() const { return (length() / span * kept) + std::min(kept, length() % span); }
  bool is_last() const { return spans() == 1; }

  /// It holds the elements in the first pass, and else entries, each of which is as many Longs as it has words.
  Operand source;
  bool is_first;
  bool is_descending;
  int words;
  int64_t span = 0;
  int64_t kept = 0;
  Operand target;  ///< It gets the positions in the last pass, and else entries.
};

/// What both kinds of pass share: how they read and write entries.
class SortKernel : public Kernel {
 protected:
  SortKernel(std::string kind, const SortPass& pass)
      : Kernel(std::move(kind)),
        words(structural(pass.words)),
        length(variable(pass.length())),
        span(variable(pass.span)),
        kept(variable(pass.kept)),
        is_first_(structural(pass.is_first)),
        is_last_(structural(pass.is_last())),
        flipped_bits_(variable(pass.is_descending ? -1 : 0)),
        source_(add_strided(pass.source)),
        target_(add_strided(pass.target)) {}

  SortEntry read(Val row, Val index) const {
    if (!is_first_) return SortEntry::load(source_.pointer(std::array{row, index}), words);
    return SortEntry::of(sort_key(source_.read({row, index}), source_.dtype) ^ flipped_bits_, index, words);
  }

  /// The entry at `index` if that is below `end`, and else one that comes last.
  SortEntry read_or_pad(Val row, Val index, Val end) const {
    const SortEntry entry = read(row, min(index, Val(length) - 1));
    return SortEntry::select(index < end, entry, SortEntry::last(words));
  }

  /// The length of the run that comes of a row's span number `run`.
  Val length_of(Val run) const { return min(kept, Val(length) - (run * span)); }

  void write(Val row, Val run, Val rank, const SortEntry& entry) const {
    when(rank < length_of(run), [&] {
      const std::vector<Val> place{row, (run * kept) + rank};
      is_last_ ? target_.write(place, entry.position()) : entry.store(target_.pointer(place));
    });
  }

  int words;
  Extent length;
  Extent span;
  Extent kept;

 private:
  bool is_first_;
  bool is_last_;
  Extent flipped_bits_;
  Strided source_;
  Strided target_;
};

/// A block sorts as many spans as its tile holds. Their length is a power of two.
class TileSortKernel final : public SortKernel {
 public:
  explicit TileSortKernel(const SortPass& pass)
      : SortKernel("sort", pass),
        spans_({pass.rows(), pass.spans()}, *this),
        span_count_(variable(pass.rows() * pass.spans())),
        span_bits_(variable(std::countr_zero(static_cast<uint64_t>(pass.span)))),
        spans_per_block_(variable(spans_per_block(pass))) {
    set_tasks(ceil_div(span_count_.value(), spans_per_block_.value()), block_threads);
  }

 private:
  /// A few rows are spread over more blocks, as long as each thread has a pair to compare.
  static int64_t spans_per_block(const SortPass& pass) {
    const int64_t entries = pass.rows() * pass.spans() * pass.span;
    return ceil_div(std::clamp<int64_t>(entries / enough_blocks, 2 * int64_t{block_threads}, tile_length / 2),
                    pass.span);
  }

  void emit_task(Val task, Val /*member*/) const override {
    const Val first = task * spans_per_block_;
    const SortTile tile(words, min(spans_per_block_, Val(span_count_) - first) << span_bits_);
    const auto locate = [&](Val slot) {
      const std::vector<Val> place = spans_.unravel(first + (slot >> span_bits_));
      return std::tuple(place[0], place[1], slot & (Val(span) - 1));
    };
    tile.fill([&](Val slot) {
      const auto [row, run, rank] = locate(slot);
      return read_or_pad(row, (run * span) + rank, length);
    });
    tile.sort(span);
    tile.drain([&](Val slot, const SortEntry& entry) {
      const auto [row, run, rank] = locate(slot);
      write(row, run, rank, entry);
    });
  }

  Space spans_;  ///< Its sizes are `[rows, spans of a row]`.
  Extent span_count_;
  Extent span_bits_;
  Extent spans_per_block_;
};

/// Each span is two runs. A block finds where one stretch of their union begins in each, and merges what follows.
class MergeKernel final : public SortKernel {
 public:
  explicit MergeKernel(const SortPass& pass) : SortKernel("merge", pass), stretches_(stretches_of(pass), *this) {
    set_tasks(numel(stretches_of(pass)), block_threads);
  }

 private:
  /// The tile holds this many entries of each run, so the first this many of their union are among them.
  static constexpr int64_t stretch = tile_length / 2;

  struct Run {
    Val begin;
    Val end;
  };

  static Dims stretches_of(const SortPass& pass) { return {pass.rows(), pass.spans(), ceil_div(pass.kept, stretch)}; }

  /// How many of the first `count` entries of the union come from `left`.
  Val taken_from(Val row, const Run& left, const Run& right, Val count) const {
    const Variable low(max(count - (right.end - right.begin), 0));
    const Variable high(min(count, left.end - left.begin));
    while_loop([&] { return low.get() < high.get(); },
               [&] {
                 const Val middle = (low.get() + high.get()) >> 1;
                 const SortEntry next_on_left = read(row, left.begin + middle);
                 const Val takes_more = next_on_left.comes_before(read(row, right.begin + (count - 1 - middle)));
                 low.set(select(takes_more, middle + 1, low.get()));
                 high.set(select(takes_more, high.get(), middle));
               });
    return low.get();
  }

  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> place = stretches_.unravel(task);
    const Val row = place[0];
    const Val run = place[1];
    const Val first = place[2] * stretch;
    when(first < length_of(run), [&] {
      const Val begin = run * span;
      const Run left{begin, min(begin + (Val(span) >> 1), length)};
      const Run right{left.end, min(begin + span, length)};
      const Val taken = taken_from(row, left, right, first);
      const SortTile tile(words, tile_length);
      tile.fill([&](Val slot) {
        const Val is_left = slot < stretch;
        const Val start = select(is_left, left.begin + taken, right.begin + (first - taken) - stretch);
        return read_or_pad(row, start + slot, select(is_left, left.end, right.end));
      });
      tile.merge(tile_length);
      tile.drain([&](Val slot, const SortEntry& entry) {
        when(slot < stretch, [&] { write(row, run, first + slot, entry); });
      });
    });
  }

  Space stretches_;  ///< Its sizes are `[rows, spans of a row, stretches of a run]`.
};

/// A matrix of entries at the start of `memory`.
Operand entries_in(const Operand& memory, int64_t rows, int64_t length, int words) {
  return memory.viewed({{rows, length}, {length * words, words}});
}

}  // namespace

void add_sort(Launches& launches, const Operand& rows, bool is_descending, const Operand& positions) {
  const int64_t count = positions.geometry.sizes[1];
  // A tile that drops three quarters of its entries does more than a merge, which drops half.
  const bool needs_no_merge = 4 * count <= tile_length;
  SortPass pass{rows, true, is_descending, SortEntry::words_for(rows.dtype, rows.geometry.sizes[1])};
  std::array<std::optional<Operand>, 2> buffers;  // Passes take turns, and none writes more than an earlier one.
  for (size_t number = 0;; ++number) {
    const bool merges = !pass.is_first && !needs_no_merge;
    const auto whole_row = static_cast<int64_t>(std::bit_ceil<uint64_t>(pass.length()));
    pass.span = merges ? 2 * pass.kept : std::min(whole_row, tile_length);
    pass.kept = std::min(pass.span, count);
    pass.target = positions;
    if (!pass.is_last()) {
      std::optional<Operand>& buffer = buffers[number % 2];
      if (!buffer)
        buffer = launches.scratch(DType::Long, Geometry::contiguous({pass.rows(), pass.length_of_runs(), pass.words}));
      pass.target = entries_in(*buffer, pass.rows(), pass.length_of_runs(), pass.words);
    }
    if (merges) {
      launches.all.push_back(std::make_unique<MergeKernel>(pass));
    } else {
      launches.all.push_back(std::make_unique<TileSortKernel>(pass));
    }
    if (pass.is_last()) return;
    pass.source = pass.target;
    pass.is_first = false;
  }
}

}  // namespace relight::cuda
