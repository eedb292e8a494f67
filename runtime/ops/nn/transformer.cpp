#include <cmath>

#include "runtime/ops/nested/nested.h"
#include "runtime/ops/spatial.h"

// The fused operators behind the fast paths of `nn.MultiheadAttention` and `nn.TransformerEncoder`.
//
// They take nested tensors too, so even their views go through the dispatcher.
namespace relight {
namespace {

Tensor swap_dims(const Tensor& self, int64_t a, int64_t b) { return call<"aten::transpose.int">(self, a, b); }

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
      parts = call<"aten::chunk", Tensors>(call<"aten::linear">(query, in_weight, in_bias), 3, -1);
    } else {
      const Tensors weights = chunk(in_weight, 3, 0);
      const Tensors biases = chunk(in_bias, 3, 0);
      for (size_t i = 0; i < parts.size(); ++i) parts[i] = call<"aten::linear">(parts[i], weights[i], biases[i]);
    }
    for (Tensor& part : parts)
      part = swap_dims(call<"aten::unflatten.int">(part, -1, Dims{heads, width / heads}), 1, 2);
    return parts;
  }

  Tensor merge(const Tensor& attended) const {
    return call<"aten::linear">(call<"aten::flatten.using_ints">(swap_dims(attended, 1, 2), 2, 3), out_weight,
                                out_bias);
  }
};

/// Which scores are masked, ready to broadcast to `[batch, heads, queries, keys]`. Even in a floating-point mask,
/// PyTorch's fused operators take anything but zero to mean masked.
Tensor masked_scores(const Tensor& query, const Tensor& mask, std::optional<int64_t> mask_type) {
  if (!mask.defined()) return mask;
  check(!is_nested(query), "a nested tensor has no padding, and takes no mask");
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
  const Tensor scores =
      call<"aten::matmul">(query, swap_dims(key, -1, -2)) / std::sqrt(static_cast<double>(query.size(-1)));
  return call<"aten::softmax.int">(is_masked.defined() ? where(is_masked, -HUGE_VAL, scores) : scores, -1);
}

std::pair<Tensor, Tensor> multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                               int64_t width, int64_t heads, const Tensor& in_weight,
                                               const Tensor& in_bias, const Tensor& out_weight, const Tensor& out_bias,
                                               const Tensor& mask, bool needs_weights, bool averages_weights,
                                               std::optional<int64_t> mask_type) {
  const MultiHead layer{width, heads, in_weight, in_bias, out_weight, out_bias};
  const Tensors parts = layer.project(query, key, value);
  const Tensor is_masked = masked_scores(query, mask, mask_type);
  if (!needs_weights) return {layer.merge(attend(parts, is_masked)), {}};
  const Tensor weights = attention_weights(parts[0], parts[1], is_masked);
  const Tensor shown = is_nested(weights) ? call<"aten::to_padded_tensor">(weights, 0.0) : weights;
  return {layer.merge(call<"aten::matmul">(weights, parts[2])),
          averages_weights ? squeeze(mean(shown, {1}), {1}) : shown};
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
    const Tensor hidden = call<"aten::linear">(x, up_weight, up_bias);
    return call<"aten::linear">(uses_gelu ? call<"aten::gelu">(hidden) : call<"aten::relu">(hidden), down_weight,
                                down_bias);
  };
  const Tensor is_masked = masked_scores(source, mask, mask_type);
  const auto self_attend = [&](const Tensor& x) {
    return attention.merge(attend(attention.project(x, x, x), is_masked));
  };
  return residual(residual(source, norm1_weight, norm1_bias, self_attend), norm2_weight, norm2_bias, feed_forward);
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
});

}  // namespace
}  // namespace relight
