"""Assignments and assertions as plain flows of values, after which no control input is left."""

from __future__ import annotations

import re
from collections.abc import Sequence

import attrs

from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import (
    Index,
    all_nodes,
    data,
    make,
    producers_of,
    refusal,
    upstream,
    with_bodies,
)

VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
ASSIGNMENTS = ("Assign", "AssignVariableOp")
_WRITES = re.compile(
    r"(Resource)?(Assign|(Sparse)?Apply[A-Z]|CountUpTo|StridedSliceAssign"
    r"|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max))"
)
_STATE = "a variable that carries state from call to call (name it in inputs= to feed that state)"
_INNER_WRITE = "a variable that is assigned inside a loop or a branch"


def is_write(node: ForeignNode) -> bool:
    return bool(_WRITES.match(node.op_type) and data(node.inputs))


def without_effects(graph: ForeignGraph) -> ForeignGraph:
    """The graph must be in order, and hold only what its outputs need."""
    index = Index(graph)
    if any(map(is_write, all_nodes(graph))):
        graph = _Writes(graph, index).threaded()
    checks: dict[ForeignNode, str] = {}
    nodes = _checking_nodes(graph, index, checks)
    producers = producers_of(graph.nodes, but=graph.inputs)
    guards = {
        name: found
        for name in (graph.outputs if checks else ())
        if (found := [checks[node] for node in upstream(producers, [name]) if node in checks])
    }
    # An output's name goes to the tensor that has passed its checks.
    unchecked = {name: f"{name}/unchecked" for name in guards}
    nodes = [_renamed(node, unchecked) for node in nodes] if guards else nodes
    nodes += [make("_Checked", name, [unchecked[name], *guards[name]]) for name in guards]
    return attrs.evolve(graph, nodes=nodes)


def _renamed(node: ForeignNode, new: dict[str, str]) -> ForeignNode:
    def names(old: Sequence[str]) -> tuple[str, ...]:
        return tuple(new.get(name, name) for name in old)

    def body(old: ForeignGraph) -> ForeignGraph:
        return ForeignGraph(old.inputs, names(old.outputs), [_renamed(n, new) for n in old.nodes])

    changed = attrs.evolve(node, inputs=names(node.inputs), outputs=names(node.outputs))
    return with_bodies(changed, body)


class _Writes:
    """Makes each use of a variable read the value that was last assigned to it."""

    def __init__(self, graph: ForeignGraph, index: Index) -> None:
        self._graph, self._index = graph, index
        self._current: dict[str, str] = {}
        self._variables: dict[str, str] = {}  # By the result of a write, which is its variable.
        self._refusals: list[ForeignNode] = []
        outermost = set(graph.nodes)
        for node in filter(is_write, all_nodes(graph)):
            variable = self._variables[node.outputs[0]] = self._variable(node.inputs[0])
            if node not in outermost:
                self._current[variable] = self._refuse(node, _INNER_WRITE)
        self._unfollowed = set(self._current)
        for variable in dict.fromkeys(self._variables.values()):
            if variable not in self._unfollowed and index.maker(variable, *VARIABLES):
                self._current[variable] = self._refuse(index.producers[variable], _STATE)
        self._stale = set(self._current.values())
        self._used = {*graph.outputs, *(name for n in graph.nodes for name in data(n.uses))}

    def _variable(self, name: str) -> str:
        origin = self._index.origin(name)
        return self._variables.get(origin, origin)

    def _refuse(self, node: ForeignNode, problem: str) -> str:
        name = f"{node.name}/state"
        self._refusals.append(attrs.evolve(refusal(name, problem), name=node.name))
        return name

    def threaded(self) -> ForeignGraph:
        nodes = []
        for original in self._graph.nodes:
            node = self._reading(original)
            if is_write(node):
                variable = self._variables[node.outputs[0]]
                # A model that uses the result of an update asks what one update would give.
                is_asked = node.outputs[0] in self._used and variable not in self._unfollowed
                if is_asked and node.inputs[0] in self._stale:
                    node = attrs.evolve(node, inputs=(variable, *node.inputs[1:]))
                if variable not in self._unfollowed:
                    self._current[variable] = node.outputs[0]
            if node.op_type in ASSIGNMENTS:
                node = attrs.evolve(node, op_type="Identity", inputs=node.inputs[1:], attributes={})
            nodes.append(node)
        return attrs.evolve(self._graph, nodes=[*self._refusals, *nodes])

    def _reading(self, node: ForeignNode) -> ForeignNode:
        def read(names: Sequence[str]) -> tuple[str, ...]:
            return tuple(self._current.get(self._index.origin(name), name) for name in names)

        def body(old: ForeignGraph) -> ForeignGraph:
            return ForeignGraph(old.inputs, read(old.outputs), [*map(self._reading, old.nodes)])

        inputs = read(node.inputs)
        if is_write(node):
            inputs = (*read([self._variables[node.outputs[0]]]), *inputs[1:])
        return with_bodies(attrs.evolve(node, inputs=inputs), body)


