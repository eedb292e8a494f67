#include "backends/cuda/kernels/primitives/roi_align.h"

#include <bit>

#include "backends/codegen/element_code.h"
#include "backends/cuda/kernels/kernel.h"
#include "backends/cuda/threads/space.h"

namespace relight::cuda {
namespace {

using namespace emit;

/// The CPU refuses a bin with more samples along a side.
constexpr double most_samples = 1 << 20;

/// It rounds coordinates as the CPU does, since that decides which pixels a sample lies between.
class RoiAlignKernel final : public Kernel {
 public:
  RoiAlignKernel(const RoiAlign& pooling, const Operand& result)
      : Kernel("roi_align"),
        images_(add_strided(pooling.images)),
        regions_(add_strided(pooling.regions)),
        result_(add_strided(result)),
        image_sizes_(variables(pooling.images.geometry.sizes)),
        result_sizes_(variables(result.geometry.sizes)),
        order_(thread_order(pooling.images.geometry)),
        bins_(result.geometry.permuted(order_).sizes, *this),
        scale_(variable_bits(std::bit_cast<int64_t>(pooling.scale))),
        samples_(variable(pooling.samples)),
        is_aligned_(structural(pooling.is_aligned)) {
    set_tasks(result.geometry.numel(), 1);
  }

  bool can_fault() const override { return true; }

 private:
  /// One bin along one dimension of the image.
  struct Side {
    Val start;
    Val length;
    Val samples;  ///< It is a whole float, and zero after a fault.
    Val pixels;
  };

  /// The two pixels that a sample lies between, and their weights.
  using Neighbours = std::array<std::pair<Val, Val>, 2>;

  /// Neighbouring threads take neighbouring channels if the images hold those side by side, and else neighbouring bins.
  Dims thread_order(const Geometry& images) {
    return structural(images.strides[1] == 1) ? channels_last_order(images.rank()) : identity_order(images.rank());
  }

  Val real(Val number) const { return convert(number, register_type(images_.dtype)); }

  /// The region's corners along `dim` are in its columns `column` and two further.
  Side side_of(std::span<const Val> bin, int dim, int column) const {
    const Val scale = real(bit_cast(scale_, Element::F64));
    const Val low = real(regions_.read({bin[0], column})) * scale;
    const Val high = real(regions_.read({bin[0], column + 2})) * scale;
    const Val start = is_aligned_ ? low - 0.5 : low;
    const Val whole = is_aligned_ ? high - 0.5 - start : max(high - low, 1.0);
    const Val length = whole / real(result_sizes_[dim]);
    const Val samples = select(Val(samples_) > 0, real(samples_), intrinsic(Intrinsic::Ceil, length));
    report_fault(samples > most_samples);
    const Val is_usable = (samples > 0.0) & (samples <= most_samples);
    return {start + (real(bin[dim]) * length), length, select(is_usable, samples, 0.0), image_sizes_[dim]};
  }

  /// Runs `body` for each sample that lies on the image or next to it.
  void over_samples(const Side& side, const std::function<void(const Neighbours&)>& body) const {
    loop(convert(side.samples, Element::I64), [&](Val sample) {
      const Val position = side.start + ((real(sample) + 0.5) * side.length / side.samples);
      when((position >= -1.0) & (position <= real(side.pixels)), [&] {
        const Val last = side.pixels - 1;
        const Val inside = min(max(position, 0.0), real(last));
        const Val before = min(convert(inside, Element::I64), last);
        const Val fraction = inside - real(before);
        body({{{before, Val(1.0) - fraction}, {min(before + 1, last), fraction}}});
      });
    });
  }

  Val average(std::span<const Val> bin, Val image) const {
    const Side rows = side_of(bin, 2, 2);
    const Side columns = side_of(bin, 3, 1);
    const Variable sum(real(0.0));
    over_samples(rows, [&](const Neighbours& ys) {
      over_samples(columns, [&](const Neighbours& xs) {
        for (const auto& [y, row_weight] : ys) {
          for (const auto& [x, column_weight] : xs) {
            const Val pixel = images_.read({image, bin[1], y, x});
            sum.set(multiply_add(row_weight * column_weight, pixel, sum.get()));
          }
        }
      });
    });
    return sum.get() / max(rows.samples * columns.samples, 1.0);
  }

  void emit_task(Val task, Val /*member*/) const override {
    const std::vector<Val> permuted = bins_.unravel(task);
    std::vector<Val> bin = permuted;
    for (size_t i = 0; i < bin.size(); ++i) bin[order_[i]] = permuted[i];
    const Val image = real(regions_.read({bin[0], 0}));
    const Val is_valid = (image > -1.0) & (image < real(image_sizes_[0]));
    report_fault(~is_valid);
    when(is_valid, [&] { result_.write(bin, average(bin, convert(image, Element::I64))); });
  }

  Strided images_, regions_, result_;
  std::vector<Extent> image_sizes_, result_sizes_;
  Dims order_;
  Space bins_;  ///< It has the sizes of the result, in `order_`.
  Extent scale_;
  Extent samples_;
  bool is_aligned_;
};

}  // namespace

std::unique_ptr<Launch> make_roi_align_kernel(const RoiAlign& pooling, const Operand& result) {
  return std::make_unique<RoiAlignKernel>(pooling, result);
}

}  // namespace relight::cuda
