"""Time loops and derivative transforms beside JAX's jit and PyTorch.

Usage: python -m benchmarks.control_flow [WORKLOAD ...]. Each is written once against a table of
ops `f`, takes NumPy arrays and gives NumPy arrays.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import json
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.harness import Result, best_of_both_allocators, median_ms, report
from benchmarks.workloads import Arrays, Tensors, layers, network, weight

Program = Callable[[Any, Tensors], Sequence[Any]]
Task = tuple[Arrays, Program]


def _runge_kutta(f: Any, slope: Callable[[Any], Any], start: Any, steps: Any) -> Any:
    def step(y: Any, h: Any) -> Any:
        a = slope(y)
        b = slope(y + h / 2 * a)
        c = slope(y + h / 2 * b)
        return y + h / 6 * (a + 2 * (b + c) + slope(y + h * c))

    return f.fold(step, start, steps)


def ode(rng: np.random.Generator) -> Task:
    """The gradient through 1,000 steps of the Lotka-Volterra equations, on a 2-vector."""

    def program(f: Any, d: Tensors) -> Sequence[Any]:
        def loss(p: Tensors) -> Any:
            def slope(y: Any) -> Any:
                k = p["rates"]
                return f.stack([y[0] * (k[0] - k[1] * y[1]), y[1] * (k[2] * y[0] - k[3])])

            return f.sum(_runge_kutta(f, slope, p["start"], d["steps"]) ** 2)

        return f.grad(loss, {name: d[name] for name in ("rates", "start")})

    inputs = {"rates": [1.1, 0.4, 0.1, 0.4], "start": [5, 3], "steps": [0.01] * 1000}
    return {name: np.array(value, "float32") for name, value in inputs.items()}, program


def neural_ode(rng: np.random.Generator) -> Task:
    """As `ode`, for 16 states of size 4 whose slope is a network with 32 hidden units."""
    parameters = layers(rng, [4, 32, 4])

    def program(f: Any, d: Tensors) -> Sequence[Any]:
        def loss(p: Tensors) -> Any:
            return f.sum(
                _runge_kutta(f, lambda y: network(f, p, y, f.tanh), d["start"], d["steps"]) ** 2
            )

        return f.grad(loss, {name: d[name] for name in parameters})

    start, steps = rng.standard_normal((16, 4), np.float32), np.full(1000, 0.001, "float32")
    return parameters | {"start": start, "steps": steps}, program


def rnn(rng: np.random.Generator) -> Task:
    """The gradient of a tanh cell with 128 units, over 100 steps of 32 sequences."""
    parameters = {
        "u": weight(rng, 128, 64),
        "w": weight(rng, 128, 128),
        "b": np.zeros(128, "float32"),
    }

    def program(f: Any, d: Tensors) -> Sequence[Any]:
        def loss(p: Tensors) -> Any:
            def cell(h: Any, x: Any) -> Any:
                return f.tanh(f.linear(x, p["u"], p["b"]) + h @ p["w"].T)

            return f.sum(f.fold(cell, d["start"], d["xs"]) ** 2)

        return f.grad(loss, {name: d[name] for name in parameters})

    xs = rng.standard_normal((100, 32, 64), np.float32)
    return parameters | {"xs": xs, "start": np.zeros((32, 128), "float32")}, program


def per_example(rng: np.random.Generator) -> Task:
    """The gradients of mlp-small for each of its 32 examples."""
    parameters = layers(rng, [64, 64, 64, 10])

    def program(f: Any, d: Tensors) -> Sequence[Any]:
        def one(x: Any, y: Any) -> Any:
            def loss(p: Tensors) -> Any:
                return f.cross_entropy(network(f, p, x, f.tanh), y)

            return f.grad(loss, {name: d[name] for name in parameters})

        results: Sequence[Any] = f.vmap(one, d["x"], d["y"])
        return results

    return parameters | {
        "x": rng.standard_normal((32, 64), np.float32),
        "y": rng.integers(0, 10, 32),
    }, program


def hessian(rng: np.random.Generator) -> Task:
    """Of Rosenbrock's function of 100 variables, plus a term that couples them all."""

    def program(f: Any, d: Tensors) -> Sequence[Any]:
        def function(x: Any) -> Any:
            return f.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) + f.sum(
                f.tanh(d["a"] @ x)
            )

        return [f.hessian(function, d["x"])]

    return {"x": rng.standard_normal(100, np.float32), "a": weight(rng, 100, 100)}, program


