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
from samediff.ops.primitives.reduce import neutral_element

# Below this many elements, the extra calls of the faster methods cost more than they save.
_FEW_ELEMENTS = 1024
_LEAST_GROUPS = 128


@primitive(keeps_dtype=False)
def ranking(keys: Operand, count: Size) -> TensorType:
    """The positions of the `count` smallest keys along the last axis, in ascending order of key.

    Equal keys keep their order, and NaN comes last.
    """
    return TensorType(INT64, (*keys.sizes[:-1], count))


def _stable_order(xp: Any, rows: Array) -> Any:
    length = rows.shape[1]
    if rows.size > _FEW_ELEMENTS and rows.dtype not in FLOATS:
        lowest, bits = rows.min(), length.bit_length()
        if rows.max().item() - lowest.item() < 2 ** (62 - bits):
            # With its position in its low bits no key ties, and the fastest sort will do.
            packed = (rows.astype(INT64) - lowest.astype(INT64)) << bits | xp.arange(length)
            return xp.sort(packed) & (2**bits - 1)
    if rows.dtype not in FLOATS or len(rows) == 1 or rows.size <= _FEW_ELEMENTS:
        return xp.argsort(rows, kind="stable")
    # The default sort is several times faster, and few rows of floats hold a tie.
    order = xp.argsort(rows)
    ordered = xp.take_along_axis(rows, order, 1)
    has_ties = ~(ordered[:, :-1] < ordered[:, 1:]).all(1)
    if has_ties.any():
        order[has_ties] = xp.argsort(rows[has_ties], kind="stable")
    return order


def _smallest(xp: Any, rows: Array, count: int, groups: int) -> Any:
    """Sorts only the keys up to a bound, which `count` of the minima of the groups lie within."""
    height, length = rows.shape
    minima = rows[:, : length - length % groups].reshape(height, -1, groups).min(1)
    # A group with a NaN sets no bound.
    minima = xp.fmin(minima, float("inf")) if rows.dtype in FLOATS else minima
    is_candidate = ~(rows > xp.sort(minima)[:, count - 1 : count])
    places = xp.flatnonzero(is_candidate)
    row = places // length
    column = xp.arange(len(places)) - xp.searchsorted(row, xp.arange(height))[row]
    # Rows with fewer candidates end in keys that sort last.
    filler = float("nan") if rows.dtype in FLOATS else neutral_element("min", rows.dtype)
    keys = xp.full((height, column.max().item() + 1), filler, rows.dtype)
    positions = xp.zeros(keys.shape, INT64)
    keys[row, column], positions[row, column] = rows.ravel()[places], places - row * length
    return xp.take_along_axis(positions, xp.argsort(keys, kind="stable")[:, :count], 1)


@ranking.computes
def _ranking(xp: Any, keys: Array, *, count: int) -> Any:
    shape, length = (*keys.shape[:-1], count), keys.shape[-1]
    if 0 in shape:
        return xp.zeros(shape, INT64)
    rows = keys.reshape(-1, length)
    groups = max(_LEAST_GROUPS, 4 * count)
    if 2 * groups > length or rows.size <= _FEW_ELEMENTS:
        order = _stable_order(xp, rows)[:, :count]
    else:
        order = _smallest(xp, rows, count, groups)
    return order.astype(INT64, copy=False).reshape(shape)


@batches(ranking)
def _batched_ranking(inputs: Sequence[SDVariable], mask: Mask, count: Size) -> SDVariable:
    return ranking(inputs[0], count)
