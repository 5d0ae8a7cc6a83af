"""Checks of values while a graph runs."""

import math
from collections.abc import Mapping
from typing import Any

from samediff import errors
from samediff.graph import known
from samediff.graph.dtypes import INT64, Array
from samediff.graph.op import Gradients, elementwise_type, scalar
from samediff.graph.signature import Independent, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast


@scalar(may_fail=True)
def checked(x: Operand, ok: Independent, error: str, problem: str, limit: Size = 0) -> TensorType:
    """The input, unless `ok` is false somewhere, which stops the run with an error.

    `error` names a class in `samediff.errors`. In `problem`, ``{value}`` stands for an element
    that failed and ``{limit}`` for the attribute.
    """
    if not isinstance(kind := getattr(errors, error, None), type) or not issubclass(
        kind, errors.SameDiffError
    ):
        raise errors.ArgumentError(f"expected the name of an error, got {error!r}")
    return known.each(elementwise_type(x, ok), lambda n, holds: n if holds == 1 else None, x, ok)


def failure(value: object, attributes: Mapping[str, Any]) -> errors.SameDiffError:
    """The error of a `checked` node, whichever back end found the value."""
    problem = attributes["problem"].replace("{value}", str(value))
    error: errors.SameDiffError = getattr(errors, attributes["error"])(
        problem.replace("{limit}", str(attributes["limit"]))
    )
    return error


@checked.computes
def _checked(xp: Any, x: Array, ok: Array, **attributes: Any) -> Any:
    x, ok = xp.broadcast_arrays(x, ok)
    if not ok.all():
        raise failure(x[~ok][0].item(), attributes)
    return x.copy()


@checked.do_diff
def _checked_diff(grad: SDVariable) -> Gradients:
    return grad, None


def in_range(indices: SDVariable, lowest: Size, length: Size, problem: str) -> SDVariable:
    """The indices as int64, checked to lie from `lowest` up to `length`."""
    wide = cast(indices, INT64)
    # The largest unsigned integers wrap around to negative ones.
    ok = (wide >= (0 if indices.dtype.kind == "u" else lowest)) & (wide < length)
    return checked(wide, ok, errors.OutOfRangeError.__name__, problem, length)


def finite(x: SDVariable, problem: str) -> SDVariable:
    """`x`, checked to hold neither NaN nor an infinity."""
    return checked(x, abs(x) < math.inf, errors.NotFiniteError.__name__, problem)
