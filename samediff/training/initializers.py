"""The initial values of variables. Weights are (out, in) or (out, in, *window)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from samediff.errors import ArgumentError, suggest

Shape: TypeAlias = tuple[int, ...]
Initializer: TypeAlias = Callable[[Shape, "np.random.Generator"], Any]


def _fans(shape: Shape) -> tuple[int, int]:
    """How many inputs reach an output, and how many outputs an input reaches."""
    outputs, inputs, *window = shape if len(shape) > 1 else (math.prod(shape),) * 2
    return max(inputs * math.prod(window), 1), max(outputs * math.prod(window), 1)


def _normal(variance: Callable[[int, int], float]) -> Initializer:
    return lambda shape, rng: rng.normal(0, math.sqrt(variance(*_fans(shape))), shape)


def _uniform(variance: Callable[[int, int], float]) -> Initializer:
    return lambda shape, rng: rng.uniform(-1, 1, shape) * math.sqrt(3 * variance(*_fans(shape)))


_BY_NAME: dict[str, Initializer] = {
    "zeros": lambda shape, _: np.zeros(shape),
    "ones": lambda shape, _: np.ones(shape),
    "xavier": _normal(lambda fan_in, fan_out: 2 / (fan_in + fan_out)),
    "xavier_uniform": _uniform(lambda fan_in, fan_out: 2 / (fan_in + fan_out)),
    "relu": _normal(lambda fan_in, _: 2 / fan_in),
    "relu_uniform": _uniform(lambda fan_in, _: 2 / fan_in),
}


def initializer(init: str | Initializer | None, shape: Shape) -> Initializer:
    if init is None:
        return _BY_NAME["xavier" if len(shape) > 1 else "zeros"]
    if callable(init):
        return init
    if not isinstance(init, str) or init not in _BY_NAME:
        raise ArgumentError(
            f"expected a function or one of {', '.join(_BY_NAME)} for init, "
            f"got {init!r}{suggest(str(init), _BY_NAME)}"
        )
    return _BY_NAME[init]
