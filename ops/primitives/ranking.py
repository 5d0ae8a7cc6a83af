"""The primitive behind sorting and selecting."""

from collections.abc import Sequence
from typing import Any

from samediff.graph.dtypes import FLOATS, INT64, Array
from samediff.graph.op import primitive
from samediff.graph.signature import Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import Mask, batches

# Below this many elements, the extra calls of the faster methods cost more than they save.
_FEW_ELEMENTS = 1024


@primitive(keeps_dtype=False)
def ranking(keys: Operand, count: Size) -> TensorType:
    """The positions of the `count` smallest keys along the last axis, in ascending order of key.

    Equal keys keep their order, and NaN comes last.
    """
    return TensorType(INT64, (*keys.sizes[:-1], count))


def _stable_order(xp: Any, rows: Array) -> Any:
    if rows.dtype not in FLOATS or len(rows) == 1 or rows.size <= _FEW_ELEMENTS:
        return xp.argsort(rows, kind="stable")
    # The default sort is several times faster, and few rows of floats hold a tie.
    order = xp.argsort(rows)
    ordered = xp.take_along_axis(rows, order, 1)
    has_ties = ~(ordered[:, :-1] < ordered[:, 1:]).all(1)
    if has_ties.any():
        order[has_ties] = xp.argsort(rows[has_ties], kind="stable")
    return order


def _smallest(xp: Any, rows: Array, count: int) -> Any:
    """The ascending positions of the smallest keys of each row, found in linear time."""
    # NaN becomes infinity, as array modules differ in where a partition puts it.
    keys = xp.fmin(rows, float("inf")) if rows.dtype in FLOATS else rows
    limit = xp.partition(keys, count - 1)[:, count - 1 : count]
    chosen = rows <= limit
    if (chosen.sum(1) != count).any():
        chosen = rows < limit
        for candidates in (rows == limit, xp.isnan(rows)):
            room = count - chosen.sum(1, keepdims=True)
            chosen = chosen | (candidates & (xp.cumsum(candidates, 1) <= room))
    return (xp.flatnonzero(chosen) % rows.shape[1]).reshape(len(rows), count)


@ranking.computes
def _ranking(xp: Any, keys: Array, *, count: int) -> Any:
    shape, length = (*keys.shape[:-1], count), keys.shape[-1]
    if 0 in shape:
        return xp.zeros(shape, INT64)
    rows = keys.reshape(-1, length)
    if count == length or rows.size <= _FEW_ELEMENTS:
        order = _stable_order(xp, rows)[:, :count]
    else:
        chosen = _smallest(xp, rows, count)
        among_chosen = _stable_order(xp, xp.take_along_axis(rows, chosen, 1))
        order = xp.take_along_axis(chosen, among_chosen, 1)
    return order.astype(INT64, copy=False).reshape(shape)


@batches(ranking)
def _batched_ranking(inputs: Sequence[SDVariable], mask: Mask, count: Size) -> SDVariable:
    return ranking(inputs[0], count)
