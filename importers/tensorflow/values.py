"""Dtypes, shapes and tensors, from their protos."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from tensorboard.compat.proto import types_pb2

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import Array, DType, as_dtype
from samediff.importers.allowance import MOST_FILLED_BYTES, Allowance, is_storable

_REFERENCE = 100  # What TF1 adds to a dtype's number for a variable of that dtype.

# By TensorFlow's name: ours, and the field in which a tensor lists its elements.
_DTYPES = {
    "DT_BOOL": ("bool", "bool_val"),
    "DT_HALF": ("float16", "half_val"),
    "DT_BFLOAT16": ("bfloat16", "half_val"),
    "DT_FLOAT": ("float32", "float_val"),
    "DT_DOUBLE": ("float64", "double_val"),
    "DT_INT8": ("int8", "int_val"),
    "DT_INT16": ("int16", "int_val"),
    "DT_INT32": ("int32", "int_val"),
    "DT_INT64": ("int64", "int64_val"),
    "DT_UINT8": ("uint8", "int_val"),
    "DT_UINT16": ("uint16", "int_val"),
    "DT_UINT32": ("uint32", "uint32_val"),
    "DT_UINT64": ("uint64", "uint64_val"),
}


def dtype_name(number: int) -> str:
    """TensorFlow's own, such as "DT_FLOAT"."""
    plain = number - _REFERENCE if number > _REFERENCE else number
    return str(types_pb2.DataType.Name(plain) if plain in types_pb2.DataType.values() else number)


def read_dtype(number: int) -> DType:
    name = dtype_name(number)
    if name not in _DTYPES:
        raise UnsupportedOpError(f"the dtype {name.removeprefix('DT_').lower()}")
    return as_dtype(_DTYPES[name][0])


def read_shape(shape: Any) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(d.size if d.size >= 0 else None for d in shape.dim)


def read_fixed_shape(shape: Any) -> tuple[int, ...]:
    sizes = tuple(dim.size for dim in shape.dim)
    if shape.unknown_rank or not is_storable(sizes):
        raise ModelFormatError(f"expected the shape of a stored tensor, got {read_shape(shape)}")
    return sizes


class Tensors:
    """Reads the tensors of one model, which may give a value once for all elements."""

    def __init__(self) -> None:
        self._filled = Allowance(
            MOST_FILLED_BYTES, "expected constants that repeat values to fill 1 GiB at most"
        )

    def read(self, tensor: Any) -> Array:
        dtype, shape = read_dtype(tensor.dtype), read_fixed_shape(tensor.tensor_shape)
        count = math.prod(shape)
        if content := tensor.tensor_content:
            if len(content) != count * dtype.itemsize:
                raise ModelFormatError(
                    f"expected a {dtype} tensor of shape {shape}, got {len(content)} bytes"
                )
            return np.frombuffer(content, dtype).reshape(shape)
        field = _DTYPES[dtype_name(tensor.dtype)][1]
        listed = getattr(tensor, field)
        if len(listed) > max(count, 1):
            raise ModelFormatError(f"expected {count} values for shape {shape}, got {len(listed)}")
        self._filled.spend((count - len(listed)) * dtype.itemsize)
        values = np.array(listed or [0], np.uint64 if field == "uint64_val" else None)
        is_bits = field == "half_val"
        values = values.astype(np.uint16).view(dtype) if is_bits else values.astype(dtype)
        # The last value stands for all that follow it.
        whole = np.full(count, values[-1], dtype)
        whole[: len(values)] = values[:count]
        return whole.reshape(shape)
