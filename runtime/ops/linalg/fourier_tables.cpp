#include "runtime/ops/linalg/fourier_tables.h"

#include <bit>
#include <numbers>

#include "ir/sizes/extents.h"
#include "runtime/dispatch/dispatcher.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/linalg/fourier.h"

namespace relight {
namespace {

int64_t padded_period(int64_t length) {
  check(length > 0 && length <= largest_extent / 8, "a transform cannot have {} points", length);
  int64_t best = INT64_MAX;
  for (const int64_t odd : {1, 3, 5, 9, 15})
    best = std::min(best, odd * static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div((2 * length) - 1, odd))));
  return best;
}

int64_t period_for(int64_t points) {
  constexpr int64_t largest_radix = 61;  // A pass takes time in proportion to its radix.
  int64_t rest = points;
  for (int64_t factor = 2; factor <= largest_radix && rest > largest_radix; ++factor) {
    while (rest % factor == 0) rest /= factor;
  }
  return rest <= largest_radix ? points : padded_period(points);
}

/// The powers of a root of unity. Each is a product of two that were computed directly, which spares nearly all sines.
class Powers {
 public:
  Powers(int64_t length, bool is_inverse) : low_bits_(static_cast<int>(std::bit_width<uint64_t>(length)) / 2) {
    const double turn = (is_inverse ? 2 : -2) * std::numbers::pi;
    const auto power = [&](int64_t exponent) {
      return std::polar(1.0, turn * static_cast<double>(exponent) / static_cast<double>(length));
    };
    for (int64_t exponent = 0; exponent < low_count(); ++exponent) low_.push_back(power(exponent));
    for (int64_t exponent = 0; exponent < length; exponent += low_count()) high_.push_back(power(exponent));
  }

  /// `exponent` is below the length.
  Complex operator[](int64_t exponent) const {
    return high_[exponent >> low_bits_] * low_[exponent & (low_count() - 1)];
  }

 private:
  int64_t low_count() const { return int64_t{1} << low_bits_; }

  int low_bits_;
  std::vector<Complex> low_;
  std::vector<Complex> high_;
};

Tensor empty_table(DType dtype, const Dims& sizes) {
  check(is_complex(dtype) && numel(sizes) > 0, "a table of roots cannot be {}", Tensor::meta(dtype, sizes));
  return Tensor::empty(dtype, sizes);
}

/// Sets the elements of a contiguous `table` to what `next` returns, one after the other.
template <class Next>
void fill(const Tensor& table, Next next) {
  const int64_t count = table.numel();
  if (table.dtype() == DType::ComplexFloat) {
    std::generate_n(table.data<std::complex<float>>(), count, [&] { return std::complex<float>(next()); });
  } else {
    std::generate_n(table.data<Complex>(), count, next);
  }
}

Tensor make_twiddles(int64_t rows, int64_t columns, bool is_inverse, DType dtype) {
  const Tensor table = empty_table(dtype, {rows, columns});
  const Powers powers(rows * columns, is_inverse);
  for (int64_t row = 0; row < rows; ++row)
    fill(select(table, 0, row), [&, column = int64_t{0}]() mutable { return powers[row * column++]; });
  return table;
}

Tensor make_chirp(int64_t length, int64_t period, bool is_inverse, DType dtype) {
  check(length > 0 && length <= period, "a chirp of {} points does not fit a period of {}", length, period);
  const Tensor table = empty_table(dtype, {period});
  const Powers powers(2 * length, is_inverse);
  require_room<Complex>(length);
  std::vector<Complex> half;
  for (int64_t k = 0, square = 0; k < length; square = (square + (2 * k++) + 1) % (2 * length))
    half.push_back(powers[square]);
  fill(table, [&, position = int64_t{-1}]() mutable {
    ++position;
    const int64_t distance = std::min(position, period - position);
    return distance < length ? half[distance] : Complex();
  });
  return table;
}

Tensor make_roots(int64_t length, DType dtype) {
  const Tensor table = empty_table(dtype, {length});
  const Powers powers(length, false);
  fill(table, [&, exponent = int64_t{0}]() mutable { return powers[exponent++]; });
  return table;
}

int64_t count_factors(int64_t length, int64_t points) {
  const int64_t period = period_for(points);
  return bounded(length) + (period == points ? 0 : (2 * period) + points);
}

