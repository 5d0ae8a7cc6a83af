"""How a stage is cut into lanes, chunks and blocks, once its sizes are known."""

from __future__ import annotations

from samediff.backends.native.stages import Stage, is_cut_in_order
from samediff.graph import sizes
from samediff.graph.sizes import Size, Symbol, ceil_divide

# About 8 microseconds: less does not repay moving the data to another core.
_LEAST_WORK_FOR_A_LANE = 1_000_000
# The share of one buffer in a block, such that those in use fit the first-level cache.
_BLOCK_BYTES = 8 * 1024
# A partial sum takes no more blocks than this, which bounds its rounding error.
_MOST_BLOCKS_IN_A_CHUNK = 256


class Blocking:
    """The symbols of one stage, and the arithmetic that gives them values.

    The result depends only on the sizes and the number of threads, so sums always have one order.
    """

    def __init__(self, stage: Stage) -> None:
        self.lanes, self.chunks, self.chunk_rows, self.block_rows = (Symbol() for _ in range(4))
        self.extent: Size = 1 if stage.extent is None else stage.extent
        self.work = sizes.total(member.task.work for member in stage.members)
        self._granule, self._least_block = stage.granule, stage.least_block
        self._chunk_counts = [
            member.task.chunks for member in stage.members if member.task.preparations
        ]
        pointers = [
            (member, pointer) for member in stage.members for pointer in member.task.pointers
        ]
        self._row_bytes = {
            member.step(pointer) * pointer.buffer.dtype.itemsize
            for member, pointer in pointers
            if is_cut_in_order(pointer, self.extent, member.step(pointer))
        }
        self._reuses_cache = len(stage.members) > 1

    def bind(self, values: dict[Symbol, int], most_lanes: int) -> int:
        """Add the symbols to `values`, and return the number of lanes."""
        extent, granule = sizes.evaluate(self.extent, values), self._granule
        affordable = sizes.evaluate(self.work, values) // _LEAST_WORK_FOR_A_LANE
        lanes = max(1, min(most_lanes, affordable, ceil_divide(extent, granule)))
        block = extent
        if self._reuses_cache or self._chunk_counts:
            widest = max((sizes.evaluate(size, values) for size in self._row_bytes), default=0)
            block = max(
                _BLOCK_BYTES // widest if widest else 0, self._least_block, 16 * (not widest)
            )
        block = ceil_divide(max(block, 1), granule) * granule
        rounds = (
            ceil_divide(extent, lanes * block * _MOST_BLOCKS_IN_A_CHUNK)
            if self._chunk_counts
            else 1
        )
        chunk_rows = ceil_divide(max(extent, 1), lanes * max(rounds, 1) * granule) * granule
        chunks = max(1, ceil_divide(extent, chunk_rows))
        values[self.lanes] = lanes = min(lanes, chunks)
        values[self.chunk_rows], values[self.block_rows] = chunk_rows, min(block, chunk_rows)
        for symbol in (self.chunks, *self._chunk_counts):
            values[symbol] = chunks
        return lanes
