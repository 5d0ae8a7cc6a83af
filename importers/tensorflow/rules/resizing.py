"""Resizing images. Places are computed in float32, whose rounding decides TensorFlow's ties."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from samediff import ops
from samediff.errors import ArgumentError, ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT64
from samediff.graph.sizes import Size, maximum, minimum
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.ops.primitives.sources import iota
from samediff.ops.ranks import require_axes
from samediff.ops.spatial.image_resizing import (
    FILTERS,
    Filter,
    cubic,
    lanczos,
    require_pixels,
    weighted_sums,
)
from samediff.ops.spatial.sliding import given_sizes

_BICUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table, with so many to a pixel.
_KERNELS = {
    "lanczos1": Filter(2, partial(lanczos, 1)),
    "lanczos3": FILTERS["lanczos"],
    "lanczos5": FILTERS["lanczos5"],
    "gaussian": FILTERS["gaussian"],
    "box": Filter(2, lambda d: ops.base.where(d == 0.5, 0.5, ops.base.cast(d < 0.5, FLOAT32))),
    "triangle": FILTERS["bilinear"],
    "keyscubic": FILTERS["bicubic"],
    "mitchellcubic": FILTERS["mitchell"],
}


def _require_one_alignment(align_corners: bool, half_pixel_centers: bool) -> None:
    if align_corners and half_pixel_centers:
        raise ModelFormatError("expected align_corners or half_pixel_centers, got both")


def _scale(old_size: Any, new_size: Any, align_corners: bool) -> SDVariable:
    """How many old pixels lie between two new ones."""
    old, new = ops.base.cast(old_size, FLOAT32), ops.base.cast(new_size, FLOAT32)
    return ops.base.where(new > 1, (old - 1) / (new - 1), old) if align_corners else old / new


def _by_axes(
    images: SDVariable, size: SDVariable, along: Callable[[SDVariable, int, Size], SDVariable]
) -> SDVariable:
    require_axes("images", images, *"NHWC")
    require_pixels(images)
    rows, columns = given_sizes(size, 2, "size")
    return along(along(ops.base.cast(images, FLOAT32), 1, rows), 2, columns)


def _pixels(count: Size) -> SDVariable:
    return ops.base.cast(iota.on(here())(count), FLOAT32)


def _taps(first: SDVariable, count: Size) -> SDVariable:
    """For each new pixel a column of consecutive old ones, from the one in which `first` lies."""
    return ops.base.cast(ops.math.floor(first), INT64) + iota.on(here())(count)[:, None]


@TENSORFLOW.rule("ResizeBilinear")
def resize_bilinear(
    images: SDVariable,
    size: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    _require_one_alignment(align_corners, half_pixel_centers)
    images = ops.base.cast(images, FLOAT32)
    return ops.image.resize(
        images, size, align_corners=align_corners, half_pixel_centers=half_pixel_centers
    )


@TENSORFLOW.rule("ResizeNearestNeighbor")
def resize_nearest_neighbor(
    images: SDVariable,
    size: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    _require_one_alignment(align_corners, half_pixel_centers)
    for axis in (2, 1):  # Picking columns costs more, and images mostly grow.
        old, new = ops.base.size(images, axis), size[axis - 1]
        pixels = ops.base.arange(new, dtype=FLOAT32) + 0.5 * half_pixel_centers
        places = pixels * _scale(old, new, align_corners)
        nearest = ops.base.cast(places, INT64)
        if align_corners:
            nearest += ops.base.cast(places >= ops.math.floor(places) + 0.5, INT64)
        images = ops.base.gather(images, ops.math.minimum(nearest, old - 1), axis)
    return images


@TENSORFLOW.rule("ResizeBicubic")
def resize_bicubic(
    images: SDVariable,
    size: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    """With half pixels it is another cubic, which leaves out what lies beyond the edges."""
    _require_one_alignment(align_corners, half_pixel_centers)
    shift = 0.5 * half_pixel_centers

    def along(x: SDVariable, axis: int, new: Size) -> SDVariable:
        old, pixels = x.sizes[axis], _pixels(new)
        exact = (pixels + shift) * _scale(old, new, align_corners) - shift
        centres = ops.math.round(exact * _BICUBIC_STEPS) / _BICUBIC_STEPS
        places = _taps(centres - 1, 4)
        distances = abs(places - centres)
        if not half_pixel_centers:
            return weighted_sums(x, axis, places, cubic(0, 0.75, distances))
        is_inside = (places >= 0) & (places < old)
        weights = ops.base.where(is_inside, cubic(0, 0.5, distances), 0)
        return weighted_sums(x, axis, places, weights)

    return _by_axes(images, size, along)


@TENSORFLOW.rule("ResizeArea")
def resize_area(images: SDVariable, size: SDVariable, *, align_corners: bool = False) -> SDVariable:
    if not align_corners:
        return ops.image.resize(ops.base.cast(images, FLOAT32), size, "area")

    def along(x: SDVariable, axis: int, new: Size) -> SDVariable:
        old = x.sizes[axis]
        scale = _scale(old, new, align_corners)
        start = _pixels(new) * scale
        places = _taps(start, old // maximum(new - 1, 1) + 2)
        overlap = ops.math.minimum(places + 1, start + scale) - ops.math.maximum(places, start)
        # A single old pixel has a scale of 0, and stands for all the new ones.
        return weighted_sums(x, axis, places, ops.base.where(scale > 0, ops.nn.relu(overlap), 1))

    return _by_axes(images, size, along)


@TENSORFLOW.rule("ScaleAndTranslate", dtypes=lambda *_: [FLOAT32])
def scale_and_translate(
    images: SDVariable,
    size: SDVariable,
    scale: Known,
    translation: SDVariable,
    *,
    kernel_type: Literal[
        "lanczos1",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "box",
        "triangle",
        "keyscubic",
        "mitchellcubic",
    ] = "lanczos3",
    antialias: bool = True,
) -> SDVariable:
    """What `tf.image.resize` uses to antialias. A pixel whose centre lies outside becomes 0."""
    kernel = _KERNELS[kernel_type]
    if scale.shape != (2,) or not (scale > 0).all():
        raise ArgumentError(f"expected a scale of two positive numbers, got {scale.tolist()}")

    def along(x: SDVariable, axis: int, new: Size) -> SDVariable:
        old, step = x.sizes[axis], float(1 / scale[axis - 1])
        stretch = max(step, 1) if antialias else 1
        radius = kernel.width / 2 * stretch
        centres = (_pixels(new) + 0.5) * step - step * translation[axis - 1]
        count = minimum(math.ceil(2 * radius) + 1, old)
        places = _taps(ops.nn.relu(centres - radius + 0.5), count)
        distances = abs(places + 0.5 - centres) / stretch
        counts = (distances < kernel.width / 2) & (places < old)
        weights = ops.base.where(counts, kernel.weight(distances), 0)
        has_value = (centres >= 0) & (centres <= old) & (ops.base.sum(weights, 0) != 0)
        y = weighted_sums(x, axis, places, ops.base.where(has_value, weights, 1))
        return ops.base.where(ops.base.expand_dims(has_value, range(1, 4 - axis)), y, 0)

    return _by_axes(images, size, along)
