#include "runtime/ops/nn/attention.h"

#include <cmath>

#include "runtime/autograd/backward.h"
#include "runtime/ops/linalg/matmul.h"
#include "runtime/ops/nn/fused_attention.h"
#include "runtime/ops/spatial.h"

namespace relight {
namespace {

void check_operands(const Tensor& query, const Tensor& key, const Tensor& value) {
  check(key.dtype() == query.dtype() && value.dtype() == query.dtype(),
        "the query, key and value must have one dtype, but are {}, {} and {}", query, key, value);
  check(query.dim() >= 2 && key.dim() >= 2 && value.dim() >= 2,
        "the query, key and value need at least 2 dimensions, but are {}, {} and {}", query, key, value);
}

/// Computes what `AttentionView` describes, up to the product with the values.
Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& bias, const Tensor& mask, double scale,
                         double vacant) {
  Tensor scores = attention_scores(query, key, bias, mask, scale);
  if (scores.numel() == 0) return scores;
  const Tensor weights = relative_weights(scores, amax(detach(scores), {-1}));
  return normalized_weights(weights, sum(weights, {-1}), vacant);
}

Tensor attention_reference(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                           const Tensor& mask, double scale, double vacant) {
  attention_shape(query, key, value);
  return matmul(attention_weights(query, key, bias, mask, scale, vacant), value);
}

/// `matrices` with each head repeated, to give `count` of them.
Tensor repeat_heads(const Tensor& matrices, int64_t count) {
  const int64_t heads = matrices.size(-3);
  check(heads > 0 && count % heads == 0, "{} query heads cannot share {} heads", count, heads);
  Dims sizes(matrices.dim() + 1, -1);
  sizes[sizes.size() - 3] = count / heads;
  return call<"aten::flatten.using_ints">(expand(unsqueeze(matrices, -3), sizes), -4, -3);
}

/// Whether all have four dimensions, the same batch, and heads that pair up.
bool have_matching_heads(const Tensor& query, const Tensor& key, const Tensor& value, bool is_grouped) {
  if (query.dim() != 4 || key.dim() != 4 || value.dim() != 4) return false;
  return key.size(0) == query.size(0) && value.size(0) == query.size(0) && key.size(1) == value.size(1) &&
         (is_grouped || key.size(1) == query.size(1));
}

/// Whether PyTorch takes its fused kernel, given that the heads match. That shows in the result: it is laid out as the
/// query is, and a causal mask replaces scores, where the plain form adds -inf to them and so keeps their NaN.
bool is_fused_in_pytorch(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask) {
  const auto has_dense_rows = [](const Tensor& matrices) { return matrices.stride(-1) == 1; };
  return has_dense_rows(query) && has_dense_rows(key) && has_dense_rows(value) && value.size(-1) == query.size(-1) &&
         (!mask.defined() || mask.dim() == 2 || mask.dim() == 4);
}

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value, Tensor mask,
                                    double dropout, bool is_causal, std::optional<double> scale, bool is_grouped) {
  check_operands(query, key, value);
  const DType dtype = query.dtype();
  check(!mask.defined() || mask.dtype() == DType::Bool || mask.dtype() == DType::Float || mask.dtype() == dtype,
        "the mask must be Bool, Float or of the query's type {}, but is {}", dtype, mask.defined() ? mask : query);
  if (query.size(-2) == 0 || value.numel() == 0) {
    // As in PyTorch, NaN stays, and bools become integers.
    const auto total = [](const Tensor& tensor) { return call<"aten::sum">(tensor); };
    const Tensor zeros = full(with_last_sizes(query, 1, {value.size(-1)}), 0, dtype);
    return cast(zeros + ((total(query) + total(key) + total(value)) * 0), dtype == DType::Bool ? DType::Long : dtype);
  }
  attention_shape(query, key, value);
  const bool could_fuse = dropout == 0 && have_matching_heads(query, key, value, is_grouped);
  check(!could_fuse || !mask.defined() || mask.dim() >= 2,
        "the mask needs a dimension for the queries and one for the keys");
  const bool is_fused = could_fuse && is_fused_in_pytorch(query, key, value, mask);

  Tensors parts{query, key, value};
  check(!is_causal || is_fused || !mask.defined(), "a mask cannot be given when is_causal is set");
  // With more to do than `attend` does, the call stays whole, so that a backend can do all of it in one kernel.
  const bool stays_whole = dropout == 0 && (is_causal || dtype != compute_type(dtype));
  if (is_causal && !stays_whole) mask = causal_mask(query.size(-2), key.size(-2));
  if (mask.defined() && (!stays_whole || mask.dtype() != DType::Bool)) mask = as_bias(mask, compute_type(dtype));

  if (is_grouped && key.size(-3) != value.size(-3)) {
    parts = {parts[0], repeat_heads(parts[1], query.size(-3)), repeat_heads(parts[2], query.size(-3))};
  }
  // Grouped heads become one more batch dimension, along which the keys and values broadcast.
  const bool shares_heads = is_grouped && query.size(-3) != parts[1].size(-3);
  if (shares_heads) {
    check(key.size(-3) > 0 && query.size(-3) % key.size(-3) == 0, "{} query heads cannot share {} key heads",
          query.size(-3), key.size(-3));
    const Dims heads{key.size(-3), query.size(-3) / key.size(-3)};
    parts = {unflatten(parts[0], -3, heads), unsqueeze(parts[1], -3), unsqueeze(parts[2], -3)};
    if (mask.defined() && mask.dim() > 2) mask = mask.size(-3) == 1 ? unsqueeze(mask, -3) : unflatten(mask, -3, heads);
  }
  Dims batch;
  for (const Tensor& part : parts) batch = broadcast_sizes(batch, Dims(part.sizes().begin(), part.sizes().end() - 2));
  for (Tensor& part : parts) part = with_batch(part, batch);
  batch.insert(batch.end(), {query.size(-2), key.size(-2)});
  if (mask.defined()) mask = expand(mask, batch);

  const double factor = scale ? *scale : 1 / std::sqrt(static_cast<double>(query.size(-1)));
  const AttentionCall attention{.query = parts[0], .key = parts[1], .value = parts[2], .bias = mask, .scale = factor};
  Tensor result;
  if (stays_whole) {
    const LaterKeys hidden = is_fused ? LaterKeys::Replaced : LaterKeys::Biased;
    result = attend_fused({attention, is_causal ? hidden : LaterKeys::Seen});
  } else if (dropout == 0) {
    result = attend(attention);
  } else {
    const Tensor weights = attention_weights(widen(parts[0]), widen(parts[1]), mask, {}, factor, 0);
    result = matmul(call<"aten::dropout">(weights, dropout, true), widen(parts[2]));
  }
  // The count of heads must be the query's own size, as in its strides, and not a product that merely equals it.
  if (shares_heads)
    result = reshape(result, with_last_sizes(result, 4, {query.size(-3), query.size(-2), value.size(-1)}));
  return is_fused ? copy_as(result, dtype, layout_for(query).strides) : cast(result, dtype);
}

