"""Streams of requests whose sizes change from call to call, as they do in use. traffic.py times them.

`dynamics` needs other people's model. It is there if $RELIGHT_NEQUIP names a case of a deployed NequIP potential.
"""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import zoo

Args = tuple[Any, ...]


@dataclass
class Workload:
    """`model` builds a module, or is a case's folder. `axes` names each input's changing dimensions, for ONNX."""

    model: Callable[[], nn.Module] | Path
    request: Callable[[random.Random, int], Args]
    count: int
    traced: bool = False
    axes: list[dict[int, str]] | None = None


def sentences(most_rows: int, shortest: int, longest: int) -> Callable[[random.Random, int], Args]:
    return lambda draw, _: zoo.tokens((draw.randint(1, most_rows), draw.randint(shortest, longest)))()[0]


class DecodeStep(nn.Module):
    """One token of a language model. The cache is [layers, 2, batch, heads, past, head size]."""

    def __init__(self, kind: str, **options: Any) -> None:
        super().__init__()
        config = transformers.AutoConfig.for_model(kind, vocab_size=4000, **options)
        self.model = transformers.AutoModelForCausalLM.from_config(config)

    def forward(self, token: Tensor, position: Tensor, mask: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
        cache = transformers.DynamicCache()
        for index, layer in enumerate(past.unbind(0)):
            cache.update(layer[0], layer[1], index)
        logits = self.model(token, attention_mask=mask, position_ids=position, past_key_values=cache).logits
        return logits, torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])


def next_token(layers: int, heads: int, size: int) -> Callable[[random.Random, int], Args]:
    def request(draw: random.Random, step: int) -> Args:
        past = 12 + step
        token, mask = torch.tensor([[draw.randrange(4000)]]), torch.zeros(1, 1, 1, past + 1)
        return token, torch.tensor([[past]]), mask, torch.randn(layers, 2, 1, heads, past, size)

    return request


class MessagePassing(nn.Module):
    """Continuous-filter convolutions over a molecule's edges."""

    def __init__(self, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.centers = nn.Parameter(torch.linspace(0, 5, 20))
        self.embed, self.head = nn.Embedding(10, width), nn.Linear(width, 1)
        self.filters = nn.ModuleList(self.mlp(20, width) for _ in range(depth))
        self.updates = nn.ModuleList(self.mlp(width, width) for _ in range(depth))

    @staticmethod
    def mlp(inputs: int, width: int) -> nn.Module:
        return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, kinds: Tensor, positions: Tensor, edges: Tensor) -> Tensor:
        lengths = (positions[edges[0]] - positions[edges[1]]).square().sum(1, keepdim=True).sqrt()
        basis, x = (-4 * (lengths - self.centers) ** 2).exp(), self.embed(kinds)
        for make_filter, update in zip(self.filters, self.updates):
            messages = x[edges[0]] * make_filter(basis)
            x = x + update(torch.zeros_like(x).scatter_add(0, edges[1].unsqueeze(1).expand_as(messages), messages))
        return self.head(x)


def molecule(draw: random.Random, _: int) -> Args:
    atoms = draw.randint(8, 60)
    edges = torch.randint(atoms, (2, draw.randint(6 * atoms, 14 * atoms)))
    return torch.randint(10, (atoms,)), torch.randn(atoms, 3), edges


