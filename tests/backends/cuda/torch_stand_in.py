"""What Relight uses of a PyTorch with CUDA, on the simulator. Its copies wait on the current stream, as kernels do."""

import contextlib
import ctypes
import threading
import types
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
strided = object()
_CUDA = 2
_KINDS = "iuf"
_NAME = b"dltensor"
_current = threading.local()
_kept = []  # What pending copies and capsules point to.


class _Managed(ctypes.Structure):
    _fields_ = (
        *[("data", c_void_p), ("device_type", c_int32), ("gpu", c_int32), ("rank", c_int32)],
        *[("kind", c_uint8), ("bits", c_uint8), ("lanes", c_uint16), ("shape", POINTER(c_int64))],
        *[("strides", c_void_p), ("offset", c_uint64), ("context", c_void_p), ("deleter", c_void_p)],
    )


def call(name, *arguments, gpu=0):
    """Calls a function of the driver, and returns its status."""
    context = c_void_p()
    driver.cuDevicePrimaryCtxRetain(byref(context), gpu)
    driver.cuCtxPushCurrent_v2(context)
    status = getattr(driver, name)(*arguments)
    driver.cuCtxPopCurrent_v2(byref(context))
    return status


def new_stream(gpu=0):
    """A stream that does not wait for the default one."""
    handle = c_void_p()
    assert call("cuStreamCreate", byref(handle), 1, gpu=gpu) == 0
    return handle


@contextlib.contextmanager
def stream(handle):
    outer, _current.stream = _stream(), handle
    try:
        yield
    finally:
        _current.stream = outer


def _stream():
    return getattr(_current, "stream", c_void_p())


cuda = types.SimpleNamespace(current_stream=lambda _gpu: types.SimpleNamespace(cuda_stream=_stream().value or 0))


class Tensor:
    """A contiguous tensor on a GPU."""

    layout, is_cuda = strided, True
    requires_grad = is_nested = is_cpu = False

    def __init__(self, address, shape, dtype, gpu, owner=None):
        self.address, self.shape, self.dtype, self.gpu, self.owner = address, shape, np.dtype(dtype), gpu, owner

    def is_conj(self):
        return False

    is_neg = is_conj

    def __dlpack__(self, **_options):
        if self.gpu != 0:
            raise BufferError("the tensor is not on the current device")
        return to_dlpack(self)

    def _copy(self, name, to, source, array):
        _kept.append(array)
        assert call(name, c_void_p(to), c_void_p(source), c_size_t(array.nbytes), _stream(), gpu=self.gpu) == 0
        return array

    def write(self, array):
        array = np.array(array, self.dtype)
        self._copy("cuMemcpyHtoDAsync_v2", self.address, array.ctypes.data, array)
        return self

    def read_later(self):
        """An array that holds the elements once the current stream has come this far."""
        array = np.zeros(self.shape, self.dtype)
        return self._copy("cuMemcpyDtoHAsync_v2", array.ctypes.data, self.address, array)

    def read(self):
        array = self.read_later()
        assert call("cuStreamSynchronize", _stream(), gpu=self.gpu) == 0
        return array


def tensor(array, gpu=0):
    address = c_void_p()
    assert call("cuMemAlloc_v2", byref(address), c_size_t(array.nbytes), gpu=gpu) == 0
    return Tensor(address.value, array.shape, array.dtype, gpu).write(array)


def to_dlpack(source):
    shape = (c_int64 * len(source.shape))(*source.shape)
    kind, bits = _KINDS.index(source.dtype.kind), 8 * source.dtype.itemsize
    _kept.append(managed := _Managed(source.address, _CUDA, source.gpu, len(shape), kind, bits, 1, shape))
    make = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
    return make(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(managed), _NAME, None)


def from_dlpack(capsule):
    unpack = ctypes.PYFUNCTYPE(POINTER(_Managed), ctypes.py_object, ctypes.c_char_p)
    managed = unpack(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, _NAME).contents
    dtype = f"{_KINDS[managed.kind]}{managed.bits // 8}"
    return Tensor(managed.data + managed.offset, tuple(managed.shape[: managed.rank]), dtype, managed.gpu, capsule)
