"""Lowering a computation for one kind of inputs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from samediff.compiler.liveness import drop_unused
from samediff.compiler.lowering import Abilities, LoweredGraph
from samediff.compiler.verification import Requirement, require_alike
from samediff.errors import ShapeError
from samediff.graph import sizes
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import INTEGERS, Array, DType
from samediff.graph.facts import Definition, Facts, Guard
from samediff.graph.sizes import Shape, Size, Symbol
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, replay
from samediff.ops.control.loops import while_op


@attrs.frozen(eq=False)
class Computation:
    """What to compute from which variables.

    Attributes:
        updates: For some inputs, the value that overwrites their array.
        read: Inputs whose elements a plan depends on. Integers serve as sizes.
        plans_bodies: Whether loops and branches may become part of its plan.
        to_host: The outputs are wanted on the host, so a device may deliver them there.
    """

    inputs: Sequence[SDVariable]
    outputs: Sequence[SDVariable]
    updates: Mapping[SDVariable, SDVariable] = attrs.Factory(dict)
    read: frozenset[SDVariable] = frozenset()
    plans_bodies: bool = True
    to_host: bool = False

    @property
    def results(self) -> list[SDVariable]:
        return [*self.outputs, *self.updates.values()]

    def numbers(self, arrays: Sequence[Array]) -> tuple[tuple[int, ...], ...]:
        """All that a plan may depend on: the shapes, then the elements of what is read."""
        numbers = [array.shape for array in arrays]
        numbers += [_elements(arrays[i]) for i in self._positions_read]
        return tuple(numbers)

    @functools.cached_property
    def _positions_read(self) -> list[int]:
        return [i for i, variable in enumerate(self.inputs) if variable in self.read]


@attrs.frozen(eq=False)
class Specialization:
    """A computation as primitives, valid for the inputs that `match` accepts.

    Attributes:
        from_sizes: Variables that can be computed as soon as the sizes are known.
        rest: If sizes depend on the data, what remains to be done with the outputs of `lowered`.
    """

    lowered: Computation
    from_sizes: frozenset[SDVariable]
    rest: Computation | None
    has_planned_bodies: bool
    _patterns: Sequence[Sequence[Size]]
    _definitions: Mapping[Symbol, Definition]
    _guards: Sequence[Guard | Requirement]

    def match(self, numbers: Sequence[Sequence[int]]) -> dict[Symbol, int] | None:
        """The values of the open sizes, if this specialization applies."""
        values = _Values(self._definitions)
        for pattern, actual in zip(self._patterns, numbers, strict=True):
            if len(pattern) != len(actual):
                return None
            for size, number in zip(pattern, actual, strict=True):
                for symbol in sizes.symbols(size):
                    values.setdefault(symbol, abs(number))
                if sizes.evaluate(size, values) != number:
                    return None
        if not all(guard.holds(values) for guard in self._guards):
            return None
        return {symbol: values[symbol] for symbol in (*values, *self._definitions)}


class _Values(dict[Symbol, int]):
    """A defined size is computed on first use, as it may rely on the guards before it."""

    def __init__(self, definitions: Mapping[Symbol, Definition]) -> None:
        super().__init__()
        self._pending = iter(definitions.items())

    def __missing__(self, symbol: Symbol) -> int:
        while symbol not in self:  # In order, so that a long chain of them does not recurse.
            defined, definition = next(self._pending)
            self[defined] = definition(self)
        return self[symbol]


def specialize(
    computation: Computation,
    arrays: Sequence[Array],
    default_float: DType,
    *,
    training: bool,
    backend: Abilities,
) -> Specialization:
    graph = LoweredGraph(
        default_float, training=training, plans_bodies=computation.plans_bodies, backend=backend
    )
    named: dict[Symbol, tuple[Size, SDVariable]] = {}
    given: dict[SDVariable, SDVariable] = {}
    shapes: list[Shape] = []
    elements: list[Shape] = []
    for variable, array in zip(computation.inputs, arrays, strict=True):
        shapes.append(_fed_shape(graph.facts, variable, array.shape, named))
        type = attrs.evolve(variable.type.portable, shape=shapes[-1])
        given[variable] = parameter = graph.parameter(type)
        if variable not in computation.read:
            continue
        for size, number in zip(shapes[-1], array.shape, strict=True):
            graph.facts.equal(size, number)
        if variable.dtype in INTEGERS:
            elements.append(tuple(_signed(graph.facts, n) for n in _elements(array)))
            known = np.array(elements[-1], dtype=object).reshape(array.shape)
            parameter.type = TensorType(variable.dtype, array.shape, known)
        else:
            elements.append(_elements(array))
            graph.pinned[parameter] = np.array(on_host(array))

    results = replay(graph, computation.results, given)
    outputs, new_values = results[: len(computation.outputs)], results[len(computation.outputs) :]
    updates = dict(zip((given[v] for v in computation.updates), new_values, strict=True))
    for old, new in updates.items():
        if new not in graph.waiting:
            require_alike(graph.facts, old, new)
    graph.respell_sizes()
    whole = Computation(list(given.values()), outputs, updates, to_host=computation.to_host)
    lowered, rest = _split(graph, whole)
    drop_unused(lowered.results)
    facts, from_sizes = graph.facts, frozenset(graph.from_sizes)
    return Specialization(
        lowered,
        from_sizes,
        rest,
        graph.has_planned_bodies,
        shapes + elements,
        facts.definitions,
        [*facts.guards, *graph.requirements],
    )


def feed_context(variable: SDVariable) -> str:
    """How an error names the value that was fed for the variable."""
    return f"the feed for {variable.name!r} (declared at {variable.origin})"


def _elements(array: Array) -> tuple[int, ...]:
    """Floats go by their bytes, so that NaN equals itself."""
    return tuple(array.ravel().tolist() if array.dtype in INTEGERS else on_host(array).tobytes())


def _signed(facts: Facts, number: int) -> Size:
    size = facts.open_size(abs(number))
    return -size if number < 0 else size


def _fed_shape(
    facts: Facts,
    variable: SDVariable,
    actual: tuple[int, ...],
    named: dict[Symbol, tuple[Size, SDVariable]],
) -> tuple[Size, ...]:
    """The actual shape, with an open size wherever the declared one leaves it open."""
    declared = variable.type.shape
    if declared is None:
        return tuple(map(facts.open_size, actual))
    feed = feed_context(variable)
    pairs = list(zip(declared, actual, strict=False))
    if len(declared) != len(actual) or any(isinstance(d, int) and d != n for d, n in pairs):
        raise ShapeError(f"expected shape {variable.shape}, got {actual}").within(feed)
    shape: list[Size] = []
    for size, number in pairs:
        symbol = sizes.as_symbol(size)
        if symbol is None or symbol.name is None:
            shape.append(size if isinstance(size, int) else facts.open_size(number))
            continue
        if symbol not in named:
            named[symbol] = facts.open_size(number), variable
        shared, first = named[symbol]
        if facts.current(shared) != number:
            raise ShapeError(
                f"expected the size {symbol.name!r} to be {facts.current(shared)}, "
                f"as in {first.name!r}, got shape {actual}"
            ).within(feed)
        shape.append(shared)
    return tuple(shape)


def _counts_passes(variable: SDVariable) -> bool:
    counts = variable.node.outputs[1:2] if variable.node and variable.op is while_op else ()
    return variable in set(counts) and variable.type.shape == ()


def _split(graph: LoweredGraph, whole: Computation) -> tuple[Computation, Computation | None]:
    """The part that was lowered, and the part that waits for its results."""

    def is_lowered(variable: SDVariable) -> bool:
        return variable.node not in graph.deferred

    if all(map(is_lowered, whole.outputs)) and graph.waiting.isdisjoint(whole.updates.values()):
        return whole, None
    used = [v for v in ancestors(whole.results, stop=is_lowered) if is_lowered(v)]
    computed = [v for v in used if v.stored is None or v in graph.needed_values]
    crossing = list(dict.fromkeys([*computed, *whole.updates]))
    # Sizes that cross as tensors stay readable, so that no further plan is needed to read them.
    # So do floats that were read before, or an op that needs two would ask for them in turn.
    known = {*graph.needed_values, *graph.pinned}
    # The gradients of all while loops get their counts at once, rather than by a plan for each.
    known.update(v for v in crossing if _counts_passes(v))
    read = frozenset(v for v in crossing if v in known or v.type.known is not None)
    return Computation(whole.inputs, crossing), Computation(
        crossing, whole.outputs, whole.updates, read, to_host=whole.to_host
    )
