"""The values of options, from the text that users type."""

from __future__ import annotations

import math
import re
from argparse import ArgumentTypeError

Shape = tuple[int | str | None, ...]


def count(text: str, least: int = 1) -> int:
    if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text) or int(text) < least:
        raise ArgumentTypeError(f"expected a whole number from {least}, got {text!r}")
    return int(text)


def seconds(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ArgumentTypeError(f"expected a number of seconds, got {text!r}")
    return number


def named_size(text: str) -> tuple[str, int]:
    name, size = _assignment(text, "batch=8")
    return name, count(size, least=0)


def named_shape(text: str) -> tuple[str, Shape]:
    """Sizes as `inspect`, Python or TensorFlow show them, or joined by "x"."""
    name, shape = _assignment(text, "images=batch,3,224,224")
    shape = shape.strip().lstrip("([").rstrip(",)]").strip()
    items = shape.split("x" if re.fullmatch(r"[-?\dx ]*x[-?\dx ]+", shape) else ",")
    return name, tuple(_size(item.strip(" '\"")) for item in items) if shape else ()


def _size(text: str) -> int | str | None:
    if text in ("?", "-1", "None"):
        return None
    return text if text.isidentifier() else count(text, least=0)


def _assignment(text: str, example: str) -> tuple[str, str]:
    """A name may hold "=" too."""
    name, _, value = text.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"expected a name and a value, as in {example}, got {text!r}")
    return name, value
