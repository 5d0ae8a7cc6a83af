"""Fields for the records that configure training. Each checks its value and says what it wants."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import attrs

from samediff.errors import ArgumentError


def as_number(what: str, value: Any, below: float = math.inf, least: float = 0) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) < below:
        raise ArgumentError(f"expected {what} from {least} to below {below}, got {value!r}")
    return float(value)


def as_count(what: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ArgumentError(f"expected {what} as a whole number from {least}, got {value!r}")
    return int(value)


def checked_by(check: Callable[[str, Any], Any], **options: Any) -> Any:
    """A field whose value is what `check` makes of its name and of what was given."""

    def convert(value: Any, record: Any, field: Any) -> Any:
        if value is None and field.default is None:
            return None
        try:
            return check(field.name, value)
        except ArgumentError as error:
            raise error.within(type(record).__name__) from None

    converter = attrs.Converter(convert, takes_self=True, takes_field=True)
    return attrs.field(converter=converter, **options)


def number(default: Any = attrs.NOTHING, below: float = math.inf, least: float = 0) -> Any:
    return checked_by(lambda what, value: as_number(what, value, below, least), default=default)


def count(default: Any = attrs.NOTHING, least: int = 1) -> Any:
    return checked_by(lambda what, value: as_count(what, value, least), default=default)
