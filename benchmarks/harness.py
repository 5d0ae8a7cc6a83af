"""Timing each engine in a process of its own, and printing the comparison."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Result = dict[str, Any]

# glibc otherwise hands large blocks back after each step, and the page faults slow some peers.
KEEP_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": "2000000000",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "268435456",
}


def _times_ms(call: Callable[[], object], seconds: float) -> list[float]:
    """After warming up for a third of that time."""
    for duration in (seconds / 3, seconds):
        times: list[float] = []
        stop = time.perf_counter() + duration
        while time.perf_counter() < stop or len(times) < 5:
            start = time.perf_counter()
            call()
            times.append(1e3 * (time.perf_counter() - start))
    return times


def median_ms(call: Callable[[], object], seconds: float = 1.5) -> float:
    return float(np.median(_times_ms(call, seconds)))


def mean_ms(call: Callable[[], object], seconds: float = 1.5) -> float:
    """For where the pauses count."""
    return float(np.mean(_times_ms(call, seconds)))


def peak_megabytes() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def print_result(result: Result) -> None:
    """For `in_process` to read, with the most memory that this process has held."""
    print(json.dumps(result | {"megabytes": peak_megabytes()}))


def in_process(module: str, *arguments: str, **environment: str) -> Result | None:
    """The JSON that the module prints last, or None if it fails."""
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=False
    )
    if done.returncode:
        print(f"  {arguments} failed: {done.stderr.strip().splitlines()[-1:]}", file=sys.stderr)
        return None
    result: Result = json.loads(done.stdout.splitlines()[-1])
    return result


def best_of_both_allocators(module: str, *arguments: str) -> Result | None:
    usual = in_process(module, *arguments)
    kept = usual and in_process(module, *arguments, **KEEP_MEMORY)
    return usual and kept and usual | {"ms": min(usual["ms"], kept["ms"])}


def report(
    name: str, runs: Mapping[str, Result | None], agree: Callable[[Result, Result], bool]
) -> float:
    """Print one line, and return the best peer's time over samediff's.

    The first engine is the reference. If any fails or disagrees with it, the ratio is NaN.
    """
    reference = next(iter(runs.values()))
    times = {
        engine: run["ms"] if run and reference and agree(run, reference) else np.nan
        for engine, run in runs.items()
    }
    ratio = float(
        np.min([ms for engine, ms in times.items() if engine != "samediff"]) / times["samediff"]
    )
    held = {e: f", {r['megabytes']:.0f} MB" for e, r in runs.items() if r and "megabytes" in r}
    cells = (f"{engine} {ms:.3g} ms{held.get(engine, '')}" for engine, ms in times.items())
    print(f"{name}: {ratio:.2f}x", *cells, sep=" | ", flush=True)
    return ratio


def summarize(ratios: Sequence[float]) -> None:
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.2f}x, worst {np.min(ratios):.2f}x")
