#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/codegen/vector_math.h"
#include "backends/cpu/kernels/attention/attention_operands.h"
#include "backends/cpu/kernels/attention/sequence_rows.h"
#include "backends/cpu/kernels/contractions.h"
#include "backends/cpu/kernels/epilogue.h"
#include "backends/cpu/kernels/packing.h"
#include "runtime/ops/nested/ragged_attention.h"

namespace relight::cpu {
namespace {

using namespace emit;
using enum AttentionOperands::Input;

/// Each task packs its head's keys and values, which is worth it for this many queries.
constexpr int64_t least_block_rows = 48;
constexpr int64_t most_block_rows = 384;
/// The scores of one tile of queries stay in the first-level cache.
constexpr int64_t most_span_keys = 512;

/// The blocks of each head, and the most queries in one.
std::array<int64_t, 2> divide_queries(int64_t heads, int64_t queries, int64_t threads) {
  int64_t blocks = ceil_div(queries, most_block_rows);
  while ((heads * blocks) % threads != 0 && queries / (blocks + 1) >= least_block_rows) ++blocks;
  return {blocks, ceil_div(queries, blocks)};
}

int64_t keys_per_span(int64_t keys, int64_t key_bytes, int64_t tile_width, int64_t cache_bytes) {
  const int64_t most_keys = std::clamp<int64_t>(cache_bytes / 4 / key_bytes, 1, most_span_keys);
  return round_up(ceil_div(keys, ceil_div(keys, most_keys)), tile_width);
}

/// A task is a block of one head's queries. It takes the keys and values in *spans* that fit the cache. For each
/// span and each tile of queries, it computes the scores, their weights, and the product with the values.
///
/// The softmax is online (Milakov and Gimelshein, 2018): weights are taken relative to a query's highest score so
/// far, and what earlier spans contributed shrinks when that rises.
///
/// A tile leaves out the last keys of a span if they are hidden from all its queries, as a causal or a padding mask
/// makes them. It does not if a NaN, an infinity or an overflow could reach the result through such a key.
///
/// In ragged attention, a task keeps to the rows of one sequence. All are given as many tasks as the longest needs.
class AttentionKernel final : public KernelCode {
 public:
  AttentionKernel(LoopForm form, const AttentionNode& attention, const Context& context)
      : KernelCode("attention"),
        form_(std::move(form)),
        operands_(attention, *this, context),
        batch_rank_(std::ssize(form_.sizes) - 2),
        score_tile_(Tile::widest(attention.query->type()->dtype(), context)),
        value_tile_(score_tile_.dtype(), form_.sizes.back(), 1, context),
        keys_(attention.key, batch_rank_ + 1, batch_rank_, score_tile_, *this),
        values_(attention.value, batch_rank_, batch_rank_ + 1, value_tile_, *this),
        epilogue_(form_, batch_rank_, value_tile_.vector().lanes, form_.sizes.back(), *this) {
    score_tile_.describe_to(*this);
    value_tile_.describe_to(*this);
    vacant_ = variable_bits(std::bit_cast<int64_t>(attention.vacant));
    queries_ = variable(attention.query->type()->geometry().sizes[batch_rank_]);
    key_count_ = variable(attention.key->type()->geometry().sizes[batch_rank_]);
    if (const auto ragged = RaggedAttentionNode::of({*form_.contraction, form_.kernel});
        structural(ragged.has_value())) {
      queries_ = query_rows_.emplace(ragged->query_offsets, queries_, ragged->longest_query, *this).longest();
      key_count_ = key_rows_.emplace(ragged->key_offsets, key_count_, ragged->longest_key, *this).longest();
    }
    depth_ = variable(attention.key->type()->geometry().sizes.back());
    columns_ = variable(form_.sizes.back());
    divide_into_tasks(context);
    reserve_scratch(context);
  }

  std::vector<const Routine*> callees() const override {
    return {&score_tile_, &value_tile_, &keys_.packer, &values_.packer};
  }

