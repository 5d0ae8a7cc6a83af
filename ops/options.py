"""Checks of the values that configure an op."""

import math

from samediff.errors import ArgumentError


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


def require_among(what: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ArgumentError(f"expected {what} among {choices}, got {value!r}")
