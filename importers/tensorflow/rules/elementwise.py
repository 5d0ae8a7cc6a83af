"""Elementwise ops that differ from ours in name, in attributes or on integers."""

from collections.abc import Callable, Sequence

import numpy as np

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS, INTEGERS
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import divide_in_dtype
from samediff.importers.formats import TENSORFLOW
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.arithmetic import add
from samediff.ops.elementwise.logic import and_, equal, not_, not_equal, or_, xor
from samediff.ops.elementwise.rounding import fmod

TENSORFLOW.rule("Add")(add)
TENSORFLOW.rule("Mod")(fmod)
TENSORFLOW.rule("BitwiseAnd")(and_)
TENSORFLOW.rule("BitwiseOr")(or_)
TENSORFLOW.rule("BitwiseXor")(xor)
TENSORFLOW.rule("Invert")(not_)


@TENSORFLOW.rule("AccumulateNV2")
def accumulate(*xs: SDVariable, shape: Sequence[int | None] | None = None) -> SDVariable:
    """`shape` only restates that of the inputs."""
    return ops.math.add_n(xs)


@TENSORFLOW.rule("Div", "RealDiv")
def divide(a: SDVariable, b: SDVariable) -> SDVariable:
    return divide_in_dtype(a, b)


@TENSORFLOW.rule("FloorDiv")
def floor_divide(a: SDVariable, b: SDVariable) -> SDVariable:
    """The quotient of floats is rounded first, so ``1 // 0.1`` is 10 where NumPy has 9."""
    return ops.math.floor(a / b) if a.dtype in FLOATS else a // b


@TENSORFLOW.rule("Reciprocal", "Inv")
def reciprocal(x: SDVariable) -> SDVariable:
    return ops.math.reciprocal(x) if x.dtype in FLOATS else ops.math.truncate_divide(1, x)


@TENSORFLOW.rule("Round", "Rint")
def round_to_even(x: SDVariable) -> SDVariable:
    return x if x.dtype in INTEGERS else ops.math.round(x)


@TENSORFLOW.rule("MulNoNan")
def multiply_no_nan(a: SDVariable, b: SDVariable) -> SDVariable:
    """0 wherever `b` is, which leaves the slope by `b` as it is."""
    return ops.chain(b, a)


@TENSORFLOW.rule("Xlogy")
def xlogy(x: SDVariable, y: SDVariable) -> SDVariable:
    return ops.base.where(x == 0, 0, x * ops.math.log(y))


@TENSORFLOW.rule("Xlog1py")
def xlog1py(x: SDVariable, y: SDVariable) -> SDVariable:
    return ops.base.where(x == 0, 0, x * ops.math.log1p(y))


@TENSORFLOW.rule("Xdivy")
def xdivy(x: SDVariable, y: SDVariable) -> SDVariable:
    return ops.base.where(x == 0, 0, x / y)


@TENSORFLOW.rule("ClipByValue")
def clip(x: SDVariable, low: SDVariable, high: SDVariable) -> SDVariable:
    """Where the bounds cross, the low one wins."""
    return ops.math.maximum(ops.math.minimum(x, high), low)


def _comparing(op: Callable[..., SDVariable], if_incompatible: bool) -> Callable[..., object]:
    def rule(a: SDVariable, b: SDVariable, *, incompatible_shape_error: bool = True) -> object:
        try:
            return op(a, b)
        except ShapeError:
            if incompatible_shape_error:
                raise
            return if_incompatible

    return rule


TENSORFLOW.rule("Equal")(_comparing(equal, False))
TENSORFLOW.rule("NotEqual")(_comparing(not_equal, True))


@TENSORFLOW.rule("ApproximateEqual")
def approximate_equal(a: SDVariable, b: SDVariable, *, tolerance: float = 1e-5) -> SDVariable:
    return abs(a - b) <= tolerance


@TENSORFLOW.rule("Select")
def select(condition: SDVariable, a: SDVariable, b: SDVariable) -> SDVariable:
    """A vector chooses whole rows."""
    if condition.rank == 1 and a.rank > 1:
        require_shape("a condition", condition, a.sizes[:1])
        condition = ops.base.expand_dims(condition, range(1, a.rank))
    return ops.base.where(condition, a, b)


def _within_width(count: SDVariable) -> SDVariable:
    return ops.math.clip(count, 0, 8 * count.dtype.itemsize - 1)


@TENSORFLOW.rule("LeftShift")
def left_shift(x: SDVariable, count: SDVariable) -> SDVariable:
    return x << _within_width(count)


@TENSORFLOW.rule("RightShift")
def right_shift(x: SDVariable, count: SDVariable) -> SDVariable:
    return x >> _within_width(count)


@TENSORFLOW.rule("PopulationCount")
def population_count(x: SDVariable) -> SDVariable:
    return ops.base.cast(ops.bitwise.popcount(x), np.uint8)


@TENSORFLOW.rule("CompareAndBitpack")
def compare_and_bitpack(x: SDVariable, threshold: SDVariable) -> SDVariable:
    """Whether each element is above the threshold, eight to a byte from the highest bit down."""
    shape = ops.base.shape(x)
    bits = ops.base.reshape(x > threshold, ops.base.concat([shape[:-1], shape[-1:] // 8, [8]]))
    return ops.base.cast(ops.base.sum(ops.base.where(bits, 128 >> np.arange(8), 0), -1), np.uint8)


# What `tf.gradients` leaves in a graph. Each takes a function's result, and that result's gradient.


@TENSORFLOW.rule("TanhGrad")
def tanh_grad(y: SDVariable, grad: SDVariable) -> SDVariable:
    return grad * (1 - y * y)


@TENSORFLOW.rule("SigmoidGrad")
def sigmoid_grad(y: SDVariable, grad: SDVariable) -> SDVariable:
    return grad * y * (1 - y)


@TENSORFLOW.rule("SqrtGrad")
def sqrt_grad(y: SDVariable, grad: SDVariable) -> SDVariable:
    return grad * 0.5 / y


@TENSORFLOW.rule("RsqrtGrad")
def rsqrt_grad(y: SDVariable, grad: SDVariable) -> SDVariable:
    return grad * -0.5 * y * y * y


@TENSORFLOW.rule("ReciprocalGrad", "InvGrad")
def reciprocal_grad(y: SDVariable, grad: SDVariable) -> SDVariable:
    return -grad * y * y