 private:
  /// Some queries of one head, against some of its keys.
  struct Patch {
    std::span<const Val> batch;
    Val first_query, queries;
    Val first_slot;  ///< The position of the first query in its block.
    Val first_key, keys;
    Val is_first_span, is_last_span;
  };
  /// What is known of the numbers in a span's keys and values.
  enum Magnitudes : uint8_t { Unchecked, Moderate, Extreme };

  int64_t bytes() const { return size_of(score_tile_.dtype()); }
  Element element() const { return score_tile_.vector().element; }
  const Tile& lower_tile() const { return score_tile_.rows() <= value_tile_.rows() ? score_tile_ : value_tile_; }

  void divide_into_tasks(const Context& context) {
    // Sequences come first, so that a thread mostly reads rows that it has projected itself.
    if (query_rows_) call().tasks *= task_sizes_.emplace_back(query_rows_->sequences()).value();
    for (int64_t dim = 0; dim < batch_rank_; ++dim)
      call().tasks *= task_sizes_.emplace_back(variable(form_.sizes[dim])).value();
    const Size heads = call().tasks;
    const Size queries = queries_.value();
    const auto [blocks, block_rows] = computed<divide_queries>(heads, queries, context.threads());
    block_rows_ = block_rows;
    if (query_rows_) most_queries_ = variable(block_rows);
    call().tasks *= task_sizes_.emplace_back(variable(blocks)).value();
    call().cycles =
        heads * score_tile_.cycles(queries, depth_.value() + columns_.value(), key_count_.value()) + epilogue_.cycles();
  }

  void reserve_scratch(const Context& context) {
    const Size key_bytes = (depth_.value() + columns_.value()) * bytes();
    const Size span =
        computed<keys_per_span>(key_count_.value(), key_bytes, score_tile_.width(), context.machine.cache_bytes);
    span_ = variable(span);
    key_panel_depth_ = variable(keys_.packer.padded_depth(depth_.value()));
    // One more step keeps the rows out of each other's cache sets.
    score_stride_ = variable(span + operands_.softmax_lanes());
    sum_stride_ = variable(round_up(columns_.value(), value_tile_.width()));
    packed_keys_ = add_scratch(span * key_panel_depth_.value() * bytes());
    packed_values_ = add_scratch(span * sum_stride_.value() * bytes());
    scores_ = add_scratch(lower_tile().rows() * score_stride_.value() * bytes());
    products_ = add_scratch(lower_tile().rows() * sum_stride_.value() * bytes());
    sums_ = add_scratch(block_rows_ * sum_stride_.value() * bytes());
    peaks_ = add_scratch(block_rows_ * bytes());
    totals_ = add_scratch(block_rows_ * bytes());
  }

  Val in_scratch(Extent array, Val index) const { return offset(scratch_pointer(array), index, bytes()); }
  AttentionOperands::Scores scores_of(const Patch& patch, Val row) const {
    return {in_scratch(scores_, row * score_stride_), patch.first_key, patch.keys};
  }

  /// The queries and the keys of the task with these indices, of which it leaves those of the batch.
  std::pair<Rows, Rows> take_rows(std::vector<Val>& indices) const {
    const Val block = indices.back();
    indices.pop_back();
    if (!query_rows_) {
      const auto [first, count] = even_share(block, task_sizes_.back(), queries_);
      return {{first, count}, {0, key_count_}};
    }
    const Val sequence = indices.front();
    indices.erase(indices.begin());
    const Rows queries = query_rows_->emit(sequence).block(block, most_queries_);
    const Rows keys = key_rows_->emit(sequence);
    report_fault((queries.count > 0) & equal(keys.count, 0));  // Nothing would be stored; the reference gives zeros.
    return {queries, {keys.first, select(queries.count > 0, keys.count, 0)}};
  }

