"""How far a graph's bodies may nest and repeat. Saving checks this too, so that each file loads."""

from __future__ import annotations

from collections.abc import Iterator

from samediff.errors import ModelFormatError
from samediff.storage.values import Json

MOST_NESTED_BODIES = 48
MOST_REPEATED_STEPS = 2_000_000


def require_limits(graph: Json) -> None:
    """A plan holds a body once for each use, so bodies that use each other multiply."""
    sizes: list[int] = []
    depths: list[int] = []
    lists = [*(body["steps"] for body in graph["bodies"]), graph["steps"]]
    most = MOST_REPEATED_STEPS + sum(map(len, lists))
    for steps in lists:
        used = [*_bodies_in([v for step in steps for v in step.get("attributes", {}).values()])]
        sizes.append(len(steps) + sum(sizes[number] for number in used))
        depths.append(max((depths[number] + 1 for number in used), default=0))
        if depths[-1] > MOST_NESTED_BODIES:
            raise ModelFormatError(f"its bodies are nested more than {MOST_NESTED_BODIES} deep")
        if sizes[-1] > most:
            raise ModelFormatError(
                f"its functions and bodies expand to more than {MOST_REPEATED_STEPS:,} nodes"
            )


def _bodies_in(value: Json) -> Iterator[int]:
    pending = [value]
    while pending:
        match pending.pop():
            case {"body": int(number)}:
                yield number
            case dict(fields):
                pending += fields.values()
            case list(items):
                pending += items
