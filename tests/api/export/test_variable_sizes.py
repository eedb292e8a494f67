"""Exported functions that take sizes, against the interpreter at each size."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module
from commands import command, use
from exported import Exported
from models import assert_close, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")

ENCODER = Module(
    """
    def forward(self, ids: Tensor, mask: Tensor) -> Tuple[Tensor, Tensor, int]:
      length = torch.size(ids, 1)
      x = torch.add(torch.embedding(self.words, ids), torch.embedding(self.places, torch.arange(length)))
      heads = torch.transpose(torch.view(torch.linear(x, self.weight), [-1, length, 2, 8]), 1, 2)
      y = torch.scaled_dot_product_attention(heads, heads, heads, torch.view(mask, [-1, 1, 1, length]))
      z = torch.layer_norm(torch.reshape(torch.transpose(y, 1, 2), [-1, length, 16]), [16])
      return (z, torch.div(torch.sum(z, [1]), float(length)), torch.mul(length, 3))
    """,
    {"words": floats(10, 16), "places": floats(70, 16, seed=1), "weight": floats(16, 16, seed=2) / 4},
)


def export(line, target="host"):
    command(f"compile model.pt {line} --emit so --target {target} -o net")
    return Exported("net", target)


def refusal(line, status=4):
    return command(f"compile model.pt {line} --emit so -o net", status=status)


def assert_agrees(net, reference, *inputs):
    expected = reference(*inputs)
    for got, want in zip(net(*inputs), expected if isinstance(expected, tuple) else [expected], strict=True):
        assert got.shape == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)


def interpreted():
    return relight.load("model.pt", opt_level=0)


def test_one_function_serves_every_combination_of_sizes():
    use(ENCODER)
    reference, random = interpreted(), np.random.default_rng(0)
    with export("-i {rows=1..3}x{n=1..70}:i64 -i {rows}x{n}") as net:
        for shape in itertools.product(range(1, 4), range(1, 71)):
            assert_agrees(net, reference, random.integers(10, size=shape), floats(*shape))
    header = Path("net.h").read_text()
    assert "int net_forward(net_state* state, int64_t size_rows, int64_t size_n, const int64_t* input0," in header
    assert "output0: Float(size_rows, size_n, 16)" in header
    assert f"#define NET_FORWARD_OUTPUT0_COUNT {3 * 70 * 16}\n" in header


@pytest.mark.parametrize("size", [-1, 0, 3, 10, 2**62, -(2**63)])
def test_a_size_outside_its_range_is_refused(size):
    with export("-i {4..9}x4") as net:
        assert net.call("forward", floats(5, 4), size_0=size).status == 3
        assert_agrees(net, interpreted(), floats(5, 4))


def test_a_range_may_start_at_zero():
    with export("-i {0..5}x4") as net:
        for rows in range(6):
            assert_agrees(net, interpreted(), floats(rows, 4))


def test_pictures_of_any_size_give_the_sizes_of_their_results():
    source = """
        def forward(self, x: Tensor) -> Tensor:
          y = torch.relu(torch.conv2d(torch.pad(x, [1, 1, 1, 1], "reflect"), self.first, None, [2, 2]))
          y = torch.max_pool2d(torch.conv2d(y, self.second, None, [1, 1], [1, 1]), [2, 2])
          return torch.upsample_nearest2d(y, None, [2., 2.])
        """
    use(Module(source, {"first": floats(16, 3, 3, 3) / 4, "second": floats(32, 16, 3, 3) / 12}))
    reference = interpreted()
    with export("-i 1x3x{4..40}x{4..60}") as net:
        for height, width in [(4, 4), (4, 60), (40, 4), (40, 60), (7, 8), (17, 33), (32, 31)]:
            assert_agrees(net, reference, floats(1, 3, height, width))
    assert "output0: Float(1, 32, ?, ?)" in Path("net.h").read_text()


@pytest.mark.parametrize("target", ["host", "aarch64"])
def test_a_recurrent_layer_is_a_loop_and_its_last_state_is_kept(target):
    source = """
        def forward(self, x: Tensor) -> Tensor:
          weights = [self.a, self.b, self.c, self.d]
          y, h = torch.gru(x, self.h, weights, False, 1, 0., False, True, False)
          self.h = h
          self.tail = torch.slice(x, 0, -1)
          return torch.add(y, torch.sum(self.tail))
        """
    weights = {name: floats(18, 5 if name in "ac" else 6, seed=ord(name)) / 3 for name in "abcd"}
    use(Module(source, {**weights, "h": floats(2, 1, 6), "tail": floats(1, 1, 5)}))
    reference = interpreted()
    with export("-i {1..3000}x1x5", target) as net:
        for length in [7, 1, 2, 3000, 64]:
            assert_agrees(net, reference, floats(length, 1, 5, seed=length))
    assert Path("libnet.so").stat().st_size < 300_000


def test_a_long_range_of_positions_needs_no_dispatcher():
    use("def forward(self, x: Tensor) -> Tensor:\n  return torch.add(x, torch.arange(torch.size(x, 0)))")
    with export("-i {65530..65550}") as net:
        for length in [65530, 65536, 65537, 65550]:
            assert_agrees(net, interpreted(), floats(length))


def test_each_way_of_a_branch_on_a_size_is_compiled():
    use("""
        def forward(self, x: Tensor) -> Tensor:
          if torch.eq(torch.remainder(torch.len(x), 3), 0):
            y = torch.cat([x, x])
          else:
            y = torch.neg(x)
          return y
        """)
    with export("-i {1..20}") as net:
        for length in range(1, 21):
            assert_agrees(net, interpreted(), floats(length))


def test_a_state_that_takes_a_size_has_a_phase_for_each():
    source = """
        def forward(self, x: Tensor) -> Tensor:
          y = torch.add(torch.mul(x, self.count), torch.sum(self.last))
          self.last = x
          self.count = torch.len(x)
          return y
        """
    use(Module(source, {"last": floats(1), "count": 5}))
    reference = interpreted()
    with export("-i {1..3}") as net:
        for length in [2, 3, 3, 1, 2]:
            assert_agrees(net, reference, floats(length, seed=length))


def test_a_pinned_size_is_refused_with_its_line_unless_its_range_is_short():
    use("def forward(self, x: Tensor) -> Tensor:\n  return torch.stack(torch.unbind(x), 1)")
    message = refusal("-i {1..100}x2")
    assert "more than 64 different plans" in message
    assert "torch.unbind(x)" in message
    with export("-i {1..4}x2") as net:
        for rows in range(1, 5):
            assert_agrees(net, interpreted(), floats(rows, 2))


def test_sizes_at_which_the_model_raises_are_named():
    use(Module("def forward(self, x: Tensor) -> Tensor:\n  return torch.conv1d(x, self.w)", {"w": floats(2, 3, 5)}))
    assert "size_n = 4" in refusal("-i 1x3x{n=1..50}", status=1)


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("-i {1..1000}x{1..1000}", 4, "at most 262144 combinations"),
        ("-i {n=1..4}x{n=1..4}", 2, "n has a range already"),
        ("-i 3x4 -i {1..4}", 2, "only the sizes of a tensor"),
    ],
)
def test_ranges_that_cannot_be_exported_are_refused(line, status, text):
    assert text in refusal(line, status)


def test_methods_with_and_without_sizes_share_a_library():
    use("""
        def forward(self, x: Tensor) -> Tensor:
          return torch.tanh(x)
        def total(self, x: Tensor) -> Tensor:
          return torch.sum(x)
        """)
    with export("-i 3 --also total -i {n=2..9}") as net:
        assert_close(net(floats(3))[0], np.tanh(floats(3)))
        assert_close(net(floats(6), method="total")[0], floats(6).sum())
    assert "int net_forward(net_state* state, const float* input0, float* output0);" in Path("net.h").read_text()
