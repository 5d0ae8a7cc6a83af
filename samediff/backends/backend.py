"""What the interpreter needs from a back end."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias, TypeVar

import attrs
import numpy as np

from samediff.backends.locking import ReadWriteLock, Turns
from samediff.backends.outline import Outline
from samediff.compiler.scopes import PlannedBody
from samediff.compiler.specialization import Computation
from samediff.graph.dtypes import Array, DType, is_narrow
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.sizes import SizeValues
from samediff.graph.subgraph import Subgraph
from samediff.graph.walk import nodes_for

if TYPE_CHECKING:
    from samediff.backends.program import Program

R = TypeVar("R")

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
    def outline(self, values: SizeValues) -> Outline: ...


class Backend:
    """Runs each primitive with the array module `xp`. A subclass may compile whole regions."""

    program_type: ClassVar[type[Program] | None] = None
    """What takes users' feeds, if the usual `Program` will not do."""
    multiplies_in_place: ClassVar[bool] = False
    shares_arena: ClassVar[bool] = False
    """Whether all regions use one piece of memory for what lives only during a call."""

    def __init__(self, name: str, xp: Any) -> None:
        self.name = name
        self.xp = xp

    def new_lock(self) -> ReadWriteLock | Turns:
        """One for a graph. Programs run, and values are read and overwritten, only under it."""
        return ReadWriteLock()

    def serving(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function that computes on this back end."""
        return function(*arguments)

    def place(
        self, array: Array, order: Literal["C"] | None = None, *, copy: bool = False
    ) -> Array:
        """The array in this back end's memory."""
        return np.asarray(array, order=order, copy=copy or None)

    def store(self, array: Array) -> Array:
        """A copy of a host array, to serve as a variable's value."""
        stored = self.host_buffer(array.shape, array.dtype)
        stored[...] = array
        return stored

    def host_buffer(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """A new array on the host, to fill and then to `adopt`."""
        return np.empty(shape, dtype)

    def adopt(self, buffer: Array) -> Array:
        """As `store`, without a copy where the back end computes on the host."""
        return buffer

    def overwrite(self, stored: Array, array: Array) -> None:
        stored[...] = array

    def fetch(self, stored: Array) -> Array:
        """A copy on the host."""
        return stored.copy()

    def limit_threads(self, count: int) -> None:
        """From now on, for the whole process."""

    def summation(
        self, rank: int, size: int, of_first: Callable[[Any], Any]
    ) -> Callable[[Array], None] | None:
        """What sums a vector over all ranks, in place, if that is not in the host's memory."""
        return None

    def claims(self, op: AnyOp, attributes: Mapping[str, Any]) -> bool:
        """Whether it compiles a composite as a whole."""
        return False

    def compiles(self, node: Node) -> bool:
        """Whether it has code for a node on tensors, leaving aside the node's bodies."""
        return False

    def can_compile(self, node: Node) -> bool:
        variables = (*node.inputs, *node.outputs)
        if not self.compiles(node) or any(v.type.element or is_narrow(v.dtype) for v in variables):
            return False
        bodies = [body for body in node.attributes.values() if isinstance(body, Subgraph)]
        return all(map(self._can_compile_body, bodies))

    def _can_compile_body(self, body: Subgraph) -> bool:
        nodes = nodes_for(body.results, set(body.parameters).__contains__)
        return isinstance(body, PlannedBody) and all(map(self.can_compile, nodes))

    def compile(self, region: Computation) -> Step:
        """A step that takes C-contiguous arrays, gives new ones, and makes the updates."""
        raise NotImplementedError


NUMPY = Backend("numpy", np)
