"""Resize and Upsample, one axis at a time. Scales are fractions, so that ties are exact."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph import sizes as algebra
from samediff.graph.dtypes import FLOAT64, FLOATS, INT64, Array
from samediff.graph.facts import Facts
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size
from samediff.graph.types import normalize_axes
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import real, wide
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.rules import Known, here
from samediff.ops.arranging.creation import positions_along
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.primitives.views import regroup
from samediff.ops.spatial.image_resizing import (
    FILTERS,
    Filter,
    Grid,
    cubic,
    filter_taps,
    weighted_sums,
)
from samediff.ops.spatial.sliding import given_sizes

Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy: TypeAlias = Literal["stretch", "not_larger", "not_smaller"]

# The roundings under which whole scales only repeat pixels.
_REPEATING = {"asymmetric": ["floor"]} | {
    coordinates: ["round_prefer_floor", "round_prefer_ceil"]
    for coordinates in ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
}


class _Axis(NamedTuple):
    """It is scaled by ``up / down``, and its new length is that rounded."""

    axis: int
    old: Size
    new: Size
    up: Size
    down: Size

    def grid(self, coordinates: Coordinates) -> Grid:
        if coordinates == "align_corners":
            return Grid.between(self.old, self.new, align_corners=True, half_pixels=False)
        step, start, unit = Grid.between(self.down, self.up, False, coordinates != "asymmetric")
        starts = {
            "half_pixel_symmetric": start + self.old * self.up - self.new * self.down,
            "pytorch_half_pixel": start * algebra.minimum(self.new - 1, 1),
            "tf_half_pixel_for_nn": self.down,
        }
        return Grid(step, starts.get(coordinates, start), unit)

    def centres(self, coordinates: Coordinates, span: Sequence[SDVariable]) -> SDVariable:
        """Where the new pixels lie among the old. `span` is the start and the end of any crop."""
        pixels = positions_along(here(), self.new, 0, 1)
        if not span:
            step, start, unit = self.grid(coordinates)
            return cast_to(pixels * step + start, FLOAT64) / unit
        if here().facts.equal(self.new, 1):
            return ((span[0] + span[1]) / 2 * (self.old - 1))[None]
        return (span[1] - span[0]) * (pixels * (self.old - 1)) / (self.new - 1) + span[0] * (
            self.old - 1
        )


def _fraction(scale: float) -> Fraction:
    """A short fraction that rounds to the scale, so that 10 pixels at 0.7 are 7 rather than 6."""
    if not 0 < scale < math.inf:
        raise ModelFormatError(f"expected finite scales above 0, got {scale}")
    near = (Fraction(scale).limit_denominator(10**digits) for digits in range(9))
    return next((f for f in near if np.float32(f) == np.float32(scale)), Fraction(scale))


def _by_scales(x: SDVariable, axes: Sequence[int], scales: Array) -> list[_Axis]:
    if scales.shape != (len(axes),):
        raise ModelFormatError(f"expected {len(axes)} scales, got {scales.tolist()}")
    fractions = (_fraction(scale).as_integer_ratio() for scale in scales.tolist())
    return [
        _Axis(axis, x.sizes[axis], x.sizes[axis] * up // down, up, down)
        for axis, (up, down) in zip(axes, fractions, strict=True)
    ]


def _common_scale(facts: Facts, axes: Sequence[_Axis], policy: Policy) -> tuple[Size, Size]:
    up, down = axes[0].up, axes[0].down
    for other in axes[1:]:
        is_smaller = facts.at_most(other.up * down, up * other.down)
        if is_smaller is None:
            return algebra.open_size(), algebra.open_size()
        if is_smaller == (policy == "not_larger"):
            up, down = other.up, other.down
    return up, down


def _by_sizes(x: SDVariable, axes: Sequence[int], sizes: SDVariable, policy: Policy) -> list[_Axis]:
    pairs = zip(axes, given_sizes(sizes, len(axes), "sizes"), strict=True)
    stretched = [_Axis(axis, x.sizes[axis], new, new, x.sizes[axis]) for axis, new in pairs]
    if policy == "stretch":
        return stretched
    up, down = _common_scale(x.graph.facts, stretched, policy)
    return [
        _Axis(a.axis, a.old, (2 * a.old * up + down) // (2 * down), up, down) for a in stretched
    ]


def _nearest(x: SDVariable, axis: _Axis, centres: SDVariable, rounding: Rounding) -> SDVariable:
    half = 0.5 if rounding.startswith("round") else 0
    rounds_up = rounding in ("ceil", "round_prefer_floor")
    places = ops.math.ceil(centres - half) if rounds_up else ops.math.floor(centres + half)
    inside = ops.math.clip(cast_to(places, INT64), 0, axis.old - 1)
    return ops.base.gather(x, inside, axis.axis)


def _repeats(x: SDVariable, axes: Sequence[_Axis]) -> list[int] | None:
    """How often to repeat each pixel, if only space is scaled and by whole numbers."""
    counts = [1] * x.rank
    for axis in axes:
        count = axis.up // axis.down
        if axis.axis < 2 or not isinstance(count, int) or count * axis.down != axis.up or not count:
            return None
        counts[axis.axis] = count
    return counts[2:]


@ONNX.rule("Resize", since=11)
def resize(
    x: SDVariable,
    roi: SDVariable | None = None,
    scales: Known | None = None,
    sizes: SDVariable | None = None,
    *,
    antialias: Flag = 0,
    axes: Numbers = (),
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: Flag = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
) -> SDVariable:
    """As in ONNX Runtime and the standard's own code, `roi` has no effect on the new lengths."""
    facts, coordinates = x.graph.facts, coordinate_transformation_mode
    named = normalize_axes(axes or None, x.rank)
    if scales is not None and scales.size:
        chosen = _by_scales(x, named, scales)
    elif sizes is not None:
        chosen = _by_sizes(x, named, sizes, keep_aspect_ratio_policy)
    else:
        raise ModelFormatError("expected scales or sizes")
    spans: dict[int, list[SDVariable]] = {}
    if coordinates == "tf_crop_and_resize":
        if roi is None:
            raise ModelFormatError("expected the input 'roi' for tf_crop_and_resize")
        require_shape("roi", roi, (2 * len(named),))
        ends = cast_to(roi, FLOAT64)
        spans = {axis: [ends[i], ends[len(named) + i]] for i, axis in enumerate(named)}
    else:
        chosen = [axis for axis in chosen if not facts.equal(axis.up, axis.down)]
    repeats_pixels = mode == "nearest" and nearest_mode in _REPEATING.get(coordinates, ())
    if repeats_pixels and chosen and (counts := _repeats(x, chosen)):
        return ops.cnn.upsample(x, counts)
    kind = Filter(4, partial(cubic, 0, -cubic_coeff_a)) if mode == "cubic" else FILTERS["bilinear"]
    kind = kind._replace(repeats_edges=not exclude_outside)
    y = x if mode == "nearest" else wide(real(x))
    is_outside = []
    # Picking along the last axes costs most, so it is done while the tensor is smallest.
    for axis in chosen[::-1] if algebra.typical(sum(a.new - a.old for a in chosen)) > 0 else chosen:
        if facts.equal(axis.old, 0) and facts.equal(axis.new, 0) is False:
            raise ShapeError(f"expected pixels along axis {axis.axis}, got none")
        centres = axis.centres(coordinates, spans.get(axis.axis, ()))
        if spans:
            beyond = (centres < 0) | (centres > axis.old - 1)
            is_outside.append(regroup(beyond, (axis.new, *[1] * (x.rank - axis.axis - 1))))
            centres = ops.base.where(beyond, 0, centres)
        if mode == "nearest":
            y = _nearest(y, axis, centres, nearest_mode)
        else:
            taps = filter_taps(centres, axis.old, kind, (axis.down, axis.up) if antialias else None)
            y = weighted_sums(y, axis.axis, *taps)
    for beyond in is_outside:
        y = ops.base.where(beyond, ops.base.cast(extrapolation_value, y.dtype), y)
    return cast_to(y if x.dtype in FLOATS or mode == "nearest" else ops.math.round(y), x.dtype)


@ONNX.rule("Resize", since=10)
@ONNX.rule("Upsample", since=9)
def resize_from_the_corner(
    x: SDVariable, scales: Known, *, mode: Literal["nearest", "linear"] = "nearest"
) -> SDVariable:
    """As in ONNX Runtime, "nearest" rounds down where an axis grows, and up where it shrinks."""
    along = partial(resize, mode=mode, coordinate_transformation_mode="asymmetric")
    grown = along(x, None, np.maximum(scales, 1), nearest_mode="floor")
    return along(grown, None, np.minimum(scales, 1), nearest_mode="ceil")


@ONNX.rule("Upsample", since=7)
def upsample(
    x: SDVariable, *, scales: tuple[float, ...], mode: Literal["nearest", "linear"] = "nearest"
) -> SDVariable:
    return resize_from_the_corner(x, np.array(scales), mode=mode)
