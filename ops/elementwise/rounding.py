"""Rounding, clipping, and division that rounds towards zero."""

from samediff.graph.dtypes import FLOATS, NUMBERS
from samediff.graph.op import Gradients, elementwise_type, formula
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import floor, maximum, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import real_formula, real_scalar
from samediff.ops.elementwise.floats import copysign
from samediff.ops.elementwise.logic import isnan, not_equal, where
from samediff.ops.gradient_support import chain, no_gradient


@real_scalar(
    op_name="round",
    family=Family.TRANSFORM_SAME,
    op_num=4,
    onnx_name="Round",
    tensorflow_name="Round",
    ufunc="rint",
)
def round_to_even(x: Operand, *, name: Name = None) -> TensorType:
    """Round to the nearest whole number, and from halfway to the even one.

    >>> SameDiff().math.round([0.5, 1.5, 2.5, -2.7]).eval().tolist()
    [0.0, 2.0, 2.0, -3.0]
    """
    return elementwise_type(x)


@real_formula(family=Family.TRANSFORM_SAME, op_num=17, onnx_name="Ceil", tensorflow_name="Ceil")
def ceil(x: Operand, *, name: Name = None) -> SDVariable:
    """Round up to a whole number."""
    return -floor(-x)


@real_formula()
def trunc(x: Operand, *, name: Name = None) -> SDVariable:
    """Round towards zero to a whole number."""
    return copysign(floor(abs(x)), x)


round_to_even.do_diff(no_gradient)
ceil.do_diff(no_gradient)
trunc.do_diff(no_gradient)


def _rounds_away(a: SDVariable, b: SDVariable) -> SDVariable:
    """Where the floored quotient of two integers is one below the truncated one."""
    return not_equal(a % b, 0) & ((a ^ b) < 0)


def _are_sizes(*xs: SDVariable) -> bool:
    """Then both ways of rounding agree, and flooring keeps the elements known."""
    return all(
        x.type.known is not None and all(x.graph.facts.at_most(0, n) for n in x.type.known.flat)
        for x in xs
    )


@formula(tensorflow_name="TruncateDiv", dtypes=NUMBERS)
def truncate_divide(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a / b`` rounded towards zero, as C divides integers. An integer divided by 0 gives 0.

    >>> SameDiff().math.truncate_divide([-9, 9], [4, -4]).eval().tolist()
    [-2, -2]
    """
    if a.dtype in FLOATS:
        return trunc(a / b)
    return a // b if _are_sizes(a, b) else a // b + cast(_rounds_away(a, b), a.dtype)


@formula(family=Family.PAIRWISE, op_num=15, tensorflow_name="TruncateMod", dtypes=NUMBERS)
def fmod(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """The exact remainder with the sign of `a`, as in C. An integer modulo 0 gives 0.

    >>> SameDiff().math.fmod([-9, 9], [4, -4]).eval().tolist()
    [-1, 1]
    """
    if a.dtype in FLOATS:
        return copysign(abs(a) % abs(b), a)
    return a % b if _are_sizes(a, b) else a % b - where(_rounds_away(a, b), b, 0)


@fmod.do_diff
def _fmod_diff(a: SDVariable, b: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    # Not trunc(a / b), which is one too large where the division rounds up to a whole number.
    return grad, chain(grad, round_to_even((out - a) / b))


@formula(onnx_name="Clip", tensorflow_name="ClipByValue", dtypes=NUMBERS)
def clip(
    x: Operand, low: Operand | None = None, high: Operand | None = None, *, name: Name = None
) -> SDVariable:
    """``minimum(maximum(x, low), high)``. At a bound itself, the gradient goes to `x`.

    >>> SameDiff().math.clip([-5, 1, 9], high=2).eval().tolist()
    [-5, 1, 2]
    """
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


@formula(family=Family.SCALAR, op_num=41, dtypes=NUMBERS)
def step(x: Operand, threshold: Operand = 0, *, name: Name = None) -> SDVariable:
    """1 above the threshold and 0 elsewhere, in the operands' dtype. NaN stays NaN."""
    return where(isnan(x), x, cast(x > threshold, x.dtype))


@step.do_diff
@truncate_divide.do_diff
def _flat_in_both() -> Gradients:
    return None, None
