"""What the command writes to standard output."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from samediff.errors import printable


def print_table(
    rows: Iterable[Sequence[str]], *, indent: int = 0, right: Collection[int] = ()
) -> None:
    """`right` are the columns that line up on their right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[i]) if i in right else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        )
        print(" " * indent + "  ".join(padded).rstrip())


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def type_text(dtype: object, shape: Sequence[int | str | None] | None) -> str:
    """With "?" for an open size that has no name, and "..." for an unknown rank."""
    sizes = ["..."] if shape is None else ["?" if size is None else str(size) for size in shape]
    return f"{dtype}[{', '.join(sizes)}]"
