"""Elementary functions. Integer operands become the graph's float dtype."""

import math
from collections.abc import Callable
from typing import Any, ParamSpec, Unpack

from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.op import (
    Gradients,
    Op,
    OpOptions,
    PrimitiveDecorator,
    elementwise_type,
    formula,
    scalar,
)
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import chain

P = ParamSpec("P")


def _on_reals(options: OpOptions) -> OpOptions:
    family = Family.TRANSFORM_STRICT if "op_num" in options else Family.CUSTOM
    shared: OpOptions = {"family": family, "dtypes": FLOATS, "converts_integers": True}
    return shared | options


def real_scalar(**options: Unpack[OpOptions]) -> PrimitiveDecorator:
    """Define a primitive function of real numbers, by default numbered as a strict transform."""
    return scalar(**_on_reals(options))


def real_formula(
    **options: Unpack[OpOptions],
) -> Callable[[Callable[P, SDVariable]], Op[P, SDVariable]]:
    """As `real_scalar`, for a formula."""
    return formula(**_on_reals(options))


@real_scalar(
    op_num=1, family=Family.TRANSFORM_FLOAT, tensorflow_name="Sqrt", onnx_name="Sqrt", ufunc="sqrt"
)
def sqrt(x: Operand, *, name: Name = None) -> TensorType:
    """The square root."""
    return elementwise_type(x)


@sqrt.do_diff
def _sqrt_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 0.5 / out),)


@real_scalar(op_num=23, tensorflow_name="Exp", onnx_name="Exp", ufunc="exp")
def exp(x: Operand, *, name: Name = None) -> TensorType:
    """``e ** x``."""
    return elementwise_type(x)


@exp.do_diff
def _exp_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, out),)


@real_scalar(op_num=51, tensorflow_name="Expm1", ufunc="expm1")
def expm1(x: Operand, *, name: Name = None) -> TensorType:
    """``exp(x) - 1``, accurate near 0."""
    return elementwise_type(x)


@expm1.do_diff
def _expm1_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, exp(x)),)


@real_scalar(op_num=24, tensorflow_name="Log", onnx_name="Log", ufunc="log")
def log(x: Operand, *, name: Name = None) -> TensorType:
    """The natural logarithm."""
    return elementwise_type(x)


@log.do_diff
def _log_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / x),)


@real_formula(op_name="log_x", family=Family.SCALAR, op_num=38)
def log_base(x: Operand, base: Operand, *, name: Name = None) -> SDVariable:
    """The logarithm to a base, ``log(x) / log(base)``."""
    return log(x) / log(base)


@real_scalar(op_num=44, tensorflow_name="Log1p", ufunc="log1p")
def log1p(x: Operand, *, name: Name = None) -> TensorType:
    """``log(1 + x)``, accurate near 0."""
    return elementwise_type(x)


@log1p.do_diff
def _log1p_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 1 / (1 + x)),)


@real_scalar(op_num=27, tensorflow_name="Sin", onnx_name="Sin", ufunc="sin")
def sin(x: Operand, *, name: Name = None) -> TensorType:
    """The sine of an angle in radians."""
    return elementwise_type(x)


@sin.do_diff
def _sin_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, cos(x)),)


@real_scalar(op_num=22, tensorflow_name="Cos", onnx_name="Cos", ufunc="cos")
def cos(x: Operand, *, name: Name = None) -> TensorType:
    """The cosine of an angle in radians."""
    return elementwise_type(x)


@cos.do_diff
def _cos_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, -sin(x)),)


@real_scalar(op_num=45, tensorflow_name="Erf", onnx_name="Erf")
def erf(x: Operand, *, name: Name = None) -> TensorType:
    """The Gauss error function."""
    return elementwise_type(x)


@erf.computes
def _erf(xp: Any, x: Array) -> Any:
    import scipy.special  # noqa: PLC0415 - slow to import

    return scipy.special.erf(x)


@erf.do_diff
def _erf_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (chain(grad, 2 / math.sqrt(math.pi) * exp(-(x * x))),)


@real_scalar(op_num=50, tensorflow_name="Erfc")
def erfc(x: Operand, *, name: Name = None) -> TensorType:
    """``1 - erf(x)``, accurate where that is tiny."""
    return elementwise_type(x)


@erfc.computes
def _erfc(xp: Any, x: Array) -> Any:
    import scipy.special  # noqa: PLC0415 - slow to import

    # SciPy's erfc rounds x * x, which costs hundreds of ulp in the tail. This square is exact.
    size = xp.clip(x.astype("float64"), 0, 28)
    head = size.astype("float32").astype("float64")
    tail = scipy.special.erfcx(size) * xp.exp((head - size) * (head + size)) * xp.exp(-head * head)
    return xp.where(x < 0.75, scipy.special.erfc(x), tail).astype(x.dtype)


@erfc.do_diff
def _erfc_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return _erf_diff(x, -grad)
