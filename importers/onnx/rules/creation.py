"""Making tensors, by rule or by chance. All draws come from the graph's own generator."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT64, Array, DType
from samediff.graph.operands import cast_to
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.operands import scalar, vector
from samediff.importers.rules import Use
from samediff.ops.ranks import require_axes


def _given_or_like(dtype: int | None, x: SDVariable) -> DType:
    return x.dtype if dtype is None else dtype_of(dtype)


@ONNX.rule("ConstantOfShape")
def filled(shape: SDVariable, *, value: Array | None = None) -> SDVariable:
    value = np.zeros((), FLOAT32) if value is None else value
    if value.size != 1:
        raise ModelFormatError(f"expected one value to fill with, got shape {value.shape}")
    return ops.base.broadcast_to(value.reshape(()), shape)


@ONNX.rule("Range")
def progression(
    start: SDVariable, limit: SDVariable, delta: SDVariable, *, stash_type: Literal[1, 11] = 1
) -> SDVariable:
    """Floats are always computed in float64, which is at least what `stash_type` asks."""
    return ops.base.arange(scalar(start), scalar(limit), scalar(delta))


@ONNX.rule("EyeLike")
def eye_like(x: SDVariable, *, dtype: int | None = None, k: int = 0) -> SDVariable:
    require_axes("the input", x, "rows", "columns")
    return ops.math.eye(ops.base.size(x, 0), ops.base.size(x, 1), k, _given_or_like(dtype, x))


@ONNX.rule("OneHot")
def one_hot(
    indices: SDVariable, depth: SDVariable, values: SDVariable, *, axis: int = -1, node: Use
) -> SDVariable:
    """An index out of range sets nothing. Negative ones count from the end since version 11."""
    axis, depth = normalize_axis(axis, indices.rank + 1), cast_to(scalar(depth), INT64)
    hot = ops.base.expand_dims(cast_to(indices, INT64), axis)
    if node.version >= 11:
        hot = ops.base.where(hot < 0, hot + depth, hot)
    places = ops.base.expand_dims(ops.base.arange(depth), range(1, hot.rank - axis))
    off, on = vector(values, 2)
    return ops.base.where(hot == places, on, off)


@ONNX.rule("RandomUniform", is_random=True)
def uniform(
    *,
    shape: Sequence[int],
    low: float = 0.0,
    high: float = 1.0,
    dtype: int = 1,
    seed: float | None = None,
) -> SDVariable:
    return ops.random.uniform(low, high, shape, dtype=dtype_of(dtype))


@ONNX.rule("RandomUniformLike", is_random=True)
def uniform_like(
    x: SDVariable,
    *,
    low: float = 0.0,
    high: float = 1.0,
    dtype: int | None = None,
    seed: float | None = None,
) -> SDVariable:
    return ops.random.uniform(low, high, ops.base.shape(x), dtype=_given_or_like(dtype, x))


@ONNX.rule("RandomNormal", is_random=True)
def normal(
    *,
    shape: Sequence[int],
    mean: float = 0.0,
    scale: float = 1.0,
    dtype: int = 1,
    seed: float | None = None,
) -> SDVariable:
    return ops.random.normal(mean, scale, shape, dtype=dtype_of(dtype))


@ONNX.rule("RandomNormalLike", is_random=True)
def normal_like(
    x: SDVariable,
    *,
    mean: float = 0.0,
    scale: float = 1.0,
    dtype: int | None = None,
    seed: float | None = None,
) -> SDVariable:
    return ops.random.normal(mean, scale, ops.base.shape(x), dtype=_given_or_like(dtype, x))


@ONNX.rule("Bernoulli", is_random=True)
def bernoulli(p: SDVariable, *, dtype: int | None = None, seed: float | None = None) -> SDVariable:
    return ops.random.bernoulli(p, dtype=_given_or_like(dtype, p))


@ONNX.rule("Multinomial", is_random=True)
def multinomial(
    logits: SDVariable,
    *,
    sample_size: int = 1,
    dtype: Literal[6, 7] = 6,
    seed: float | None = None,
) -> SDVariable:
    shape = [ops.base.size(logits, 0), sample_size]
    return cast_to(ops.random.categorical(logits[:, None], shape), dtype_of(dtype))
