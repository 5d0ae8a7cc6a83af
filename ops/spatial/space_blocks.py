"""Moving blocks of pixels into the channels or the batch, and repeating pixels.

All take (batch, channels, *space), or with `channels_last` (batch, *space, channels).
"""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from samediff.errors import ShapeError
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size, product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.options import require_among
from samediff.ops.primitives.views import expand, permute, regroup
from samediff.ops.spatial.sliding import (
    Borders,
    Margins,
    PerAxis,
    explicit_margins,
    grown,
    per_axis,
    to_channels_first,
    with_margins,
    without_margins,
)

Mode: TypeAlias = Literal["DCR", "CRD"]
Factor: TypeAlias = tuple[str, Size]
"""A part of an axis: its name and its size."""


def _spatial_axes(x: SDVariable, channels_last: bool) -> range:
    rank, first = to_channels_first(x, channels_last).rank - 2, 1 if channels_last else 2
    return range(first, first + rank)


def _quotient(x: SDVariable, axis: int, divisor: Size) -> Size:
    facts, size = x.graph.facts, x.sizes[axis]
    if facts.equal(size, size // divisor * divisor) is False:
        raise ShapeError(
            f"expected a multiple of {divisor} along axis {axis}, "
            f"got shape {describe(facts, x.sizes)}"
        )
    return size // divisor


def _rearranged(
    x: SDVariable, factors: Sequence[Sequence[Factor]], to: Sequence[Sequence[Factor]]
) -> SDVariable:
    """From one way to make the axes of named factors to another."""
    given = [factor for axis in factors for factor in axis]
    order = [given.index(factor) for axis in to for factor in axis]
    moved = permute(regroup(x, [size for _, size in given]), order)
    return regroup(moved, [product(size for _, size in axis) for axis in to])


def _move_blocks(
    x: SDVariable, block: PerAxis, axes: range, other: int, *, to_space: bool, outermost: bool
) -> SDVariable:
    """Move the place within a block between the spatial axes and the `other` one."""
    blocks = dict(zip(axes, per_axis(block, len(axes), "block"), strict=True))
    divisors = {other: product(blocks.values())} if to_space else blocks
    coarse = [[(f"axis {i}", _quotient(x, i, divisors.get(i, 1)))] for i in range(x.rank)]
    fine: dict[int, Factor] = {i: (f"block {i}", size) for i, size in blocks.items()}
    in_space = [[*axis, fine[i]] if i in fine else axis for i, axis in enumerate(coarse)]
    packed = [*fine.values(), *coarse[other]] if outermost else [*coarse[other], *fine.values()]
    in_other = [packed if i == other else axis for i, axis in enumerate(coarse)]
    return _rearranged(x, in_other, in_space) if to_space else _rearranged(x, in_space, in_other)


def _move_depth(
    x: SDVariable, block: PerAxis, mode: Mode, channels_last: bool, to_space: bool
) -> SDVariable:
    require_among("a mode", mode, get_args(Mode))
    axes, channels = _spatial_axes(x, channels_last), x.rank - 1 if channels_last else 1
    return _move_blocks(x, block, axes, channels, to_space=to_space, outermost=mode == "DCR")


@composite(onnx_name="SpaceToDepth", tensorflow_name="SpaceToDepth", only_moves_data=True)
def space_to_depth(
    x: Operand,
    block: PerAxis,
    *,
    mode: Mode = "DCR",
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """Make one pixel of each block of (batch, channels, *space).

    The new channels run through (*block, channels) in the mode "DCR", as in TensorFlow, and through
    (channels, *block) in "CRD", as in PyTorch's `pixel_unshuffle`.

    >>> SameDiff().cnn.space_to_depth([[[1, 2, 3, 4]]], 2).eval().tolist()
    [[[1, 3], [2, 4]]]
    """
    return _move_depth(x, block, mode, channels_last, to_space=False)


@composite(onnx_name="DepthToSpace", tensorflow_name="DepthToSpace", only_moves_data=True)
def depth_to_space(
    x: Operand,
    block: PerAxis,
    *,
    mode: Mode = "DCR",
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """The inverse of `space_to_depth`. In the mode "CRD" it is PyTorch's `pixel_shuffle`."""
    return _move_depth(x, block, mode, channels_last, to_space=True)


def _margins(borders: Borders, axes: range, channels_last: bool, what: str) -> Margins:
    return explicit_margins(borders, len(axes), what) + ((0, 0),) * bool(channels_last)


@composite(tensorflow_name="SpaceToBatchND", only_moves_data=True)
def space_to_batch(
    x: Operand,
    block: PerAxis,
    padding: Borders = 0,
    *,
    channels_last: bool = False,
    name: Name = None,
) -> SDVariable:
    """Pad (batch, channels, *space) with zeros, and make an image of each place within a block.

    The new batch runs through (*block, batch). `padding` is one number, or for each spatial axis a
    number or a pair (before, after).

    >>> SameDiff().cnn.space_to_batch([[[1, 2, 3]]], 2, [(0, 1)]).eval().tolist()
    [[[1, 3]], [[2, 0]]]
    """
    axes = _spatial_axes(x, channels_last)
    padded = with_margins(x, _margins(padding, axes, channels_last, "padding"))
    return _move_blocks(padded, block, axes, 0, to_space=False, outermost=True)


@composite(tensorflow_name="BatchToSpaceND", only_moves_data=True)
def batch_to_space(
    x: Operand, block: PerAxis, crop: Borders = 0, *, channels_last: bool = False, name: Name = None
) -> SDVariable:
    """The inverse of `space_to_batch`, with `crop` for its padding."""
    facts, axes = x.graph.facts, _spatial_axes(x, channels_last)
    y = _move_blocks(x, block, axes, 0, to_space=True, outermost=True)
    margins = _margins(crop, axes, channels_last, "crop")
    pairs = zip(grown((0,) * y.rank, margins), y.sizes, strict=True)
    if any(facts.at_most(cut, size) is False for cut, size in pairs):
        raise ShapeError(f"expected a crop within {describe(facts, y.sizes)}, got {crop}")
    return without_margins(y, margins)


@composite(only_moves_data=True)
def upsample(
    x: Operand, scale: PerAxis, *, channels_last: bool = False, name: Name = None
) -> SDVariable:
    """Repeat each pixel of (batch, channels, *space) `scale` times along each spatial axis.

    >>> SameDiff().cnn.upsample([[[[1, 2]]]], 2).eval().tolist()
    [[[[1, 1, 2, 2], [1, 1, 2, 2]]]]
    """
    axes = _spatial_axes(x, channels_last)
    scales = dict(zip(axes, per_axis(scale, len(axes), "scale"), strict=True))
    pairs = [(size, scales.get(i, 1)) for i, size in enumerate(x.sizes)]
    single = regroup(x, [n for size, _ in pairs for n in (size, 1)])
    return regroup(expand(single, [n for pair in pairs for n in pair]), [*map(product, pairs)])
