"""Graphs of several shapes, each of any number of nodes.

Every variable counts as a node: a weight, a constant or the result of an op, in bodies too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from samediff import SameDiff
from samediff.importers import import_onnx

_WIDTH = 8


class Model(NamedTuple):
    """The sum of `sd.outputs` serves as the loss."""

    sd: SameDiff
    feeds: dict[str, NDArray[Any]]


Declare: TypeAlias = Callable[[str], Model]
"""Declares the graph on a back end."""


def _batch() -> NDArray[Any]:
    return np.linspace(-1, 1, 4 * _WIDTH, dtype="float32").reshape(4, _WIDTH)


def _start(backend: str) -> tuple[SameDiff, Any, Any]:
    sd = SameDiff(backend)
    return sd, sd.placeholder("x", (None, _WIDTH)), sd.var("w", np.ones(_WIDTH, "float32"))


def _ending_in(sd: SameDiff, x: Any) -> Model:
    sd.outputs = [x]
    return Model(sd, {"x": _batch()})


def chain(nodes: int) -> Declare:
    """Elementwise ops in a row, which all share one weight."""

    def declare(backend: str) -> Model:
        sd, x, w = _start(backend)
        for _ in range(nodes // 4):
            x = sd.math.sin(x * w) + 0.01
        return _ending_in(sd, x)

    return declare


def deep(nodes: int) -> Declare:
    """Dense layers with an open batch size."""

    def declare(backend: str) -> Model:
        sd, x, _ = _start(backend)
        for i in range(nodes // 4):
            w = sd.var(f"w{i}", np.eye(_WIDTH, dtype="float32"))
            x = sd.nn.tanh(sd.nn.linear(x, w, sd.var(f"b{i}", np.zeros(_WIDTH, "float32"))))
        return _ending_in(sd, x)

    return declare


def wide(nodes: int) -> Declare:
    """Many inputs, each with an open size of its own, and half as many outputs."""

    def declare(backend: str) -> Model:
        sd, _, w = _start(backend)
        count = nodes // 5
        a, b = ([sd.placeholder(f"{n}{i}", (None, _WIDTH)) for i in range(count)] for n in "ab")
        sd.outputs = [sd.nn.tanh(x * w + y) for x, y in zip(a, b, strict=True)]
        return Model(sd, {x.name: _batch() for x in (*a, *b)})

    return declare


def control(nodes: int) -> Declare:
    """Small loops and branches in turn."""

    def declare(backend: str) -> Model:
        sd, x, w = _start(backend)
        rows = sd.constant("rows", np.full((2, _WIDTH), 0.01, "float32"))

        def branch(x: Any) -> Any:
            return sd.cond(sd.sum(x) > 0, lambda: sd.math.sin(x * w), lambda: sd.nn.tanh(x - w))

        for _ in range(nodes // 14):
            x, _ = sd.scan(lambda x, row: (sd.nn.tanh(x * w + row), None), branch(x), rows)
        return _ending_in(sd, x)

    return declare


def imported(nodes: int) -> Declare:
    """An ONNX file with a chain of Mul and Sin, and a weight for each Mul."""
    from onnx import TensorProto, helper, numpy_helper  # noqa: PLC0415 - only this one needs it

    count, ops, weights = nodes // 3, [], []
    for i in range(count):
        weights.append(numpy_helper.from_array(np.full(_WIDTH, 1 + 1e-7 * i, "float32"), f"w{i}"))
        ops.append(helper.make_node("Mul", [f"h{i}" if i else "x", f"w{i}"], [f"m{i}"]))
        ops.append(helper.make_node("Sin", [f"m{i}"], [f"h{i + 1}"]))
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", _WIDTH])
        for name in ("x", f"h{count}")
    )
    graph = helper.make_graph(ops, "chain", [x], [y], weights)
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
    return lambda backend: Model(
        import_onnx(file, trainable=True, backend=backend), {"x": _batch()}
    )


SHAPES: dict[str, Callable[[int], Declare]] = {
    shape.__name__: shape for shape in (chain, deep, wide, control, imported)
}
