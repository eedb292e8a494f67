#include <map>

#include "backends/cpu/kernels/convolution/convolution.h"
#include "backends/cpu/kernels/epilogue.h"
#include "runtime/ops/functional.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// Neighbouring outputs that are computed together, so that each input is loaded once for all that it feeds.
constexpr int strip_pixels = 8;
constexpr int pointer_lanes = 8;
constexpr int64_t pointer_bytes = 8;
constexpr int64_t most_block_vectors = 4;

/// Chooses as many vectors as divide the channels evenly, if some do.
int64_t block_width(int64_t channels, int lanes) {
  for (int64_t vectors = most_block_vectors; vectors > 1; --vectors) {
    if (channels % (vectors * lanes) == 0) return vectors * lanes;
  }
  return std::min(round_up(channels, lanes), most_block_vectors * lanes);
}

/// `[turns, taps, channels]`. In turn `t`, channel `c` reads channel `c ^ t`.
Tensor filters_by_turn(const Tensor& weight) {
  const int64_t group_size = weight.size(1);
  const Tensor taps = permute(reshape(weight, {weight.size(0), group_size, -1}), {2, 0, 1});
  const Tensor turns = view(iota(group_size), {group_size, 1, 1});
  return gather(taps, {call<"aten::bitwise_xor.Tensor">(iota(weight.size(0)) & (group_size - 1), turns)});
}

/// A task is one line of the output. The lanes run along the channels. For each strip of pixels, a table points to
/// the input's pixels, or to zeros for the padding, so that the loop over the channels has no conditions.
///
/// Groups of several channels lie side by side in a vector. Each *turn* swaps the lanes within the groups so that,
/// over all turns, every output meets every input of its group.
class DepthwiseKernel final : public KernelCode {
 public:
  DepthwiseKernel(LoopForm form, const Convolution& convolution, const Dims& result, const Context& context)
      : KernelCode("depthwise"),
        form_(std::move(form)),
        operands_(structural(convolution.operands())),
        vector_(register_type(sums()), structural(std::max<int>(context.lanes(sums()), convolution.weight.size(1)))),
        block_width_(block_width(result[1], vector_.lanes)),
        epilogue_(form_, 0, vector_.lanes, block_width_, *this) {
    const Tensor& weight = convolution.weight;
    const int64_t padded_channels = round_up(result[1], vector_.lanes);
    turns_ = structural(weight.size(1));
    weights_ = add_operand({.tensor = context.workspace.converted(weight, "depthwise", [&](const Tensor& filters) {
      return constant_pad(cast(filters_by_turn(filters), sums()), {0, padded_channels - result[1]}, 0);
    })});
    input_ = add_operand({convolution.input});
    zeros_ = add_operand({.tensor = full(Dims{result[1]}, convolution.fill, operands_)});
    channels_ = variable(result[1]);
    tap_stride_ = variable(padded_channels);
    has_whole_vectors_ = structural(result[1] == padded_channels);
    batch_ = variable(result[0]);
    image_stride_ = variable(convolution.image.strides[0]);
    vertical_ = describe_axis(convolution, result, convolution.rank() - 2);
    horizontal_ = describe_axis(convolution, result, convolution.rank() - 1);
    call().tasks = result[0] * vertical_.output_size.value();
    call().cycles = (numel(result) / vector_.lanes * convolution.depth()) + epilogue_.cycles();
  }

 private:
  struct Axis {
    int64_t taps, stride, dilation;
    Extent padding, input_size, input_stride, output_size;
  };

  /// A sequence counts as an image of one line.
  Axis describe_axis(const Convolution& convolution, const Dims& result, int64_t dim) {
    if (dim < 0) return {1, 1, 1, fixed(0), fixed(1), fixed(0), fixed(1)};
    return {structural(convolution.weight.size(dim + 2)),
            structural(convolution.stride[dim]),
            structural(convolution.dilation[dim]),
            variable(convolution.pad_before[dim]),
            variable(convolution.image.sizes[dim + 2]),
            variable(convolution.image.strides[dim + 2]),
            variable(result[dim + 2])};
  }

  /// The pixels and taps that read each input column of a strip, counted from the strip's first.
  std::map<int64_t, std::vector<std::pair<int, int>>> readers() const {
    std::map<int64_t, std::vector<std::pair<int, int>>> by_column;
    for (int pixel = 0; pixel < strip_pixels; ++pixel) {
      for (int tap = 0; tap < horizontal_.taps; ++tap)
        by_column[(pixel * horizontal_.stride) + (tap * horizontal_.dilation)].emplace_back(pixel, tap);
    }
    return by_column;
  }

  int64_t table_width() const { return round_up(readers().rbegin()->first + 1, pointer_lanes); }
  int64_t bytes() const { return vector_.element_bytes(); }
  /// Bytes are multiplied as floats, which hold their sums exactly.
  bool has_bytes() const { return operands_ == DType::Byte; }
  DType sums() const { return has_bytes() ? DType::Float : operands_; }