Tensor make_factors(int64_t length, int64_t points, DType dtype) {
  const int64_t period = period_for(points);
  if (period == points) return make_roots(length, dtype);
  const Tensor wave = make_chirp(points, period, true, DType::ComplexDouble);
  const Tensor filter = cast(fourier({.input = wave, .length = period, .divisor = Divisor::Length}), dtype);
  const Tensor rotations = narrow(make_chirp(points, period, false, dtype), 0, 0, points);
  return cat({make_roots(length, dtype), make_roots(period, dtype), filter, rotations}, 0);
}

Tensor make_real_frequencies(int64_t length) {
  check(length > 0, "a transform cannot have {} points", length);
  const Elements<bool> is_real(Dims{(length / 2) + 1});
  is_real.back() = length % 2 == 0;
  is_real.front() = true;
  return is_real.tensor();
}

std::vector<int64_t> radices_of(int64_t points) {
  std::vector<int64_t> radices;
  const auto divide_out = [&](int64_t radix) {
    for (; points % radix == 0; points /= radix) radices.push_back(radix);
  };
  divide_out(4);
  for (int64_t radix = 2; radix * radix <= points; ++radix) divide_out(radix);
  if (points > 1) radices.push_back(points);
  return radices;
}

Tensor make_schedule(int64_t points) {
  check(points > 0, "a transform cannot have {} points", points);
  const Elements<int64_t> schedule(Dims{most_fourier_passes + bounded(points)});
  const std::vector<int64_t> radices = radices_of(points);
  std::ranges::copy(radices, schedule.begin());
  // A pass joins `radix` transforms that lie one after the other, of which each took every `radix`th number.
  const std::span positions = schedule.subspan(most_fourier_passes);
  int64_t span = 1;
  for (const int64_t radix : radices) {
    for (int64_t i = span - 1; i >= 0; --i) {
      for (int64_t part = radix - 1; part >= 0; --part) positions[(i * radix) + part] = positions[i] + (part * span);
    }
    span *= radix;
  }
  return schedule.tensor();
}

/// Capture would leave a large table to the plan, even if its size never changes.
template <OperatorName Name, class... Arguments>
Tensor table(std::initializer_list<Size> sizes, const Arguments&... arguments) {
  std::optional<LocalKeys> at_once;
  if (std::ranges::none_of(sizes, &Size::is_variable)) at_once.emplace(DispatchKeySet());
  return call<Name>(arguments...);
}

const Family family("fourier_tables", [](Library& library) {
  library.opaque(
      "relight::fourier_factors(int length, int points, ScalarType dtype) -> Tensor",
      [](Size length, Size points, DType dtype) {
        return Tensor::meta(dtype, Dims{computed<count_factors>(length, points)});
      },
      make_factors);
  library.opaque(
      "relight::twiddle_factors(int rows, int columns, bool inverse, ScalarType dtype) -> Tensor",
      [](Size rows, Size columns, bool /*inverse*/, DType dtype) { return Tensor::meta(dtype, Dims{rows, columns}); },
      make_twiddles);
  library.opaque(
      "relight::chirp(int length, int period, bool inverse, ScalarType dtype) -> Tensor",
      [](Size /*length*/, Size period, bool /*inverse*/, DType dtype) { return Tensor::meta(dtype, Dims{period}); },
      make_chirp);
  library.opaque(
      "relight::real_frequencies(int length) -> Tensor",
      [](Size length) { return Tensor::meta(DType::Bool, Dims{(length / 2) + 1}); }, make_real_frequencies);
  library.opaque(
      "relight::fourier_schedule(int points) -> Tensor",
      [](Size points) { return Tensor::meta(DType::Long, Dims{most_fourier_passes + bounded(points)}); },
      make_schedule);
});

}  // namespace

Size convolution_period(Size length) { return computed<padded_period>(length); }

Size fourier_period(Size points) { return computed<period_for>(points); }

Tensor fourier_factors(Size length, Size points, DType dtype) {
  return table<"relight::fourier_factors">({length, points}, length, points, dtype);
}

Tensor twiddle_factors(Size rows, Size columns, bool is_inverse, DType dtype) {
  return table<"relight::twiddle_factors">({rows, columns}, rows, columns, is_inverse, dtype);
}

Tensor chirp(Size length, Size period, bool is_inverse, DType dtype) {
  return table<"relight::chirp">({length, period}, length, period, is_inverse, dtype);
}

Tensor real_frequencies(Size length) { return table<"relight::real_frequencies">({length}, length); }

Tensor fourier_schedule(Size points) { return table<"relight::fourier_schedule">({points}, points); }

}  // namespace relight