def neighbours(case: Path) -> Callable[[random.Random, int], Args]:
    """The case's own atoms, with as many edges as a step of dynamics might find."""

    def request(draw: random.Random, _: int) -> Args:
        inputs = {name: value.detach() for name, value in torch.load(case / "calls.pt")[0]["args"][0].items()}
        edges = inputs["edge_index"].size(1)
        chosen = torch.arange(draw.randint(edges // 2, 3 * edges // 2)) % edges
        inputs["edge_index"] = inputs["edge_index"][:, chosen]
        if "edge_cell_shift" in inputs:
            inputs["edge_cell_shift"] = inputs["edge_cell_shift"][chosen]
        return (inputs,)

    return request


class Alignment(nn.Module):
    """Dynamic time warping, number by number."""

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        costs: list[list[float]] = (a.unsqueeze(1) - b).abs().sum(2).double().tolist()
        above = [0.0] + [1e30 for _ in range(b.size(0))]
        for row in costs:
            current = [1e30]
            for j, cost in enumerate(row):
                current.append(cost + min(above[j], min(above[j + 1], current[j])))
            above = current
        return torch.tensor(above[-1])


class Transducer(nn.Module):
    """Greedy speech decoding: each step's result decides whether the predictor runs."""

    def __init__(self, size: int = 128, symbols: int = 32) -> None:
        super().__init__()
        self.embed, self.predict = nn.Embedding(symbols, size), nn.GRUCell(size, size)
        self.join = nn.Linear(size, symbols)

    def forward(self, frames: Tensor) -> Tensor:
        state, text = torch.zeros_like(frames[:1]), [0]
        for time in range(frames.size(0)):
            symbol = int(self.join((frames[time] + state[0]).tanh()).argmax())
            if symbol % 3 == 0:
                text.append(symbol)
                state = self.predict(self.embed(torch.tensor([symbol])), state)
        return torch.tensor(text)


def series(low: int, high: int, *others: int, at: int = 0) -> Callable[[random.Random, int], Args]:
    return lambda draw, _: (torch.randn(*others[:at], draw.randint(low, high), *others[at:]),)


def picture(draw: random.Random, _: int) -> Args:
    return (torch.randn(1, 3, draw.randint(96, 320), draw.randint(96, 320)),)


def two_series(draw: random.Random, _: int) -> Args:
    return torch.randn(draw.randint(40, 120), 13), torch.randn(draw.randint(40, 120), 13)


class Keywords(nn.Module):
    """Finds keywords in audio features, with convolutions in front of a recurrent layer."""

    def __init__(self) -> None:
        super().__init__()
        self.front = nn.Sequential(nn.Conv1d(40, 96, 5, 2, 2), nn.ReLU(), nn.Conv1d(96, 96, 3, 1, 1), nn.ReLU())
        self.recur, self.head = nn.GRU(96, 96, 2, batch_first=True), nn.Linear(96, 12)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.recur(self.front(features).transpose(1, 2))[0]).softmax(-1).amax(1)


def point_encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    return nn.Sequential(nn.Linear(3, 64), nn.TransformerEncoder(layer, 2, enable_nested_tensor=False))


def crop(draw: random.Random, _: int) -> Args:
    return (torch.randn(1, 3, 8 * draw.randint(6, 20), 8 * draw.randint(6, 20)),)


ROWS_AND_LENGTH = [{0: "rows", 1: "length"}] * 2
CACHE_AXES = [{}, {}, {3: "total"}, {4: "past"}]

WORKLOADS = {
    "queries": Workload(zoo.text("bert", **zoo.MINILM), sentences(4, 4, 48), 120, True, ROWS_AND_LENGTH),
    "passages": Workload(zoo.text("bert", **zoo.MINILM), sentences(2, 32, 256), 60, True, ROWS_AND_LENGTH),
    "decode": Workload(lambda: DecodeStep("llama", **zoo.LLAMA), next_token(6, 3, 64), 160, True, CACHE_AXES),
    "pictures": Workload(zoo.vision("mobilenet_v3_large"), picture, 100, axes=[{2: "height", 3: "width"}]),
    "tagger": Workload(zoo.Tagger, series(5, 150, 1, 128, at=1), 120, axes=[{1: "length"}]),
    "recurrence": Workload(zoo.NormedRecurrence, series(5, 200, 1, 128), 120),
    "molecules": Workload(MessagePassing, molecule, 200, True, [{0: "atoms"}, {0: "atoms"}, {1: "edges"}]),
    "transducer": Workload(Transducer, series(30, 200, 128), 100),
    "alignment": Workload(Alignment, two_series, 100),
    "keywords": Workload(Keywords, series(40, 300, 1, 40, at=2), 100, axes=[{2: "length"}]),
    "points": Workload(point_encoder, series(10, 200, 1, 3, at=1), 100),
    "segments": Workload(zoo.UNet, crop, 60, axes=[{2: "height", 3: "width"}]),
}
if nequip := os.environ.get("RELIGHT_NEQUIP"):
    WORKLOADS["dynamics"] = Workload(Path(nequip), neighbours(Path(nequip)), 100)
