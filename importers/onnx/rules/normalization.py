"""Normalisation layers."""

from collections.abc import Callable
from typing import Literal

from samediff import ops
from samediff.graph.dtypes import FLOAT64
from samediff.graph.operands import cast_to
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.layer_inputs import all_in, wide
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.rules import Use
from samediff.ops.arranging.broadcasting import broadcast_axes

Stash = Literal[1, 10, 11, 16]
"""The float type in which statistics are computed. Ours never use less than float32."""


def _stashed(x: SDVariable, stash_type: Stash) -> SDVariable:
    return cast_to(x, FLOAT64) if dtype_of(stash_type) == FLOAT64 else x


@ONNX.rule("BatchNormalization", since=14)
def batch_normalization(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: Flag = 0,
) -> list[SDVariable]:
    """In training mode, the new running statistics and then the batch's own follow the result."""
    is_vector = x.rank == 1
    columns = ops.base.expand_dims(x, 1) if is_vector else x
    running = (None, None) if training_mode else (mean, variance)
    y = ops.nn.batch_norm(
        columns,
        *all_in(x.dtype, scale, bias),
        *running,
        epsilon=epsilon,
        frozen=not training_mode,
    )
    y = ops.base.squeeze(y, 1) if is_vector else y
    if not training_mode:
        return [y]
    moments = ops.math.moments(wide(columns), [0, *range(2, columns.rank)])
    own = [cast_to(v, mean.dtype) for v in moments]
    pairs = zip((mean, variance), own, strict=True)
    return [y, *(old * momentum + new * (1 - momentum) for old, new in pairs), *own]


@ONNX.rule("BatchNormalization", since=7)
def batch_normalization_by_outputs(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    *,
    node: Use,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Flag = 1,
) -> list[SDVariable]:
    """It trains if it has further outputs. Without `spatial`, each pixel is a channel."""
    inputs = [x, scale, bias, mean, variance]
    if not spatial:
        inputs = [ops.base.flatten(v, int(v is x)) for v in inputs]
    results = batch_normalization(
        *inputs, epsilon=epsilon, momentum=momentum, training_mode=1 if any(node.outputs[1:]) else 0
    )
    if spatial:
        return results
    return [ops.base.reshape(v, ops.base.shape(mean if i else x)) for i, v in enumerate(results)]


@ONNX.rule("InstanceNormalization", since=6)
def instance_normalization(
    x: SDVariable, scale: SDVariable, bias: SDVariable, *, epsilon: float = 1e-5
) -> SDVariable:
    return ops.nn.instance_norm(x, scale, bias, epsilon=epsilon)


@ONNX.rule("GroupNormalization", since=21)
def group_normalization(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
) -> SDVariable:
    stashed = _stashed(x, stash_type)
    y = ops.nn.group_norm(stashed, num_groups, *all_in(stashed.dtype, scale, bias), epsilon=epsilon)
    return cast_to(y, x.dtype)


@ONNX.rule("GroupNormalization", since=18)
def group_normalization_with_shared_weights(
    x: SDVariable, scale: SDVariable, bias: SDVariable, *, num_groups: int, epsilon: float = 1e-5
) -> SDVariable:
    """The scale and the bias have one element for each group."""
    members = ops.base.size(x, 1) // num_groups
    scale, bias = (ops.base.repeat(v, members, axis=0) for v in (scale, bias))
    return group_normalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


def _from_axis(x: SDVariable, axis: int) -> list[int]:
    return [*range(axis if axis < 0 else normalize_axis(axis, x.rank) - x.rank, 0)]


def _spans(weights: SDVariable, x: SDVariable, axes: list[int]) -> bool:
    """Whether the weights have the shape of these last axes, rather than one that broadcasts."""
    facts = x.graph.facts
    return weights.rank == len(axes) and all(
        facts.equal(size, 1) is False or facts.equal(size, x.sizes[axis])
        for size, axis in zip(weights.sizes, axes, strict=True)
    )


