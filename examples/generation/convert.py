"""Save a language model of the Llama family, such as SmolLM2-135M, and its tokenizer as one TorchScript archive.

The archive keeps its cache of keys and values as state. Only this step needs PyTorch and transformers.
"""

import argparse

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn each pair of features, one from either half, by the angle of its position."""
    first, second = heads.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def joined(*layers: nn.Linear) -> nn.Linear:
    """One layer that computes the results of all, which read the same input."""
    weight = torch.cat([layer.weight for layer in layers])
    result = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
    result.weight = nn.Parameter(weight)
    return result


def norm_like(source: nn.Module) -> nn.RMSNorm:
    norm = nn.RMSNorm(source.weight.shape, source.variance_epsilon)
    norm.weight = source.weight
    return norm


class Layer(nn.Module):
    def __init__(self, source: nn.Module, config: transformers.LlamaConfig, context: int, cache: torch.dtype) -> None:
        super().__init__()
        attention, mlp = source.self_attn, source.mlp
        self.heads, self.shared_heads = config.num_attention_heads, config.num_key_value_heads
        self.attention_norm = norm_like(source.input_layernorm)
        self.project = joined(attention.q_proj, attention.k_proj, attention.v_proj)
        self.merge = attention.o_proj
        self.mlp_norm = norm_like(source.post_attention_layernorm)
        self.gate, self.up, self.down = mlp.gate_proj, mlp.up_proj, mlp.down_proj
        for name in "keys", "values":
            self.register_buffer(name, torch.zeros(1, self.shared_heads, context, config.head_dim, dtype=cache))

    def forward(self, x: Tensor, start: int, cos: Tensor, sin: Tensor, bias: Tensor) -> Tensor:
        end = start + x.size(0)
        turned = self.heads + self.shared_heads
        heads = self.project(self.attention_norm(x)).view(1, x.size(0), turned + self.shared_heads, -1).transpose(1, 2)
        queries, keys = rotate(heads[:, :turned], cos, sin).split([self.heads, self.shared_heads], 1)
        self.keys[:, :, start:end] = keys
        self.values[:, :, start:end] = heads[:, turned:]
        attended = functional.scaled_dot_product_attention(
            queries, self.keys[:, :, :end].float(), self.values[:, :, :end].float(), bias, enable_gqa=True
        )
        x = x + self.merge(attended.transpose(1, 2).reshape(x.size(0), -1))
        normed = self.mlp_norm(x)
        return x + self.down(functional.silu(self.gate(normed)) * self.up(normed))


class Decoder(nn.Module):
    """Both methods take `tokens` that follow the first `start` of a text, which earlier calls have read."""

    def __init__(self, source: transformers.LlamaForCausalLM, context: int, cache: torch.dtype) -> None:
        super().__init__()
        self.context = context
        self.embedding, self.norm, self.head = source.model.embed_tokens, norm_like(source.model.norm), source.lm_head
        self.layers = nn.ModuleList(Layer(layer, source.config, context, cache) for layer in source.model.layers)
        tables = source.model.rotary_emb(self.head.weight, torch.arange(context)[None])
        for name, table in zip(("cos", "sin"), tables, strict=True):
            self.register_buffer(name, table[0, :, : source.config.head_dim // 2].clone())

    def read(self, tokens: Tensor, start: int) -> Tensor:
        end = start + tokens.size(0)
        if end > self.context:
            raise ValueError("the text is longer than the context that the archive was saved with")
        is_later = torch.arange(end) > torch.arange(start, end)[:, None]
        bias = torch.where(is_later, -torch.inf, 0.0)
        x = self.embedding(tokens)
        for layer in self.layers:
            x = layer(x, start, self.cos[start:end], self.sin[start:end], bias)
        return x

    def forward(self, tokens: Tensor, start: int) -> Tensor:
        """Return the logits of the token that comes next."""
        return self.head(self.norm(self.read(tokens, start)[-1]))

    @torch.jit.export
    def surprise(self, tokens: Tensor, start: int) -> Tensor:
        """Return the negative log-likelihood of each token but the first."""
        logits = self.head(self.norm(self.read(tokens, start)[:-1]))
        return -logits.log_softmax(-1).gather(1, tokens[1:, None])[:, 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="a folder, or a name on Hugging Face")
    parser.add_argument("archive", help="the file to write")
    parser.add_argument("--context", type=int, default=2048, help="the most tokens in a text; default: %(default)s")
    parser.add_argument("--half-cache", action="store_true", help="keep the keys and values in float16")
    arguments = parser.parse_args()

    source = transformers.AutoModelForCausalLM.from_pretrained(arguments.source, dtype=torch.float32)
    if source.config.model_type != "llama" or source.config.attention_bias:
        parser.exit(1, f"error: {arguments.source} is no Llama model without biases in its attention\n")
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.source)
    cache = torch.float16 if arguments.half_cache else torch.float32
    with torch.no_grad():
        decoder = torch.jit.script(Decoder(source, arguments.context, cache).eval())
    extra_files = {"tokenizer.json": tokenizer.backend_tokenizer.to_str(), "last_token": str(tokenizer.eos_token_id)}
    decoder.save(arguments.archive, _extra_files=extra_files)


if __name__ == "__main__":
    main()
