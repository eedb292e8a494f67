#include "backends/cpu/kernels/attention/attention_operands.h"

#include <bit>
#include <cmath>

#include "backends/codegen/element_code.h"
#include "backends/codegen/vector_math.h"

namespace relight::cpu {
namespace {

using namespace emit;

/// The softmax takes this many vectors at a time, so that their chains of dependent instructions overlap.
constexpr int softmax_vectors = 2;

}  // namespace

AttentionOperands::AttentionOperands(const AttentionNode& attention, KernelCode& kernel, const Context& context)
    : dtype_(kernel.structural(attention.query->type()->dtype())),
      vector_(register_type(dtype_), kernel.structural(softmax_vectors * context.lanes(dtype_))),
      scale_(kernel.variable_bits(std::bit_cast<int64_t>(attention.scale))) {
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

Val AttentionOperands::emit_scores(const Scores& scores, std::span<const Val> batch, Val query) const {
  const auto reader = [&](Input input, DType dtype) {
    const Val row = operands_[input] ? row_pointer(input, batch, query) : Val(0);
    return [=, this](Val key, const Mask& mask) {
      const Extent stride = strides_[input].back();
      return load_elements(dtype, offset(row, (scores.first_key + key) * stride, size_of(dtype)), stride, vector_.lanes,
                           mask);
    };
  };
  const auto bias = reader(Bias, dtype_);
  const auto is_masked = reader(Masked, DType::Bool);
  const Variable peaks(constant(vector_, -HUGE_VAL));
  vector_loop(0, scores.keys, vector_.lanes, false, [&](Val key, const Mask& mask) {
    const Val place = offset(scores.pointer, key, size_of(dtype_));
    Val score = load(vector_, place) * emit_number(scale_);
    if (operands_[Masked]) score = select(is_masked(key, mask), 0.0, score);
    if (operands_[Bias]) score = score + bias(key, mask);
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

Val AttentionOperands::emit_number(Extent bits) const { return convert(bit_cast(bits, Element::F64), element()); }

}  // namespace relight::cpu
