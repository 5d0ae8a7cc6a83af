"""What ops with sliding windows share: their arguments, layouts and padding."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.facts import Facts
from samediff.graph.sizes import Shape, Size, ceil_divide, positive_part
from samediff.graph.types import as_integer, describe
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.patches import patches_shape, span
from samediff.ops.primitives.views import move_axis, unwindow, window

PerAxis: TypeAlias = int | Sequence[int]
"""One number for each spatial axis, or one for all."""
Borders: TypeAlias = int | Sequence[int | Sequence[int]]
"""One number for all sides, or for each spatial axis a number or a pair (before, after)."""
Padding: TypeAlias = Borders | Literal["valid", "same", "same_lower"]
Margins: TypeAlias = tuple[tuple[Size, Size], ...]
"""How much lies before and after each of a tensor's last axes."""

SAME = ("same", "same_lower")


def per_axis(value: PerAxis, rank: int, what: str, least: int = 1) -> tuple[int, ...]:
    given = value if isinstance(value, tuple) else (value,) * rank
    numbers = tuple(as_integer(number, what) for number in given)
    if len(numbers) != rank or min(numbers) < least:
        raise ArgumentError(f"expected {what} as 1 or {rank} numbers from {least} up, got {value}")
    return numbers


def to_channels_first(x: SDVariable, channels_last: bool, rank: int | None = None) -> SDVariable:
    """`x` as (batch, channels, *space), with `rank` spatial axes, or else at least one."""
    if x.rank < 3 or rank not in (None, x.rank - 2):
        raise ShapeError(
            f"expected x with a batch, channels and {rank or 'some'} spatial axes, "
            f"got shape {describe(x.graph.facts, x.sizes)}"
        )
    return move_axis(x, x.rank - 1, 1) if channels_last else x


def from_channels_first(x: SDVariable, channels_last: bool) -> SDVariable:
    return move_axis(x, 1, x.rank - 1) if channels_last else x


def require_images(x: SDVariable) -> None:
    if x.rank < 3:
        raise ShapeError(
            "expected images of shape (..., height, width, channels), "
            f"got {describe(x.graph.facts, x.sizes)}"
        )


def given_sizes(vector: SDVariable, count: int, what: str) -> Shape:
    """The elements of an operand that holds a size for each spatial axis."""
    facts, found = vector.graph.facts, vector.graph.current.elements(vector)
    if len(found) != count or any(facts.at_most(0, size) is False for size in found):
        raise ShapeError(
            f"expected {what} as {count} numbers from 0 up, got {describe(facts, found)}"
        )
    return found


def explicit_margins(padding: Any, rank: int, what: str = "padding") -> Margins:
    given = padding if isinstance(padding, tuple) else (padding,) * rank
    if rank == 1 and [isinstance(side, tuple) for side in given] == [False, False]:
        given = (given,)
    pairs = [pair if isinstance(pair, tuple) else (pair, pair) for pair in given]
    if [*map(len, pairs)] != [2] * rank or any(as_integer(n, what) < 0 for p in pairs for n in p):
        raise ArgumentError(
            f"expected {what} as 1 or {rank} numbers from 0 up, or {rank} pairs (before, after), "
            f"got {padding}"
        )
    return tuple((int(before), int(after)) for before, after in pairs)


def halves(total: Size, padding: Padding) -> tuple[Size, Size]:
    """Where the total is odd, "same" has more at the end, and "same_lower" at the start."""
    before = total // 2 if padding == "same" else total - total // 2
    return before, total - before


def margins_for(padding: Padding, space: Shape, reach: Shape, strides: Sequence[int]) -> Margins:
    """With "same", there is a window for each stride that starts inside the space."""

    def needed(length: Size, extent: Size, stride: int) -> Size:
        total = (ceil_divide(length, stride) - 1) * stride + extent - length
        # Without the maximum, algebra finds the number of windows again.
        return total if isinstance(extent, int) and extent >= stride else positive_part(total)

    if padding in SAME:
        return tuple(halves(total, padding) for total in map(needed, space, reach, strides))
    if isinstance(padding, str) and padding != "valid":
        raise ArgumentError(
            f"expected padding as numbers, 'valid', 'same' or 'same_lower', got {padding!r}"
        )
    return explicit_margins(0 if padding == "valid" else padding, len(space))


def fitted_margins(
    facts: Facts,
    padding: Padding,
    space: Shape,
    kernel: Shape,
    strides: Sequence[int],
    dilations: Sequence[int],
) -> Margins:
    """The margins, once it is checked that the window fits between them."""
    reach = tuple(map(span, kernel, dilations))
    margins = margins_for(padding, space, reach, strides)
    require_fit(facts, grown(space, margins), reach)
    return margins


def require_fit(facts: Facts, space: Shape, reach: Shape) -> None:
    pairs = zip(reach, space, strict=True)
    if any(facts.at_most(1, r) is False or facts.at_most(r, n) is False for r, n in pairs):
        raise ShapeError(
            f"expected a window that is not empty and fits into {describe(facts, space)}, "
            f"got one that spans {describe(facts, reach)}"
        )


def is_bare(margins: Margins) -> bool:
    return all(pair == (0, 0) for pair in margins)


def _on_all_axes(margins: Margins, rank: int) -> Margins:
    return ((0, 0),) * (rank - len(margins)) + margins


def grown(shape: Shape, margins: Margins) -> Shape:
    pairs = zip(shape, _on_all_axes(margins, len(shape)), strict=True)
    return tuple(before + size + after for size, (before, after) in pairs)


def places_in(
    space: Shape, margins: Margins, kernel: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Shape:
    """How many windows fit along each axis."""
    return patches_shape(grown(space, margins), kernel, strides, dilations)[: len(space)]


def covered(
    places: Sequence[Size], kernel: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Shape:
    """How far so many windows reach along each axis."""
    axes = zip(places, kernel, strides, dilations, strict=True)
    return tuple((n - 1) * stride + span(size, dilation) for n, size, stride, dilation in axes)


def with_margins(x: SDVariable, margins: Margins) -> SDVariable:
    """`x` with zeros around it."""
    starts = [before for before, _ in _on_all_axes(margins, x.rank)]
    return x if is_bare(margins) else unwindow(x, starts, [1] * x.rank, grown(x.sizes, margins))


def without_margins(x: SDVariable, margins: Margins) -> SDVariable:
    starts = [before for before, _ in _on_all_axes(margins, x.rank)]
    shape = grown(x.sizes, tuple((-before, -after) for before, after in margins))
    return x if is_bare(margins) else window(x, starts, [1] * x.rank, shape)
