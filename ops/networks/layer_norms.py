"""Layers that normalise each example by its own statistics."""

from collections.abc import Sequence

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, Size, product
from samediff.graph.types import Axes, describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.options import at_least, require_number
from samediff.ops.primitives.views import regroup
from samediff.ops.reducing.reductions import reduce_mean


def _to_unit_rms(x: SDVariable, axes: Sequence[int], epsilon: float) -> SDVariable:
    require_number("epsilon", epsilon, least=0)
    return x * (1 / sqrt(reduce_mean(x * x, axes, keepdims=True) + epsilon))


def _standardized(x: SDVariable, axes: Sequence[int], epsilon: float) -> SDVariable:
    return _to_unit_rms(x - reduce_mean(x, axes, keepdims=True), axes, epsilon)


def _scaled_and_shifted(
    x: SDVariable, gain: SDVariable | None, bias: SDVariable | None, given: Shape, aligned: Shape
) -> SDVariable:
    """`gain` and `bias` have the shape `given`, and broadcast against `x` as `aligned`."""
    if gain is not None:
        require_shape("gain", gain, given)
        x = x * regroup(gain, aligned)
    if bias is not None:
        require_shape("bias", bias, given)
        x = x + regroup(bias, aligned)
    return x


def _along(x: SDVariable, axis: Axes) -> tuple[list[int], Shape, Shape]:
    """The axes in order, their sizes, and those sizes in a shape that broadcasts against `x`."""
    axes = sorted(normalize_axes(axis, x.rank))
    aligned = (x.sizes[i] if i in axes else 1 for i in range(min(axes, default=0), x.rank))
    return axes, tuple(x.sizes[i] for i in axes), tuple(aligned)


@composite(onnx_name="LayerNormalization", dtypes=FLOATS)
def layer_norm(
    x: Operand,
    gain: Operand | None = None,
    bias: Operand | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-5,
    name: Name = None,
) -> SDVariable:
    """``(x - mean) / sqrt(variance + epsilon) * gain + bias``, over one axis or several.

    `gain` and `bias` have the sizes of those axes, in the order in which `x` has them.

    >>> SameDiff().nn.layer_norm([1.0, 5.0], [3.0, 2.0], epsilon=0).eval().tolist()
    [-3.0, 2.0]
    """
    axes, given, aligned = _along(x, axis)
    return _scaled_and_shifted(_standardized(x, axes, epsilon), gain, bias, given, aligned)


@composite(onnx_name="RMSNormalization", dtypes=FLOATS)
def rms_norm(
    x: Operand,
    gain: Operand | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-5,
    name: Name = None,
) -> SDVariable:
    """``x / sqrt(mean(x**2) + epsilon) * gain``, with `axis` and `gain` as for `layer_norm`."""
    axes, given, aligned = _along(x, axis)
    return _scaled_and_shifted(_to_unit_rms(x, axes, epsilon), gain, None, given, aligned)


def _channels(x: SDVariable) -> Size:
    if x.rank < 2:
        raise ShapeError(
            f"expected x of shape (batch, channels, *space), got {describe(x.graph.facts, x.sizes)}"
        )
    return x.sizes[1]


def _by_groups(
    x: SDVariable, split: Shape, gain: SDVariable | None, bias: SDVariable | None, epsilon: float
) -> SDVariable:
    """`split` is the number of groups, and that of the channels in each."""
    grouped = regroup(x, (x.sizes[0], *split, product(x.sizes[2:])))
    standard = _standardized(grouped, [2, 3], epsilon)
    return regroup(_scaled_and_shifted(standard, gain, bias, x.sizes[1:2], (*split, 1)), x.sizes)


@composite(onnx_name="GroupNormalization", dtypes=FLOATS)
def group_norm(
    x: Operand,
    groups: int,
    gain: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
    name: Name = None,
) -> SDVariable:
    """Bring each example's groups of channels to mean 0 and variance 1, then scale and shift.

    Args:
        x: Of shape (batch, channels, *space).
        groups: Into how many equal runs the channels fall.
        gain: Like `bias`, of shape (channels,).
    """
    at_least(1, groups, "groups")
    facts, channels = x.graph.facts, _channels(x)
    if facts.equal(channels // groups * groups, channels) is False:
        raise ShapeError(
            f"expected channels that fall into {groups} equal groups, "
            f"got x of shape {describe(facts, x.sizes)}"
        )
    return _by_groups(x, (groups, channels // groups), gain, bias, epsilon)


@composite(onnx_name="InstanceNormalization", dtypes=FLOATS)
def instance_norm(
    x: Operand,
    gain: Operand | None = None,
    bias: Operand | None = None,
    *,
    epsilon: float = 1e-5,
    name: Name = None,
) -> SDVariable:
    """`group_norm` with each channel as a group of its own."""
    return _by_groups(x, (_channels(x), 1), gain, bias, epsilon)
