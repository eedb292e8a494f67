#include <bit>
#include <cmath>

#include "backends/codegen/element_code.h"
#include "backends/codegen/vector_math.h"
#include "backends/cuda/kernels/contractions.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/tail.h"
#include "runtime/ops/nn/attention.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// The keys are taken a warp at a time. Each thread scores one of them, and then adds up its own columns of their
/// values. What has been added so far is rescaled whenever the highest score rises.
class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(const LoopForm& form, const AttentionNode& attention, const Operand& result)
      : Kernel("attention"),
        queries_(variables({form.sizes.begin(), form.sizes.end() - 1})),
        query_(add_strided(Operand::of(attention.query))),
        key_(add_strided(Operand::of(attention.key))),
        value_(add_strided(Operand::of(attention.value))),
        bias_(add_optional(attention.bias)),
        mask_(add_optional(attention.mask)),
        result_(add_strided(result)),
        keys_(variable(operands()[1].geometry.sizes.end()[-2])),
        depth_(variable(operands()[1].geometry.sizes.back())),
        columns_(variable(form.sizes.back())),
        columns_per_thread_(structural(ceil_div(form.sizes.back(), warp_size))),
        scale_(add_number(attention.scale)),
        vacant_(add_number(attention.vacant)) {
    set_tasks(numel(form.sizes) / form.sizes.back(), warp_size);
  }

 private:
  using Indices = std::vector<Val>;

  std::optional<Strided> add_optional(Value* value) {
    return structural(value != nullptr) ? std::optional(add_strided(Operand::of(value))) : std::nullopt;
  }

  Extent add_number(double number) { return variable(std::bit_cast<int64_t>(number)); }
  Val number(Val value) const { return convert(bit_cast(value, Element::F64), register_type(result_.dtype)); }

  static Val element(const Strided& matrices, Indices batch, Val row, Val column) {
    batch.insert(batch.end(), {row, column});
    return load_elements(matrices.dtype, matrices.pointer(batch), Extent(), 1, {});
  }

  Val score(const Indices& batch, Val query, Val key) const {
    const Variable sum(number(0.0));
    loop(depth_, [&](Val i) {
      const Val left = element(query_, batch, query, i);
      const Val right = element(key_, batch, key, i);
      sum.set(multiply_add(left, right, sum.get()));
    });
    const Val product = sum.get();
    Val result = product * number(scale_);
    if (mask_) result = select(element(*mask_, batch, query, key), 0.0, result);
    return bias_ ? result + element(*bias_, batch, query, key) : result;
  }

  /// Runs `body` with the number and the index of each column that this thread has.
  void over_columns(Val member, const std::function<void(size_t, Val)>& body) const {
    for (int64_t i = 0; i < columns_per_thread_; ++i) {
      const Val column = member + (i * warp_size);
      when(column < columns_, [&] { body(i, column); });
    }
  }

  void emit_task(Val task, Val member) const override {
    Indices batch = unravel(task, queries_);
    const Val query = batch.back();
    batch.pop_back();
    const Variable peak(number(-HUGE_VAL));
    const Variable total(number(0.0));
    std::vector<Variable> sums;
    for (int64_t i = 0; i < columns_per_thread_; ++i) sums.emplace_back(number(0.0));

    loop(0, keys_, warp_size, [&](Val first) {
      const Variable own(number(-HUGE_VAL));
      when(first + member < keys_, [&] { own.set(score(batch, query, first + member)); });
      const auto higher = [](Val a, Val b) { return combine(ReductionKind::Max, a, b); };
      const Val old_peak = peak.get();
      const Val new_peak = higher(old_peak, fold_group(own.get(), warp_size, higher));
      peak.set(new_peak);
      const Val shift = select(equal(new_peak, -HUGE_VAL), 0.0, new_peak);
      const Val weight = exp(own.get() - shift);
      const Val fading = exp(old_peak - shift);
      const Val added = fold_group(weight, warp_size, std::plus());
      total.set(multiply_add(total.get(), fading, added));
      for (const Variable& sum : sums) sum.set(sum.get() * fading);

      loop(min(keys_ - first, warp_size), [&](Val i) {
        const Val share = read_in_warp(weight, i);
        over_columns(member, [&](size_t sum, Val column) {
          const Val term = element(value_, batch, first + i, column);
          sums[sum].set(multiply_add(share, term, sums[sum].get()));
        });
      });
    });

    const Val divisor = total.get();
    const Val inverse = 1.0 / divisor;
    const Val if_vacant = number(vacant_);
    const Val factor = select(equal(divisor, 0.0), if_vacant, inverse);
    over_columns(member, [&](size_t sum, Val column) {
      Indices indices = batch;
      indices.insert(indices.end(), {query, column});
      const Val value = sums[sum].get() * factor;
      store(value, result_.pointer(indices));
    });
  }

  std::vector<Extent> queries_;  ///< The sizes of the batch dimensions, and the number of queries.
  Strided query_, key_, value_;
  std::optional<Strided> bias_, mask_;
  Strided result_;
  Extent keys_, depth_, columns_;
  int64_t columns_per_thread_;
  Extent scale_, vacant_;  ///< The bits of doubles.
};

}  // namespace

Launches launch_attention(const LoopForm& form) {
  Launches launches;
  const std::optional<Tail> tail = match_tail(form, std::ssize(form.sizes) - 1);
  add_contraction(launches, form, tail && tail->is_empty(), identity_order(std::ssize(form.sizes)),
                  [&](const Operand& result) {
                    return std::make_unique<AttentionKernel>(form, form.contraction_as<AttentionNode>(), result);
                  });
  return launches;
}

}  // namespace relight::cuda
