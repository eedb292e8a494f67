#include "backends/cpu/kernels/attention/attention_operands.h"

#include <bit>
#include <cmath>
#include <limits>

#include "backends/codegen/element_code.h"
#include "backends/codegen/vector_math.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The softmax takes this many vectors at a time, so that their chains of dependent instructions overlap.
constexpr int softmax_vectors = 2;
/// With a query, a key and a scale up to this, a score stays below 2^103, which is half the gap at the lowest float.
constexpr double largest_moderate = 0x1p20;

}  // namespace

AttentionOperands::AttentionOperands(const AttentionNode& attention, KernelCode& kernel, const Context& context)
    : dtype_(kernel.structural(attention.query->type()->dtype())),
      vector_(register_type(dtype_), kernel.structural(softmax_vectors * context.lanes(dtype_))),
      scale_(kernel.variable_bits(std::bit_cast<int64_t>(attention.scale))),
      has_moderate_scale_(kernel.structural(std::abs(attention.scale) <= largest_moderate)) {
  const std::array inputs{attention.query, attention.key, attention.value, attention.bias, attention.mask};
  for (const Input input : {Query, Key, Values, Bias, Masked}) {
    if (!kernel.structural(inputs[input] != nullptr)) continue;
    operands_[input] = kernel.add_operand({inputs[input]});
    const Dims& strides = inputs[input]->type()->geometry().strides;
    for (size_t dim = 0; dim + 1 < strides.size(); ++dim) strides_[input].push_back(kernel.variable(strides[dim]));
    if (input >= Bias) strides_[input].push_back(kernel.stride(strides.back()));
  }
}

Val AttentionOperands::start_of_row(Input input, std::span<const Val> batch, Val row) const {
  const Val start = dot(batch, strides_[input]);
  return start + (row * strides_[input][batch.size()]);
}

Val AttentionOperands::row_pointer(Input input, std::span<const Val> batch, Val row) const {
  const Val start = start_of_row(input, batch, row);
  return offset(KernelCode::operand_pointer(operands_[input].value()), start, input == Masked ? 1 : size_of(dtype_));
}

std::function<Val(Val, const Mask&)> AttentionOperands::reader(Input input, std::span<const Val> batch, Val query,
                                                               Val first_key) const {
  if (!operands_[input]) return nullptr;
  const DType dtype = input == Masked ? DType::Bool : dtype_;
  return [=, this, row = row_pointer(input, batch, query)](Val key, const Mask& mask) {
    const Extent stride = strides_[input].back();
    return load_elements(dtype, offset(row, (first_key + key) * stride, size_of(dtype)), stride, vector_.lanes, mask);
  };
}

Val AttentionOperands::emit_scores(const Scores& scores, std::span<const Val> batch, Val query) const {
  const auto bias = reader(Bias, batch, query, scores.first_key);
  const auto is_masked = reader(Masked, batch, query, scores.first_key);
  const Variable peaks(constant(vector_, -HUGE_VAL));
  vector_loop(0, scores.keys, vector_.lanes, false, [&](Val key, const Mask& mask) {
    const Val place = offset(scores.pointer, key, size_of(dtype_));
    Val score = load(vector_, place) * emit_number(scale_);
    if (is_masked) score = select(is_masked(key, mask), 0.0, score);
    if (bias) score = score + bias(key, mask);
    if (mask) score = select(*mask, score, -HUGE_VAL);
    store(score, place);
    peaks.set(max(peaks.get(), score));  // NaN is skipped here, and reaches the result through its weight.
  });
  return fold_lanes(peaks.get(), max);
}

Val AttentionOperands::shift_for(Val peak) { return select(peak > -HUGE_VAL, peak, 0.0); }

Val AttentionOperands::emit_weights(const Scores& scores, Val shift) const {
  const Variable totals(constant(vector_, 0));
  loop(0, scores.keys, vector_.lanes, [&](Val key) {
    const Val place = offset(scores.pointer, key, size_of(dtype_));
    const Val weight = exp_of_negative(load(vector_, place) - shift);
    store(weight, place);
    totals.set(totals.get() + weight);
  });
  return fold_lanes(totals.get(), [](Val a, Val b) { return a + b; });
}

Val AttentionOperands::emit_count_until_hidden(std::span<const Val> batch, Val query, Val first_key, Val keys) const {
  const auto bias = reader(Bias, batch, query, first_key);
  const Variable key(((keys - 1) & -vector_.lanes) + vector_.lanes);
  const Variable is_hidden(keys > 0);
  while_loop([&] { return is_hidden.get() & (key.get() > 0); },
             [&] {
               key.set(key.get() - vector_.lanes);  // It does not wait for the last load, so loads overlap.
               const Val inside = first_lanes(keys - key.get(), vector_.lanes);
               is_hidden.set(~any(inside & ~(bias(key.get(), inside) <= lowest())));
             });
  return select(is_hidden.get(), 0, min(key.get() + vector_.lanes, keys));
}

Val AttentionOperands::lowest() const {
  return constant(element(), dtype_ == DType::Double ? std::numeric_limits<double>::lowest()
                                                     : std::numeric_limits<float>::lowest());
}

Val AttentionOperands::emit_is_moderate(Val first, Val lines, Val stride, Val length) const {
  const Variable are_moderate(first_lanes(vector_.lanes, vector_.lanes));
  loop(lines, [&](Val line) {
    vector_loop(0, length, vector_.lanes, false, [&](Val index, const Mask& mask) {
      const Val numbers = load(vector_, offset(first, (line * stride) + index, size_of(dtype_)), mask);
      are_moderate.set(are_moderate.get() & (intrinsic(Intrinsic::Abs, numbers) <= largest_moderate));
    });
  });
  return ~any(~are_moderate.get());
}

Val AttentionOperands::emit_number(Extent bits) const { return convert(bit_cast(bits, Element::F64), element()); }

}  // namespace relight::cpu
