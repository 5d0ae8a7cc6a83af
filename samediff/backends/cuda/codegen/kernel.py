"""One kernel for several chains, each of which has a range of the blocks."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib import resources

import attrs

from samediff.backends.cuda.codegen.arguments import Argument, Arguments, Failure
from samediff.backends.cuda.codegen.sweep import SweepWriter
from samediff.backends.cuda.sizing import Sizing
from samediff.backends.cuda.tiling import Tiling
from samediff.backends.cuda.work import holder
from samediff.backends.regions.buffers import Buffer
from samediff.backends.regions.dependencies import writes_any
from samediff.graph.node import Node

ENTRY = "entry"
_MOST_NARROW = 2**30  # Below it, 32 bits hold every index, with room for a last partial round.


@functools.cache
def prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text("utf-8")


@attrs.frozen
class Kernel:
    """`source` follows the prelude."""

    source: str
    arguments: Sequence[Argument]
    blocks: int
    threads: int


def write_kernel(
    tilings: Sequence[Tiling],
    sizing: Sizing,
    checks: Mapping[Node, int],
    protected: Collection[Buffer],
) -> Kernel:
    """After a failed check, it leaves the protected buffers alone."""
    arguments, threads = Arguments(), tilings[0].threads
    body: list[str] = []
    blocks = scratch_bytes = 0
    for number, tiling in enumerate(tilings):
        first = arguments.size(blocks and sizing.open(blocks))
        blocks += tiling.blocks
        is_last = number == len(tilings) - 1
        body.append(
            "{" if is_last else f"if (blockIdx.x < {arguments.size(sizing.open(blocks))}) {{"
        )
        body.append(f"const count block = blockIdx.x - {first};")
        writers = [
            SweepWriter(tile, threads, arguments, checks, i) for i, tile in enumerate(tiling.tiles)
        ]
        scratch_bytes = max(scratch_bytes, *(writer.scratch_bytes for writer in writers))
        arguments.counter = tiling.scan.counter if tiling.scan else None
        if tiling.scan:
            body += (line for writer in writers for line in writer.lasting())
            length = arguments.size(tiling.scan.length)
            body += "#pragma unroll 1", f"for (index pass = 0; pass < {length}; ++pass) {{"
        for tile, writer in zip(tiling.tiles, writers, strict=True):
            body += ["__syncthreads();"] * tile.waits
            if checks and writes_any(tile.sweep.pointers, protected):
                body += f"if (!*{arguments.failure(Failure.FLAG)}) {{", *writer.lines(), "}"
            else:
                body += writer.lines()
        body += ["__syncthreads();", "}"] if tiling.scan else []
        body += "return;", "}"

    bits = 32 if max(_extents(tilings, sizing)) < _MOST_NARROW else 64
    # A scan is all that its multiprocessor has to do, so it may take all the registers.
    bounds = f"{threads}, 1" if tilings[0].scan else threads
    lines = [
        f"typedef int{bits} index;",
        f"typedef uint{bits} count;",
        f'extern "C" __global__ void __launch_bounds__({bounds})',
        f"{ENTRY}({', '.join(arguments.declarations.values())}) {{",
        f"__shared__ Pack<int, 4> scratch[{scratch_bytes // 16 or 1}];",
        *body,
        "}",
    ]
    return Kernel("\n".join(_indented(lines)), [*arguments.declarations], blocks, threads)


def _extents(tilings: Sequence[Tiling], sizing: Sizing) -> Iterator[int]:
    for tiling in tilings:
        yield sizing(tiling.scan.length) if tiling.scan else 0
        for sweep in (tile.sweep for tile in tiling.tiles):
            yield from map(sizing.count, (sweep.kept, sweep.reduced))
            yield from (sizing(holder(operand.buffer).size) for operand in sweep.loop.operands)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        depth -= line == "}"
        yield "  " * depth + line
        depth += line.endswith("{")
