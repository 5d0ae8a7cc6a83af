"""TF1's loops and branches, which are wired from Enter, Switch and Merge, as nodes with bodies.

Each node lies in a *context*: the path of loops and branches around it. The innermost contexts
are folded first, each into a node of the context around it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from samediff.errors import ModelFormatError
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import (
    NESTING_LIMIT,
    controls,
    data,
    make,
    producers_of,
    refused,
    upstream,
)

# A loop by its name and None, or a branch by its predicate and the value that takes it.
Context: TypeAlias = tuple[tuple[str, bool | None], ...]

_INPUT_COUNTS = {"Enter": 1, "Exit": 1, "NextIteration": 1, "LoopCond": 1, "Switch": 2}
WIRING = (*_INPUT_COUNTS, "Merge")


def structured(graph: ForeignGraph) -> ForeignGraph:
    """What the outputs need. An output that exists only inside a loop or a branch is dropped."""
    nodes = upstream(producers_of(graph.nodes, but=graph.inputs), graph.outputs)
    nodes = [_without_ref(node) for node in nodes]
    if not any(node.op_type in WIRING for node in nodes):
        return graph
    folding = _Folding(graph.inputs, nodes)
    outputs = tuple(name for name in graph.outputs if not folding.contexts.get(name))
    return ForeignGraph(graph.inputs, outputs, folding.fold())


def _without_ref(node: ForeignNode) -> ForeignNode:
    op_type = node.op_type.removeprefix("Ref")
    if op_type in _INPUT_COUNTS and len(data(node.inputs)) != _INPUT_COUNTS[op_type]:
        raise ModelFormatError(f"expected {_INPUT_COUNTS[op_type]} inputs at {node.name!r}")
    return attrs.evolve(node, op_type=op_type) if op_type in (*WIRING, "Identity") else node


def _alias(node: ForeignNode, *inputs: str) -> ForeignNode:
    """The node as an Identity of its first input."""
    outputs = node.outputs[0], node.outputs[-1]
    return ForeignNode("Identity", node.name, inputs or node.inputs, outputs)


@attrs.define
class _Loop:
    """`variables` holds the first value and the next one of each Merge."""

    gate: ForeignNode
    condition: str = ""
    variables: dict[str, tuple[str, str]] = attrs.Factory(dict)


class _Folding:
    def __init__(self, inputs: tuple[str, ...], nodes: Sequence[ForeignNode]) -> None:
        self.contexts: dict[str, Context] = {}
        self._producers = producers_of(nodes, but=inputs)
        self._nodes: defaultdict[Context, list[ForeignNode]] = defaultdict(list)
        self._loops: dict[Context, _Loop] = {}
        self._merges: defaultdict[Context, list[ForeignNode]] = defaultdict(list)
        self._origins: dict[str, str] = {}
        acyclic = [*map(self._without_cycle, nodes), *self._gates(nodes)]
        for node in ForeignGraph(inputs, tuple(n.outputs[-1] for n in acyclic), acyclic).needed:
            self._place(node)

    def _is_made_by(self, name: str, op_type: str) -> bool:
        return name in self._producers and self._producers[name].op_type == op_type

    @staticmethod
    def _gate_name(enter: ForeignNode) -> str:
        return f"^{enter.attributes.get('frame_name')}/frame"

    def _gates(self, nodes: Iterable[ForeignNode]) -> list[ForeignNode]:
        """A node for each loop, which all that enters it goes through."""
        entering: defaultdict[str, list[str]] = defaultdict(list)
        for node in nodes:
            if node.op_type == "Enter":
                entering[self._gate_name(node)] += node.inputs
        return [make("NoOp", name, inputs, is_gate=True) for name, inputs in entering.items()]

    def _without_cycle(self, node: ForeignNode) -> ForeignNode:
        if node.op_type == "Enter":
            return attrs.evolve(node, inputs=(node.inputs[0], self._gate_name(node)))
        later = [name for name in data(node.inputs) if self._is_made_by(name, "NextIteration")]
        if node.op_type != "Merge" or not later:
            return node
        first = tuple(name for name in node.inputs if name not in later)
        return attrs.evolve(node, inputs=first, attributes={"next": later[0]})

    def _add(self, node: ForeignNode, context: Context) -> None:
        if len(context) > NESTING_LIMIT:
            raise ModelFormatError(f"loops and branches nest more than {NESTING_LIMIT} deep")
        self._nodes[context].append(node)
        self.contexts.update(dict.fromkeys(node.outputs, context))
        if node.op_type == "Identity" and node.inputs:
            self._origins[node.outputs[0]] = self._origins.get(node.inputs[0], node.inputs[0])

    def _place(self, node: ForeignNode) -> None:
        around = [self.contexts.get(name, ()) for name in node.inputs]
        context = max(around, key=len, default=())
        loop = self._loops.get(context)
        if node.op_type == "Merge" and "next" not in node.attributes:
            self._place_merge(node)
        elif any(other != context[: len(other)] for other in around):
            self._add(refused(node, "on tensors of different loops or branches"), ())
        elif node.attributes.get("is_gate"):
            self._add(node, context)
            self._loops[*context, (node.outputs[0], None)] = _Loop(node)
        elif node.op_type == "Enter":
            self._add(_alias(node, node.inputs[0]), (*context, (node.inputs[1], None)))
        elif node.op_type == "Switch" and not self._is_made_by(node.inputs[1], "LoopCond"):
            predicate = self._origins.get(node.inputs[1], node.inputs[1])
            self._add(make("NoOp", node.outputs[-1], node.inputs), context)
            for name, side in zip(data(node.outputs), (False, True), strict=False):
                inputs = (node.inputs[0], node.outputs[-1])
                self._add(make("Identity", name, inputs), (*context, (predicate, side)))
        elif node.op_type not in WIRING:
            self._add(node, context)
        elif loop is None:
            self._add(refused(node, "outside a loop"), context)
        else:
            self._place_in_loop(node, context, loop)

    def _place_in_loop(self, node: ForeignNode, context: Context, loop: _Loop) -> None:
        source = self._producers.get(node.inputs[0])
        merge = self._origins.get(node.inputs[0], "")
        if node.op_type == "Merge" and source and source.op_type == "Enter":
            loop.variables[node.name] = source.inputs[0], node.attributes["next"]
            self.contexts[node.name] = context
            self._add(make("NoOp", node.outputs[-1]), context)
        elif node.op_type == "Switch":
            self._add(make("NoOp", node.outputs[-1], controls(node.inputs)), context)
            for name in data(node.outputs):
                self._add(make("Identity", name, (node.inputs[0], node.outputs[-1])), context)
        elif node.op_type == "Exit" and merge in loop.variables and loop.condition:
            self._add(_alias(node, f"{merge}/last"), context[:-1])
        elif node.op_type in ("LoopCond", "NextIteration"):
            self._add(_alias(node), context)
            if node.op_type == "LoopCond":
                loop.condition = node.name
        else:
            self._add(refused(node, "that is not wired as tf.while_loop does it"), context[:-1])

    def _place_merge(self, node: ForeignNode) -> None:
        sides = {self.contexts.get(name, ()): name for name in data(node.inputs)}
        context = max(sides, key=len, default=())
        predicate, _ = context[-1] if context else ("", None)
        branches = [(*context[:-1], (predicate, side)) for side in (True, False)]
        if len(data(node.inputs)) == 1:
            self._add(_alias(node), context)
        elif len(data(node.inputs)) == 2 and set(sides) == set(branches):
            chosen = attrs.evolve(node, inputs=tuple(sides[branch] for branch in branches))
            self._merges[branches[0]].append(chosen)
            self._add(_alias(node, f"{node.name}/chosen", *controls(node.inputs)), context[:-1])
            # The second result is the position of the input that was taken.
            picks_second = predicate
            if chosen.inputs[0] == node.inputs[0]:
                picks_second = f"{node.name}/is_false"
                self._add(make("LogicalNot", picks_second, [predicate]), context[:-1])
            position = make("Cast", f"{node.name}:1", [picks_second], DstT=np.dtype("int32"))
            self._add(position, context[:-1])
        else:
            self._add(refused(node, "of anything but the two branches of one predicate"), ())

    def fold(self) -> list[ForeignNode]:
        for context in sorted([*self._loops, *self._merges], key=len, reverse=True):
            is_loop = context in self._loops
            folded = [self._fold_loop(context)] if is_loop else self._fold_branches(context)
            self._nodes[context[:-1]] += folded
        return self._nodes[()]

    def _fold_loop(self, context: Context) -> ForeignNode:
        loop, nodes = self._loops[context], self._nodes[context]
        names, values = tuple(loop.variables), loop.variables.values()
        cond = ForeignGraph(names, (loop.condition,), nodes)
        body = ForeignGraph(names, tuple(later for _, later in values), nodes)
        inputs = (*(first for first, _ in values), *loop.gate.outputs)
        outputs = tuple(f"{name}/last" for name in names)
        name = loop.gate.name.removesuffix("/frame")
        return ForeignNode("While", name, inputs, outputs, {"bodies": (cond, body)})

    def _fold_branches(self, if_true: Context) -> list[ForeignNode]:
        predicate = if_true[-1][0]
        branches = [self._nodes[*if_true[:-1], (predicate, side)] for side in (True, False)]
        sides, folded = [producers_of(nodes) for nodes in branches], []
        for merges in _sharing_work(self._merges[if_true], sides[0] | sides[1]):
            results = zip(*(merge.inputs for merge in merges), strict=True)
            bodies = tuple(
                ForeignGraph((), names, upstream(producers, names))
                for names, producers in zip(results, sides, strict=True)
            )
            outputs = tuple(f"{merge.name}/chosen" for merge in merges)
            folded.append(
                ForeignNode("If", merges[0].name, (predicate,), outputs, {"bodies": bodies})
            )
        return folded


def _sharing_work(
    merges: Sequence[ForeignNode], producers: dict[str, ForeignNode]
) -> list[list[ForeignNode]]:
    """The merges in groups, as one predicate may steer several conds that follow each other."""
    groups: dict[int, list[ForeignNode]] = {}
    owners: dict[ForeignNode, ForeignNode] = {}
    group_of: dict[ForeignNode, int] = {}
    for number, merge in enumerate(merges):
        met, seen, pending = set(), set(), list(merge.inputs)
        while pending:
            node = producers.get(pending.pop())
            if node is None or node in seen:
                continue
            seen.add(node)
            is_work = node.op_type not in ("Identity", "Const", "NoOp")
            if is_work and owners.setdefault(node, merge) is not merge:
                met.add(group_of[owners[node]])
            else:
                pending += node.uses
        groups[number] = [*(other for n in sorted(met) for other in groups.pop(n)), merge]
        group_of.update(dict.fromkeys(groups[number], number))
    return list(groups.values())
