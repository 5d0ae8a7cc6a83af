"""Dividing a plan into compiled regions and the steps that run between them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from samediff.compiler.specialization import Computation
from samediff.graph.node import Node
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for


def partition(
    computation: Computation, can_compile: Callable[[Node], bool]
) -> list[Node | Computation]:
    """Steps in an order that can run: single nodes, and as few regions as possible.

    If there is a region, the last step is one, and it makes the updates.
    """
    is_input = set(computation.inputs).__contains__
    # In the order of declaration, values are used soon after they are made, and then freed.
    declared = sorted(nodes_for(computation.results, is_input), key=lambda node: node.serial)
    nodes = nodes_for([output for node in declared for output in node.outputs], is_input)
    compiled = set(filter(can_compile, nodes))
    views = {node for node in compiled if node.op.is_view}
    compiled -= views
    is_only_views = bool(nodes) and len(views) == len(nodes)
    if not compiled and not is_only_views:
        return list(nodes)

    # A view costs nothing, so every step that needs it works it out again from its base.
    base: dict[SDVariable, SDVariable] = {}
    for node in nodes:
        if node in views:
            base[node.output] = base.get(node.inputs[0], node.inputs[0])
    working = [node for node in nodes if node not in views]

    def producers(node: Node) -> list[Node]:
        bases = (base.get(variable, variable) for variable in node.inputs)
        return [variable.node for variable in bases if variable.node and not is_input(variable)]

    phase = _phases(working, compiled, producers)
    members: dict[int, list[Node]] = defaultdict(list)
    for node in working:
        members[phase[node]].append(node)

    last = _last_even(members)
    wanted: dict[int, dict[SDVariable, None]] = defaultdict(dict)

    def want(variables: Iterable[SDVariable]) -> None:
        for variable in variables:
            if variable.node in compiled:
                wanted[phase[variable.node]][variable] = None

    want(computation.outputs)
    # Views and old values are taken by the last region, before it overwrites what they show.
    rest = [
        v
        for v in dict.fromkeys(computation.outputs)
        if v in base or v in computation.updates or (v.node and phase.get(v.node) == last)
    ]
    steps: list[Node | Computation] = []
    for number in reversed(range(last + 1)):
        inside = set(members[number])
        stop = _outside(inside, views, is_input)
        if number % 2:
            uses = [output for node in members[number] for output in node.outputs]
            steps += reversed(nodes_for(uses, stop))
            want(filter(stop, ancestors(uses, stop)))
        elif inside or number == last:
            outputs = rest if number == last else list(wanted[number])
            updates = computation.updates if number == last else {}
            used = filter(stop, ancestors([*outputs, *updates.values()], stop))
            inputs = dict.fromkeys([*(v for v in used if not v.is_number), *updates])
            steps.append(Computation(list(inputs), outputs, updates))
            want(inputs)
    return steps[::-1]


def _last_even(phases: Iterable[int]) -> int:
    last = max(phases, default=0)
    return last + last % 2


def _outside(
    inside: set[Node], views: set[Node], is_input: Callable[[SDVariable], bool]
) -> Callable[[SDVariable], bool]:
    return lambda v: is_input(v) or not (v.node in inside or v.node in views)


def _phases(
    nodes: Sequence[Node], compiled: set[Node], producers: Callable[[Node], list[Node]]
) -> dict[Node, int]:
    """Even numbers for compiled nodes, and odd ones for the others."""
    phase: dict[Node, int] = {}
    for node in nodes:
        earliest = max((phase[producer] for producer in producers(node)), default=0)
        phase[node] = earliest + (earliest % 2 != (node not in compiled))
    last = _last_even(phase.values())
    needed_early: set[Node] = set()
    for node in reversed(nodes):
        if node not in compiled or node in needed_early:
            needed_early.update(producers(node))
        else:
            phase[node] = last
    return phase
