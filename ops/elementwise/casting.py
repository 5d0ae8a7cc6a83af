"""Changing the dtype."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import DTypeLike

from samediff.graph.dtypes import FLOATS, INT32, INT64, INTEGERS, Array, DType, as_dtype, widened
from samediff.graph.op import Gradients, formula, scalar
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.logic import where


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
    if x.dtype != widened(x.dtype):
        x = convert(x, widened(x.dtype))
    if x.dtype in FLOATS and target in INTEGERS:
        limits = np.iinfo(target)
        inside = convert(where(x == x, x, 0), target)  # noqa: PLR0124 - false for NaN
        return where(x >= limits.max, limits.max, where(x <= limits.min, limits.min, inside))
    return convert(x if x.dtype in FLOATS else convert(x, widened(target)), target)


@convert.do_diff
@cast.do_diff
def _cast_diff(grad: SDVariable) -> Gradients:
    return (grad,)
