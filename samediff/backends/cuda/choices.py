"""What depends on the sizes: which products go to cuBLAS, and which reductions are split."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import attrs

from samediff.backends.cuda import cublas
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
_LONGEST_UNSPLIT = 4000  # Nanoseconds for one block.
_LEAST_CHUNK = 32
_LONGEST_PRODUCT = 4096  # A longer sum in float32 would lose accuracy.


def chosen(works: Iterable[Work], sizing: Sizing) -> Iterator[Work]:
    """The work as it is best done at these sizes, without any that has nothing to do."""
    for work in works:
        if isinstance(work, Sweep):
            yield from _split(work, sizing)
        elif isinstance(work, Scan):
            body = list(chosen(work.body.work, sizing))
            yield from (
                [attrs.evolve(work, body=Block(body))] if body and sizing(work.length) else []
            )
        elif not all(sizing.count(view.layout.shape) for view in (*work.operands, work.result)):
            yield from chosen(sweeps_for(Loop.filling(work.result, 0)), sizing)
        elif isinstance(work, Convolution):
            yield work
        elif _is_small(work, sizing):
            yield from _split(as_sweep(work), sizing)
        else:
            yield from _for_cublas(work, sizing)


def _is_small(work: Product, sizing: Sizing) -> bool:
    (*batch, rows, columns), dtype = work.result.layout.shape, work.result.buffer.dtype
    all_rows = sizing.count((*batch, rows))
    each = all_rows * sizing.count((columns, work.operands[0].layout.shape[-1])) / sizing.processors
    # The rows of one block share what it reads of the right operand.
    traffic = each * dtype.itemsize / max(1, min(sizing(rows), all_rows / sizing.processors))
    is_cheap = each <= _MOST_OWN_MULTIPLICATIONS and traffic <= _MOST_OWN_TRAFFIC
    return is_cheap or dtype not in FLOATS or not cublas.is_within_limits(work, sizing)


def _for_cublas(work: Product, sizing: Sizing) -> Iterator[Work]:
    operands = []
    for view in work.operands:
        operands.append(view)
        if cublas.matrices(view, sizing) is None:
            *batch, rows, columns = range(len(view.layout.shape))
            is_transposed = view.layout.strides[rows] == 1
            order = [*batch, *((columns, rows) if is_transposed else (rows, columns))]
            source = view.laid_out(view.layout.permuted(order))
            copy = View.new(view.buffer.dtype, source.layout.shape)
            yield from sweeps_for(Loop.copying(source, copy))
            operands[-1] = copy.laid_out(copy.layout.permuted(order))
    yield Product(operands, work.result)


def _split(sweep: Sweep, sizing: Sizing) -> list[Sweep]:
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
    if parts < 4:
        return [sweep]
    chunk = ceil_divide(measure.length, parts * _LEAST_CHUNK) * _LEAST_CHUNK
    return in_parts(sweep, sizing.open(ceil_divide(measure.length, chunk)), sizing.open(chunk))
