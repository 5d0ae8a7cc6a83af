"""The base of `sd`, `sd.nn` and the other holders of ops."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, ClassVar

from samediff.errors import UsageError, nearest, offer
from samediff.graph.graph import Graph, host_graph


class Namespace:
    """Ops that are bound to one graph. Without one, they serve in the definitions of ops."""

    _written_as: ClassVar[str]

    def __init_subclass__(cls, written_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if written_as:
            cls._written_as = written_as

    def __init__(self, graph: Graph | None = None) -> None:
        self._own_graph = graph

    @property
    def _op_graph(self) -> Graph:
        graph = host_graph() or self._own_graph
        if graph is None:
            raise UsageError(
                "expected a graph's namespace, such as sd.math, outside an op's definition"
            )
        return graph

    if not TYPE_CHECKING:  # A type checker would take any name to exist.

        def __getattr__(self, name):
            if name.startswith("_") or hasattr(type(self), name):
                return object.__getattribute__(self, name)  # Repeats a property's own error.
            # Without a name, Python adds no guess of its own.
            raise AttributeError(_absence(self, name), name=None)


def _absence(namespace: Namespace, name: str) -> str:
    """A message that offers near names from all namespaces, as an op is often in another."""
    places: dict[str, set[str]] = defaultdict(set)
    holders: list[Namespace | type[Namespace]] = [namespace, *Namespace.__subclasses__()]
    for holder in holders:
        for member in dir(holder):
            if not member.startswith("_"):
                places[member].add(f"{holder._written_as}.{member}")
    near = [place for member in nearest(name, places) for place in sorted(places[member])]
    return f"{namespace._written_as} has no {name!r}{offer(near)}"
