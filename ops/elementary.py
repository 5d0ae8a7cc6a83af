"""Elementary functions. Integer operands become the graph's float dtype."""

import math
from typing import Any

from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.op import Gradients, OpOptions, elementwise_type, scalar
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import chain


def _function(op_num: int, family: Family = Family.TRANSFORM_STRICT) -> OpOptions:
    return {"family": family, "op_num": op_num, "dtypes": FLOATS, "converts_integers": True}


@scalar(
    **_function(1, Family.TRANSFORM_FLOAT), onnx_name="Sqrt", tensorflow_name="Sqrt", ufunc="sqrt"
)
def sqrt(x: Operand, *, name: Name = None) -> TensorType:
    """The square root."""
    return elementwise_type(x)


@sqrt.do_diff
def _sqrt_diff(x: SDVariable, *, out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 0.5 / out),)


@scalar(**_function(23), onnx_name="Exp", tensorflow_name="Exp", ufunc="exp")
def exp(x: Operand, *, name: Name = None) -> TensorType:
    """``e ** x``."""
    return elementwise_type(x)


@exp.do_diff
def _exp_diff(x: SDVariable, *, out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, out),)


@scalar(**_function(51), tensorflow_name="Expm1", ufunc="expm1")
def expm1(x: Operand, *, name: Name = None) -> TensorType:
    """``exp(x) - 1``, accurate near 0."""
    return elementwise_type(x)


@expm1.do_diff
def _expm1_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, exp(x)),)


@scalar(**_function(24), onnx_name="Log", tensorflow_name="Log", ufunc="log")
def log(x: Operand, *, name: Name = None) -> TensorType:
    """The natural logarithm."""
    return elementwise_type(x)


@log.do_diff
def _log_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, 1 / x),)


@scalar(**_function(44), tensorflow_name="Log1p", ufunc="log1p")
def log1p(x: Operand, *, name: Name = None) -> TensorType:
    """``log(1 + x)``, accurate near 0."""
    return elementwise_type(x)


@log1p.do_diff
def _log1p_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, 1 / (1 + x)),)


@scalar(**_function(27), onnx_name="Sin", tensorflow_name="Sin", ufunc="sin")
def sin(x: Operand, *, name: Name = None) -> TensorType:
    """The sine of an angle in radians."""
    return elementwise_type(x)


@sin.do_diff
def _sin_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, cos(x)),)


@scalar(**_function(22), onnx_name="Cos", tensorflow_name="Cos", ufunc="cos")
def cos(x: Operand, *, name: Name = None) -> TensorType:
    """The cosine of an angle in radians."""
    return elementwise_type(x)


@cos.do_diff
def _cos_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, -sin(x)),)


@scalar(**_function(45), onnx_name="Erf", tensorflow_name="Erf")
def erf(x: Operand, *, name: Name = None) -> TensorType:
    """The Gauss error function."""
    return elementwise_type(x)


@erf.computes
def _erf(xp: Any, x: Array) -> Any:
    import scipy.special  # noqa: PLC0415 - slow to import

    return scipy.special.erf(x)


@erf.do_diff
def _erf_diff(x: SDVariable, *, grad: SDVariable, **_: Any) -> Gradients:
    return (chain(grad, 2 / math.sqrt(math.pi) * exp(-(x * x))),)
