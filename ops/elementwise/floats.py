"""Signs, infinities and NaN, and comparing floats."""

import math

from samediff.errors import ArgumentError
from samediff.graph.dtypes import ALL, FLOATS, limits
from samediff.graph.op import Gradients, elementwise_type, formula
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import sign
from samediff.ops.elementwise.elementary import real_formula, real_scalar
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.gradient_support import chain


@real_scalar(ufunc="copysign")
def copysign(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """The size of `a` with the sign of `b`, where -0 counts as negative."""
    return elementwise_type(a, b)


@copysign.do_diff
def _copysign_diff(a: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    return chain(grad, sign(a) * sign(out)), None


@formula(
    family=Family.TRANSFORM_BOOL,
    op_num=1,
    onnx_name="IsInf",
    tensorflow_name="IsInf",
    keeps_dtype=False,
)
def isinf(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element is an infinity of either sign."""
    return abs(x) == math.inf if x.dtype in FLOATS else isnan(x)


@formula(family=Family.TRANSFORM_BOOL, op_num=3, tensorflow_name="IsFinite", keeps_dtype=False)
def isfinite(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element is neither an infinity nor NaN."""
    return abs(x) < math.inf if x.dtype in FLOATS else ~isnan(x)


@real_formula(keeps_dtype=False)
def isclose(
    a: Operand,
    b: Operand,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    *,
    name: Name = None,
) -> SDVariable:
    """Whether ``|a - b| <= atol + rtol * |b|``. An infinity is close only to itself."""
    if not (rtol >= 0 and atol >= 0):
        raise ArgumentError(f"expected tolerances of 0 or more, got {rtol} and {atol}")
    is_close: SDVariable = (a == b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)))
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


# It is not widened, because the defaults depend on the dtype.
@formula(only_moves_data=True)
def nan_to_num(
    x: Operand,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """Replace NaN, and the infinities: those by default with the dtype's extreme finite values.

    >>> SameDiff().math.nan_to_num([float("nan"), float("inf"), 2.0], posinf=9).eval().tolist()
    [0.0, 9.0, 2.0]
    """
    ALL.require(x.dtype)
    if x.dtype not in FLOATS:
        return x
    largest = float(limits(x.dtype).max)
    high = largest if posinf is None else posinf
    low = -largest if neginf is None else neginf
    return where(isnan(x), nan, where(x == math.inf, high, where(x == -math.inf, low, x)))
