#include "backends/cuda/kernels/primitives/nonzero.h"

#include "backends/cuda/kernels/primitives/scan.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// The running count of the elements that are not zero says in which row the coordinates of each belong.
class NonzeroKernel final : public ScanningKernel {
 public:
  /// A pass that only counts has no `coordinates`.
  NonzeroKernel(const Operand& elements, const Dims& sizes, const ScanPass& pass,
                const std::optional<Operand>& coordinates)
      : ScanningKernel("nonzero", ScanShape::of(1, elements.geometry.numel()), pass),
        elements_(add_strided(elements)),
        places_(sizes, *this),
        coordinates_(add_if_given(coordinates)) {}

 private:
  Val element(Val /*row*/, Val position) const override {
    return convert(convert(elements_.read({position}), Element::Bit), Element::I64);
  }

  Val join(Val earlier, Val later) const override { return earlier + later; }

  void deliver(Val /*row*/, Val position, Val own, Val running) const override {
    when(own > 0, [&] {
      const std::vector<Val> indices = places_.unravel(position);
      for (size_t dim = 0; dim < indices.size(); ++dim) coordinates_->write({running - 1, dim}, indices[dim]);
    });
  }

  Strided elements_;
  Space places_;
  std::optional<Strided> coordinates_;
};

}  // namespace

int64_t nonzero_parts(int64_t length) { return ScanShape::of(1, length).parts(); }

void add_nonzero_counts(Launches& launches, const Operand& elements, const Operand& counts) {
  const bool has_parts = counts.geometry.numel() > 1;
  const Operand totals =
      has_parts ? launches.scratch(DType::Long, Geometry::contiguous(counts.geometry.sizes)) : counts;
  launches.all.push_back(std::make_unique<NonzeroKernel>(elements, Dims(), ScanPass{.totals = totals}, std::nullopt));
  if (has_parts) add_scan(launches, Scan::Sum, totals, counts);
}

std::unique_ptr<Launch> make_nonzero_kernel(const Operand& elements, const Dims& sizes, const Operand& counts,
                                            const Operand& coordinates) {
  return std::make_unique<NonzeroKernel>(elements, sizes, ScanPass{.carries = counts}, coordinates);
}

}  // namespace relight::cuda
