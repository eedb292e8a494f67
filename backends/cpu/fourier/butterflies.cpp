#include "backends/cpu/fourier/butterflies.h"

#include <cmath>
#include <numbers>

#include "backends/cpu/fourier/complex_vectors.h"
#include "runtime/ops/linalg/fourier_tables.h"

namespace relight::cpu {
namespace {

using namespace emit;
using Numbers = std::vector<ComplexVal>;

/// Other radices are primes that a loop serves.
constexpr std::array unrolled_radices{4, 2, 3, 5};

/// Pairs each term with its mirror image, which shares its cosines.
Numbers transform_odd(const Numbers& terms) {
  const size_t radix = terms.size();
  Numbers sums;
  Numbers differences;
  Numbers results(radix, terms[0]);
  for (size_t term = 1; term <= radix / 2; ++term) {
    sums.push_back(terms[term] + terms[radix - term]);
    differences.push_back(terms[term] - terms[radix - term]);
    results[0] = results[0] + sums.back();
  }
  for (size_t frequency = 1; frequency <= radix / 2; ++frequency) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(frequency) / static_cast<double>(radix);
    ComplexVal even = multiply_add(sums[0], std::cos(angle), terms[0]);
    ComplexVal odd = differences[0] * std::sin(angle);
    for (size_t i = 1; i < sums.size(); ++i) {
      even = multiply_add(sums[i], std::cos(angle * static_cast<double>(i + 1)), even);
      odd = multiply_add(differences[i], std::sin(angle * static_cast<double>(i + 1)), odd);
    }
    results[frequency] = even + odd.times_i();
    results[radix - frequency] = even - odd.times_i();
  }
  return results;
}

/// The transform of 2, 4 or an odd count of numbers in registers.
Numbers transform(const Numbers& terms) {
  if (terms.size() == 2) return {terms[0] + terms[1], terms[0] - terms[1]};
  if (terms.size() != 4) return transform_odd(terms);
  const Numbers even = transform({terms[0], terms[2]});
  const Numbers odd = transform({terms[1], terms[3]});
  return {even[0] + odd[0], even[1] - odd[1].times_i(), even[0] - odd[0], even[1] + odd[1].times_i()};
}

/// Joins each `radix` neighbouring transforms of `span` points into one.
class Pass {
 public:
  Pass(const Butterflies::Call& call, Shape vector, Val radix, Val span)
      : numbers_{call.numbers, vector},
        spare_{call.spare, vector},
        roots_{call.roots, vector.element},
        points_(call.points),
        radix_(radix),
        span_(span),
        root_step_(call.root_count / (span * radix)) {}

  /// Branches to the code for the radix, which is among `candidates` or is not unrolled.
  void emit(std::span<const int> candidates = unrolled_radices) const {
    if (candidates.empty()) {
      for_each_butterfly([&](const Slots& first, Val root) { emit_looped(first, root); });
      return;
    }
    when(
        equal(radix_, candidates[0]),
        [&] { for_each_butterfly([&](const Slots& first, Val root) { emit_unrolled(candidates[0], first, root); }); },
        [&] { emit(candidates.subspan(1)); });
  }

 private:
  /// A butterfly's terms lie `span` apart from `first` on. Term `i` must be rotated by the root numbered `i * root`.
  void for_each_butterfly(const std::function<void(const Slots& first, Val root)>& body) const {
    loop(0, points_, span_ * radix_, [&](Val group) {
      loop(span_, [&](Val frequency) { body(numbers_.from(group + frequency), frequency * root_step_); });
    });
  }

  void emit_unrolled(int radix, const Slots& first, Val root) const {
    std::vector<ComplexVariable> rotated;
    for (int i = 0; i < radix; ++i) rotated.emplace_back(first.get(span_ * i));
    // Besides taking time, a product with 1 would turn an infinity into NaN.
    when(root > 0, [&] {
      for (int i = 1; i < radix; ++i) rotated[i].set(rotated[i].get() * roots_.get(root * i));
    });
    Numbers terms;
    for (const ComplexVariable& term : rotated) terms.push_back(term.get());
    const Numbers results = transform(terms);
    for (int i = 0; i < radix; ++i) first.set(span_ * i, results[i]);
  }

  /// Does what `transform_odd` does, with the sums and differences in spare memory.
  void emit_looped(const Slots& first, Val root) const {
    const Val middle = (radix_ >> 1) + 1;
    const ComplexVal constant_term = first.get(0);
    const ComplexVariable total(constant_term);
    loop(1, middle, 1, [&](Val i) {
      const auto term = [&](Val index) { return first.get(span_ * index) * roots_.get(root * index); };
      const ComplexVal a = term(i);
      const ComplexVal b = term(radix_ - i);
      spare_.set(i, a + b);
      spare_.set(radix_ - i, a - b);
      total.set(total.get() + (a + b));
    });
    first.set(0, total.get());

    const Val step = root_step_ * span_;
    const Val full_turn = step * radix_;
    loop(1, middle, 1, [&](Val frequency) {
      const ComplexVariable even(constant_term);
      const ComplexVariable odd({spare_.zero(), spare_.zero()});
      const Variable angle(Val(0));
      loop(1, middle, 1, [&](Val i) {
        const Val next = angle.get() + (frequency * step);
        angle.set(select(next < full_turn, next, next - full_turn));
        const auto [cosine, sine] = roots_.get(angle.get());
        even.set(multiply_add(spare_.get(i), cosine, even.get()));
        odd.set(multiply_add(spare_.get(radix_ - i), sine, odd.get()));
      });
      const ComplexVal cosines = even.get();
      const ComplexVal sines = odd.get().times_i();
      first.set(span_ * frequency, cosines + sines);
      first.set(span_ * (radix_ - frequency), cosines - sines);
    });
  }

  Slots numbers_, spare_, roots_;
  Val points_, radix_, span_, root_step_;
};

}  // namespace

Butterflies::Butterflies(Shape vector)
    : vector_(vector), key_(fmt::format("butterflies_{}x{}", vector.lanes, vector.element_bytes())) {}

void Butterflies::emit_call(const Call& call) const {
  emit::call(key_, {call.numbers, call.spare, call.points, call.schedule, call.roots, call.root_count});
}

Val Butterflies::place_of(Val schedule, Val index) {
  return Slots{schedule, Element::I64}.load(index + most_fourier_passes);
}

void Butterflies::emit(llvm::Module& module) const {
  using enum Element;
  emit::Function function(module, key_, std::array{Pointer, Pointer, I64, Pointer, Pointer, I64});
  const Call call{argument(0), argument(1), argument(2), argument(3), argument(4), argument(5)};
  const Variable pass(Val(0));
  const Variable span(Val(1));
  while_loop([&] { return span.get() < call.points; },
             [&] {
               const Val radix = Slots{call.schedule, I64}.load(pass.get());
               Pass(call, vector_, radix, span.get()).emit();
               span.set(span.get() * radix);
               pass.set(pass.get() + 1);
             });
  function.finish();
}

}  // namespace relight::cpu
