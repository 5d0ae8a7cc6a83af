"""The value of a newly declared variable."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, DTypeError, ShapeError
from samediff.graph import arrays
from samediff.graph.dtypes import FLOATS, Array, DType
from samediff.graph.variable import SDVariable
from samediff.training.initializers import Initializer, Shape, initializer


def fixed_shape(shape: Any) -> Shape:
    sizes = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    if not all(isinstance(size, int | np.integer) and size >= 0 for size in sizes):
        raise ShapeError(f"expected a shape of sizes that are known and not negative, got {shape}")
    return tuple(map(int, sizes))


def initial_value(
    value: Any,
    shape: Shape | None,
    dtype: DType | None,
    init: str | Initializer | None,
    default_float: DType,
    rng: Callable[[], np.random.Generator],
) -> Array:
    if value is not None and init is not None:
        raise ArgumentError("expected a value or init, not both")
    if value is None:
        if shape is None:
            raise ArgumentError("expected a value, or a shape to initialise")
        dtype = default_float if dtype is None else dtype
        value = initializer(init, shape)(shape, rng())
    elif dtype is None:
        dtype = default_float if arrays.is_plain_python(value) else arrays.as_array(value).dtype
    FLOATS.require(dtype, "values to train")
    array = arrays.convert(value, dtype)
    if shape is not None and array.ndim and array.shape != shape:
        raise ShapeError(f"expected a value of shape {shape}, got {array.shape}")
    return array if shape is None else np.broadcast_to(array, shape)


def require_reusable(variable: SDVariable, shape: Shape | None, dtype: DType | None) -> None:
    if variable.stored is None:
        raise ArgumentError(f"expected a variable to reuse, got {variable!r}")
    if shape not in (None, variable.shape):
        raise ShapeError(
            f"expected the shape {variable.shape} that it was declared with, got {shape}"
        )
    if dtype is not None and dtype != variable.dtype:
        raise DTypeError(
            f"expected the dtype {variable.dtype} that it was declared with, got {dtype}"
        )