def _checking_nodes(
    graph: ForeignGraph, index: Index, checks: dict[ForeignNode, str]
) -> list[ForeignNode]:
    """The graph's nodes without control tensors.

    `checks` gets each node that asserts something, with a tensor whose computing does that.
    """
    nodes = []
    for original in graph.nodes:
        node = attrs.evolve(original, inputs=data(original.inputs), outputs=data(original.outputs))
        check = f"{node.name}/check"
        if node.op_type == "Assert":
            message = " ".join(text for name in node.inputs[1:] for text in index.strings(name))
            said = f"the assertion {node.name!r} failed{': ' * bool(message)}{message}"
            made = [make("Assert", check, node.inputs[:1], message=said)]
        elif node.op_type.startswith("CheckNumerics"):
            is_finite = make("IsFinite", f"{node.name}/is_finite", node.outputs[:1])
            made = [node, is_finite, make("Assert", check, is_finite.outputs, message=node.name)]
        elif is_write(node) and index.maker(node.inputs[0], "If", "Case", "While"):
            made = [refusal(check, "an assignment to a variable that a branch or a loop chooses")]
        elif any(node.bodies):
            made = _checking_bodies(node, index, check)
        else:
            made = [node] if node.outputs else []
        if made and check in made[-1].outputs:
            checks[original] = check
        nodes += made
    return nodes


def _checking_bodies(node: ForeignNode, index: Index, check: str) -> list[ForeignNode]:
    """The node, with `check` as one more result if its bodies assert anything."""
    bodies, found = [], []
    for body in node.bodies:
        checks: dict[ForeignNode, str] = {}
        nodes = _checking_nodes(body, index, checks)
        bodies.append(ForeignGraph(body.inputs, data(body.outputs), nodes))
        found.append(list(checks.values()))
    if not any(found):
        return [attrs.evolve(node, attributes={"bodies": tuple(bodies)})]

    is_loop = node.op_type == "While"
    carried = (f"{check}/so_far",) * is_loop
    for i, (body, checks_inside) in enumerate(zip(bodies, found, strict=True)):
        result, outputs = f"{check}/{i}", body.outputs
        last = make("_Checks", result, [*carried, *checks_inside])
        if is_loop and i == 0:  # A condition has no room for another result.
            last, outputs = make("_Checked", result, [*outputs, *checks_inside]), ()
        bodies[i] = ForeignGraph((*body.inputs, *carried), (*outputs, result), [*body.nodes, last])
    start = [make("_Checks", f"{check}/start")] * is_loop
    inputs = (*node.inputs, *(first.name for first in start))
    attributes = {"bodies": tuple(bodies)}
    return [
        *start,
        ForeignNode(node.op_type, node.name, inputs, (*node.outputs, check), attributes),
    ]
