#pragma once

#include <vector>

#include "runtime/ops/linalg/matrix_batch.h"

/// How kernels work on several small matrices at once. Their loops are too short for vectors, and each step waits for
/// the one before, so the lanes run across the batch.
///
/// An algorithm is a template over its `Number`, which is `double`, `Complex` or `Lanes`. Each lane goes through the
/// same arithmetic as a lone `double`, so a matrix's result does not depend on the rest of its batch.
namespace relight::matrices {

using Lanes = Eigen::Array4d;

template <class Number>
inline constexpr int lane_count = std::same_as<Number, Lanes> ? Lanes::SizeAtCompileTime : 1;

template <class Number>
auto& lane(Number& number, int index) {
  if constexpr (lane_count<std::remove_const_t<Number>> > 1) {
    return number.data()[index];
  } else {
    return number;
  }
}

template <class Number>
Number conjugate_of(const Number& number) {
  if constexpr (std::same_as<Number, Complex>) return std::conj(number);
  return number;
}

/// Whether `holds` is true of the value in some lane.
template <class Number, class Predicate>
bool in_any_lane(const Number& number, Predicate holds) {
  bool is_found = false;
  for (int i = 0; i < lane_count<Number>; ++i) is_found |= holds(lane(number, i));
  return is_found;
}

/// `row -= factor * other`, for `length` elements.
template <class Number>
void subtract_multiple(Number* __restrict row, const Number& __restrict factor, const Number* __restrict other,
                       int64_t length) {
  for (int64_t i = 0; i < length; ++i) row[i] -= factor * other[i];
}

/// The sum of `length` elements of `a` times the conjugates of those of `b`.
template <class Number>
Number dot(const Number* a, const Number* b, int64_t length) {
  constexpr int chains = 4;  // Their sums do not wait for each other.
  std::array<Number, chains> sums;
  sums.fill(Number(0.0));
  const int64_t whole = length - (length % chains);
  for (int64_t i = 0; i < whole; i += chains) {
    for (int chain = 0; chain < chains; ++chain) sums[chain] += a[i + chain] * conjugate_of(b[i + chain]);
  }
  Number total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  for (int64_t i = whole; i < length; ++i) total += a[i] * conjugate_of(b[i]);
  return total;
}

/// A batch of matrices in the type that it is stored in, which is `float`, `double` or `Complex`.
template <class Stored>
struct Matrices : Elements<Stored> {
  explicit Matrices(const Tensor& source) : Elements<Stored>(source), rows(source.size(-2)), columns(source.size(-1)) {}
  /// Zeros.
  explicit Matrices(const Dims& sizes) : Elements<Stored>(sizes), rows(sizes.end()[-2]), columns(sizes.back()) {}

  /// Returns zero if the matrices are empty, since there is then nothing to do.
  int64_t count() const { return this->empty() ? 0 : std::ssize(*this) / (rows * columns); }
  Stored& at(int64_t matrix, int64_t element) const { return (*this)[(matrix * rows * columns) + element]; }

  int64_t rows;
  int64_t columns;
};

/// Calls `visit` with a value of the type in which `Matrices` holds the elements of `a`.
template <class Visit>
auto with_stored_type(const Tensor& a, Visit visit) {
  if (is_complex(a.dtype())) return visit(Complex());
  if (a.dtype() == DType::Float) return visit(float());
  return visit(double());
}

/// The elements of a matrix that are read. Both triangles have the diagonal.
enum class Part : uint8_t { Whole, Lower, Upper };

/// As many matrices as a `Number` has lanes, to work on in place. It starts as zeros.
template <class Number>
class Bundle {
 public:
  Bundle(int64_t rows, int64_t columns) : rows_(rows), columns_(columns), elements_(rows * columns, Number(0.0)) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  /// The first element of a row.
  Number* operator[](int64_t row) { return elements_.data() + (row * columns_); }

  /// Fills the columns from `left` on with the matrices of `source` from `first` on.
  template <class Stored>
  void load(const Matrices<Stored>& source, int64_t first, Part part = Part::Whole, int64_t left = 0) {
    for (int64_t row = 0; row < source.rows; ++row) {
      Number* const to = (*this)[row] + left;
      const int64_t end = part == Part::Lower ? row + 1 : source.columns;
      for (int64_t column = part == Part::Upper ? row : 0; column < end; ++column) {
        for (int i = 0; i < lane_count<Number>; ++i)
          lane(to[column], i) = source.at(first + i, (row * source.columns) + column);
      }
    }
  }

  /// Fills the rows from `top` on with the transposes of those matrices.
  template <class Stored>
  void load_transposed(const Matrices<Stored>& source, int64_t first, int64_t top = 0) {
    for (int64_t row = 0; row < source.rows; ++row) {
      for (int64_t column = 0; column < source.columns; ++column) {
        for (int i = 0; i < lane_count<Number>; ++i)
          lane((*this)[top + column][row], i) = source.at(first + i, (row * source.columns) + column);
      }
    }
  }

  /// The reverse of `load`.
  template <class Stored>
  void store(const Matrices<Stored>& target, int64_t first) const {
    store_from(elements_.data(), columns_, 1, target, first);
  }
  template <class Stored>
  void store_transposed(const Matrices<Stored>& target, int64_t first, int64_t left = 0) const {
    store_from(elements_.data() + left, 1, columns_, target, first);
  }

 private:
  template <class Stored>
  static void store_from(const Number* start, int64_t row_step, int64_t column_step, const Matrices<Stored>& target,
                         int64_t first) {
    for (int64_t row = 0; row < target.rows; ++row) {
      for (int64_t column = 0; column < target.columns; ++column) {
        const Number value = start[(row * row_step) + (column * column_step)];
        for (int i = 0; i < lane_count<Number>; ++i)
          target.at(first + i, (row * target.columns) + column) = static_cast<Stored>(lane(value, i));
      }
    }
  }

  int64_t rows_;
  int64_t columns_;
  std::vector<Number> elements_;
};

/// Calls `work(bundle, first)` until it has had all `count` matrices, under the rules of `share_work`. The bundle has
/// these sizes, and `first` is the number of the matrix for its first lane. If `work` returns false for several lanes,
/// as when one matrix needs other steps than the rest, it gets each of them again alone.
template <class Stored, class Work>
void for_each_bundle(int64_t count, int64_t rows, int64_t columns, const Work& work) {
  using Single = std::conditional_t<std::same_as<Stored, Complex>, Complex, double>;
  using Several = std::conditional_t<std::same_as<Stored, Complex>, Complex, Lanes>;
  constexpr int64_t most_bundled_elements = 8192;  // Their lanes stay in the second-level cache.
  const int64_t width =
      count >= lane_count<Several> && rows * columns <= most_bundled_elements ? lane_count<Several> : 1;
  share_work(ceil_div(count, width), factoring_cycles(rows, columns), [&](int64_t begin, int64_t end) {
    Bundle<Several> several(width > 1 ? rows : 0, columns);
    Bundle<Single> single(rows, columns);
    for (int64_t first = begin * width; first < end * width; first += width) {
      if (width > 1 && first + width <= count && work(several, first)) continue;
      for (int64_t i = first; i < std::min(first + width, count); ++i) work(single, i);
    }
  });
}

}  // namespace relight::matrices
