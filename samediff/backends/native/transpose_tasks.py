"""Copies that change which axis is contiguous, and which a loop would have to gather."""

from __future__ import annotations

from samediff.backends.native.codegen.target import Target
from samediff.backends.native.codegen.transpose import TransposeKernel
from samediff.backends.native.tasks import Argument, Axis, Extent, Pointer, Task, footprint
from samediff.backends.regions.loops import Loop
from samediff.compiler.layout import runs
from samediff.graph.sizes import product, typical

_LEAST_SIDE = 8


def transposing(loop: Loop, target: Target) -> Task | None:
    """The task for the loop, if it is such a copy."""
    is_copy = [step.op_name for step in loop.code] == ["load"] and len(loop.operands) == 2
    if not is_copy or loop.awaited or loop.operands[1].reduction or loop.code[0].dtype.itemsize < 4:
        return None
    layouts = [operand.view.layout.squeezed() for operand in loop.operands]
    merged = runs(layouts[0].shape, [layout.strides for layout in layouts])
    extents = [product(layouts[0].shape[axis] for axis in run) for run in merged]
    read, written = ([layout.strides[run[-1]] for run in merged] for layout in layouts)
    if 1 not in read or 1 not in written:
        return None
    down, across = read.index(1), written.index(1)
    if read[across] in (0, 1) or min(typical(extents[a]) for a in (down, across)) < _LEAST_SIDE:
        return None

    batch = [axis for axis in range(len(merged)) if axis not in (down, across)]
    cuts = sorted([down, *batch[:1]])
    dtype, (source, result) = loop.code[0].dtype, loop.operands
    length = [
        Extent(n, [1 if cut == axis else None for cut in cuts]) for axis, n in enumerate(extents)
    ]
    pointers = [
        Pointer(
            o.buffer,
            o.view.layout.offset,
            [s[cut] for cut in cuts],
            footprint(o.view.layout),
            not o.writes,
            o.writes,
            o.is_piece,
        )
        for o, s in ((source, read), (result, written))
    ]
    arguments: list[Argument] = [
        *(length[down], length[across], pointers[0], read[across], pointers[1], written[down]),
        *(length[axis] for axis in batch),
        *(strides[axis] for strides in (read, written) for axis in batch),
    ]
    granules = (target.lanes(dtype) if cut == down else 1 for cut in cuts)
    axes = [Axis(extents[cut], n, n) for cut, n in zip(cuts, granules, strict=True)]
    return Task(TransposeKernel(dtype, len(batch)), arguments, axes, 12 * product(extents))
