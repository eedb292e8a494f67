#include "backends/cpu/kernels/convolution/strip.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "backends/codegen/element_code.h"

namespace relight::cpu {
namespace {

using namespace emit;

enum StripArgument : uint8_t { Results, Pixels, Weights, Inputs, Channel, Parts, PartStride, Rows, RowStride };

/// With fewer sums, each multiply-add would wait for the one before, so a shorter strip would be no faster.
constexpr int least_pixels = 8;
/// There is code for each multiple of this.
constexpr int pixel_granule = 2;

/// The weights of these taps stay in the registers that the sums leave.
int64_t taps_to_unroll(int64_t taps) {
  int64_t unrolled = 7;
  while (taps % unrolled != 0) --unrolled;
  return unrolled;
}

}  // namespace

Strip::Strip(DType operands, int64_t group_width, Line line, Window window, const Context& context)
    : operands_(operands),
      vector_(register_type(product_type(operands)), context.lanes(product_type(operands))),
      turns_(static_cast<int>(std::gcd(group_width, lanes()))),
      line_(line),
      window_(window),
      most_pixels_(most_pixels(context.machine)),
      unrolled_taps_(taps_to_unroll(line.taps)),
      key_(fmt::format("strip_{}x{}_turns{}_taps{}_stride{}_spacing{}{}", info(operands).python_name, lanes(), turns_,
                       line.taps, line.stride, line.spacing, window == Window::Pointers ? "_by_pointers" : "")) {}

Val Strip::load_operands(Val pointer, int count, const Mask& mask) const {
  if (operands_ != DType::Byte) return load({vector_.element, count}, pointer, mask);
  return convert(zero_extend(load({Element::I8, count}, pointer, mask), Element::I32), Element::F32);
}

int64_t Strip::computed_pixels(int64_t pixels) {
  return std::max<int64_t>(round_up(pixels, pixel_granule), least_pixels);
}

void Strip::describe_to(KernelCode& kernel) const {
  for (const int choice : {static_cast<int>(operands_), static_cast<int>(window_), lanes(), turns_})
    kernel.structural(choice);
  for (const int64_t choice : {line_.taps, line_.stride, line_.spacing}) kernel.structural(choice);
}

void Strip::emit_call(const Call& call) const {
  emit::call(key_, {call.results, call.pixels, call.weights, call.window, call.channel, call.parts, call.part_stride,
                    call.rows, call.row_stride});
}

void Strip::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, I64, Pointer, Pointer, I64, I64, I64, I64, I64});
  const std::function<void(int)> dispatch = [&](int pixels) {
    const int fewer = pixels - pixel_granule;
    fewer < least_pixels ? emit_pixels(pixels)
                         : when(argument(Pixels) > fewer, [&] { emit_pixels(pixels); }, [&] { dispatch(fewer); });
  };
  dispatch(most_pixels_);
  function.finish();
}

void Strip::emit_pixels(int pixels) const {
  Sums sums;
  for (int pixel = 0; pixel < pixels; ++pixel) sums.emplace_back(constant(vector_, 0));
  const Variable weights(argument(Weights));
  loop(turns_ == 1 ? 1 : argument(Parts) * turns_, [&](Val pass) {
    const Val window = offset(argument(Inputs), pass / turns_ * argument(PartStride), pixel_bytes());
    loop(argument(Rows), [&](Val row) {
      loop(0, line_.taps, unrolled_taps_, [&](Val tap) {
        emit_taps(sums, offset(window, (row * argument(RowStride)) + (tap * line_.spacing), pixel_bytes()),
                  weights.get());
        weights.set(offset(weights.get(), unrolled_taps_, vector_bytes()));
      });
    });
    emit_rotation(sums);
  });
  const Element result = operands_ == DType::Byte ? Element::I32 : vector_.element;
  for (int pixel = 0; pixel < pixels; ++pixel)
    store(convert(sums[pixel].get(), result), offset(argument(Results), pixel, vector_bytes()));
}

void Strip::emit_taps(const Sums& sums, Val inputs, Val weights) const {
  std::map<int64_t, std::vector<std::pair<Variable, Val>>> readers;  // The sums and the weights of each input.
  for (int64_t tap = 0; tap < unrolled_taps_; ++tap) {
    const Val weight = load(vector_, offset(weights, tap, vector_bytes()));
    for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
      readers[(pixel * line_.stride) + (tap * line_.spacing)].emplace_back(sums[pixel], weight);
  }
  for (const auto& [column, uses] : readers) {
    const Val pixel = offset(inputs, column, pixel_bytes());
    const Val input =
        window_ == Window::Vectors
            ? load(vector_, pixel)
            : load_operands(offset(load(Element::Pointer, pixel), argument(Channel), size_of(operands_)), lanes());
    for (const auto& [sum, weight] : uses) sum.set(multiply_add(input, weight, sum.get()));
  }
}

void Strip::emit_rotation(const Sums& sums) const {
  std::vector<int> sources;
  for (int lane = 0; lane < vector_.lanes; ++lane) sources.push_back(lane - (lane % turns_) + ((lane + 1) % turns_));
  for (const Variable& sum : sums) {
    const Val value = sum.get();
    sum.set(pick_lanes(value, value, sources));
  }
}

}  // namespace relight::cpu
