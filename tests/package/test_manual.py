"""Runs the manual's snippets and follows its links. docs/contributing.md has the rules."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import Tensor, nn

import manual
from checkout import EXAMPLES, ROOT, python, run

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
WITH_SNIPPETS = [page for page in PAGES if any(b.language and b.directive != "not run" for b in manual.blocks(page))]
PRELUDE = """
import numpy as np
import relight
model, x = relight.load("model.pt"), np.load("x.npy")
"""


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 3, stride=4), nn.BatchNorm2d(16), nn.ReLU())

    def forward(self, x):
        return self.layers(x).mean((2, 3))


class Model(nn.Module):
    """The manual's model.pt."""

    def __init__(self):
        super().__init__()
        self.encoder = Encoder()
        self.head = nn.Linear(16, 10)
        self.calls = 0

    def forward(self, x, scale: float = 1.0):
        self.calls += 1
        return self.head(self.encoder(x)) * scale

    @torch.jit.export
    def reset_states(self):
        self.calls = 0


class Potential(nn.Module):
    def forward(self, atoms: dict[str, Tensor]):
        return (atoms["positions"][1] - atoms["positions"][0]).square().sum()


@pytest.fixture(scope="module")
def readers_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    torch.manual_seed(0)
    torch.jit.script(Model().eval()).save(folder / "model.pt", _extra_files={"config.txt": "classes=10"})
    torch.jit.script(Potential()).save(folder / "potential.pt")
    np.save(folder / "x.npy", torch.randn(1, 3, 32, 32).numpy())
    shutil.copytree(EXAMPLES, folder / "examples")
    return folder


def run_python(code):
    stands_alone = re.search(r"^import (relight|torch)$", code, re.MULTILINE)
    Path("snippet.py").write_text(code if stands_alone else PRELUDE + code)
    printed = python("snippet.py").splitlines()
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert [line for line in promised if line not in printed] == [], printed


def assert_is_excerpt(code, source):
    remaining = (line.strip() for line in source.read_text().splitlines())
    for line in filter(None, map(str.strip, code.splitlines())):
        assert line in remaining, f"{source} has no such line, or not in this order"


def name_of(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=name_of)
def test_the_snippets_work(page, readers_files, monkeypatch):
    shutil.copytree(readers_files, ".", dirs_exist_ok=True)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for block in manual.blocks(page):
        match block.directive, block.language:
            case ("not run", _) | ("", ""):  # A block without a language is a picture or a program's output.
                pass
            case "from", _:
                assert_is_excerpt(block.code, ROOT / block.argument)
            case "", "python":
                run_python(block.code)
            case "", "sh":
                run("bash", "-euo", "pipefail", "-c", block.code)
            case _:
                pytest.fail(f"nothing checks this block:\n{block.code}")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    links = manual.local_links(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, anchor) for path, anchor in links if anchor and anchor not in manual.anchors(path)] == []


def test_the_readme_links_every_page():
    assert set(PAGES) - {path for path, _ in manual.local_links(ROOT / "README.md")} == {ROOT / "README.md"}


def test_the_table_of_keys_has_every_key():
    lists = (ROOT / "ir/dispatch_key.h").read_text().partition("/// Names from earlier versions")[0]
    keys = set(re.findall(r"\bF\((?:prefix, )?(\w+)\)", lists))
    rows = re.findall(r"^\| ([^|]+) \|", (ROOT / "docs/dispatch-keys.md").read_text(), re.MULTILINE)
    assert keys == set(re.findall(r"`(\w+)`", "".join(rows)))


def test_the_chart_shows_the_current_table():
    assert python(ROOT / "tools" / "draw-speedups") == (ROOT / "docs" / "speedups.svg").read_text()
