"""The base of all graphs: where new nodes go."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from samediff.errors import GraphError, ShapeError, UsageError
from samediff.graph import inference
from samediff.graph.arrays import on_host
from samediff.graph.draws import Stream
from samediff.graph.dtypes import INTEGERS, Array, DType
from samediff.graph.facts import Facts
from samediff.graph.node import Node
from samediff.graph.sizes import Shape, Size, open_size, product
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType

if TYPE_CHECKING:
    from samediff.graph.named import NamedGraph
    from samediff.graph.op import AnyOp
    from samediff.graph.users import Users

_MOST_SIZES = 100_000

_innermost: ContextVar[Graph | None] = ContextVar("innermost graph", default=None)
_host: ContextVar[Graph | None] = ContextVar("graph of the op being expanded", default=None)


def host_graph() -> Graph | None:
    return _host.get()


class ValueNeeded(Exception):  # noqa: N818 - a signal to the planner, never shown
    """A composite's expansion depends on the elements of one of its operands."""

    def __init__(self, variable: SDVariable) -> None:
        self.variable = variable


class TooManyNodes(Exception):  # noqa: N818 - a signal to the importer, which no trial may catch
    """A root has used up its `nodes_left`."""


class UnknownValue(GraphError):  # noqa: N818 - a signal to declare the op for later planning
    """A value or a size was asked for that only a plan can know."""


