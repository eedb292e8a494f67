"""What a call asks of the driver and the libraries, as the simulator counts it."""

import gc

import numpy as np
import pytest

import relight
from archives import Module, archive
from models import ACCUMULATOR, CLASSIFIER, assert_close, classify, floats

COPIES = ["uploaded", "downloaded"]
NETWORK = Module(
    """
    def forward(self, x: Tensor) -> Tensor:
      y = torch.relu(torch.conv2d(x, self.filters, self.bias, [1, 1], [1, 1]))
      y = torch.relu(torch.add(torch.conv2d(y, self.filters, self.bias, [1, 1], [1, 1]), y))
      return torch.relu(torch.linear(torch.mean(y, [2, 3]), self.weight, self.bias))
    """,
    {"filters": floats(8, 8, 3, 3) / 8, "weight": floats(8, 8), "bias": floats(8)},
)


def on_gpu(array, device="cuda"):
    return relight.Tensor(array).to(device)


def warm(module, x, **options):
    model = relight.load(archive(module), device="cuda", **options)
    for _ in range(4):
        model(x)
    return model


def test_a_warm_call_is_one_graph_and_no_copy(calls_of):
    x = on_gpu(floats(6, 8, 5, 5))
    model = warm(NETWORK, x)
    names = ["cuGraphLaunch", "launches", "cuStreamBeginCapture_v2", "copied", *COPIES]
    assert calls_of(lambda: model(x), *names) == [1, 0, 0, 0, 0, 0]
    expected = relight.load(archive(NETWORK))(floats(6, 8, 5, 5))
    np.testing.assert_allclose(np.from_dlpack(model(x).to("cpu")), expected, rtol=1e-4, atol=1e-4)


def test_a_new_shape_uploads_no_matrix_and_loads_no_code(calls_of):
    model = warm(NETWORK, on_gpu(floats(6, 8, 5, 5)))
    x = on_gpu(floats(7, 8, 6, 5))
    modules, uploaded = calls_of(lambda: model(x), "cuModuleLoadData", "uploaded")
    assert modules == 0
    assert uploaded < NETWORK.attributes["weight"].nbytes  # What capture computes from a bias belongs to the plan.


@pytest.mark.usefixtures("calls_of")
def test_new_shapes_share_one_capture():
    model, reference = relight.load(archive(NETWORK), device="cuda"), relight.load(archive(NETWORK), opt_level=0)
    for shape in [(6, 8, 5, 5), (7, 8, 6, 5), (9, 8, 3, 11), (5, 8, 8, 8)]:
        x = floats(*shape)
        np.testing.assert_allclose(np.from_dlpack(model(on_gpu(x)).to("cpu")), reference(x), rtol=1e-4, atol=1e-4)
    figures = model.compile_statistics()
    assert (figures["captures"], figures["plans"]) == (1, 4)


def test_the_tables_of_a_resizing_are_uploaded_once_for_each_shape(calls_of):
    resize = "def forward(self, x: Tensor) -> Tensor:\n  return torch.upsample_bilinear2d(x, None, False, [1.5, 2.])"
    x = on_gpu(floats(2, 3, 6, 5))
    model = warm(resize, x)
    assert calls_of(lambda: model(x), *COPIES) == [0, 0]
    other = floats(2, 3, 9, 7)
    assert_close(np.from_dlpack(model(on_gpu(other)).to("cpu")), relight.load(archive(resize), opt_level=0)(other))
    assert model.compile_statistics()["captures"] == 1


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize(("module", "shape"), [(ACCUMULATOR, (2,)), (CLASSIFIER, (2, 4))])
def test_state_and_weights_stay_on_the_gpu(calls_of, module, shape, level):
    x = on_gpu(floats(*shape))
    model = warm(module, x, opt_level=level)
    assert calls_of(lambda: model(x), *COPIES) == [0, 0]


def test_a_model_gives_its_memory_back(calls_of):
    def use():
        warm(NETWORK, floats(6, 8, 5, 5))
        gc.collect()

    use()
    assert calls_of(use, "bytes") == [0]


@pytest.mark.usefixtures("calls_of")
def test_the_second_gpu():
    model = relight.load(archive(CLASSIFIER), device="cuda:1")
    result = model(on_gpu(floats(2, 4), "cuda:1"))
    assert result.device == "cuda:1"
    assert_close(np.from_dlpack(result.to("cpu")), classify(floats(2, 4)))
    with pytest.raises(relight.Error, match="on cuda:0, but the model was loaded for cuda:1"):
        model(on_gpu(floats(2, 4)))
