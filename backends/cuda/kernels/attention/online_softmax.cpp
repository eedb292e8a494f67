#include "backends/cuda/kernels/attention/online_softmax.h"

#include <cmath>

namespace relight::cuda {

using namespace emit;

namespace {

std::array<Variable, 2> two_floats(double value) {
  return {Variable(constant(Element::F32, value)), Variable(constant(Element::F32, value))};
}

}  // namespace

Val relative_weight(Val score, Val peak) { return quick_exp(score - select(equal(peak, -HUGE_VAL), 0.0, peak)); }

Val normalizer(Val total, Val vacant) {
  const Val inverse = 1.0 / total;
  return select(equal(total, 0.0), vacant, inverse);
}

OnlineSoftmax::OnlineSoftmax() : peaks_(two_floats(-HUGE_VAL)), totals_(two_floats(0)) {}

Fragments OnlineSoftmax::weigh(Fragments scores, Fragments& sums) const {
  for (const size_t row : {0, 1}) {
    const auto in_row = [&](Fragments& fragments, const std::function<void(Val&)>& body) {
      for (size_t i = 0; i < fragments.size(); ++i) {
        if (row_of(i) == row) body(fragments[i]);
      }
    };
    const Val old_peak = peak(row);
    Val new_peak = old_peak;
    in_row(scores, [&](Val score) { new_peak = larger_number(new_peak, score); });
    new_peak = fold_quad(new_peak, larger_number);
    peaks_[row].set(new_peak);

    const Val fading = relative_weight(old_peak, new_peak);
    in_row(sums, [&](Val& sum) { sum = sum * fading; });
    Val total = totals_[row].get() * fading;
    in_row(scores, [&](Val& score) {
      score = relative_weight(score, new_peak);
      total = total + score;
    });
    totals_[row].set(total);
  }
  return scores;
}

}  // namespace relight::cuda
