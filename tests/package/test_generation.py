"""examples/generation, with the real weights of SmolLM2-135M."""

import numpy as np
import pytest
import torch
import transformers

from checkout import DIGITS, EXAMPLES, python
from generation import generate

GENERATE = EXAMPLES / "generation" / "generate.py"
CONTEXT = 160
TEXT = (
    "A lighthouse keeper had a simple job, at least on paper. Every evening he climbed the stairs, trimmed the wick "
    "and lit the lamp, and every morning he put it out again. In between he wound the clockwork that turned the lens, "
    "wrote the weather into a book, and watched for ships. The hard part was the winter, when the supply boat could "
    "not land for weeks at a time and the wind never seemed to stop. Most of these towers now run without anyone, and "
    "their houses have become museums or small hotels."
)


@pytest.fixture(scope="module")
def archive(decoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("generation") / "decoder.pt"
    python(EXAMPLES / "generation" / "convert.py", decoder, path, "--context", str(CONTEXT))
    return path


@pytest.fixture(scope="module")
def reference(decoder):
    return transformers.AutoModelForCausalLM.from_pretrained(decoder, dtype=torch.float32)


def test_it_continues_as_transformers_does_until_the_context_is_full(archive, reference):
    model = generate.LanguageModel(archive)
    prompt = model.tokenizer.encode(TEXT).ids
    tokens = prompt + list(model.continuation(prompt))
    assert len(tokens) == CONTEXT + 1
    with torch.no_grad():
        likeliest = reference(torch.tensor([tokens[:-1]])).logits[0].argmax(-1)
    assert likeliest[len(prompt) - 1 :].tolist() == tokens[len(prompt) :]


@pytest.mark.parametrize(("precision", "most_change"), [("f32", 1e-4), ("int8-weights", 0.02), ("int4,head=f32", 0.2)])
def test_rounded_weights_keep_the_perplexity_near(archive, reference, precision, most_change):
    model = generate.LanguageModel(archive, precision)
    tokens = model.tokenizer.encode(TEXT).ids
    with torch.no_grad():
        expected = reference(torch.tensor([tokens]), labels=torch.tensor([tokens])).loss.exp().item()
    assert model.perplexity(tokens) == pytest.approx(expected, rel=most_change)


def test_a_half_cache_keeps_the_logits_near(decoder, archive, tmp_path):
    python(
        EXAMPLES / "generation" / "convert.py", decoder, tmp_path / "half.pt", "--context", str(CONTEXT), "--half-cache"
    )
    exact, half = generate.LanguageModel(archive), generate.LanguageModel(tmp_path / "half.pt")
    tokens = np.array(exact.tokenizer.encode(TEXT).ids)
    for start, end in (0, 90), (90, 91), (91, 92):
        difference = half.model(tokens[start:end], start) - exact.model(tokens[start:end], start)
        assert 0 < np.abs(difference).max() < 0.1


def test_the_command_prints_a_continuation_or_the_cause_of_a_refusal(archive):
    assert "Thursday" in python(GENERATE, archive, "Monday, Tuesday, Wednesday,", "--tokens", "3")
    assert "longer than the context" in python(GENERATE, archive, TEXT * 2, status=1)
    assert "holds no tokenizer" in python(GENERATE, DIGITS, "Monday", status=1)
