"""Solvers and triangular factorisations, as loops over columns. ONNX has only `Det`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.ops import base
from samediff.ops.arranging.gathering import take_along_axis
from samediff.ops.control import tracing
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import log, sqrt
from samediff.ops.elementwise.floats import isfinite
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.diagonals import diagonal
from samediff.ops.matrices.linalg import as_column, as_row, rows_of, smaller, symmetric_part
from samediff.ops.matrices.solvers import substitute
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import expand, regroup, swap_last_axes, unwindow


def _places(x: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The row and the column of each element, which broadcast."""
    rows, columns = map(iota.on(x.graph), x.sizes[-2:])
    return as_column(rows), columns


def _row(x: SDVariable, k: SDVariable) -> SDVariable:
    return take(x, regroup(k, [1]), x.rank - 2)


def _column(x: SDVariable, k: SDVariable) -> SDVariable:
    return take(x, regroup(k, [1]), x.rank - 1)


def _each(
    count: Size, step: Callable[..., list[SDVariable]], *state: SDVariable, reverse: bool = False
) -> list[SDVariable]:
    """The state after ``step(k, *state)`` for each k."""
    if count == 0:
        return [*state]
    graph = state[0].graph.current
    last: list[SDVariable] = tracing.scan(
        graph, lambda now, k: (step(k, *now), None), [*state], iota.on(graph)(count), reverse
    )[0]
    return last


def _if_finite(a: SDVariable, result: SDVariable) -> SDVariable:
    is_finite = reduce(isfinite(a), "min", [a.rank - 2, a.rank - 1])
    return where(
        is_finite if result.rank == a.rank else regroup(is_finite, result.sizes), result, np.nan
    )


def _identity(like: SDVariable, columns: Size) -> SDVariable:
    ones = cast(_places(like)[0] == iota.on(like.graph)(columns), like.dtype)
    return expand(ones, (*like.sizes[:-1], columns))


def _in_order(x: SDVariable, order: SDVariable) -> SDVariable:
    return take_along_axis(x, expand(order, x.sizes), -2)


def _factored(a: SDVariable) -> list[SDVariable]:
    """Both triangles in one matrix, the order of their rows as a column, and that order's sign."""
    rows, columns = _places(a)

    def step(k: SDVariable, a: SDVariable, order: SDVariable, sign: SDVariable) -> list[SDVariable]:
        largest = base.argmax(where(rows >= k, abs(_column(a, k)), -1), -2, keepdims=True)
        swap = where(rows == k, largest, where(rows == largest, k, rows))
        a = _in_order(a, swap)
        pivot = _column(_row(a, k), k)
        factors = _column(a, k) / where(pivot == 0, 1, pivot)
        below = where(columns > k, a - factors * _row(a, k), where(columns == k, factors, a))
        return [where(rows > k, below, a), _in_order(order, swap), where(largest == k, sign, -sign)]

    batch = a.sizes[:-2]
    signs = expand.on(a.graph)(np.ones((), a.dtype), (*batch, 1, 1))
    return _each(smaller(a, *a.sizes[-2:]), step, a, expand(rows, (*a.sizes[:-1], 1)), signs)


def _solved(packed: SDVariable, order: SDVariable, b: SDVariable) -> SDVariable:
    return substitute(packed, substitute(packed, _in_order(b, order), True, True), False)


@form("lu_factors", in_halves=False)
def _lu(a: SDVariable) -> list[SDVariable]:
    packed, order, _ = _factored(a)
    return [_if_finite(a, packed), base.argsort(regroup(order, a.sizes[:-1]))]


@form("substitute", in_halves=False)
def _substitute(a: SDVariable, b: SDVariable, lower: bool, unit_diagonal: bool) -> SDVariable:
    rows, _ = _places(a)

    def step(k: SDVariable, b: SDVariable) -> list[SDVariable]:
        found = _row(b, k) if unit_diagonal else _row(b, k) / _column(_row(a, k), k)
        rest = where(rows > k if lower else rows < k, b - _column(a, k) * found, b)
        return [where(rows == k, found, rest)]

    return _each(a.sizes[-1], step, b, reverse=not lower)[0]


@form("eliminate", in_halves=False)
def _eliminate(a: SDVariable, b: SDVariable) -> SDVariable:
    packed, order, _ = _factored(a)
    return _if_finite(a, _solved(packed, order, b))


