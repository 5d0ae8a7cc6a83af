"""Grouping elementwise primitives and reductions into kernels that make one pass over memory."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import attrs

from samediff.graph import sizes
from samediff.graph.node import Node
from samediff.graph.sizes import Shape
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import regroup, without_ones

# Compile time grows faster than a kernel's size, and each operand wants a register.
_MOST_NODES = 160
_MOST_OPERANDS = 24


@attrs.frozen
class Fused:
    """Nodes that run over the same elements.

    Attributes:
        space: The shape of those elements, without its sizes of 1.
        inner: For each operand that is computed within, the result that it stands for.
        stored: The results that something outside needs.
    """

    space: Shape
    nodes: Sequence[Node]
    inner: dict[SDVariable, SDVariable]
    stored: Sequence[SDVariable]


def fuse(nodes: Sequence[Node], results: Sequence[SDVariable]) -> list[Fused | Node]:
    """The work in an order that can run. Views are left out: they only change addresses."""
    graph = _Dependencies(nodes)
    waves = _waves(graph)
    _sink(graph, waves, {graph.base(variable) for variable in results})
    groups = [
        group for wave in waves for part in _connected(graph, wave) for group in _capped(part)
    ]

    group_of = {node: number for number, group in enumerate(groups) for node in group}
    needed = {graph.base(variable) for variable in results}
    for node, edges in graph.edges.items():
        needed.update(e.base for e in edges if group_of[e.producer] != group_of[node])

    def fused(group: list[Node], space: Shape) -> Fused:
        edges = [edge for node in group for edge in graph.edges[node]]
        inner = {e.operand: e.base for e in edges if group_of[e.producer] == group_of[group[0]]}
        return Fused(space, group, inner, [node.output for node in group if node.output in needed])

    return [fused(g, graph.space[g[0]]) if g[0] in graph.space else g[0] for g in groups]


@attrs.frozen(eq=False)
class _Edge:
    operand: SDVariable
    base: SDVariable
    producer: Node
    consumer: Node
    can_fuse: bool


class _Dependencies:
    """Who needs whom, looking through views."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.space: dict[Node, Shape] = {}
        self.edges: dict[Node, list[_Edge]] = {}
        self.uses: dict[Node, list[_Edge]] = defaultdict(list)
        self._bases: dict[SDVariable, SDVariable] = {}
        self._rearranged: set[SDVariable] = set()
        for node in nodes:
            if node.op.is_view:
                self._add_view(node)
            else:
                self._add(node)
        self.position = {node: position for position, node in enumerate(self.edges)}

    def base(self, variable: SDVariable) -> SDVariable:
        return self._bases.get(variable, variable)

    def _add_view(self, node: Node) -> None:
        (source,) = node.inputs
        self._bases[node.output] = self.base(source)
        same = node.op is regroup and without_ones(source.sizes) == without_ones(node.output.sizes)
        if not same or source in self._rearranged:
            self._rearranged.add(node.output)

    def _add(self, node: Node) -> None:
        if node.op.is_elementwise or node.op is reduce:
            self.space[node] = without_ones(iterated_shape(node))
        self.edges[node] = []
        for operand in node.inputs:
            base = self.base(operand)
            if base.node is not None and base.node in self.edges:
                can_fuse = (
                    base.node.op.is_elementwise
                    and operand not in self._rearranged
                    and self.space[base.node] == self.space.get(node)
                )
                edge = _Edge(operand, base, base.node, node, can_fuse)
                self.edges[node].append(edge)
                self.uses[base.node].append(edge)


def iterated_shape(node: Node) -> Shape:
    return node.inputs[0].sizes if node.op is reduce else node.output.sizes


