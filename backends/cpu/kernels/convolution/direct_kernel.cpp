#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/packing.h"
#include "backends/cpu/kernels/tiled_kernel.h"
#include "backends/cpu/kernels/words.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// A row is an output pixel, and a term is a tap. Where a tap falls into the padding, its row points at zeros.
class DirectKernel final : public TiledKernel {
 public:
  DirectKernel(LoopForm form, const Convolution& convolution, const Dims& pixels, const Tile& tile,
               const Context& context)
      : TiledKernel("convolution", std::move(form), 1, convolution.depth() / per_word(tile.operands()), tile, context) {
    const Geometry& image = convolution.image;
    use_packed(convolution.packed_filters(direct_format(convolution), tile, context), {true}, context);
    input_ = add_operand({convolution.input});
    channels_ = variable(convolution.weight.size(1) / per_word(tile.operands()));
    group_stride_ = variable(convolution.weight.size(1) * image.strides[1]);
    describe_pixels(convolution, pixels);
    is_by_offsets_ = structural(convolution.weight.size(1) <= few_channels);
    is_by_offsets_ ? describe_offsets(convolution) : describe_taps(convolution);
  }

 private:
  /// One dimension of the output's pixels. The first is the batch.
  struct Axis {
    Extent size;
    Extent step;  ///< It counts the input's elements.
    // Only if the input is padded.
    Extent stride;
    Extent input_size;
  };

  void describe_pixels(const Convolution& convolution, const Dims& pixels) {
    is_padded_ = structural(convolution.is_padded());
    Geometry windows{pixels, {convolution.image.strides[0]}};
    for (int64_t dim = 0; dim < convolution.rank(); ++dim)
      windows.strides.push_back(convolution.stride[dim] * convolution.image.strides[dim + 2]);
    // Windows that follow each other evenly, as those of a 1 x 1 convolution do, need no coordinates.
    Size step = 0;
    for (int64_t dim = 0; dim < windows.rank(); ++dim) step = is_same(pixels[dim], 1) ? step : windows.strides[dim];
    Geometry even = Geometry::contiguous(pixels);
    for (Size& stride : even.strides) stride *= step;
    if (!is_padded_ && windows.is_equivalent(even)) windows = {{numel(pixels)}, {step}};
    for (int64_t dim = 0; dim < structural(windows.rank()); ++dim) {
      Axis& axis = axes_.emplace_back(Axis{variable(windows.sizes[dim]), variable(windows.strides[dim])});
      if (!is_padded_ || dim == 0) continue;
      axis.stride = variable(convolution.stride[dim - 1]);
      axis.input_size = variable(convolution.image.sizes[dim + 1]);
    }
  }

  static Size displacement(const Convolution& convolution, const Dims& tap) {
    Size elements = 0;
    for (int64_t dim = 0; dim < convolution.rank(); ++dim)
      elements += (tap[dim] - convolution.pad_before[dim]) * convolution.image.strides[dim + 2];
    return elements;
  }

  void describe_offsets(const Convolution& convolution) {
    std::vector<Size> offsets;
    for (const Dims& tap : convolution.taps()) {
      for (int64_t channel = 0; channel < convolution.weight.size(1); channel += per_word(tile().operands())) {
        offsets.push_back((displacement(convolution, tap) + (channel * convolution.image.strides[1])) *
                          size_of(tile().operands()));
      }
    }
    table_ = table(offsets);
    terms_ = add_scratch(Tile::term_bytes);
  }

  /// The table has, for each tap, its displacement in elements and then in each dimension.
  void describe_taps(const Convolution& convolution) {
    std::vector<Size> words;
    const std::vector<Dims> taps = convolution.taps();
    for (const Dims& tap : taps) {
      words.push_back(displacement(convolution, tap));
      for (int64_t dim = 0; dim < convolution.rank(); ++dim) words.push_back(tap[dim] - convolution.pad_before[dim]);
    }
    table_ = table(words);
    tap_count_ = structural(std::ssize(taps));
    terms_ = add_scratch(tap_count_ * Tile::term_bytes);
    if (is_padded_)
      zeros_ = add_operand({.tensor = full(Dims{convolution.weight.size(1)}, convolution.fill, tile().operands())});
    skips_padding_ = structural(!is_padded_ || convolution.fill == 0);
  }

