"""Time a training step alone, and while a second process trains on the same cores."""

import multiprocessing
from functools import partial
from multiprocessing.synchronize import Event

from benchmarks.engines import samediff_engine
from benchmarks.harness import mean_ms
from benchmarks.workloads import SIZES, build


def rival(name: str, started: Event, finished: Event) -> None:
    step, _ = samediff_engine(build(name))
    step()
    started.set()
    while not finished.is_set():
        step()


def main() -> None:
    context = multiprocessing.get_context("spawn")
    for name in (name for name in SIZES if not name.endswith("-odd")):
        measure = partial(mean_ms, samediff_engine(build(name))[0])
        alone, started, finished = measure(), context.Event(), context.Event()
        (other := context.Process(target=rival, args=(name, started, finished))).start()
        started.wait()
        crowded = measure()
        finished.set()
        other.join()
        print(f"{name}: {alone / crowded:.2f} of its speed | {alone:.3g} ms | {crowded:.3g} ms")


if __name__ == "__main__":
    main()
