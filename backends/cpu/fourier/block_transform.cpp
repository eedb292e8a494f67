#include "backends/cpu/fourier/block_transform.h"

#include "backends/cpu/fourier/complex_vectors.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// What comes before and after the butterflies, which know only the forward transform of complex numbers.
///
/// The inverse is the forward transform between two conjugations. A real signal of even length has its even samples as
/// the real parts and its odd ones as the imaginary parts, and their spectra are told apart by their symmetry.
class Adapter {
 public:
  Adapter(const BlockTransform::Call& call, Shape vector)
      : call_(call),
        signals_{call.signals, vector},
        numbers_{call.spare, vector},
        roots_{call.roots, vector.element},
        is_halved_(call.points < call.length) {}

  void read_complex() const {
    loop(call_.points, [&](Val i) { put(i, directed(signals_.get(i))); });
  }

  void write_complex(Val count) const {
    loop(count, [&](Val i) { write(i, numbers_.get(i), call_.scale); });
  }

  void read_real() const {
    const Val step = select(is_halved_, 2, 1);
    loop(call_.points, [&](Val i) {
      put(i, {signals_.load(i * step), select(is_halved_, signals_.load((i * step) + 1), signals_.zero())});
    });
  }

  void write_real() const {
    const Val step = select(is_halved_, 1, 2);
    loop(call_.length, [&](Val i) { signals_.store(i, numbers_.load(i * step) * call_.scale); });
  }

  void read_half_spectrum() const {
    signals_.store(1, signals_.zero());
    const auto halved = [&] {
      signals_.from(call_.points).store(1, signals_.zero());
      loop(call_.points, [&](Val i) {
        const ComplexVal low = directed(signals_.get(i));
        const ComplexVal high = directed(signals_.get(call_.points - i)).conjugate();
        const ComplexVal odd = (low - high) * roots_.get(i);
        put(i, (low + high) + odd.times_i());
      });
    };
    when(is_halved_, halved, [&] {
      put(0, signals_.get(0));
      loop(1, half_length(), 1, [&](Val i) {
        const ComplexVal number = directed(signals_.get(i));
        put(i, number);
        put(call_.length - i, number.conjugate());
      });
    });
  }

  void write_half_spectrum() const {
    const auto halved = [&] {
      const auto [even_sum, odd_sum] = numbers_.get(0);
      write(0, {even_sum + odd_sum, signals_.zero()}, call_.scale);
      write(call_.points, {even_sum - odd_sum, signals_.zero()}, call_.scale);
      const Val half_scale = call_.scale * 0.5;
      loop(1, (call_.points >> 1) + 1, 1, [&](Val i) {
        const ComplexVal low = numbers_.get(i);
        const ComplexVal high = numbers_.get(call_.points - i).conjugate();
        const ComplexVal even = low + high;
        const ComplexVal odd = ((high - low) * roots_.get(i)).times_i();
        write(i, even + odd, half_scale);
        write(call_.points - i, (even - odd).conjugate(), half_scale);
      });
    };
    when(is_halved_, halved, [&] {
      numbers_.store(1, numbers_.zero());
      write_complex(half_length());
    });
  }

 private:
  Val half_length() const { return (call_.length >> 1) + 1; }
  ComplexVal directed(const ComplexVal& number) const { return {number.real, number.imaginary * call_.sign}; }

  /// Stores the butterflies' input number `index`.
  void put(Val index, const ComplexVal& number) const {
    numbers_.set(Butterflies::place_of(call_.schedule, index), number);
  }

  /// Adding zero leaves no negative zero, which would turn the phase of silence or of a negative mean.
  void write(Val index, const ComplexVal& number, Val scale) const {
    signals_.set(index,
                 {multiply_add(number.real, scale, 0.0), multiply_add(number.imaginary, scale * call_.sign, 0.0)});
  }

  const BlockTransform::Call& call_;
  Slots signals_, numbers_, roots_;
  Val is_halved_;
};

}  // namespace

Size complex_points(Size length, RealSide side) {
  constexpr auto halve_if_even = +[](int64_t samples) { return samples % 2 == 0 ? samples / 2 : samples; };
  return side == RealSide::Neither ? length : computed<halve_if_even>(length);
}

BlockTransform::BlockTransform(Shape vector, RealSide side)
    : vector_(vector),
      side_(side),
      butterflies_(vector),
      chirp_(vector),
      key_(fmt::format("transform_{}x{}_{}", vector.lanes, vector.element_bytes(), static_cast<int>(side))) {}

void BlockTransform::emit_call(const Call& call) const {
  emit::call(key_, {call.signals, call.spare, call.length, call.points, call.period, call.schedule, call.roots,
                    call.sign, call.scale});
}

void BlockTransform::emit(llvm::Module& module) const {
  using enum Element;
  const Element real = vector_.element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, I64, I64, I64, Pointer, Pointer, real, real});
  const Call call{argument(0), argument(1), argument(2), argument(3), argument(4),
                  argument(5), argument(6), argument(7), argument(8)};
  const Adapter adapter(call, vector_);
  switch (side_) {
    case RealSide::Neither: adapter.read_complex(); break;
    case RealSide::Input: adapter.read_real(); break;
    case RealSide::Output: adapter.read_half_spectrum();
  }
  const auto by_butterflies = [&] {
    butterflies_.emit_call({call.spare, call.signals, call.points, call.schedule, call.roots, call.length});
  };
  when(equal(call.period, call.points), by_butterflies, [&] {
    const Val roots = Slots{call.roots, real}.from(call.length).start;
    chirp_.emit_call({call.spare, call.signals, call.period, call.schedule, roots, call.period}, call.points);
  });
  switch (side_) {
    case RealSide::Neither: adapter.write_complex(call.length); break;
    case RealSide::Input: adapter.write_half_spectrum(); break;
    case RealSide::Output: adapter.write_real();
  }
  function.finish();
}

}  // namespace relight::cpu