  void emit_tasks(Val begin, Val end) const override {
    const Val table = stack_memory(vertical_.taps * table_width() * pointer_bytes);
    const Val results = stack_memory(strip_pixels * block_width_ * bytes());
    const auto result_at = [&](Val pixel, Val column) {
      return offset(results, (pixel * block_width_) + column, bytes());
    };
    loop(begin, end, 1, [&](Val line) {
      const std::vector<Val> place = unravel(line, std::array{batch_, vertical_.output_size});
      loop(0, horizontal_.output_size, strip_pixels, [&](Val left) {
        emit_table(table, place[0], place[1], left);
        const Val pixels = min(Val(horizontal_.output_size) - left, strip_pixels);
        loop(0, channels_, block_width_, [&](Val first) {
          vector_loop(first, min(first + block_width_, channels_), vector_.lanes, has_whole_vectors_,
                      [&](Val channel, const Mask& mask) {
                        const std::vector<Variable> sums = emit_sums(table, channel, mask);
                        for (int pixel = 0; pixel < strip_pixels; ++pixel)
                          store(convert(sums[pixel].get(), has_bytes() ? Element::I32 : vector_.element),
                                result_at(pixel, channel - first));
                      });
          epilogue_.emit({},
                         {(line * horizontal_.output_size) + left, pixels, first, block_width_, results, block_width_});
        });
      });
    });
  }

  void emit_table(Val table, Val image, Val line, Val left) const {
    const Val first = offset(operand_pointer(input_), image * image_stride_, size_of(operands_));
    const Val top = (line * vertical_.stride) - vertical_.padding;
    const Val leftmost = (left * horizontal_.stride) - horizontal_.padding;
    loop(0, table_width(), pointer_lanes, [&](Val entry) {
      const Val columns = iota(Element::I64, pointer_lanes) + (leftmost + entry);
      const Val are_inside = is_within(columns, horizontal_.input_size);
      const Val pixels = offset(first, columns * horizontal_.input_stride, size_of(operands_));
      loop(vertical_.taps, [&](Val tap) {
        const Val row = top + (tap * vertical_.dilation);
        const Val is_inside = are_inside & is_within(row, vertical_.input_size);
        const Val pointers = select(is_inside, offset(pixels, row * vertical_.input_stride, size_of(operands_)),
                                    operand_pointer(zeros_));
        store(pointers, offset(table, (tap * table_width()) + entry, pointer_bytes));
      });
    });
  }

  std::vector<Variable> emit_sums(Val table, Val channel, const Mask& mask) const {
    std::vector<Variable> sums;
    for (int pixel = 0; pixel < strip_pixels; ++pixel) sums.emplace_back(constant(vector_, 0));
    for (int turn = 0; turn < turns_; ++turn) {
      loop(vertical_.taps, [&](Val row) { emit_row(table, channel, mask, turn, row, sums); });
    }
    return sums;
  }

  void emit_row(Val table, Val channel, const Mask& mask, int turn, Val row, const std::vector<Variable>& sums) const {
    std::vector<Val> weights;
    for (int tap = 0; tap < horizontal_.taps; ++tap) {
      const Val position = (((row + (turn * vertical_.taps)) * horizontal_.taps) + tap) * tap_stride_;
      weights.push_back(load(vector_, offset(operand_pointer(weights_), position + channel, bytes())));
    }
    std::vector<int> partners;
    for (int lane = 0; lane < vector_.lanes; ++lane) partners.push_back(lane ^ turn);
    for (const auto& [column, uses] : readers()) {
      const Val pixel = load(Element::Pointer, offset(table, (row * table_width()) + column, pointer_bytes));
      Val loaded = load({has_bytes() ? Element::I8 : vector_.element, vector_.lanes},
                        offset(pixel, channel, size_of(operands_)), mask);
      if (has_bytes()) loaded = convert(zero_extend(loaded, Element::I32), Element::F32);
      const Val input = pick_lanes(loaded, loaded, partners);
      for (const auto& [output, tap] : uses) sums[output].set(multiply_add(input, weights[tap], sums[output].get()));
    }
  }

  LoopForm form_;
  DType operands_;
  Shape vector_;
  int64_t block_width_;
  Epilogue epilogue_;
  int input_, weights_, zeros_;
  int64_t turns_;
  bool has_whole_vectors_;
  Extent batch_, channels_, image_stride_, tap_stride_;
  Axis vertical_, horizontal_;
};

}  // namespace

bool suits_depthwise(const Dims& weight, const Sliding& sliding) {
  const auto& [stride, before, after, dilation, groups, fill] = sliding;
  constexpr int64_t most_group_size = 8;
  constexpr int64_t least_channels = 4;
  constexpr int64_t most_taps = 64;      // In each direction. The horizontal ones are unrolled.
  constexpr int64_t widest_strip = 256;  // The table is on the stack.
  const bool has_small_groups = weight[0] == groups * weight[1] && most_group_size % weight[1] == 0;
  return has_small_groups && groups >= least_channels && weight.size() <= 4 &&
         std::max(weight[2], weight.back()) <= most_taps &&
         (strip_pixels * stride.back()) + (weight.back() * dilation.back()) <= widest_strip;
}

std::unique_ptr<KernelCode> make_depthwise_kernel(LoopForm form, const Convolution& convolution,
                                                  const Context& context) {
  const Dims result = form.sizes;
  form.permute(channels_last_order(std::ssize(result)));
  return std::make_unique<DepthwiseKernel>(std::move(form), convolution, result, context);
}

}  // namespace relight::cpu
