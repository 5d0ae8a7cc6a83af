"""One graph from a graph and its functions, in which no two tensors share a name.

Calls give way to their functions' nodes. Branches take nothing as inputs, and loops only what
changes: the rest they use from around them, so that rules see constants as constants.
"""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence

import attrs

from samediff.errors import ModelFormatError
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.frames import structured
from samediff.importers.tensorflow.nodes import (
    NESTING_LIMIT,
    TENSOR_LIMIT,
    Index,
    controls,
    data,
    is_control,
    make,
)
from samediff.importers.tensorflow.reading import Reader

_LOOP_DEPTH = 4  # Each loop around a body may double the time that tracing it takes.
_NAME = re.compile(r"(\^?)(.*?)((?::\d+)?)", re.DOTALL)


def _parts(name: str) -> tuple[str, ...]:
    """The mark of a control tensor, the node's name, and the result's position."""
    match = _NAME.fullmatch(name)
    assert match is not None
    return match.groups()


def _passed_on(node: ForeignNode) -> list[ForeignNode]:
    """Each result is the input at its position, whatever else the node takes."""
    done = make("NoOp", node.outputs[-1], node.inputs)
    pairs = zip(data(node.outputs), data(node.inputs), strict=False)
    return [done, *(make("Identity", result, (x, *done.outputs)) for result, x in pairs)]


@attrs.frozen
class _Scope:
    """One use of a graph. `tensors` and `stems` hold the new names of its tensors and nodes."""

    caller: str
    tensors: MutableMapping[str, str]
    stems: dict[str, str] = attrs.Factory(dict)

    def find(self, names: Iterable[str]) -> tuple[str, ...]:
        """Nothing has to wait for an input, so its control tensor is left out."""
        for name in data(names := tuple(names)):
            if name not in self.tensors:
                raise ModelFormatError(f"the model uses the tensor {name!r} and never defines it")
        return tuple(self.tensors[name] for name in names if name in self.tensors)


