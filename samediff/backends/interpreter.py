"""Runs a computation: finds or makes the plan for the inputs, and goes through its steps."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

from samediff.backends.backend import NUMPY, Context, Run, Step
from samediff.backends.caching import remember
from samediff.backends.conformity import taking_dtypes_of
from samediff.backends.observing import span
from samediff.backends.outline import Outline, Part, joined
from samediff.backends.primitive_step import PrimitiveStep
from samediff.compiler.partition import partition
from samediff.compiler.scopes import PlannedBody
from samediff.compiler.specialization import Computation, Specialization, specialize
from samediff.errors import OutOfMemoryError
from samediff.graph.collector import postponing_full_collections
from samediff.graph.dtypes import Array
from samediff.graph.node import Node
from samediff.graph.sizes import SizeValues
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for
from samediff.interrupts import interruptible

_MOST_PLANS = 32
MOST_BINDINGS = 128


class Function:
    """A computation that runs on inputs of any shapes."""

    def __init__(self, computation: Computation, context: Context) -> None:
        self._computation = computation
        self._context = context
        self._plans: dict[_Plan, None] = {}
        self._bindings: dict[Hashable, tuple[Run, _Plan]] = {}
        self._planning = threading.Lock()

    def __call__(self, arrays: tuple[Array, ...]) -> Sequence[Array]:
        function: Function | None = self
        while function is not None:
            run, plan = function._bound_to(arrays)
            try:
                arrays = tuple(run(arrays))
            except MemoryError:
                if not plan.specialization.has_planned_bodies:
                    raise
                function = function._cautious
            else:
                function = plan.rest
        return arrays

    @functools.cached_property
    def _cautious(self) -> Function:
        """A plan provides for all its bodies at once, though a huge one may never have to run."""
        return Function(attrs.evolve(self._computation, plans_bodies=False), self._context)

    def for_inputs_like(self, arrays: tuple[Array, ...]) -> Run:
        """What serves all inputs of these shapes, without a look-up where one plan does it all."""
        run, plan = self._bound_to(arrays)
        return self if plan.rest or plan.specialization.has_planned_bodies else run

    def outline(self, arrays: tuple[Array, ...]) -> Outline:
        plan = self._bound_to(arrays)[1]
        values, rest = (
            plan.specialization.match(self._computation.numbers(arrays)),
            plan.specialization.rest,
        )
        assert values is not None
        found = plan.schedule.outline(values)
        if rest is None:
            return found
        waiting = nodes_for(rest.results, set(rest.inputs).__contains__)
        return found._replace(parts=[*found.parts, Part("deferred", "planned later", waiting)])

    @interruptible
    def _bound_to(self, arrays: tuple[Array, ...]) -> tuple[Run, _Plan]:
        numbers = self._computation.numbers(arrays)
        if binding := self._bindings.get(numbers):
            return binding
        with self._planning, postponing_full_collections():
            for plan in self._plans:
                if (values := plan.specialization.match(numbers)) is not None:
                    break
            else:
                with span("planning and compiling"):
                    plan = _Plan(self._computation, arrays, self._context)
                values = plan.specialization.match(numbers)
                assert values is not None
                remember(self._plans, plan, None, _MOST_PLANS)
            try:
                binding = plan.schedule.bind(values), plan
            except OverflowError:
                binding = _too_large, plan
            remember(self._bindings, numbers, binding, MOST_BINDINGS)
            return binding


def _too_large(_: object) -> NoReturn:
    """It fails only when run, so that a cautious plan can take over."""
    raise OutOfMemoryError("a tensor is too large for any memory: its size overflows 64 bits")


class _Plan:
    def __init__(self, computation: Computation, arrays: Sequence[Array], context: Context) -> None:
        found = specialize(
            computation,
            arrays,
            context.default_float,
            training=context.training,
            backend=context.backend,
        )
        self.specialization: Specialization = found
        self.rest = Function(found.rest, context) if found.rest else None
        # What the rest overwrites must reach it as the very arrays that came in.
        self.schedule = Schedule(found.lowered, context, found.from_sizes, lends=bool(found.rest))


class Schedule:
    """The steps that compute primitives from their inputs.

    No output shares memory with another or with an input, unless it is an input and `lends` holds.
    """

    def __init__(
        self,
        computation: Computation,
        context: Context,
        from_sizes: frozenset[SDVariable] = frozenset(),
        *,
        lends: bool = False,
    ) -> None:
        self._place, self._shares_arena = context.backend.place, context.backend.shares_arena
        self._inputs, self._outputs = computation.inputs, computation.outputs
        given = set(computation.inputs)
        used = ancestors(computation.results, lambda v: v in given or v in from_sizes)
        self._fixed = [
            v for v in used if v not in given and (v in from_sizes or v.stored is not None)
        ]
        on_host = attrs.evolve(context, backend=NUMPY)
        self._prelude = [(n, _step_for(n, on_host)) for n in nodes_for(self._fixed)]

        inputs = [*computation.inputs, *(v for v in self._fixed if v.stored is None)]
        outputs = [v for v in computation.outputs if not (lends and v in given)]
        work = Computation(inputs, outputs, computation.updates)
        parts = partition(work, context.backend.can_compile)
        if len(parts) == 1 and isinstance(parts[0], Computation):
            parts = [attrs.evolve(parts[0], to_host=computation.to_host)]
        self._steps: list[tuple[Node | Computation, Step]] = [
            (p, _step_for(p, context) if isinstance(p, Node) else context.backend.compile(p))
            for p in parts
        ]
        is_compiled = any(isinstance(part, Computation) for part, _ in self._steps)
        self._updates = {} if is_compiled else computation.updates
        self._copied = {
            i for i in self._shared_outputs() if not (lends and self._outputs[i] in given)
        }

    def _shared_outputs(self) -> set[int]:
        new = {
            v
            for p, _ in self._steps
            if not (isinstance(p, Node) and p.op.is_view)
            for v in p.outputs
        }
        first = {variable: i for i, variable in reversed(list(enumerate(self._outputs)))}
        return {i for i, v in enumerate(self._outputs) if v not in new or first[v] != i}

    def bind(self, values: SizeValues) -> Run:
        fixed = self._fixed_values(values)
        runs = [step.bind(values) for _, step in self._steps]
        if not runs and not self._copied and not self._updates:
            return _direct(lambda arrays: arrays, self._outputs, self._inputs, fixed)
        only = self._steps[0][0] if len(runs) == 1 and not self._copied else None
        if isinstance(only, Computation) and [*map(id, only.outputs)] == [*map(id, self._outputs)]:
            return _direct(runs[0], only.inputs, self._inputs, fixed)
        steps = [(run, *wiring) for run, wiring in zip(runs, self._wiring, strict=True)]
        start = [fixed.get(variable) for variable in self._slots][len(self._inputs) :]
        return functools.partial(self._run, steps, start)

    def outline(self, values: SizeValues) -> Outline:
        steps = {part: step.outline(values) for part, step in self._steps}
        work = Computation(self._inputs, self._outputs, self._updates)
        return joined(steps, work, values, shares_arena=self._shares_arena)

    def _fixed_values(self, values: SizeValues) -> dict[SDVariable, Array]:
        fixed = {v: v.stored for v in ancestors(self._fixed) if v.stored is not None}
        with np.errstate(all="ignore"):
            for node, step in self._prelude:
                (fixed[node.output],) = step.bind(values)(tuple(fixed[v] for v in node.inputs))
        computed = (v for v in self._fixed if v.stored is None)
        return self._constants | {v: self._place(fixed[v], "C") for v in computed}

    @functools.cached_property
    def _constants(self) -> dict[SDVariable, Array]:
        return {v: self._place(v.stored) for v in self._fixed if v.stored is not None}

    @functools.cached_property
    def _slots(self) -> dict[SDVariable, int]:
        """A run keeps its values in a list, which starts with the inputs."""
        made = (variable for part, _ in self._steps for variable in part.outputs)
        variables = dict.fromkeys([*self._inputs, *self._fixed, *made])
        return {variable: slot for slot, variable in enumerate(variables)}

    @functools.cached_property
    def _wiring(self) -> list[tuple[list[int], list[int], list[int], bool]]:
        """For each step: what it reads and writes, what expires, and whether it is a region."""
        slot = self._slots.__getitem__
        last_use = {
            v: i for i, (part, _) in enumerate(self._steps) for v in (*part.outputs, *part.inputs)
        }
        for variable in (*self._outputs, *self._updates, *self._updates.values()):
            last_use.pop(variable, None)
        wiring: list[tuple[list[int], list[int], list[int], bool]] = [
            ([*map(slot, p.inputs)], [*map(slot, p.outputs)], [], isinstance(p, Computation))
            for p, _ in self._steps
        ]
        for variable, position in last_use.items():
            wiring[position][2].append(slot(variable))
        return wiring

    @np.errstate(all="ignore")
    def _run(
        self, steps: Sequence[Any], start: list[Any], arrays: tuple[Array, ...]
    ) -> list[Array]:
        place, slots, live = self._place, self._slots, [*arrays, *start]
        for run, read, written, expiring, is_region in steps:
            inputs = (
                [place(live[i], "C") for i in read] if is_region else map(live.__getitem__, read)
            )
            for i, result in zip(written, run(tuple(inputs)), strict=True):
                live[i] = result
            for i in expiring:
                live[i] = None
        copied = self._copied
        outputs = [
            place(live[slots[v]], "C", copy=i in copied) for i, v in enumerate(self._outputs)
        ]
        if self._updates:
            # All new values are taken before any is written, as one may be a view of an old one.
            pairs = [(live[slots[old]], live[slots[v]].copy()) for old, v in self._updates.items()]
            try:
                _overwrite(pairs)
            except KeyboardInterrupt:
                _overwrite(pairs)
                raise
        return outputs


def _step_for(node: Node, context: Context) -> Step:
    bodies = {k: _body(v, context) for k, v in node.attributes.items() if isinstance(v, Subgraph)}
    return PrimitiveStep(node, context.backend, bodies)


def _body(body: Subgraph, context: Context) -> Step:
    if isinstance(body, PlannedBody):
        return Schedule(Computation(body.parameters, body.results), context)
    return _UnplannedBody(body, context)


class _UnplannedBody:
    """A body that makes plans of its own as it runs."""

    def __init__(self, body: Subgraph, context: Context) -> None:
        function = Function(Computation(body.parameters, body.results), context)
        self._results, self._run = body.results, taking_dtypes_of(body.parameters, function)

    def bind(self, values: SizeValues) -> Run:
        return self._run

    def outline(self, values: SizeValues) -> Outline:
        return Outline([Part("deferred", "planned as it runs", nodes_for(self._results))])


def _overwrite(pairs: Sequence[tuple[Array, Array]]) -> None:
    for stored, new_value in pairs:
        stored[...] = new_value


def _direct(
    run: Run,
    wanted: Sequence[SDVariable],
    inputs: Sequence[SDVariable],
    fixed: dict[SDVariable, Array],
) -> Run:
    """The usual case of one region, which needs only its inputs put in order."""
    extra = tuple(fixed.values())
    position = {variable: i for i, variable in enumerate([*inputs, *fixed])}
    order = [position[variable] for variable in wanted]
    few = slice(order[0], order[0] + 1) if order else slice(0)
    pick: Callable[..., Any] = operator.itemgetter(*order if len(order) > 1 else [few])
    return lambda arrays: run(pick(arrays + extra))
