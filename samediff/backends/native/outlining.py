"""A schedule's stages and kernels, for `explain`."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.backends.native.blocking import Blocking
from samediff.backends.native.stages import Hold, Item, Stage
from samediff.backends.outline import Part
from samediff.errors import counted
from samediff.graph import sizes
from samediff.graph.sizes import SizeValues


def parts_of(items: Sequence[Item], values: SizeValues, most_lanes: int) -> list[Part]:
    nesting: list[tuple[Hold | None, list[Part]]] = [(None, [])]
    for item in items:
        if isinstance(item, Stage):
            kernels = [Part("kernel", m.task.kind, m.task.nodes) for m in item.members]
            nesting[-1][1].append(Part("stage", _cutting(item, values, most_lanes), (), kernels))
        elif item is nesting[-1][0]:
            _, parts = nesting.pop()
            nesting[-1][1].append(Part("control", "in native code", item.nodes, parts))
        elif isinstance(item, Hold):
            nesting.append((item, []))
    return nesting[0][1]


def _cutting(stage: Stage, values: SizeValues, most_lanes: int) -> str:
    if stage.extent is None:
        return "whole, on 1 thread"
    blocking, bound = Blocking(stage), dict(values)
    lanes = blocking.bind(bound, most_lanes)
    rows, block = sizes.evaluate(stage.extent, bound), bound[blocking.block_rows]
    blocks = f" in blocks of {block:,}" if block < rows else ""
    return f"{counted(rows, 'row')}{blocks}, on {counted(lanes, 'thread')}"
