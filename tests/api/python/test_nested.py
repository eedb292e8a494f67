"""An encoder that goes through nested tensors, and nested tensors as arguments and results without PyTorch."""

import io

import numpy as np
import pytest

import relight
from archives import Module, archive
from commands import command, use
from exported import Exported
from models import ENCODER, assert_close, floats, padded_batch

BATCHES = [([3, 9, 1], 9), ([5, 0, 2, 4], 7), ([6, 6], 6), ([0, 0], 3)]


def expected_for(x, padding):
    return relight.load(archive(ENCODER), opt_level=0).masked(x, padding)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_the_padding_changes_nothing(level):
    model, file = relight.load(archive(ENCODER), opt_level=level), io.BytesIO()
    model.save(file)
    for lengths, steps in BATCHES:
        x, padding = padded_batch(lengths, steps)
        expected = expected_for(x, padding)
        x[padding] = np.nan
        assert_close(model(x, padding), expected)
        assert_close(relight.load(file.getvalue())(x, padding), expected)


def test_only_tokens_are_computed_and_one_capture_serves_all_lengths():
    model = relight.load(archive(ENCODER))
    with relight.profile() as profile:
        model(*padded_batch([3, 9, 5], 9))
    names = [row["name"] for row in profile.summary()["kernels"]]
    assert any("ragged_attention" in name for name in names)
    before = model.compile_statistics()
    for count in range(2, 30):
        model(*padded_batch([1 + (7 * i) % (count + 2) for i in range(count)], count + 2))
    assert (model.compile_statistics()["captures"], model.compile_statistics()["kernels"]) == (
        before["captures"],
        before["kernels"],
    )


@pytest.mark.parametrize("level", [0, 2])
def test_it_has_the_gradient_of_the_masked_layer(level):
    model = relight.load(archive(ENCODER), opt_level=level)
    for lengths in [[3, 9, 1], [4, 4, 4], [9, 9]]:
        batch = padded_batch(lengths, 9)
        for got, want in zip(model.value_and_grad(*batch), model.masked.value_and_grad(*batch), strict=True):
            assert_close(got, want)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_its_products_may_be_narrow(precision):
    batch = padded_batch([3, 9, 1], 9)
    error = np.abs(relight.load(archive(ENCODER), precision=precision)(*batch) - expected_for(*batch)).max()
    assert 1e-4 < error < 0.1


@pytest.mark.usefixtures("scratch_folder")
def test_it_is_verified_and_exported():
    use(ENCODER)
    x, padding = padded_batch([3, 9, 1], 9)
    np.save("x.npy", x)
    np.save("padding.npy", padding)
    command("verify model.pt -i x.npy -i padding.npy")
    command("compile model.pt -i x.npy -i padding.npy --emit so -o net")
    with Exported("net") as net:
        for lengths in [[3, 9, 1], [0, 2, 8]]:
            batch = padded_batch(lengths, 9)
            assert_close(net(*batch)[0], expected_for(*batch))


DOUBLE = Module("def forward(self, x: Tensor) -> Tensor:\n    return torch.mul(x, 2)")


def test_parts_stand_for_nested_tensors():
    model, values = relight.load(archive(DOUBLE)), floats(5, 2)
    jagged = model(relight.Parts("jagged", (2, -1, 2), (values, np.array([0, 2, 5]))))
    assert (jagged.layout, jagged.shape, jagged.tensors[1].tolist()) == ("jagged", (2, -1, 2), [0, 2, 5])
    assert_close(jagged.tensors[0], 2 * values)

    places = np.array([[2, 2], [2, 3]]), np.array([[2, 1], [3, 1]]), np.array([0, 4])
    strided = model(relight.Parts("nested", (2, 2, -1), (values.ravel(), *places)))
    assert (strided.layout, strided.shape) == ("nested", (2, 2, -1))
    for got, want in zip(strided.tensors, (2 * values.ravel(), *places), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("offsets", [[0, 6, 5], [0, 2, 9], [-1, 2, 5], []])
def test_offsets_are_checked(offsets):
    with pytest.raises(relight.Error, match="offsets"):
        relight.load(archive(DOUBLE))(relight.Parts("jagged", (2, -1, 2), (floats(5, 2), np.array(offsets, np.int64))))
