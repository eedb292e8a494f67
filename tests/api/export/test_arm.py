"""The tiles of each of Arm's targets: which instructions they use, and what they compute under qemu."""

import re
import shutil

import pytest

import relight
from archives import Module
from commands import command, use
from exported import COMPILERS, EMULATORS, Exported
from models import assert_close, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")

# A sum of bytes this long is gathered in two runs, and ends in a part of a round.
DEPTH = 4122
INPUTS = f"-i 23x{DEPTH} -i 1x8x9x9"
PRODUCTS = Module(
    """
    def forward(self, x: Tensor, image: Tensor) -> Tuple[Tensor, Tensor, Tensor, Tensor]:
      one = torch.linear(torch.slice(x, 0, 0, 1), self.weight)
      three = torch.linear(torch.slice(x, 0, 1, 4), self.weight)
      return (one, three, torch.linear(x, self.weight), torch.conv2d(image, self.filters, None, [2, 2]))
    """,
    {"weight": floats(30, DEPTH, seed=1) / 64, "filters": floats(16, 8, 3, 3, seed=2) / 8},
)
BY_LANE = r" v\d+\.4s, v\d+\.\w+, v\d+\.\w+\[3\]"


@pytest.mark.parametrize(
    ("target", "precision", "instruction"),
    [
        ("aarch64", "f32", "fmla" + BY_LANE),
        ("aarch64", "int8", "sadalp "),
        ("aarch64", "int4", r"mla v\d+\.8h"),
        ("aarch64-dot", "int8", "sdot" + BY_LANE),
        ("aarch64-dot", "int8-weights", "sdot" + BY_LANE),
        ("aarch64-dot", "int4", "sdot" + BY_LANE),
        ("aarch64-i8mm", "int8", "sudot" + BY_LANE),
        ("aarch64-i8mm", "int8-weights", "usdot" + BY_LANE),
        ("aarch64-i8mm", "int4", "usdot" + BY_LANE),
        ("aarch64-i8mm", "bf16", "bfdot "),
    ],
)
def test_products_use_the_best_instruction_and_agree_with_the_host(target, precision, instruction):
    use(PRODUCTS)
    line = f"compile model.pt {INPUTS} --precision {precision} --target {target}"
    assert re.search(r"\b" + instruction, command(f"{line} --emit asm").replace("\t", " "))

    if not (shutil.which(COMPILERS[target]) and shutil.which(EMULATORS[target][0])):
        pytest.skip("needs qemu-user and gcc-aarch64-linux-gnu")
    command(f"{line} --emit so -o net")
    inputs = floats(23, DEPTH), floats(1, 8, 9, 9)
    with Exported("net", target) as net:
        for got, want in zip(net(*inputs), relight.load("model.pt", precision=precision)(*inputs), strict=True):
            assert_close(got, want)
