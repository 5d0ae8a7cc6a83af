"""One Adam step of a workload on the GPU, in full float32, with the loss read back.

Usage: python -m benchmarks.gpu_engines FAMILY WORKLOAD. It prints a line once it has compiled, and
starts timing when it reads one.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks import operations
from benchmarks.engines import RATE, Engine, first_steps, jax_engine, samediff_model
from benchmarks.harness import median_ms
from benchmarks.workloads import Tensors, Workload, build

Family = tuple[dict[str, Engine], Tensors]
"""Engines by name, whose steps take a batch, and the batch as it is on the device."""


def torch_family(work: Workload, compiled: bool = False) -> Family:
    import torch

    warnings.filterwarnings("ignore")
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    # Without tensor cores, cuDNN's kernels are for channels first.
    forward = partial(work.loss, operations.for_torch(compiled, channels_last=False))
    forward = torch.compile(forward) if compiled else forward
    placed = {name: torch.tensor(value, device="cuda") for name, value in work.batch.items()}

    def engine(captures: bool) -> Engine:
        start = {name: torch.tensor(a, device="cuda") for name, a in work.parameters.items()}
        p = {name: value.clone().requires_grad_() for name, value in start.items()}
        adam = torch.optim.Adam(p.values(), RATE, fused=True, capturable=captures)

        def update() -> Any:
            adam.zero_grad()
            loss = forward(p, placed)
            loss.backward()
            adam.step()
            return loss.detach()

        if captures:
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.stream(stream := torch.cuda.Stream()):
                torch.cuda.synchronize()
                for _ in range(3):
                    update()
            with torch.cuda.graph(graph, stream=stream):
                result = update()
            for name, value in p.items():
                value.data.copy_(start[name])
                for state in adam.state[value].values():
                    state.zero_()

        def step(batch: Tensors = placed) -> float:
            if batch is not placed:
                for name, value in batch.items():
                    placed[name].copy_(torch.from_numpy(value), non_blocking=True)
            if not captures:
                return float(update().item())
            graph.replay()
            return float(result.item())

        return step, lambda name: p[name].detach().cpu().numpy()

    name = "torch.compile" if compiled else "torch"
    return {name: engine(False), f"{name}+graph": engine(True)}, placed


def jax_family(work: Workload) -> Family:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    return {"jax": jax_engine(work)}, jax.device_put(work.batch, jax.devices("gpu")[0])


def samediff_family(work: Workload) -> Family:
    import cupy

    sd = samediff_model(work, "cupy")
    placed = {name: cupy.asarray(value) for name, value in work.batch.items()}
    engine = lambda batch=placed: sd.fit_batch(batch), lambda name: sd[name].value
    return {"samediff": engine}, placed


FAMILIES: dict[str, Callable[[Workload], Family]] = {
    "torch": torch_family,
    "torch.compile": partial(torch_family, compiled=True),
    "jax": jax_family,
    "samediff": samediff_family,
}


def main(family: str, workload: str) -> None:
    work = build(workload)
    engines, placed = FAMILIES[family](work)
    checks = {name: first_steps(work, engine) for name, engine in engines.items()}
    batches = {"device": placed, "host": work.batch}
    for step, _ in engines.values():
        for batch in batches.values():
            step(batch)
    print(f"{family} has compiled {workload}", file=sys.stderr)
    print("ready", flush=True)
    input()
    results = {
        place: {
            name: checks[name] | {"ms": median_ms(partial(step, batch), 0.15)}
            for name, (step, _) in engines.items()
        }
        for place, batch in batches.items()
    }
    print(json.dumps(results), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
