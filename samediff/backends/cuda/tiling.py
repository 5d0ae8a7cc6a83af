"""How the outputs of a chain's sweeps are shared among blocks, and within those among threads."""

from __future__ import annotations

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
        waits: Whether the block's threads have to meet first.
    """

    sweep: Sweep
    share: Size
    lanes: int
    width: int
    is_along_reduced: bool
    packed: frozenset[Operand]
    waits: bool


@attrs.frozen
class Tiling:
    tiles: Sequence[Tile]
    blocks: int
    threads: int
    scan: Scan | None


def _power_of_two(least: float) -> int:
    return 1 << max(0, int(-(-least // 1)) - 1).bit_length()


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
        m.outputs if s.is_product else m.points for s, m in zip(sweeps, measures, strict=True)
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
    threads = _MOST_THREADS if is_crowded else _THREADS

    tiles = []
    for previous, sweep in zip([sweeps[0], *sweeps], sweeps, strict=False):
        outputs = sizing.measure(sweep).outputs
        share = min(outputs // groups * taken, outputs)
        tiles.append(_tile(sweep, share, threads, phases[sweep] > phases[previous], sizing))
    return Tiling(tiles, blocks, threads, chain.scan)


def _tile(sweep: Sweep, share: int, threads: int, waits: bool, sizing: Sizing) -> Tile:
    measure = sizing.measure(sweep)
    along_reduced = measure.is_along_reduced
    axis = len(sweep.loop.space) - 1 if along_reduced else sweep.kept_rank - 1
    is_even = axis >= 0 and sizing(sweep.loop.space[axis]) % _WIDTH == 0
    most_lanes = _power_of_two(measure.length / _WIDTH)
    if along_reduced:
        lanes = min(most_lanes, max(_LANES_FOR_A_CACHE_LINE, threads // _power_of_two(share)))
        width = _WIDTH if is_even else 1
    else:
        is_long = share % _WIDTH == 0 and share * most_lanes >= threads * _WIDTH
        width = _WIDTH if is_even and is_long else 1
        lanes = min(most_lanes, max(1, threads // _power_of_two(share / width)))

    def is_packed(operand: Operand) -> bool:
        layout, indexing = operand.view.layout, operand.indexing
        others = [layout.offset, *layout.strides[:axis], *layout.strides[axis + 1 :]]
        return (
            not indexing
            and sizing(layout.strides[axis]) == 1
            and all(sizing(size) % width == 0 for size in others)
            and sizing.alignment(operand.buffer)
            >= min(VECTOR_BYTES, width * operand.buffer.dtype.itemsize)
        )

    packed = frozenset(filter(is_packed, sweep.loop.operands if width > 1 else ()))
    return Tile(sweep, _steady(share, sweep, sizing), lanes, width, along_reduced, packed, waits)


def _steady(share: int, sweep: Sweep, sizing: Sizing) -> Size:
    """The share as a constant of the code, unless it would change with each new size."""
    outputs = sizes.product(sweep.kept)
    if share == sizing(outputs):
        return outputs
    odd_part = share // (share & -share)
    is_steady = sizes.typical(outputs) % odd_part == 0
    return share if is_steady else sizing.open(share)
