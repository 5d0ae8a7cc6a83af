"""Time every op beside PyTorch or NumPy, and list the worst ratios first.

Each runs forwards, and with its gradients, on a small and a large input whose first size is open.
A ratio is our time over the peer's. Both take NumPy's memory as it is, and give new arrays.
"""

import argparse
import fnmatch
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from benchmarks.harness import KEEP_MEMORY, median_ms
from benchmarks.op_cases import LARGE, SMALL, Case, all_cases, normal
from samediff import SameDiff

Call = Callable[[], Any]


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def calls(name: str, case: Case, side: int) -> Iterator[tuple[str, Call, Call]]:
    """Ours and the peer's, for each direction."""
    sd, values = SameDiff(), case.inputs(side)
    xs = [
        sd.placeholder(f"x{i}", (None, *v.shape[1:])[: v.ndim], v.dtype)
        for i, v in enumerate(values)
    ]
    ys = as_list(case.ours(operator.attrgetter(name)(sd), *xs))
    forward = sd.compile(xs, ys, training=True)
    module, given = (np, values) if case.on_numpy else (torch, [*map(torch.from_numpy, values)])

    def peer(*inputs: Any) -> list[Any]:
        results = as_list(case.peer(module, *inputs))
        if case.on_numpy:
            return [np.array(y) if np.asarray(y).base is not None else y for y in results]
        return [*map(dense, results)]

    def dense(y: Any) -> Any:
        """A view has done no work yet."""
        is_view = y.untyped_storage().data_ptr() in addresses or not y.is_contiguous()
        return y.clone(memory_format=torch.contiguous_format) if is_view else y

    addresses = {value.ctypes.data for value in values}
    yield "forward", lambda: forward(*values), lambda: peer(*given)

    free = [i for i, value in enumerate(values) if value.dtype.kind == "f"]
    if case.on_numpy or not free:
        return
    leaves = [t.detach().requires_grad_(i in free) for i, t in enumerate(given)]
    moving = {
        i: y for i, y in enumerate(peer(*leaves)) if y.requires_grad and ys[i].dtype.kind == "f"
    }
    if not moving:
        return
    seeds = {i: normal(*y.shape, seed=99).astype(ys[i].dtype) for i, y in moving.items()}
    fed = [sd.placeholder(f"seed{i}", seed.shape, seed.dtype) for i, seed in seeds.items()]
    # One pass backwards for all results, as the peer makes.
    first, *others = (sd.sum(ys[i] * seed) for i, seed in zip(seeds, fed, strict=True))
    slopes = sd.gradients(sum(others, first), [xs[j] for j in free])
    backward = sd.compile([*xs, *fed], [*ys, *slopes], training=True)
    their_seeds = [torch.from_numpy(np.asarray(seed)) for seed in seeds.values()]

    addresses.update(seed.data_ptr() for seed in their_seeds)

    def peer_backward() -> list[Any]:
        results, wanted = peer(*leaves), [leaves[i] for i in free]
        found = torch.autograd.grad(
            [results[i] for i in seeds], wanted, their_seeds, materialize_grads=True
        )
        return [*results, *map(dense, found)]

    yield "gradient", lambda: backward(*values, *seeds.values()), peer_backward


def agree(ours: Any, theirs: Any) -> bool:
    """In norm, as single elements may fall on either side of a kink."""
    for a, b in zip(ours, theirs, strict=True):
        expected = np.asarray(b.detach() if isinstance(b, torch.Tensor) else b, float)
        if (
            a.shape != expected.shape
            or not np.linalg.norm(a - expected) <= 1e-2 * np.linalg.norm(expected) + 1e-4
        ):
            return False
    return True


def undisturbed_ms(call: Call, seconds: float) -> float:
    time.sleep(seconds / 2)  # The other engine's threads spin for a while, and would hold a core.
    return median_ms(call, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'linalg.*'")
    parser.add_argument("--seconds", type=float, default=0.1, help="for each large timing")
    parser.add_argument("--check", action="store_true", help="only compare the small results")
    arguments = parser.parse_args()
    rows = []
    for name, case in all_cases().items():
        if not any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns):
            continue
        for size, side in [("small", SMALL), ("large", LARGE)][: 1 if arguments.check else 2]:
            seconds = arguments.seconds / (1 if side == LARGE else 10)
            for direction, ours, theirs in calls(name, case, side):
                if not agree(ours(), theirs()) and case.is_comparable:
                    print(f"{name} {size} {direction}: the results differ", file=sys.stderr)
                if not arguments.check:
                    a, b = (undisturbed_ms(call, seconds) for call in (ours, theirs))
                    rows.append((a / b, f"{name} {size} {direction}: {a:.3g} ms, peer {b:.3g} ms"))
    for ratio, line in sorted(rows, reverse=True):
        print(f"{ratio:6.2f} {line}")
    if ratios := [ratio for ratio, _ in rows]:
        mean, slow = np.exp(np.log(ratios).mean()), sum(ratio > 3 for ratio in ratios)
        print(f"geometric mean {mean:.2f}, worst {max(ratios):.2f}, {slow} of {len(ratios)} over 3")


if __name__ == "__main__":
    if not KEEP_MEMORY.keys() <= os.environ.keys():  # Page faults would swamp either side.
        os.execve(sys.executable, sys.orig_argv, os.environ | KEEP_MEMORY)
    main()
