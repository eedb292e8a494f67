#include "backends/cuda/kernels/attention/attention.h"

#include <bit>
#include <cmath>

#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/attention/merge_kernel.h"
#include "backends/cuda/kernels/attention/online_softmax.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/tail.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// Whether the rows of `operand` consist of dense and aligned runs of `length` elements.
bool has_aligned_runs(const Operand& operand, int64_t length) {
  const Geometry& geometry = operand.geometry;
  const auto keeps_alignment = [&](int64_t dim) {
    return geometry.sizes[dim] == 1 || geometry.strides[dim] % length == 0;
  };
  return geometry.strides.back() == 1 && geometry.sizes.back() % length == 0 &&
         operand.alignment() >= length * size_of(operand.dtype) &&
         std::ranges::all_of(identity_order(geometry.rank() - 1), keeps_alignment);
}

/// `unravel` for an index below 2^32. Its results then take one register each.
std::vector<Val> unravel_small(Val index, std::span<const Extent> sizes) {
  std::vector<Val> indices = unravel(index & UINT32_MAX, sizes);
  for (Val& part : indices) part = part & UINT32_MAX;
  return indices;
}

/// A block walks along its keys a tile at a time, and each of its warps keeps the queries, the scores and the sums of
/// 16 rows in registers. Values arrive in shared memory while the keys are multiplied, and the next keys while the
/// values are.
class AttentionKernel final : public Kernel {
 public:
  /// `result` has the parts as its first dimension. With `partial`, it is that one's sums.
  AttentionKernel(const FusedAttentionNode& fused, Tiling tiling, const Operand& result, const PartialResults* partial)
      : Kernel("attention"),
        tiling_(describe(std::move(tiling))),
        query_(add_matrices(fused.attention.query)),
        key_(add_matrices(fused.attention.key)),
        value_(add_matrices(fused.attention.value)),
        bias_(add_optional(fused.attention.bias)),
        mask_(add_optional(fused.attention.mask)),
        result_(add_strided(result)),
        stores_pairs_(structural(has_aligned_runs(result, 2))),
        later_keys_(structural(fused.later_keys)),
        rows_(variable(tiling_.rows)),
        keys_(variable(fused.attention.key->type()->geometry().sizes.end()[-2])),
        part_keys_(variable(tiling_.part_keys)),
        scale_(variable_bits(std::bit_cast<int64_t>(fused.attention.scale))),
        vacant_(variable_bits(std::bit_cast<int64_t>(fused.attention.vacant))) {
    check(tiling_.rows <= UINT32_MAX, "{} queries are too many for the same keys", tiling_.rows);
    if (structural(partial != nullptr)) statistics_ = {add_strided(partial->peaks), add_strided(partial->totals)};
    const Dims& sizes = fused.attention.query->type()->geometry().sizes;
    for (const int64_t dim : tiling_.own_dims) grid_.push_back(variable(sizes[dim]));
    grid_.insert(grid_.end(), {partial ? variable(tiling_.parts) : fixed(1), variable(tiling_.row_groups),
                               fixed(tiling_.column_groups)});
    row_sizes_.push_back(variable(sizes.end()[-2]));
    for (const int64_t dim : tiling_.shared_dims) row_sizes_.push_back(variable(sizes[dim]));
    set_block_tasks(tiling_.blocks, tiling_.threads());
  }

 private:
  class Emission;

  struct Matrices {
    Strided elements;
    RowLayout rows;
  };

  struct Statistics {
    Strided peaks, totals;
  };

  /// The layouts of its tiles follow from these choices and from the operands' types and widths.
  Tiling describe(Tiling tiling) {
    for (const Dims* dims : {&tiling.own_dims, &tiling.shared_dims}) {
      structural(dims->size());
      for (const int64_t dim : *dims) structural(dim);
    }
    for (const bool choice : {tiling.is_ampere, tiling.uses_tensor_cores}) structural(choice);
    for (const int count : {tiling.warps, tiling.columns, tiling.keys}) structural(count);
    return tiling;
  }

