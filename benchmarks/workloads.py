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

    @property
    def dtype(self) -> np.dtype[Any]:
        return next(iter(self.parameters.values())).dtype


def weight(rng: np.random.Generator, outputs: int, *inputs: int) -> NDArray[Any]:
    return (rng.standard_normal((outputs, *inputs)) / np.sqrt(np.prod(inputs))).astype("float32")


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


def _labelled(rng: np.random.Generator, *shape: int) -> Arrays:
    return {"x": rng.standard_normal(shape, np.float32), "y": rng.integers(0, 10, shape[0])}


def cnn(rng: np.random.Generator, batch: int, side: int, channels: Sequence[int]) -> Workload:
    """Blocks of 3x3 convolution, relu and 2x2 pooling, then a linear layer on the means."""
    parameters, blocks = layers(rng, [channels[-1], 10]), range(len(channels) - 1)
    for i in blocks:
        parameters[f"kernel{i}"] = weight(rng, channels[i + 1], channels[i], 3, 3)
        parameters[f"shift{i}"] = np.zeros(channels[i + 1], "float32")

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        images = f.as_images(d["x"])
        for i in blocks:
            images = f.halve(f.relu(f.convolve(images, p[f"kernel{i}"], p[f"shift{i}"])))
        return f.cross_entropy(f.linear(f.channel_means(images), p["w0"], p["b0"]), d["y"])

    return Workload(parameters, _labelled(rng, batch, channels[0], side, side), loss)


def lstm(rng: np.random.Generator, batch: int, steps: int, features: int, units: int) -> Workload:
    """A classifier on the last output."""
    parameters = layers(rng, [units, 10]) | {
        "w_input": weight(rng, 4 * units, features),
        "w_hidden": weight(rng, 4 * units, units),
        "bias": np.zeros(4 * units, "float32"),
    }

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        last = f.last_output(d["x"], p["w_input"], p["w_hidden"], p["bias"])
        return f.cross_entropy(f.linear(last, p["w0"], p["b0"]), d["y"])

    return Workload(parameters, _labelled(rng, batch, steps, features), loss)


def transformer(
    rng: np.random.Generator, batch: int, steps: int, width: int, heads: int, depth: int, words: int
) -> Workload:
    """A causal language model, with layer norm ahead of each attention and each gelu network."""
    sizes = dict.fromkeys(["query", "key", "value", "mix"], (width, width))
    sizes |= {"up": (4 * width, width), "down": (width, 4 * width)}
    weights = {f"{name}{i}": weight(rng, *sizes[name]) for i in range(depth) for name in sizes}
    weights |= {f"norm{i}": np.ones(width, "float32") for i in range(2 * depth)}
    weights["head"] = weight(rng, words, width)
    biases = {f"{name}_bias": np.zeros(len(value), "float32") for name, value in weights.items()}

    def loss(f: Any, p: Tensors, d: Tensors) -> Any:
        def layer(name: str, x: Any) -> Any:
            op = f.layer_norm if name.startswith("norm") else f.linear
            return op(x, p[name], p[f"{name}_bias"])

        def swap_heads(x: Any) -> Any:
            return f.transpose(x, (0, 2, 1, 3))

        x = f.reshape(f.embed(p["table"], d["x"]), (-1, width))
        for i in range(depth):
            normal, split = layer(f"norm{2 * i}", x), (-1, steps, heads, width // heads)
            parts = (layer(f"{name}{i}", normal) for name in ("query", "key", "value"))
            attended = f.causal_attention(*(swap_heads(f.reshape(part, split)) for part in parts))
            x = x + layer(f"mix{i}", f.reshape(swap_heads(attended), (-1, width)))
            x = x + layer(f"down{i}", f.gelu(layer(f"up{i}", layer(f"norm{2 * i + 1}", x))))
        return f.cross_entropy(layer("head", x), d["y"])

    text = {"x": rng.integers(0, words, (batch, steps)), "y": rng.integers(0, words, batch * steps)}
    return Workload(weights | biases | {"table": weight(rng, words, width)}, text, loss)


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
    "cnn": (cnn, 64, 32, [3, 32, 64, 128]),
    "lstm": (lstm, 32, 50, 64, 128),
    "transformer": (transformer, 16, 64, 128, 4, 2, 256),
    "pinn": (pinn, 1024, [1, 32, 32, 32, 1]),
    "chain": (chain, 2048, 1024),
    "mlp-small-odd": (mlp, 23, [41, 75, 53, 7], "tanh"),
    "mlp-mnist-odd": (mlp, 101, [617, 450, 301, 26], "relu"),
    "mlp-wide-odd": (mlp, 389, [1201, 1777, 1531, 37], "relu"),
    "cnn-odd": (cnn, 37, 27, [2, 19, 45, 70]),
    "lstm-odd": (lstm, 45, 37, 29, 90),
    "transformer-odd": (transformer, 11, 47, 90, 3, 3, 301),
    "pinn-odd": (pinn, 777, [1, 50, 21, 50, 1]),
    "chain-odd": (chain, 3001, 333),
}


def build(name: str, dtype: str = "float32") -> Workload:
    make, *sizes = SIZES[name]
    parameters, batch, loss = make(np.random.default_rng(0), *sizes)

    def converted(arrays: Arrays) -> Arrays:
        return {
            k: a.astype(dtype, copy=False) if a.dtype.kind == "f" else a for k, a in arrays.items()
        }

    return Workload(converted(parameters), converted(batch), loss)
