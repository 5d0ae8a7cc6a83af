"""Bringing the inputs of a layer to the dtype and the rank in which it computes."""

from samediff import ops
from samediff.graph.dtypes import DType, widened
from samediff.graph.variable import SDVariable
from samediff.ops.ranks import require_axes


def as_type(x: SDVariable, dtype: DType) -> SDVariable:
    """A cast, which leaves no node where there is nothing to do."""
    return x if x.dtype == dtype else ops.base.cast(x, dtype)


def converted(dtype: DType, *xs: SDVariable | None) -> list[SDVariable | None]:
    return [x if x is None else as_type(x, dtype) for x in xs]


def wide(x: SDVariable) -> SDVariable:
    """For a rule of several steps, each of which would otherwise round to 16 bits."""
    return as_type(x, widened(x.dtype))


def ranked(what: str, x: SDVariable, *axes: str) -> SDVariable:
    """`x`, which must have these axes. So its rank is known from here on."""
    if x.type.shape is None:
        return ops.base.transpose(x, range(len(axes)))
    require_axes(what, x, *axes)
    return x
