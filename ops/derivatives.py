"""Derivatives as users ask for them, all built on the reverse-mode driver."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from samediff.autodiff.gradients import gradients, summed
from samediff.errors import ArgumentError, UnsupportedOpError
from samediff.graph import arrays
from samediff.graph.inference import as_tuple
from samediff.graph.op import composite
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.signature import Independent, Operand
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_like, zeros_like
from samediff.ops.control.functions import vmap
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup, swap_last_axes


def _like(value: Any, variable: SDVariable) -> SDVariable:
    """A user's value, as a tangent or a cotangent of the variable."""
    graph = variable.graph.current
    if arrays.names_no_dtype(value) and not any(isinstance(v, SDVariable) for v in as_tuple(value)):
        value = arrays.convert(value, variable.dtype)
    return broadcast_like(cast_to(as_variable(graph, value), variable.dtype), variable)


def vjp(y: SDVariable, xs: Sequence[SDVariable], grad_y: Any = None) -> list[SDVariable]:
    return gradients(summed([y]) if grad_y is None else [(y, _like(grad_y, y))], xs)


def jvp(y: SDVariable, xs: Sequence[SDVariable], tangents: Sequence[Any]) -> SDVariable:
    if len(tangents) != len(xs):
        raise ArgumentError(f"expected {len(xs)} tangents, one for each of xs, got {len(tangents)}")
    # The gradient is linear in its seed, so differentiating it by the seed transposes it back.
    seed = zeros_like(y)
    backward = gradients([(y, seed)], xs)
    return gradients(zip(backward, map(_like, tangents, xs), strict=True), [seed], stop={seed})[0]


@composite(only_moves_data=True, reads_only_shapes=True)
def unit_tensors(x: Operand) -> SDVariable:
    """For each element of `x`, a row in its shape that is 1 at that element and else 0."""
    count = product(x.sizes)
    positions = iota.on(x.graph)(count)
    return regroup(cast(regroup(positions, (count, 1)) == positions, x.dtype), (count, *x.sizes))


@composite(only_moves_data=True)
def as_jacobian(rows: Operand, y: Independent, x: Independent, by_columns: bool) -> SDVariable:
    """A row for each element of `y`, or for each of `x`, in the shape of `y` followed by `x`'s."""
    if by_columns:
        rows = swap_last_axes(regroup(rows, (product(x.sizes), product(y.sizes))))
    return regroup(rows, (*y.sizes, *x.sizes))


def _columns_are_cheaper(y: SDVariable, x: SDVariable) -> bool | None:
    """The cost grows with the number of unit tensors, so a long y is better taken by columns."""
    if y.type.shape is None or x.type.shape is None:
        return None
    return y.graph.facts.at_most(2 * product(x.sizes) + 1, product(y.sizes))


@composite(only_moves_data=True)
def cheaper_jacobian(
    by_rows: Operand, by_columns: Operand, y: Independent, x: Independent
) -> SDVariable:
    """One of two ways to the same Jacobian, chosen once the sizes of `y` and `x` are known."""
    return by_columns if _columns_are_cheaper(y, x) else by_rows


def jacobian(y: SDVariable, x: SDVariable) -> SDVariable:
    graph, by_columns = y.graph.current, None
    if (is_decided := _columns_are_cheaper(y, x)) is not False:
        # This needs the gradient of each rule, which a user's op may lack.
        with contextlib.suppress(UnsupportedOpError):
            columns = vmap(graph, lambda tangent: jvp(y, [x], [tangent]), [unit_tensors(x)])
            by_columns = as_jacobian(cast_to(columns, x.dtype), y, x, True)
    if is_decided and by_columns is not None:
        return by_columns
    rows = vmap(graph, lambda seed: gradients([(y, seed)], [x])[0], [unit_tensors(y)])
    by_rows = as_jacobian(rows, y, x, False)
    return by_rows if by_columns is None else cheaper_jacobian(by_rows, by_columns, y, x)


def hessian(y: SDVariable, x: SDVariable) -> SDVariable:
    return jacobian(vjp(y, [x])[0] if y.shape == () else jacobian(y, x), x)
