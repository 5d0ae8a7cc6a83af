"""Matrix products, normalisations and attention."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOATS
from samediff.graph.sizes import Shape, product
from samediff.graph.types import Axes, normalize_axes, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form, plain
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.casting import convert
from samediff.ops.primitives.views import expand, move_axis, regroup, swap_last_axes

plain("softmax", "log_softmax")


@form("contract", "matmul")
def _matmul(onnx: OnnxGraph, a: SDVariable, b: SDVariable) -> Value:
    return onnx.node("MatMul", a, b)


@form("linear")
def _linear(
    onnx: OnnxGraph, x: SDVariable, w: SDVariable, b: SDVariable | None, n_batch_axes: int
) -> Value:
    rows = regroup(x, (*x.sizes[:n_batch_axes], product(x.sizes[n_batch_axes:])))
    return _dense(onnx, rows, w, b)


@form("dense")
def _dense(onnx: OnnxGraph, x: SDVariable, w: SDVariable, b: SDVariable | None) -> Value:
    w = convert(w, x.dtype)
    if x.rank == 2:
        return onnx.node("Gemm", x, w, b, transB=1)
    y = onnx.node("MatMul", x, swap_last_axes(w))
    return y if b is None else onnx.node("Add", y, b)


@form("einsum")
def _einsum(onnx: OnnxGraph, equation: str, operands: Sequence[SDVariable]) -> Value | None:
    """Only the plain kind: without ellipses, diagonals or sizes that may broadcast."""
    equation = "".join(equation.split())
    terms = equation.partition("->")[0].split(",")
    if "." in equation or not equation.islower() or "->" not in equation:
        return None
    found = set(zip("".join(terms), (size for x in operands for size in x.sizes), strict=True))
    is_plain = all(term and len(set(term)) == len(term) for term in terms)
    if not is_plain or len(found) > len(dict(found)) or operands[0].dtype not in FLOATS:
        return None
    return onnx.node("Einsum", *operands, equation=equation)


def _or_filled(
    onnx: OnnxGraph, given: SDVariable | None, x: SDVariable, shape: Shape, fill: int
) -> SDVariable:
    if given is not None:
        return convert(given, x.dtype)
    return expand.on(onnx)(np.array(fill, x.dtype), shape)


def _last_axes(
    onnx: OnnxGraph,
    op_type: str,
    x: SDVariable,
    axis: Axes,
    epsilon: float,
    *given: SDVariable | None,
) -> Value | None:
    axes = sorted(normalize_axes(axis, x.rank))
    if not axes or axes != [*range(axes[0], x.rank)] or not has_kernel(op_type, x.dtype):
        return None
    gain = _or_filled(onnx, given[0], x, x.sizes[axes[0] :], 1)
    return onnx.node(op_type, x, gain, *given[1:], axis=-len(axes), epsilon=float(epsilon))


@form("layer_norm")
def _layer_norm(
    onnx: OnnxGraph,
    x: SDVariable,
    gain: SDVariable | None,
    bias: SDVariable | None,
    axis: Axes,
    epsilon: float,
) -> Value | None:
    return _last_axes(onnx, "LayerNormalization", x, axis, epsilon, gain, bias)


@form("rms_norm")
def _rms_norm(
    onnx: OnnxGraph, x: SDVariable, gain: SDVariable | None, axis: Axes, epsilon: float
) -> Value | None:
    return _last_axes(onnx, "RMSNormalization", x, axis, epsilon, gain)


def _per_channel(
    onnx: OnnxGraph, x: SDVariable, gain: SDVariable | None, bias: SDVariable | None
) -> list[SDVariable]:
    return [_or_filled(onnx, v, x, x.sizes[1:2], fill) for v, fill in ((gain, 1), (bias, 0))]


@form("batch_norm")
def _batch_norm(
    onnx: OnnxGraph,
    x: SDVariable,
    gain: SDVariable | None,
    bias: SDVariable | None,
    running_mean: SDVariable | None,
    running_variance: SDVariable | None,
    axis: int,
    epsilon: float,
) -> Tensor | None:
    op_type = "BatchNormalization"
    if running_mean is None or running_variance is None:
        return None
    if x.rank < 2 or not has_kernel(op_type, x.dtype):
        return None
    axis = normalize_axis(axis, x.rank)
    x = move_axis(x, axis, 1)
    statistics = (convert(v, x.dtype) for v in (running_mean, running_variance))
    y = onnx.node(
        op_type, x, *_per_channel(onnx, x, gain, bias), *statistics, epsilon=float(epsilon)
    )
    return move_axis(onnx.like(y, x), 1, axis)


@form("instance_norm", "group_norm")
def _instance_norm(
    onnx: OnnxGraph,
    x: SDVariable,
    gain: SDVariable | None,
    bias: SDVariable | None,
    epsilon: float,
    groups: int | None = None,
) -> Value | None:
    op_type = "InstanceNormalization" if groups is None else "GroupNormalization"
    if x.rank < 3 or not has_kernel(op_type, x.dtype):
        return None
    counted: dict[str, Any] = {} if groups is None else {"num_groups": groups}
    return onnx.node(
        op_type, x, *_per_channel(onnx, x, gain, bias), epsilon=float(epsilon), **counted
    )


@form("dropout")
def _dropout(x: SDVariable) -> SDVariable:
    return x


@form("dot_product_attention")
def _attention(
    onnx: OnnxGraph,
    q: SDVariable,
    k: SDVariable,
    v: SDVariable,
    causal: bool,
    mask: SDVariable | None,
    scale: float | None,
) -> Value | None:
    """ONNX says neither what a query without keys gives, nor that batches broadcast."""
    if mask is not None or {q.rank, k.rank, v.rank} != {4} or not has_kernel("Attention", q.dtype):
        return None
    if q.sizes[0] != k.sizes[0] or k.sizes[:2] != v.sizes[:2] or (scale is not None and scale <= 0):
        return None
    scaled: dict[str, Any] = {} if scale is None else {"scale": float(scale)}
    return onnx.node("Attention", q, k, v, is_causal=int(causal), **scaled)
