"""Runs one graph: its programs, and access to its variables' values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from samediff.backends.backend import Backend
from samediff.backends.caching import remember
from samediff.backends.collecting import collect_if_grown
from samediff.backends.program import Program
from samediff.backends.seeding import Keys, SeededProgram
from samediff.errors import UsageError
from samediff.graph.collector import postponing_full_collections
from samediff.graph.dtypes import Array
from samediff.graph.named import NamedGraph
from samediff.graph.variable import Feeds, SDVariable
from samediff.graph.walk import ancestors

AnyProgram: TypeAlias = Program | SeededProgram

_MOST_PROGRAMS = 64


class _OfOneRevision(Protocol):
    revision: int


P = TypeVar("P", bound=_OfOneRevision)


def split_feeds(feeds: Feeds | None) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The variables or names that are fed, and their values."""
    if feeds is None:
        return (), ()
    try:
        return tuple(feeds.keys()), tuple(feeds.values())
    except AttributeError:
        raise UsageError(
            f"expected feeds as a dict by name, got a {type(feeds).__name__}"
        ) from None


class Runner:
    """The graph's `Runtime`."""

    def __init__(self, graph: NamedGraph, backend: Backend, seed: int | None = None) -> None:
        collect_if_grown()
        self.graph = graph
        self.backend = backend
        self.keys = Keys(seed)
        self.lock = backend.new_lock()
        self._programs: dict[Hashable, Any] = {}
        self._revision = graph.revision

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.graph, "runtime")

    def cached(self, key: Hashable, build: Callable[..., P], *arguments: Any) -> P:
        """What `build` gave for the key, since the graph last changed."""
        if self._revision != self.graph.revision:
            self._programs, self._revision = {}, self.graph.revision
        found: P | None = self._programs.get(key)
        if found is None:
            with postponing_full_collections():
                found = build(*arguments)
            if found.revision != self._revision:  # Building it changed the graph.
                self._programs, self._revision = {}, found.revision
            remember(self._programs, key, found, _MOST_PROGRAMS)
        return found

    def program(
        self,
        fed: Sequence[Any],
        outputs: Sequence[SDVariable],
        updates: Mapping[SDVariable, SDVariable] | None = None,
        *,
        training: bool,
        to_host: bool = False,
    ) -> AnyProgram:
        variables, make = self.graph.resolve_all(fed), self.backend.program_type or Program
        key, is_fed = self.graph.draws.key, set(variables).__contains__
        needs_key = (
            self.graph.draws.count > 0
            and not is_fed(key)
            and key in set(ancestors([*outputs, *(updates or {}).values()], is_fed))
        )
        program = make(
            self.graph,
            self.backend,
            [*variables, key] if needs_key else variables,
            outputs,
            updates,
            training=training,
            to_host=to_host,
        )
        return SeededProgram(program, self.keys, is_step=bool(updates)) if needs_key else program

    def run(
        self, feeds: Feeds | None, outputs: Sequence[SDVariable], *, training: bool
    ) -> Sequence[Array]:
        fed, values = split_feeds(feeds)
        program = self.cached(
            (fed, training, *outputs), lambda: self.program(fed, outputs, training=training)
        )
        return self.lock.reading(program, values)

    def function(
        self, fed: Sequence[SDVariable], outputs: Sequence[SDVariable], *, training: bool
    ) -> Callable[..., tuple[Array, ...]]:
        # Unlike a closure, a method can be pickled and copied. It is quicker than `__call__`.
        return _Compiled(self, fed, outputs, training).call

    def evaluate(self, variable: SDVariable, feeds: Feeds | None, *, training: bool) -> Array:
        return self.run(feeds, [variable], training=training)[0]

    def store(self, array: Array) -> Array:
        return self.backend.store(array)

    def read(self, stored: Array) -> Array:
        return self.lock.reading(self.backend.fetch, stored)

    def write(self, stored: Array, array: Array) -> None:
        self.lock.writing(lambda new: self.backend.overwrite(stored, new), array)


class _Compiled:
    def __init__(
        self,
        runner: Runner,
        fed: Sequence[SDVariable],
        outputs: Sequence[SDVariable],
        training: bool,
    ) -> None:
        self._runner, self._fed, self._outputs, self._training = runner, fed, outputs, training
        self._graph, self._reading = runner.graph, runner.lock.reading
        self._program = self._new_program()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Compiled, (self._runner, self._fed, self._outputs, self._training)

    def _new_program(self) -> AnyProgram:
        return self._runner.program(self._fed, self._outputs, training=self._training)

    def call(self, *values: Any) -> tuple[Array, ...]:
        if len(values) != len(self._fed):
            names = [variable.name for variable in self._fed]
            raise UsageError(f"expected {len(names)} arrays, for {names}, got {len(values)}")
        if self._program.revision != self._graph.revision:
            self._program = self._new_program()
        return tuple(self._reading(self._program, values))
