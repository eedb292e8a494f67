"""Each command serves a model that holds or returns a sparse tensor."""

from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module
from commands import command, report, use
from exported import Exported
from models import PROPAGATION, assert_close, compressed, coordinates, floats, thin

pytestmark = pytest.mark.usefixtures("scratch_folder")

LINKS = thin(9, 9)
X = floats(9, 4)
EXPECTED = LINKS.T @ np.tanh(LINKS @ X)


@pytest.fixture(autouse=True, params=[coordinates, compressed])
def links(request, scratch_folder):
    parts = request.param(LINKS)
    use(Module(PROPAGATION, {"links": parts}))
    return parts


def test_inspect_counts_what_is_stored(links):
    assert report("inspect model.pt")["tensor_bytes"] == sum(part.nbytes for part in links.tensors)


def test_opt_saves_and_draws_it():
    command("opt model.pt -o optimized.pt")
    assert_close(relight.load("optimized.pt")(X), EXPECTED)
    for name in ("graph.ir", "graph.graphml", "graph.dot"):
        command(f"opt model.pt -o {name}")
        assert "tanh" in Path(name).read_text()


def test_a_library_holds_the_matrix():
    command("compile model.pt -i 9x{1..8} --emit so -o net")
    with Exported("net", "host") as net:
        assert_close(net(X)[0], EXPECTED)


def test_run_and_verify_take_a_result_by_its_parts(links):
    source = "def forward(self, x: Tensor) -> Tensor:\n  return torch.mul(self.links, torch.sum(x))"
    use(Module(source, {"links": links}))
    assert report("verify model.pt -i x.npy")["agrees"]
    command("run model.pt -i x.npy -o results.npz")
    assert_close(np.load("results.npz")["output0.values"], links.tensors[-1] * np.load("x.npy").sum())
