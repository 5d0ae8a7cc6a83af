"""A model of another format as plain records, which is all that a reader hands on."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from samediff.errors import ModelFormatError, VariableNotFoundError, suggest
from samediff.graph.dtypes import Array, DType
from samediff.graph.types import TensorType, public_shape
from samediff.importers.options import DeclaredShape


@attrs.frozen
class InputType:
    """That of a tensor, or of the tensors in a list.

    A name in `shape` is only a label, as real models give one name to sizes that differ.
    """

    dtype: DType
    shape: DeclaredShape
    is_list: bool = False
    is_optional: bool = False

    @classmethod
    def of(cls, type: TensorType) -> InputType:
        if type.element is not None:
            item = cls.of(type.element)
            is_list = item.is_list or not type.is_optional
            return attrs.evolve(item, is_list=is_list, is_optional=type.is_optional)
        return cls(type.dtype, None if type.shape is None else public_shape(type.shape))


@attrs.frozen(eq=False)
class ForeignNode:
    """One use of an op. Among its inputs and outputs, "" is an optional one that is left out.

    Attributes:
        attributes: Numbers, strings, dtypes, arrays, `ForeignGraph`s and tuples of those.
        version: That of the op's meaning, in a format that has versions.
        problems: What the reader found that cannot be imported. It matters if the node is needed.
        scope: Where in the source program it came from, if its name does not say.
        expansion: For an op without a rule, its definition for inputs of the given types. That is
            a graph without inputs, which uses the node's.
    """

    op_type: str
    name: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = attrs.Factory(dict)
    version: int = 0
    problems: tuple[str, ...] = ()
    scope: str = ""
    expansion: Callable[[Sequence[TensorType | None]], ForeignGraph] | None = None

    @property
    def bodies(self) -> Iterator[ForeignGraph]:
        for value in self.attributes.values():
            items = value if isinstance(value, tuple) else (value,)
            yield from (item for item in items if isinstance(item, ForeignGraph))

    @property
    def uses(self) -> list[str]:
        """Its inputs, and what its bodies take from around it."""
        captured = (name for body in self.bodies for name in body.captured)
        return [*filter(None, self.inputs), *captured]


@attrs.frozen(eq=False, slots=False)
class ForeignGraph:
    """Nodes in any order. A body may also use the tensors of the graphs around it.

    Attributes:
        constants: Only the needed ones are looked up, so a reader may load them on demand.
        overridable: Constants that may be fed, so that no rule may build their values in.
        trainable: The constants that the model calls trainable, in a format that says so.
        literals: Constants that are written among the nodes, in a format that stores weights apart.
        input_ranks: Those that a body declares.
        seed: For the random ops of the whole model, if it asks for repeatable draws.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: Sequence[ForeignNode]
    constants: Mapping[str, Array] = attrs.Factory(dict)
    overridable: Collection[str] = ()
    trainable: Collection[str] | None = None
    literals: Collection[str] = ()
    input_ranks: Mapping[str, int] = attrs.Factory(dict)
    seed: int | None = None

    @functools.cached_property
    def producers(self) -> dict[str, ForeignNode]:
        found: dict[str, ForeignNode] = {}
        for node in self.nodes:
            for name in filter(None, node.outputs):
                if name in found or name in self.constants:
                    raise ModelFormatError(f"the model defines the tensor {name!r} twice")
                found[name] = node
        return found

    @functools.cached_property
    def names(self) -> dict[str, None]:
        """Of all the tensors that it defines."""
        return dict.fromkeys([*self.inputs, *self.constants, *self.producers])

    @functools.cached_property
    def needed(self) -> list[ForeignNode]:
        """The nodes that lead from the inputs to the outputs, in an order that can run."""
        order: dict[ForeignNode, None] = {}
        started: set[ForeignNode] = set()
        stack = [(node, False) for node in self._makers(self.outputs)]
        while stack:
            node, inputs_are_done = stack.pop()
            if inputs_are_done:
                order[node] = None
            elif node not in order:
                if node in started:
                    raise ModelFormatError(f"the model has a cycle through the node {node.name!r}")
                started.add(node)
                stack += [(node, True), *((maker, False) for maker in self._makers(node.uses))]
        return list(order)

    def _makers(self, names: Sequence[str]) -> list[ForeignNode]:
        made = (name for name in reversed(names) if name not in self._given)
        return [self.producers[name] for name in made if name in self.producers]

    @functools.cached_property
    def _given(self) -> frozenset[str]:
        return frozenset(self.inputs)

    @functools.cached_property
    def used(self) -> dict[str, None]:
        """The tensors that the outputs need."""
        return dict.fromkeys([*(n for node in self.needed for n in node.uses), *self.outputs])

    @functools.cached_property
    def nested(self) -> list[ForeignGraph]:
        """Itself, and all the bodies that it needs. Each comes before those that it holds."""
        found, seen = [self], {self}
        for graph in found:
            for body in (body for node in graph.needed for body in node.bodies):
                if body not in seen:
                    seen.add(body)
                    found.append(body)
        return found

    @functools.cached_property
    def captured(self) -> list[str]:
        """The tensors that it uses and does not define."""
        return [name for name in self.used if name not in self.names]

    def cut(self, inputs: Iterable[str] | None, outputs: Iterable[str] | None) -> ForeignGraph:
        """The part between these tensors. It keeps those of its own inputs that it still needs."""
        if inputs is None and outputs is None:
            return self
        given, wanted = tuple(inputs or ()), self.outputs if outputs is None else tuple(outputs)
        for name in (*given, *wanted):
            if name not in self.names:
                raise VariableNotFoundError(
                    f"the model has no tensor named {name!r}{suggest(name, self.names)}"
                )
        part = attrs.evolve(self, inputs=given, outputs=wanted)
        kept = (name for name in self.inputs if name in part.used)
        return attrs.evolve(part, inputs=tuple(dict.fromkeys([*given, *kept])))
