"""A routine's launches, for `explain`."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.backends.cuda.codegen.kernel import Kernel
from samediff.backends.cuda.launches import Launch, Passes
from samediff.backends.cuda.work import Product, Scan, Sweep, Work
from samediff.backends.outline import Part
from samediff.errors import counted


def parts_of(launches: Sequence[Launch]) -> list[Part]:
    return [*map(_launch, launches)]


def _launch(launch: Launch) -> Part:
    match action := launch.action:
        case Kernel():
            grid = f"{counted(action.blocks, 'block')} of {counted(action.threads, 'thread')}"
            return Part("launch", grid, (), [*map(_member, launch.works)])
        case Passes():
            inner = parts_of(action.launches)
            return Part("control", "launched for each pass", action.scan.nodes, inner)
    return Part("library", "cuBLAS" if isinstance(action, Product) else "cuDNN", action.nodes)


def _member(work: Work) -> Part:
    if isinstance(work, Scan):
        return Part("control", "in the kernel", work.nodes, [*map(_member, work.body.work)])
    return Part(
        "kernel", "matmul" if isinstance(work, Sweep) and work.is_product else "loop", work.nodes
    )
