"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.graph.dtypes import FLOATS
from samediff.graph.sizes import Shape, Size
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value
from samediff.ops.primitives.convolve import Geometry
from samediff.ops.primitives.patches import span
from samediff.ops.primitives.views import merge_axes, move_axis, permute, regroup, window
from samediff.ops.spatial.pooling_windows import Pool
from samediff.ops.spatial.sliding import (
    Margins,
    Padding,
    PerAxis,
    covered,
    from_channels_first,
    grown,
    is_bare,
    margins_for,
    per_axis,
    places_in,
    to_channels_first,
    with_margins,
)


def _befores_and_afters(margins: Margins) -> list[Size]:
    return [pair[side] for side in (0, 1) for pair in margins]


def _pads(margins: Margins) -> list[Size] | None:
    """As an attribute, if they are fixed."""
    pads = _befores_and_afters(margins)
    return pads if all(isinstance(n, int) and n >= 0 for n in pads) else None


def _moving(geometry: Geometry) -> dict[str, Any]:
    return {"strides": geometry.strides, "dilations": geometry.dilations, "group": geometry.groups}


@form("conv1d", "conv2d", "conv3d")
def _convolution(
    onnx: OnnxGraph,
    x: SDVariable,
    kernel: SDVariable,
    bias: SDVariable | None,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    groups: int,
    channels_last: bool,
) -> SDVariable | None:
    if not has_kernel("Conv", x.dtype):
        return None
    x, size = to_channels_first(x, channels_last), kernel.sizes[2:]
    strides, dilations = (per_axis(given, len(size), "") for given in (stride, dilation))
    margins = margins_for(padding, x.sizes[2:], tuple(map(span, size, dilations)), strides)
    space = places_in(x.sizes[2:], margins, size, strides, dilations)
    if (pads := _pads(margins)) is None:
        x, pads = with_margins(x, margins), _pads(((0, 0),) * len(size))
    moving = _moving(Geometry(strides, (), dilations, groups))
    y = onnx.node("Conv", x, kernel, bias, pads=pads, **moving)
    return from_channels_first(onnx.shaped(y, (x.sizes[0], kernel.sizes[0], *space)), channels_last)


@form("convolve")
def _convolve(
    onnx: OnnxGraph, x: SDVariable, kernel: SDVariable, geometry: Geometry
) -> Value | None:
    if not has_kernel("Conv", x.dtype):
        return None
    return onnx.node("Conv", x, kernel, pads=geometry.padding * 2, **_moving(geometry))


@form("convolve_for_input")
def _convolve_for_input(
    onnx: OnnxGraph, y: SDVariable, kernel: SDVariable, geometry: Geometry, shape: Shape
) -> SDVariable | None:
    if not has_kernel("ConvTranspose", y.dtype):
        return None
    reached = covered(y.sizes[2:], kernel.sizes[2:], geometry.strides, geometry.dilations)
    extra = [n - r for n, r in zip(geometry.padded(shape)[2:], reached, strict=True)]
    if all(isinstance(n, int) for n in extra):
        fitting: dict[str, Any] = {"pads": geometry.padding * 2, "output_padding": extra}
        return onnx.shaped(
            onnx.node("ConvTranspose", y, kernel, **fitting, **_moving(geometry)), shape
        )
    uncut = onnx.node("ConvTranspose", y, kernel, **_moving(geometry))
    grown_by = onnx.node("Pad", uncut, [*[0] * len(shape), 0, 0, *extra])
    padded = onnx.shaped(grown_by, geometry.padded(shape))
    return window(padded, *geometry.interior, shape)


@form("convolve_for_kernel")
def _convolve_for_kernel(
    onnx: OnnxGraph, x: SDVariable, y: SDVariable, geometry: Geometry, shape: Shape
) -> SDVariable | None:
    """A convolution over the batch, whose kernel is the gradient."""
    if not has_kernel("Conv", x.dtype):
        return None
    (batch, _, *space), groups = x.sizes, geometry.groups
    grouped = regroup(x, (batch, groups, shape[1], *space))
    images = merge_axes(permute(grouped, [2, 1, 0, *range(3, grouped.rank)]), 1)
    swapped = Geometry(geometry.dilations, geometry.padding, geometry.strides, groups)
    sums = onnx.node(
        "Conv", images, move_axis(y, 1, 0), pads=geometry.padding * 2, **_moving(swapped)
    )
    reached = swapped.patches_shape(images.sizes, y.sizes[2:])[2 : x.rank]
    whole = move_axis(onnx.shaped(sums, (shape[1], shape[0], *reached)), 1, 0)
    return window(whole, [0] * x.rank, [1] * x.rank, shape)


def _pooled(
    onnx: OnnxGraph, op_type: str, x: SDVariable, pool: Pool, **given: Any
) -> SDVariable | None:
    pads, count = _pads(pool.margins or ((0, 0),) * len(pool.kernel)), len(pool.kernel)
    if (
        pads is None
        or not has_kernel(op_type, x.dtype)
        or not count == x.rank - 2 <= 3
        or not all(isinstance(size, int) for size in pool.kernel)
        or not all(map(onnx.facts.at_most, [n + 1 for n in pads], pool.kernel * 2))
    ):
        return None
    moving: dict[str, Any] = {
        "kernel_shape": pool.kernel,
        "strides": pool.strides,
        "dilations": pool.dilations,
    }
    space = places_in(x.sizes[2:], pool.margins, pool.kernel, pool.strides, pool.dilations)
    return onnx.shaped(onnx.node(op_type, x, pads=pads, **moving, **given), (*x.sizes[:2], *space))


@form("window_max")
def _window_max(
    onnx: OnnxGraph,
    x: SDVariable,
    kernel: Shape,
    strides: Sequence[int],
    dilations: Sequence[int],
    margins: Margins,
    offsets: SDVariable | None,
) -> SDVariable | None:
    if offsets is not None or x.dtype not in FLOATS:
        return None
    if (
        len(kernel) == x.rank - 1 > 1
        and (kernel[-1], strides[-1]) == (1, 1)
        and is_bare(margins[-1:])
    ):
        # The channels come last.
        spatial = kernel[:-1], strides[:-1], dilations[:-1], margins[:-1]
        y = _window_max(onnx, to_channels_first(x, True), *spatial, None)
        return None if y is None else from_channels_first(y, True)
    if _pads(margins) is None:
        all_axes = ((0, 0),) * (x.rank - len(margins)) + margins
        padded = onnx.node("Pad", x, _befores_and_afters(all_axes), float("-inf"))
        x, margins = onnx.shaped(padded, grown(x.sizes, margins)), ()
    pool = Pool(kernel, tuple(strides), tuple(dilations) or (1,) * len(kernel), margins)
    return _pooled(onnx, "MaxPool", x, pool)


@form("avg_pool1d", "avg_pool2d", "avg_pool3d")
def _average_pool(
    onnx: OnnxGraph,
    x: SDVariable,
    size: PerAxis,
    stride: PerAxis | None,
    padding: Padding,
    dilation: PerAxis,
    ceil_mode: bool,
    count_include_pad: bool,
    channels_last: bool,
) -> SDVariable | None:
    x = to_channels_first(x, channels_last)
    pool = Pool.over(x, size, stride, padding, dilation, ceil_mode)
    if set(pool.dilations) != {1} or (count_include_pad and any(n != 0 for _, n in pool.overhang)):
        return None
    y = _pooled(onnx, "AveragePool", x, pool, count_include_pad=int(count_include_pad))
    return None if y is None else from_channels_first(y, channels_last)
