"""Time an Adam step on samediff and its peers, and print the ratio to the best peer.

A time counts only if the first five losses, and how far each parameter moved, match PyTorch's.
"""

import argparse

import numpy as np

from benchmarks.engines import ENGINES
from benchmarks.harness import Result, best_of_both_allocators, report, summarize
from benchmarks.workloads import SIZES

DENSE = ("mlp", "pinn", "chain")  # PyTensor has no ops of its own for the others.


def agree(run: Result, reference: Result) -> bool:
    same_losses = np.allclose(run["losses"], reference["losses"], rtol=2e-3, atol=1e-5)
    return bool(same_losses and np.allclose(run["moved"], reference["moved"], rtol=2e-2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"by default, all of {', '.join(SIZES)}")
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    arguments = parser.parse_args()
    engines, ratios = dict.fromkeys(["torch", *arguments.peers, "samediff"]), []
    for name in arguments.workloads or SIZES:
        able = [e for e in engines if e != "pytensor" or name.startswith(DENSE)]
        runs = {
            e: best_of_both_allocators("benchmarks.engines", e, name, arguments.dtype) for e in able
        }
        ratios.append(report(name, runs, agree))
    summarize(ratios)


if __name__ == "__main__":
    main()