class Inliner:
    """`reserved` are names that no tensor may keep."""

    def __init__(self, reader: Reader, reserved: Iterable[str] = ()) -> None:
        self._reader, self._taken = reader, dict.fromkeys(reserved, 0)
        self._functions: dict[str, ForeignGraph] = {}
        self._measures: dict[ForeignGraph, tuple[int, int]] = {}
        self._constants: list[ForeignNode] = []
        self._constant_names: dict[int, str] = {}

    def flatten(self, graph: ForeignGraph) -> tuple[list[ForeignNode], dict[str, str]]:
        """The nodes in an order that can run, and the new names of the graph's own tensors."""
        graph = structured(graph)
        self._measure(graph, 0)
        scope = _Scope("", {})
        for name in (*graph.inputs, *(name for node in graph.needed for name in node.outputs)):
            scope.tensors[name] = self._rename(name, scope)
        nodes = self._expand(graph, scope)
        return [*self._constants, *nodes], dict(scope.tensors)

    def _function(self, name: str) -> ForeignGraph:
        if name not in self._functions:
            self._functions[name] = structured(self._reader.function(name))
        return self._functions[name]

    def _callees(self, node: ForeignNode) -> list[ForeignGraph]:
        return [*node.bodies, *map(self._function, node.attributes.get("_functions", ()))]

    def _measure(self, graph: ForeignGraph, depth: int) -> tuple[int, int]:
        """How many tensors the graph will have and how deeply it nests, before any is made."""
        if graph not in self._measures and depth <= NESTING_LIMIT:
            size = height = 0
            for node in graph.needed:
                size += len(node.outputs)
                step = _LOOP_DEPTH if node.op_type == "While" else 1
                for callee in self._callees(node):
                    inner_size, inner_height = self._measure(callee, depth + step)
                    size, height = size + inner_size, max(height, inner_height + step)
            self._measures[graph] = size, height
        size, height = self._measures.get(graph, (0, 0))
        if depth + height > NESTING_LIMIT:
            raise ModelFormatError(
                f"the model's functions call themselves, or nest more than {NESTING_LIMIT} deep"
                f" (a loop counts as {_LOOP_DEPTH})"
            )
        if size > TENSOR_LIMIT:
            raise ModelFormatError(f"the model has more than {TENSOR_LIMIT:,} tensors")
        return size, height

    def _rename(self, name: str, scope: _Scope) -> str:
        """A name that is taken gets that of the caller in front, and then a number behind."""
        mark, stem, position = _parts(name)
        if stem not in scope.stems:
            is_prefixed = stem in self._taken and scope.caller
            base = new = f"{scope.caller}/{stem}" if is_prefixed else stem
            while new in self._taken:
                self._taken[base] += 1
                new = f"{base}_{self._taken[base]}"
            self._taken[new], scope.stems[stem] = 0, new
        self._reader.name_lengths.spend(len(scope.stems[stem]))
        return f"{mark}{scope.stems[stem]}{position}"

    def _expand(self, graph: ForeignGraph, scope: _Scope) -> list[ForeignNode]:
        nodes = []
        for original in graph.needed:
            inputs = scope.find(original.inputs)
            outputs = tuple(self._rename(name, scope) for name in original.outputs)
            scope.tensors.update(zip(original.outputs, outputs, strict=True))
            name = self._rename(original.name, scope)
            node = attrs.evolve(original, name=name, inputs=inputs, outputs=outputs)
            if node.op_type == "Const":
                nodes += self._constant(node)
            elif node.op_type in ("IdentityN", "Print"):
                nodes += _passed_on(node)
            elif not (callees := self._callees(node)):
                nodes.append(node)
            elif node.op_type == "Call":
                nodes += self._call(node, *callees)
            else:
                # A function sees nothing around it, whereas a body folded from TF1's wiring does.
                around = {} if "_functions" in node.attributes else scope.tensors
                fold = self._loop if node.op_type == "While" else self._branches
                nodes += fold(node, callees, around)
        return nodes

    def _constant(self, node: ForeignNode) -> list[ForeignNode]:
        """It is stored once and outside all bodies, however often its function is called."""
        first = self._constant_names.setdefault(id(node.attributes["value"]), node.name)
        if first != node.name:
            return [ForeignNode("Identity", node.name, (first, *node.inputs), node.outputs)]
        self._constants.append(attrs.evolve(node, inputs=(), outputs=node.outputs[:1]))
        return [make("NoOp", node.outputs[-1], node.inputs)]

    def _body(
        self,
        node: ForeignNode,
        callee: ForeignGraph,
        arguments: Sequence[str],
        result_count: int,
        around: MutableMapping[str, str],
    ) -> ForeignGraph:
        """Its last output is a control tensor that waits for all that it does."""
        if len(callee.inputs) != len(arguments) or len(data(callee.outputs)) < result_count:
            raise ModelFormatError(
                f"the node {node.name!r} does not fit the function that it calls"
            )
        scope = _Scope(
            node.name, ChainMap(dict(zip(callee.inputs, arguments, strict=True)), around)
        )
        nodes = self._expand(callee, scope)
        outputs = scope.find(callee.outputs)
        done = make("NoOp", self._rename(f"^{node.name}/done", scope), outputs)
        return ForeignGraph((), (*data(outputs)[:result_count], *done.outputs), [*nodes, done])

    def _call(self, node: ForeignNode, callee: ForeignGraph) -> list[ForeignNode]:
        count = min(len(data(node.outputs)), len(data(callee.outputs)))
        body = self._body(node, callee, data(node.inputs), count, {})
        done = make("NoOp", node.outputs[-1], (body.outputs[-1], *controls(node.inputs)))
        pairs = zip(node.outputs, data(body.outputs), strict=False)
        return [*body.nodes, done, *(make("Identity", o, (x, *done.outputs)) for o, x in pairs)]

    def _branches(
        self, node: ForeignNode, callees: Sequence[ForeignGraph], around: MutableMapping[str, str]
    ) -> list[ForeignNode]:
        # A node without results has been given a name for one all the same.
        outputs = data(node.outputs)[: len(data(callees[0].outputs))]
        bodies = tuple(
            self._body(node, c, data(node.inputs)[1:], len(outputs), around) for c in callees
        )
        inputs = (*data(node.inputs)[:1], *controls(node.inputs))
        outputs += controls(node.outputs)
        return [ForeignNode(node.op_type, node.name, inputs, outputs, {"bodies": bodies})]

    def _loop(
        self, node: ForeignNode, callees: Sequence[ForeignGraph], around: MutableMapping[str, str]
    ) -> list[ForeignNode]:
        first, last = data(node.inputs), data(node.outputs)
        if len(callees) != 2 or not len(first) == len(last) == len(callees[1].inputs):
            raise ModelFormatError(f"the loop {node.name!r} does not fit its functions")
        own = _Scope(node.name, {})
        state = [self._rename(name, own) for name in callees[1].inputs]
        cond = self._body(node, callees[0], state, 1, around)
        body = self._body(node, callees[1], state, len(state), around)
        index = Index(body)
        is_fixed = [index.origin(b) == a for a, b in zip(state, body.outputs, strict=False)]

        def changing(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(n for i, n in enumerate(names) if is_control(n) or not is_fixed[i])

        def aliases(names: Sequence[str], *waits_for: str) -> list[ForeignNode]:
            rows = zip(names, first, is_fixed, strict=True)
            return [make("Identity", name, (x, *waits_for)) for name, x, fixed in rows if fixed]

        bodies = (
            ForeignGraph(changing(state), cond.outputs, [*aliases(state), *cond.nodes]),
            ForeignGraph(changing(state), changing(body.outputs), [*aliases(state), *body.nodes]),
        )
        done = controls(node.outputs) or (self._rename(f"^{node.name}/end", own),)
        outputs = (*changing(last), *done)
        loop = ForeignNode("While", node.name, changing(node.inputs), outputs, {"bodies": bodies})
        return [loop, *aliases(last, *done)]
