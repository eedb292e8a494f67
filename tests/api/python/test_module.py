import copy

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import ACCUMULATOR, BIAS, CLASSIFIER, HOOKED, OVERLOADED, WEIGHT, assert_close, classify, floats

X = floats(2, 4)
ONES = np.ones(2, np.float32)


def test_lists_its_members(load):
    model = load(CLASSIFIER)
    assert model.keys() == ["head"]
    assert model.head.members() == {
        "weight": "parameter",
        "bias": "parameter",
        "training": "attribute",
        "forward": "method",
    }
    assert {"describe", "head", "label", "clone"} <= set(dir(model))
    assert "describe() -> Tuple[str, bool]" in repr(model)
    assert not hasattr(model, "tail")


def test_reads_attributes_and_calls_submodules(load):
    model = load(CLASSIFIER)
    assert (model.label, model["classes/ids"], model.describe()) == ("cats", [4, 5, 6], ("cats", True))
    assert_close(model.head.weight, WEIGHT)
    assert_close(model[0](X), X @ WEIGHT.T + BIAS)
    assert_close(model(X), classify(X))


def test_setting_an_attribute_changes_later_calls_of_this_model_alone(load):
    model = load(CLASSIFIER)
    other = model.clone()
    model(X)
    model.label = "dogs"
    model["classes/ids"] = [7]
    model.head.weight = -WEIGHT
    assert (model.describe()[0], model["classes/ids"]) == ("dogs", [7])
    assert_close(model(X), classify(-X))
    assert_close(other(X), classify(X))


def test_refuses_to_set_what_does_not_fit(load):
    model = load(CLASSIFIER)
    with pytest.raises(relight.Error, match="'label' must be str, not int"):
        model.label = 3
    with pytest.raises(relight.Error, match="no attribute 'lable'"):
        model.lable = "dogs"


def test_eval_switches_this_object_and_its_submodules(load):
    model = load(CLASSIFIER)
    other = model.clone()
    assert model.eval() is model
    assert (model.describe()[1], model.head.training, other.describe()[1]) == (False, False, True)


def test_state_persists_and_is_shared_between_methods(load):
    model = load(ACCUMULATOR)
    assert [model(ONES)[0] for _ in range(3)] == [1, 2, 3]
    assert (model.calls, model.total.tolist()) == (3, [3, 3])
    assert model.reset() is None
    assert model(ONES)[0] == 1


@pytest.mark.parametrize("duplicate", [relight.Module.clone, copy.deepcopy])
def test_a_clone_has_its_own_state(load, duplicate):
    model = load(ACCUMULATOR)
    model(ONES)
    stream = duplicate(model)
    assert [stream(ONES)[0], stream(ONES)[0], model(ONES)[0]] == [2, 3, 2]


def test_prepare_compiles_and_leaves_the_state():
    model = relight.load(archive(ACCUMULATOR))
    model.prepare(ONES)
    kernels = model.compile_statistics()["kernels"]
    assert (model.calls, model.total.tolist()) == (0, [0, 0])
    assert model(ONES).tolist() == [1, 1]
    assert model.compile_statistics()["kernels"] == kernels > 0


def test_calling_a_module_runs_its_hooks_and_forward_does_not(load):
    model = load(HOOKED)
    assert_close(model(X), 3 * (X + 1))
    assert_close(model.forward(X), 2 * X)
    assert model.calls == 1


def test_calling_a_submodule_runs_its_hooks(load):
    assert_close(load(Module("", {"inner": HOOKED})).inner(x=X), 3 * (X + 1))


def test_hooks_may_replace_several_arguments_and_the_type_of_the_result(load):
    model = load("""
        __forward_pre_hooks__ = ["swap", ]
        __forward_hooks__ = ["label", ]
        def forward(self, a: int, b: int=10) -> int:
          return torch.sub(a, b)
        def swap(self, input: Tuple[int, int]) -> Tuple[int, int]:
          return ((input)[1], (input)[0])
        def label(self, input: Tuple[int, int], output: int) -> Dict[str, int]:
          return {"difference": output}
        """)
    assert model(1) == {"difference": 9}


def test_refuses_hooks_that_do_not_fit(load):
    with pytest.raises(relight.Error, match="hooks do not fit"):
        load("""
            __forward_pre_hooks__ = ["spoil", ]
            def forward(self, a: int) -> int:
              return a
            def spoil(self, input: Tuple[int]) -> str:
              return "text"
            """)


def test_the_arguments_choose_among_overloads(load):
    model = load(OVERLOADED)
    model.prepare(X)
    assert_close(model(X), -X)
    assert (model("abc"), model.forward("abc", times=3), model.forward__1("a")) == (6, 9, 2)
    with pytest.raises(relight.Error, match=r"(?s)no overload.*forward__0.*forward__1"):
        model(1.5)


def test_a_module_without_forward_lists_its_methods(load):
    with pytest.raises(relight.Error, match=r"no method 'forward'; it has:\s+answer\(\) -> int"):
        load("def answer(self) -> int:\n  return 42")()
