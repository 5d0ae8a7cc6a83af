"""The elementwise ops that gradients are made of."""

from typing import Any

from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.op import Gradients, elementwise_type, formula, scalar
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.logic import where


@scalar(dtypes=FLOATS, converts_integers=True)
def chain(gradient: Operand, slope: Operand, *, name: Name = None) -> TensorType:
    """``gradient * slope``, but 0 wherever the gradient is 0, even against NaN or infinity."""
    return elementwise_type(gradient, slope)


@chain.computes
def _chain(xp: Any, gradient: Array, slope: Array) -> Any:
    return xp.where(gradient == 0, gradient, gradient * slope)


@chain.do_diff
def _chain_diff(gradient: SDVariable, slope: SDVariable, grad: SDVariable) -> Gradients:
    # As a product. Differentiating the selection would give a zero Hessian at a minimum.
    return chain(grad, slope), chain_both(grad, gradient)


@formula(dtypes=FLOATS)
def chain_both(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """The product of two gradients, which is 0 wherever either is."""
    return where(b == 0, 0, chain(a, b))


@chain_both.do_diff
def _chain_both_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return chain_both(grad, b), chain_both(grad, a)


def no_gradient() -> Gradients:
    """The rule of a one-input op whose result is piecewise constant."""
    return (None,)


@formula(onnx_name="Identity", tensorflow_name="Identity", only_moves_data=True)
def identity(x: Independent, *, name: Name = None) -> SDVariable:
    """The same values, as a variable of their own."""
    return x


@identity.do_diff
def _identity_diff(grad: SDVariable) -> Gradients:
    return (grad,)


@formula(tensorflow_name="StopGradient", only_moves_data=True)
def stop_gradient(x: Independent, *, name: Name = None) -> SDVariable:
    """The same values, through which no gradient flows."""
    return x


stop_gradient.do_diff(no_gradient)
