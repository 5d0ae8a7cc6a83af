"""Finding the op that made a NaN or an infinity."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import attrs
import numpy as np

from samediff.autodiff.gradients import gradients, summed
from samediff.backends.backend import NUMPY, Context
from samediff.backends.interpreter import Function
from samediff.backends.observing import Observer, observed_by
from samediff.backends.runner import Runner, split_feeds
from samediff.compiler.specialization import Computation
from samediff.errors import GraphError
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import FLOATS, LIST, Array
from samediff.graph.node import Node
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import Feeds, SDVariable, VariableType
from samediff.graph.walk import ancestors
from samediff.ops.elementwise.floats import isinf
from samediff.ops.elementwise.logic import isnan
from samediff.ops.reducing.reductions import reduce_any

_KINDS = {"NaN": (isnan, np.isnan), "an infinity": (isinf, np.isinf)}


@attrs.frozen(repr=False)
class Fault:
    """`variable` is the result of the op that is to blame, or the feed or value that is."""

    variable: SDVariable
    description: str

    def __repr__(self) -> str:
        return self.description


def find_fault(
    runner: Runner, feeds: Feeds | None, targets: Sequence[SDVariable], *, training: bool
) -> Fault | None:
    """It goes back from the targets, so NaN on the unused side of a `where` is not blamed."""
    if not targets:
        raise GraphError("expected outputs to look at; pass them, or set a loss or sd.outputs")
    graph, (fed, values) = runner.graph, split_feeds(feeds)
    given = dict(zip(graph.resolve_all(fed), values, strict=True))
    given.setdefault(graph.draws.key, runner.keys.for_step())  # That of a step that has failed.

    def evaluate(outputs: Sequence[SDVariable]) -> Sequence[Array]:
        program = runner.program(list(given), outputs, training=training, to_host=True)
        return runner.lock.reading(program, list(given.values()))

    with graph.child():
        search = _Search(evaluate, given, training)
        if fault := search.behind(targets):
            return fault
        upstream = ancestors(targets, given.__contains__)
        trained = [v for v in upstream if v.variable_type is VariableType.VARIABLE]
        if not training or not trained:
            return None
        return search.behind(gradients(summed(targets), trained, stop=given))


@attrs.frozen
class _Search:
    evaluate: Callable[[Sequence[SDVariable]], Sequence[Array]]
    given: Mapping[SDVariable, object]
    training: bool

    def behind(self, targets: Sequence[SDVariable]) -> Fault | None:
        upstream = [v for v in ancestors(targets, self.given.__contains__) if v.dtype in FLOATS]
        flags = iter(
            self.evaluate([reduce_any(test(v)) for test, _ in _KINDS.values() for v in upstream])
        )
        holders = {kind: {v for v in upstream if next(flags)} for kind in _KINDS}
        lines, blamed = [], []
        for kind, holding in holders.items():
            if (start := next((v for v in targets if v in holding), None)) is None:
                continue
            blamed.append(origin := self._origin(start, holding))
            lines += self._account(origin, kind)
            targets = self._inputs(origin)  # An infinity among them is the likely cause of NaN.
        if not blamed:
            return None
        node = blamed[0].node
        return Fault(
            node.source.outputs[0] if node and node.source else blamed[0], "\n".join(lines)
        )

    def _inputs(self, variable: SDVariable) -> Sequence[SDVariable]:
        return variable.node.inputs if variable.node and variable not in self.given else ()

    def _origin(self, variable: SDVariable, holding: set[SDVariable]) -> SDVariable:
        while (
            earlier := next((v for v in self._inputs(variable) if v in holding), None)
        ) is not None:
            variable = earlier
        return variable

    def _account(self, origin: SDVariable, kind: str) -> list[str]:
        if origin.node is None or origin in self.given:
            what = "feed for" if origin in self.given else "value of"
            return [f"the {what} {origin.name!r} holds {kind}"]
        node = origin.node
        inputs = [v for v in dict.fromkeys(node.inputs) if v.dtype != LIST]
        values = dict(zip(inputs, self.evaluate(inputs), strict=True))
        lines = [f"{kind} is first made by {'the gradient of ' * bool(node.source)}{node.declared}"]
        if inner := self._inner_node(node, values, _KINDS[kind][1]):
            lines.append(f"  inside it, by {inner}")
        shown = [v for v in node.declared.inputs if v.dtype in FLOATS and v.graph.parent is None]
        return [*lines, *map(_range, shown, self.evaluate(shown))]

    def _inner_node(
        self, node: Node, values: Mapping[SDVariable, Array], test: Callable[[Array], Array]
    ) -> Node | None:
        has_bodies = any(isinstance(value, Subgraph) for value in node.attributes.values())
        if not has_bodies or not all(variable in values for variable in node.inputs):
            return None
        context = Context(NUMPY, node.outputs[0].graph.default_float, self.training)
        with observed_by(first := _FirstMaker(test)):
            Function(Computation(list(values), node.outputs), context)(tuple(values.values()))
        return None if first.node is node.declared else first.node


@attrs.define
class _FirstMaker(Observer):
    test: Callable[[Array], Array]
    node: Node | None = None

    def computed(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        def holds(arrays: Sequence[Array]) -> bool:
            return any(array.dtype in FLOATS and self.test(array).any() for array in arrays)

        if self.node is None and holds(outputs) and not holds(inputs):
            self.node = node.declared


def _range(variable: SDVariable, value: Array) -> str:
    numbers = np.asarray(on_host(value), float)
    span = f"from {numbers.min():.6g} to {numbers.max():.6g}" if numbers.size else "empty"
    return f"  {variable.name!r}, of shape {numbers.shape}, is {span}"
