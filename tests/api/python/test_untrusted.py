"""Archives that lie end in an error."""

import io
import pickle
import struct
import textwrap
import warnings
import zipfile

import numpy as np
import pytest

import relight
from archives import Module, Pickler, archive, members_of, named, zipped
from models import CLASSIFIER, assert_close, classify, floats

X = floats(2, 4)
PUT = pickle.BINPUT + b"\0"
GET = pickle.BINGET + b"\0"


def refusal(contents):
    with pytest.raises(relight.Error) as caught:
        relight.load(contents)
    assert caught.value.status == 3
    return str(caught.value)


def with_pickle(opcodes, module=CLASSIFIER, name="constants"):
    members = members_of(archive(module))
    return zipped(members | {f"archive/{name}.pkl": Pickler().dumps(opcodes)})


def forward(body, result="Tensor"):
    return f"def forward(self, x: Tensor) -> {result}:\n" + textwrap.indent(textwrap.dedent(body).strip(), "  ")


def test_duplicate_members_are_refused():
    buffer = io.BytesIO(archive(CLASSIFIER))
    with warnings.catch_warnings(), zipfile.ZipFile(buffer, "a") as file:
        warnings.simplefilter("ignore")
        file.writestr("archive/version", "3")
    assert "duplicate members named archive/version" in refusal(buffer.getvalue())


def test_overlapping_members_are_refused():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for name, data in members_of(archive(CLASSIFIER, members={"extra/a": "same", "extra/b": "same"})).items():
            file.writestr(name, data)
        file.getinfo("archive/extra/b").header_offset = file.getinfo("archive/extra/a").header_offset
    assert "overlapping members" in refusal(buffer.getvalue())


def test_a_wrong_checksum_is_refused():
    assert "__torch__.py is damaged" in refusal(archive(CLASSIFIER).replace(b"torch.tanh", b"torch.sinh"))


def long(number):
    return pickle.LONG1 + b"\x08" + struct.pack("<q", number)


@pytest.mark.parametrize(
    ("offset", "sizes", "strides"),
    [
        (0, (13,), (1,)),
        (1, (12,), (1,)),
        (-1, (1,), (1,)),
        (0, (-1,), (1,)),
        (4, (2,), (-1,)),
        (0, (2, 2), (1,)),
        (0, (long(1 << 32), long(1 << 32)), (0, 0)),
        (0, (5,), (long(1 << 62),)),
        (long((1 << 63) - 1), (2,), (1,)),
        (long(1 << 62), (1,), (1,)),
    ],
)
def test_a_tensor_must_lie_within_its_record(offset, sizes, strides):
    encode = Pickler().encode
    storage = encode(("storage", named("torch", "FloatStorage"), "0", "cpu", 1000)) + pickle.BINPERSID
    tensor = named("torch._utils", "_rebuild_tensor_v2") + encode((storage, offset, sizes, strides)) + pickle.REDUCE
    assert "the sizes" in refusal(with_pickle(tensor, name="data"))


@pytest.mark.parametrize(
    ("opcodes", "reason"),
    [
        (pickle.TUPLE2, "underflows"),
        (pickle.NONE + pickle.MARK + pickle.TUPLE1, "underflows"),
        (pickle.TUPLE, "mark is missing"),
        (GET, "has not defined"),
        (pickle.BINUNICODE8 + b"\xff" * 8, "ends too early"),
        (pickle.NONE + pickle.EMPTY_TUPLE + pickle.REDUCE, "no constructor"),
        (named("os", "getcwd") + pickle.EMPTY_TUPLE + pickle.REDUCE, "os.getcwd"),
        (pickle.EMPTY_LIST + PUT + GET + pickle.APPEND, "holds itself"),
        (pickle.EMPTY_DICT + PUT + pickle.NONE + GET + pickle.TUPLE1 + pickle.SETITEM, "holds itself"),
        (named("__torch__", "Linear") + pickle.EMPTY_TUPLE + pickle.NEWOBJ, "weight must be Tensor, but was never set"),
    ],
)
def test_a_pickle_must_be_well_formed(opcodes, reason):
    assert reason in refusal(with_pickle(opcodes))


@pytest.mark.parametrize("value", ["text", None, [1.5], ("a", 2)], ids=repr)
def test_an_attribute_must_have_its_declared_type(value):
    declared = Module(forward("return x"), {"sizes": [1]})
    assert "Net.sizes must be List[int]" in refusal(with_pickle(Module("", {"sizes": value}), declared, "data"))


def test_setstate_must_set_every_attribute():
    methods = "def __setstate__(self, state: Dict[str, Tensor]) -> NoneType:\n  return None"
    assert "Net.bias must be Tensor, but was never set" in refusal(archive(Module(methods, {"bias": X})))


