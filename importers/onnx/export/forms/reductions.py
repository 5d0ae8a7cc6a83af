"""Reductions, running totals, scatters and sorting."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import BOOL, FLOATS, INT32, INT64, widened
from samediff.graph.sizes import Size
from samediff.graph.types import Axes, normalize_axes, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.values import Value
from samediff.ops.control import tracing
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.gradient_support import chain_both
from samediff.ops.primitives.reduce import Reduction, neutral_element, reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import untake
from samediff.ops.primitives.views import expand, move_axis, regroup, unwindow, with_size
from samediff.ops.reducing.sorting import searched_further

_UINT64 = np.dtype("uint64")
_SCATTERS = {"sum": "add", "prod": "mul", "max": "max", "min": "min"}


def _signed(x: SDVariable) -> SDVariable:
    """uint64 as int64 in the same order."""
    return convert(x ^ 2**63, INT64)


@form("reduce")
def _reduce(onnx: OnnxGraph, x: SDVariable, kind: Reduction, axes: Sequence[int]) -> Tensor:
    if x.dtype not in FLOATS and kind in ("max", "min"):
        return _integer_extreme(onnx, x, kind, axes)
    return onnx.node(f"Reduce{kind.title()}", x, axes)


def _integer_extreme(
    onnx: OnnxGraph, x: SDVariable, kind: Reduction, axes: Sequence[int]
) -> Tensor:
    if x.dtype == _UINT64:
        return convert(reduce(_signed(x), kind, axes), _UINT64) ^ 2**63
    if x.dtype in (INT32, INT64):
        return onnx.node(f"Reduce{kind.title()}", x, axes)
    # The extreme of nothing has to fit into the dtype.
    wide = reduce(convert(x, INT64), kind, axes)
    bound = int(neutral_element(kind, x.dtype))
    return convert((maximum if kind == "max" else minimum)(wide, bound), x.dtype)


def _reduction(name: str, op_type: str) -> None:
    @form(name)
    def _of_floats(onnx: OnnxGraph, x: SDVariable, axis: Axes, keepdims: bool) -> Value | None:
        axes = normalize_axes(axis, x.rank)
        if x.dtype not in FLOATS or not axes:
            return None
        return onnx.node(op_type, x, axes, keepdims=int(keepdims))


_reduction("reduce_sum", "ReduceSum")
_reduction("reduce_mean", "ReduceMean")
_reduction("reduce_max", "ReduceMax")
_reduction("reduce_min", "ReduceMin")
_reduction("reduce_prod", "ReduceProd")


def _position_of_extreme(name: str, op_type: str) -> None:
    @form(name)
    def _along(onnx: OnnxGraph, x: SDVariable, axis: int | None, keepdims: bool) -> Value | None:
        if axis is None or x.dtype == _UINT64:
            return None
        along = normalize_axis(axis, x.rank)
        return onnx.node(op_type, x, dtype=INT64, axis=along, keepdims=int(keepdims))


_position_of_extreme("argmax", "ArgMax")
_position_of_extreme("argmin", "ArgMin")


@form("untake")
def _untake(
    onnx: OnnxGraph, x: SDVariable, indices: SDVariable, axis: int, length: Size, kind: Reduction
) -> SDVariable:
    working = INT32 if x.dtype == BOOL else widened(x.dtype)
    rows = convert(move_axis(x, axis, 0), working)
    shape = with_size(rows.sizes, 0, length)
    start = expand.on(onnx)(np.array(neutral_element(kind, x.dtype), working), shape)
    places = regroup(convert(indices, INT64), (*indices.sizes, 1))
    result = onnx.node("ScatterND", start, places, rows, reduction=_SCATTERS[kind])
    return move_axis(convert(onnx.shaped(result, shape), x.dtype), 0, axis)


@form("last_occurrences")
def _last_occurrences(onnx: OnnxGraph, indices: SDVariable) -> SDVariable:
    length = onnx.size_in(maximum(reduce(indices, "max", [0]), -1) + 1)
    return maximum(untake(iota.on(onnx)(indices.sizes[0]) + 1, indices, 0, length, "max"), 0)


@form("accumulate")
def _accumulate(
    onnx: OnnxGraph, x: SDVariable, kind: str, axis: int, exclusive: bool, reverse: bool
) -> Tensor:
    if kind == "sum":
        along = onnx.scalar(axis)
        return onnx.node("CumSum", x, along, exclusive=int(exclusive), reverse=int(reverse))

    def step(before: SDVariable, row: SDVariable) -> tuple[SDVariable, SDVariable]:
        return before * row, before if exclusive else before * row

    ones = expand.on(onnx)(np.ones((), x.dtype), with_size(x.sizes, axis))
    return move_axis(tracing.scan(onnx, step, ones, move_axis(x, axis, 0), reverse)[1], 0, axis)


@form("recurrence")
def _recurrence(
    onnx: OnnxGraph, terms: SDVariable, links: SDVariable, axis: int, reverse: bool
) -> SDVariable:
    def step(before: SDVariable, rows: list[SDVariable]) -> tuple[SDVariable, SDVariable]:
        total = rows[0] + chain_both(rows[1], before)
        return total, total

    # The first step has no link.
    start = 0 if reverse else terms.sizes[axis] - links.sizes[axis]
    links = unwindow(
        links, with_size((0,) * terms.rank, axis, start), [1] * terms.rank, terms.sizes
    )
    zeros = expand.on(onnx)(np.zeros((), terms.dtype), with_size(terms.sizes, axis))
    rows = [move_axis(x, axis, 0) for x in (terms, links)]
    return move_axis(tracing.scan(onnx, step, zeros, rows, reverse)[1], 0, axis)


def _smallest(onnx: OnnxGraph, keys: SDVariable, count: Size) -> Value:
    return onnx.nodes("TopK", keys, [count], dtypes=[None, INT64], largest=0)[1]


@form("ranking")
def _ranking(onnx: OnnxGraph, keys: SDVariable, count: Size) -> Value:
    if count == 0:
        return onnx.node("Expand", 0, (*keys.sizes[:-1], 0))
    if keys.dtype not in FLOATS:
        return _smallest(onnx, _signed(keys) if keys.dtype == _UINT64 else keys, count)
    # ONNX gives NaN no place. So it ranks as infinity, and a second, stable pass puts it last.
    is_nan = isnan(keys)
    order = _smallest(onnx, where(is_nan, np.inf, keys), keys.sizes[-1])
    flags = onnx.shaped(onnx.node("GatherElements", is_nan, order, axis=-1), keys.sizes)
    return onnx.node("GatherElements", order, _smallest(onnx, flags, count), axis=-1)


@form("top_k")
def _top_k(
    onnx: OnnxGraph, x: SDVariable, k: SDVariable, axis: int, largest: bool
) -> list[Value] | None:
    if x.dtype == _UINT64 or (k.stored is not None and not k.stored.any()):
        return None
    count = convert(regroup(k, [1]), INT64)
    return onnx.nodes("TopK", x, count, dtypes=[None, INT64], axis=axis, largest=int(largest))


@form("searchsorted")
def _searchsorted(
    onnx: OnnxGraph, sequence: SDVariable, values: SDVariable, side: str
) -> SDVariable | None:
    """The expansion takes a step for each bit of the length, so a loop serves an open one."""
    (length,) = sequence.sizes
    if isinstance(length, int):
        return None
    flat = regroup(values, [sizes.product(values.sizes)])

    def halve(found: SDVariable, stride: SDVariable) -> list[SDVariable]:
        further = searched_further(sequence, flat, side, found, stride)
        return [further, where(stride > 1, (stride + 1) // 2, 0)]

    start = [expand.on(onnx)(np.zeros((), INT64), flat.sizes), length]
    found, _ = tracing.while_loop(onnx, lambda _, stride: stride > 0, halve, start)
    return regroup(found, values.sizes)
