"""Training workloads, each written once against a small table of ops `f`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Tensors = dict[str, Any]


class Workload(NamedTuple):
    parameters: Arrays
    batch: Arrays
    loss: Callable[[Any, Tensors, Tensors], Any]


def weight(rng: np.random.Generator, outputs: int, inputs: int) -> NDArray[Any]:
    return (rng.standard_normal((outputs, inputs)) / np.sqrt(inputs)).astype("float32")


def layers(rng: np.random.Generator, widths: Sequence[int]) -> Arrays:
    parameters = {}
    for i, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        parameters[f"w{i}"] = weight(rng, outputs, inputs)
        parameters[f"b{i}"] = np.zeros(outputs, "float32")
    return parameters


def network(f: Any, p: Tensors, x: Any, activation: Callable[[Any], Any]) -> Any:
    for i in range(len(p) // 2):
        x = f.linear(activation(x) if i else x, p[f"w{i}"], p[f"b{i}"])
    return x


def mlp(rng: np.random.Generator, batch: int, widths: Sequence[int], activation: str) -> Workload:
    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        return f.cross_entropy(network(f, p, d["x"], getattr(f, activation)), d["y"])

    parameters, x = layers(rng, widths), rng.standard_normal((batch, widths[0]), np.float32)
    return Workload(parameters, {"x": x, "y": rng.integers(0, widths[-1], batch)}, loss)


def pinn(rng: np.random.Generator, points: int, widths: Sequence[int]) -> Workload:
    """A Poisson residual: the loss holds a second derivative, so training takes a third."""

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        def u(x: Any) -> Any:
            return network(f, p, x, f.tanh)

        residual = f.second_derivative(u, d["x"]) + u(d["x"]) - d["source"]
        return f.mean(residual * residual)

    x = rng.uniform(-1, 1, (points, 1)).astype("float32")
    return Workload(layers(rng, widths), {"x": x, "source": np.sin(np.pi * x)}, loss)


def chain(rng: np.random.Generator, rows: int, columns: int) -> Workload:
    """The founding elementwise ops in a row, with broadcast parameters."""

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        h = f.minimum(f.tanh(d["x"] * p["a"] + p["b"]), f.softsign(d["x"] - p["c"]))
        h = f.rational_tanh(h * p["a"])
        return f.mean(h * h)

    parameters = {name: rng.standard_normal(columns, np.float32) for name in "abc"}
    return Workload(parameters, {"x": rng.standard_normal((rows, columns), np.float32)}, loss)


# The odd ones check that nothing depends on round sizes.
SIZES: dict[str, tuple[Any, ...]] = {
    "mlp-small": (mlp, 32, [64, 64, 64, 10], "tanh"),
    "mlp-mnist": (mlp, 128, [784, 512, 256, 10], "relu"),
    "mlp-wide": (mlp, 512, [1024, 2048, 2048, 10], "relu"),
    "pinn": (pinn, 1024, [1, 32, 32, 32, 1]),
    "chain": (chain, 2048, 1024),
    "mlp-small-odd": (mlp, 23, [41, 75, 53, 7], "tanh"),
    "mlp-mnist-odd": (mlp, 101, [617, 450, 301, 26], "relu"),
    "pinn-odd": (pinn, 777, [1, 50, 21, 50, 1]),
    "chain-odd": (chain, 3001, 333),
}


def build(name: str) -> Workload:
    make, *sizes = SIZES[name]
    workload: Workload = make(np.random.default_rng(0), *sizes)
    return workload
