"""Extending a tensor beyond its edges."""

from typing import Literal, TypeAlias, get_args

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph import sizes
from samediff.graph.graph import ValueNeeded
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.logic import where
from samediff.ops.options import require_among
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import expand, join, narrow, unwindow, with_size

Mode: TypeAlias = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


def _pairs(widths: SDVariable, rank: int) -> list[tuple[Size, Size]]:
    """The widths before and after each axis."""
    facts, known = widths.graph.facts, widths.type.known
    try:
        broadcast_axes(widths, (rank, 2))
    except ShapeError:
        raise ShapeError(
            f"expected one width, one pair, or a pair for each of {rank} axes, "
            f"got shape {describe(facts, widths.sizes)}"
        ) from None
    if known is None:
        if widths.graph.current.is_planning:
            raise ValueNeeded(widths)
        return [(sizes.open_size(), sizes.open_size()) for _ in range(rank)]
    if any(facts.at_most(0, width) is False for width in known.flat):
        raise ShapeError(f"expected widths of 0 or more, got {describe(facts, [*known.flat])}")
    return [(before, after) for before, after in np.broadcast_to(known, (rank, 2))]


def source_places(places: SDVariable, length: Size, mode: Mode) -> SDVariable:
    """Where the elements for some places outside an axis come from."""
    if mode == "edge":
        return minimum(maximum(places, 0), length - 1)
    if mode == "wrap":
        return places % length
    # Mirrored copies repeat after going there and back.
    period = 2 * length if mode == "symmetric" else sizes.maximum(2 * length - 2, 1)
    phase = places % period
    return minimum(phase, -phase + (period - (mode == "symmetric")))


def _borders(x: SDVariable, axis: int, before: Size, after: Size, mode: Mode) -> SDVariable:
    """What goes before the axis, followed by what goes after it."""
    facts, length = x.graph.facts, x.sizes[axis]
    if facts.equal(length, 0) and facts.equal(before + after, 0) is False:
        raise ShapeError(
            f"expected elements along axis {axis} for mode {mode!r}, "
            f"got shape {describe(facts, x.sizes)}"
        )
    places = iota.on(x.graph)(before + after) - before
    return take(x, source_places(where(places < 0, places, places + length), length, mode), axis)


@composite(onnx_name="Pad", tensorflow_name="PadV2", only_moves_data=True)
def pad(
    x: Operand,
    widths: Indices,
    mode: Mode = "constant",
    value: Operand | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """Add elements before and after each axis, as `np.pad`.

    Args:
        x: A tensor of any dtype.
        widths: A pair (before, after) for each axis, or one pair or one number for all.
        mode: What surrounds ``a b c``: "constant" gives ``0 0 a b c 0 0``, "reflect"
            ``c b a b c b a``, "symmetric" ``b a a b c c b``, "edge" ``a a a b c c c``, and "wrap"
            ``b c a b c a b``.
        value: The scalar for "constant", in place of 0.

    >>> SameDiff().nn.pad([1, 2, 3], (2, 1), "reflect").eval().tolist()
    [3, 2, 1, 2, 3, 2]
    """
    require_among("a mode", mode, get_args(Mode))
    if value is not None:
        if mode != "constant":
            raise ArgumentError(f"expected a value only with mode 'constant', got {mode!r}")
        require_shape("a value", value, ())
    pairs = _pairs(widths, x.rank)
    if mode == "constant" and value is None:
        shape = [sum(pair, size) for pair, size in zip(pairs, x.sizes, strict=True)]
        return unwindow(x, [before for before, _ in pairs], [1] * x.rank, shape)
    for axis, (before, after) in reversed([*enumerate(pairs)]):
        if before + after != 0:
            borders = (
                _borders(x, axis, before, after, mode)
                if value is None
                else expand(value, with_size(x.sizes, axis, before + after))
            )
            x = join(
                [narrow(borders, axis, 0, before), x, narrow(borders, axis, before, after)], axis
            )
    return x
