"""Loops over numbers and lists become machine code, which must do exactly what the interpreter does."""

import itertools
import math

import numpy as np
import pytest

import relight
from archives import Module, archive

INTEGERS = [0, 1, -1, 2, -7, 7, 63, 64, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.5, 0.1, 7.0, 2.0**53, 2.0**63, -(2.0**63), 5e-324, 1e308, math.inf, -math.inf, math.nan]
VALUES = {"int": INTEGERS, "float": FLOATS, "bool": [False, True]}
HOT = 50_000

REALS = tuple(itertools.product(["int", "float"], repeat=2))
BINARY = {
    **dict.fromkeys(["add", "sub", "mul", "div", "floordiv", "remainder", "pow", "fmod", "atan2"], REALS),
    **dict.fromkeys(["lt", "le", "gt", "ge", "prim.min", "prim.max"], REALS),
    **dict.fromkeys(["eq", "ne"], (*REALS, ("bool", "bool"))),
    **dict.fromkeys(["__and__", "__or__", "__xor__"], (("int", "int"), ("bool", "bool"))),
    **dict.fromkeys(["__lshift__", "__rshift__"], (("int", "int"),)),
}
UNARY = {
    **dict.fromkeys(["neg", "prim.abs", "floor", "ceil", "sqrt", "exp", "log", "tanh", "round"], ("int", "float")),
    "Bool": ["int", "float"],
    "Int": ["bool", "float"],
    "Float": ["bool", "int"],
    "__not__": ["bool"],
}
CALLS = [(name, types) for name, all_types in BINARY.items() for types in all_types]
CALLS += [(name, (kind,)) for name, kinds in UNARY.items() for kind in kinds]
CALLS += [(name, ("int", "int", "int")) for name in ["__range_length", "__derive_index"]]


def outcome(function, *arguments):
    """Text, which tells zeros apart and takes NaN for equal to itself."""
    try:
        return repr(function(*arguments))
    except relight.Error as error:
        return str(error)


def compiled_and_interpreted(source, *warming):
    model = relight.load(archive(source))
    model(*warming)
    assert model.compile_statistics()["kernels"] > 0
    return model, relight.load(archive(source), opt_level=0)


@pytest.mark.parametrize(("name", "types"), CALLS, ids=lambda part: part if isinstance(part, str) else "-".join(part))
def test_an_operator_gives_the_same_bits_and_errors(name, types):
    """The operands are items of long lists, so that capture folds nothing."""
    lists = ", ".join(f"x{index}: List[{kind}]" for index, kind in enumerate(types))
    items = ", ".join(f"x{index}[torch.remainder(i, 2)]" for index in range(len(types)))
    source = f"""
        def forward(self, n: int, {lists}) -> Any:
          results = annotate(List[Any], [])
          for i in range(n):
            _0 = torch.append(results, ops.{name if "." in name else "aten." + name}({items}))
          return results[-1]
        """
    padding = [[VALUES[kind][1 if kind != "float" else 2]] * 5000 for kind in types]
    model, reference = compiled_and_interpreted(source, HOT, *padding)
    values = [VALUES[kind][:6] if len(types) == 3 else VALUES[kind] for kind in types]
    for operands in itertools.product(*values):
        arguments = [[operand, *rest] for operand, rest in zip(operands, padding, strict=True)]
        assert outcome(model, 1, *arguments) == outcome(reference, 1, *arguments), operands


ALIGN = """
    def forward(self, a: Tensor, b: Tensor) -> float:
      costs = annotate(List[List[float]], torch.abs(torch.sub(torch.unsqueeze(a, 1), b)).tolist())
      above = [0.]
      for j in range(torch.len(b)):
        _0 = torch.append(above, 1e30)
      for i in range(torch.len(costs)):
        row = costs[i]
        current = [1e30]
        for j in range(torch.len(row)):
          best = ops.prim.min(above[j], ops.prim.min(above[torch.add(j, 1)], current[-1]))
          _1 = torch.append(current, torch.add(row[j], best))
        above = current
      return above[-1]
    """


def test_nested_loops_over_lists_at_changing_sizes():
    random = np.random.default_rng(0)
    model, reference = compiled_and_interpreted(ALIGN, random.random(200), random.random(200))
    for lengths in [(1, 1), (0, 3), (3, 0), (17, 40), (90, 5)]:
        a, b = map(random.random, lengths)
        assert model(a, b) == reference(a, b)


def test_carried_values_are_swapped_at_once_and_other_values_stay_whole():
    source = """
        def forward(self, x: Tensor) -> Tuple[int, int, float, str, List[int], Dict[int, int], Optional[int]]:
          a, b, total, text, left, right = 1, 2, 0., "", [0], [1]
          seen = annotate(Dict[int, int], {})
          last : Optional[int] = None
          i = 0
          n = int(x)
          while torch.lt(i, n):
            a, b = b, torch.remainder(torch.add(a, b), 1009)
            left, right = right, left
            _0 = torch._set_item(left, -1, a)
            if torch.eq(torch.remainder(a, 500), 0):
              text = torch.add(torch.slice(text, -5), str(b))
              _1 = torch._set_item(seen, b, i)
              last = i
            else:
              total = torch.add(total, torch.div(a, 3))
            i = torch.add(i, 1)
          return (a, b, total, text, left, seen, last)
        """
    model, reference = compiled_and_interpreted(source, np.array(HOT))
    for count in [0, 1, 2, 3, 10_001]:
        assert model(np.array(count)) == reference(np.array(count))


def test_an_error_names_its_line_and_keeps_what_was_written_before_it():
    source = """
        def forward(self, x: Tensor, step: int) -> int:
          total = 0
          items = [1, 2, 3]
          for i in range(int(x)):
            self.trips = torch.add(self.trips, 1)
            total = torch.add(total, items[torch.mul(i, step)])
          return total
        """
    from_archive = archive(Module(source, {"trips": 0}))
    model, reference = relight.load(from_archive), relight.load(from_archive, opt_level=0)
    for each in model, reference:
        assert each(np.array(HOT), 0) == HOT
    assert model.compile_statistics()["kernels"] > 0
    for step in [1, -1, 2**62]:
        assert outcome(model, np.array(9), step) == outcome(reference, np.array(9), step)
        assert "out of range" in outcome(model, np.array(9), step) + outcome(reference, np.array(9), step)
        assert model.trips == reference.trips


GROW = """
    def forward(self, x: Tensor, keeps: bool) -> int:
      items = [0]
      for i in range(int(x)):
        if keeps:
          _0 = torch.append(items, i)
        else:
          pass
      return torch.len(items)
    """


@pytest.mark.parametrize(
    ("budget", "keeps", "text"), [({"seconds": 0.05}, False, "deadline"), ({"memory": 50 << 20}, True, "memory")]
)
def test_a_budget_stops_machine_code(budget, keeps, text):
    model, _ = compiled_and_interpreted(GROW, np.array(HOT), True)
    with relight.Budget(**budget), pytest.raises(relight.Error, match=text):
        model(np.array(10**15), keeps)
    assert model(np.array(3), True) == 4


def test_a_short_loop_waits_for_no_compiler():
    model = relight.load(archive(GROW))
    assert model(np.array(100), True) == 101
    assert model.compile_statistics()["kernels"] == 0
