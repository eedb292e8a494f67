"""Archives of torch.export, written by hand. tests/oracle has those that PyTorch writes."""

import json
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import relight
from pt2 import ROWS, RUNNING_SUMS, SCALER, Bool, Int, Program, node, tensor_meta

LEVELS = pytest.mark.parametrize("level", [0, 1, 2])


def ones(*sizes: int) -> Any:
    return np.ones(sizes, np.float32)


def options(rows: int, **changes: object) -> dict[str, object]:
    return {"power": 2, "gain": 3 * ones(rows, 1)} | changes


def unary(*nodes: dict[str, Any], result: object = "x", **fields: Any) -> Program:
    """A program of one vector, `x`."""
    return Program({"x": "x"}, {"x": tensor_meta([ROWS])}, list(nodes), result, **fields)


@LEVELS
def test_takes_and_gives_containers_and_keeps_state(level: int) -> None:
    model = relight.load(SCALER.archive(), opt_level=level)
    first = model(ones(3, 2), options(3))
    second = model(options=options(8), x=ones(8, 2))
    assert (first["y"].tolist(), first["facts"]) == ([[1, 1]] * 3, (-2, [0.5]))
    assert (second["y"].tolist(), second["facts"]) == ([[-1, -1]] * 8, (-4, [0.5]))
    assert model.sums.total.tolist() == [43, 53]


@LEVELS
@pytest.mark.parametrize(
    ("x", "given", "message"),
    [
        (ones(9, 2), options(9), "x.size(0) is 9, but the model was exported for 3 to 8"),
        (ones(2, 2), options(2), "x.size(0) is 2, but the model was exported for 3 to 8"),
        (ones(4, 3), options(4), "x.size(1) is 3, but the model was exported for 2"),
        (ones(4), options(4), "the number of dimensions of x is 1"),
        (ones(4, 2), options(3), "options['gain'].size(0) is 3, but must be 4, since x.size(0) is 4"),
        (ones(5, 2), options(5), "condition x.size()[0] != 5, but x has the sizes [5, 2]"),
        (ones(4, 2), options(4, power=3), "options['power'] is 3, but the model was exported for 2"),
        (ones(4, 2), options(4, gain=1), "options['gain'] must be Tensor"),
        (ones(4, 2), options(4, more=1), "options must have 2 items, but has 3"),
        (ones(4, 2), {"power": 2}, "options lacks the key 'gain'"),
        (1, options(4), "the argument 'x' must be Tensor"),
    ],
)
def test_names_the_argument_that_it_refuses(level: int, x: object, given: object, message: str) -> None:
    model = relight.load(SCALER.archive(), opt_level=level)
    model(ones(4, 2), options(4))
    with pytest.raises(relight.Error) as refusal:
        model(x, given)
    assert message in str(refusal.value)
    assert model.sums.total.tolist() == [22, 32]


def test_one_capture_serves_the_declared_sizes() -> None:
    model = relight.load(replace(SCALER, ranges={"s0": (2, None)}, guards=[]).archive())
    for rows in (4, 6, 30, 200):
        assert model(ones(rows, 2), options(rows))["facts"][0] == rows // -2
    assert model.compile_statistics()["captures"] == 1


@LEVELS
def test_scans_and_branches(level: int) -> None:
    model = relight.load(RUNNING_SUMS.archive(), opt_level=level)
    for rows, sign in ((3, 1), (1, -1), (7, -1)):
        assert model(sign * ones(rows, 2))[:, 0].tolist() == list(range(1, rows + 1))


@pytest.mark.parametrize(
    ("guard", "accepted"),
    [
        ("2 <= L['x'].size()[0] <= 4", [2, 3, 4]),
        ("(2 <= L['x'].size()[0]) <= 0", [1]),
        ("((-1)*L['flat_args'][0].size()[0]) % 3 == 1 or L['x'].size()[0]**2 == 16", [2, 4, 5]),
        ("max(1, 3, L['x'].size()[0]) == 3 and not (L['x'].size()[0] // 2 == 0)", [2, 3]),
        ("math.trunc(torch.sym_float(L['x'].size()[0])*1.5) == math.ceil(math.log2(8))", [2]),
        ("(1 if L['x'].shape[0] > 4 else 0) == 1  # a remark", [5, 6]),
    ],
)
def test_guards_mean_what_they_do_in_python(guard: str, accepted: list[int]) -> None:
    model = relight.load(unary(guards=[guard]).archive())

    def accepts(size: int) -> bool:
        try:
            model(ones(size))
        except relight.Error:
            return False
        return True

    assert [size for size in range(1, 7) if accepts(size)] == accepted


@pytest.mark.parametrize("expression", ["2*s0 + 1", "Add(Mul(Integer(2), Symbol('s0', integer=True)), Integer(1))"])
def test_reads_derived_sizes_in_both_notations(expression: str) -> None:
    program = replace(unary(), tensors={"x": tensor_meta([(expression, 5)])}, ranges={"2*s0 + 1": (5, 9)})
    model = relight.load(program.archive())
    assert model(ones(9)).shape == (9,)
    for size, message in ((6, "multiples of 2 plus 1"), (11, "5 to 9")):
        with pytest.raises(relight.Error, match=message):
            model(ones(size))


