"""Checks of an op's arguments that need no shapes."""

import math
from collections.abc import Sequence
from typing import Any

from samediff.errors import ArgumentError
from samediff.graph.types import as_integer
from samediff.graph.variable import SDVariable


def require_number(
    what: str,
    value: object,
    *,
    above: float | None = None,
    least: float | None = None,
    most: float | None = None,
) -> None:
    """The value must be a finite number within the bounds that are given."""
    if (
        not isinstance(value, int | float)
        or not math.isfinite(value)
        or (above is not None and value <= above)
        or (least is not None and value < least)
        or (most is not None and value > most)
    ):
        bounds = {"above": above, "from": least, "up to": most}
        span = "".join(f" {words} {bound}" for words, bound in bounds.items() if bound is not None)
        raise ArgumentError(f"expected {what} as a finite number{span}, got {value!r}")


def at_least(least: int, value: Any, what: str) -> int:
    number = as_integer(value, what)
    if number < least:
        raise ArgumentError(f"expected {least} or more for {what}, got {value}")
    return number


def require_among(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ArgumentError(f"expected {what} among {choices}, got {value!r}")


def not_empty(xs: Sequence[SDVariable]) -> Sequence[SDVariable]:
    if not xs:
        raise ArgumentError("expected at least one tensor, got an empty list")
    return xs