  /// The coordinates of each row's pixel. Doubles hold these numbers exactly, and unlike integers they divide as
  /// vectors.
  std::vector<Val> coordinates_of(Val rows) const {
    std::vector<Val> coordinates(axes_.size(), rows);
    for (size_t dim = axes_.size(); dim-- > 1;) {
      const Val size = axes_[dim].size;
      const Val numerator = convert(convert(coordinates[dim], Element::I32), Element::F64);
      coordinates[dim - 1] = convert(convert(numerator / convert(size, Element::F64), Element::I32), Element::I64);
      coordinates[dim] = coordinates[dim] - (coordinates[dim - 1] * size);
    }
    return coordinates;
  }

  void emit_terms(std::span<const Val> batch, Val first_row, Val panel, Tile::Call& call) const override {
    const int64_t bytes = size_of(tile().operands());
    const std::vector<Val> coordinates = coordinates_of(Tile::row_numbers(first_row, call.row_count));
    Val start = batch[0] * group_stride_;
    for (size_t dim = 0; dim < axes_.size(); ++dim) start = start + (coordinates[dim] * axes_[dim].step);
    const Val windows = offset(operand_pointer(input_), start, bytes);
    call.terms = scratch_pointer(terms_);
    if (is_by_offsets_) {
      call.offsets = table_pointer(table_);
      Tile::emit_term(call.terms, 0, windows, panel);
      return;
    }

    const Variable count(0);
    const int64_t words_per_tap = form().contraction_as<ConvolutionNode>().input->type()->geometry().rank() - 1;
    loop(tap_count_, [&](Val tap) {
      const auto word = [&](size_t index) {
        return load(Element::I64, offset(table_pointer(table_), (tap * words_per_tap) + index, sizeof(int64_t)));
      };
      Val rows = offset(windows, word(0), bytes);
      Val is_inside = constant(Element::Bit, 1);
      for (size_t dim = 1; is_padded_ && dim < axes_.size(); ++dim) {
        const Val position = coordinates[dim] * axes_[dim].stride;
        is_inside = is_inside & is_within(position + word(dim), axes_[dim].input_size);
      }
      if (is_padded_) rows = select(is_inside, rows, operand_pointer(zeros_));
      Tile::emit_term(call.terms, count.get(), rows, offset(panel, tap * channels_, tile().panel_bytes(1)));
      count.set(count.get() + (skips_padding_ ? convert(any(is_inside), Element::I64) : Val(1)));
    });
    call.term_count = count.get();
    call.depth = channels_;
  }

  int input_;
  int zeros_ = 0;
  bool is_padded_ = false;
  bool is_by_offsets_ = false;
  bool skips_padding_ = true;  ///< Whether a tap that is all padding is left out.
  int64_t tap_count_ = 0;
  std::vector<Axis> axes_;
  Extent channels_;
  Extent group_stride_;
  Extent table_;
  Extent terms_;
};

}  // namespace

std::unique_ptr<KernelCode> make_direct_kernel(LoopForm form, const Convolution& convolution, const Context& context) {
  arrange_by_groups(form, convolution.groups);
  const Dims pixels(form.sizes.begin() + 1, form.sizes.end() - 1);
  const Tile tile(convolution.operands(), form.sizes.back(), convolution.depth() / per_word(convolution.operands()),
                  context, convolution.weight.size(1) <= few_channels ? Tile::Rows::ByOffsets : Tile::Rows::Contiguous);
  return std::make_unique<DirectKernel>(std::move(form), convolution, pixels, tile, context);
}

}  // namespace relight::cpu
