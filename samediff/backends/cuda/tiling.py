"""How the outputs of a chain's sweeps are shared among blocks, and within those among threads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import attrs

from samediff.backends.cuda.chains import Chain
from samediff.backends.cuda.sizing import VECTOR_BYTES, Sizing
from samediff.backends.cuda.work import Scan, Sweep, Work
from samediff.backends.regions.loops import Operand
from samediff.graph import sizes
from samediff.graph.sizes import Size, ceil_divide

_THREADS = 256
_MOST_THREADS = 1024
_REGISTERS = 65536
_WORKING_REGISTERS = 48
_MOST_UNROLLED = 256
_MOST_TERMS = 256  # For one thread to add up in a product, which keeps its rounding error low.
_WIDTH = 4
_LANES_FOR_A_CACHE_LINE = 8


@attrs.frozen
class Tile:
    """A sweep's part in one block.

    Attributes:
        share: The outputs of each block.
        lanes: The threads that reduce to one output.
        width: The neighbouring points that a thread takes at once.
        packed: The operands of which it can move that many in one instruction.
        depth: The neighbouring elements of a product's left operand that it takes at once.
        waits: Whether the block's threads have to meet first.
        held: An operand that a scan does not change, and how many of each thread's vectors of it
            stay in registers from pass to pass.
    """

    sweep: Sweep
    share: Size
    lanes: int
    width: int
    is_along_reduced: bool
    packed: frozenset[Operand]
    depth: int
    waits: bool
    held: tuple[Operand, int] | None = None


@attrs.frozen
class Tiling:
    tiles: Sequence[Tile]
    blocks: int
    threads: int
    scan: Scan | None


def _power_of_two(least: float) -> int:
    return 1 << max(0, math.ceil(least) - 1).bit_length()


def tiling_of(chain: Chain, needs: Mapping[Work, Mapping[Work, int]], sizing: Sizing) -> Tiling:
    phases: dict[Sweep, int] = {}
    for sweep in chain.members:
        assert isinstance(sweep, Sweep)
        before = (phases[e] + 1 for e in needs[sweep] if isinstance(e, Sweep) and e in phases)
        phases[sweep] = max(before, default=0)
    sweeps = sorted(phases, key=phases.__getitem__)

    groups, measures = chain.groups, [*map(sizing.measure, sweeps)]
    most_points = max(measure.points for measure in measures)
    widest = max(
        m.outputs * ceil_divide(m.length, _MOST_TERMS) if s.is_product else m.points
        for s, m in zip(sweeps, measures, strict=True)
    )
    # A block takes a vector for each thread, but less if that leaves multiprocessors idle.
    wanted = max(
        min(groups * _THREADS * _WIDTH / widest, groups / sizing.processors),
        groups * _THREADS / most_points,
        *(
            groups * measure.least_share / measure.outputs
            for measure in measures
            if 2 * measure.work > chain.work
        ),
    )
    taken = _power_of_two(min(wanted, groups))
    blocks = ceil_divide(groups, taken)
    is_crowded = blocks <= sizing.processors and most_points / blocks >= _MOST_THREADS * _WIDTH
    # In a scan, fewer threads leave each more registers to hold weights in.
    threads = _MOST_THREADS if is_crowded and not chain.scan else _THREADS

    tiles = []
    for previous, sweep in zip([sweeps[0], *sweeps], sweeps, strict=False):
        outputs = sizing.measure(sweep).outputs
        share = min(outputs // groups * taken, outputs)
        tiles.append(_tile(sweep, share, threads, phases[sweep] > phases[previous], sizing))
    if chain.scan and is_crowded:
        tiles = _holding_weights(tiles, chain.scan, threads, sizing)
    return Tiling(tiles, blocks, threads, chain.scan)


def _holding_weights(tiles: Sequence[Tile], scan: Scan, threads: int, sizing: Sizing) -> list[Tile]:
    """A multiprocessor has as many bytes of registers as of cache, and weights may need both."""
    free, holding = 4 * (_REGISTERS // threads - _WORKING_REGISTERS), []
    for tile in tiles:
        holding.append(tile)
        length = sizes.product(tile.sweep.reduced)
        if not tile.sweep.is_product or tile.is_along_reduced or not isinstance(length, int):
            continue
        weights = tile.sweep.loop.operands[1]
        steps = ceil_divide(length, tile.lanes * tile.depth) * tile.depth
        vector_bytes = tile.width * weights.buffer.dtype.itemsize
        is_one_round = sizing(tile.share) * tile.lanes <= threads * tile.width
        count = min(steps, free // vector_bytes)
        if count and is_one_round and scan.leaves_alone(weights.buffer) and steps <= _MOST_UNROLLED:
            holding[-1] = attrs.evolve(tile, held=(weights, count))
            free -= count * vector_bytes
    return holding


def _tile(sweep: Sweep, share: int, threads: int, waits: bool, sizing: Sizing) -> Tile:
    measure = sizing.measure(sweep)
    along_reduced = measure.is_along_reduced
    axis = len(sweep.loop.space) - 1 if along_reduced else sweep.kept_rank - 1
    is_even = axis >= 0 and sizing(sweep.loop.space[axis]) % _WIDTH == 0
    most_lanes = _power_of_two(measure.length / _WIDTH)
    if along_reduced:
        together = min(_LANES_FOR_A_CACHE_LINE, _power_of_two(sizing(sweep.reduced[-1]) / _WIDTH))
        lanes = min(most_lanes, max(together, threads // _power_of_two(share)))
        width = _WIDTH if is_even else 1
    else:
        is_long = share % _WIDTH == 0 and share * most_lanes >= threads * _WIDTH
        width = _WIDTH if is_even and is_long else 1
        lanes = min(most_lanes, max(1, threads // _power_of_two(share / width)))

    packed = frozenset(o for o in sweep.loop.operands if width > 1 and _is_packed(o, axis, sizing))
    is_deep = (
        sweep.is_product
        and bool(sweep.reduced)
        and not along_reduced
        and measure.length >= lanes * _WIDTH
        and sizing(sweep.loop.space[-1]) % _WIDTH == 0
        and _is_packed(left := sweep.loop.operands[0], len(sweep.loop.space) - 1, sizing)
        and left.view.layout.strides[axis] == 0
    )
    depth, steady = _WIDTH if is_deep else 1, _steady(share, sweep, sizing)
    return Tile(sweep, steady, lanes, width, along_reduced, packed, depth, waits)


def _is_packed(operand: Operand, axis: int, sizing: Sizing) -> bool:
    """Whether its vectors along the axis are contiguous and aligned."""
    layout, vector_bytes = operand.view.layout, _WIDTH * operand.buffer.dtype.itemsize
    others = [layout.offset, *layout.strides[:axis], *layout.strides[axis + 1 :]]
    return (
        not operand.indexing
        and sizing(layout.strides[axis]) == 1
        and all(sizing(size) % _WIDTH == 0 for size in others)
        and sizing.alignment(operand.buffer) >= min(VECTOR_BYTES, vector_bytes)
    )


def _steady(share: int, sweep: Sweep, sizing: Sizing) -> Size:
    """The share as a constant of the code, unless it would change with each new size."""
    outputs = sizes.product(sweep.kept)
    if share == sizing(outputs):
        return outputs
    odd_part = share // (share & -share)
    is_steady = sizes.typical(outputs) % odd_part == 0
    return share if is_steady else sizing.open(share)
