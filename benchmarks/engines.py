"""One Adam step of a workload on one engine, fed from NumPy and with the loss read back.

Usage: python -m benchmarks.engines ENGINE WORKLOAD. Each peer gets its fastest form: fused Adam,
donated buffers, trusted inputs.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.harness import median_ms
from benchmarks.workloads import Tensors, Workload, build

RATE = 1e-3

Engine = tuple[Callable[[], float], Callable[[str], Any]]
"""A function that takes a step, and one that reads a parameter."""


def _rational_tanh(library: Any, x: Any) -> Any:
    u = x * (2 / 3)
    square = u * u
    return 1.7159 * library.sign(u) * (1 - 1 / (1 + abs(u) + square + 1.41645 * square * square))


def _adam(sqrt: Any, p: Any, m: Any, v: Any, g: Any, t: Any) -> tuple[Any, Any, Any]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - RATE / (1 - 0.9**t) * m / (sqrt(v / (1 - 0.999**t)) + 1e-8), m, v


def torch_engine(work: Workload, compiled: bool = False) -> Engine:
    import torch
    from torch.nn import functional

    def second(u: Any, x: Any) -> Any:
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(u(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x, create_graph=True)[0]

    def second_functional(u: Any, x: Any) -> Any:
        return torch.func.grad(lambda a: torch.func.grad(lambda b: u(b).sum())(a).sum())(x)

    f = SimpleNamespace(
        **{
            name: getattr(functional, name)
            for name in ("linear", "relu", "softsign", "cross_entropy")
        },
        **{name: getattr(torch, name) for name in ("tanh", "minimum", "mean")},
        rational_tanh=partial(_rational_tanh, torch),
        second_derivative=second_functional if compiled else second,
    )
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

    f = SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("tanh", "minimum", "mean")},
        linear=lambda x, w, b: x @ w.T + b,
        relu=jax.nn.relu,
        softsign=jax.nn.soft_sign,
        rational_tanh=partial(_rational_tanh, jnp),
        cross_entropy=lambda z, y: (
            -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()
        ),
        second_derivative=lambda u, x: jax.grad(lambda a: jax.grad(lambda b: u(b).sum())(a).sum())(
            x
        ),
    )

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

    def step() -> float:
        nonlocal state, t
        state, t, loss = update(state, t, work.batch)
        return float(loss)

    return step, lambda name: np.array(state[name][0])


def tensorflow_engine(work: Workload, xla: bool = False) -> Engine:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow as tf

    f = SimpleNamespace(
        linear=lambda x, w, b: tf.nn.bias_add(tf.matmul(x, w, transpose_b=True), b),
        tanh=tf.tanh,
        relu=tf.nn.relu,
        softsign=tf.nn.softsign,
        rational_tanh=partial(_rational_tanh, tf),
        minimum=tf.minimum,
        mean=tf.reduce_mean,
        cross_entropy=lambda z, y: tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
        ),
        second_derivative=lambda u, x: tf.gradients(tf.gradients(u(x), x)[0], x)[0],
    )
    p, m, v = ({name: tf.Variable(a * k) for name, a in work.parameters.items()} for k in (1, 0, 0))
    t = tf.Variable(0.0)

    def update(batch: Tensors) -> Any:
        loss, now = work.loss(f, p, batch), t.assign_add(1.0)
        for name, g in zip(p, tf.gradients(loss, list(p.values())), strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=p[name].handle,
                m=m[name].handle,
                v=v[name].handle,
                beta1_power=0.9**now,
                beta2_power=0.999**now,
                lr=RATE,
                beta1=0.9,
                beta2=0.999,
                epsilon=1e-8 * tf.sqrt(1 - 0.999**now),  # It is added before the correction.
                grad=tf.convert_to_tensor(g),
            )
        return loss

    run = tf.function(update, autograph=False, jit_compile=xla)
    return lambda: float(run(work.batch)), lambda name: p[name].numpy()


def pytensor_engine(work: Workload) -> Engine:
    os.environ["PYTENSOR_FLAGS"] = "floatX=float32,mode=NUMBA"
    import pytensor
    import pytensor.tensor as pt

    f = SimpleNamespace(
        **{name: getattr(pt, name) for name in ("tanh", "minimum", "mean")},
        linear=lambda x, w, b: x @ w.T + b,
        relu=lambda x: pt.maximum(x, 0),
        softsign=lambda x: x / (1 + abs(x)),
        rational_tanh=partial(_rational_tanh, pt),
        cross_entropy=lambda z, y: -pt.special.log_softmax(z, -1)[pt.arange(z.shape[0]), y].mean(),
        second_derivative=lambda u, x: pt.grad(pt.grad(u(x).sum(), x).sum(), x),
    )
    p, m, v = (
        {name: pytensor.shared(a * k, shape=a.shape) for name, a in work.parameters.items()}
        for k in (1, 0, 0)
    )
    t = pytensor.shared(np.float32(0))
    batch = {
        name: pt.tensor(name, dtype=a.dtype.name, shape=a.shape) for name, a in work.batch.items()
    }
    loss, updates = work.loss(f, p, batch), [(t, t + 1)]
    for name, g in zip(p, pt.grad(loss, list(p.values())), strict=True):
        state = p[name], m[name], v[name]
        updates += zip(state, _adam(pt.sqrt, *state, g, t + 1), strict=True)
    run = pytensor.function(list(batch.values()), loss, updates=updates, trust_input=True)
    return lambda: float(run(*work.batch.values())), lambda name: p[name].get_value()


def samediff_model(work: Workload) -> Any:
    from samediff import SameDiff, TrainingConfig
    from samediff.updaters import Adam

    sd = SameDiff()
    f = SimpleNamespace(
        **{
            name: getattr(sd.nn, name)
            for name in ("linear", "tanh", "relu", "softsign", "rational_tanh")
        },
        minimum=sd.math.minimum,
        mean=sd.mean,
        cross_entropy=lambda z, y: sd.loss.sparse_softmax_cross_entropy(labels=y, logits=z),
        second_derivative=lambda u, x: sd.gradients(sd.gradients(u(x), [x])[0], [x])[0],
    )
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


def main(engine: str, workload: str) -> None:
    work = build(workload)
    step, read = ENGINES[engine](work)
    losses = [step() for _ in range(5)]
    moved = [float(np.linalg.norm(read(name) - start)) for name, start in work.parameters.items()]
    print(json.dumps({"losses": losses, "moved": moved, "ms": median_ms(step)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
