"""What the interpreter needs from a back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import attrs

from samediff.compiler.specialization import Computation
from samediff.graph.dtypes import Array, DType
from samediff.graph.node import Node
from samediff.graph.sizes import SizeValues

Run: TypeAlias = Callable[[tuple[Array, ...]], Sequence[Array]]
"""Computes outputs from inputs of fixed shapes."""


@attrs.frozen
class Context:
    """What a computation means, and where it runs."""

    backend: Backend
    default_float: DType
    training: bool


class Step(Protocol):
    def bind(self, values: SizeValues) -> Run: ...


class Backend:
    """Runs each primitive with the array module `xp`. A subclass may compile whole regions."""

    def __init__(self, name: str, xp: Any) -> None:
        self.name = name
        self.xp = xp

    def store(self, array: Array) -> Array:
        """A copy of a host array, to serve as a variable's value."""
        stored: Array = self.xp.array(array, order="C")
        return stored

    def fetch(self, stored: Array) -> Array:
        """A copy on the host."""
        return stored.copy()

    def can_compile(self, node: Node) -> bool:
        return False

    def compile(self, region: Computation) -> Step:
        """A step that takes C-contiguous arrays, gives new ones, and makes the updates."""
        raise NotImplementedError
