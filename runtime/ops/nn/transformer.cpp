#include <cmath>

#include "runtime/ops/spatial.h"

// The fused operators behind the fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoder`.
//
// Given a padding mask, the encoder turns its input into a nested tensor, hands that from layer to layer, and pads it
// again. Relight has no nested tensors. In their place goes the padded batch with one more feature, which marks each
// position as a token or as padding. Sizes then never depend on the mask, and any other layer that is handed such a
// batch rejects its width, rather than attend to the padding.
namespace relight {
namespace {

/// The mark of padding; that of a token is one more. It is exact in every type, and far from ordinary features, so
/// that an input that is merely too wide is an error.
constexpr int64_t padding_mark = 200;

/// A stand-in for a nested tensor, taken apart.
struct Ragged {
  explicit Ragged(const Tensor& marked)
      : features(slice(marked, -1, 0, -1)), marks(slice(marked, -1, -1, std::nullopt)) {
    check(marked.dim() == 3 && marked.size(-1) > 0, "it expects the result of _nested_tensor_from_mask, but got {}",
          marked);
  }

  /// Returns a mask of `[batch, steps, 1]`. The lookup fails on anything but a mark.
  Tensor is_padding() const { return gather(iota(2) == 0, {cast(marks, DType::Long) - padding_mark}); }

  Tensor features;
  Tensor marks;
};

/// `mask` with as many tokens in each row, but all at its start.
Tensor left_aligned(const Tensor& batch, const Tensor& mask) {
  check(batch.dim() == 3 && mask.dtype() == DType::Bool && mask.sizes() == with_last_sizes(batch, 1, {}),
        "the mask {} must have a bool for each step of the input {}", mask, batch);
  return iota(mask.size(1)) < sum(cast(mask, DType::Long), {1});
}

bool is_left_aligned(const Tensor& batch, const Tensor& mask) {
  return item(sum(cast(left_aligned(batch, mask) != mask, DType::Long), {0, 1})) == 0;
}

Tensor mark_padding(const Tensor& batch, const Tensor& mask, bool checks_mask) {
  check(!checks_mask || is_left_aligned(batch, mask), "the mask must keep a prefix of each sequence");
  const Tensor is_token = unsqueeze(left_aligned(batch, mask), -1);
  // The padding may hold NaN, which even a weight of zero would spread.
  return cat({where(is_token, batch, 0), cast(is_token, batch.dtype()) + padding_mark}, -1);
}

Tensor fill_padding(const Tensor& marked, double fill, const std::optional<Dims>& output_size) {
  const Ragged batch(marked);
  const Tensor is_padding = batch.is_padding();
  const Tensor result = where(is_padding, fill, batch.features);
  if (output_size == result.sizes()) return packed(result);
  const int64_t longest = item(amax(sum(where(is_padding, 0, 1), {1}), {0})).to_int();
  const Dims sizes = output_size.value_or(Dims{result.size(0), longest, result.size(2)});
  check(sizes.size() == 3 && sizes[0] >= result.size(0) && sizes[1] >= longest && sizes[2] >= result.size(2),
        "the sizes {} cannot hold {} with sequences of up to {} steps", sizes, result, longest);
  return constant_pad(result,
                      {0, sizes[2] - result.size(2), 0, sizes[1] - result.size(1), 0, sizes[0] - result.size(0)}, fill);
}

/// The weights of a layer of attention with several heads.
struct MultiHead {
  int64_t width;
  int64_t heads;
  Tensor in_weight;  ///< It projects the queries, keys and values together.
  Tensor in_bias;
  Tensor out_weight;
  Tensor out_bias;

  /// The queries, keys and values, each `[batch, heads, steps, features]`.
  Tensors project(const Tensor& query, const Tensor& key, const Tensor& value) const {
    check(query.dim() == 3 && query.size(2) == width && key.sizes() == query.sizes() && value.sizes() == query.sizes(),
          "the query, key and value must be batches of one size with {} features, but are {}, {} and {}", width, query,
          key, value);
    check(
        heads > 0 && width > 0 && width % heads == 0 && in_weight.size(0) == 3 * width && in_bias.size(0) == 3 * width,
        "the weight {} does not fit {} features in {} heads", in_weight, width, heads);
    Tensors parts{query, key, value};
    if (query.identity() == key.identity() && key.identity() == value.identity()) {
      parts = chunk(linear(query, in_weight, in_bias), 3, -1);
    } else {
      const Tensors weights = chunk(in_weight, 3, 0);
      const Tensors biases = chunk(in_bias, 3, 0);
      for (size_t i = 0; i < parts.size(); ++i) parts[i] = linear(parts[i], weights[i], biases[i]);
    }
    for (Tensor& part : parts) part = transpose(unflatten(part, -1, {heads, width / heads}), 1, 2);
    return parts;
  }

