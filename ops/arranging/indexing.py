"""Selecting elements by position."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import INT64, INTEGERS, Array
from samediff.graph.facts import Facts
from samediff.graph.indexing import ELLIPSIS, MASK, TENSOR, Bound, KeyItem
from samediff.graph.op import composite, primitive
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size, open_size, product
from samediff.graph.types import TensorType, describe, may_be_equal, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import flattened
from samediff.ops.checks import in_range
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import narrow, permute, regroup, window, with_size

_HUGE_STEP = 2**31
_HUGE_BOUND = 10**9
_OUT_OF_RANGE = "index {value} is out of range for an axis of size {limit}"


@primitive(onnx_name="NonZero")
def nonzero(x: Operand, *, name: Name = None) -> TensorType:
    """The indices of the elements that are not zero, with a row for each axis of `x`.

    >>> SameDiff().nonzero([[0, 3], [4, 0]]).eval().tolist()
    [[0, 1], [1, 0]]
    """
    return TensorType(INT64, (x.rank, open_size()))


@nonzero.computes
def _nonzero(xp: Any, x: Array) -> Any:
    # Flat, and on bools, the search is several times as fast.
    rest = xp.flatnonzero(x.astype(bool, copy=False)).astype(INT64, copy=False)
    result = xp.empty((x.ndim, len(rest)), INT64)
    for axis in reversed(range(1, x.ndim if x.size else 0)):
        above = rest // x.shape[axis]
        result[axis], rest = rest - above * x.shape[axis], above
    result[:1] = rest
    return result


def _from_front(facts: Facts, index: int, length: Size) -> Size:
    if facts.at_most(-index if index < 0 else index + 1, length) is False:
        raise OutOfRangeError(_OUT_OF_RANGE.format(value=index, limit=facts.current(length)))
    return index + length if index < 0 else index


def checked_positions(indices: SDVariable, length: Size) -> SDVariable:
    """Indices that may count from the end, checked and counted from the front."""
    INTEGERS.require(indices.dtype, "indices")
    known = indices.type.known
    if known is not None and all(isinstance(i, int) for i in known.flat):
        # Checking now finds the mistake on the user's line, and keeps shape arithmetic symbolic.
        for extreme in (known.min(), known.max()) if known.size else ():
            _from_front(indices.graph.facts, extreme, length)
        if (known >= 0).all():
            return cast(indices, INT64)
    return counted_from_front(indices, length)


def counted_from_front(indices: SDVariable, length: Size) -> SDVariable:
    """As `checked_positions`, without relying on what the indices are now."""
    indices = in_range(indices, -length, length, _OUT_OF_RANGE)
    return where(indices < 0, indices + length, indices)


def take_any_shape(x: SDVariable, positions: SDVariable, axis: int) -> SDVariable:
    """`take` at positions of any rank, whose axes replace the one that they index."""
    taken = take(x, flattened(positions), axis)
    return regroup(taken, with_size(x.sizes, axis, *positions.sizes))


@composite(onnx_name="Gather", tensorflow_name="GatherV2", only_moves_data=True)
def gather(x: Operand, indices: Indices, axis: int = 0, *, name: Name = None) -> SDVariable:
    """The slices at the indices along an axis, as `np.take`. An index out of range is an error.

    >>> SameDiff().gather([10.0, 20.0, 30.0], [2, -3]).eval().tolist()
    [30.0, 10.0]
    """
    axis = normalize_axis(axis, x.rank)
    return take_any_shape(x, checked_positions(indices, x.sizes[axis]), axis)


def _slice_extent(
    facts: Facts, start: Size | None, stop: Size | None, step: int, length: Size
) -> tuple[Size, Size]:
    """The first index and the number of elements, by Python's rules for slices."""
    if step == 0:
        raise ArgumentError("expected a slice's step not to be 0")
    lowest, highest = (0, length) if step > 0 else (-1, length - 1)

    def clamp(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        # Other formats spell "to the end" so. Seeing that keeps the size a plain expression.
        distance = abs(bound) if isinstance(bound, int) else 0
        if distance >= _HUGE_BOUND and facts.at_most(distance, length) is not True:
            return highest if facts.at_most(0, bound) else lowest
        from_front, from_back = sizes.minimum(bound, highest), sizes.maximum(bound + length, lowest)
        return facts.by_sign(bound, from_front, from_back)

    first = clamp(start, lowest if step > 0 else highest)
    span = clamp(stop, highest if step > 0 else lowest) - first
    return first, sizes.ceil_divide(sizes.positive_part(span if step > 0 else -span), abs(step))


@attrs.define
class _Selection:
    """A key of ``x[key]``, resolved into a window and the tensors that then index it."""

    x: SDVariable
    tensors: Iterator[SDVariable]
    ints_are_tensors: bool
    starts: list[Size] = attrs.Factory(list)
    steps: list[int] = attrs.Factory(list)
    lengths: list[Size] = attrs.Factory(list)
    shape: list[Size] = attrs.Factory(list)
    by_tensor: dict[int, SDVariable] = attrs.Factory(dict)

    @property
    def next_length(self) -> Size:
        return self.x.sizes[len(self.starts)]

    def add(self, item: KeyItem) -> None:
        facts = self.x.graph.facts
        if item is None:
            self.shape.append(1)
        elif isinstance(item, tuple):
            start, stop = self._bound(item[0]), self._bound(item[1])
            first, count = _slice_extent(facts, start, stop, item[2], self.next_length)
            # A step that is never taken could overflow a stride.
            is_moot = abs(item[2]) > _HUGE_STEP and facts.at_most(count, 1)
            self._window(first, 1 if is_moot else item[2], count)
            self.shape.append(count)
        elif item == MASK:
            self._mask(next(self.tensors), next(self.tensors))
        elif item == TENSOR or self.ints_are_tensors:
            indices = (
                next(self.tensors) if item == TENSOR else as_variable(self.x.graph.current, item)
            )
            self._index(checked_positions(indices, self.next_length))
        else:
            self._window(_from_front(facts, int(item), self.next_length), 1, 1)

    def _bound(self, bound: Bound) -> Size | None:
        if not isinstance(bound, str):
            return bound
        tensor = next(self.tensors)
        if tensor.rank:
            raise ShapeError(f"expected a scalar in a slice, got shape {tensor.shape}")
        return self.x.graph.current.elements(tensor)[0]

    def _window(self, start: Size, step: int, length: Size) -> None:
        self.starts.append(start)
        self.steps.append(step)
        self.lengths.append(length)

    def _index(self, positions: SDVariable) -> None:
        self.by_tensor[len(self.shape)] = positions
        self.shape.append(self.next_length)
        self._window(0, 1, self.next_length)

    def _mask(self, mask: SDVariable, positions: SDVariable) -> None:
        facts = self.x.graph.facts
        covered = self.x.sizes[len(self.starts) :][: mask.rank]
        if not mask.rank or not may_be_equal(facts, mask.sizes, covered):
            raise ShapeError(
                f"expected a mask for the axes {describe(facts, covered or self.x.sizes)}, "
                f"got shape {describe(facts, mask.sizes)}"
            )
        for axis in range(mask.rank):
            self._index(regroup(narrow(positions, 0, axis, 1), positions.sizes[1:]))


def _axes_used(key: Sequence[KeyItem], tensors: Sequence[SDVariable]) -> int:
    masks = [tensor for tensor in tensors if tensor.dtype.kind == "b"]
    return sum(item not in (None, ELLIPSIS, MASK) for item in key) + sum(m.rank for m in masks)


@composite(only_moves_data=True)
def getitem(
    x: Operand, tensors: Sequence[Independent], key: Sequence[KeyItem], *, name: Name = None
) -> SDVariable:
    """``x[key]``, by NumPy's rules. The key holds words where its tensors stood."""
    spare = x.rank - _axes_used(key, tensors)
    if spare < 0 or key.count(ELLIPSIS) > 1:
        raise OutOfRangeError(f"expected at most {x.rank} indices and one ellipsis")
    selection = _Selection(x, iter(tensors), TENSOR in key or MASK in key)
    for item in key if ELLIPSIS in key else (*key, ELLIPSIS):
        for part in [(None, None, 1)] * spare if item == ELLIPSIS else [item]:
            selection.add(part)
    x = regroup(window(x, selection.starts, selection.steps, selection.lengths), selection.shape)
    if not selection.by_tensor:
        return x

    # The axes that tensors index merge into one, which comes first unless they stood together.
    places = [i for i, item in enumerate(key) if item in (TENSOR, MASK) or isinstance(item, int)]
    axes = list(selection.by_tensor)
    target = axes[0] if places[-1] - places[0] == len(places) - 1 else 0
    others = [axis for axis in range(x.rank) if axis not in axes]
    flat = selection.by_tensor[axes[0]]
    for axis in axes[1:]:
        flat = flat * x.sizes[axis] + selection.by_tensor[axis]
    shape = [x.sizes[axis] for axis in others]
    shape.insert(target, product(x.sizes[axis] for axis in axes))
    merged = regroup(permute(x, [*others[:target], *axes, *others[target:]]), shape)
    return take_any_shape(merged, flat, target)
