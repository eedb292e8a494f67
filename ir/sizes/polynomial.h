#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <utility>
#include <vector>

namespace relight {

/// A polynomial with integer coefficients, in a normal form. It is how a `SizeTape` sees that `b * (n * 384) / 384` is
/// `n * b`. Its operations throw an `Error` if a coefficient overflows or the terms become too many.
class Polynomial {
 public:
  /// The number of an unknown.
  using Atom = uint32_t;

  struct Monomial {
    bool operator==(const Monomial&) const = default;

    boost::container::small_vector<Atom, 4> atoms;  ///< Its factors, from the highest number down.
    int64_t coefficient;
  };

  explicit Polynomial(int64_t constant = 0);
  static Polynomial of_atom(Atom atom);

  /// They come from the highest degree down, so a constant is the last. None has a coefficient of zero.
  const std::vector<Monomial>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty() || terms_[0].atoms.empty(); }
  /// The term that has no atoms.
  int64_t constant() const { return terms_.empty() || !terms_.back().atoms.empty() ? 0 : terms_.back().coefficient; }
  Polynomial without_constant() const;
  /// The greatest common divisor of the coefficients, with the sign of the first.
  int64_t content() const;
  /// The atom with the highest number, if its only term is that atom times 1 or -1.
  const Monomial* newest_if_linear() const;

  /// A quotient and a remainder. Coefficients are divided as integers, rounding down.
  std::pair<Polynomial, Polynomial> divided_by(const Polynomial& divisor) const;

  friend Polynomial operator+(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator-(const Polynomial& a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  bool operator==(const Polynomial&) const = default;

  struct Hash {
    size_t operator()(const Polynomial& polynomial) const;
  };

 private:
  /// Sorts and joins `terms`.
  explicit Polynomial(std::vector<Monomial> terms);

  std::vector<Monomial> terms_;
};

/// The quotient, rounded down. On variable sizes of one sign, it leaves no guard on the remainder.
template <class Integer>
Integer floor_div(Integer a, Integer b) {
  return (a / b) - ((a < 0) != (b < 0) && a % b != 0 ? 1 : 0);
}

/// `a * b + c`. Throws an `Error` if that overflows, or lies further from zero than any size.
int64_t multiply_add_sizes(int64_t a, int64_t b, int64_t c);

}  // namespace relight
