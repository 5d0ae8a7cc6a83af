"""Telling a model's learned weights from the constants that only look like them."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from typing import TypeAlias

import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import FLOATS, Array
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.weight_uses import LAYERS, SCALED, Role, role_of

Place: TypeAlias = tuple[ForeignGraph, str]
"""A tensor, by the graph that defines it and its name there."""

_NAMED_AS_WEIGHT = re.compile(r"(^|[./_])(weight|bias|kernel|gamma|beta)(:0)?$")
_NAMED_AS_BUFFER = re.compile(r"(running|moving)_(mean|var)|inv_freq|(^|[./_])(mask|eps(ilon)?)$")
_MASKED = -1e4  # Attention masks add this or less.
_TELLING_ROWS = slice(2, 66)  # Before them may lie zeros for padding, and after them angles round.
_FEWEST_ROWS = 8
_LEAST_SWING = 1.5  # The fastest wave turns by a radian a row, and so comes near both its ends.
_WAVE_TOLERANCE = 0.01  # Enough for tables that were stored in bfloat16.


def learned_weights(model: ForeignGraph) -> set[Place]:
    """The constants that the model calls trainable, or else those that are used as weights.

    Tables of integers may be among them, as most weights are not read to find that out.
    """
    graphs = model.nested
    if any(graph.trainable is not None for graph in graphs):
        return {(graph, name) for graph in graphs for name in graph.trainable or ()}
    found = {place for place, role in _roles(model).items() if _is_weight(*place, role)}
    # An exporter that stores weights apart from the nodes does so with all of them.
    apart = {(graph, name) for graph, name in found if name not in graph.literals}
    return apart if apart == found or any(floats_of(*place).size for place in apart) else found


def _roles(model: ForeignGraph) -> dict[Place, Role]:
    """For each constant, the strongest of its uses, through the nodes that only prepare it."""
    visible: dict[ForeignGraph, dict[str, Place]] = {model: {}}
    static: set[Place] = set()
    steps: list[tuple[ForeignGraph, ForeignNode]] = []
    roles: dict[Place, Role] = defaultdict(lambda: Role.SETTING)
    for graph in model.nested:
        places = visible[graph] = visible[graph] | {name: (graph, name) for name in graph.names}
        static.update((graph, name) for name in graph.constants if name not in graph.inputs)
        for node in graph.needed:
            steps.append((graph, node))
            for body in node.bodies:
                visible[body] = {name: places[name] for name in body.captured if name in places}
            if _is_static(node, [not name or places.get(name) in static for name in node.inputs]):
                static.update((graph, name) for name in node.outputs)
        if graph is not model:
            roles.update((places[name], Role.OPERAND) for name in graph.outputs if name in places)
    roles.update(((model, name), Role.OPERAND) for name in model.outputs if name in model.producers)

    for graph, node in reversed(steps):
        results = [(graph, name) for name in node.outputs]
        result = max(roles[r] for r in results) if static.issuperset(results) else None
        for position, name in enumerate(node.inputs):
            if (place := visible[graph].get(name)) in static:
                roles[place] = max(roles[place], _role(graph, node, position, result))
    return {(g, name): role for (g, name), role in roles.items() if name in g.constants and role}


def _is_static(node: ForeignNode, inputs: list[bool]) -> bool:
    """Whether its results are made of constants, though perhaps in a shape that a feed decides."""
    moved = [
        is_static for i, is_static in enumerate(inputs) if role_of(node.op_type, i) is Role.MOVED
    ]
    return not any(node.bodies) and all(moved or inputs)


def _role(graph: ForeignGraph, node: ForeignNode, position: int, result: Role | None) -> Role:
    """`result` is the role of the node's own results, if they are static."""
    role = role_of(node.op_type, position)
    if result is not None:
        return min(role, result)
    makers = {_maker(graph, name) for name in node.inputs}
    if node.op_type in ("Add", "AddV2") and makers & LAYERS:
        return Role.BIAS
    if node.op_type == "Mul" and makers & SCALED:
        return Role.SETTING
    return Role.OPERAND if role is Role.MOVED else role


def _maker(graph: ForeignGraph, name: str) -> str:
    """The op that gives a tensor, not counting a cast."""
    node = graph.producers.get(name)
    if node is not None and node.op_type == "Cast" and node.inputs:
        node = graph.producers.get(node.inputs[0])
    return "" if node is None else node.op_type


def floats_of(graph: ForeignGraph, name: str) -> Array:
    """A constant's value, or no elements if it is of another kind."""
    with contextlib.suppress(UnsupportedOpError):
        if (value := graph.constants[name]).dtype in FLOATS:
            return value
    return np.empty(0)


def _is_weight(graph: ForeignGraph, name: str, role: Role) -> bool:
    if _NAMED_AS_BUFFER.search(name):
        return False
    if role is Role.WEIGHT:
        return True
    value = floats_of(graph, name)
    if _is_sinusoidal(value):
        return False
    if role is Role.TABLE:
        return True
    if not value.size or _is_mask(value) or (role is Role.STATE and not value.any()):
        return False
    is_bias = role is Role.BIAS and value.ndim == 1
    return value.size > 1 or is_bias or bool(_NAMED_AS_WEIGHT.search(name))


def _is_mask(value: Array) -> bool:
    if value.min() <= _MASKED:
        return True
    ones = np.count_nonzero(value == 1)
    return bool(0 < ones < value.size and ones == np.count_nonzero(value))


def _is_sinusoidal(value: Array) -> bool:
    """Whether it is a table of positions, with a wave of amplitude 1 down each column.

    In a wave, the two neighbours of each element add up to one multiple of it.
    """
    table = np.squeeze(value)
    if table.ndim != 2 or not table.size or len(rows := table[_TELLING_ROWS]) < _FEWEST_ROWS:
        return False
    rows = rows.astype(np.float64)
    if not abs(rows).max() <= 1 or np.ptp(rows, axis=0).max() < _LEAST_SWING:
        return False
    inner, neighbours = rows[1:-1], rows[:-2] + rows[2:]
    squares = np.square(inner).sum(0)
    factors = (inner * neighbours).sum(0) / np.where(squares, squares, 1)
    return bool(abs(neighbours - factors * inner).max() <= _WAVE_TOLERANCE)
