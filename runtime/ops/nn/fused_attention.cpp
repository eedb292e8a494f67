#include "runtime/ops/nn/fused_attention.h"

#include <cmath>

#include "runtime/ops/spatial.h"

namespace relight {
namespace {

Tensor later_mask(int64_t first_query, Size queries, Size keys) {
  return iota(keys) > unsqueeze(iota(queries) + first_query, 1);
}

/// As in PyTorch's fused kernel, queries are taken in blocks, and a block reads no key or value beyond its end.
Tensor attend_causally(const AttentionCall& attention) {
  constexpr int64_t block_size = 512;
  const auto& [query, key, value, bias, mask, scale, vacant] = attention;
  Tensors blocks;
  for (int64_t first = 0; first < query.size(-2); first += block_size) {
    const Size queries = std::min<Size>(block_size, query.size(-2) - first);
    const Size keys = std::min<Size>(first + block_size, key.size(-2));
    const auto part_of = [&](const Tensor& whole) { return narrow(narrow(whole, -2, first, queries), -1, 0, keys); };
    const Tensor is_later = later_mask(first, queries, keys);
    const Tensor visible = bias.defined() ? part_of(bias) : full(Dims{}, 0, query.dtype());
    const Dims scores = with_last_sizes(query, 2, {queries, keys});
    blocks.push_back(attend({.query = narrow(query, -2, first, queries),
                             .key = narrow(key, -2, 0, keys),
                             .value = narrow(value, -2, 0, keys),
                             .bias = expand(where(is_later, -HUGE_VAL, visible), scores),
                             .mask = expand(mask.defined() ? is_later | part_of(mask) : is_later, scores),
                             .scale = scale,
                             .vacant = vacant}));
  }
  return blocks.size() == 1 ? blocks[0] : cat(blocks, -2);
}

Tensor fused_shape(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias, const Tensor& mask,
                   double /*scale*/, double /*vacant*/, int64_t later_keys) {
  check(later_keys >= 0 && later_keys <= static_cast<int64_t>(LaterKeys::Biased), "{} is no way to treat later keys",
        later_keys);
  const auto is_half = [](DType dtype) { return dtype == DType::Half || dtype == DType::BFloat16; };
  const auto as_query = [&](const Tensor& stored) {
    return is_half(stored.dtype()) && query.dtype() == DType::Float ? Tensor::meta(query.dtype(), stored.sizes())
                                                                    : stored;
  };
  const Tensor result = attention_shape(query, as_query(key), as_query(value));
  const Dims scores = with_last_sizes(query, 1, {key.size(-2)});
  const auto suits = [&](DType dtype) {
    return dtype == DType::Bool || compute_type(dtype) == compute_type(query.dtype());
  };
  check(!bias.defined() || (bias.sizes() == scores && suits(bias.dtype())),
        "the bias does not fit the scores of {} and {}", query, key);
  check(!mask.defined() || (mask.sizes() == scores && mask.dtype() == DType::Bool),
        "the mask does not fit the scores of {} and {}", query, key);
  return result;
}

Tensor fused_reference(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                       const Tensor& mask, double scale, double vacant, int64_t later_keys) {
  fused_shape(query, key, value, bias, mask, scale, vacant, later_keys);
  const DType dtype = compute_type(query.dtype());
  AttentionCall wide{widen(query), widen(key), widen(value), as_bias(bias, dtype), mask, scale, vacant};
  const auto later = static_cast<LaterKeys>(later_keys);
  if (later == LaterKeys::Biased) {
    const Tensor hiding = as_bias(causal_mask(query.size(-2), key.size(-2)), dtype);
    wide.bias = bias.defined() ? wide.bias + hiding : expand(hiding, with_last_sizes(query, 1, {key.size(-2)}));
  }
  return cast(later == LaterKeys::Replaced && query.size(-2) > 0 ? attend_causally(wide) : attend(wide), query.dtype());
}

const Family family("fused_attention", [](Library& library) {
  library
      .contraction(
          "relight::fused_attention(Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? mask, float scale, "
          "float vacant, int later_keys) -> Tensor",
          fused_shape, fused_reference)
      .batched(BatchForm::Leading)
      .computes(Products::Attention);
});

}  // namespace

Tensor attend_fused(const FusedAttentionCall& fused) {
  const auto& [query, key, value, bias, mask, scale, vacant] = fused.attention;
  return call<"relight::fused_attention">(query, key, value, bias, mask, scale, vacant,
                                          static_cast<int64_t>(fused.later_keys));
}

Tensor as_bias(const Tensor& mask, DType dtype) {
  if (!mask.defined()) return mask;
  if (mask.dtype() != DType::Bool) return cast(mask, dtype);
  Tensor distinct = mask;
  for (int64_t dim = 0; dim < mask.dim(); ++dim) {
    if (is_same(mask.stride(dim), 0) && mask.size(dim) > 1) distinct = narrow(distinct, dim, 0, 1);
  }
  return expand(cast(where(distinct, 0.0, -HUGE_VAL), dtype), mask.sizes());
}

Tensor causal_mask(Size queries, Size keys) { return call<"aten::logical_not">(later_mask(0, queries, keys)); }

}  // namespace relight
