"""Resizing images, one axis at a time: each new pixel is a weighted sum of a few old ones."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, TypeAlias, get_args

from samediff.errors import ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import FLOAT64, FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import floor, maximum, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, sin
from samediff.ops.elementwise.logic import where
from samediff.ops.gradient_support import chain
from samediff.ops.options import require_among
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import merge_axes, regroup, with_size
from samediff.ops.spatial.sliding import given_sizes, require_images

Method: TypeAlias = Literal[
    "nearest", "bilinear", "bicubic", "area", "lanczos", "lanczos5", "gaussian", "mitchell"
]
Taps: TypeAlias = tuple[SDVariable, SDVariable]
"""The old pixels' positions and their weights, with a column for each new pixel."""


class Filter(NamedTuple):
    """`weight` takes distances of less than half the width."""

    width: int
    weight: Callable[[SDVariable], SDVariable]
    repeats_edges: bool = False


def cubic(b: float, c: float, d: SDVariable) -> SDVariable:
    """Six times Mitchell and Netravali's spline."""
    near = ((12 - 9 * b - 6 * c) * d + (12 * b + 6 * c - 18)) * d * d + (6 - 2 * b)
    far = (2 - d) * (2 - d) * ((b + 6 * c) * (1 - d) + b)
    return where(d < 1, near, far)


def lanczos(lobes: int, d: SDVariable) -> SDVariable:
    angle = math.pi * d
    return where(d == 0, 1, lobes * sin(angle) * sin(angle / lobes) / (angle * angle))


FILTERS = {
    "bilinear": Filter(2, lambda d: 1 - d),
    "bicubic": Filter(4, partial(cubic, 0, 0.5)),
    "lanczos": Filter(6, partial(lanczos, 3)),
    "lanczos5": Filter(10, partial(lanczos, 5)),
    "gaussian": Filter(3, lambda d: exp(-2 * d * d)),
    "mitchell": Filter(4, partial(cubic, 1 / 3, 1 / 3)),
}
PLAIN_BICUBIC = Filter(4, partial(cubic, 0, 0.75), repeats_edges=True)


class Grid(NamedTuple):
    """New pixel i lies at ``(i * step + start) / unit`` among the old. Integers keep ties exact."""

    step: Size
    start: Size
    unit: Size

    @classmethod
    def between(cls, old: Size, new: Size, align_corners: bool, half_pixels: bool) -> "Grid":
        if align_corners:
            return cls(old - 1, 0, sizes.maximum(new - 1, 1))
        return cls(2 * old, old - new, 2 * new) if half_pixels else cls(old, 0, new)


def _column(like: SDVariable, length: Size) -> SDVariable:
    return regroup(iota.on(like.graph)(length), (length, 1))


def _area_taps(pixels: SDVariable, old: Size, new: Size) -> Taps:
    start = pixels * old
    places = start // new + _column(pixels, (old + new - 1) // new + 1)
    overlap = minimum((places + 1) * new, start + old) - maximum(places * new, start)
    return places, cast(maximum(overlap, 0), FLOAT64)


def filter_taps(
    centres: SDVariable, length: Size, kind: Filter, antialias: tuple[Size, Size] | None
) -> Taps:
    """With `antialias`, the filter widens by as much as those old and new lengths shrink."""
    count: Size = kind.width
    stretch: SDVariable | int = 1
    if antialias:
        old, new = antialias
        count = (kind.width * sizes.maximum(old, new) + new - 1) // new
        stretch = maximum(cast.on(centres.graph)(old, FLOAT64) / new, 1)
    places = cast(floor(centres - stretch * kind.width / 2), INT64) + 1 + _column(centres, count)
    distance = abs(places - centres) / stretch
    counts = distance < kind.width / 2
    if not kind.repeats_edges:
        counts &= (places >= 0) & (places < length)
    return places, where(counts, kind.weight(distance), 0)


