#include "ir/sizes/polynomial.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <numeric>

#include "ir/support/error.h"

namespace relight {
namespace {

using Monomial = Polynomial::Monomial;

constexpr size_t most_terms = 256;

/// Multiplying two monomials by a third keeps them in this order, as long division needs.
bool comes_before(const Monomial& a, const Monomial& b) {
  return a.atoms.size() != b.atoms.size() ? a.atoms.size() > b.atoms.size() : a.atoms > b.atoms;
}

}  // namespace

int64_t multiply_add_sizes(int64_t a, int64_t b, int64_t c) {
  constexpr int64_t limit = int64_t{1} << 62;
  int64_t result = 0;
  check(!__builtin_mul_overflow(a, b, &result) && !__builtin_add_overflow(result, c, &result) && result > -limit &&
            result < limit,
        "arithmetic on variable sizes overflows");
  return result;
}

Polynomial::Polynomial(int64_t constant) {
  if (constant != 0) terms_.push_back({{}, constant});
}

Polynomial::Polynomial(std::vector<Monomial> terms) {
  std::ranges::sort(terms, comes_before);
  for (Monomial& term : terms) {
    if (!terms_.empty() && terms_.back().atoms == term.atoms) {
      terms_.back().coefficient = multiply_add_sizes(terms_.back().coefficient, 1, term.coefficient);
    } else {
      terms_.push_back(std::move(term));
    }
  }
  std::erase_if(terms_, [](const Monomial& term) { return term.coefficient == 0; });
  check(terms_.size() <= most_terms, "a variable size has too many terms");
}

Polynomial Polynomial::of_atom(Atom atom) { return Polynomial(std::vector<Monomial>{{{atom}, 1}}); }

Polynomial Polynomial::without_constant() const {
  Polynomial rest = *this;
  if (constant() != 0) rest.terms_.pop_back();
  return rest;
}

int64_t Polynomial::content() const {
  int64_t divisor = 0;
  for (const Monomial& term : terms_) divisor = std::gcd(divisor, term.coefficient);
  return !terms_.empty() && terms_[0].coefficient < 0 ? -divisor : divisor;
}

const Monomial* Polynomial::newest_if_linear() const {
  const Monomial* newest = nullptr;
  bool is_alone = false;
  for (const Monomial& term : terms_) {
    if (term.atoms.empty() || (newest && term.atoms[0] < newest->atoms[0])) continue;
    is_alone = !newest || term.atoms[0] > newest->atoms[0];
    newest = &term;
  }
  return is_alone && newest->atoms.size() == 1 && std::abs(newest->coefficient) == 1 ? newest : nullptr;
}

std::pair<Polynomial, Polynomial> Polynomial::divided_by(const Polynomial& divisor) const {
  const Monomial& leader = divisor.terms_.at(0);
  std::vector<Monomial> quotient;
  std::vector<Monomial> remainder;
  for (Polynomial rest = *this; !rest.terms_.empty();) {
    const Monomial first = rest.terms_[0];
    if (std::ranges::includes(first.atoms, leader.atoms, std::greater())) {
      Monomial factor{{}, floor_div(first.coefficient, leader.coefficient)};
      std::ranges::set_difference(first.atoms, leader.atoms, std::back_inserter(factor.atoms), std::greater());
      rest = rest - (Polynomial(std::vector{factor}) * divisor);
      quotient.push_back(std::move(factor));
    }
    if (rest.terms_.empty() || rest.terms_[0].atoms != first.atoms) continue;
    remainder.push_back(rest.terms_[0]);
    rest.terms_.erase(rest.terms_.begin());
  }
  return {Polynomial(std::move(quotient)), Polynomial(std::move(remainder))};
}

Polynomial operator+(const Polynomial& a, const Polynomial& b) {
  std::vector<Monomial> terms = a.terms_;
  terms.insert(terms.end(), b.terms_.begin(), b.terms_.end());
  return Polynomial(std::move(terms));
}

Polynomial operator-(const Polynomial& a, const Polynomial& b) {
  std::vector<Monomial> terms = a.terms_;
  for (const Monomial& term : b.terms_) terms.push_back({term.atoms, multiply_add_sizes(term.coefficient, -1, 0)});
  return Polynomial(std::move(terms));
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  std::vector<Monomial> terms;
  for (const Monomial& left : a.terms_) {
    for (const Monomial& right : b.terms_) {
      Monomial& product = terms.emplace_back(Monomial{{}, multiply_add_sizes(left.coefficient, right.coefficient, 0)});
      std::ranges::merge(left.atoms, right.atoms, std::back_inserter(product.atoms), std::greater());
    }
  }
  return Polynomial(std::move(terms));
}

size_t Polynomial::Hash::operator()(const Polynomial& polynomial) const {
  size_t seed = 0;
  for (const Monomial& term : polynomial.terms_) {
    boost::hash_range(seed, term.atoms.begin(), term.atoms.end());
    boost::hash_combine(seed, term.coefficient);
  }
  return seed;
}

}  // namespace relight