class Graph:
    """A place for nodes. Nodes point only at their inputs, so a graph need not list them.

    A child graph may use the variables of its ancestors, and leaves no trace in them. Loop
    bodies, training steps and trial expansions are all built in children.

    Attributes:
        is_planning: Whether sizes have values, so that a composite may ask for elements too.
        source: The declared node that new nodes derive from.
        makes_gradients: Whether new nodes are part of a gradient.
        stream: What new random nodes draw from.
        inferred: On a root, the result types of subgraphs.
        multiplies_in_place: On a plan's root, whether products read patches and permuted rows where
            they lie. Images then do best with their channels last, and sequences batch first.
        pinned: On a plan's root, the values of the inputs that it holds for only.
        replacements: On a root, each variable that `replace` was called for, with its successor.
        users: On a root, the index that `replace` keeps.
        differentiates_outside: Whether a gradient by an ancestor's variable was declared here.
        nodes_left: On a root, how many more it and its children may take.
    """

    def __init__(self, default_float: DType, *, training: bool = False) -> None:
        self.default_float = default_float
        self.training = training
        self.facts = Facts()
        self.root: Graph = self
        self.parent: Graph | None = None
        self.is_planning = False
        self.source: Node | None = None
        self.makes_gradients = False
        self.stream: Stream | None = None
        self.inferred: dict[Hashable, Sequence[TensorType] | None] = {}
        self.multiplies_in_place = False
        self.pinned: dict[SDVariable, Array] = {}
        self.replacements: list[tuple[SDVariable, SDVariable]] = []
        self.users: Users | None = None
        self.differentiates_outside = False
        self.nodes_left = math.inf

    @property
    def current(self) -> Graph:
        """The graph that takes new nodes: the innermost open child, else the root."""
        graph = _innermost.get()
        return graph if graph is not None and graph.root is self.root else self.root

    @contextlib.contextmanager
    def child(self, *, may_plan: bool = True) -> Iterator[Graph]:
        """Without `may_plan`, sizes that depend on values stay open, as they do while declaring."""
        child = Graph(self.default_float, training=self.training)
        child.facts, child.root, child.parent = self.facts, self.root, self
        child.is_planning, child.source = self.is_planning and may_plan, self.source
        child.stream, child.makes_gradients = self.stream, self.makes_gradients
        token = _innermost.set(child)
        try:
            yield child
        finally:
            _innermost.reset(token)

    @contextlib.contextmanager
    def hosting(self) -> Iterator[None]:
        """Meanwhile all namespaces declare here, so that an op's definition may use any of them."""
        token = _host.set(self)
        try:
            yield
        finally:
            _host.reset(token)

    @contextlib.contextmanager
    def deriving_from(self, node: Node | None, *, as_gradient: bool = False) -> Iterator[None]:
        """Errors in the nodes that are added meanwhile will name `node`, if there is one."""
        outer = self.source, self.makes_gradients
        if node is not None:
            self.source, as_gradient = node.declared, as_gradient or node.is_gradient
        self.makes_gradients |= as_gradient
        try:
            yield
        finally:
            self.source, self.makes_gradients = outer

    @contextlib.contextmanager
    def drawing_from(self, key: SDVariable | None) -> Iterator[None]:
        """The random nodes that are added meanwhile form a stream of their own, with this key."""
        outer, self.stream = self.stream, None if key is None else Stream(key)
        try:
            yield
        finally:
            self.stream = outer

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """Undo what is declared meanwhile if it ends in an error."""
        return contextlib.nullcontext()

    def note_derivative_by(self, variable: SDVariable) -> None:
        graph: Graph | None = self
        while graph is not None and graph is not variable.graph:
            graph.differentiates_outside, graph = True, graph.parent

    def can_see(self, variable: SDVariable) -> bool:
        graph: Graph | None = self
        while graph is not None and graph is not variable.graph:
            graph = graph.parent
        return graph is not None

    def require_visible(self, variable: SDVariable) -> SDVariable:
        if self.can_see(variable):
            return variable
        if variable.graph.root is self.root:
            raise GraphError(
                f"{variable.name!r}, declared at {variable.origin}, is used outside the body "
                "that made it; return it from the body instead"
            )
        raise GraphError(f"{variable.name!r} belongs to another graph")

    def apply(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        """The results of the op, on inputs whose dtypes already agree."""
        try:
            types = inference.infer(self, op, inputs, attributes)
        except ValueNeeded as needed:
            if needed.variable.graph is self.root:
                raise
            # A plan can wait only for its own variables. It will ask again when it gets this node.
            with self.child(may_plan=False) as trial:
                types = inference.infer(trial, op, inputs, attributes)
        return self.add_node(op, inputs, attributes, types)

    def add_node(
        self,
        op: AnyOp,
        inputs: Sequence[SDVariable],
        attributes: Mapping[str, Any],
        types: Sequence[TensorType],
    ) -> tuple[SDVariable, ...]:
        self.root.nodes_left -= 1
        if self.root.nodes_left < 0:
            raise TooManyNodes
        node = Node(op, tuple(inputs), attributes, self.source, self.makes_gradients)
        node.outputs = tuple([self.result_of(node, type) for type in types])
        return node.outputs

    def result_of(self, node: Node, type: TensorType) -> SDVariable:
        kind = VariableType.ARRAY if type.element is None else VariableType.SEQUENCE
        return self.adopt(SDVariable(self, type, kind, node))

    def parameter(self, type: TensorType) -> SDVariable:
        variable = SDVariable(self, type, VariableType.PLACEHOLDER)
        variable.label = "parameter"
        return self.adopt(variable)

    def literal(self, array: Array) -> SDVariable:
        """A constant that takes `array` as its own."""
        return self.adopt(
            SDVariable(self, TensorType.of(array), VariableType.CONSTANT, None, array)
        )

    def adopt(self, variable: SDVariable) -> SDVariable:
        """Called for each new variable."""
        if self.root is not self:
            self.root.adopt_from_child(variable)
        return variable

    def adopt_from_child(self, variable: SDVariable) -> None:
        """Called on the root for each new variable of a descendant."""

    def name_results(self, results: Sequence[SDVariable], name: str) -> None:
        """Apply an op's ``name=``. Further results get ``:1``, ``:2`` and so on."""
        for position, variable in enumerate(results):
            self.rename(variable, f"{name}:{position}" if position else name)

    def rename(self, variable: SDVariable, name: str) -> None:
        variable.label = name

    def lookup(self, name: str) -> SDVariable:
        if self.parent is None:
            raise UsageError(f"expected a variable or an array, got the string {name!r}")
        return self.root.lookup(name)

    def owner_of(self, variable: SDVariable) -> NamedGraph:
        raise GraphError(f"{variable.name!r} exists only inside the body that made it")

    def elements(self, variable: SDVariable) -> Shape:
        """The elements of an integer scalar or vector, as sizes that may be negative.

        `variable` must be an operand of the composite that asks.
        """
        INTEGERS.require(variable.dtype, "sizes")
        if variable.rank > 1:
            raise ShapeError(f"expected sizes in a scalar or a vector, got shape {variable.shape}")
        if isinstance(count := product(variable.sizes), int) and count > _MOST_SIZES:
            raise ShapeError(f"expected {_MOST_SIZES:,} sizes at most, got {count:,}")
        if variable.type.known is not None:
            return tuple(variable.type.known.flat)
        if self.is_planning:
            # The types of long constants do not hold their elements.
            if variable.stored is None:
                raise ValueNeeded(variable)
            return tuple(self.value(variable).ravel().tolist())
        if not isinstance(count, int):
            raise inference.UnknownLength(variable)
        return tuple(open_size() for _ in range(count))

    def fixed(self, size: Size) -> int:
        """The size as a number. Each number gets a plan of its own, so prefer expressions."""
        (number,) = self.facts.pinned([size])
        if not isinstance(number, int):
            raise UnknownValue("expected a size that is known before the graph runs")
        return number

    def value(self, variable: SDVariable) -> Array:
        """As `fixed`, for the elements of a small operand of the composite that asks."""
        if variable.stored is not None and variable.variable_type is VariableType.CONSTANT:
            return np.asarray(on_host(variable.stored))
        if variable in self.root.pinned:
            return self.root.pinned[variable]
        if (known := variable.type.known) is not None:
            return np.array([*map(self.fixed, known.flat)], variable.dtype).reshape(known.shape)
        if self.is_planning:
            raise ValueNeeded(variable)
        raise UnknownValue(f"expected {variable.name!r} to be known before the graph runs")
