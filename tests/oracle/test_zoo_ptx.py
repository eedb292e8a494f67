"""NVIDIA's assembler takes the kernels of the conformance suite's models and of attention, and spills no register.

This takes the timed models and a dozen kinds of attention. With RELIGHT_WHOLE_SUITES=1, it takes all of both.
"""

import itertools
import os
import subprocess
import sys

import pytest
import torch

from archives import archive
from cases import CACHE
from commands import command
from ptxas import ARCHITECTURES, assemble

IS_WHOLE = os.environ.get("RELIGHT_WHOLE_SUITES") == "1"
ZOO = CACHE / "zoo"
TIMED = """
    bert_base box_overlap convnext_tiny efficientnet_b0 llama_small lstm_tagger minilm mobilenet_v3 normed_recurrence
    policy resnet18_batch8 resnet50 unet vit_small whisper_encoder
    """


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", sorted(path.name for path in ZOO.iterdir()) if IS_WHOLE else TIMED.split())
def test_ptxas_takes_the_kernels_of(name, architecture, tmp_path):
    inputs = []
    for number, argument in enumerate(torch.load(ZOO / name / "calls.pt", weights_only=True)[0]["args"]):
        torch.save(argument, tmp_path / f"{number}.pt")
        inputs += ["-i", tmp_path / f"{number}.pt"]
    words = ["compile", ZOO / name / "model.pt", *inputs, "--emit=ptx", f"--target={architecture}"]
    subprocess.run([sys.executable, "-m", "relight", *words, "-o", tmp_path / "k.ptx"], check=True)
    assert ".entry" in (tmp_path / "k.ptx").read_text()
    assemble(tmp_path / "k.ptx", architecture)


ATTENTION = """
    def forward(self, x: Tensor, bias: Tensor) -> List[Tensor]:
      q = torch.to(x, {dtype})
      kv = torch.slice(q, 1, 0, 2)
      cache = torch.to(torch.to(torch.slice(x, 1, 0, 2), 5), {dtype})
      last, last_bias = (torch.slice(q, 2, -1), torch.slice(bias, 0, -1))
      scores = torch.masked_fill(torch.matmul(q, torch.transpose(q, 2, 3)), torch.gt(bias, 0), -10000.)
      return [
        torch.scaled_dot_product_attention(q, q, q),
        torch.scaled_dot_product_attention(q, q, q, torch.gt(bias, 0)),
        torch.scaled_dot_product_attention(q, q, torch.slice(q, 3, 8), None, 0., True),
        torch.scaled_dot_product_attention(q, kv, kv, bias, 0., True, enable_gqa=True),
        torch.scaled_dot_product_attention(last, cache, cache, last_bias, enable_gqa=True),
        torch.matmul(torch.softmax(scores, -1), q),
      ]
    """
# The number of each element type, and the precision that it runs under.
KINDS = {"half": (5, "f32"), "bfloat16": (15, "f32"), "tf32": (6, "tf32"), "float": (6, "f32")}
DEPTHS = [20, 40, 64, 80, 96, 128, 192, 224, 256]
ALL_HEADS = list(itertools.product(KINDS, DEPTHS, ARCHITECTURES))
SOME_HEADS = list(
    zip(itertools.cycle(KINDS), [64, 80, 128, 40, 128, 256, 96, 64, 256, 128, 256, 128], itertools.cycle(ARCHITECTURES))
)


@pytest.mark.parametrize(("kind", "depth", "architecture"), ALL_HEADS if IS_WHOLE else SOME_HEADS)
def test_attention_fits_in_registers(kind, depth, architecture, tmp_path):
    dtype, precision = KINDS[kind]
    (tmp_path / "model.pt").write_bytes(archive(ATTENTION.format(dtype=dtype)))
    options = f"-i 1x4x130x{depth} -i 130x130 --precision={precision} --emit=ptx --target={architecture}"
    command(f"compile {options}", tmp_path / "model.pt", "-o", tmp_path / "k.ptx")
    text = (tmp_path / "k.ptx").read_text()
    assert ".entry attention_merge_" in text
    assert ("mma.sync" in text) == (kind == "half" or (kind != "float" and architecture != "sm_75"))
    assemble(tmp_path / "k.ptx", architecture)
