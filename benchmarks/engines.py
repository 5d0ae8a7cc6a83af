"""One Adam step of a workload on one engine, fed from NumPy and with the loss read back.

Usage: python -m benchmarks.engines ENGINE WORKLOAD [DTYPE]. Each peer gets its fastest form: fused
Adam, donated buffers, trusted inputs.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import os
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import operations
from benchmarks.harness import Result, median_ms, print_result
from benchmarks.workloads import Tensors, Workload, build

RATE = 1e-3

Engine = tuple[Callable[..., float], Callable[[str], Any]]
"""A function that takes a step, and one that reads a parameter."""


def _adam(sqrt: Any, p: Any, m: Any, v: Any, g: Any, t: Any) -> tuple[Any, Any, Any]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - RATE / (1 - 0.9**t) * m / (sqrt(v / (1 - 0.999**t)) + 1e-8), m, v


def torch_engine(work: Workload, compiled: bool = False) -> Engine:
    import torch

    f = operations.for_torch(compiled)
    p = {name: torch.tensor(value, requires_grad=True) for name, value in work.parameters.items()}
    adam = torch.optim.Adam(p.values(), RATE, fused=True)

    def forward(batch: Tensors) -> Any:
        return work.loss(f, p, batch)

    run = torch.compile(forward) if compiled else forward

    def step() -> float:
        adam.zero_grad()
        loss = run({name: torch.from_numpy(value) for name, value in work.batch.items()})
        loss.backward()
        adam.step()
        return float(loss.item())

    return step, lambda name: p[name].detach().numpy()


def jax_engine(work: Workload) -> Engine:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", work.dtype == "float64")
    f = operations.for_jax()

    @partial(jax.jit, donate_argnums=(0, 1))
    def update(state: Tensors, t: Any, batch: Tensors) -> Any:
        p = {name: parts[0] for name, parts in state.items()}
        loss, g = jax.value_and_grad(lambda p: work.loss(f, p, batch))(p)
        return {name: _adam(jnp.sqrt, *state[name], g[name], t + 1) for name in p}, t + 1, loss

    state = {
        name: tuple(jnp.array(value * k) for k in (1, 0, 0))
        for name, value in work.parameters.items()
    }
    t = jnp.zeros(())

    def step(batch: Tensors = work.batch) -> float:
        nonlocal state, t
        state, t, loss = update(state, t, batch)
        return float(loss)

    return step, lambda name: np.array(state[name][0])


def tensorflow_engine(work: Workload, xla: bool = False) -> Engine:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow as tf

    f, number = operations.for_tensorflow(), work.dtype.type
    p, m, v = ({name: tf.Variable(a * k) for name, a in work.parameters.items()} for k in (1, 0, 0))
    t = tf.Variable(0.0, dtype=work.dtype)

    def update(batch: Tensors) -> Any:
        loss, now = work.loss(f, p, batch), t.assign_add(1.0)
        for name, g in zip(p, tf.gradients(loss, list(p.values())), strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=p[name].handle,
                m=m[name].handle,
                v=v[name].handle,
                beta1_power=0.9**now,
                beta2_power=0.999**now,
                lr=number(RATE),
                beta1=number(0.9),
                beta2=number(0.999),
                epsilon=1e-8 * tf.sqrt(1 - 0.999**now),  # It is added before the correction.
                grad=tf.convert_to_tensor(g),
            )
        return loss

    run = tf.function(update, autograph=False, jit_compile=xla)
    return lambda: float(run(work.batch)), lambda name: p[name].numpy()


def pytensor_engine(work: Workload) -> Engine:
    os.environ["PYTENSOR_FLAGS"] = f"floatX={work.dtype},mode=NUMBA"
    import pytensor
    import pytensor.tensor as pt

    f = operations.for_pytensor()
    p, m, v = (
        {name: pytensor.shared(a * k, shape=a.shape) for name, a in work.parameters.items()}
        for k in (1, 0, 0)
    )
    t = pytensor.shared(work.dtype.type(0))
    batch = {
        name: pt.tensor(name, dtype=a.dtype.name, shape=a.shape) for name, a in work.batch.items()
    }
    loss, updates = work.loss(f, p, batch), [(t, t + 1)]
    for name, g in zip(p, pt.grad(loss, list(p.values())), strict=True):
        state = p[name], m[name], v[name]
        updates += zip(state, _adam(pt.sqrt, *state, g, t + 1), strict=True)
    run = pytensor.function(list(batch.values()), loss, updates=updates, trust_input=True)
    return lambda: float(run(*work.batch.values())), lambda name: p[name].get_value()


def samediff_model(work: Workload, backend: str | None = None) -> Any:
    from samediff import SameDiff, TrainingConfig
    from samediff.updaters import Adam

    sd = SameDiff(backend)
    f = operations.for_samediff(sd)
    p = {name: sd.var(name, value) for name, value in work.parameters.items()}
    batch = {
        name: sd.placeholder(name, (None, *a.shape[1:]), a.dtype) for name, a in work.batch.items()
    }
    sd.set_loss_variables(work.loss(f, p, batch))
    sd.training_config = TrainingConfig(updater=Adam(RATE))
    return sd


def samediff_engine(work: Workload) -> Engine:
    sd = samediff_model(work)
    return lambda: sd.fit_batch(work.batch), lambda name: sd[name].value


ENGINES: dict[str, Callable[[Workload], Engine]] = {
    "torch": torch_engine,
    "torch.compile": partial(torch_engine, compiled=True),
    "jax": jax_engine,
    "tensorflow": tensorflow_engine,
    "tensorflow-xla": partial(tensorflow_engine, xla=True),
    "pytensor": pytensor_engine,
    "samediff": samediff_engine,
}


def first_steps(work: Workload, engine: Engine) -> Result:
    """What shows that an engine computes the same as the others."""
    step, read = engine
    losses, ready = [step()], time.perf_counter()
    losses += [step() for _ in range(4)]
    # Softmax ignores a key's bias, so Adam moves that by rounding errors alone.
    learned = {name: v for name, v in work.parameters.items() if not re.match(r"key\d+_bias", name)}
    return {
        "ready": ready,
        "losses": losses,
        "moved": [float(np.linalg.norm(read(n) - v)) for n, v in learned.items()],
    }


def main(name: str, *workload: str) -> None:
    work, start = build(*workload), time.perf_counter()
    engine = ENGINES[name](work)
    checks = first_steps(work, engine)
    print_result(checks | {"first": checks["ready"] - start, "ms": median_ms(engine[0])})


if __name__ == "__main__":
    main(*sys.argv[1:])
