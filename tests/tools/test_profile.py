"""`relight profile` and `relight.profile`."""

import json
from pathlib import Path

import numpy as np
import pytest

import relight
from archives import Module, archive
from commands import X, command, report, use
from models import CLASSIFIER, floats

pytestmark = pytest.mark.usefixtures("scratch_folder")


def rows(table):
    return {row["name"]: row for row in table}


@pytest.mark.parametrize("level", "012")
def test_the_tables_add_up_to_the_call(level):
    use(
        Module(
            "def forward(self, x: Tensor) -> Tensor:\n  return torch.relu(torch.linear(x, self.weight))",
            {"weight": floats(512, 512)},
        )
    )
    summary = report(f"profile model.pt -i 512x512 --seconds 0.3 -O{level}")
    for table in ("kernels", "operators", "modules"):
        assert sum(row["ms"] for row in summary[table]) == pytest.approx(summary["call_ms"], rel=0.1)
    linear = rows(summary["operators"])["aten::linear"]
    assert linear["flops"] == pytest.approx(2 * 512**3, rel=0.01)
    assert linear["bytes"] == pytest.approx(3 * 4 * 512**2)


def test_events_have_their_module_stack_and_types(load):
    model = load(CLASSIFIER)
    model(X)
    with relight.profile() as profile:
        model(X)
    model(X)
    call, *events = profile.events()
    (linear,) = (event["args"] for event in events if event["args"]["operators"][0] == "aten::linear")
    assert (linear["module"], linear["stack"]) == ("self.head", ["Classifier.forward", "Linear.forward"])
    assert linear["input_types"][0] == "Float(2, 4)"
    assert all(call["ts"] <= event["ts"] and event["dur"] <= call["dur"] for event in events)
    assert profile.summary()["calls"] == 1
    assert "self.head" in str(profile)


def test_a_profile_outlasts_an_error_and_is_read_afterwards(load):
    model = load(CLASSIFIER)
    with relight.profile() as profile:
        with pytest.raises(relight.Error, match="5 features"):
            model(floats(2, 5))
        model(X)
        with pytest.raises(relight.Error, match="after its `with` block"):
            profile.summary()
    assert profile.summary()["calls"] == 2


def test_fallbacks_come_with_their_reasons():
    use("def forward(self, x: Tensor) -> Tensor:\n  return torch.nonzero(torch.argsort(torch.exp(x)))")
    fallbacks = rows(report("profile model.pt -i 4x4 --seconds 0")["fallbacks"])
    assert "C++ kernel" in fallbacks["aten::argsort"]["reason"]
    assert "depend on data" in fallbacks["aten::nonzero"]["reason"]
    assert "aten::exp" not in fallbacks


def fallbacks_of(source, *arguments, attributes=None, calls=1, **options):
    """The operator, the reason and the line of the source for each fallback of the last call."""
    module = Module(source, attributes or {})
    model = relight.load(archive(module), **options)
    for _ in range(calls):
        with relight.profile() as profile:
            model(*arguments)
    lines = module.source().splitlines()
    found = profile.summary()["fallbacks"]
    assert all(f"{row['name']} at {row['source']}: {row['reason']}" in str(profile) for row in found)
    return [(row["name"], row["reason"], lines[int(row["source"].rpartition(":")[2]) - 1].strip()) for row in found]


@pytest.mark.parametrize(
    ("lines", "operator", "reason", "line"),
    [
        (["y = torch.argsort(x)"], "aten::argsort", "C++ kernel", 0),
        (["y = torch.nonzero(x)"], "aten::nonzero", "depend on data", 0),
        (["print(1)", "y = x"], "prim::Print", "only in the interpreter", 0),
        (["y = x", "if bool(torch.sum(x)):", "  y = torch.neg(x)"], "aten::Bool", "reads the elements", 1),
        (["y = x", "for i in range(3000):", "  y = torch.sin(y)"], "prim::Loop", "too long to unroll", 1),
        (["y = torch.unsqueeze_(x, 0)"], "aten::unsqueeze_", "sizes or strides of an argument", 0),
        (["y = torch.index_add_(x, 0, torch.arange(1), torch.ones([1, 64]))"], "aten::index_add_", "small part", 0),
    ],
)
def test_what_ends_a_region_is_listed_with_its_reason_and_line(lines, operator, reason, line):
    body = "".join(f"  {each}\n" for each in lines)
    ((name, given, source),) = fallbacks_of(
        f"def forward(self, x: Tensor) -> Tensor:\n{body}  return torch.exp(y)", floats(256, 64)
    )
    assert (name, source) == (operator, lines[line])
    assert reason in given


@pytest.mark.parametrize(
    "call",
    [
        "index_add(y, 0, index, x)",
        "index_add_(y, 0, index, x)",
        "scatter_add(y, 0, torch.expand(torch.unsqueeze(index, 1), [2, 4]), x)",
        "index_put_(y, [index], x, True)",
    ],
)
def test_adding_at_indices_is_compiled(call):
    source = f"def forward(self, x: Tensor, index: Tensor) -> Tensor:\n  y = torch.neg(x)\n  return torch.{call}"
    index = np.array([1, 1])
    assert fallbacks_of(source, X, index) == []
    np.testing.assert_allclose(relight.load(archive(source))(X, index), [-X[0], X[0]], rtol=1e-5)


def test_a_counter_is_named_as_what_keeps_changing():
    source = """
        def forward(self, x: Tensor) -> Tensor:
          self.calls = torch.add(self.calls, 1)
          return torch.exp(torch.mul(x, self.calls))"""
    found = fallbacks_of(source, X, attributes={"calls": 0}, calls=30)
    reason, line = next((reason, line) for name, reason, line in found if name == "aten::mul")
    assert "keeps changing" in reason
    assert line.startswith("return")
    assert "aten::exp" not in [name for name, _, _ in found]


def test_a_plan_that_cannot_run_says_so():
    x = floats(2, 4)
    source = "def forward(self, a: Tensor, b: Tensor) -> Tensor:\n  return torch.mul(torch.add_(a, 1), b)"
    assert {reason.partition(" or ")[2] for _, reason, _ in fallbacks_of(source, x, x[:1])} == {
        "an argument that it writes overlaps another"
    }


def test_the_command_writes_a_trace_and_stacks():
    assert "GFLOP/s" in command("profile model.pt -i x.npy --seconds 0 --trace trace.json --stacks stacks.txt")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert {(event["cat"], event["ph"]) for event in events} == {("call", "X"), ("kernel", "X")}
    stack, nanoseconds = Path("stacks.txt").read_text().split()
    assert stack == "Classifier.forward;Linear.forward;aten::linear"
    assert int(nanoseconds) == pytest.approx(1000 * events[1]["dur"], abs=1)


def test_a_counter_counts_or_says_why_not():
    summary = report("profile model.pt -i 4096x4 --seconds 0 --counters task-clock,instructions")
    for name in ("task-clock", "instructions"):
        is_refused = any(note.startswith(f"{name} is not counted: ") for note in summary["notes"])
        assert is_refused or summary["kernels"][0]["counters"][name] > 0
