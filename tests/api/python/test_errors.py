import pickle

import pytest

import relight
from archives import Pickler
from models import CLASSIFIER, WITH_UNKNOWN_OPERATORS, assert_close, classify, floats

X = floats(2, 4)


def error_of(function, *args):
    with pytest.raises(relight.Error) as caught:
        function(*args)
    return caught.value


def test_a_wrong_shape_names_the_operator_the_line_and_the_values(load):
    model = load(CLASSIFIER)
    error = error_of(model, floats(8, 5))
    assert error.status == 1
    assert str(error).startswith("aten::linear: the input has 5 features, but the weight expects 4")
    for part in ("torch.linear(input, self.weight, self.bias)", "^^^", "Float(8, 5)", "from self.head.weight"):
        assert part in str(error)
    assert_close(model(X), classify(X))


def test_frames_are_the_chain_of_calls(load):
    inner, outer = error_of(load(CLASSIFIER), floats(8, 5)).frames
    assert (inner.function, inner.module, outer.function) == ("Linear.forward", "self.head", "Classifier.forward")
    assert "torch.linear" in CLASSIFIER.source().splitlines()[inner.line - 1]


def test_debug_records_point_at_the_authors_line(load):
    source = ("def forward(self, x):\n    return self.head(x)\n", "model.py", 40)
    records = Pickler().dumps(((0, (source, 33, 45)),))
    error = error_of(load(CLASSIFIER, members={"code/__torch__.py.debug_pkl": records}), floats(8, 5))
    assert error.frames[0][:2] == ("model.py", 41)
    assert "return self.head(x)" in str(error)


def test_what_a_model_raises_passes_through(load):
    model = load("""
        def forward(self, rate: int) -> int:
          if torch.ne(rate, 16000):
            ops.prim.RaiseException(torch.format("no rate {}", rate), "builtins.ValueError")
          else:
            pass
          return rate
        """)
    assert model(16000) == 16000
    assert "no rate 8" in str(error_of(model, 8)).splitlines()[0]


def test_an_unknown_operator_raises_only_if_reached(load):
    model = load(WITH_UNKNOWN_OPERATORS)
    assert_close(model(X), -X)
    error = error_of(model, X, True)
    assert error.status == 4
    assert "acme::warp" in str(error)


def test_an_error_survives_the_trip_between_processes(load):
    error = error_of(load(WITH_UNKNOWN_OPERATORS), X, True)
    restored = pickle.loads(pickle.dumps(error))
    assert (str(restored), restored.status, restored.frames) == (str(error), 4, error.frames)
