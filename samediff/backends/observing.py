"""Watching the parts of a call as they run, for profiles and for debugging."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from contextvars import ContextVar

from samediff.graph.dtypes import Array
from samediff.graph.node import Node


class Observer:
    def span(
        self, name: str, details: Mapping[str, object]
    ) -> contextlib.AbstractContextManager[None]:
        """Encloses the making of a plan, a primitive, or a stage of generated code."""
        return contextlib.nullcontext()

    def computed(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Called after each primitive that runs outside generated code."""


_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
current_observer = _observer.get


@contextlib.contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def span(name: str, **details: object) -> contextlib.AbstractContextManager[None]:
    return (current_observer() or Observer()).span(name, details)
