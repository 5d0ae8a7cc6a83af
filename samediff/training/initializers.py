"""The initial values of variables. Weights are (out, in) or (out, in, *window)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from samediff.errors import ArgumentError, ShapeError, suggest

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


def _identity(shape: Shape, _: np.random.Generator) -> Any:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ShapeError(f"expected a square matrix for the identity, got shape {shape}")
    return np.eye(shape[0])


def _orthogonal(shape: Shape, rng: np.random.Generator) -> Any:
    """The rows, or the columns if there are fewer of those, are orthonormal."""
    if len(shape) < 2:
        raise ShapeError(f"expected two or more axes for orthogonal values, got shape {shape}")
    rows, columns = shape[0], math.prod(shape[1:])
    q, r = np.linalg.qr(rng.normal(size=(max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # Without this, the factorisation's own signs bias the draw.
    return (q if rows > columns else q.T).reshape(shape)


_VARIANCES: dict[str, Callable[[int, int], float]] = {
    "xavier": lambda fan_in, fan_out: 2 / (fan_in + fan_out),
    "relu": lambda fan_in, _: 2 / fan_in,
    "lecun": lambda fan_in, _: 1 / fan_in,
    "fan_out": lambda _, fan_out: 1 / fan_out,
    "sigmoid": lambda fan_in, fan_out: 32 / (fan_in + fan_out),
}

_BY_NAME: dict[str, Initializer] = {
    "zeros": lambda shape, _: np.zeros(shape),
    "ones": lambda shape, _: np.ones(shape),
    "identity": _identity,
    "orthogonal": _orthogonal,
    "uniform": _uniform(lambda fan_in, _: 1 / (3 * fan_in)),
    **{name: _normal(variance) for name, variance in _VARIANCES.items()},
    **{f"{name}_uniform": _uniform(variance) for name, variance in _VARIANCES.items()},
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
