#include <cmath>

#include "runtime/autograd/pull_back.h"
#include "runtime/ops/named_arguments.h"

/// `scaled_dot_product_attention` under the names of the kernels that PyTorch picks for it, and their backward
/// operators.
namespace relight {
namespace {

enum class Form : uint8_t { Cpu, Efficient, Flash, Cudnn };

/// One call. Its tensors are `[batch, heads, tokens, features]`.
class Attention {
 public:
  Attention(const NamedArguments& given, Form form)
      : operands{given.get("query"), given.get("key"), given.get("value"),
                 given.get("attn_mask", given.get("attn_bias"))},
        is_causal_(given.get<bool>("is_causal")),
        scale_(given.get<std::optional<double>>("scale")) {
    const auto& [query, key, value] = std::tie(operands[0], operands[1], operands[2]);
    check(query.dim() == 4 && key.dim() == 4 && value.dim() == 4,
          "the query, key and value must have 4 dimensions, but are {}, {} and {}", query, key, value);
    if (given.get<double>("dropout_p") != 0)
      fail(ErrorKind::Unsupported, "this form of attention is supported without dropout only");
    if (form == Form::Flash) lead_ = key.size(2) - query.size(2);
  }

  Tensor result() const {
    const bool is_plainly_causal = is_causal_ && lead_ == 0 && !operands[3].defined();
    return call<"aten::scaled_dot_product_attention">(operands[0], operands[1], operands[2],
                                                      is_plainly_causal ? Tensor() : bias(), 0.0, is_plainly_causal,
                                                      scale_, true);
  }

  /// The logarithm of each softmax's divisor. It is zero for a query that sees no key.
  Tensor log_divisors() const {
    const Tensor& query = operands[0];
    const int64_t sharing = query.size(1) / std::max<int64_t>(operands[1].size(1), 1);
    const Tensor keys = call<"aten::repeat_interleave.self_int">(widen(operands[1]), sharing, 1);
    Tensor scores = matmul(widen(query), transpose(keys, 2, 3)) *
                    scale_.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
    if (const Tensor added = bias(); added.defined()) scores = scores + added;
    const Tensor logarithms = call<"aten::logsumexp">(scores, Dims{3});
    return where(logarithms == -HUGE_VAL, 0, logarithms);
  }

  /// The query, the key, the value, and the bias, which may be undefined.
  Tensors operands;

 private:
  /// What is added to the scores, or an undefined tensor.
  Tensor bias() const {
    const Tensor& given = operands[3];
    if (!is_causal_) return given;
    const Tensor is_seen = iota(operands[1].size(2)) <= unsqueeze(iota(operands[0].size(2)) + lead_, 1);
    return where(is_seen, given.defined() ? given : Tensor::scalar(0, operands[0].dtype()), -HUGE_VAL);
  }

