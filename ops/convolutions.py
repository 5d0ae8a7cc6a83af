"""Convolution and pooling, on tensors of shape (batch, channels, *space)."""

from collections.abc import Sequence
from typing import TypeAlias

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS, INT32
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, product
from samediff.graph.types import as_integer, describe
from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import stop_gradient
from samediff.ops.logic import where
from samediff.ops.primitives.convolve import Geometry, convolve
from samediff.ops.primitives.patches import patches, span, unpatch
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup
from samediff.ops.shaping import require_shape

PerAxis: TypeAlias = int | Sequence[int]
"""One number for each spatial axis, or one for all."""


def _per_axis(value: PerAxis, rank: int, what: str, least: int = 1) -> tuple[int, ...]:
    given = value if isinstance(value, tuple) else (value,) * rank
    numbers = tuple(as_integer(number, what) for number in given)
    if len(numbers) != rank or min(numbers) < least:
        raise ArgumentError(f"expected {what} as 1 or {rank} numbers from {least} up, got {value}")
    return numbers


def _require_images(x: SDVariable, rank: int) -> None:
    if x.rank != rank + 2:
        raise ShapeError(
            f"expected x with a batch, channels and {rank} spatial axes, "
            f"got shape {describe(x.graph.facts, x.sizes)}"
        )


def _require_fit(x: SDVariable, space: Shape, reach: Shape) -> None:
    facts = x.graph.facts
    pairs = zip(reach, space, strict=True)
    if any(facts.at_most(1, r) is False or facts.at_most(r, n) is False for r, n in pairs):
        raise ShapeError(
            f"expected a window that is not empty and fits into {describe(facts, space)}, "
            f"got one that spans {describe(facts, reach)}"
        )


def _convolution(
    x: SDVariable, kernel: SDVariable, bias: SDVariable | None, geometry: Geometry
) -> SDVariable:
    facts, groups = x.graph.facts, geometry.groups
    _require_images(x, len(geometry.strides))
    if (
        kernel.rank != x.rank
        or facts.equal(x.sizes[1], kernel.sizes[1] * groups) is False
        or facts.equal(kernel.sizes[0], kernel.sizes[0] // groups * groups) is False
    ):
        raise ShapeError(
            f"expected a kernel of shape (outputs, channels / groups, *window) for x of shape "
            f"{describe(facts, x.sizes)} in {groups} equal groups, "
            f"got {describe(facts, kernel.sizes)}"
        )
    reach = tuple(map(span, kernel.sizes[2:], geometry.dilations))
    _require_fit(x, geometry.padded(x.sizes)[2:], reach)
    y = convolve(x, kernel, geometry)
    if bias is None:
        return y
    require_shape("bias", bias, kernel.sizes[:1])
    return y + regroup(bias, (*bias.sizes, *[1] * len(reach)))


@composite(onnx_name="Conv", tensorflow_name="Conv2D", dtypes=FLOATS)
def conv2d(
    x: Operand,
    kernel: Operand,
    bias: Operand | None = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    name: Name = None,
) -> SDVariable:
    """Slide each filter over the images, without flipping it.

    Args:
        x: The images, of shape (batch, channels, height, width).
        kernel: The filters, of shape (outputs, channels / groups, height, width).
        bias: Of shape (outputs,).
        padding: The zeros to add on either side. Like `stride` and `dilation`, it is one number
            or a pair for height and width.
        groups: Into how many independent parts the channels and the outputs fall.

    >>> SameDiff().cnn.conv2d([[[[1.0, 2.0, 3.0]]]], [[[[10.0, 1.0]]]]).eval().tolist()
    [[[[12.0, 23.0]]]]
    """
    if as_integer(groups, "groups") < 1:
        raise ArgumentError(f"expected 1 or more groups, got {groups}")
    geometry = Geometry(
        _per_axis(stride, 2, "stride"),
        _per_axis(padding, 2, "padding", least=0),
        _per_axis(dilation, 2, "dilation"),
        int(groups),
    )
    return _convolution(x, kernel, bias, geometry)


@composite(onnx_name="MaxPool", tensorflow_name="MaxPool", dtypes=FLOATS)
def max_pool2d(
    x: Operand, size: PerAxis, *, stride: PerAxis | None = None, name: Name = None
) -> SDVariable:
    """The maximum of each window of images of shape (batch, channels, height, width).

    `stride` is the size by default. The gradient goes to the first maximum in each window.

    >>> SameDiff().cnn.max_pool2d([[[[1.0, 7.0, 2.0], [4.0, 3.0, 9.0]]]], 2).eval().tolist()
    [[[[7.0]]]]
    """
    kernel = _per_axis(size, 2, "size")
    _require_images(x, 2)
    _require_fit(x, x.sizes[2:], kernel)
    return window_max(x, kernel, kernel if stride is None else _per_axis(stride, 2, "stride"))


@composite()
def window_max(x: Operand, kernel: Sequence[int], strides: Sequence[int]) -> SDVariable:
    """The maximum of each patch."""
    windows = patches(x, kernel, strides, [1] * len(kernel))
    return regroup(reduce(windows, "max", [*range(x.rank, windows.rank)]), windows.sizes[: x.rank])


@window_max.do_diff
def _window_max_diff(
    x: SDVariable, kernel: Sequence[int], strides: Sequence[int], out: SDVariable, grad: SDVariable
) -> Gradients:
    ones, count = [1] * len(kernel), product(kernel)
    windows = patches(stop_gradient(x), kernel, strides, ones)
    out, grad = (regroup(v, (*out.sizes, *ones)) for v in (out, grad))
    place = regroup(iota.on(x.graph)(count, INT32), kernel)
    is_maximum = (windows == out) | (windows != windows)  # noqa: PLR0124 - a NaN wins
    first = reduce(where(is_maximum, place, count), "min", [*range(x.rank, windows.rank)])
    return (unpatch(where(place == first, grad, 0), strides, ones, x.sizes),)