  void emit_tasks(Val begin, Val end) const override {
    loop(begin, end, 1, [&](Val task) {
      std::vector<Val> batch = unravel(task, task_sizes_);
      const auto [block, all_keys] = take_rows(batch);
      const auto [first_query, queries] = block;
      loop(queries, [&](Val slot) {
        store(constant(element(), -HUGE_VAL), in_scratch(peaks_, slot));
        store(constant(element(), 0), in_scratch(totals_, slot));
      });
      loop(all_keys.first, all_keys.end(), span_, [&](Val first_key) {
        const Val keys = min(all_keys.end() - first_key, span_);
        keys_.emit_pack(scratch_pointer(packed_keys_), key_panel_depth_, operands_.start_of_row(Key, batch, first_key),
                        depth_, 0, keys);
        values_.emit_pack(scratch_pointer(packed_values_), span_, operands_.start_of_row(Values, batch, first_key),
                          keys, 0, columns_);
        const Variable magnitudes(int64_t{Unchecked});
        lower_tile().for_each_run(0, queries, [&](Val slot, Val rows) {
          Patch patch{batch,
                      first_query + slot,
                      rows,
                      slot,
                      first_key,
                      keys,
                      equal(first_key, all_keys.first),
                      equal(first_key + keys, all_keys.end())};
          if (operands_.may_hide_keys()) patch.keys = emit_needed_keys(patch, magnitudes);
          emit_patch(patch);
        });
      });
    });
  }

  /// How many of the keys of `patch` must be computed. It is at least one.
  Val emit_needed_keys(const Patch& patch, const Variable& magnitudes) const {
    const Variable needed(1);
    const Variable row(patch.queries);  // The last query is the likeliest to need all keys.
    while_loop([&] { return (row.get() > 0) & (needed.get() < patch.keys); },
               [&] {
                 row.set(row.get() - 1);
                 needed.set(max(needed.get(), emit_needed_keys_of(patch, row.get())));
               });
    when(needed.get() < patch.keys, [&] {
      when(equal(magnitudes.get(), int64_t{Unchecked}),
           [&] { magnitudes.set(select(emit_has_moderate_span(patch), int64_t{Moderate}, int64_t{Extreme})); });
      const Val has_moderate_queries =
          operands_.emit_is_moderate(operands_.row_pointer(Query, patch.batch, patch.first_query), patch.queries,
                                     operands_.row_stride(Query, batch_rank_), depth_);
      needed.set(select(has_moderate_queries & equal(magnitudes.get(), int64_t{Moderate}), needed.get(), patch.keys));
    });
    return needed.get();
  }

  /// A query that has seen no key yet may end up weighting the hidden ones alike, so it needs them all.
  Val emit_needed_keys_of(const Patch& patch, Val row) const {
    const Val count =
        operands_.emit_count_until_hidden(patch.batch, patch.first_query + row, patch.first_key, patch.keys);
    const Val peak = load(element(), in_scratch(peaks_, patch.first_slot + row));
    return select((count > 0) | (peak > operands_.lowest()), count, patch.keys);
  }

  Val emit_has_moderate_span(const Patch& patch) const {
    const auto is_moderate = [&](AttentionOperands::Input input, const UnpackedMatrix& matrix, Val depth, Val columns) {
      const Val first = operands_.row_pointer(input, patch.batch, patch.first_key);
      return matrix.is_transposed ? operands_.emit_is_moderate(first, columns, matrix.stride, depth)
                                  : operands_.emit_is_moderate(first, depth, matrix.stride, columns);
    };
    const Val has_moderate_keys = is_moderate(Key, keys_, depth_, patch.keys);
    return has_moderate_keys & is_moderate(Values, values_, patch.keys, columns_);
  }

