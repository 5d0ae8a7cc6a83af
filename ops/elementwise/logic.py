"""Comparisons, boolean ops and selection."""

import operator

from samediff.graph import known
from samediff.graph.dtypes import BOOL, BOOLS, INTEGERS, DTypeSet
from samediff.graph.op import Gradients, elementwise_type, formula, scalar
from samediff.graph.registry import Family
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable

_BITS = DTypeSet("bool or integer", BOOLS.members | INTEGERS.members)


@scalar(onnx_name="Less", tensorflow_name="Less", ufunc="less", keeps_dtype=False)
def less(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a < b``, elementwise."""
    return known.each(elementwise_type(a, b, dtype=BOOL), known.less, a, b)


@scalar(onnx_name="LessOrEqual", tensorflow_name="LessEqual", ufunc="less_equal", keeps_dtype=False)
def less_equal(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a <= b``, elementwise."""
    return known.each(elementwise_type(a, b, dtype=BOOL), known.less_equal, a, b)


@scalar(
    op_name="equals", onnx_name="Equal", tensorflow_name="Equal", ufunc="equal", keeps_dtype=False
)
def equal(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a == b``, elementwise."""
    return known.each(elementwise_type(a, b, dtype=BOOL), known.equal, a, b)


@formula(onnx_name="Greater", tensorflow_name="Greater", keeps_dtype=False)
def greater(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a > b``, elementwise."""
    return less(b, a)


@formula(onnx_name="GreaterOrEqual", tensorflow_name="GreaterEqual", keeps_dtype=False)
def greater_equal(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a >= b``, elementwise."""
    return less_equal(b, a)


@formula(op_name="not_equals", tensorflow_name="NotEqual", keeps_dtype=False)
def not_equal(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a != b``, elementwise."""
    return ~equal(a, b)


@formula(
    family=Family.TRANSFORM_BOOL,
    op_num=2,
    onnx_name="IsNaN",
    tensorflow_name="IsNan",
    keeps_dtype=False,
)
def isnan(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element is NaN."""
    return not_equal(x, x)


@scalar(
    op_name="and",
    family=Family.PAIRWISE_BOOL,
    op_num=7,
    onnx_name="And",
    tensorflow_name="LogicalAnd",
    dtypes=_BITS,
    ufunc="bitwise_and",
)
def and_(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a & b``: logical on bools, and bit by bit on integers."""
    return known.each(elementwise_type(a, b), known.on_numbers(operator.and_), a, b)


@scalar(
    op_name="or",
    family=Family.PAIRWISE_BOOL,
    op_num=8,
    onnx_name="Or",
    tensorflow_name="LogicalOr",
    dtypes=_BITS,
    ufunc="bitwise_or",
)
def or_(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a | b``: logical on bools, and bit by bit on integers."""
    return known.each(elementwise_type(a, b), known.on_numbers(operator.or_), a, b)


@scalar(family=Family.PAIRWISE_BOOL, op_num=9, onnx_name="Xor", dtypes=_BITS, ufunc="bitwise_xor")
def xor(a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """``a ^ b``: logical on bools, and bit by bit on integers."""
    return known.each(elementwise_type(a, b), known.on_numbers(operator.xor), a, b)


@scalar(
    op_name="bool_not",
    family=Family.TRANSFORM_BOOL,
    op_num=7,
    onnx_name="Not",
    tensorflow_name="LogicalNot",
    dtypes=_BITS,
    ufunc="invert",
)
def not_(x: Operand, *, name: Name = None) -> TensorType:
    """``~x``: logical on bools, and bit by bit on integers."""
    flip = operator.not_ if x.dtype == BOOL else operator.invert
    return known.each(elementwise_type(x), known.on_numbers(flip), x)


@scalar(onnx_name="Where", tensorflow_name="SelectV2", ufunc="where")
def where(condition: Independent, a: Operand, b: Operand, *, name: Name = None) -> TensorType:
    """`a` where the condition holds, and `b` elsewhere.

    The side that is not chosen adds nothing to a gradient, even where it is NaN.

    >>> SameDiff().where([True, False], [1.0, 2.0], 0).eval().tolist()
    [1.0, 0.0]
    """
    BOOLS.require(condition.dtype, "values in the condition")
    type = elementwise_type(condition, a, b, dtype=a.dtype)
    return known.each(type, known.where, condition, a, b)


@where.do_diff
def _where_diff(condition: SDVariable, grad: SDVariable) -> Gradients:
    return None, *split_gradient(condition, grad)


def split_gradient(to_first: SDVariable, grad: SDVariable) -> tuple[SDVariable, SDVariable]:
    return where(to_first, grad, 0), where(to_first, 0, grad)


def _truth(x: SDVariable) -> SDVariable:
    return x if x.dtype == BOOL else not_equal(x, 0)


@formula(keeps_dtype=False)
def logical_and(a: Independent, b: Independent, *, name: Name = None) -> SDVariable:
    """Whether both are true. A number is true unless it is 0."""
    return _truth(a) & _truth(b)


@formula(keeps_dtype=False)
def logical_or(a: Independent, b: Independent, *, name: Name = None) -> SDVariable:
    """Whether either is true. A number is true unless it is 0."""
    return _truth(a) | _truth(b)


@formula(keeps_dtype=False)
def logical_xor(a: Independent, b: Independent, *, name: Name = None) -> SDVariable:
    """Whether just one is true. A number is true unless it is 0."""
    return _truth(a) ^ _truth(b)


@formula(keeps_dtype=False)
def logical_not(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element is false, or 0."""
    return ~_truth(x)
