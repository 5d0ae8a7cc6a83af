"""Converting values, and reading their bits as another dtype."""

import numpy as np

from samediff import ops
from samediff.graph.dtypes import FLOATS, INT32, INT64, INTEGERS, DType, limits
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.inputs import with_gradient_of
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.casting import reinterpret


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _truncated(x: SDVariable, target: DType) -> SDVariable:
    """Without the last bits of each mantissa, which the target has no room for."""
    dropped = limits(x.dtype).nmant - limits(target).nmant
    if dropped <= 0:
        return x
    kept = reinterpret(reinterpret(x, _unsigned(x.dtype)) >> dropped << dropped, x.dtype)
    return ops.base.where(ops.math.isfinite(x), with_gradient_of(x, kept), x)


def _as_on_x86(x: SDVariable, target: DType) -> SDVariable:
    """TensorFlow leaves floats that an integer cannot hold to the processor.

    That converts to 32 or 64 bits, with the lowest value for all that does not fit, and then wraps.
    """
    register = INT32 if np.can_cast(target, INT32) else INT64
    lowest = int(limits(register).min)
    return ops.base.where(x < -float(lowest), ops.base.cast(x, register), lowest)


@TENSORFLOW.rule("Cast")
def cast(x: SDVariable, *, DstT: DType, Truncate: bool = False) -> SDVariable:
    if Truncate and x.dtype in FLOATS and DstT in FLOATS:
        x = _truncated(x, DstT)
    if x.dtype in FLOATS and DstT in INTEGERS and np.can_cast(DstT, INT64):
        x = _as_on_x86(x, DstT)
    return ops.base.cast(x, DstT)


@TENSORFLOW.rule("Bitcast")
def bitcast(x: SDVariable, *, type: DType) -> SDVariable:
    """The narrower dtype has one more axis, whose first element holds the lowest bits."""
    narrow, wide = sorted([x.dtype.itemsize, type.itemsize])
    if narrow == wide:
        return reinterpret(x, type)
    bits = reinterpret(x, _unsigned(x.dtype))
    shifts = np.arange(0, 8 * wide, 8 * narrow, dtype=f"u{wide}")
    if x.dtype.itemsize == wide:
        moved = ops.base.expand_dims(bits, -1) >> shifts
    else:
        require_shape("a tensor", x, (*x.sizes[:-1], len(shifts)))
        moved = ops.base.sum(ops.base.cast(bits, shifts.dtype) << shifts, -1)
    return reinterpret(ops.base.cast(moved, _unsigned(type)), type)


@TENSORFLOW.rule("NextAfter")
def next_after(x: SDVariable, towards: SDVariable) -> SDVariable:
    """The bits of floats of one sign count up with their magnitude."""
    bits = reinterpret(abs(x), _unsigned(x.dtype))
    grows = (x == 0) | ((towards > x) == (x > 0))
    size = reinterpret(ops.base.where(grows, bits + 1, bits - 1), x.dtype)
    moved = ops.math.copysign(size, ops.base.where(x == 0, towards, x))
    result = ops.base.where((x == towards) | ops.math.isnan(towards), towards, moved)
    return with_gradient_of(x, ops.base.where(ops.math.isnan(x), x, result))