WORKLOADS = {
    task.__name__.replace("_", "-"): task for task in (ode, neural_ode, rnn, per_example, hessian)
}


def torch_engine(inputs: Arrays, program: Program) -> Callable[[], Sequence[Any]]:
    import torch

    def fold(step: Any, carry: Any, xs: Any) -> Any:
        for x in xs:
            carry = step(carry, x)
        return carry

    def grad(loss: Any, p: Tensors) -> Sequence[Any]:
        if is_mapped:
            return list(torch.func.grad(loss)(p).values())
        p = {name: value.requires_grad_() for name, value in p.items()}  # Faster than torch.func.
        return list(torch.autograd.grad(loss(p), list(p.values())))

    def vmap(function: Any, *xs: Any) -> Any:
        nonlocal is_mapped
        is_mapped = True
        return torch.func.vmap(function)(*xs)

    is_mapped = False
    f = SimpleNamespace(
        **{name: getattr(torch, name) for name in ("sum", "stack", "tanh")},
        **{name: getattr(torch.nn.functional, name) for name in ("linear", "cross_entropy")},
        hessian=lambda function, x: torch.func.hessian(function)(x),
        fold=fold,
        grad=grad,
        vmap=vmap,
    )
    return lambda: [
        y.numpy() for y in program(f, {n: torch.from_numpy(a) for n, a in inputs.items()})
    ]


def jax_engine(inputs: Arrays, program: Program) -> Callable[[], Sequence[Any]]:
    import jax
    import jax.numpy as jnp

    f = SimpleNamespace(
        **{name: getattr(jnp, name) for name in ("sum", "stack", "tanh")},
        linear=lambda x, w, b: x @ w.T + b,
        cross_entropy=lambda z, y: -jax.nn.log_softmax(z)[y],
        hessian=lambda function, x: jax.hessian(function)(x),
        fold=lambda step, carry, xs: jax.lax.scan(lambda c, x: (step(c, x), None), carry, xs)[0],
        grad=lambda loss, p: [*map(jax.grad(loss)(p).get, p)],
        vmap=lambda function, *xs: jax.vmap(function)(*xs),
    )
    # Its inputs are placed once, which favours it.
    run, placed = jax.jit(lambda d: program(f, d)), jax.device_put(inputs)
    return lambda: [np.asarray(y) for y in run(placed)]


def samediff_engine(inputs: Arrays, program: Program) -> Callable[[], Sequence[Any]]:
    from samediff import SameDiff

    sd = SameDiff()
    f = SimpleNamespace(
        sum=sd.sum,
        stack=sd.stack,
        tanh=sd.nn.tanh,
        linear=sd.nn.dense,
        cross_entropy=lambda z, y: sd.loss.sparse_softmax_cross_entropy(labels=y, logits=z),
        hessian=lambda function, x: sd.hessian(function(x), x),
        fold=lambda step, carry, xs: sd.scan(lambda c, x: (step(c, x), None), carry, xs)[0],
        grad=lambda loss, p: sd.gradients(loss(p), list(p.values())),
        vmap=lambda function, *xs: sd.vmap(function, xs),
    )
    placeholders = {name: sd.placeholder(name, a.shape, a.dtype) for name, a in inputs.items()}
    run, arrays = sd.compile(list(inputs), program(f, placeholders)), list(inputs.values())
    return lambda: run(*arrays)


ENGINES = {"torch": torch_engine, "jax": jax_engine, "samediff": samediff_engine}


def time_one(engine: str, name: str) -> None:
    rng = np.random.default_rng(0)
    run = ENGINES[engine](*WORKLOADS[name](rng))
    # A random projection of each result stands for it, beside its norm as the scale.
    digests = [[np.sum(y * rng.standard_normal(y.shape)), np.linalg.norm(y)] for y in run()]
    print(json.dumps({"digests": np.array(digests, float).tolist(), "ms": median_ms(run)}))


def agree(run: Result, reference: Result) -> bool:
    ours, theirs = np.array(run["digests"]), np.array(reference["digests"])
    return bool(np.all(abs(ours - theirs) <= 2e-3 * theirs[:, 1:]))


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["--engine"]:
        time_one(*arguments[1:])
        return
    for name in arguments or WORKLOADS:
        runs = {
            e: best_of_both_allocators("benchmarks.control_flow", "--engine", e, name)
            for e in ENGINES
        }
        report(name, runs, agree)


if __name__ == "__main__":
    main(sys.argv[1:])
