#pragma once

#include "backends/codegen/routine.h"
#include "backends/cpu/kernels/context.h"

namespace relight::cpu {

/// The inner loop of a convolution with narrow groups: neighbouring pixels of one line, for one vector of filters.
/// It finds the inputs in a dense *window*, and loads each once for all the outputs that it feeds.
///
/// Lanes only multiply their own inputs. For a group to mix its channels, the sums take *turns*: after each pass over
/// the taps, they rotate by one lane within sets of `turns` lanes. So every sum visits every input of its set, at the
/// cost of one shuffle a pass. A group that is wider than a set has several *parts*, each with a window of its own.
class Strip final : public Routine {
 public:
  /// How outputs and taps lie along a line of the window.
  struct Line {
    int64_t taps, stride, spacing;
  };

  /// What a window holds for each pixel.
  enum class Window : uint8_t { Vectors, Pointers };

  Strip(DType operands, int64_t group_width, Line line, Window window, const Context& context);

  /// Bytes are multiplied as floats, which hold their sums exactly. The results are integers again.
  static DType product_type(DType operands) { return operands == DType::Byte ? DType::Float : operands; }
  /// Loads `count` operands as that type.
  emit::Val load_operands(emit::Val pointer, int count, const emit::Mask& mask = {}) const;

  int lanes() const { return vector_.lanes; }
  int64_t vector_bytes() const { return lanes() * vector_.element_bytes(); }
  int turns() const { return turns_; }
  const Line& line() const { return line_; }
  Window window() const { return window_; }
  /// The size of a pixel in the window.
  int64_t pixel_bytes() const { return window_ == Window::Vectors ? vector_bytes() : sizeof(void*); }

  /// The most pixels in a strip.
  static int most_pixels(const Machine& machine) { return machine.vector_registers / 2; }
  /// How many pixels a strip computes when it is asked for `pixels`. The window must have inputs for all of them.
  static int64_t computed_pixels(int64_t pixels);

  /// Makes the strip part of a kernel's key.
  void describe_to(KernelCode& kernel) const;

  /// The strides count pixels.
  struct Call {
    emit::Val results;  ///< It gets a vector for each pixel.
    emit::Val pixels;
    emit::Val weights;  ///< `[parts, turns, rows, taps]` vectors.
    emit::Val window;
    emit::Val channel;  ///< The first to read, if the window has pointers.
    emit::Val parts, part_stride;
    emit::Val rows, row_stride;  ///< The rows of a filter, and how far apart their inputs lie.
  };
  void emit_call(const Call& call) const;

  const std::string& key() const override { return key_; }
  void emit(llvm::Module& module) const override;

 private:
  using Sums = std::vector<emit::Variable>;

  void emit_pixels(int pixels) const;
  void emit_taps(const Sums& sums, emit::Val inputs, emit::Val weights) const;
  void emit_rotation(const Sums& sums) const;

  DType operands_;
  emit::Shape vector_;
  int turns_;
  Line line_;
  Window window_;
  int most_pixels_;
  int64_t unrolled_taps_;  ///< It divides the taps of a line.
  std::string key_;
};

}  // namespace relight::cpu
