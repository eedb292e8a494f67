"""NVIDIA's assembler takes the kernels of the conformance suite's timed models."""

import subprocess
import sys

import pytest
import torch

from cases import CACHE
from ptxas import ARCHITECTURES, assemble

ZOO = CACHE / "zoo"
TIMED = """
    bert_base box_overlap convnext_tiny efficientnet_b0 llama_small lstm_tagger minilm mobilenet_v3 normed_recurrence
    policy resnet18_batch8 resnet50 unet vit_small whisper_encoder
    """


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", TIMED.split())
def test_ptxas_takes_the_kernels_of(name, architecture, tmp_path):
    inputs = []
    for number, argument in enumerate(torch.load(ZOO / name / "calls.pt", weights_only=True)[0]["args"]):
        torch.save(argument, tmp_path / f"{number}.pt")
        inputs += ["-i", tmp_path / f"{number}.pt"]
    words = ["compile", ZOO / name / "model.pt", *inputs, "--emit=ptx", f"--target={architecture}"]
    subprocess.run([sys.executable, "-m", "relight", *words, "-o", tmp_path / "k.ptx"], check=True)
    assert ".entry" in (tmp_path / "k.ptx").read_text()
    assemble(tmp_path / "k.ptx", architecture)
