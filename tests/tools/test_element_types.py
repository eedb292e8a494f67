"""The wide unsigned integers, the 8-bit floats and complex32 in files, in text and on the command line."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from archives import Pickler, named, saved
from commands import command, report, use

pytestmark = pytest.mark.usefixtures("scratch_folder")

ECHO = "def forward(self, x: Tensor) -> Tensor:\n  return torch.clone(x)"
LARGE = [2**64 - 1, 2**63 + 1, 7]


@pytest.mark.parametrize("dtype", ["<u2", ">u4", "<u8"])
def test_unsigned_arrays_keep_their_values(dtype):
    use(ECHO)
    x = np.array(LARGE, np.uint64).astype(dtype)
    np.save("x.npy", x)
    assert str(x.tolist()) in command("run model.pt -i x.npy")
    assert str(x.tolist()) in str(report("run model.pt -i x.npy"))
    command("run model.pt -i x.npy -o y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x.astype(x.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize(
    ("name", "shown", "written"),
    [
        ("u32", "UInt32", np.uint32),
        ("float8_e4m3fn", "Float8_e4m3fn", np.float32),
        ("c32", "ComplexHalf", np.complex64),
    ],
)
def test_shapes_name_them_and_arrays_hold_them(name, shown, written):
    use(ECHO)
    assert f"{shown}(2, 3)" in command(f"run model.pt -i 2x3:{name}")
    command(f"run model.pt -i 2x3:{name} -o y.npy")
    assert np.load("y.npy").dtype == written


def test_torch_save_writes_them_with_an_untyped_storage():
    use(ECHO)
    storage = Pickler().encode(("storage", named("torch.storage", "UntypedStorage"), "0", "cpu", 6)) + pickle.BINPERSID
    arguments = Pickler().encode((storage, 1, (2,), (1,), False, {}, named("torch", "uint16")))
    tensor = named("torch._utils", "_rebuild_tensor_v3") + arguments + pickle.REDUCE
    Path("x.pt").write_bytes(saved(tensor, members={"data/0": np.array([1, 40000, 65535], np.uint16).tobytes()}))
    assert "UInt16(2) [40000, 65535]" in command("run model.pt -i x.pt")


@pytest.mark.parametrize(
    ("shape", "elements"),
    [("UInt64(3)", str(LARGE)[1:-1]), ("Float8_e5m2fnuz(2)", "-1.5, nan"), ("ComplexHalf(1)", "0.5-2.0j")],
)
def test_ir_text_keeps_their_elements(shape, elements):
    literal = f"{shape}{{{elements}}}"
    Path("in.ir").write_text(f"graph():\n  %x : Tensor = prim::Constant[value={literal}]()\n  return (%x)\n")
    command("opt in.ir -O0 -o out.ir")
    assert literal in Path("out.ir").read_text()