def _normalized(
    norm: Callable[..., SDVariable],
    x: SDVariable,
    weights: list[SDVariable],
    axes: list[int],
    epsilon: float,
) -> SDVariable:
    """`weights` are a scale, and perhaps a bias."""
    weights = [cast_to(w, x.dtype) for w in weights]
    axis = axes[0] if len(axes) == 1 else axes
    if all(_spans(w, x, axes) for w in weights):
        return norm(x, *weights, axis=axis, epsilon=epsilon)
    for w in weights:
        broadcast_axes(w, x.sizes)
    y = norm(x, axis=axis, epsilon=epsilon) * weights[0]
    return y + weights[1] if weights[1:] else y


def inverse_rms(x: SDVariable, axes: list[int], epsilon: float) -> SDVariable:
    return ops.math.rsqrt(ops.base.mean(ops.math.square(wide(x)), axes, keepdims=True) + epsilon)


def layer_statistics(x: SDVariable, axes: list[int], epsilon: float) -> list[SDVariable]:
    """The mean and the inverse of the standard deviation."""
    mean = ops.base.mean(wide(x), axes, keepdims=True)
    return [mean, inverse_rms(wide(x) - mean, axes, epsilon)]


@ONNX.rule("LayerNormalization")
def layer_normalization(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable | None = None,
    *,
    node: Use,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
) -> list[SDVariable]:
    """ONNX Runtime's optimiser writes it in opsets that precede its own."""
    axes, stashed = _from_axis(x, axis), _stashed(x, stash_type)
    weights = [scale] if bias is None else [scale, bias]
    y = cast_to(_normalized(ops.nn.layer_norm, stashed, weights, axes, epsilon), x.dtype)
    if not any(node.outputs[1:]):
        return [y]
    return [
        y,
        *(cast_to(v, dtype_of(stash_type)) for v in layer_statistics(stashed, axes, epsilon)),
    ]


@ONNX.rule(
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    "com.microsoft.SimplifiedLayerNormalization",
)
def rms_normalization(
    x: SDVariable,
    scale: SDVariable,
    *,
    node: Use,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Stash = 1,
) -> list[SDVariable]:
    axes, stashed = _from_axis(x, axis), _stashed(x, stash_type)
    if stashed.dtype != scale.dtype:
        stashed = cast_to(stashed, FLOAT64) if scale.dtype == FLOAT64 else wide(stashed)
    y = cast_to(_normalized(ops.nn.rms_norm, stashed, [scale], axes, epsilon), scale.dtype)
    if not any(node.outputs[1:]):
        return [y]
    return [y, cast_to(inverse_rms(stashed, axes, epsilon), dtype_of(stash_type))]


@ONNX.rule("LpNormalization")
def lp_normalization(x: SDVariable, *, axis: int = -1, p: Literal[1, 2] = 2) -> SDVariable:
    """A vector of zeros stays as it is."""
    exact = cast_to(x, FLOAT64)  # The norm may lie beyond the range of the elements.
    norm = ops.base.norm2(exact, axis, True) if p == 2 else ops.base.norm1(exact, axis, True)
    return cast_to(ops.math.divide_no_nan(exact, norm), x.dtype)


@ONNX.rule("MeanVarianceNormalization", since=9)
def mean_variance_normalization(
    x: SDVariable, *, axes: Numbers = (0, 2, 3), epsilon: float = 1e-9
) -> SDVariable:
    over, values = axes or None, wide(x)
    centred = values - ops.base.mean(values, over, keepdims=True)
    return cast_to(centred / (ops.base.std(values, over, keepdims=True) + epsilon), x.dtype)


@ONNX.rule("LRN")
def lrn(
    x: SDVariable, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> SDVariable:
    return ops.cnn.local_response_norm(x, size, alpha=alpha, beta=beta, bias=bias)
