#include "runtime/ops/nn/attention_parts.h"

#include <cmath>

#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor parts_shape(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& /*bias*/,
                   const Tensor& /*mask*/, double /*scale*/, Size parts) {
  check(bounded(parts) > 0, "there must be at least one part, not {}", parts);
  const auto widened = [](const Tensor& stored) { return Tensor::meta(compute_type(stored.dtype()), stored.sizes()); };
  const Tensor whole = attention_shape(query, widened(key), widened(value));
  return Tensor::meta(whole.dtype(), with_last_sizes(whole, 1, {parts, whole.size(-1) + part_statistics}));
}

Tensor parts_reference(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                       const Tensor& mask, double scale, Size parts) {
  parts_shape(query, key, value, bias, mask, scale, parts);
  const Tensor all_scores = attention_scores(query, widen(key), bias, mask, scale);
  Tensors results;
  for (int64_t part = 0; part < parts; ++part) {
    const Size first = part * key.size(-2) / parts;
    const Size keys = ((part + 1) * key.size(-2) / parts) - first;
    const Tensor scores = narrow(all_scores, -1, first, keys);
    const Tensor peak = amax(constant_pad(scores, {0, 1}, -HUGE_VAL), {-1});  // A part may have no keys.
    const Tensor weights = relative_weights(scores, peak);
    results.push_back(cat({matmul(weights, widen(narrow(value, -2, first, keys))), peak, sum(weights, {-1})}, -1));
  }
  return stack(results, -2);
}

const Family family("attention_parts", [](Library& library) {
  library
      .contraction(
          "relight::attention_parts(Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? mask, float scale, "
          "int parts) -> Tensor",
          parts_shape, parts_reference)
      .computes(Products::Attention);
});

}  // namespace

std::optional<AttentionNode> attention_parts_of(CallReader<Value*> call) {
  static const Operator& op = find_operator("relight::attention_parts");
  if (call.op() != &op) return std::nullopt;
  return AttentionNode{call.operand(), call.operand(), call.operand(),
                       call.operand(), call.operand(), unbox<double>(call.constant())};
}

Tensor attend_in_parts(const AttentionCall& attention, Size parts) {
  const auto& [query, key, value, bias, mask, scale, vacant] = attention;
  const Tensor all = call<"relight::attention_parts">(query, key, value, bias, mask, scale, parts);
  const Tensors columns = split(all, {value.size(-1), 1, 1}, -1);
  const Tensor& peaks = columns[1];
  const Tensor weights = relative_weights(peaks, amax(peaks, {-2}));
  const Tensor shares = normalized_weights(weights, sum(weights * columns[2], {-2}), vacant);
  return squeeze(sum(columns[0] * shares, {-2}), {-2});
}

}  // namespace relight