def _waves(graph: _Dependencies) -> list[list[Node]]:
    """Each takes all that can run over one space. Small spaces go first, so large ones grow."""
    unmet = {node: len(edges) for node, edges in graph.edges.items()}
    single: deque[Node] = deque()
    ready: dict[Shape, list[Node]] = {}
    by_size: list[tuple[int, int, Shape]] = []
    arrivals = itertools.count()

    def offer(node: Node) -> None:
        if unmet[node]:
            return
        if (space := graph.space.get(node)) is None:
            single.append(node)
        elif space in ready:
            ready[space].append(node)
        else:
            ready[space] = [node]
            heapq.heappush(by_size, (sizes.typical(sizes.product(space)), next(arrivals), space))

    def release(node: Node, *, fused: bool) -> None:
        for edge in graph.uses[node]:
            if edge.can_fuse == fused:
                unmet[edge.consumer] -= 1
                offer(edge.consumer)

    for node in graph.edges:
        offer(node)
    waves = []
    while single or ready:
        if single:
            wave = [single.popleft()]
        else:
            space = heapq.heappop(by_size)[-1]
            for node in ready[space]:  # The list grows as its members release their consumers.
                release(node, fused=True)
            wave = ready.pop(space)
        for node in wave:
            release(node, fused=False)
        waves.append(wave)
    return waves


def _sink(graph: _Dependencies, waves: list[list[Node]], results: set[SDVariable]) -> None:
    """Move work to the wave that first uses it, where that leaves no more values to store."""
    wave_of = {node: number for number, wave in enumerate(waves) for node in wave}
    last_use: dict[Node, int] = defaultdict(int)

    def put(node: Node, wave: int) -> None:
        wave_of[node] = wave
        for edge in graph.edges[node]:
            last_use[edge.producer] = max(last_use[edge.producer], wave)

    def is_stored(node: Node) -> bool:
        return node.output in results or any(
            wave_of[e.consumer] != wave_of[node] for e in graph.uses[node]
        )

    def keeps_a_wider_value(node: Node, until: int) -> bool:
        """Such as the result of a relu, of which the gradient needs only the signs."""
        return any(
            edge.base.dtype.itemsize > node.output.dtype.itemsize
            and edge.base not in results
            and last_use[edge.producer] < until
            for edge in graph.edges[node]
            if edge.can_fuse
        )

    for node, wave_number in wave_of.items():
        put(node, wave_number)
    for node in reversed(graph.edges):
        uses = graph.uses[node]
        if not uses or not node.op.is_elementwise:
            continue
        first = min(wave_of[edge.consumer] for edge in uses)
        if first > wave_of[node] and all(e.can_fuse for e in uses if wave_of[e.consumer] == first):
            beside = {e.producer for e in graph.edges[node] if wave_of[e.producer] == wave_of[node]}
            is_freed = node.output not in results and all(
                wave_of[e.consumer] == first for e in uses
            )
            newly_stored = sum(not is_stored(producer) for producer in beside)
            if newly_stored <= is_freed and not keeps_a_wider_value(node, first):
                put(node, first)
    for wave in waves:
        wave.clear()
    for node in graph.edges:
        waves[wave_of[node]].append(node)


def _connected(graph: _Dependencies, wave: list[Node]) -> Iterator[list[Node]]:
    """The parts of a wave that share values, in the order of the wave."""
    if len(wave) == 1:
        yield wave
        return
    shared: dict[Node, list[SDVariable]] = {}
    users: dict[SDVariable, list[Node]] = defaultdict(list)
    for node in wave:
        full = [
            v
            for v in node.inputs
            if v.stored is None and without_ones(v.sizes) == graph.space[node]
        ]
        shared[node] = [node.output, *map(graph.base, full)]
        for variable in shared[node]:
            users[variable].append(node)
    for start in wave:
        part = [start] if start in shared else []
        queued = set(part)
        for node in part:
            for variable in shared.pop(node):
                found = [user for user in users.pop(variable, ()) if user not in queued]
                queued.update(found)
                part += dict.fromkeys(found)
        if part:
            yield sorted(part, key=graph.position.__getitem__)


def _capped(nodes: list[Node]) -> Iterator[list[Node]]:
    group: list[Node] = []
    operands: set[SDVariable] = set()
    computed: set[SDVariable] = set()
    for node in nodes:
        if len(group) >= _MOST_NODES or len(operands) >= _MOST_OPERANDS:
            yield group
            group, operands, computed = [], set(), set()
        group.append(node)
        operands.update(v for v in node.inputs if v.stored is None and v not in computed)
        computed.update(node.outputs)
    yield group
