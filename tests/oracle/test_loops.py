"""A scripted loop whose count follows from sizes gives PyTorch's results, and has one planned body where it can."""

import copy
import io
import os
import random
import re
import subprocess
import sys
import textwrap
from typing import Optional  # noqa: F401  (TorchScript resolves it.)

import pytest
import torch
from torch import Tensor  # noqa: F401  (TorchScript resolves it.)
from torch.utils._pytree import tree_leaves

import relight
from exported import Exported

pytestmark = pytest.mark.filterwarnings("ignore")

# Each is the body of `forward(x, h)`, where x is [steps, batch, 4], h is [batch, 4] and self.w is [4, 4].
ROLLED = {
    "state": """
        for i in range(x.size(0)):
          h = torch.tanh(x[i] + h @ self.w)
        return h""",
    "stacked": """
        outs = []
        for item in x.unbind(0):
          h = torch.tanh(item + h @ self.w)
          outs.append(h)
        return torch.stack(outs, 1), h""",
    "joined_after_a_first_item": """
        outs = [h]
        for item in x:
          h = torch.sin(item * h)
          outs += [h[:, :2].repeat(1, 2)]
        outs.append(h * 2)
        return torch.cat(outs, -1)""",
    "reversed_with_a_tuple": """
        state = (h, h)
        for i in range(x.size(0) - 1, -1, -1):
          a, b = state
          state = (torch.tanh(a + x[i]), b * 0.5 + a)
        return state""",
    "starts_from_none": """
        last: Optional[Tensor] = None
        for i in range(x.size(0)):
          last = x[i] * 2 if last is None else torch.sin(last) + x[i]
        return last""",
    "starts_from_a_view": """
        h = x.transpose(0, 1)[:, 0]
        for i in range(x.size(0)):
          h = torch.cos(h + x.transpose(0, 1)[:, i])
        return h""",
    "accumulates_in_place": """
        total = torch.zeros_like(h)
        for i in range(x.size(0)):
          total += x[i] * x[-1 - i]
          h.mul_(0.5).add_(total)
        return total""",
    "fills_rows": """
        out = torch.zeros(x.size(1), x.size(0) + 2, 4)
        for i in range(x.size(0)):
          h = torch.tanh(h + x[i])
          out[:, x.size(0) - i] = h
        return out""",
    "writes_an_argument": """
        for i in range(x.size(0)):
          h = h * 0.9
          x[i] += h
        return h""",
    "windows": """
        signal = x.transpose(0, 1).flatten(1)
        outs = []
        for i in range(x.size(0) * 2 - 1):
          outs.append(signal[:, 2 * i : 2 * i + 4])
          h = h + signal.narrow(1, i, 4)
        return torch.stack(outs), h""",
    "nested": """
        outs = []
        for i in range(x.size(0)):
          rows = x[i]
          total = h[0] * 1
          for j in range(rows.size(0)):
            total = torch.tanh(total + rows[j])
          outs.append(total)
        return torch.stack(outs)""",
    "factorizes": """
        score = torch.zeros(x.size(1))
        for item in x.unbind():
          spread = item.unsqueeze(2) @ item.unsqueeze(1) + torch.eye(4)
          score = score + torch.linalg.cholesky(spread).sum([1, 2])
        return score""",
    "keeps_the_state_before_each_step": """
        outs = []
        for i in range(x.size(0)):
          outs.append(h)
          h = h + x[i]
        return torch.stack(outs)""",
}
UNROLLED = {
    "scales_by_the_index": """
        for i in range(x.size(0)):
          h = h + x[i] * i
        return h""",
    "wraps_around": """
        for i in range(x.size(0)):
          h = h * 0.5 + x[i - 1]
        return h""",
    "reads_the_row_before": """
        for i in range(1, x.size(0)):
          x[i] = x[i - 1] * 0.5
        return x""",
    "reads_its_list": """
        outs = [h]
        for item in x:
          outs.append(outs[-1] + item)
        return torch.stack(outs)""",
    "returns_its_list": """
        outs = []
        for item in x:
          outs.append(h + item)
        return outs, len(outs)""",
    "changes_an_item_afterwards": """
        outs = []
        for item in x:
          h = h + item
          outs.append(h)
        h.zero_()
        return torch.stack(outs)""",
    "changes_the_source_afterwards": """
        outs = []
        for i in range(x.size(0)):
          outs.append(x[i])
        x.neg_()
        return torch.stack(outs)""",
    "appends_one_tensor_again_and_again": """
        outs = []
        for item in x:
          h += item
          outs.append(h)
        return torch.stack(outs)""",
    "hands_on_one_tensor_twice": """
        a = h
        for item in x:
          a = a + item
          h = a
        a.add_(1)
        return h""",
    "hands_on_a_view": """
        for item in x:
          h = item
        h.zero_()
        return h""",
    "writes_through_an_alias": """
        other = h[:1]
        for item in x:
          h.add_(item * other)
        return h""",
    "writes_and_replaces": """
        for item in x:
          h = h.mul_(0.5) + item
        return h""",
    "grows": """
        for item in x:
          h = torch.cat([h, item])
        return h""",
    "runs_past_the_end": """
        for i in range(x.size(0) + x.size(0) % 2):
          h = h + x[i]
        return h""",
    "has_an_unused_bad_index": """
        for i in range(x.size(0)):
          unused = h[(x[i, 0] * 2).long()]
          h = h + 1
        return h""",
}


