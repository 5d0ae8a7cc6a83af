"""A computation on a user's graph, from feeds as users give them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samediff.backends import lists
from samediff.backends.backend import NUMPY, Backend, Context, Run
from samediff.backends.caching import remember
from samediff.backends.interpreter import MOST_BINDINGS, Function
from samediff.backends.outline import Outline
from samediff.compiler.specialization import Computation, feed_context
from samediff.errors import FeedError, OutOfMemoryError, SameDiffError
from samediff.graph import arrays
from samediff.graph.dtypes import Array
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors

_NO_DTYPE = np.dtype("V0")  # No feed has it, so that each is converted.


class Program:
    """Takes one value for each of `fed`, and reads all else from the graph's variables.

    It is valid for the revision of the graph at which it was made. With `to_host` it gives
    NumPy arrays, wherever the feeds are.
    """

    def __init__(
        self,
        graph: NamedGraph,
        backend: Backend,
        fed: Sequence[SDVariable],
        outputs: Sequence[SDVariable],
        updates: Mapping[SDVariable, SDVariable] | None = None,
        *,
        training: bool,
        to_host: bool = False,
    ) -> None:
        updates = updates or {}
        is_fed = set(fed)
        if len(is_fed) < len(fed):
            twice = next(v for i, v in enumerate(fed) if v in set(fed[:i]))
            raise FeedError(f"{twice.name!r} is fed twice")
        graph.require_changeable(fed)
        used = dict.fromkeys(
            [*ancestors([*outputs, *updates.values()], is_fed.__contains__), *updates]
        )
        unfed = [v for v in used if v not in is_fed]
        placeholders = [v for v in unfed if v.variable_type is VariableType.PLACEHOLDER]
        if missing := [v for v in placeholders if not v.type.is_optional]:
            shown = ", ".join(f"{v.name!r} (declared at {v.origin})" for v in missing)
            raise FeedError(
                f"expected a feed for the placeholder{'s' * (len(missing) > 1)} {shown}"
            )
        state = {v: v.stored for v in unfed if v.stored is not None and not graph.is_fixed(v)}
        state |= {v: lists.from_user(None, v.type, backend.place) for v in placeholders}

        self.revision = graph.revision
        self._feeds = [
            (i, v, _NO_DTYPE if v.type.element else v.dtype) for i, v in enumerate(fed) if v in used
        ]
        self._gives_lists = any(variable.type.element for variable in outputs)
        self._state = tuple(state.values())
        inputs = [*(v for _, v, _ in self._feeds), *state]
        self._computation = Computation(inputs, outputs, updates, to_host=to_host)
        self._backend, self._context = backend, Context(backend, graph.default_float, training)
        self._prepare()

    def _prepare(self) -> None:
        self._function = Function(self._computation, self._context)
        self._by_shapes: dict[tuple[tuple[int, ...], ...], Run] = {}

    def __call__(self, values: Sequence[Any]) -> Sequence[Array]:
        try:
            feeds, shapes = [], []
            for position, variable, dtype in self._feeds:
                value = values[position]
                if (
                    type(value) is not np.ndarray
                    or value.dtype is not dtype
                    or not value.flags.c_contiguous
                ):
                    value = self._converted(variable, value)
                feeds.append(value)
                shapes.append(value.shape)
            inputs, key = (*feeds, *self._state), tuple(shapes)
            run = self._by_shapes.get(key)
            if run is None:
                run = self._run_for(self._function, inputs)
                remember(self._by_shapes, key, run, MOST_BINDINGS)
            return run(inputs)
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError.because(error) from error

    def outline(self, values: Sequence[Any]) -> tuple[Outline, dict[SDVariable, Array]]:
        """The plan that a call would run, and the feeds that it would use."""
        feeds = {v: self._converted(v, values[position]) for position, v, _ in self._feeds}
        return self._function.outline((*feeds.values(), *self._state)), feeds

    def _run_for(self, function: Function, inputs: tuple[Array, ...]) -> Run:
        run = function.for_inputs_like(inputs)
        if not self._gives_lists:
            return run
        types = [variable.type for variable in self._computation.outputs]
        return lambda arrays: [*map(lists.to_user, run(arrays), types)]

    def _converted(self, variable: SDVariable, value: Any) -> Array:
        return converted(variable, value, self._backend)


def converted(variable: SDVariable, value: Any, backend: Backend = NUMPY) -> Array:
    """A tensor stays on the host, and the items of a list go to the back end."""
    try:
        if variable.type.element:
            return lists.from_user(value, variable.type, backend.place)
        return arrays.convert(value, variable.dtype)
    except SameDiffError as error:
        raise error.within(feed_context(variable)) from None
