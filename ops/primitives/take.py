"""The primitives that read and add at indices, which callers have brought into range."""

from typing import Any

import numpy as np

from samediff.graph.dtypes import Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Indices, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.views import with_size


@primitive(only_moves_data=True)
def take(x: Operand, indices: Indices, axis: int) -> TensorType:
    """The slices at a vector of indices along an axis."""
    shape = with_size(x.sizes, axis, *indices.sizes)
    known, positions = x.type.known, indices.type.known
    if known is None or positions is None or not all(isinstance(i, int) for i in positions):
        return TensorType(x.dtype, shape)
    return TensorType(x.dtype, shape, np.take(known, positions.astype(int), axis))


@take.computes
def _take(xp: Any, x: Array, indices: Array, *, axis: int) -> Any:
    return xp.take(x, indices, axis)


@take.do_diff
def _take_diff(x: SDVariable, indices: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return untake(grad, indices, axis, x.sizes[axis]), None


@primitive()
def untake(x: Operand, indices: Indices, axis: int, length: Size) -> TensorType:
    """Zeros with `length` along the axis, to which slice i of `x` is added at ``indices[i]``."""
    return TensorType(x.dtype, with_size(x.sizes, axis, length))


@untake.computes
def _untake(xp: Any, x: Array, indices: Array, *, axis: int, length: int) -> Any:
    result = xp.zeros(with_size(x.shape, axis, length), x.dtype)
    xp.add.at(result, (*[slice(None)] * axis, indices), x)
    return result


@untake.do_diff
def _untake_diff(indices: SDVariable, axis: int, grad: SDVariable) -> Gradients:
    return take(grad, indices, axis), None