  void emit_patch(const Patch& patch) const {
    const Val term = stack_memory(Tile::term_bytes);
    const Val rows = Tile::row_numbers(0, patch.queries);
    Tile::emit_term(term, 0, operands_.row_pointer(Query, patch.batch, rows + patch.first_query),
                    scratch_pointer(packed_keys_));
    const Val key_panels = (patch.keys + (score_tile_.width() - 1)) / score_tile_.width();
    score_tile_.emit_call(
        {scratch_pointer(scores_), score_stride_, patch.queries, term, 1, depth_, key_panels, key_panel_depth_});

    const Val shifts = stack_memory(Tile::most_rows * bytes());
    const Val decays = stack_memory(Tile::most_rows * bytes());
    loop(patch.queries, [&](Val row) {
      const Val peak_pointer = in_scratch(peaks_, patch.first_slot + row);
      const Val old_peak = load(element(), peak_pointer);
      const Val peak =
          max(old_peak, operands_.emit_scores(scores_of(patch, row), patch.batch, patch.first_query + row));
      const Val shift = AttentionOperands::shift_for(peak);
      store(peak, peak_pointer);
      store(shift, offset(shifts, row, bytes()));
      store(old_peak - shift, offset(decays, row, bytes()));
    });
    const Shape each_row(element(), Tile::most_rows);
    store(exp_of_negative(load(each_row, decays, first_lanes(patch.queries, Tile::most_rows))), decays);
    loop(patch.queries, [&](Val row) {
      const Val added = operands_.emit_weights(scores_of(patch, row), load(element(), offset(shifts, row, bytes())));
      const Val total = in_scratch(totals_, patch.first_slot + row);
      const Val decay = load(element(), offset(decays, row, bytes()));
      store(multiply_add(load(element(), total), decay, added), total);
    });

    Tile::emit_term(term, 0, in_scratch(scores_, rows * score_stride_), scratch_pointer(packed_values_));
    value_tile_.emit_call({scratch_pointer(products_), sum_stride_, patch.queries, term, 1, patch.keys,
                           Val(sum_stride_) / value_tile_.width(), span_});
    emit_sums(patch, decays);
  }

  /// Adds this span's products to the sums. After the last span, they are normalized and stored.
  void emit_sums(const Patch& patch, Val decays) const {
    const Shape vector = value_tile_.vector();
    loop(patch.queries, [&](Val row) {
      const Val slot = patch.first_slot + row;
      const Val decay = load(element(), offset(decays, row, bytes()));
      const Val total = load(element(), in_scratch(totals_, slot));
      const Val inverse = 1.0 / total;
      const Val factor =
          select(patch.is_last_span, select(equal(total, 0.0), operands_.emit_number(vacant_), inverse), 1.0);
      loop(0, columns_, vector.lanes, [&](Val column) {
        const Val sums = in_scratch(sums_, (slot * sum_stride_) + column);
        const Val before = select(patch.is_first_span, 0.0, load(vector, sums));
        store(multiply_add(before, decay, load(vector, in_scratch(products_, (row * sum_stride_) + column))) * factor,
              sums);
      });
    });
    when(patch.is_last_span, [&] {
      epilogue_.emit(patch.batch, {patch.first_query, patch.queries, 0, columns_,
                                   in_scratch(sums_, patch.first_slot * sum_stride_), sum_stride_});
    });
  }

  LoopForm form_;
  AttentionOperands operands_;
  int64_t batch_rank_;
  Tile score_tile_;
  Tile value_tile_;
  UnpackedMatrix keys_;
  UnpackedMatrix values_;
  Epilogue epilogue_;
  Extent vacant_;
  Extent queries_, key_count_, depth_, columns_;  ///< If it is ragged, the first two are those of the longest sequence.
  std::optional<SequenceRows> query_rows_, key_rows_;
  Extent most_queries_;
  Extent span_, key_panel_depth_, score_stride_, sum_stride_;
  Extent packed_keys_, packed_values_, scores_, products_, sums_, peaks_, totals_;
  std::vector<Extent> task_sizes_;
  Size block_rows_;
};

}  // namespace

std::unique_ptr<KernelCode> make_attention_kernel(LoopForm form, const Context& context) {
  const auto ragged = RaggedAttentionNode::of({*form.contraction, form.kernel});
  const auto attention = ragged ? ragged->whole() : form.contraction_as<AttentionNode>();
  return std::make_unique<AttentionKernel>(std::move(form), attention, context);
}

}  // namespace relight::cpu