  Tensor merge(const Tensor& attended) const {
    return linear(call<"aten::flatten.using_ints">(transpose(attended, 1, 2), 2, 3), out_weight, out_bias);
  }
};

/// Which scores are masked, ready to broadcast to `[batch, heads, queries, keys]`. Even in a floating-point mask,
/// PyTorch's fused operators take anything but zero to mean masked.
Tensor masked_scores(const Tensor& mask, std::optional<int64_t> mask_type) {
  if (!mask.defined()) return mask;
  constexpr int64_t key_padding = 1;
  const Tensor is_masked = cast(mask, DType::Bool);
  return mask.dim() == 2 && mask_type == key_padding ? unsqueeze(unsqueeze(is_masked, 1), 1) : is_masked;
}

/// A query whose keys are all masked gives NaN here, as it does in `attention_weights`.
Tensor attend(const Tensors& parts, const Tensor& is_masked) {
  if (!is_masked.defined()) return call<"aten::scaled_dot_product_attention">(parts[0], parts[1], parts[2]);
  const Tensor result =
      call<"aten::scaled_dot_product_attention">(parts[0], parts[1], parts[2], where(is_masked, -HUGE_VAL, 0.0));
  return where(sum(where(is_masked, 0, 1), {-1}) == 0, std::nan(""), result);
}

Tensor attention_weights(const Tensor& query, const Tensor& key, const Tensor& is_masked) {
  const Tensor scores = matmul(query, transpose(key, -1, -2)) / std::sqrt(static_cast<double>(query.size(-1)));
  return call<"aten::softmax.int">(is_masked.defined() ? where(is_masked, -HUGE_VAL, scores) : scores, -1);
}

std::pair<Tensor, Tensor> multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                               int64_t width, int64_t heads, const Tensor& in_weight,
                                               const Tensor& in_bias, const Tensor& out_weight, const Tensor& out_bias,
                                               const Tensor& mask, bool needs_weights, bool averages_weights,
                                               std::optional<int64_t> mask_type) {
  const MultiHead layer{width, heads, in_weight, in_bias, out_weight, out_bias};
  const Tensors parts = layer.project(query, key, value);
  const Tensor is_masked = masked_scores(mask, mask_type);
  if (!needs_weights) return {layer.merge(attend(parts, is_masked)), {}};
  const Tensor weights = attention_weights(parts[0], parts[1], is_masked);
  return {layer.merge(matmul(weights, parts[2])), averages_weights ? squeeze(mean(weights, {1}), {1}) : weights};
}

Tensor encoder_layer(const Tensor& source, int64_t width, int64_t heads, const Tensor& in_weight, const Tensor& in_bias,
                     const Tensor& out_weight, const Tensor& out_bias, bool uses_gelu, bool norms_first, double eps,
                     const Tensor& norm1_weight, const Tensor& norm1_bias, const Tensor& norm2_weight,
                     const Tensor& norm2_bias, const Tensor& up_weight, const Tensor& up_bias,
                     const Tensor& down_weight, const Tensor& down_bias, const Tensor& mask,
                     std::optional<int64_t> mask_type) {
  const MultiHead attention{width, heads, in_weight, in_bias, out_weight, out_bias};
  const auto residual = [&](const Tensor& x, const Tensor& weight, const Tensor& bias, const auto& block) {
    const auto norm = [&](const Tensor& y) { return call<"aten::layer_norm">(y, Dims{width}, weight, bias, eps); };
    return norms_first ? block(norm(x)) + x : norm(block(x) + x);
  };
  const auto feed_forward = [&](const Tensor& x) {
    const Tensor hidden = linear(x, up_weight, up_bias);
    return linear(uses_gelu ? call<"aten::gelu">(hidden) : call<"aten::relu">(hidden), down_weight, down_bias);
  };
  const auto encode = [&](const Tensor& input, const Tensor& is_masked) {
    const auto self_attend = [&](const Tensor& x) {
      return attention.merge(attend(attention.project(x, x, x), is_masked));
    };
    return residual(residual(input, norm1_weight, norm1_bias, self_attend), norm2_weight, norm2_bias, feed_forward);
  };
  if (mask.defined() || source.size(-1) - 1 != width) return encode(source, masked_scores(mask, mask_type));
  const Ragged batch(source);
  return cat({encode(batch.features, unsqueeze(transpose(batch.is_padding(), 1, 2), 1)), batch.marks}, -1);
}

const Family family("transformer", [](Library& library) {
  library.composite(
      "aten::_native_multi_head_attention(Tensor query, Tensor key, Tensor value, int embed_dim, int num_head, "
      "Tensor qkv_weight, Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, Tensor? mask=None, "
      "bool need_weights=True, bool average_attn_weights=True, int? mask_type=None) -> (Tensor, Tensor)",
      multi_head_attention);
  library.composite(
      "aten::_transformer_encoder_layer_fwd(Tensor src, int embed_dim, int num_heads, Tensor qkv_weight, "
      "Tensor qkv_bias, Tensor proj_weight, Tensor proj_bias, bool use_gelu, bool norm_first, float eps, "
      "Tensor norm_weight_1, Tensor norm_bias_1, Tensor norm_weight_2, Tensor norm_bias_2, Tensor ffn_weight_1, "
      "Tensor ffn_bias_1, Tensor ffn_weight_2, Tensor ffn_bias_2, Tensor? mask=None, int? mask_type=None) -> Tensor",
      encoder_layer);
  library.builtin("aten::_nested_tensor_from_mask_left_aligned(Tensor t, Tensor mask) -> bool", is_left_aligned);
  library.composite("aten::_nested_tensor_from_mask(Tensor t, Tensor mask, bool mask_check=True) -> Tensor",
                    mark_padding);
  library.composite("aten::to_padded_tensor(Tensor self, float padding, SymInt[]? output_size=None) -> Tensor",
                    fill_padding);
});

}  // namespace
}  // namespace relight