def engines(body):
    class Case(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.w = torch.randn(4, 4)
            self.define(f"def forward(self, x, h):{textwrap.indent(textwrap.dedent(body), '  ')}\n")

    torch.manual_seed(0)
    file = io.BytesIO()
    torch.jit.save(Case(), file)
    return torch.jit.load(io.BytesIO(file.getvalue())), relight.load(file.getvalue()), file.getvalue()


def compare(oracle, model, *arguments):
    theirs, ours = copy.deepcopy(arguments), copy.deepcopy(arguments)
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            want = oracle(*theirs)
    except (RuntimeError, relight.Error):
        with pytest.raises(relight.Error):
            model(*ours)
    else:
        got = model(*ours)
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)
        for a, b in zip(tree_leaves(got), tree_leaves(want), strict=True):
            assert not isinstance(b, torch.Tensor) or a.is_contiguous() == b.is_contiguous()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def call(oracle, model, steps, batch):
    compare(oracle, model, torch.randn(steps, batch, 4), torch.randn(batch, 4))


@pytest.mark.parametrize("name", ROLLED)
def test_one_capture_serves_all_counts(name):
    oracle, model, _ = engines(ROLLED[name])
    call(oracle, model, 6, 5)
    before = model.compile_statistics()
    for steps, batch in [(7, 3), (3, 5), (4, 2), (33, 17), (12, 3), (5, 6)]:
        call(oracle, model, steps, batch)
    after = model.compile_statistics()
    assert (before["captures"], after["captures"], after["kernels"]) == (1, 1, before["kernels"])
    for steps, batch in [(2, 3), (1, 3), (0, 3), (1, 1), (5, 1), (4, 0)]:
        call(oracle, model, steps, batch)


@pytest.mark.parametrize("name", UNROLLED)
def test_a_loop_whose_trips_differ_is_right(name):
    oracle, model, archive = engines(UNROLLED[name])
    if name == "has_an_unused_bad_index":  # PyTorch drops unused calls even when it does not optimize.
        oracle = relight.load(archive, opt_level=0)
    for steps, batch in [(6, 3), (7, 3), (3, 5), (2, 2), (1, 3), (0, 3), (9, 1), (8, 4)]:
        call(oracle, model, steps, batch)


@pytest.mark.parametrize("name", ["stacked", "reversed_with_a_tuple", "fills_rows", "nested"])
def test_an_export_takes_any_count(name, tmp_path):
    oracle, _, archive = engines(ROLLED[name])
    (tmp_path / "model.pt").write_bytes(archive)
    options = ["--input={n=1..5000}x3x4", "--input=3x4", "--emit=so", "-o", tmp_path / "net"]
    subprocess.run([sys.executable, "-m", "relight", "compile", tmp_path / "model.pt", *options], check=True)
    with Exported(tmp_path / "net") as net:
        for steps in [1, 2, 3, 18]:
            x, h = torch.randn(steps, 3, 4), torch.randn(3, 4)
            got = [torch.tensor(output) for output in net(x.numpy(), h.numpy())]
            torch.testing.assert_close(got, tree_leaves(oracle(x, h)), rtol=1e-4, atol=1e-4)


