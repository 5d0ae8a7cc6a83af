"""Where along an axis the extreme or the true elements lie. An axis of None flattens."""

import numpy as np

from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.op import composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import floor_divide, product
from samediff.graph.types import as_integer, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import equal, isnan, where
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import iota, sizes
from samediff.ops.primitives.views import join, narrow, regroup
from samediff.ops.reducing.reductions import count_along, extreme, finished, reduced

_NOWHERE = int(np.iinfo(INT64).max)
_MOST_POSITIONS = 2**24
_BLOCK = 64


def _positions(x: SDVariable, axis: int | None) -> SDVariable:
    """Each element's index along the axis, or in the flattened tensor. It broadcasts with `x`."""
    axes = normalize_axes(axis if axis is None else as_integer(axis, "the axis"), x.rank)
    searched = [size if i in axes else 1 for i, size in enumerate(x.sizes)]
    return regroup(iota.on(x.graph)(product(searched)), searched)


def _true_position(
    mask: SDVariable, kind: Reduction, axis: int | None, keepdims: bool
) -> SDVariable:
    """The least index at which it is true, else `_NOWHERE`; or the greatest, else -1."""
    nowhere = _NOWHERE if kind == "min" else -1
    axes = normalize_axes(axis if axis is None else as_integer(axis, "the axis"), mask.rank)
    length = count_along(mask, axes)
    if mask.graph.facts.at_most(length, _MOST_POSITIONS) is not False:
        return reduced(where(mask, _positions(mask, axis), nowhere), kind, axis, keepdims)

    # An index for each element could take eight times the memory of the input. So one byte says
    # where in its block an element lies, and only the blocks and the rest get whole indices.
    outer, inner = product(mask.sizes[: axes[0]]), product(mask.sizes[axes[-1] + 1 :])
    lines, count = regroup(mask, (outer, length, inner)), floor_divide(length, _BLOCK)
    blocks = regroup(narrow(lines, 1, 0, count * _BLOCK), (outer, count, _BLOCK, inner))
    absent = _BLOCK if kind == "min" else -1
    within = reduced(where(blocks, cast(_positions(blocks, 2), "int8"), absent), kind, 2, False)
    rest = narrow(lines, 1, count * _BLOCK, length - count * _BLOCK)
    candidates = [
        where(within == absent, nowhere, _positions(within, 1) * _BLOCK + cast(within, INT64)),
        where(rest, _positions(rest, 1) + sizes.on(mask.graph)(count * _BLOCK), nowhere),
    ]
    found = reduce(join([reduce(part, kind, [1]) for part in candidates], 1), kind, [1])
    shape = [1 if i in axes else size for i, size in enumerate(mask.sizes)]
    return finished(regroup(found, shape), axis, keepdims)


def _first_extreme(x: SDVariable, kind: Reduction, axis: int | None, keepdims: bool) -> SDVariable:
    is_extreme = (x == extreme(x, kind, axis, keepdims=True)) | isnan(x)
    return _true_position(is_extreme, "min", axis, keepdims)


@composite(onnx_name="ArgMax", tensorflow_name="ArgMax", keeps_dtype=False)
def argmax(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first largest element, or of the first NaN. None flattens the input.

    >>> SameDiff().argmax([[1, 7, 7], [9, 0, 2]], axis=1).eval().tolist()
    [1, 0]
    """
    return _first_extreme(x, "max", axis, keepdims)


@composite(onnx_name="ArgMin", tensorflow_name="ArgMin", keeps_dtype=False)
def argmin(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first smallest element, or of the first NaN. None flattens the input."""
    return _first_extreme(x, "min", axis, keepdims)


@composite(keeps_dtype=False)
def is_max(x: Operand, axis: int | None = None, *, name: Name = None) -> SDVariable:
    """Bools in the shape of `x`, true only at the element that `argmax` finds.

    >>> SameDiff().math.is_max([1, 7, 7]).eval().tolist()
    [False, True, False]
    """
    return equal(_positions(x, axis), argmax(x, axis, keepdims=True))


@composite(family=Family.INDEX_REDUCE, op_num=4, keeps_dtype=False)
def first_index(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the first element that is true or not zero, else -1. None flattens the input.

    >>> SameDiff().math.first_index([[0, 4, 2], [0, 0, 0]], axis=1).eval().tolist()
    [1, -1]
    """
    first = _true_position(cast(x, BOOL), "min", axis, keepdims)
    return where(first == _NOWHERE, -1, first)


@composite(family=Family.INDEX_REDUCE, op_num=5, keeps_dtype=False)
def last_index(
    x: Operand, axis: int | None = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The index of the last element that is true or not zero, else -1. None flattens the input."""
    last = _true_position(cast(x, BOOL), "max", axis, keepdims)
    return where(last < 0, -1, last)  # The maximum of nothing is far below -1.
