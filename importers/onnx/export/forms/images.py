"""Resizing, blocks of pixels, and boxes."""

from __future__ import annotations

from typing import Any

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT64
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.export.values import Value
from samediff.ops import base
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.logic import isnan
from samediff.ops.primitives.views import regroup
from samediff.ops.reducing.counting import true_positions
from samediff.ops.spatial.sliding import (
    PerAxis,
    from_channels_first,
    given_sizes,
    per_axis,
    to_channels_first,
)


@form("resize")
def _resize(
    onnx: OnnxGraph,
    images: SDVariable,
    size: SDVariable,
    method: str,
    antialias: bool,
    align_corners: bool,
    half_pixel_centers: bool,
    preserve_aspect_ratio: bool,
) -> SDVariable | None:
    if images.dtype not in FLOATS or not has_kernel("Resize", images.dtype):
        return None
    if antialias or preserve_aspect_ratio or method not in ("nearest", "bilinear", "bicubic"):
        return None
    (*batch, height, width, channels), new = images.sizes, given_sizes(size, 2, "size")
    given: dict[str, Any] = {"mode": method.removeprefix("bi")}
    grid = "half_pixel" if half_pixel_centers else "asymmetric"
    if method == "nearest":
        # ONNX finds the pixel with floats, which only a whole factor keeps exact.
        if align_corners or not all(map(_is_multiple, new, (height, width))):
            return None
        grid, given["nearest_mode"] = "asymmetric", "floor"
    if 0 in new:
        return None
    given["coordinate_transformation_mode"] = "align_corners" if align_corners else grid
    x = to_channels_first(regroup(images, (sizes.product(batch), height, width, channels)), True)
    shape = (*x.sizes[:2], *new)
    y = onnx.shaped(onnx.node("Resize", x, None, None, shape, **given), shape)
    return regroup(from_channels_first(y, True), (*batch, *new, channels))


def _is_multiple(new: Size, old: Size) -> bool:
    factor = new // old
    return isinstance(factor, int) and factor * old == new


@form("depth_to_space")
def _depth_to_space(
    onnx: OnnxGraph, x: SDVariable, block: PerAxis, mode: str, channels_last: bool
) -> Value | None:
    if x.rank != 4 or channels_last or x.dtype not in FLOATS:
        return None
    rows, columns = per_axis(block, 2, "block")
    return onnx.node("DepthToSpace", x, blocksize=rows, mode=mode) if rows == columns else None


@form("local_response_norm")
def _local_response_norm(
    onnx: OnnxGraph,
    x: SDVariable,
    size: int,
    alpha: float,
    beta: float,
    bias: float,
    channels_last: bool,
) -> SDVariable | None:
    if x.rank != 4 or size % 2 == 0 or min(alpha, beta) <= 0 or not has_kernel("LRN", x.dtype):
        return None
    x = to_channels_first(x, channels_last)
    y = onnx.node("LRN", x, size=size, alpha=float(alpha), beta=float(beta), bias=float(bias))
    return from_channels_first(onnx.like(y, x), channels_last)


@form("non_max_suppression")
def _non_max_suppression(
    onnx: OnnxGraph,
    boxes: SDVariable,
    scores: SDVariable,
    max_count: int | None,
    iou_threshold: float,
    score_threshold: float | None,
) -> SDVariable:
    """ONNX has it only in float32, and says nothing about NaN."""
    kept = true_positions(~isnan(scores) if score_threshold is None else scores > score_threshold)
    boxes, scores, (count,) = base.gather(boxes, kept), base.gather(scores, kept), kept.sizes
    if scores.dtype == FLOAT64:
        scores = -base.argsort(base.argsort(scores, descending=True))
    taken = onnx.node(
        "NonMaxSuppression",
        regroup(convert(boxes, FLOAT32), (1, count, 4)),
        regroup(convert(scores, FLOAT32), (1, 1, count)),
        [count if max_count is None else max_count],
        onnx.constant(np.array([iou_threshold], FLOAT32)),
        dtype=INT64,
    )
    return base.gather(kept, onnx.shaped(taken, (sizes.open_size(), 3))[:, 2])
