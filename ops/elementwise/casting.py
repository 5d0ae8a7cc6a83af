"""Changing the dtype."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import DTypeError
from samediff.graph.dtypes import (
    BOOL,
    FLOATS,
    INT32,
    INT64,
    Array,
    DType,
    as_dtype,
    is_integer,
    is_narrow,
    limits,
    unpacked,
    widened,
)
from samediff.graph.op import Gradients, formula, primitive, scalar
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import no_gradient


@scalar(keeps_dtype=False, only_moves_data=True)
def convert(x: Operand, dtype: DType) -> TensorType:
    """The machine's own conversion, which is undefined for a float that the integer cannot hold."""
    keeps_sizes = dtype == INT64 or (dtype == INT32 and not _overflows_int32(x))
    return attrs.evolve(x.type, dtype=dtype, known=x.type.known if keeps_sizes else None)


def _overflows_int32(x: SDVariable) -> bool:
    """Whether an element is known to. A plan holds only for the sizes that give its answer."""
    at_most, known = x.graph.facts.at_most, x.type.known
    elements = () if known is None or x.dtype == INT32 else known.flat
    return any(at_most(-(2**31), n) is False or at_most(n, 2**31 - 1) is False for n in elements)


@convert.computes
def _convert(xp: Any, x: Array, *, dtype: DType) -> Array:
    return x.astype(dtype)


@formula(onnx_name="Cast", tensorflow_name="Cast", keeps_dtype=False, only_moves_data=True)
def cast(x: Operand, dtype: DTypeLike, *, name: Name = None) -> SDVariable:
    """Convert to a dtype. A float becomes an integer by truncation; it saturates, and NaN gives 0.

    >>> SameDiff().cast([-1.5, 2.7, 1e9], "int8").eval().tolist()
    [-1, 2, 127]
    """
    target = as_dtype(dtype)
    if x.dtype == target:
        return x
    if x.dtype != (source := widened(unpacked(x.dtype))):
        x = convert(x, source)
    ordinary = widened(unpacked(target))
    if source in FLOATS and is_integer(target):
        low, high = limits(target).min, limits(target).max
        inside = convert(where(x == x, x, 0), ordinary)  # noqa: PLR0124 - false for NaN
        x = where(x >= high, high, where(x <= low, low, inside))
    elif source not in FLOATS:
        x = convert(x, ordinary)
    return x if x.dtype == target else convert(x, target)


@convert.do_diff
@cast.do_diff
def _cast_diff(grad: SDVariable) -> Gradients:
    return (grad,)


@primitive(keeps_dtype=False, only_moves_data=True)
def reinterpret(x: Operand, dtype: DType) -> TensorType:
    """The same bits as another dtype of the same width. As a bool, any bit that is set is true."""
    if _width(x.dtype) != _width(dtype):
        raise DTypeError(f"expected a dtype of {_width(x.dtype)} bits, got {dtype}")
    return TensorType(dtype, x.type.shape)


def _width(dtype: DType) -> int:
    return int(limits(dtype).bits) if is_narrow(dtype) else 8 * dtype.itemsize


@reinterpret.computes
def _reinterpret(xp: Any, x: Array, *, dtype: DType) -> Any:
    return x.view(np.uint8) != 0 if dtype == BOOL else x.copy().view(dtype)


reinterpret.do_diff(no_gradient)