@form("invert_matrix", in_halves=False)
def _invert(a: SDVariable) -> SDVariable:
    return _eliminate(a, _identity(a, a.sizes[-1]))


def _product_of_pivots(pivots: SDVariable, sign: SDVariable) -> SDVariable:
    return sign * reduce(as_row(pivots), "prod", [sign.rank - 1])


@form("determinant", in_halves=False)
def _determinant(onnx: OnnxGraph, a: SDVariable) -> Tensor:
    if has_kernel("Det", a.dtype) and 0 not in a.sizes:
        return _if_finite(a, onnx.shaped(onnx.node("Det", a), a.sizes[:-2]))
    packed, _, sign = _factored(a)
    return _if_finite(a, regroup(_product_of_pivots(diagonal(packed), sign), a.sizes[:-2]))


@form("signed_log_determinant", in_halves=False)
def _signed_log_determinant(a: SDVariable) -> list[SDVariable]:
    packed, _, sign = _factored(a)
    pivots = diagonal(packed)
    signs = _product_of_pivots(where(pivots < 0, -1, cast(pivots > 0, a.dtype)), sign)
    logarithms = base.sum(log(abs(pivots)), -1)
    return [_if_finite(a, regroup(part, a.sizes[:-2])) for part in (signs, logarithms)]


@form("cofactors", in_halves=False)
def _cofactors(a: SDVariable) -> SDVariable:
    """The determinant times the inverse, which stays accurate if a zero pivot is nudged."""
    (packed, order, sign), (rows, columns) = _factored(a), _places(a)
    scale = reduce(abs(a), "max", [a.rank - 2, a.rank - 1])
    nudge = where(scale > 0, scale, 1) * float(np.finfo(a.dtype).eps)
    packed = where((rows == columns) & (packed == 0), nudge, packed)
    inverse = _solved(packed, order, _identity(a, a.sizes[-1]))
    return _if_finite(a, _product_of_pivots(diagonal(packed), sign) * swap_last_axes(inverse))


@form("cholesky_factor", in_halves=False)
def _cholesky(a: SDVariable) -> SDVariable:
    rows, columns = _places(a)

    def step(k: SDVariable, rest: SDVariable) -> list[SDVariable]:
        found = where(rows >= k, _column(rest, k) / sqrt(_column(_row(rest, k), k)), 0)
        reduced = where(columns > k, rest - found * swap_last_axes(found), rest)
        return [where(columns == k, found, reduced)]

    return _if_finite(a, _each(a.sizes[-1], step, symmetric_part(a))[0])


def _signs(x: SDVariable) -> SDVariable:
    return where(x < 0, np.array(-1, x.dtype), 1)


def _reflected(x: SDVariable, normal: SDVariable) -> SDVariable:
    return x - 2 * normal * (swap_last_axes(normal) @ x)


@form("qr_factors", in_halves=False)
def _qr(a: SDVariable, full: bool) -> Sequence[SDVariable]:
    """By Householder's reflections."""
    (rows, columns), height, down = _places(a), a.sizes[-2], [a.rank - 2]
    count = smaller(a, *a.sizes[-2:])
    inner = height if full else count

    def clear(k: SDVariable, r: SDVariable, normals: SDVariable) -> list[SDVariable]:
        x = where(rows >= k, _column(r, k), 0)
        normal = x + where(rows == k, _signs(x) * sqrt(reduce(x * x, "sum", down)), 0)
        length = sqrt(reduce(normal * normal, "sum", down))
        normal /= where(length == 0, 1, length)
        return [_reflected(r, normal), where(columns == k, normal, normals)]

    r, normals = _each(count, clear, a, a)
    (q,) = _each(
        count, lambda k, q: [_reflected(q, _column(normals, k))], _identity(a, inner), reverse=True
    )
    # A column beyond the triangle takes its sign from its first nearly largest element.
    leaders = as_row(diagonal(r))
    leaders = unwindow(leaders, [0] * a.rank, [1] * a.rank, (*leaders.sizes[:-1], inner))
    if inner != count:
        first = reduce(
            where(abs(q) >= 0.99 * reduce(abs(q), "max", down), rows, height), "min", down
        )
        leading = reduce(where(rows == first, q, 0), "sum", down)
        leaders = where(iota.on(a.graph)(inner) < count, leaders, leading)
    signs, r = _signs(leaders), rows_of(where(rows <= columns, r, 0), 0, inner)
    return [_if_finite(a, q * signs), _if_finite(a, r * swap_last_axes(signs))]
