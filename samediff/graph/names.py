"""The names of a graph's variables."""

from __future__ import annotations

import contextlib
import fnmatch
from collections.abc import Iterator

from samediff.errors import ArgumentError, GraphError, VariableNotFoundError, suggest
from samediff.graph.variable import SDVariable


def _require_name(name: object) -> None:
    if not isinstance(name, str) or not name:
        raise ArgumentError(f"expected a name that is a non-empty string, got {name!r}")


class Names:
    """Keeps names unique, and prefixes new ones with the open scopes."""

    def __init__(self) -> None:
        self._variables: dict[str, SDVariable] = {}
        self._next_suffix: dict[str, int] = {}
        self._prefix = ""

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __getitem__(self, name: str) -> SDVariable:
        if (found := self.get(name)) is None:
            raise VariableNotFoundError(
                f"no variable is named {name!r}{suggest(str(name), self._variables)}"
            )
        return found

    def get(self, name: object) -> SDVariable | None:
        """As an op's further results are "name:1" and so on, its first is also "name:0"."""
        if not isinstance(name, str):
            return None
        return self._variables.get(name if name in self._variables else name.removesuffix(":0"))

    def matching(self, pattern: str) -> set[SDVariable]:
        return {v for name, v in self._variables.items() if fnmatch.fnmatchcase(name, pattern)}

    @contextlib.contextmanager
    def scope(self, name: str) -> Iterator[None]:
        _require_name(name)
        outer, self._prefix = self._prefix, f"{self._prefix}{name.rstrip('/')}/"
        try:
            yield
        finally:
            self._prefix = outer

    def scoped(self, name: str) -> str:
        _require_name(name)
        return self._prefix + name

    def add(self, variable: SDVariable) -> None:
        """Name the variable after its label, with a suffix if that is taken."""
        stem = name = self._prefix + variable.label
        suffix = self._next_suffix.get(stem, 1)
        while name in self._variables:
            name, suffix = f"{stem}_{suffix}", suffix + 1
        self._next_suffix[stem] = suffix
        variable.label = name
        self._variables[name] = variable

    def vacate(self, name: str) -> None:
        """Give the holder of the name, if there is one, a suffix."""
        if (holder := self._variables.get(name)) is not None:
            outer, self._prefix = self._prefix, ""
            self.add(holder)
            self._prefix = outer
            del self._variables[name]

    def require_free(self, name: str) -> None:
        if (first := self._variables.get(name)) is not None:
            raise GraphError(f"the name {name!r} is taken by {first!r}, declared at {first.origin}")

    def rename(self, variable: SDVariable, name: str) -> None:
        _require_name(name)
        if name != variable.name:
            self.require_free(name)
        self.remove(variable)
        variable.label = name
        self._variables[name] = variable

    def remove(self, variable: SDVariable) -> None:
        del self._variables[variable.name]
        stem, _, suffix = variable.name.rpartition("_")
        if suffix.isdecimal() and self._next_suffix.get(stem) == int(suffix) + 1:
            self._next_suffix[stem] -= 1
