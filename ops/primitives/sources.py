"""Primitives that have no inputs."""

from typing import Any

import numpy as np

from samediff.graph.dtypes import INT64, DType
from samediff.graph.op import primitive
from samediff.graph.sizes import Shape, Size
from samediff.graph.types import TensorType


@primitive()
def sizes(value: Size | Shape) -> TensorType:
    """A size, or a vector of sizes, as a tensor."""
    known = np.array(value, dtype=object)
    return TensorType(INT64, known.shape, known)


@sizes.computes
def _sizes(xp: Any, *, value: int | tuple[int, ...]) -> Any:
    return xp.asarray(value, INT64)


@primitive()
def iota(length: Size, dtype: DType = INT64) -> TensorType:
    """The integers from 0 up to `length`."""
    type = TensorType(dtype, (length,))
    return type.knowing(range(length)) if isinstance(length, int) and type.could_be_known else type


@iota.computes
def _iota(xp: Any, *, length: int, dtype: DType) -> Any:
    return xp.arange(length, dtype=dtype)


@primitive()
def structural_zero(dtype: DType) -> TensorType:
    """The gradient where there is no dependence. Unlike 0, plans may drop it and all it seeds."""
    return TensorType(dtype, ())


@structural_zero.computes
def _structural_zero(xp: Any, *, dtype: DType) -> Any:
    return xp.zeros((), dtype)
