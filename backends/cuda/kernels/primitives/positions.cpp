#include "backends/cuda/kernels/primitives/positions.h"

#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/kernels/primitives/sort_entries.h"
#include "backends/cuda/threads/space.h"

namespace relight::cuda {
namespace {

using namespace emit;

class IotaKernel final : public Kernel {
 public:
  explicit IotaKernel(const Operand& result) : Kernel("iota"), result_(add_strided(result)) {
    set_tasks(result.geometry.numel(), 1);
  }

 private:
  void emit_task(Val task, Val /*member*/) const override { result_.write({task}, task); }

  Strided result_;
};

class PickKernel final : public Kernel {
 public:
  PickKernel(const Operand& order, const Operand& ranks, const Operand& result)
      : Kernel("pick"),
        order_(add_strided(order)),
        ranks_(add_strided(ranks)),
        result_(add_strided(result)),
        length_(variable(order.geometry.sizes[1])) {
    set_tasks(result.geometry.numel(), 1);
  }

  bool can_fault() const override { return true; }

 private:
  void emit_task(Val row, Val /*member*/) const override {
    const Val rank = ranks_.read({row});
    const Val is_valid = is_within(rank, length_);
    report_fault(~is_valid);
    when(is_valid, [&] { result_.write({row}, order_.read({row, rank})); });
  }

  Strided order_, ranks_, result_;
  Extent length_;
};

/// It probes where the CPU does, so that both agree even on rows that are not sorted.
class SearchKernel final : public Kernel {
 public:
  SearchKernel(const Operand& sorted, const Operand& values, bool is_right, const Operand& result)
      : Kernel("search"),
        sorted_(add_strided(sorted)),
        values_(add_strided(values)),
        result_(add_strided(result)),
        places_(values.geometry.sizes, *this),
        length_(variable(sorted.geometry.sizes[1])),
        is_right_(structural(is_right)) {
    set_tasks(values.geometry.numel(), 1);
  }

 private:
  /// Floats stay as they are, since no comparison with NaN holds, which sends the search to the right.
  static Val comparable(const Strided& matrix, const std::vector<Val>& place) {
    const Val element = matrix.read(place);
    return is_floating(matrix.dtype) ? element : sort_key(element, matrix.dtype);
  }

  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> place = places_.unravel(task);
    const Val value = comparable(values_, place);
    const Variable low(0);
    const Variable high(length_);
    while_loop([&] { return low.get() < high.get(); },
               [&] {
                 const Val middle = (low.get() + high.get()) >> 1;
                 const Val boundary = comparable(sorted_, {place[0], middle});
                 const Val goes_left = is_right_ ? value < boundary : value <= boundary;
                 low.set(select(goes_left, low.get(), middle + 1));
                 high.set(select(goes_left, middle, high.get()));
               });
    result_.write(place, low.get());
  }

  Strided sorted_, values_, result_;
  Space places_;
  Extent length_;
  bool is_right_;
};

}  // namespace

std::unique_ptr<Launch> make_iota_kernel(const Operand& result) { return std::make_unique<IotaKernel>(result); }

std::unique_ptr<Launch> make_pick_kernel(const Operand& order, const Operand& ranks, const Operand& result) {
  return std::make_unique<PickKernel>(order, ranks, result);
}

std::unique_ptr<Launch> make_search_kernel(const Operand& sorted, const Operand& values, bool is_right,
                                           const Operand& result) {
  return std::make_unique<SearchKernel>(sorted, values, is_right, result);
}

}  // namespace relight::cuda
