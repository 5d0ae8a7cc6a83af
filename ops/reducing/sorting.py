"""Sorting and searching. Equal elements keep their order, and NaN comes last in both directions."""

from typing import Literal

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import BOOL, FLOATS, INT64
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Size, product
from samediff.graph.types import TensorType, describe, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import flattened, with_axis
from samediff.ops.checks import checked, in_range
from samediff.ops.elementwise.arithmetic import minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.options import require_among
from samediff.ops.primitives.ranking import ranking
from samediff.ops.primitives.running import neighbours
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, move_axis, regroup
from samediff.ops.reducing.reductions import reduce_all


def require_vector(what: str, x: SDVariable) -> None:
    if x.rank != 1:
        raise ShapeError(
            f"expected a vector for {what}, got shape {describe(x.graph.facts, x.sizes)}"
        )


def _leading(
    x: SDVariable, axis: int, count: Size, descending: bool
) -> tuple[SDVariable, SDVariable]:
    """The first `count` elements in sorted order along the axis, and where they stood."""
    last = x.rank - 1
    lines = move_axis(x, axis, last)
    keys = cast(lines, np.uint8) if x.dtype == BOOL else lines
    if descending:
        keys = -keys if x.dtype in FLOATS else ~keys  # The lowest integer has no negative.
    order, outer = ranking(keys, count), lines.sizes[:-1]
    starts = regroup(iota.on(x.graph)(product(outer)) * x.sizes[axis], (*outer, 1))
    values = regroup(take(flattened(lines), flattened(starts + order), 0), order.sizes)
    return move_axis(values, last, axis), move_axis(order, last, axis)


@composite()
def sort(
    x: Operand, axis: int | None = -1, *, descending: bool = False, name: Name = None
) -> SDVariable:
    """The elements in order along the axis, with NaN last. None flattens the input.

    Each gradient goes back to the place that its element came from.

    >>> SameDiff().sort([2.0, float("nan"), 3.0], descending=True).eval().tolist()
    [3.0, 2.0, nan]
    """
    x, axis = with_axis(x, axis)
    return _leading(x, axis, x.sizes[axis], descending)[0]


@composite(keeps_dtype=False)
def argsort(
    x: Operand, axis: int | None = -1, *, descending: bool = False, name: Name = None
) -> SDVariable:
    """The indices that `sort` takes its elements from. Those of equal elements ascend.

    >>> SameDiff().argsort([5, 9, 5], descending=True).eval().tolist()
    [1, 0, 2]
    """
    x, axis = with_axis(x, axis)
    return _leading(x, axis, x.sizes[axis], descending)[1]


@composite(onnx_name="TopK", tensorflow_name="TopKV2")
def top_k(
    x: Operand, k: Indices, axis: int = -1, *, largest: bool = True, name: Name = None
) -> tuple[SDVariable, SDVariable]:
    """The `k` largest or smallest elements along the axis, the best first, and their indices.

    They are the first `k` that `sort` gives, but the rest of the axis is never sorted.

    >>> [v.eval().tolist() for v in SameDiff().nn.top_k([1.0, 7.0, 3.0, 7.0], 3)]
    [[7.0, 7.0, 3.0], [1, 3, 2]]
    """
    facts, axis = x.graph.facts, normalize_axis(axis, x.rank)
    if facts.equal(product(k.sizes), 1) is False:
        raise ShapeError(f"expected one number for k, got shape {describe(facts, k.sizes)}")
    (count,) = x.graph.current.elements(k)
    if facts.at_most(0, count) is False or facts.at_most(count, x.sizes[axis]) is False:
        length, given = describe(facts, [x.sizes[axis], count])
        raise ShapeError(f"expected k from 0 to the size of the axis, {length}, got {given}")
    return _leading(x, axis, count, largest)


@composite(keeps_dtype=False)
def searchsorted(
    sequence: Operand,
    values: Operand,
    side: Literal["left", "right"] = "left",
    *,
    name: Name = None,
) -> SDVariable:
    """For each value, the index at which to insert it into an ascending vector to keep the order.

    `side` says whether that is before or after the elements that equal the value.

    >>> SameDiff().searchsorted([1, 3, 3, 8], [3, 9], side="right").eval().tolist()
    [3, 4]
    """
    _searchsorted_type(sequence, values, side)
    (length,), flat = sequence.sizes, flattened(values)
    steps = 0
    while sequence.graph.facts.at_most(2**steps, length):
        steps += 1
    # A binary search without branches: each step is one gather for all the values.
    found = expand(as_variable(values.graph.current, 0), flat.sizes)
    for bit in reversed(range(steps)):
        found = searched_further(sequence, flat, side, found, 2**bit)
    return regroup(found, values.sizes)


def searched_further(
    sequence: SDVariable, values: SDVariable, side: str, found: SDVariable, stride: SDVariable | int
) -> SDVariable:
    """Each index plus the stride, unless that passes the place of its value."""
    further = minimum(found + stride, sequence.sizes[0])
    item = take(sequence, further - 1, 0)
    is_before = (item < values) | (isnan(values) & ~isnan(item))
    return where(is_before if side == "left" else (item <= values) | isnan(values), further, found)


@searchsorted.infers
def _searchsorted_type(sequence: SDVariable, values: SDVariable, side: str) -> TensorType:
    require_among("a side", side, ("left", "right"))
    require_vector("the sorted sequence", sequence)
    return TensorType(INT64, values.sizes)


@composite(tensorflow_name="InvertPermutation")
def invert_permutation(permutation: Indices, *, name: Name = None) -> SDVariable:
    """The int64 vector with ``result[permutation[i]] = i``. Each index has to occur once.

    >>> SameDiff().invert_permutation([2, 0, 1]).eval().tolist()
    [1, 2, 0]
    """
    require_vector("the permutation", permutation)
    (length,) = permutation.sizes
    targets = in_range(permutation, 0, length, "expected indices below {limit}, got {value}")
    places = iota.on(permutation.graph)(length)
    inverse = untake(places, targets, 0, length, "max")
    problem = "expected a permutation, but another index is repeated in place of {value}"
    return where(checked(places, inverse >= 0, ArgumentError.__name__, problem) >= 0, inverse, 0)


@composite(keeps_dtype=False)
def is_non_decreasing(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element of the flattened input is at least the one before it."""
    earlier, later = neighbours(flattened(x), 0)
    return reduce_all(earlier <= later)


@composite(keeps_dtype=False)
def is_strictly_increasing(x: Operand, *, name: Name = None) -> SDVariable:
    """Whether each element of the flattened input is greater than the one before it."""
    earlier, later = neighbours(flattened(x), 0)
    return reduce_all(earlier < later)
