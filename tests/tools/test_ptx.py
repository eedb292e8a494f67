"""`--emit ptx` needs no GPU, and NVIDIA's assembler takes what it writes."""

from pathlib import Path

import pytest

from commands import command, use
from ptxas import ARCHITECTURES, assemble

pytestmark = pytest.mark.usefixtures("scratch_folder")

EVERY_KIND_OF_KERNEL = """
    def forward(self, x: Tensor, index: Tensor) -> List[Tensor]:
      wide = torch.to(x, 7)
      half = torch.to(x, 5)
      return [
        torch.softmax(x, 2),
        torch.layer_norm(torch.flatten(x, 1), [2048]),
        torch.scaled_dot_product_attention(x, x, x),
        torch.index_select(x, 0, index),
        torch.index_add(x, 0, index, x),
        torch.scatter_reduce(wide, 0, torch.expand_as(torch.view(index, [-1, 1, 1]), x), wide, "amax"),
        torch.erf(torch.pow(torch.sin(wide), torch.log1p(torch.fmod(wide, 3)))),
        torch.atan2(torch.cos(x), torch.tanh(x)),
        torch.to(torch.gelu(half), 15),
        torch.floor_divide(index, torch.add(index, 1)),
        torch.gelu(torch.matmul(x, torch.transpose(x, 1, 2))),
      ]
    """


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ptxas_takes_every_kind_of_kernel(architecture):
    use(EVERY_KIND_OF_KERNEL)
    command(f"compile model.pt -i 8x16x128 -i 8:i64 --emit ptx --target {architecture} -o k.ptx")
    text = Path("k.ptx").read_text()
    for part in [".entry loop_", ".entry attention_", ".entry scatter_", ".entry copy_", "bar.sync", "atom."]:
        assert part in text
    assert ".func" not in text
    assemble("k.ptx", architecture)


@pytest.mark.parametrize(
    ("target", "message"), [("avx2", "needs a GPU as its target"), ("sm_9", "no GPU architecture")]
)
def test_a_wrong_target_is_named(target, message):
    assert message in command(f"compile model.pt -i 2x4 --emit ptx --target {target}", status=2)
