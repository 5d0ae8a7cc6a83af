"""Arrays that, like CuPy's, mix with NumPy's only through an explicit copy."""

import operator
import sys
import types

import cupy
import numpy as np
import scipy.fft
import scipy.linalg
import scipy.special

from tests.cuda.stand_in import streams
from tests.cuda.stand_in.signatures import like, replace, standing_in_for, unimported

REAL = cupy.ndarray
MOST_BYTES = 2**34


@standing_in_for(cupy.cuda.MemoryPointer)
class Pointer:
    device_id = 0

    def __init__(self, array, offset=0):
        self._array, self._offset = array, offset

    @property
    def ptr(self):
        return self._array.ctypes.data + self._offset

    def __add__(self, offset):
        return Pointer(self._array, self._offset + offset)


def allocate(shape, dtype):
    """Aligned as the device's memory is, and full of NaN."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size > MOST_BYTES:
        raise cupy.cuda.memory.OutOfMemoryError(size, 0)
    raw = np.full(size + 256, 0xFF, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 256)


def inside(value):
    if isinstance(value, list | tuple):
        return type(value)(map(inside, value))
    if isinstance(value, np.ndarray):
        raise TypeError("a NumPy array was given where CuPy takes only its own")
    return value._values if isinstance(value, Array) else value


def outside(value):
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(outside, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype == object:
        raise ValueError("Unsupported dtype object")
    array = object.__new__(Array)
    array._values = np.asarray(value)
    return array


def on_device(function):
    return lambda *args, **kwargs: outside(function(*inside(args), **kwargs))


def on_host(function):
    def read(array, *args):
        streams.log.append("wait")
        return function(array._values, *args)

    return read


class Array:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, shape, dtype, memptr):
        self._values = np.ndarray(shape, dtype, memptr._array, memptr._offset)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        return outside(self._values[key if isinstance(key, np.ndarray) else inside(key)])

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self):
        return self

    def __format__(self, spec):
        return format(self.get(), spec)

    data = property(lambda self: Pointer(self._values))
    get = like(REAL.get, on_host(lambda values: values.copy()))
    item = like(REAL.item, on_host(np.ndarray.item))
    tolist = like(REAL.tolist, on_host(np.ndarray.tolist))
    __bool__, __float__ = on_host(bool), on_host(float)


PROPERTIES = "shape dtype size nbytes itemsize ndim strides flags T real imag"
METHODS = "reshape transpose swapaxes diagonal view copy astype ravel any all min max argmax sum"
OPERATORS = """
    add radd sub rsub mul rmul truediv rtruediv
    floordiv lshift mod matmul and or invert neg abs lt le gt ge eq ne
"""
FUNCTIONS = """
    arange argsort ascontiguousarray broadcast_to concatenate eye full stack take_along_axis where
    zeros zeros_like cumsum cumprod empty_like sort flatnonzero searchsorted
"""
UFUNCS = "exp fmin isfinite isnan log power"
LINALG = "cholesky det eig eigh eigvals eigvalsh inv norm qr slogdet solve svd"

for _name in PROPERTIES.split():
    assert hasattr(REAL, _name)
    setattr(Array, _name, property(on_device(operator.attrgetter(_name))))
for _name in METHODS.split():
    setattr(Array, _name, like(getattr(REAL, _name), on_device(getattr(np.ndarray, _name))))
for _name in [*OPERATORS.split(), "len", "setitem"]:
    setattr(Array, f"__{_name}__", on_device(getattr(np.ndarray, f"__{_name}__")))


def counterparts(module, names):
    return {name: on_device(getattr(module, name)) for name in names.split()}


def asarray(a, dtype=None, order=None, *, copy=None):
    values = a._values if isinstance(a, Array) else np.asarray(a, dtype)
    if isinstance(a, Array) and not copy and (order is None or values.flags.c_contiguous):
        return a
    streams.log.append("copy" if isinstance(a, Array) else "upload")
    placed = outside(values if values.dtype == object else allocate(values.shape, values.dtype))
    placed._values[...] = values
    return placed


def install(patch):
    patch.setattr(cupy, "ndarray", Array)
    for name, function in counterparts(np, UFUNCS).items():
        assert isinstance(getattr(cupy, name), cupy.ufunc)
        patch.setattr(cupy, name, function)
    assert isinstance(cupy.maximum, cupy.ufunc)
    at = like(cupy.ufunc.at, lambda _, *arguments: on_device(np.maximum.at)(*arguments))
    patch.setattr(cupy, "maximum", type("Maximum", (), {"at": at})())
    replace(patch, cupy, **counterparts(np, FUNCTIONS))
    replace(patch, cupy.linalg, **counterparts(np.linalg, LINALG))
    for module, names in [
        (scipy.linalg, "lu_factor solve_triangular"),
        (scipy.fft, "fft ifft rfft irfft fftn ifftn rfftn"),
    ]:
        part = unimported(name := f"cupyx.{module.__name__}")
        replace(patch, part, **counterparts(module, names))
        patch.setitem(sys.modules, name, part)
    special = types.SimpleNamespace(**counterparts(scipy.special, "gammainc i0 i0e i1 i1e"))
    patch.setitem(sys.modules, "cupyx.scipy.special", special)
    replace(patch, cupy.lib.stride_tricks, as_strided=on_device(np.lib.stride_tricks.as_strided))
    replace(
        patch,
        cupy,
        asarray=asarray,
        empty=lambda shape, dtype: outside(allocate(shape, dtype)),
        from_dlpack=lambda tensor: tensor.__dlpack__(),
    )
