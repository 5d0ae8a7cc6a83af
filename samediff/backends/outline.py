"""What a plan consists of, as each back end tells it for `explain`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from samediff.compiler.specialization import Computation
from samediff.graph import sizes
from samediff.graph.node import Node
from samediff.graph.sizes import SizeValues
from samediff.graph.variable import SDVariable


class Part(NamedTuple):
    """A call, or a group of parts.

    Attributes:
        kind: "kernel", "library", "array", "stage", "launch", "control" or "deferred".
        nodes: The primitives that it computes. A mere copy has none.
    """

    kind: str
    label: str
    nodes: Sequence[Node] = ()
    parts: Sequence[Part] = ()


class Outline(NamedTuple):
    """The parts in the order in which they run, and bytes of memory.

    Attributes:
        arena: Where generated code keeps values during a call. It stays allocated.
        passed: The most that one step leaves for others at a time.
        prepared: What was computed from constants when the plan was made.
    """

    parts: Sequence[Part]
    arena: int = 0
    passed: int = 0
    prepared: int = 0
    results: int = 0


def bytes_of(variables: Iterable[SDVariable], values: SizeValues) -> int:
    """It leaves out those whose size depends on the data."""
    shapes = ((variable.type.shape, variable.dtype.itemsize) for variable in variables)
    return sum(
        itemsize * math.prod(sizes.evaluate(size, values) for size in shape)
        for shape, itemsize in shapes
        if shape is not None and all(s in values for size in shape for s in sizes.symbols(size))
    )


def joined(
    steps: Mapping[Node | Computation, Outline],
    work: Computation,
    values: SizeValues,
    *,
    shares_arena: bool,
) -> Outline:
    """That of steps which run one after the other."""
    arenas = [outline.arena for outline in steps.values()]
    return Outline(
        [part for outline in steps.values() for part in outline.parts],
        max(arenas, default=0) if shares_arena else sum(arenas),
        _most_passed(steps, work, values),
        sum(outline.prepared for outline in steps.values()),
        bytes_of(work.outputs, values),
    )


def _most_passed(
    steps: Mapping[Node | Computation, Outline], work: Computation, values: SizeValues
) -> int:
    """A value lives until its last use, or that of a view of it."""
    base: dict[SDVariable, SDVariable] = {}
    first: dict[SDVariable, int] = {}
    last: dict[SDVariable, int] = {}
    for position, step in enumerate(steps):
        if isinstance(step, Node) and step.op.is_view:
            base[step.output] = base.get(step.inputs[0], step.inputs[0])
        else:
            first |= dict.fromkeys(step.outputs, position)
        last |= {base.get(v, v): position for v in (*step.inputs, *step.outputs)}
    last |= {base.get(v, v): len(steps) for v in work.updates.values()}
    changes = [0] * (len(steps) + 2)
    for variable in first.keys() - set(work.outputs):
        size = bytes_of([variable], values)
        changes[first[variable]] += size
        changes[last[variable] + 1] -= size
    inside = (outline.passed for outline in steps.values())
    return max(map(sum, zip(itertools.accumulate(changes), inside, strict=False)), default=0)
