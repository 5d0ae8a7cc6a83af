"""Derivatives as users ask for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.autodiff.gradients import gradients, summed
from samediff.graph import arrays
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.registry import by_name
from samediff.graph.variable import SDVariable


def like(value: Any, variable: SDVariable) -> SDVariable:
    """A user's value as a cotangent or a tangent of the variable."""
    graph = variable.graph.current
    if isinstance(value, SDVariable | str) or not arrays.names_no_dtype(value):
        operand = cast_to(as_variable(graph, value), variable.dtype)
    else:
        operand = graph.literal(arrays.convert(value, variable.dtype).copy())
    fitted: SDVariable = by_name("broadcast_like")(operand, variable)
    return fitted


def vjp(y: SDVariable, xs: Sequence[SDVariable], grad_y: Any) -> list[SDVariable]:
    return gradients(summed([y]) if grad_y is None else [(y, like(grad_y, y))], xs)
