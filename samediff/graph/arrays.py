"""Turning what users pass into arrays, without changing its meaning."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import FLOATS, INT64, Array, DType, as_dtype, is_narrow_float, unpacked
from samediff.graph.sizes import Shape

_DLPACK_CUDA = (2, 13)  # Device memory and managed memory.


def names_no_dtype(value: object) -> bool:
    """Whether the value is a number or a list, which adapts to the operands that it meets."""
    # NumPy scalars count, so that `x / np.sqrt(2)` works on float32.
    return isinstance(value, (int, float, np.generic, list, tuple, range))


def is_plain_python(value: object) -> bool:
    """As `names_no_dtype`, without NumPy's scalars, which keep their dtype on their own."""
    return names_no_dtype(value) and not isinstance(value, np.generic)


def has_shape(array: Array, declared: Shape | None) -> bool:
    """An open size may be anything, as may the rank of a shape that is None."""
    return declared is None or (
        array.ndim == len(declared)
        and all(m == n for m, n in zip(declared, array.shape, strict=True) if isinstance(m, int))
    )


def is_cupy(value: object) -> bool:
    """Without importing CuPy, which whoever made such an array has done."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_on_gpu(value: Any) -> bool:
    """Whether it is an array of any library in CUDA's memory."""
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


def on_host(value: Any) -> Any:
    """A copy of a CuPy array, and anything else as it is."""
    return value.get() if is_cupy(value) else value


def as_array(value: Any) -> Array:
    try:
        array = np.asarray(on_host(value))
    except ValueError as error:
        raise ShapeError(f"expected a rectangular array: {error}") from None
    if array.dtype.kind in "OSU":
        raise DTypeError(f"expected numbers, got a {type(value).__name__} of {array.dtype}")
    return array.astype(as_dtype(array.dtype), copy=False)


def with_default_dtype(value: Any, default_float: DType) -> Array:
    """An array keeps its dtype; Python's floats become `default_float`."""
    array = as_array(value)
    adapts = is_plain_python(value) and array.dtype in FLOATS
    return convert(array, default_float) if adapts else array


def as_indices(value: Any) -> Array:
    """As `as_array`, except that an empty list holds integers."""
    array = as_array(value)
    return array.astype(INT64) if array.size == 0 and names_no_dtype(value) else array


def convert(value: Any, dtype: DType) -> Array:
    """The value as a C-contiguous array of `dtype`. Floats may round; nothing else may change."""
    return as_dense(as_array(value), dtype)


def as_dense(array: Array, dtype: DType) -> Array:
    """As `convert`, for a NumPy or a CuPy array, which stays where it is."""
    if array.dtype != dtype:  # Not all pairs of narrow dtypes convert directly.
        array = array.astype(unpacked(array.dtype), copy=False)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, order="C", copy=False)
    may_round = dtype in FLOATS or is_narrow_float(dtype)
    if not may_round and array.dtype != dtype and (changed := converted != array).any():
        raise DTypeError(f"expected values that {dtype} can hold, got {array[changed][0]}")
    return converted