@LEVELS
def test_asserts_run(level: int) -> None:
    program = unary(
        node("aten.item.default", [Int("n")], self="x"),
        node("_operator.ge", [Bool("holds")], a=Int("n"), b=0),
        node("aten._assert_scalar.default", [], self=Bool("holds"), assert_msg={"as_string": "{n} is negative"}),
    )
    model = relight.load(program.archive(), opt_level=level)
    assert model(np.array([1])).tolist() == [1]
    with pytest.raises(relight.Error, match=r"\{n\} is negative"):
        model(np.array([-1]))


@pytest.mark.parametrize("spelling", [float("-inf"), "-Infinity"])
def test_reads_infinity_bare_and_quoted(spelling: object) -> None:
    program = unary(node("aten.add.Tensor", ["y"], self="x", other={"as_float": spelling}), result={"NaN": "y"})
    assert relight.load(program.archive())(ones(1))["NaN"].tolist() == [-np.inf]


def test_an_empty_record_reads_as_zeros() -> None:
    assert relight.load(SCALER.archive({"data/weights/weight_0": b""})).sums.total.tolist() == [0, 0]


@pytest.mark.parametrize("target", ["lab.halves.default", "higher_order.flex_attention"])
def test_an_unknown_operator_raises_where_it_is_reached(target: str) -> None:
    model = relight.load(unary(node(target, ["a", "b"], "x"), result=("a", "b")).archive())
    with pytest.raises(relight.Error, match=r"(?s)(lab::halves|flex_attention).*net\.py:7, in forward"):
        model(ones(2))


def test_a_saved_or_pickled_model_keeps_its_checks_and_state(tmp_path: Path) -> None:
    model = relight.load(SCALER.archive({"extra/labels.txt": "cat"}))
    model(ones(4, 2), options(4))
    model.save(tmp_path / "model.pt")
    for again in (relight.load(tmp_path / "model.pt"), pickle.loads(pickle.dumps(model))):
        assert again(ones(3, 2), options(3))["y"].tolist() == [[1, 1]] * 3
        assert (again.sums.total.tolist(), again.extra_files) == ([31, 41], {"labels.txt": b"cat"})
        with pytest.raises(relight.Error, match="3 to 8"):
            again(ones(9, 2), options(9))


def test_names_stay_text_in_a_saved_model(tmp_path: Path) -> None:
    odd = 'x):\n  print("{}")\n  def f(self'
    program = Program(
        {odd: {odd: odd}},
        {odd: tensor_meta([2])},
        [node("aten.add.Tensor", ["y"], self=odd, other=f"{odd}.{odd}")],
        {odd: "y"},
        buffers={f"{odd}.{odd}": ones(2)},
    )
    relight.load(program.archive(), opt_level=0).save(tmp_path / "model.pt")
    assert relight.load(tmp_path / "model.pt")({odd: ones(2)})[odd].tolist() == [2, 2]


def with_json(program: Program, old: str, new: str, record: str = "models/model.json") -> bytes:
    text = str(program.members()[record])
    assert old in text
    return program.archive({record: text.replace(old, new)})


WEIGHTS = "data/weights/model_weights_config.json"
OBJECT = {"as_custom_obj": {"name": "queue", "class_fqn": "lab.Queue"}}
REFUSED = {
    "not what torch.export writes": SCALER.archive({"models/model.json": "{"}),
    "key 'graph_module' not found": with_json(SCALER, "graph_module", "other"),
    "schema version is 9": with_json(SCALER, '"major": 8', '"major": 9'),
    "limit": SCALER.archive({"models/model.json": "[" * 100_000}),
    "uses 'y' without defining it": unary(result="y").archive(),
    "unknown element type 99": with_json(SCALER, '"dtype": 7', '"dtype": 99'),
    "custom class lab.Queue": unary(node("lab.push.default", [], OBJECT)).archive(),
    "prim::If, which is no operator": unary(node("prim.If.default", [], "x")).archive(),
    "cannot check: __import__": unary(guards=["__import__('os').system('true') == 0"]).archive(),
    "lacks the weight 'sums.total'": SCALER.archive({WEIGHTS: json.dumps({"config": {}})}),
    "'sums.total' does not fit its record": SCALER.archive({"data/weights/weight_0": b"1234"}),
    "'sums.total' is of a tensor subclass": with_json(SCALER, '"use_pickle": false', '"use_pickle": true', WEIGHTS),
}


@pytest.mark.parametrize("message", REFUSED)
def test_says_why_it_refuses_an_archive(message: str) -> None:
    with pytest.raises(relight.Error) as refusal:
        relight.load(REFUSED[message])
    assert message in str(refusal.value)
