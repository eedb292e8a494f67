"""Each limit refuses what passes it by name, and can be raised."""

import io
import pickle
import threading
import zipfile

import pytest

import relight
from archives import Module, Pickler, archive, members_of, zipped
from commands import command, use
from models import CLASSIFIER, floats


def returning(expression, before=""):
    return f"def forward(self) -> int:\n{before}  return {expression}\n"


def with_constants(opcodes):
    return zipped(members_of(archive(returning("1"), members={"constants.pkl": Pickler().dumps(opcodes)})))


def padded(name, megabytes):
    """The classifier, with blank lines at the end of one member. The zip directory says so, and nothing more."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for member, data in members_of(archive(CLASSIFIER)).items():
            file.writestr(member, data)
        file.getinfo(f"archive/{name}").file_size += megabytes << 20
    return buffer.getvalue()


def brackets(depth):
    return archive(returning("(" * depth + "1" + ")" * depth))


def calls(depth, each=1):
    """Methods of which each calls the next `each` times."""
    bodies = ["".join([f"  y = (self).f{i + 1}()\n"] * each) for i in range(depth)]
    methods = [returning("y", body).replace("forward", f"f{i}") for i, body in enumerate(bodies)]
    return archive("".join([returning("(self).f0()"), *methods, returning("1").replace("forward", f"f{depth}")]))


def chained_classes(depth, field):
    classes = "".join(f"class C{i}:\n  {field.format(f'__torch__.C{i + 1}')}\n" for i in range(depth))
    root = Module(f"def unused(self, c: __torch__.C0) -> int:\n  return 1\n{returning('1')}")
    return archive(root, members={"code/__torch__.py": f"{root.source()}{classes}class C{depth}:\n  pass\n"})


def setup(body):
    state = "def __setstate__(self, state: Dict[str, int]) -> NoneType:\n"
    return archive(f"{state}{body}\n  return None\n{returning('1')}")


def doubled_tuple(times):
    return pickle.NONE + (pickle.BINPUT + b"\0" + pickle.BINGET + b"\0" + pickle.TUPLE2) * times


PAST_THE_DEFAULTS = {
    "a source of 1 GB": ("source_bytes", lambda: padded("code/__torch__.py", 1000)),
    "a record of 3 GB": ("inflated_bytes", lambda: padded("data/0", 3000)),
    "a million brackets": ("nesting", lambda: brackets(1_000_000)),
    "a long sum": ("nesting", lambda: archive(returning("1" + " + 1" * 100_000))),
    "a deep pickle": ("nesting", lambda: with_constants(pickle.NONE + pickle.TUPLE1 * 1_000_000)),
    "a pickle that doubles": ("pickled_values", lambda: with_constants(doubled_tuple(64))),
    "a deep type": ("nesting", lambda: archive(returning("1", "  a = 1\n" + "  a = (a,)\n" * 2000))),
    "a type that doubles": ("type_parts", lambda: archive(returning("1", "  a = 1\n" + "  a = (a, a)\n" * 64))),
    "classes in attributes": ("nesting", lambda: chained_classes(5000, "next : {}")),
    "classes in signatures": ("nesting", lambda: chained_classes(5000, "def f(self) -> {}:\n    pass")),
    "an endless __setstate__": ("setup_steps", lambda: setup("  while True:\n    pass")),
    "a greedy __setstate__": ("folded_bytes", lambda: setup("  x = torch.ones([1000000000])")),
    "deep calls": ("call_depth", lambda: calls(300)),
    "recursion": ("call_depth", lambda: archive(returning("(self).forward()"))),
    "calls that double": ("inlined_nodes", lambda: calls(64, each=2)),
}


@pytest.mark.parametrize("case", PAST_THE_DEFAULTS)
def test_a_refusal_names_its_limit(case):
    limit, make = PAST_THE_DEFAULTS[case]
    with pytest.raises(relight.Error, match=f"passes the limit {limit}=") as caught:
        relight.load(make())
    assert caught.value.status == 3


@pytest.mark.parametrize(
    ("limit", "low", "high", "contents"),
    [
        ("inflated_bytes", 0, 1 << 20, zipped(members_of(archive(returning("1"), members={"extra/a": bytes(99_999)})))),
        ("source_bytes", 10, 1000, archive(returning("1"))),
        ("pickled_values", 50, 500, with_constants(doubled_tuple(6))),
        ("nesting", 1000, 2000, brackets(1200)),
        ("type_parts", 50, 500, archive(returning("1", "  a = 1\n" + "  a = (a, a)\n" * 6))),
        ("setup_steps", 0, 99_999, setup("  for i in range(9999):\n    pass")),
        ("call_depth", 200, 400, calls(300)),
        ("inlined_nodes", 50, 5000, calls(6, each=2)),
        ("folded_bytes", 0, 1 << 20, setup("  x = torch.ones([99999])")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_limit_can_be_moved(limit, low, high, contents):
    with pytest.raises(relight.Error, match=f"{limit}={low}"):
        relight.load(contents, limits={limit: low})
    assert relight.load(contents, limits={limit: high})() == 1


def test_recursion_ends_at_level_0_too():
    with pytest.raises(relight.Error, match="call_depth=200") as caught:
        relight.load(archive(returning("(self).forward()")), opt_level=0)()
    assert caught.value.status == 1


def test_the_stack_bounds_what_the_limit_does_not():
    messages = []

    def load():
        with pytest.raises(relight.Error) as caught:
            relight.load(brackets(100_000), limits={"nesting": 10**9})
        messages.append(str(caught.value))

    usual = threading.stack_size(256 << 10)
    thread = threading.Thread(target=load)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert "too deep for this thread's stack" in messages[0]


LOOP = """
    def forward(self, x: Tensor) -> Tensor:
      for i in range(3):
        x = torch.tanh(x)
      return torch.neg(x)
    """


@pytest.mark.parametrize(("calls", "plans"), [(2000, 1), (1, 2)])
def test_a_loop_is_unrolled_into_a_plan_up_to_a_limit(calls, plans):
    model = relight.load(archive(LOOP), limits={"unrolled_calls": calls})
    model(floats(4))
    assert model.compile_statistics()["plans"] == plans


@pytest.mark.usefixtures("scratch_folder")
def test_the_command_takes_limits():
    use(LOOP)
    assert "prim::Loop" not in command("opt model.pt")
    assert "prim::Loop" in command("opt --limit unrolled_nodes=2 model.pt")
    assert "source_bytes=10;" in command("inspect model.pt --limit nesting=99 --limit source_bytes=10", status=3)
    assert "call_depth=200" in command("run model.pt --limit depth=1", status=2)
