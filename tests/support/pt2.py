"""Writes the archives of `torch.export` without PyTorch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from archives import zipped

Json = dict[str, Any]
DTYPES = {"float32": 7, "int64": 5, "bool": 12}
LEAF: Json = {"type": None, "context": None, "children_spec": []}


class Int(str):
    """The name of an int. A plain string is that of a tensor."""


class Bool(str):
    """The name of a bool."""


def argument(value: object) -> Json:
    match value:
        case dict():  # It is encoded already.
            return value
        case Int() | Bool():
            return {f"as_sym_{type(value).__name__.lower()}": {"as_name": value}}
        case str():
            return {"as_tensor": {"name": value}}
        case [str(), *_] | []:
            return {"as_tensors": [{"name": name} for name in value]}
        case list():
            return {"as_ints": value}
    return {f"as_{type(value).__name__}": value}


def node(target: str, outputs: Sequence[object], *positional: object, **named: object) -> Json:
    inputs = [("", value) for value in positional] + list(named.items())
    return {
        "target": target if target.startswith(("_operator.", "torch.")) else f"torch.ops.{target}",
        "inputs": [{"name": name, "arg": argument(value)} for name, value in inputs],
        "outputs": [argument(output) for output in outputs],
        "metadata": {"stack_trace": f'File "net.py", line 7, in forward\n    call({target})'},
    }


def tensor_meta(sizes: Sequence[int | tuple[str, int]], dtype: str = "float32") -> Json:
    """A variable size is an expression and its example."""

    def size(value: int | tuple[str, int]) -> Json:
        if isinstance(value, int):
            return {"as_int": value}
        return {"as_expr": {"expr_str": value[0], "hint": {"as_int": value[1]}}}

    return {"dtype": DTYPES[dtype], "sizes": [size(value) for value in sizes], "layout": 7}


def graph(inputs: Sequence[object], nodes: Sequence[Json], outputs: Sequence[object], **tensors: Json) -> Json:
    return {
        "inputs": [argument(value) for value in inputs],
        "nodes": list(nodes),
        "outputs": [argument(value) for value in outputs],
        "tensor_values": tensors,
        "sym_int_values": {},
    }


def subgraph(inputs: Sequence[object], nodes: Sequence[Json], outputs: Sequence[object]) -> Json:
    return {"as_graph": {"name": "body", "graph": graph(inputs, nodes, outputs)}}


def tree(shape: object) -> Json:
    """The spec of containers like `shape`, in which all else is a leaf."""
    if not isinstance(shape, tuple | list | dict):
        return LEAF
    keys, items = (list(shape), shape.values()) if isinstance(shape, dict) else (None, shape)
    children = [tree(item) for item in items]
    return {"type": f"builtins.{type(shape).__name__}", "context": json.dumps(keys), "children_spec": children}


def leaves(shape: object) -> list[Any]:
    if not isinstance(shape, tuple | list | dict):
        return [shape]
    return [leaf for item in (shape.values() if isinstance(shape, dict) else shape) for leaf in leaves(item)]


@dataclass
class Program:
    """`parameters` and `result` hold names of tensors and fixed numbers, in containers. `tensors` has their sizes."""

    parameters: dict[str, Any]
    tensors: dict[str, Json]
    nodes: list[Json]
    result: Any
    buffers: dict[str, np.ndarray[Any, Any]] = field(default_factory=dict)
    writes: dict[str, str] = field(default_factory=dict)  # The new value of each of these buffers.
    ranges: dict[str, tuple[int, int | None]] = field(default_factory=dict)
    guards: list[str] = field(default_factory=list)

    def json(self) -> Json:
        inputs, results = leaves(self.parameters), leaves(self.result)
        signature = {
            "input_specs": [{"buffer": {"buffer_name": name}} for name in self.buffers]
            + [{"user_input": {}} for _ in inputs],
            "output_specs": [{"buffer_mutation": {"buffer_name": name}} for name in self.writes]
            + [{"user_output": {}} for _ in results],
        }
        call = {
            "in_spec": json.dumps([1, tree((tuple(self.parameters.values()), {}))]),
            "out_spec": json.dumps([1, tree(self.result)]),
            "forward_arg_names": list(self.parameters),
        }
        body = graph([*self.buffers, *inputs], self.nodes, [*self.writes.values(), *results], **self.tensors)
        return {
            "schema_version": {"major": 8, "minor": 20},
            "graph_module": {"graph": body, "signature": signature, "module_call_graph": [{"signature": call}]},
            "range_constraints": {key: {"min_val": low, "max_val": high} for key, (low, high) in self.ranges.items()},
            "guards_code": self.guards,
        }

    def members(self) -> dict[str, str | bytes]:
        members: dict[str, str | bytes] = {"archive_format": "pt2", "models/model.json": json.dumps(self.json())}
        config = {}
        for name, array in self.buffers.items():
            meta = tensor_meta(array.shape, array.dtype.name)
            meta["strides"] = [{"as_int": stride // array.itemsize} for stride in array.strides]
            meta["storage_offset"] = {"as_int": 0}
            record = f"weight_{len(config)}"
            config[name] = {"path_name": record, "use_pickle": False, "tensor_meta": meta}
            members[f"data/weights/{record}"] = array.tobytes()
        members["data/weights/model_weights_config.json"] = json.dumps({"config": config})
        members["data/constants/model_constants_config.json"] = json.dumps({"config": {}})
        return members

    def archive(self, changes: Mapping[str, str | bytes] | None = None) -> bytes:
        return zipped({f"model/{name}": data for name, data in {**self.members(), **(changes or {})}.items()})


ROWS = ("Symbol('s0', positive=True, integer=True)", 4)

# It scales 3 to 8 rows, of which there must not be 5, and adds up their columns in a buffer.
SCALER = Program(
    parameters={"x": "x", "options": {"gain": "gain", "power": 2}},
    tensors={"x": tensor_meta([ROWS, 2]), "gain": tensor_meta([ROWS, 1])},
    nodes=[
        node("aten.mul.Tensor", ["scaled"], self="x", other="gain"),
        node("aten.sym_size.int", [Int("rows")], self="x", dim=0),
        node("_operator.floordiv", [Int("half")], a=Int("rows"), b=-2),
        node("aten.sum.dim_IntList", ["sums"], self="scaled", dim=[0]),
        node("aten.add.Tensor", ["total"], self="sums.total", other="sums"),
        node("aten.add.Tensor", ["shifted"], self="scaled", other=Int("half")),
    ],
    result={"y": "shifted", "facts": (Int("half"), [0.5])},
    buffers={"sums.total": np.array([10, 20], np.float32)},
    writes={"sums.total": "total"},
    ranges={"s0": (3, 8)},
    guards=["L['x'].size()[0] != 5"],
)

# It gives the running sums of its rows, negated if all of them add up to less than zero.
RUNNING_SUMS = Program(
    parameters={"x": "x"},
    tensors={"x": tensor_meta([ROWS, 2])},
    nodes=[
        node("aten.new_zeros.default", ["start"], self="x", size=[2]),
        node(
            "higher_order.scan",
            ["last", "sums"],
            subgraph(["sum", "row"], [node("aten.add.Tensor", ["next"], self="sum", other="row")], ["next", "next"]),
            ["start"],
            ["x"],
            [],
        ),
        node("aten.sum.default", ["total"], self="last"),
        node("aten.lt.Scalar", ["is_negative"], self="total", other=0),
        node(
            "higher_order.cond",
            ["y"],
            "is_negative",
            subgraph(["a"], [node("aten.neg.default", ["b"], self="a")], ["b"]),
            subgraph(["a"], [node("aten.clone.default", ["b"], self="a")], ["b"]),
            ["sums"],
        ),
    ],
    result="y",
)