def weighted_sums(x: SDVariable, axis: int, places: SDVariable, weights: SDVariable) -> SDVariable:
    weights = cast(weights / reduce(weights, "sum", [0]), x.dtype)
    inside = minimum(maximum(places, 0), x.sizes[axis] - 1)
    taken = regroup(take(x, merge_axes(inside, 0), axis), with_size(x.sizes, axis, *places.sizes))
    # A pixel without weight has no effect, even if it is not finite.
    terms = chain(regroup(weights, (*places.sizes, *[1] * (x.rank - axis - 1))), taken)
    return regroup(reduce(terms, "sum", [axis]), with_size(x.sizes, axis, places.sizes[1]))


def _resize_axis(
    x: SDVariable,
    axis: int,
    new: Size,
    method: Method,
    antialias: bool,
    align_corners: bool,
    half_pixels: bool,
) -> SDVariable:
    old, pixels = x.sizes[axis], iota.on(x.graph)(new)
    if old == new and method not in ("gaussian", "mitchell"):
        return x
    if method == "area":
        return weighted_sums(x, axis, *_area_taps(pixels, old, new))
    grid = Grid.between(old, new, align_corners, half_pixels)
    scaled = pixels * grid.step + grid.start
    if method == "nearest":
        rounding = grid.unit if align_corners or half_pixels else 0
        return take(x, (2 * scaled + rounding) // (2 * grid.unit), axis)
    kind = PLAIN_BICUBIC if method == "bicubic" and not antialias else FILTERS[method]
    centres = cast(scaled, FLOAT64) / grid.unit
    return weighted_sums(
        x, axis, *filter_taps(centres, old, kind, (old, new) if antialias else None)
    )


def _within(limit: Size, length: Size, other_limit: Size, other_length: Size) -> Size:
    in_proportion = (2 * length * other_limit + other_length) // (2 * other_length)
    return sizes.minimum(limit, sizes.maximum(in_proportion, 1))


@composite(onnx_name="Resize", keeps_dtype=False)
def resize(
    images: Operand,
    size: Indices,
    method: Method = "bilinear",
    *,
    antialias: bool = False,
    align_corners: bool = False,
    half_pixel_centers: bool = True,
    preserve_aspect_ratio: bool = False,
    name: Name = None,
) -> SDVariable:
    """Resample images of shape (..., height, width, channels).

    Integers and bools give the graph's float dtype, except with "nearest".

    Args:
        size: The new height and width, which may be variables.
        method: "nearest"; "area", the mean over what a new pixel covers; or one of the filters
            "bilinear", "bicubic", "lanczos" (3 lobes), "lanczos5", "gaussian" (a deviation of half
            a pixel) and "mitchell". At the edges, a filter's weights are scaled to sum to 1.
        antialias: Widen the filter by as much as the image shrinks. As in PyTorch, "bicubic" is
            Keys's with a = -0.5 then, and otherwise has a = -0.75 and repeats the edges.
        align_corners: The centres of the corner pixels stay in place, whatever
            `half_pixel_centers` says.
        half_pixel_centers: The images' outer edges stay in place. Without it, new pixel i lies at
            ``i * old / new``, which "nearest" rounds down.
        preserve_aspect_ratio: Take the largest size within `size` that has the images' proportions.

    >>> SameDiff().image.resize([[[0.0], [4.0]]], (1, 4)).eval().ravel().tolist()
    [0.0, 1.0, 3.0, 4.0]
    """
    require_among("a method", method, get_args(Method))
    require_images(images)
    require_pixels(images)
    (height, width), (rows, columns) = images.sizes[-3:-1], given_sizes(size, 2, "size")
    if preserve_aspect_ratio:
        rows, columns = _within(rows, height, columns, width), _within(columns, width, rows, height)
    if method != "nearest" and images.dtype not in FLOATS:
        images = cast(images, images.graph.default_float)
    passes = [(images.rank - 3, rows), (images.rank - 2, columns)]
    # Picking columns costs more than picking rows, so it is done while the rows are fewest.
    for axis, new in passes if sizes.typical(rows) < sizes.typical(height) else passes[::-1]:
        images = _resize_axis(
            images, axis, new, method, antialias, align_corners, half_pixel_centers
        )
    return images


def require_pixels(images: SDVariable) -> None:
    facts = images.graph.facts
    if any(facts.at_most(1, size) is False for size in images.sizes[-3:-1]):
        raise ShapeError(f"expected images with pixels, got shape {describe(facts, images.sizes)}")