  Matrices add_matrices(Value* value) {
    const Operand operand = Operand::of(value);
    const Strided elements = add_strided(operand);
    return {elements,
            {operand.dtype, structural<int64_t>(operand.geometry.sizes.back()), elements.strides.back(),
             structural(has_aligned_runs(operand, chunk_bytes / size_of(operand.dtype)))}};
  }

  std::optional<Strided> add_optional(Value* value) {
    return add_if_given(value ? std::optional(Operand::of(value)) : std::nullopt);
  }

  void emit_task(Val task, Val member) const override;

  Tiling tiling_;
  Matrices query_, key_, value_;
  std::optional<Strided> bias_, mask_;
  Strided result_;
  std::optional<Statistics> statistics_;
  bool stores_pairs_;
  LaterKeys later_keys_;
  Extent rows_, keys_, part_keys_;
  Extent scale_, vacant_;          ///< The bits of doubles.
  std::vector<Extent> grid_;       ///< The sizes of the own dimensions, and the counts of parts, row and column groups.
  std::vector<Extent> row_sizes_;  ///< The number of queries, and the sizes of the shared dimensions.
};

/// What one thread does for its block's task.
class AttentionKernel::Emission {
 public:
  Emission(const AttentionKernel& kernel, Val task, Val thread)
      : kernel_(kernel),
        tiling_(kernel.tiling_),
        thread_(thread),
        position_(unravel_small(task, kernel.grid_)),
        part_(position_.end()[-3]),
        // The last rows go first, since under a causal mask they take longest.
        first_row_((kernel.grid_.end()[-2] - position_.end()[-2] - 1) * tiling_.block_rows()),
        first_column_(position_.back() * tiling_.columns),
        own_column_(sum_place(thread, 0).column),
        first_key_(part_ * kernel.part_keys_),
        end_key_(min(first_key_ + kernel.part_keys_, kernel.keys_)),
        rows_{own_row(0), own_row(2)} {
    if (kernel.later_keys_ == LaterKeys::Replaced) end_key_ = end_for(locate(first_row_ + (tiling_.block_rows() - 1)));
  }

  void emit_block() const {
    const Tile keys = tile_of(kernel_.key_, tiling_.key_tile, 0);
    const Tile values = tile_of(kernel_.value_, tiling_.value_tile, first_column_);
    const auto fetch_keys = [&](Val first) {
      when(first < end_key_, [&] { keys.start_filling(thread_, first, end_key_); });
    };
    fetch_keys(first_key_);
    const Strided& queries = kernel_.query_.elements;
    const auto products = WarpProducts::make(tiling_, kernel_.query_.rows,
                                             {queries.pointer(rows_[0].indices), queries.pointer(rows_[1].indices)});
    const Val common_end = end_for(locate(first_row_));
    const OnlineSoftmax softmax;
    const FragmentVariables sums(tiling_.columns);
    loop(first_key_, end_key_, tiling_.keys, [&](Val first) {
      keys.finish_filling();
      values.start_filling(thread_, first, end_key_);
      const Fragments plain = products->scores(keys);
      values.finish_filling();
      fetch_keys(first + tiling_.keys);

      const FragmentVariables scores(tiling_.keys);
      when(
          first + tiling_.keys <= common_end, [&] { scores.set(adjust(plain, first, Edge::Far)); },
          [&] { scores.set(hide_unseen(adjust(plain, first, Edge::Near), first)); });
      Fragments faded = sums.get();
      const Fragments weights = softmax.weigh(scores.get(), faded);
      sums.set(products->add_weighted(faded, weights, values));
    });
    for (const size_t row : {0, 1}) finish_row(row, softmax, sums.get());
  }

 private:
  /// A row beyond the end repeats the last one, and is not stored.
  struct Row {
    std::vector<Val> indices;  ///< They cover the batch dimensions and the query.
    Val exists;
  };

