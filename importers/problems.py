"""Collecting all that a model needs and is not supported, for one error."""

from __future__ import annotations

from samediff.errors import UnsupportedOpError, printable


class Problems:
    def __init__(self, format_name: str) -> None:
        self._format_name = format_name
        self._places: dict[str, dict[str, None]] = {}

    def note(self, problem: str, name: str, kind: str = "node") -> None:
        self._places.setdefault(problem, {})[f"{kind} {name!r}"] = None

    @property
    def places(self) -> dict[str, list[str]]:
        """For each problem, the nodes, inputs and tensors that have it."""
        return {problem: list(places) for problem, places in self._places.items()}

    def require_none(self) -> None:
        if self._places:
            lines = (
                f"\n  {printable(problem)}: {first}" + f" and {len(others)} more" * bool(others)
                for problem, (first, *others) in self._places.items()
            )
            raise UnsupportedOpError(
                f"the {self._format_name} model needs what is not supported; register a rule, "
                f"or cut the model with inputs= and outputs={''.join(lines)}"
            )
