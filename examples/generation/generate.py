"""Continue a text with a language model, or print the model's perplexity on it."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import relight


class LanguageModel:
    """Runs an archive that convert.py wrote."""

    def __init__(self, archive: str | Path, precision: str = "f32") -> None:
        self.model = relight.load(archive, precision=precision)
        if not {"tokenizer.json", "last_token"} <= set(self.model.extra_files):
            raise ValueError(f"{archive} holds no tokenizer; make it with convert.py")
        self.tokenizer = Tokenizer.from_str(self.model.extra_files["tokenizer.json"].decode())
        self.last_token = int(self.model.extra_files["last_token"])

    def continuation(self, prompt: Sequence[int]) -> Iterator[int]:
        """Yield the likeliest next token, until the model ends the text or its context is full."""
        if not prompt:
            raise ValueError("the text is empty")
        tokens, start, context = prompt, 0, self.model.context
        while (token := int(self.model(np.array(tokens), start).argmax())) != self.last_token:
            yield token
            tokens, start = [token], start + len(tokens)
            if start == context:
                return

    def perplexity(self, tokens: Sequence[int]) -> float:
        if len(tokens) < 2:
            raise ValueError("a perplexity needs at least two tokens")
        return float(np.exp(self.model.surprise(np.array(tokens), 0).mean()))


def print_continuation(model: LanguageModel, prompt: Sequence[int], count: int) -> None:
    stream = DecodeStream(skip_special_tokens=True)
    times = []
    for token in islice(model.continuation(prompt), count):
        print(stream.step(model.tokenizer, token) or "", end="", flush=True)
        times.append(time.perf_counter())
    print()
    if len(times) > 1:  # The median leaves out the calls that compile.
        print(f"{1 / np.median(np.diff(times)):.1f} tokens a second", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", help="as convert.py writes it")
    parser.add_argument("text")
    parser.add_argument("--tokens", type=int, default=64, help="the most to generate; default: %(default)s")
    parser.add_argument("--perplexity", action="store_true", help="judge the text instead of continuing it")
    parser.add_argument("--precision", default="f32", help="such as int8-weights, or int4,head=int8-weights")
    arguments = parser.parse_args()
    if arguments.tokens < 1:
        parser.error("--tokens must be at least 1")

    try:
        model = LanguageModel(arguments.archive, arguments.precision)
        tokens = model.tokenizer.encode(arguments.text).ids
        if arguments.perplexity:
            print(f"{model.perplexity(tokens):.3f}")
        else:
            print_continuation(model, tokens, arguments.tokens)
    except (relight.Error, ValueError) as error:
        parser.exit(1, f"error: {error}\n")


if __name__ == "__main__":
    main()
