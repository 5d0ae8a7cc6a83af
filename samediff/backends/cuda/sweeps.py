"""From loops, which may reduce along several sets of axes at once, to sweeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import attrs

from samediff.backends.cuda.work import Product, Sweep
from samediff.backends.regions.buffers import View
from samediff.backends.regions.loops import Instruction, Loop, Operand
from samediff.compiler.layout import Layout, runs
from samediff.graph.sizes import Shape, Size, product
from samediff.ops.primitives.reduce import accumulator_dtype

_Axes: TypeAlias = tuple[int, ...]


def sweeps_for(loop: Loop) -> list[Sweep]:
    """The first stores all that is not reduced, so that a block of threads can keep to its rows."""
    axes = [axis for axis, size in enumerate(loop.space) if size != 1]
    stores: list[Operand] = []
    reductions: dict[_Axes, list[Operand]] = defaultdict(list)
    for operand in loop.operands:
        if operand.reduction and not operand.indexing:
            strides = operand.view.layout.strides
            reductions[tuple(axis for axis in axes if strides[axis] == 0)].append(operand)
        elif operand.writes:
            stores.append(operand)
    later = _share_passes(loop, reductions)
    along_rows = (p for p in reductions if 0 < len(p) < len(axes) and [*p] == axes[-len(p) :])
    first: _Axes = next(along_rows, ())
    outputs = [*stores, *reductions.pop(first, ())]
    stored = {operand.value: operand.view for operand in stores if not operand.indexing}
    return [
        *([_arranged(_part(loop, outputs, {}), first)] if outputs else []),
        *(_arranged(_part(loop, others, stored), over) for over, others in reductions.items()),
        *later,
    ]


def _share_passes(loop: Loop, reductions: dict[_Axes, list[Operand]]) -> list[Sweep]:
    """Let a reduction over more axes go along with one over fewer, and finish it afterwards."""
    later = []
    for over in sorted(reductions, key=len, reverse=True):
        if fewer := min((p for p in reductions if set(p) < set(over)), key=len, default=()):
            shape = tuple(1 if axis in fewer else size for axis, size in enumerate(loop.space))
            for operand in reductions.pop(over):
                assert operand.reduction
                partial = View.new(
                    accumulator_dtype(operand.reduction, operand.buffer.dtype), shape
                )
                spread = partial.laid_out(partial.layout.expanded(loop.space))
                reductions[fewer].append(attrs.evolve(operand, view=spread))
                rest, layout = Loop(shape), attrs.evolve(operand.view.layout, shape=shape)
                rest.store(operand.view.laid_out(layout), rest.load(partial), operand.reduction)
                later += sweeps_for(rest)
    return later


def _part(loop: Loop, outputs: Sequence[Operand], stored: Mapping[int, View]) -> Loop:
    """The loop for some of the outputs. It loads the values that have been stored."""
    needed = {o.value for o in outputs} | {o.indexing.index for o in outputs if o.indexing}
    loads = {operand.value: operand for operand in loop.operands if not operand.writes}
    for number in reversed(range(len(loop.code))):
        if number in needed and number not in stored:
            indexing = loads[number].indexing if number in loads else None
            needed.update([indexing.index] if indexing else loop.code[number].operands)

    part = Loop(loop.space, awaited=loop.awaited)
    new: dict[int, int] = {}

    def renumbered(operand: Operand) -> Operand:
        indexing = operand.indexing
        indexing = indexing and attrs.evolve(indexing, index=new[indexing.index])
        return attrs.evolve(operand, value=new.get(operand.value, -1), indexing=indexing)

    for number in sorted(needed):
        instruction = loop.code[number]
        if number in stored:
            new[number] = part.load(stored[number])
        elif number in loads:
            new[number] = part.load(loads[number].view, renumbered(loads[number]).indexing)
        else:
            operands = tuple(new[operand] for operand in instruction.operands)
            new[number] = part.add(attrs.evolve(instruction, operands=operands))
            if number in loop.checks:
                part.checks[new[number]] = loop.checks[number]
    part.operands += map(renumbered, outputs)
    return part


def _relaid(loop: Loop, space: Shape, strides_of: Callable[[Operand], Shape]) -> Loop:
    def moved(operand: Operand) -> Operand:
        layout = Layout(space, strides_of(operand), operand.view.layout.offset)
        return attrs.evolve(operand, view=operand.view.laid_out(layout))

    return attrs.evolve(loop, space=space, operands=[*map(moved, loop.operands)])


def _arranged(loop: Loop, over: _Axes, *, is_product: bool = False) -> Sweep:
    """With the reduced axes last, none of size 1, and neighbours merged where they can be."""

    def merged(axes: Sequence[int]) -> list[Sequence[int]]:
        layouts = [operand.view.layout.permuted(axes) for operand in loop.operands]
        stretches = runs(layouts[0].shape, [layout.strides for layout in layouts])
        return [axes[run.start : run.stop] for run in stretches]

    moving = [axis for axis, size in enumerate(loop.space) if size != 1]
    kept = merged([axis for axis in moving if axis not in over])
    groups = [*kept, *merged([axis for axis in moving if axis in over])]
    space = tuple(product(loop.space[axis] for axis in group) for group in groups)
    arranged = _relaid(loop, space, lambda o: tuple(o.view.layout.strides[g[-1]] for g in groups))
    return Sweep(arranged, len(kept), is_product)


def as_sweep(work: Product) -> Sweep:
    (a, b), c = work.operands, work.result
    loop = Loop((*c.layout.shape, a.layout.shape[-1]))

    def spread(view: View, *matrix_strides: Size) -> View:
        strides = (*view.layout.strides[:-2], *matrix_strides)
        return view.laid_out(Layout(loop.space, strides, view.layout.offset))

    left = loop.load(spread(a, a.layout.strides[-2], 0, a.layout.strides[-1]))
    right = loop.load(spread(b, 0, b.layout.strides[-1], b.layout.strides[-2]))
    term = loop.add(Instruction("multiply", c.buffer.dtype, (left, right)))
    loop.store(spread(c, *c.layout.strides[-2:], 0), term, "sum")
    return _arranged(loop, (len(loop.space) - 1,), is_product=True)


def in_parts(sweep: Sweep, count: Size, chunk: Size) -> list[Sweep]:
    """A long reduction as `count` shorter ones, and the sweeps that merge their results."""
    loop = _relaid(sweep.loop, (count, *sweep.loop.space), lambda o: (0, *o.view.layout.strides))
    merges = []
    for number, operand in enumerate(sweep.loop.operands):
        if operand.reduction:
            dtype = sweep.accumulator(operand.reduction, operand.value)
            partial = View.new(dtype, (count, *sweep.kept))
            strides = (*partial.layout.strides, *[0] * len(sweep.reduced))
            written = partial.laid_out(Layout(loop.space, strides))
            loop.operands[number] = attrs.evolve(operand, view=written)

            merge, layout = Loop((count, *sweep.kept)), operand.view.layout
            total = Layout(merge.space, (0, *layout.strides[: sweep.kept_rank]), layout.offset)
            merge.store(operand.view.laid_out(total), merge.load(partial), operand.reduction)
            merges.append(_arranged(merge, (0,)))
    return [Sweep(loop, sweep.kept_rank + 1, sweep.is_product, chunk), *merges]
