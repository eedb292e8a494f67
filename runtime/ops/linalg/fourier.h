#pragma once

#include "runtime/ops/call_reader.h"

namespace relight {

/// Which side of a transform is real. The other then holds only the frequencies that are not negative.
enum class RealSide : uint8_t { Neither, Input, Output };

/// What a transform divides its result by. The values are those of PyTorch's kernels.
enum class Divisor : uint8_t { One, RootOfLength, Length };

/// `relight::fft`: the discrete Fourier transform along the last dimension, in single or double precision.
///
/// The input is cut or padded with zeros to what `length` needs. In the half spectrum of a real signal, the frequencies
/// that mirror themselves are real: an imaginary part there is zero in a result, and is ignored in an input.
template <class Operand>
struct FourierView {
  static std::optional<FourierView> of(CallReader<Operand> call) {
    if (call.primitive() != Primitive::Fourier) return std::nullopt;
    return FourierView{call.operand(),
                       call.constant().to_size(),
                       static_cast<RealSide>(call.constant().to_int()),
                       call.constant().to_bool(),
                       static_cast<Divisor>(call.constant().to_int()),
                       call.operand(),
                       call.operand()};
  }

  Size half_length() const { return (length / 2) + 1; }
  /// How many elements of each row of the input count.
  Size input_length() const { return real_side == RealSide::Output ? half_length() : length; }
  Size result_length() const { return real_side == RealSide::Input ? half_length() : length; }

  Operand input;  ///< It is complex unless it is the real side.
  Size length;
  RealSide real_side = RealSide::Neither;
  bool is_inverse = false;
  Divisor divisor = Divisor::One;
  /// A target that keeps the transform whole adds the tables that its kernel reads. They do not change the result.
  Operand roots{};
  Operand schedule{};
};

using FourierCall = FourierView<Tensor>;
using FourierNode = FourierView<Value*>;

/// Calls `relight::fft`.
Tensor fourier(const FourierCall& transform);

/// Whether both sides are complex, and the input has just the transform's length.
bool is_plain(const FourierCall& transform);
/// Computes any transform through a plain one.
Tensor through_plain(const FourierCall& transform);

/// The number by which a transform multiplies its sums. It pins no size.
Scalar scale_of(const FourierCall& transform);

/// `self`, cut or padded with zeros in its last dimension.
Tensor resized(const Tensor& self, Size length);

}  // namespace relight
