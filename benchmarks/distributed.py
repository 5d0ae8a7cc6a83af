"""Two ranks of one thread beside one, and the same for PyTorch's DistributedDataParallel on gloo.

Usage: python -m benchmarks.distributed [WORKLOAD ...]. Both split the workload's one batch.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import operations
from benchmarks.engines import RATE, samediff_model
from benchmarks.harness import KEEP_MEMORY, Result
from benchmarks.workloads import Tensors, Workload, build

STEPS, ROUNDS = 40, 5
ONE_THREAD = dict.fromkeys(["SAMEDIFF_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def samediff_steps(work: Workload, _: str) -> Callable[[], float]:
    """Takes STEPS steps, and gives their mean loss."""
    sd, size = samediff_model(work), len(work.batch["x"])
    data = {name: np.concatenate([array] * STEPS) for name, array in work.batch.items()}
    return lambda: float(sd.fit(data, 1, size, shuffle=False, distributed=True).loss[0])


def torch_steps(work: Workload, folder: str) -> Callable[[], float]:
    import torch
    from mpi4py import MPI

    f, world = operations.for_torch(False), MPI.COMM_WORLD

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.p = torch.nn.ParameterDict(
                {k: torch.tensor(v) for k, v in work.parameters.items()}
            )

        def forward(self, batch: Any) -> Any:
            return work.loss(f, self.p, batch)

    model: Any = Model()
    if world.size > 1:
        store = torch.distributed.FileStore(f"{folder}/store", world.size)
        torch.distributed.init_process_group(
            "gloo", store=store, rank=world.rank, world_size=world.size
        )
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    adam = torch.optim.Adam(model.parameters(), RATE, fused=True)
    own = {k: torch.from_numpy(np.split(v, world.size)[world.rank]) for k, v in work.batch.items()}

    def steps() -> float:
        total = 0.0
        for _ in range(STEPS):
            adam.zero_grad()
            (loss := model(own)).backward()
            adam.step()
            total += loss.item()
        return float(world.allreduce(total) / world.size / STEPS)

    return steps


ENGINES = {"samediff": samediff_steps, "torch": torch_steps}


def by_example(work: Workload) -> Workload:
    """With a row of labels for each example, so that a batch can be split."""
    labels = work.batch["y"].reshape(len(work.batch["x"]), -1)

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        return work.loss(f, p, d | {"y": f.reshape(d["y"], (-1,))})

    return Workload(work.parameters, work.batch | {"y": labels}, loss)


def on_each_rank(engine: str, workload: str, folder: str) -> None:
    work = by_example(build(workload))
    steps = ENGINES[engine](work, folder)
    loss, times = steps(), []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        steps()
        times.append((time.perf_counter() - start) / STEPS * 1e3)
    if os.environ["PMI_RANK"] == "0":
        size = sum(value.nbytes for value in work.parameters.values())
        print(json.dumps({"loss": loss, "ms": float(np.median(times)), "bytes": size}))


def launched(engine: str, workload: str, ranks: int) -> Result:
    mpiexec = [str(Path(sys.executable).with_name("mpiexec")), "-n", str(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            *mpiexec,
            sys.executable,
            "-m",
            __spec__.name,
            "--rank",
            engine,
            workload,
            folder,
        ]
        environment = os.environ | ONE_THREAD | KEEP_MEMORY | {"GLOO_SOCKET_IFNAME": "lo"}
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    result: Result = json.loads(output.splitlines()[-1])
    return result


def main(workloads: list[str]) -> None:
    for workload in workloads or ["cnn", "transformer"]:
        runs = {engine: [launched(engine, workload, n) for n in (1, 2)] for engine in ENGINES}
        losses = [run["loss"] for pair in runs.values() for run in pair]
        if not np.allclose(losses, losses[0], 1e-2):
            sys.exit(f"{workload}: the losses disagree: {losses}")
        for engine, (one, two) in runs.items():
            print(
                f"{workload}, {engine}: one rank {one['ms']:.3g} ms | two {two['ms']:.3g} ms | "
                f"{one['ms'] / two['ms']:.2f}x | gradients of {one['bytes']:,} bytes",
                flush=True,
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rank"]:
        on_each_rank(*sys.argv[2:])
    else:
        main(sys.argv[1:])
