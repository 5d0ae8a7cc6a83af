"""Show that cost grows with the work: ten times the nodes take about ten times as long.

A training step holds five to twenty nodes for each one that was declared, with gradients and
updates. So steps are timed on a fifth of the nodes, which makes the planned graphs the larger.
"""

import argparse
import gc
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.engines import samediff_model
from benchmarks.harness import in_process, peak_megabytes
from benchmarks.large_graphs import SHAPES, Model
from benchmarks.workloads import build
from samediff import SameDiff, TrainingConfig
from samediff.updaters import Sgd

Phase = tuple[str, Callable[[], object]]

_BACKENDS = ("numpy", "native")
_FEWER_FOR_A_STEP = 5


def phases(shape: str, nodes: int, folder: Path) -> Iterator[Phase]:
    """Each must be called before the next is taken."""
    declare, path = SHAPES[shape](nodes), folder / "model.samediff"
    models: list[Model] = []
    yield "declaring", lambda: models.append(declare("numpy"))
    sd, feeds = models.pop()
    yield "saving", lambda: sd.save(path)
    yield "first result, numpy", lambda: sd.output(feeds)
    yield "differentiating", lambda: sd.gradients(sd.stack(sd.outputs), sd.variables())
    del sd
    yield "loading", lambda: models.append(Model(SameDiff.load(path, "native"), feeds))
    yield "first result, native", lambda: models.pop().sd.output(feeds)
    for backend in _BACKENDS:
        sd, feeds = SHAPES[shape](nodes // _FEWER_FOR_A_STEP)(backend)
        sd.set_loss_variables(sd.outputs)
        sd.training_config = TrainingConfig(updater=Sgd(1e-9))
        yield f"first step, {backend}", lambda sd=sd, feeds=feeds: sd.fit_batch(feeds)


def seconds(shape: str, nodes: int) -> dict[str, float]:
    """Processor time, once a small graph has loaded the modules and most of the kernels."""
    figures = {}
    with tempfile.TemporaryDirectory() as folder:
        for size in (1000, nodes):
            for name, call in phases(shape, size, Path(folder)):
                gc.collect()  # What earlier phases left is not this one's cost.
                start = time.process_time()
                call()
                figures[name] = time.process_time() - start
    return figures


def peak_memory(backend: str, steps: int) -> dict[str, float]:
    """In MiB, after a hundredth, a tenth and all of the steps."""
    work = build("mlp-small")
    sd, figures = samediff_model(work, backend), {}
    for step in range(1, steps + 1):
        sd.fit_batch(work.batch)
        if step in (steps // 100, steps // 10, steps):
            figures[f"{step:,} steps"] = peak_megabytes()
    return figures


def _measured(*arguments: object) -> dict[str, float]:
    return in_process("benchmarks.scaling", "--once", *map(str, arguments)) or sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = [*SHAPES, "memory"]
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=100_000)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"expected any of {', '.join(parts)}, got {min(unknown)}")
    sizes = arguments.nodes // 10, arguments.nodes
    for shape in (part for part in arguments.parts if part in SHAPES):
        small, large = (_measured(shape, size) for size in sizes)
        print(f"{shape:24}{'nodes':>8}{'s':>8}{'nodes':>9}{'s':>8}{'ratio':>8}")
        for name in small:
            few, many = (size // (_FEWER_FOR_A_STEP if "step" in name else 1) for size in sizes)
            a, b = small[name], large[name]
            print(f"  {name:22}{few:8,}{a:8.2f}{many:9,}{b:8.2f}{b / a:8.1f}", flush=True)
    for backend in _BACKENDS if "memory" in arguments.parts else ():
        peaks = _measured(backend, arguments.steps).items()
        print(f"mlp-small on {backend}:", ", ".join(f"{m:.1f} MiB after {n}" for n, m in peaks))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--once"]:
        what, count = sys.argv[2:]
        print(json.dumps((seconds if what in SHAPES else peak_memory)(what, int(count))))
    else:
        main()