@pytest.mark.parametrize(
    "records",
    [b"", b"\x80\x02N.", Pickler().dumps(((0, (("text", "f.py", -5), 99, -1)),)), Pickler().dumps(("v", (), ((0,),)))],
)
def test_damaged_debug_records_only_cost_the_authors_line(load, records):
    model = load(CLASSIFIER, members={"code/__torch__.py.debug_pkl": records})
    with pytest.raises(relight.Error, match="the input has 5 features"):
        model(floats(2, 5))
    assert_close(model(X), classify(X))


FAULTS = {
    "return torch.as_strided(x, [9], [1])": "reach outside",
    "return torch.as_strided(x, [2], [-1], 4)": "reach outside",
    "return torch.as_strided_(x, [3], [4611686018427387904])": "overflow",
    "return torch.as_strided(torch.set_(torch.zeros([99]), x), [99], [1])": "reach outside",
    "return torch.as_strided(torch.set_(x), [1], [1])": "reach outside",
    "return torch.index_select(x, 0, torch.to(torch.mul(torch.flatten(x), 1e6), 4))": "out of",
    "return torch.gather(x, 1, torch.to(torch.mul(x, 1e6), 4))": "out of",
    "return torch.scatter(x, 1, torch.to(torch.mul(x, 1e6), 4), x)": "out of",
    "return torch.embedding(x, torch.to(torch.mul(x, -1e6), 4))": "out of",
    "return torch.floor_divide(torch.to(x, 4), torch.to(torch.mul(x, 0), 4))": "ZeroDivisionError",
    "return torch.remainder(torch.to(x, 4), torch.to(torch.mul(x, 0), 4))": "ZeroDivisionError",
    "return torch.add(x, torch.floordiv(1, torch.sub(torch.dim(x), 2)))": "ZeroDivisionError",
    "return torch.relu(unchecked_cast(Tensor, None))": "'self' must be Tensor",
    "return torch.add(x, uninitialized(Tensor))": "'other' must be Tensor",
    "return torch.cat([x, unchecked_cast(Tensor, None)])": "'tensors' must be List",
    'return torch.relu(unchecked_cast(Tensor, "a"))': "but found a string",
    "return torch.ones([1000000, 1000000, 1000000])": "out of memory",
}


@pytest.mark.parametrize("body", FAULTS)
def test_code_cannot_reach_outside_its_values(load, body):
    with pytest.raises(relight.Error, match=FAULTS[body]):
        load(forward(body))(X.copy())


def test_an_object_cannot_pose_as_one_of_another_class(load):
    wide = Module(forward("return x"), {"a": 1, "b": 2, "c": 3}, name="Wide")
    narrow = Module(forward("return x"), name="Narrow")
    methods = forward("return unchecked_cast(__torch__.Wide, self.narrow).c", "int")
    with pytest.raises(relight.Error, match="Narrow") as caught:
        load(Module(methods, {"wide": wide, "narrow": narrow}))(X)
    assert caught.value.status in (1, 3)


@pytest.mark.parametrize("name", ["prim.If", "prim.Constant", "prim.Return", "prim.GetAttr", "relight.iota"])
def test_code_cannot_call_what_is_internal(name):
    assert "archived code cannot call" in refusal(archive(forward(f"return ops.{name}(3)")))


def test_a_keyword_cannot_pose_as_a_dict():
    assert "no keywords" in refusal(archive(forward("return annotate(Any, key=1)", "Any")))


NESTED = """
    value = annotate(Any, None)
    for i in range(300000):
      value = annotate(Any, (value,))
    """
CYCLIC = """
    value = annotate(List[Any], [])
    _0 = torch.append(value, annotate(Any, value))
    """


@pytest.mark.parametrize("make", [NESTED, CYCLIC], ids=["nested", "cyclic"])
@pytest.mark.parametrize("use", ["value", "str(value)", "torch.relu(unchecked_cast(Tensor, value))"])
def test_values_that_a_call_nests_without_end_are_an_error(load, make, use):
    with pytest.raises(relight.Error, match=r"nesting|must be Tensor"):
        load(forward(f"{make}return {use}", "Any"))(X)


def test_loading_does_not_compute_over_a_vast_view(load):
    model = load("""
        def forward(self, x: Tensor, is_slow: bool) -> Tensor:
          if is_slow:
            x = torch.add(x, torch.sum(torch.expand(torch.ones([1]), [1000000000000000])))
          return x
        """)
    assert_close(model(X, False), X)


def test_loading_does_not_fold_a_string_that_doubles(load):
    doublings = "    text = torch.add(text, text)\n" * 60
    model = load(f'def forward(self, grows: bool) -> int:\n  text = "a"\n  if grows:\n{doublings}  return len(text)')
    assert model(False) == 1


def test_odd_bytes_in_a_bool_record_count_as_true(load):
    mask = np.array([0, 2, 255, 1], np.uint8).view(bool)
    model = load(Module(forward("return torch.masked_select(x, self.mask)"), {"mask": mask}))
    assert_close(model(X), X[:, 1:].ravel())
