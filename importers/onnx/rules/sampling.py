"""Reading images at places that are computed."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size, maximum, product
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.convolutions import spatial_rank
from samediff.importers.onnx.rules.layer_inputs import ranked, real, wide
from samediff.importers.onnx.rules.operands import Flag, Numbers
from samediff.importers.onnx.rules.windows import Window
from samediff.importers.rules import fixed, here
from samediff.ops.arranging.creation import positions_along
from samediff.ops.arranging.padding import Mode, source_places
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.options import at_least
from samediff.ops.primitives.views import move_axis, regroup
from samediff.ops.spatial.image_resizing import cubic
from samediff.ops.spatial.sliding import fitted_margins, given_sizes, places_in, to_channels_first

Interpolation: TypeAlias = Literal["nearest", "linear", "cubic"]
Border: TypeAlias = Literal["zeros", "border", "reflection"]


class Tap(NamedTuple):
    """Pixels along one axis, and how much each counts."""

    place: SDVariable
    weight: SDVariable


def taps_at(centres: SDVariable, length: Size, kind: Interpolation, beyond: Mode) -> list[Tap]:
    """`beyond` says what surrounds the axis, as for `pad`."""
    first = ops.math.round(centres) if kind == "nearest" else ops.math.floor(centres)
    past, place = centres - first, cast_to(first, INT64)
    if kind == "nearest":
        weights = {0: ops.base.ones_like(centres)}
    elif kind == "linear":
        weights = {0: 1 - past, 1: past}
    else:
        distances = {-1: 1 + past, 0: past, 1: 1 - past, 2: 2 - past}
        weights = {step: cubic(0, 0.75, d) / 6 for step, d in distances.items()}
    taps = [Tap(place + step, weight) for step, weight in weights.items()]
    if beyond != "constant":
        return [Tap(source_places(p, length, beyond), w) for p, w in taps]
    return [
        Tap(source_places(p, length, "edge"), ops.base.where((p >= 0) & (p < length), w, 0))
        for p, w in taps
    ]


def pixels_at(x: SDVariable, image: SDVariable, places: Sequence[SDVariable]) -> SDVariable:
    """The indices broadcast together, and the channels follow their axes."""
    flat = image
    for place, length in zip(places, x.sizes[2:], strict=True):
        flat = flat * length + place
    return ops.base.gather(ops.base.flatten(move_axis(x, 1, x.rank - 1), 0, -2), flat)


def weighted_pixels(
    x: SDVariable, image: SDVariable, taps: Sequence[Sequence[Tap]]
) -> Iterator[SDVariable]:
    """A term for each way to choose one tap along each spatial axis."""
    for corner in itertools.product(*taps):
        weight = functools.reduce(operator.mul, (tap.weight for tap in corner))
        # A pixel without weight has no effect, even if it is not finite.
        yield ops.chain(weight[..., None], pixels_at(x, image, [tap.place for tap in corner]))


def interpolated(x: SDVariable, image: SDVariable, taps: Sequence[Sequence[Tap]]) -> SDVariable:
    return ops.math.add_n([*weighted_pixels(x, image, taps)])


@ONNX.rule("GridSample", since=20)
def grid_sample(
    x: SDVariable,
    grid: SDVariable,
    *,
    align_corners: Flag = 0,
    mode: Interpolation = "linear",
    padding_mode: Border = "zeros",
) -> SDVariable:
    batch, _, *space = to_channels_first(x, False).sizes
    if grid.rank != x.rank:
        raise ShapeError(f"expected a grid with the {x.rank} axes of x, got shape {grid.shape}")
    require_shape("a grid", grid, (batch, *grid.sizes[1:-1], len(space)))
    values = wide(real(x))
    beyond: dict[Border, Mode] = {
        "zeros": "constant",
        "border": "edge",
        "reflection": "reflect" if align_corners else "symmetric",
    }
    taps = []
    for axis, length in enumerate(space):
        doubled = cast_to(grid[..., -1 - axis], values.dtype) + 1
        centres = doubled / 2 * (length - 1) if align_corners else (doubled * length - 1) / 2
        taps.append(taps_at(centres, length, mode, beyond[padding_mode]))
    y = interpolated(values, positions_along(here(), batch, 0, x.rank - 1), taps)
    return cast_to(move_axis(y, x.rank - 1, 1), x.dtype)


@ONNX.rule("GridSample", since=16)
@ONNX.rule("com.microsoft.GridSample")
def grid_sample_in_a_plane(
    x: SDVariable,
    grid: SDVariable,
    *,
    align_corners: Flag = 0,
    mode: Literal["nearest", "bilinear", "bicubic"] = "bilinear",
    padding_mode: Border = "zeros",
) -> SDVariable:
    kinds: dict[str, Interpolation] = {"bilinear": "linear", "bicubic": "cubic"}
    kind = kinds.get(mode, "nearest")
    return grid_sample(x, grid, align_corners=align_corners, mode=kind, padding_mode=padding_mode)


@ONNX.rule("AffineGrid", since=20)
def affine_grid(theta: SDVariable, size: SDVariable, *, align_corners: Flag = 0) -> SDVariable:
    matrices = wide(ranked("theta", theta, "batch", "coordinates", "coordinates + 1"))
    rank = fixed(matrices.sizes[1])
    require_shape("theta", matrices, (matrices.sizes[0], rank, rank + 1))
    _, _, *space = given_sizes(size, rank + 2, "size")
    columns = ops.base.reshape(matrices, (matrices.sizes[0], *[1] * rank, rank, rank + 1))
    grid = columns[..., rank]
    for axis, length in enumerate(space):
        pixels = cast_to(positions_along(here(), length, axis, rank + 1), matrices.dtype)
        line = 2 * pixels / maximum(length - 1, 1) if align_corners else (2 * pixels + 1) / length
        grid = grid + (line - 1) * columns[..., rank - 1 - axis]
    return cast_to(grid, theta.dtype)


@ONNX.rule("DeformConv", since=19)
def deform_conv(
    x: SDVariable,
    w: SDVariable,
    offset: SDVariable,
    bias: SDVariable | None = None,
    mask: SDVariable | None = None,
    *,
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    offset_group: int = 1,
    pads: Numbers = (),
    strides: Numbers = (),
) -> SDVariable:
    """A convolution of width 1 over the samples, with a channel for each channel and tap."""
    rank = spatial_rank(w, kernel_shape)
    window = Window(dilations=dilations, pads=pads, strides=strides)
    batch, channels, *space = to_channels_first(x, False, rank).sizes
    steps, gaps = window.strides_and_dilations(rank)
    kernel, parts = w.sizes[2:], at_least(1, offset_group, "offset_group")
    margins = fitted_margins(x.graph.facts, window.padding, (*space,), kernel, steps, gaps)
    places = places_in((*space,), margins, kernel, steps, gaps)
    count, images = product(kernel), batch * parts
    require_shape("offsets", offset, (batch, parts * count * rank, *places))
    shifts = ops.base.reshape(wide(offset), (images, *kernel, rank, *places))
    taps = []
    for axis, length in enumerate(space):
        in_kernel = positions_along(here(), kernel[axis], axis, 2 * rank) * gaps[axis]
        start = positions_along(here(), places[axis], axis, rank) * steps[axis] - margins[axis][0]
        centres = in_kernel + start + ops.base.gather(shifts, axis, 1 + rank)
        taps.append(taps_at(centres, length, "linear", "constant"))
    apart = ops.base.reshape(wide(x), (images, channels // parts, *space))
    samples = interpolated(apart, positions_along(here(), images, 0, 1 + 2 * rank), taps)
    if mask is not None:
        require_shape("a mask", mask, (batch, parts * count, *places))
        samples = samples * ops.base.reshape(wide(mask), (images, *kernel, *places, 1))
    columns = regroup(
        move_axis(samples, samples.rank - 1, 1), (batch, channels * count, product(places))
    )
    filters = ops.base.flatten(wide(w), 1)[..., None]
    y = ops.cnn.conv1d(columns, filters, None if bias is None else wide(bias), groups=group)
    return cast_to(regroup(y, (*y.sizes[:2], *places)), x.dtype)
