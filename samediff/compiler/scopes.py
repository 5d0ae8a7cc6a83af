"""The nesting of bodies in a plan."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

import attrs

from samediff.graph.subgraph import Subgraph


class NotStatic(Exception):  # noqa: N818 - a signal to the planner, never shown
    """A body holds a size that depends on the data, so it needs plans of its own."""


@attrs.frozen(eq=False)
class PlannedBody(Subgraph):
    """A body of primitives that shares the sizes of the plan around it.

    The outer variables that it uses stand for themselves, as its last parameters.
    """


@attrs.define(eq=False)
class Scope:
    """The top of a plan, or one body in it, with what has been computed there."""

    parent: Scope | None = None
    is_branch: bool = False
    computed: dict[Hashable, Any] = attrs.Factory(dict)

    def outwards(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def find(self, key: Hashable) -> Any:
        for scope in self.outwards():
            if (found := scope.computed.get(key)) is not None:
                return found
        return None
