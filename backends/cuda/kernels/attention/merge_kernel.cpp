#include "backends/cuda/kernels/attention/merge_kernel.h"

#include <bit>
#include <cmath>

#include "backends/cuda/kernels/attention/online_softmax.h"
#include "backends/cuda/kernels/kernel.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// A thread takes one element of the result.
class MergeKernel final : public Kernel {
 public:
  MergeKernel(const PartialResults& parts, double vacant, const Operand& result)
      : Kernel("attention_merge"),
        sums_(add_strided(parts.sums)),
        peaks_(add_strided(parts.peaks)),
        totals_(add_strided(parts.totals)),
        result_(add_strided(result)),
        sizes_(variables(result.geometry.sizes)),
        parts_(variable(parts.sums.geometry.sizes[0])),
        vacant_(variable_bits(std::bit_cast<int64_t>(vacant))) {
    set_tasks(result.geometry.numel(), 1);
  }

 private:
  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> indices = unravel(task, sizes_);
    const auto read = [&](const Strided& partial, Val part) {
      std::vector<Val> all{part};
      all.insert(all.end(), indices.begin(), indices.end());
      return load(Element::F32, partial.pointer(std::span(all).first(partial.strides.size())));
    };
    const Variable peak(constant(Element::F32, -HUGE_VAL));
    loop(parts_, [&](Val part) {
      const Val own = read(peaks_, part);
      peak.set(larger_number(peak.get(), own));
    });
    const Variable sum(constant(Element::F32, 0));
    const Variable total(constant(Element::F32, 0));
    loop(parts_, [&](Val part) {
      const Val own = read(peaks_, part);
      const Val share = relative_weight(own, peak.get());
      for (const auto& [variable, partial] : {std::pair(&sum, &sums_), std::pair(&total, &totals_)}) {
        const Val term = read(*partial, part);
        variable->set(multiply_add(share, term, variable->get()));
      }
    });
    const Val vacant = convert(bit_cast(vacant_, Element::F64), Element::F32);
    const Val factor = normalizer(total.get(), vacant);
    result_.write(indices, sum.get() * factor);
  }

  Strided sums_, peaks_, totals_, result_;
  std::vector<Extent> sizes_;
  Extent parts_;
  Extent vacant_;  ///< The bits of a double.
};

}  // namespace

PartialResults::PartialResults(Launches& launches, int64_t parts, Dims sizes) {
  sizes.insert(sizes.begin(), parts);
  sums = launches.scratch(DType::Float, Geometry::contiguous(sizes));
  sizes.pop_back();
  peaks = launches.scratch(DType::Float, Geometry::contiguous(sizes));
  totals = launches.scratch(DType::Float, Geometry::contiguous(sizes));
}

std::unique_ptr<Launch> make_merge_kernel(const PartialResults& parts, double vacant, const Operand& result) {
  return std::make_unique<MergeKernel>(parts, vacant, result);
}

}  // namespace relight::cuda
