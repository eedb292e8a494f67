"""Arguments that offer only DLPack, and the ways to read a `relight.Tensor`."""

import ctypes

import numpy as np
import pytest

import relight
from archives import archive
from models import floats

INCREMENT = "def forward(self, x: Tensor) -> Tensor:\n  return torch.add_(x, 1)"


class Producer:
    """Offers an array through DLPack and in no other way."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def unaligned(array):
    return np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)


def as_bfloat16(array):
    return relight.load(archive("def forward(self, x: Tensor) -> Tensor:\n  return torch.to(x, 15)"), opt_level=0)(
        array
    )


@pytest.mark.parametrize("view", [lambda x: x[::-1], lambda x: x[1::2, ::-3].T, lambda x: x[:0, ::-1], unaligned])
def test_a_producer_may_have_any_layout_and_sees_writes(load, view):
    x = view(floats(5, 7))
    want = x + 1
    np.testing.assert_array_equal(load(INCREMENT)(Producer(x)), want, strict=True)
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize("step", [1, -1])
def test_a_read_only_producer_is_never_written(load, step):
    x = np.arange(3)[::step]
    x.flags.writeable = False
    assert load(INCREMENT)(Producer(x)).tolist() == [1, 2, 3][::step]
    assert x.tolist() == [0, 1, 2][::step]


@pytest.mark.parametrize("copy", [None, False, True])
def test_a_tensor_is_copied_only_on_request(copy):
    x = floats(3, 4).T
    for read in np.from_dlpack, np.asarray:
        result = read(relight.Tensor(x), copy=copy)
        np.testing.assert_array_equal(result, x, strict=True)
        assert np.shares_memory(result, x) == (not copy)


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_a_capsule_says_whether_it_is_a_copy(copy, flags):
    capsule = relight.Tensor(floats(3)).__dlpack__(max_version=(1, 0), copy=copy, dl_device=(1, 0), stream=None)
    signature = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p)
    assert signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")[3] == flags


def test_dlpack_has_an_old_form_and_no_other_device():
    tensor = relight.Tensor(floats(3))
    assert '"dltensor"' in repr(tensor.__dlpack__())
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0))


def test_an_array_may_have_another_type():
    x = floats(3)
    np.testing.assert_array_equal(np.asarray(relight.Tensor(x), "f8"), x.astype("f8"), strict=True)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(relight.Tensor(x), "f8", copy=False)


def test_bfloat16_becomes_float32():
    x = np.float32([1.5, -2, 2.0**100])
    np.testing.assert_array_equal(np.asarray(as_bfloat16(x)), x, strict=True)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(as_bfloat16(x), copy=False)