const Family family("attention", [](Library& library) {
  library
      .contraction(
          "relight::attention(Tensor query, Tensor key, Tensor value, Tensor? bias, Tensor? mask, float scale, "
          "float vacant) -> Tensor",
          attention_shape, attention_reference)
      .batched(BatchForm::Leading)
      .is(Primitive::Attention)
      .computes(Products::Attention);
  library
      .composite(
          "aten::scaled_dot_product_attention(Tensor query, Tensor key, Tensor value, Tensor? attn_mask=None, float "
          "dropout_p=0.0, "
          "bool is_causal=False, *, float? scale=None, bool enable_gqa=False) -> Tensor",
          scaled_dot_product_attention)
      .computes(Products::Attention);
});

}  // namespace

Tensor attend(const AttentionCall& attention) {
  const auto& [query, key, value, bias, mask, scale, vacant] = attention;
  return call<"relight::attention">(query, key, value, bias, mask, scale, vacant);
}

Tensor attention_shape(const Tensor& query, const Tensor& key, const Tensor& value) {
  check_operands(query, key, value);
  check(is_floating(query.dtype()), "the query, key and value must be floating-point tensors, not {}", query.dtype());
  check(query.size(-1) == key.size(-1) && key.size(-2) == value.size(-2),
        "the key {} does not fit the query {} and the value {}", key, query, value);
  Dims sizes = query.sizes();
  sizes.back() = value.size(-1);
  return Tensor::meta(query.dtype(), sizes);
}

Tensor attention_scores(const Tensor& query, const Tensor& key, const Tensor& bias, const Tensor& mask, double scale) {
  Tensor scores = matmul(query, transpose(key, -1, -2)) * scale;
  if (mask.defined()) scores = where(mask, 0, scores);
  return bias.defined() ? scores + bias : scores;
}

Tensor relative_weights(const Tensor& scores, const Tensor& peak) {
  return exp(scores - where(peak == -HUGE_VAL, 0, peak));
}

Tensor normalized_weights(const Tensor& weights, const Tensor& total, double vacant) {
  return weights * where(total == 0, vacant, 1 / where(total == 0, 1, total));  // Keeps the gradient finite.
}

}  // namespace relight
