"""Reversing, rotating, repeating and dividing along axes."""

import itertools
from collections.abc import Sequence

from samediff.autodiff.gradients import or_zero
from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Size, maximum, product
from samediff.graph.types import Axes, as_integer, describe, normalize_axes, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import concat, flattened, sizes_in, stack
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.views import expand, join, narrow, regroup, window, with_size


@composite(tensorflow_name="ReverseV2", only_moves_data=True)
def flip(x: Operand, axis: Axes = None, *, name: Name = None) -> SDVariable:
    """Reverse the order along an axis, several, or all."""
    axes = normalize_axes(axis, x.rank)
    starts = [size - 1 if i in axes else 0 for i, size in enumerate(x.sizes)]
    return window(x, starts, [-1 if i in axes else 1 for i in range(x.rank)], x.sizes)


@flip.do_diff
def _flip_diff(axis: Axes, grad: SDVariable) -> Gradients:
    return (flip(grad, axis),)


@composite(tensorflow_name="Roll", only_moves_data=True)
def roll(x: Operand, shift: Indices, axis: Axes = None, *, name: Name = None) -> SDVariable:
    """Move elements onwards, with those at the end coming round, as `np.roll`.

    `shift` is one for all the axes or one for each. With no axis, the tensor is rolled as if flat.

    >>> SameDiff().roll([1, 2, 3, 4], 1).eval().tolist()
    [4, 1, 2, 3]
    """
    rolled = flattened(x) if axis is None else x
    axes, shifts = normalize_axes(axis, rolled.rank), x.graph.current.elements(shift)
    if len(shifts) not in (1, len(axes)):
        raise ShapeError(
            f"expected one shift, or one for each of {len(axes)} axes, got {len(shifts)}"
        )
    for i, distance in zip(axes, itertools.cycle(shifts)):
        length = rolled.sizes[i]
        period = maximum(length, 1)
        tail = 0 if x.graph.facts.equal(length, 0) else distance - distance // period * period
        rolled = join(
            [narrow(rolled, i, length - tail, tail), narrow(rolled, i, 0, length - tail)], i
        )
    return regroup(rolled, x.sizes)


@roll.do_diff
def _roll_diff(shift: SDVariable, axis: Axes, grad: SDVariable) -> Gradients:
    return roll(grad, 0 - cast(shift, INT64), axis), None


@composite(onnx_name="Tile", tensorflow_name="Tile", only_moves_data=True)
def tile(x: Operand, repeats: Indices, *, name: Name = None) -> SDVariable:
    """Copies of `x` side by side, as `np.tile`: `repeats` has a count for each of the last axes.

    >>> SameDiff().tile([1, 2], (2, 2)).eval().tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    counts = sizes_in(repeats)
    pairs = [*itertools.zip_longest(counts[::-1], x.sizes[::-1], fillvalue=1)][::-1]
    one = regroup(x, [n for _, size in pairs for n in (1, size)])
    return regroup(expand(one, [n for pair in pairs for n in pair]), [*map(product, pairs)])


def _part_sizes(parts: SDVariable, length: Size) -> Sequence[Size]:
    facts, given = parts.graph.facts, list(parts.graph.current.elements(parts))
    if parts.rank == 0:
        (count,) = given
        assert isinstance(count, int)
        if count < 1 or facts.equal(length // count * count, length) is False:
            raise ShapeError(
                f"expected a number of parts that divides {facts.current(length)}, got {count}"
            )
        return [length // count] * count
    wanted = list(given)
    for i, size in enumerate(given):
        if facts.equal(size, -1):
            wanted[i] = length - sum(given[:i] + given[i + 1 :])
            break
    is_negative = any(facts.at_most(0, size) is False for size in wanted)
    if is_negative or facts.equal(sum(wanted), length) is False:
        raise ShapeError(
            f"expected sizes that add up to {facts.current(length)}, got {describe(facts, given)}"
        )
    return wanted


def _fixes_the_count(parts: SDVariable) -> bool:
    shape, known = parts.type.shape, parts.type.known
    if shape == ():
        return known is not None and isinstance(known.item(), int)
    return shape is not None and isinstance(shape[0], int) and shape[0] > 0


@composite(onnx_name="Split", tensorflow_name="SplitV", only_moves_data=True)
def split(x: Operand, parts: Indices, axis: int = 0, *, name: Name = None) -> list[SDVariable]:
    """Cut along an axis, into a number of equal parts or into parts of the listed sizes.

    One size may be -1, for the rest. Unlike in `np.split`, a list holds sizes and not positions.

    >>> [part.eval().tolist() for part in SameDiff().split([1, 2, 3], [1, -1])]
    [[1], [2, 3]]
    """
    if not _fixes_the_count(parts):
        raise ArgumentError(f"expected a fixed number of parts, got {parts.name!r} of {parts.type}")
    axis = normalize_axis(axis, x.rank)
    lengths = _part_sizes(parts, x.sizes[axis])
    starts = itertools.accumulate(lengths, initial=0)
    return [narrow(x, axis, start, length) for start, length in zip(starts, lengths, strict=False)]


@split.do_diff
def _split_diff(axis: int, out: list[SDVariable], grad: list[SDVariable | None]) -> Gradients:
    # Part by part, each would be padded to the size of the whole.
    return concat([*map(or_zero, grad, out)], axis), None


@composite(tensorflow_name="Unpack", only_moves_data=True)
def unstack(
    x: Operand, axis: int = 0, count: int | None = None, *, name: Name = None
) -> list[SDVariable]:
    """The slices along an axis. If its size is open, `count` must say what it will be."""
    facts, axis = x.graph.facts, normalize_axis(axis, x.rank)
    length = x.sizes[axis] if count is None else as_integer(count, "count")
    if not isinstance(length, int):
        raise ShapeError(
            f"expected a fixed size along axis {axis}, got shape {x.shape}; "
            "give count, or see sd.lists.unstack"
        )
    if length < 0 or facts.equal(x.sizes[axis], length) is False:
        raise ShapeError(
            f"expected size {length} along axis {axis}, got shape {describe(facts, x.sizes)}"
        )
    return [regroup(narrow(x, axis, i, 1), with_size(x.sizes, axis)) for i in range(length)]


@unstack.do_diff
def _unstack_diff(axis: int, out: list[SDVariable], grad: list[SDVariable | None]) -> Gradients:
    return (stack([*map(or_zero, grad, out)], axis),)
