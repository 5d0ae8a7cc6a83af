"""Time an Adam step on the GPU beside PyTorch and JAX, and print the ratio to the best peer.

The engines compile side by side, each in a process of its own, and are then timed one at a time.
A time counts only if the first five losses, and how far each parameter moved, match PyTorch's.
"""

import argparse
import json
import os
import subprocess
import sys

from benchmarks.gpu_engines import FAMILIES
from benchmarks.harness import Result, report, summarize
from benchmarks.training import agree
from benchmarks.workloads import SIZES

# Compilers and BLAS libraries would each start a worker for every core.
_FEW_THREADS = {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "1"}


def start(family: str, workload: str) -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-m", "benchmarks.gpu_engines", family, workload],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=_FEW_THREADS | dict(os.environ),
    )


def next_line(process: subprocess.Popen[str]) -> str:
    assert process.stdout
    return process.stdout.readline()


def timed(process: subprocess.Popen[str]) -> Result:
    assert process.stdin
    print(file=process.stdin, flush=True)
    results: Result = json.loads(next_line(process) or "{}")
    process.wait()
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"of {', '.join(SIZES)}; by default no odd one"
    )
    parser.add_argument("--peers", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    arguments = parser.parse_args()
    workloads = arguments.workloads or [name for name in SIZES if not name.endswith("-odd")]
    families = dict.fromkeys(["torch", *arguments.peers, "samediff"])
    processes = {(name, f): start(f, name) for name in workloads for f in families}
    ready = {key: process for key, process in processes.items() if next_line(process)}
    results = {key: timed(process) for key, process in ready.items()}
    for place in ("device", "host"):
        print(f"with the batch on the {place}:")
        ratios = []
        for name in workloads:
            found = (results.get((name, f), {}).get(place, {f: None}) for f in families)
            ratios.append(
                report(name, {e: run for runs in found for e, run in runs.items()}, agree)
            )
        summarize(ratios)


if __name__ == "__main__":
    main()
