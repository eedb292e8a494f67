#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ir/sizes/size_program.h"
#include "ir/support/source.h"

namespace relight {

/// Records what one capture does with its variable sizes. It must be held by a `shared_ptr`, and outlive them.
///
/// Each slot is a polynomial of *atoms*, which are the inputs and the results of functions such as an inexact division.
/// Equal polynomials share a slot, so the layers of a network add nothing to what the first one recorded. A guard
/// narrows the range of a slot. If that leaves one value, and so tells what an atom is, the atom is replaced wherever
/// it turns up from then on.
///
/// Sizes throw an `Error` if they overflow or the tape grows too long. The region is then captured with plain sizes.
class SizeTape : public std::enable_shared_from_this<SizeTape> {
 public:
  /// `inputs` are the values in the call that is being captured.
  explicit SizeTape(std::span<const int64_t> inputs);
  SizeTape(const SizeTape&) = delete;
  SizeTape& operator=(const SizeTape&) = delete;
  ~SizeTape();

  Size input(size_t index) const { return Size(slots_.at(index)); }
  /// An input as the size or the stride of a tensor. One that is 0 or 1 now is guarded and made plain, since it
  /// usually is so in all calls, and allows better code. Any other may be 1 later.
  static Size as_extent(Size input) {
    return (input < 1 || input.hint() == 1) && input == input.hint() ? Size(input.hint()) : input;
  }

  /// Ends the recording. From then on, only `hint` and `SizeValues` may read its sizes.
  SizeProgram finish();

  /// Where the model is, while it is being captured.
  Location location;
  /// The places at which a conversion pinned a size.
  std::vector<Location> pins;

 private:
  friend class Size;
  friend void compute_sizes(SizeFunction function, std::span<const Size> arguments, std::span<Size> results);
  class Recording;
  class Assembler;

  int64_t pin(Size size);
  Size simplified(Size size);
  /// A relation gives 0 or 1.
  Size apply(Size::Operation operation, Size a, Size b);
  void record_call(SizeFunction function, std::span<const Size> arguments, std::span<const int64_t> hints,
                   std::span<Size> results);
  Recording& recording() const;

  size_t input_count_;
  std::deque<SizeSlot> slots_;
  std::unique_ptr<Recording> recording_;
};

}  // namespace relight
