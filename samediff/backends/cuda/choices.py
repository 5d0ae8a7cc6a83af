"""What depends on the sizes: how each product is done, and which reductions are split."""

from __future__ import annotations

from collections.abc import Iterable

import attrs

from samediff.backends.cuda import cublas
from samediff.backends.cuda.libraries import LARGEST_INT
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.sweeps import as_sweep, in_parts, sweeps_for
from samediff.backends.cuda.work import Convolution, Product, Scan, Sweep, Work
from samediff.backends.regions.buffers import Block, View
from samediff.backends.regions.loops import Loop
from samediff.graph.dtypes import FLOATS
from samediff.graph.sizes import ceil_divide

# For each multiprocessor. Up to here, a sweep is done before cuBLAS would be, and it can chain.
_MOST_OWN_MULTIPLICATIONS = 100_000
_MOST_OWN_TRAFFIC = 100_000
# A sweep is several times as fast where the right operand lies row by row.
_WORTH_TRANSPOSING = 4
_LEAST_COLUMNS = 16
_MOST_THIN = 256
_LONGEST_UNSPLIT = 4000  # Nanoseconds for one block.
_LEAST_CHUNK = 32
_LONGEST_PRODUCT = 4096  # A longer sum in float32 would lose accuracy.


def chosen(works: Iterable[Work], sizing: Sizing) -> list[Work]:
    """The work as it is best done at these sizes, without any that has nothing to do."""
    return _Chooser(sizing).choose(works)


@attrs.define
class _Chooser:
    """For a region, or for the body of a scan inside the chooser `around`."""

    sizing: Sizing
    around: _Chooser | None = None
    scan: Scan | None = None
    works: list[Work] = attrs.Factory(list)
    copies: dict[tuple[View, bool], View] = attrs.Factory(dict)

    def choose(self, works: Iterable[Work]) -> list[Work]:
        for work in works:
            start = len(self.works)
            self._add(work)
            for added in self.works[start:]:
                added.nodes = work.nodes
        return self.works

    def _add(self, work: Work) -> None:
        sizing = self.sizing
        if isinstance(work, Sweep):
            # A split keeps a scan from running as one kernel, so there it has to gain more.
            self.works += _split(work, 16 if self.scan else 4, sizing)
        elif isinstance(work, Scan):
            self._add_scan(work)
        elif not all(sizing.count(view.layout.shape) for view in (*work.operands, work.result)):
            self.choose(sweeps_for(Loop.filling(work.result, 0)))
        elif isinstance(work, Convolution):
            self.works.append(work)
        else:
            self._add_product(work)

    def _add_scan(self, scan: Scan) -> None:
        if self.sizing(scan.length):
            body = _Chooser(self.sizing, self, scan).choose(scan.body.work)
            self.works += [attrs.evolve(scan, body=Block(body))] * bool(body)

    def _add_product(self, work: Product) -> None:
        sizing, (a, b), dtype = self.sizing, work.operands, work.result.buffer.dtype
        batch, rows, columns, depth = cublas.extents(work, sizing)
        each = batch * rows * columns * depth / sizing.processors
        # The rows of one block share what it reads of the right operand.
        sharing = max(1, min(rows, batch * rows / sizing.processors))
        is_small = (
            each <= _MOST_OWN_MULTIPLICATIONS
            and each * dtype.itemsize <= _MOST_OWN_TRAFFIC * sharing
        )
        # Long, thin products are both faster and more accurate as split sweeps.
        is_thin = rows * columns <= _MOST_THIN and depth >= _LONGEST_PRODUCT
        suits_cublas = dtype in FLOATS and max(batch, rows, columns, depth) <= LARGEST_INT
        if is_small or is_thin or not suits_cublas:
            uses = sharing
            if self.scan and self.scan.leaves_alone(b.buffer):
                uses *= sizing(self.scan.length)
            is_strided = b.layout.strides[-1] != 1
            if is_strided and uses >= _WORTH_TRANSPOSING and columns >= _LEAST_COLUMNS:
                b = self._copied(b, by_columns=False)
            self._add(as_sweep(Product([a, b], work.result)))
            return
        operands = [
            view
            if cublas.matrices(view, sizing)
            else self._copied(view, by_columns=view.layout.strides[-2] == 1)
            for view in work.operands
        ]
        self.works.append(Product(operands, work.result))

    def _copied(self, view: View, *, by_columns: bool) -> View:
        """The matrices, dense. What a scan does not change is copied ahead of it."""
        if self.around and self.scan and self.scan.leaves_alone(view.buffer):
            return self.around._copied(view, by_columns=by_columns)
        if (view, by_columns) not in self.copies:
            *batch, rows, columns = range(len(view.layout.shape))
            order = [*batch, *((columns, rows) if by_columns else (rows, columns))]
            source = view.laid_out(view.layout.permuted(order))
            copy = View.new(view.buffer.dtype, source.layout.shape)
            self.choose(sweeps_for(Loop.copying(source, copy)))
            self.copies[view, by_columns] = copy.laid_out(copy.layout.permuted(order))
        return self.copies[view, by_columns]


def _split(sweep: Sweep, least_parts: int, sizing: Sizing) -> list[Sweep]:
    measure = sizing.measure(sweep)
    if not measure.outputs:
        return []
    blocks = ceil_divide(measure.outputs, measure.least_share)
    parts = min(
        4 * sizing.processors // blocks,
        int(4 * measure.work / blocks / _LONGEST_UNSPLIT),
        measure.length // _LEAST_CHUNK,
    )
    parts = max(parts, measure.length // _LONGEST_PRODUCT if sweep.is_product else 0)
    if parts < least_parts:
        return [sweep]
    chunk = ceil_divide(measure.length, parts * _LEAST_CHUNK) * _LEAST_CHUNK
    return in_parts(sweep, sizing.open(ceil_divide(measure.length, chunk)), sizing.open(chunk))