  /// Whether a tile may have keys that some row does not see, or that do not exist.
  enum class Edge : uint8_t { Far, Near };

  Row locate(Val number) const {
    const std::vector<Val> within = unravel_small(min(number, kernel_.rows_ - Val(1)), kernel_.row_sizes_);
    std::vector<Val> indices(kernel_.query_.elements.strides.size() - 1, 0);
    for (size_t i = 0; i < tiling_.own_dims.size(); ++i) indices[tiling_.own_dims[i]] = position_[i];
    for (size_t i = 0; i < tiling_.shared_dims.size(); ++i) indices[tiling_.shared_dims[i]] = within[i + 1];
    indices.back() = within[0];
    return {indices, number < kernel_.rows_};
  }

  /// The row of this thread's sum number `index`.
  Row own_row(int index) const {
    const Val first_of_warp = first_row_ + (thread_ / warp_size * fragment_rows);
    return locate(first_of_warp + sum_place(thread_ & (warp_size - 1), index).row);
  }

  /// The end of the keys that `row` sees in this block.
  Val end_for(const Row& row) const {
    return kernel_.later_keys_ == LaterKeys::Seen ? end_key_ : min(row.indices.back() + 1, end_key_);
  }

  Tile tile_of(const Matrices& matrices, TileLayout layout, Val first_column) const {
    const std::vector<Val>& indices = rows_[0].indices;
    const Val start = matrices.elements.pointer(std::span(indices).first(indices.size() - 1));
    return {tiling_, layout, {start, matrices.elements.strides.end()[-2], matrices.rows, first_column}};
  }

  static Val as_float(Val bits) { return convert(bit_cast(bits, Element::F64), Element::F32); }

  /// Applies the scale, the mask and the bias to the products with the keys from `first` on.
  Fragments adjust(Fragments scores, Val first, Edge edge) const {
    for (size_t i = 0; i < scores.size(); ++i) {
      const auto read = [&](const Strided& operand) {
        const auto after = [&](Val pointer, Val keys) {
          return offset(pointer, keys * operand.strides.back(), size_of(operand.dtype));
        };
        const Val own = after(operand.pointer(rows_[row_of(i)].indices), first + own_column_);
        const Val distance = edge == Edge::Far ? column_of(i) : min(column_of(i), end_key_ - first - own_column_ - 1);
        return load_elements(operand.dtype, after(own, distance), {}, 1, {});
      };
      scores[i] = scores[i] * as_float(kernel_.scale_);
      if (kernel_.mask_) scores[i] = select(read(*kernel_.mask_), 0.0, scores[i]);
      if (!kernel_.bias_) continue;
      const Val bias = read(*kernel_.bias_);
      scores[i] =
          kernel_.bias_->dtype == DType::Bool ? select(bias, scores[i], scores[i] - HUGE_VAL) : scores[i] + bias;
    }
    return scores;
  }

  Fragments hide_unseen(Fragments scores, Val first) const {
    for (size_t i = 0; i < scores.size(); ++i) {
      const auto is_before = [&](Val end) {
        return column_of(i) < convert(min(max(end - first, 0), tiling_.keys) - own_column_, Element::I32);
      };
      const Val hidden = kernel_.later_keys_ == LaterKeys::Biased
                             ? select(is_before(end_key_), scores[i] - HUGE_VAL, -HUGE_VAL)
                             : -HUGE_VAL;
      scores[i] = select(is_before(end_for(rows_[row_of(i)])), scores[i], hidden);
    }
    return scores;
  }

