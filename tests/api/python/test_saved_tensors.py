"""Tensors that have attributes, or that were saved from other devices."""

import pickle
from argparse import Namespace
from collections import deque
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module, Pickler, archive, members_of, named, saved, zipped
from commands import X, command
from models import assert_close, classify

pytestmark = pytest.mark.usefixtures("scratch_folder")


def call(module, name, *arguments):
    return named(module, name) + Pickler().encode(arguments) + pickle.REDUCE


def opcodes(value, protocol=2):
    return pickle.dumps(value, protocol)[2:-1]


TENSOR = Pickler().encode(X)
REBUILD = named("torch._utils", "_rebuild_tensor_v2")
ARGUMENTS = TENSOR.removeprefix(REBUILD).removesuffix(pickle.REDUCE)
FLOAT = named("torch", "float32")


def from_type(name, attributes, kind=("torch", "Tensor")):
    return call("torch._tensor", name, REBUILD, named(*kind), ARGUMENTS, attributes)


def from_numpy(array, protocol=2):
    return call("torch._utils", "_rebuild_device_tensor_from_numpy", opcodes(array, protocol), FLOAT, "xla:0", False)


def write_input(contents):
    Path("x.pt").write_bytes(saved(contents, members={"data/0": X.tobytes()}))


INPUTS = {
    "nn.Buffer": from_type("_rebuild_from_type_v2", {"persistent": True, "_is_buffer": True}),
    "attributes of old": from_type("_rebuild_from_type", {"names": ["a"]}),
    "a set as attribute": from_type("_rebuild_from_type_v2", {"dims": opcodes({0}), "others": opcodes({1}, 4)}),
    "objects as attributes": from_type(
        "_rebuild_from_type_v2", {"notes": opcodes([Namespace(a=1), deque([Path("a")])])}
    ),
    "nn.Parameter": call("torch._utils", "_rebuild_parameter_with_state", TENSOR, True, {}, {"tag": 1}),
    "xla": call("torch._utils", "_rebuild_device_tensor_from_cpu_tensor", TENSOR, FLOAT, "xla:0", False),
    "xla through NumPy": from_numpy(X),
    "Fortran order and another type": from_numpy(np.asfortranarray(X, "f8"), protocol=4),
}


@pytest.mark.parametrize("how", INPUTS)
def test_an_input_is_read_as_a_plain_tensor(how):
    write_input(INPUTS[how])
    command("run model.pt -O0 -i x.pt -o y.npy")
    assert_close(np.load("y.npy"), classify(X))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (call("torch._utils", "_rebuild_meta_tensor_no_storage", FLOAT, (2, 4), (4, 1), False), "meta"),
        (from_type("_rebuild_from_type_v2", {}, ("acme", "Masked")), "acme.Masked"),
        ({"x": [opcodes(Namespace(a=1))]}, "argparse.Namespace"),
        (call("torch._tensor", "_rebuild_from_type_v2", "os.getcwd", None, (), {}), "no constructor"),
        (from_numpy(X.astype(">f4")), "big-endian"),
        (from_numpy(np.array(["a"])), "U1"),
        (TENSOR + Pickler().encode((1, (1,), "u1", False, "a")) + pickle.BUILD, "twice"),
        (
            call("numpy.core.multiarray", "_reconstruct") + b"q\x00\x85h\x00" + Pickler().encode(()) + pickle.BUILD,
            "changes after it was used",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_input_that_is_no_plain_tensor_is_refused(contents, message):
    write_input(contents)
    assert message in command("run model.pt -i x.pt", status=3)


@pytest.mark.parametrize("device", ["xla:0", "hpu", "hip:1", "mtia:0", "lazy"])
def test_any_accelerator_means_the_cpu(load, device):
    code = f"""
        def forward(self, x: Tensor) -> Tuple[Tensor, bool]:
          device = torch.device("{device}")
          return (torch.add(torch.to(x, device), self.w), torch.eq(ops.prim.device(x), device))
        """
    total, is_there = load(Module(code, {"w": X}), device=device)(X)
    assert_close(total, 2 * X)
    assert not is_there


def on_meta(body):
    """An archive whose attribute `w` was on the device meta, and so has an empty record."""
    contents = archive(Module(f"def forward(self, x: Tensor) -> Any:\n  return {body}", {"w": X}), device="meta")
    return zipped(members_of(contents) | {"archive/data/0": b""})


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_meta_tensor_has_sizes(level):
    model = relight.load(on_meta("(torch.size(self.w), ops.prim.is_meta(self.w))"), opt_level=level)
    model.save("again.pt")
    assert model(X) == relight.load("again.pt")(X) == pickle.loads(pickle.dumps(model))(X) == ([2, 4], True)


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize(
    "body",
    ["self.w", "torch.add(x, self.w)", "torch.linear(x, self.w)", "torch.cpu(self.w)", "torch.copy_(x, self.w)"],
)
def test_a_meta_tensor_has_no_elements(body, level):
    model = relight.load(on_meta(body), opt_level=level)
    with pytest.raises(relight.Error, match=r"meta|Fake"):
        model(X.copy())


def test_the_command_cannot_show_a_meta_tensor():
    Path("model.pt").write_bytes(on_meta("self.w"))
    assert "meta" in command("run model.pt -i x.npy", status=1)
