"""Elementwise arithmetic. Operands broadcast as in NumPy."""

from collections.abc import Callable
from typing import Any

from samediff.errors import ArgumentError
from samediff.graph import known, sizes
from samediff.graph.dtypes import FLOATS, INTEGERS, NUMBERS, Array
from samediff.graph.op import Gradients, elementwise_type, formula, scalar
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.elementary import log
from samediff.ops.elementwise.logic import split_gradient, where
from samediff.ops.gradient_support import chain, no_gradient


@scalar(onnx_name="Add", tensorflow_name="AddV2", dtypes=NUMBERS, ufunc="add", works_on_sizes=True)
def add(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a + b``."""
    return elementwise_type(a, b)


@add.do_diff
def _add_diff(grad: SDVariable) -> Gradients:
    return grad, grad


@scalar(
    onnx_name="Sub", tensorflow_name="Sub", dtypes=NUMBERS, ufunc="subtract", works_on_sizes=True
)
def subtract(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a - b``."""
    return elementwise_type(a, b)


@subtract.do_diff
def _subtract_diff(grad: SDVariable) -> Gradients:
    return grad, -grad


@scalar(
    onnx_name="Mul", tensorflow_name="Mul", dtypes=NUMBERS, ufunc="multiply", works_on_sizes=True
)
def multiply(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a * b``."""
    return elementwise_type(a, b)


@multiply.do_diff
def _multiply_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return chain(grad, b), chain(grad, a)


@scalar(
    tensorflow_name="RealDiv",
    onnx_name="Div",
    dtypes=FLOATS,
    converts_integers=True,
    ufunc="divide",
)
def divide(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a / b``. Integers give the graph's float dtype."""
    return elementwise_type(a, b)


@divide.do_diff
def _divide_diff(a: SDVariable, b: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    return chain(grad, 1 / b), chain(grad, -out / b)


def _division_type(
    a: SDVariable, b: SDVariable, function: Callable[[Size, Size], Size]
) -> TensorType:
    def unless_by_zero(m: Size, n: Size) -> Size | None:
        # Dividing sizes cancels common factors, which is right only if they are not 0.
        return function(m, n) if a.graph.facts.equal(n, 0) is False else None

    return known.each(elementwise_type(a, b), unless_by_zero, a, b)


@scalar(op_name="floordiv", tensorflow_name="FloorDiv", dtypes=NUMBERS, ufunc="floor_divide")
def floor_divide(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a // b``. An integer divided by 0 gives 0."""
    return _division_type(a, b, sizes.floor_divide)


@floor_divide.do_diff
def _floor_divide_diff() -> Gradients:
    return None, None


@scalar(op_name="floormod", tensorflow_name="FloorMod", dtypes=NUMBERS, ufunc="mod")
def mod(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a % b``, which has the sign of `b`. An integer modulo 0 gives 0."""
    return _division_type(a, b, lambda m, n: m - m // n * n)


@mod.do_diff
def _mod_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return grad, chain(grad, -(a // b))


@scalar(
    op_name="neg",
    family=Family.TRANSFORM_SAME,
    op_num=3,
    onnx_name="Neg",
    tensorflow_name="Neg",
    dtypes=NUMBERS,
    ufunc="negative",
    works_on_sizes=True,
)
def negative(x: Operand, *, name: Name = None) -> TensorType:
    """``-x``."""
    return elementwise_type(x)


@negative.do_diff
def _negative_diff(grad: SDVariable) -> Gradients:
    return (-grad,)


@scalar(
    op_name="abs",
    family=Family.TRANSFORM_SAME,
    op_num=0,
    onnx_name="Abs",
    tensorflow_name="Abs",
    dtypes=NUMBERS,
    ufunc="abs",
)
def absolute(x: Operand, *, name: Name = None) -> TensorType:
    """``|x|``. Its gradient at 0 is 0."""
    return known.each(elementwise_type(x), lambda n: sizes.maximum(n, -n), x)


@absolute.do_diff
def _absolute_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, sign(x)),)


@formula(
    family=Family.TRANSFORM_SAME, op_num=1, onnx_name="Sign", tensorflow_name="Sign", dtypes=NUMBERS
)
def sign(x: Operand, *, name: Name = None) -> SDVariable:
    """-1, 0 or 1 by the sign of each element, and NaN for NaN."""
    return where(x > 0, 1, x if x.dtype.kind == "u" else where(x < 0, -1, x))


sign.do_diff(no_gradient)


@scalar(
    family=Family.TRANSFORM_SAME,
    op_num=18,
    onnx_name="Floor",
    tensorflow_name="Floor",
    dtypes=FLOATS,
    converts_integers=True,
    ufunc="floor",
)
def floor(x: Operand, *, name: Name = None) -> TensorType:
    """Round down to a whole number."""
    return elementwise_type(x)


floor.do_diff(no_gradient)


@formula(family=Family.TRANSFORM_SAME, op_num=12, tensorflow_name="Square", dtypes=NUMBERS)
def square(x: Operand, *, name: Name = None) -> SDVariable:
    """``x * x``."""
    return x * x


@square.do_diff
def _square_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 2 * x),)


@scalar(
    family=Family.PAIRWISE,
    op_num=8,
    onnx_name="Min",
    tensorflow_name="Minimum",
    dtypes=NUMBERS,
    ufunc="minimum",
)
def minimum(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """The smaller of each pair of elements, or NaN if either is NaN.

    Args:
        a: Integers or floats. It takes the whole gradient at a tie.
        b: A tensor that broadcasts with `a`.

    Returns:
        A tensor of the broadcast shape.

    >>> SameDiff().math.minimum([1, 5], 3).eval().tolist()
    [1, 3]
    """
    return known.each(elementwise_type(a, b), sizes.minimum, a, b)


@minimum.do_diff
def _minimum_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return split_gradient(a <= b, grad)


@scalar(
    family=Family.PAIRWISE,
    op_num=7,
    onnx_name="Max",
    tensorflow_name="Maximum",
    dtypes=NUMBERS,
    ufunc="maximum",
)
def maximum(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """The larger of each pair of elements, or NaN if either is. A tie's gradient goes to `a`."""
    return known.each(elementwise_type(a, b), sizes.maximum, a, b)


@maximum.do_diff
def _maximum_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return split_gradient(b <= a, grad)


@scalar(
    op_name="pow",
    family=Family.SCALAR,
    op_num=31,
    onnx_name="Pow",
    tensorflow_name="Pow",
    may_fail=True,
    dtypes=NUMBERS,
)
def power(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a ** b``. A negative power of an integer is an error."""
    return elementwise_type(a, b)


@power.computes
def _power(xp: Any, a: Array, b: Array) -> Any:
    if b.dtype in INTEGERS and (b < 0).any():
        raise ArgumentError(f"expected no negative power of an integer, got {b.min()}; see sd.cast")
    return xp.power(a, b)


@power.do_diff
def _power_diff(a: SDVariable, b: SDVariable, out: SDVariable, grad: SDVariable) -> Gradients:
    # At a = 0 both slopes hold a zero times an infinity, where the zero should win.
    return chain(grad, chain(b, a ** (b - 1))), chain(grad, chain(log(where(a == 0, 1, a)), out))
