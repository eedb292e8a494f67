"""The rarer forms in which the releases of PyTorch since 1.3 have printed code."""

import math
import pickle

import numpy as np
import pytest

import relight
from archives import Module, Pickler, archive, named, saved
from models import assert_close, floats

X = floats(2, 3)


def returning(expression, result="Any"):
    return f"def forward(self, x: Tensor) -> {result}:\n  return {expression}"


def with_classes(module, classes, **options):
    return archive(module, members={"code/__torch__.py": module.source() + classes}, **options)


@pytest.mark.parametrize(("begin", "end"), [(1, 3), (0, 1), (0, 4), (2, 2), (3, 1), (-2, 9)])
def test_a_tuple_is_sliced(load, begin, end):
    assert load(returning(f'((1, 2.5, "a", None))[{begin}:{end}]'))(X) == (1, 2.5, "a", None)[begin:end]


def test_a_slice_keeps_the_types_of_its_items(load):
    model = load("""
        def forward(self, x: Tensor) -> Tensor:
          result = (3, torch.neg(x), x)
          first, second, = (result)[1:3]
          return torch.sub(first, second)
        """)
    assert_close(model(X), -2 * X)


def test_the_results_of_an_unknown_operator_are_sliced(load):
    model = load(returning("(ops.acme.three(x))[1:3]", "Tuple[Tensor, Tensor]"))
    with pytest.raises(relight.Error, match="acme::three"):
        model(X)


@pytest.mark.parametrize("expression", ["x[0:1]", "((1, 2))[0:torch.dim(x)]"])
def test_no_other_slice_is_taken_for_one(expression):
    with pytest.raises(relight.Error, match="slices only tuples"):
        relight.load(archive(returning(expression)))


def test_the_empty_tuple_has_an_old_spelling(load):
    assert load(returning("(1, ())", "Tuple[int, Tuple[]]"))(X) == (1, ())


def test_complex_numbers_may_be_infinite_or_nan(load):
    first, second, third = load(returning("(0.+infj, inf-infj, 1.-nanj)"))(X)
    assert (first, second, third.real) == (complex(0, math.inf), complex(math.inf, -math.inf), 1)
    assert math.isnan(third.imag)


def test_a_default_may_be_a_negative_nan(load):
    assert math.isnan(load("def forward(self, a: float=-nan) -> float:\n  return a")())


def test_bytes_outside_ascii_had_negative_digits(load):
    assert load(returning(r'"caf\0)+\/.)\000"'))(X) == "café\0"


@pytest.mark.parametrize("name", ["inf", "nan", "infj", "pass", "with"])
def test_a_field_may_have_the_name_of_a_literal_or_keyword(name):
    code = f"""
class Kind(Enum):
  {name} = 1
class Net(Module):
  {name} : float
  def forward(self) -> Tuple[float, str]:
    return (self.{name}, (__torch__.Kind.{name}).name)
"""
    assert relight.load(archive(Module("", {name: 1e9}), members={"code/__torch__.py": code}))() == (1e9, name)


UNDECLARED = """
class Inner:
  def __init__(self: __torch__.Inner, n: int) -> None:
    self.n = n
    return None
class Box:
  def scaled(self: __torch__.Box) -> Tensor:
    return torch.mul(self.x, self.inner.n)
  def __init__(self: __torch__.Box, x: Tensor) -> None:
    self.x = x
    _0 = __torch__.Inner.__new__(__torch__.Inner)
    _0.n = 4
    self.inner = _0
    return None
"""
USER_OF_BOX = Module("""
    def forward(self, x: Tensor) -> Tensor:
      box = __torch__.Box.__new__(__torch__.Box)
      _0 = (box).__init__(x, )
      return (box).scaled()
    """)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_attributes_that_no_line_declares_are_those_of_the_constructor(level):
    model = relight.load(with_classes(USER_OF_BOX, UNDECLARED, version=1), opt_level=level)
    assert_close(model(X), 4 * X)
    assert_close(pickle.loads(pickle.dumps(model))(X), 4 * X)


@pytest.mark.parametrize("value", ["self", "[self]"])
def test_a_constructor_cannot_make_its_class_contain_itself(value):
    with pytest.raises(relight.Error, match="contains itself"):
        relight.load(with_classes(USER_OF_BOX, UNDECLARED.replace("self.x = x", f"self.x = {value}")))


OLD_QUANTIZED = """op_version_set = 1
class Conv2d(Module):
  __parameters__ = []
  _packed_params : Tensor
  def __setstate__(self: __torch__.torch.nn.quantized.conv.Conv2d, state: Tensor) -> None:
    weight = torch.quantize_per_tensor(state, 1., 0, 12)
    self._packed_params = ops.quantized.conv_prepack(weight, None, [1, 1], [0, 0], [1, 1], 1)
    return None
  def forward(self: __torch__.torch.nn.quantized.conv.Conv2d, x: Tensor) -> Tuple[Tensor, Tensor]:
    _0 = torch.quantize_per_tensor(x, 1., 0, 13)
    _1 = ops.quantized.conv2d(_0, self._packed_params, [1, 1], [0, 0], [1, 1], 1, 1., 0)
    weight, bias = ops.quantized.conv_unpack(self._packed_params)
    return (torch.dequantize(_1), torch.dequantize(weight))
"""


@pytest.mark.parametrize("level", [0, 1, 2])
def test_packed_weights_were_declared_as_tensors(level):
    weight, x = np.full((1, 1, 1, 1), 3, "f4"), np.arange(4, dtype="f4").reshape(1, 1, 2, 2)
    pickler = Pickler()
    layer = named("__torch__.torch.nn.quantized.conv", "Conv2d") + pickle.EMPTY_TUPLE + pickle.NEWOBJ
    layer += pickler.encode(weight) + pickle.BUILD
    members = {"code/__torch__/torch/nn/quantized/conv.py": OLD_QUANTIZED, "constants.pkl": pickler.dumps(())}
    contents = saved(layer, version=1, members=members | {"data/0": weight.tobytes()})
    result, unpacked = relight.load(contents, opt_level=level)(x)
    assert_close(result, 3 * x)
    assert_close(unpacked, weight)


def test_adaptive_pooling_had_an_operator_for_its_sizes(load):
    model = load(returning("torch.adaptive_avg_pool2d(x, torch.list_with_default([1, 1], torch.size(x)))"), version=1)
    assert_close(model(X[None]), X.mean().reshape(1, 1, 1))


def test_an_argument_may_be_a_remote_reference_that_is_not_given(load):
    assert load("def forward(self, remote: Optional[RRef[Tensor]]=None) -> int:\n  return 1")() == 1


def test_a_deferred_call_is_refused_by_name():
    with pytest.raises(relight.Error, match="_awaitable"):
        relight.load(archive(returning("awaitable(__awaitable_function)")))