  bool is_causal_;
  /// How many keys a query sees beyond the one of its own number. Flash attention aligns the last query and key.
  int64_t lead_ = 0;
  std::optional<double> scale_;
};

/// `heads`, which is fresh, with the heads of each token side by side in memory.
Tensor by_token(const Tensor& heads) { return transpose(packed(transpose(heads, 1, 2)), 1, 2); }

/// `heads` in the order of dimensions that `model` has.
Tensor laid_out_like(const Tensor& model, const Tensor& heads) {
  return copy_as(heads, heads.dtype(), Geometry::dense(heads.sizes(), layout_for(model).order()).strides);
}

/// The results that follow the second describe dropout and ragged batches. They are zero or None here.
IValue attend(const NamedArguments& given, Form form) {
  const Attention attention(given, form);
  const Tensor& query = attention.operands[0];
  const Tensor result =
      form == Form::Efficient ? by_token(attention.result()) : laid_out_like(query, attention.result());
  const Tensor divisors = attention.log_divisors();
  if (form == Form::Cpu) return as_results({result, by_token(divisors)});

  const auto zero = [] { return full(Dims(), 0, DType::Long); };
  if (form == Form::Efficient) {
    constexpr int64_t tile = 32;
    const Size length = given.get<bool>("compute_log_sumexp") ? round_up(query.size(2), tile) : Size();
    return as_results({result, constant_pad(divisors, {0, length - query.size(2)}, HUGE_VAL), zero(), zero()});
  }
  return IValue::tuple({result, packed(form == Form::Cudnn ? unsqueeze(divisors, -1) : divisors), IValue(), IValue(),
                        query.size(2), attention.operands[1].size(2), zero(), zero(), empty(Dims{0}, query.dtype())});
}

IValue attend_backward(const NamedArguments& given, Form form) {
  Attention attention(given, form);
  const Tensors operands = attention.operands;
  const auto wanted = given.get<std::vector<bool>>("grad_input_mask", {true, true, true, false});
  Tensors gradients = pull_back(operands, wanted, {given.first().to_tensor()}, [&](const Tensors& variables) {
    attention.operands = variables;
    return Tensors{attention.result()};
  });
  if (form == Form::Cpu || form == Form::Efficient) {
    for (Tensor& gradient : std::span(gradients).first(3))
      gradient = gradient.defined() ? by_token(gradient) : gradient;
  }
  if (form != Form::Efficient) gradients.pop_back();
  return as_results(gradients);
}

/// `forward` and `backward` are the parts of the schemas that follow the tensors which all forms take. Where PyTorch
/// passes an undefined tensor for a `Tensor`, they say `Tensor?`.
void define_form(Library& library, Form form, std::string_view name, std::string_view forward,
                 std::string_view backward) {
  constexpr std::string_view operands = "Tensor query, Tensor key, Tensor value";
  composite_by_name(library, fmt::format("aten::_scaled_dot_product_{}({}, {}", name, operands, forward),
                    [form](const NamedArguments& given) { return attend(given, form); });
  composite_by_name(library,
                    fmt::format("aten::_scaled_dot_product_{}_backward(Tensor grad_out{}, {}, {}", name,
                                form == Form::Efficient ? "_" : "", operands, backward),
                    [form](const NamedArguments& given) { return attend_backward(given, form); });
}

const Family family("attention_forms", [](Library& library) {
  define_form(library, Form::Cpu, "flash_attention_for_cpu",
              "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> (Tensor "
              "output, Tensor logsumexp)",
              "Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, *, Tensor? attn_mask=None, float? "
              "scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor grad_value)");
  define_form(library, Form::Efficient, "efficient_attention",
              "Tensor? attn_bias, bool compute_log_sumexp, float dropout_p=0., bool is_causal=False, *, float? "
              "scale=None) -> (Tensor output, Tensor log_sumexp, Tensor philox_seed, Tensor philox_offset)",
              "Tensor? attn_bias, Tensor out, Tensor logsumexp, Tensor philox_seed, Tensor philox_offset, float "
              "dropout_p, bool[4] grad_input_mask, bool is_causal=False, *, float? scale=None) -> (Tensor, Tensor, "
              "Tensor, Tensor)");
  const std::string options =
      "float dropout_p=0., bool is_causal=False, bool return_debug_mask=False, *, float? scale=None) -> (Tensor "
      "output, "
      "Tensor logsumexp, Tensor cum_seq_q, Tensor cum_seq_k, SymInt max_q, SymInt max_k, ";
  const std::string ragged =
      "Tensor? cum_seq_q, Tensor? cum_seq_k, SymInt max_q, SymInt max_k, float dropout_p, bool is_causal, ";
  define_form(library, Form::Flash, "flash_attention",
              options + "Tensor rng_state, Tensor unused, Tensor debug_attn_mask)",
              "Tensor out, Tensor logsumexp, " + ragged +
                  "Tensor philox_seed, Tensor philox_offset, *, float? scale=None) -> (Tensor grad_query, Tensor "
                  "grad_key, Tensor grad_value)");
  define_form(library, Form::Cudnn, "cudnn_attention",
              "Tensor? attn_bias, bool compute_log_sumexp, " + options +
                  "Tensor philox_seed, Tensor philox_offset, Tensor debug_attn_mask)",
              "Tensor out, Tensor logsumexp, Tensor philox_seed, Tensor philox_offset, Tensor? attn_bias, " + ragged +
                  "*, float? scale=None) -> (Tensor, Tensor, Tensor)");
});

}  // namespace
}  // namespace relight