  void finish_row(size_t row, const OnlineSoftmax& softmax, const Fragments& sums) const {
    const Val total = softmax.total(row);
    std::vector<Val> indices{part_};
    indices.insert(indices.end(), rows_[row].indices.begin(), rows_[row].indices.end());
    when(rows_[row].exists, [&] {
      const std::optional<Statistics>& statistics = kernel_.statistics_;
      const Val factor = statistics ? constant(Element::F32, 1) : normalizer(total, as_float(kernel_.vacant_));
      const Val start = kernel_.result_.pointer(indices);
      for (size_t i = 0; i < sums.size(); i += 2) {
        if (row_of(i) == row) store_pair(interleaved(sums[i], sums[i + 1]) * factor, start, column_of(i));
      }
      if (!statistics) return;
      when(equal(first_column_ + own_column_, 0), [&] {
        const Val peak = softmax.peak(row);
        store(peak, statistics->peaks.pointer(indices));
        store(total, statistics->totals.pointer(indices));
      });
    });
  }

  void store_pair(Val pair, Val row, int64_t distance) const {
    const Strided& result = kernel_.result_;
    const int lanes = kernel_.stores_pairs_ ? 2 : 1;
    for (int i = 0; i < 2; i += lanes) {
      const Val column = first_column_ + own_column_ + (distance + i);
      when(column < kernel_.value_.rows.width, [&] {
        const Val pointer = offset(row, column * result.strides.back(), size_of(result.dtype));
        store_elements(result.dtype, lanes == 2 ? pair : lane(pair, i), pointer, result.strides.back(), lanes, {});
      });
    }
  }

  const AttentionKernel& kernel_;
  const Tiling& tiling_;
  Val thread_;
  std::vector<Val> position_;  ///< The block's indices in the grid.
  Val part_, first_row_, first_column_;
  Val own_column_;  ///< Where this thread's first sum lies in a fragment.
  Val first_key_, end_key_;
  std::array<Row, 2> rows_;
};

void AttentionKernel::emit_task(Val task, Val member) const { Emission(*this, task, member).emit_block(); }

/// `result` as the only part.
Operand as_one_part(const Operand& result) {
  Geometry geometry{result.geometry.sizes, result.geometry.strides};
  geometry.sizes.insert(geometry.sizes.begin(), 1);
  geometry.strides.insert(geometry.strides.begin(), 0);
  return result.viewed(geometry);
}

}  // namespace

std::optional<IValue> lower_attention(const Operator& op, Args args) {
  constexpr int64_t deepest = 256;
  const Tensor& query = args[0].to_tensor();
  const DType dtype = query.dtype();
  const bool fits =
      (dtype == DType::Float || dtype == DType::Half || dtype == DType::BFloat16) && query.size(-1) <= deepest;
  if (fits && FusedAttentionCall::of({op, args})) return std::nullopt;
  const std::optional<AttentionCall> plain = AttentionCall::of({op, args});
  return fits && plain ? IValue(attend_fused({*plain})) : op.body(args);
}

bool repays_dense_rows(const FusedAttentionNode& fused, size_t input, const Geometry& geometry) {
  constexpr int64_t many_queries = 128;  // From here on, several blocks read each key.
  const bool is_key_or_value = input == 1 || input == 2;
  return is_key_or_value && geometry.strides.back().hint() > 1 &&
         fused.attention.query->type()->geometry().sizes.end()[-2].hint() >= many_queries;
}

Launches launch_attention(const LoopForm& form, AttentionHardware hardware) {
  const auto fused = form.contraction_as<FusedAttentionNode>();
  const Tiling tiling(fused.attention, hardware);
  Launches launches;
  const auto attend_into = [&](const Operand& result) -> std::unique_ptr<Launch> {
    if (tiling.parts == 1) return std::make_unique<AttentionKernel>(fused, tiling, as_one_part(result), nullptr);
    const PartialResults partial(launches, tiling.parts, form.sizes);
    launches.all.push_back(std::make_unique<AttentionKernel>(fused, tiling, partial.sums, &partial));
    return make_merge_kernel(partial, fused.attention.vacant, result);
  };
  const std::optional<Tail> tail = match_tail(form, std::ssize(form.sizes) - 1);
  add_contraction(launches, form, tail && tail->is_empty(), identity_order(std::ssize(form.sizes)), attend_into);
  return launches;
}

}  // namespace relight::cuda
