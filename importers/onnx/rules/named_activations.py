"""The activations that recurrent and fused ops name in their attributes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from samediff import ops
from samediff.errors import UnsupportedOpError
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.rules.elementwise import SELU_ALPHA, SELU_GAMMA, selu, thresholded_relu

Activation: TypeAlias = Callable[[SDVariable], SDVariable]

# Each with the defaults of its parameters.
_ACTIVATIONS: dict[str, tuple[Callable[..., SDVariable], tuple[float, ...]]] = {
    "affine": (lambda x, a, b: a * x + b, (1.0, 0.0)),
    "clip": (ops.math.clip, (-float("inf"), float("inf"))),
    "elu": (ops.nn.elu, (1.0,)),
    "hardsigmoid": (ops.nn.hard_sigmoid, (0.2, 0.5)),
    "hardswish": (lambda x, a, b: x * ops.nn.hard_sigmoid(x, a, b), (1 / 6, 0.5)),
    "leakyrelu": (ops.nn.leaky_relu, (0.01,)),
    "parametricsoftplus": (lambda x, a, b: a * ops.nn.softplus(b * x), (1.0, 1.0)),
    "relu": (ops.nn.relu, ()),
    "scaledtanh": (lambda x, a, b: a * ops.nn.tanh(b * x), (1.0, 1.0)),
    "selu": (lambda x, a, b: selu(x, alpha=a, gamma=b), (SELU_ALPHA, SELU_GAMMA)),
    "sigmoid": (ops.nn.sigmoid, ()),
    "softplus": (ops.nn.softplus, ()),
    "softsign": (ops.nn.softsign, ()),
    "tanh": (ops.nn.tanh, ()),
    "thresholdedrelu": (lambda x, a: thresholded_relu(x, alpha=a), (1.0,)),
}


def activation(name: str, parameters: Sequence[Iterator[float]]) -> Activation:
    """It takes the next value of as many of the `parameters` as it has."""
    if name.lower() not in _ACTIVATIONS:
        raise UnsupportedOpError(f"the activation {name!r}")
    function, defaults = _ACTIVATIONS[name.lower()]
    values = [next(given, default) for given, default in zip(parameters, defaults, strict=False)]
    return lambda x: function(x, *values)
