"""How to time each op. Each module here has the `CASES` of one topic, by the name after ``sd.``."""

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SMALL, LARGE = 16, 1024


def normal(*shape: int, seed: int = 0) -> NDArray[Any]:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def uniform(*shape: int, seed: int = 0) -> NDArray[Any]:
    """From 0.1 to 0.9."""
    return np.random.default_rng(seed).uniform(0.1, 0.9, shape).astype(np.float32)


def below(limit: int, *shape: int, seed: int = 0) -> NDArray[Any]:
    return np.random.default_rng(seed).integers(0, limit, shape)


def matrices(count: int = 1, make: Callable[..., Any] = normal) -> Callable[[int], list[Any]]:
    return lambda n: [make(n, n, seed=seed) for seed in range(count)]


class Case(NamedTuple):
    """One op beside a peer.

    Attributes:
        peer: Takes the module `torch`, or `numpy` with `on_numpy`, and then the inputs.
        inputs: Takes `SMALL` or `LARGE`, for work like that on a square matrix with this side.
        ours: Takes the op and then the inputs. By default it calls the op on them.
        is_comparable: False if the results may differ, as random ones do.
    """

    peer: Callable[..., Any]
    inputs: Callable[[int], list[Any]] = matrices()
    ours: Callable[..., Any] = lambda op, *inputs: op(*inputs)
    on_numpy: bool = False
    is_comparable: bool = True


def all_cases() -> dict[str, Case]:
    modules = (
        importlib.import_module(f"{__name__}.{m.name}") for m in pkgutil.iter_modules(__path__)
    )
    return {name: case for module in modules for name, case in module.CASES.items()}