class Packed(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, lengths):
        packed, state = self.layer(torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False))
        return torch.nn.utils.rnn.pad_packed_sequence(packed)[0], state


@pytest.mark.parametrize(
    ("kind", "options"), [(torch.nn.GRU, {}), (torch.nn.LSTM, {"proj_size": 3}), (torch.nn.RNN, {"bias": False})]
)
def test_packed_sequences_of_new_lengths_need_no_capture(kind, options):
    torch.manual_seed(0)
    oracle = torch.jit.script(Packed(kind(4, 6, num_layers=2, bidirectional=True, **options)).eval())
    model = relight.load(oracle.save_to_buffer())
    compare(oracle, model, torch.randn(9, 3, 4), torch.tensor([4, 9, 2]))
    captures = model.compile_statistics()["captures"]
    for lengths in [[9, 9, 9], [1, 7, 3, 7], [2, 1], [30, 5, 17, 2, 29]]:
        compare(oracle, model, torch.randn(max(lengths), len(lengths), 4), torch.tensor(lengths))
    assert model.compile_statistics()["captures"] == captures > 0
    for lengths in [[1], [5], [1, 1], [3, 0]]:
        compare(oracle, model, torch.randn(max(lengths), len(lengths), 4), torch.tensor(lengths))


class Staggered(Packed):
    def forward(self, x):
        lengths = x.size(0) - torch.arange(x.size(1))
        return torch.nn.utils.rnn.pad_packed_sequence(
            self.layer(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))[0]
        )


class Whole(Packed):
    def forward(self, x):
        return self.layer(torch.nn.utils.rnn.pack_padded_sequence(x[:, :1], torch.tensor([x.size(0)])))[1]


@pytest.mark.parametrize("kind", [Staggered, Whole])
def test_lengths_that_follow_from_the_sizes_need_no_capture_either(kind):
    torch.manual_seed(0)
    oracle = torch.jit.script(kind(torch.nn.LSTM(4, 6, bidirectional=True)).eval())
    model = relight.load(oracle.save_to_buffer())
    compare(oracle, model, torch.randn(9, 3, 4))
    captures = model.compile_statistics()["captures"]
    for steps, batch in [(7, 4), (30, 5), (5, 2)]:
        compare(oracle, model, torch.randn(steps, batch, 4))
    assert model.compile_statistics()["captures"] == captures > 0


ITEMS = ["x[i]", "x[n - 1 - i]", "x[i : i + 1].sum(0)", "out[i]", "a", "b", "h", "x[0]", "a.t().t()", "total"]
STATEMENTS = [
    *["a = torch.tanh($ + $)", "b = $ * 0.5 + $", "a = $ @ self.w * 0.2", "b = ($.t() + 1).t()"] * 3,
    *["a = $", "a, b = b, a", "a.add_($ * 0.1)", "total += $ * 0.1", "h.mul_(0.9)", "b[0] = 1.0"],
    *["out[i] = $ * 1", "out[n - 1 - i] += $ * 1", "x[i].mul_(0.5)", "outs.append($)", "outs.append($ + 1)"],
]
STARTS = ["h", "h * 2", "x[0]", "torch.zeros_like(h)", "h[:1].expand_as(h).clone()"]
ENDS = ["pass", "a.add_(1)", "h.neg_()", "x.neg_()", "b.zero_()", "total.add_(1)"]


def random_loop(seed):
    draw = random.Random(seed)
    lines = [re.sub(r"\$", lambda _: draw.choice(ITEMS), draw.choice(STATEMENTS)) for _ in range(draw.randint(1, 4))]
    return "\n".join(
        [
            f"\nn, a, b = x.size(0), {draw.choice(STARTS)}, {draw.choice(STARTS)}",
            "out, total, outs = torch.ones_like(x), torch.zeros_like(h), [h + 1]",
            "for i in range(n):",
            *(f"  {line}" for line in lines),
            draw.choice(ENDS),
            f"return a, b, out, total, torch.{draw.choice(['stack', 'cat'])}(outs, {draw.choice([0, 1, -1])})",
        ]
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("RELIGHT_RANDOM_LOOPS", "40"))))
def test_random_loops_that_share_and_write_memory(seed):
    oracle, model, _ = engines(random_loop(seed))
    for steps, batch in [(5, 4), (2, 6), (1, 4)]:
        call(oracle, model, steps, batch)
