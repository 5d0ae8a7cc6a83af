"""Bringing the inputs of a layer to the dtype and the rank in which it computes."""

from samediff import ops
from samediff.graph.dtypes import FLOAT64, FLOATS, DType, widened
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.ops.ranks import require_axes


def all_in(dtype: DType, *xs: SDVariable | None) -> list[SDVariable | None]:
    return [x if x is None else cast_to(x, dtype) for x in xs]


def wide(x: SDVariable) -> SDVariable:
    """For a rule of several steps, each of which would otherwise round to 16 bits."""
    return cast_to(x, widened(x.dtype))


def real(x: SDVariable) -> SDVariable:
    """Integers as float64, and floats as they are."""
    return x if x.dtype in FLOATS else cast_to(x, FLOAT64)


def ranked(what: str, x: SDVariable, *axes: str) -> SDVariable:
    """`x`, which must have these axes. So its rank is known from here on."""
    if x.type.shape is None:
        return ops.base.transpose(x, range(len(axes)))
    require_axes(what, x, *axes)
    return x
