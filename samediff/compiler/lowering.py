"""A graph that turns whatever is declared in it into simplified primitives."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from samediff.compiler import control, rewrites
from samediff.compiler.respelling import Respelling
from samediff.compiler.scopes import NotStatic, Scope
from samediff.compiler.size_values import learn_elements
from samediff.compiler.verification import Requirement, verify
from samediff.errors import UnsupportedOpError
from samediff.graph import inference, sizes
from samediff.graph.arrays import on_host
from samediff.graph.dtypes import HALVES, Array, DType, widened
from samediff.graph.graph import Graph, ValueNeeded
from samediff.graph.keys import MOST_SMALL_ELEMENTS, array_key, exactly
from samediff.graph.node import Node
from samediff.graph.op import AnyOp
from samediff.graph.operands import cast_to
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.sources import structural_zero
from samediff.ops.primitives.views import expand


class Abilities(Protocol):
    """What a plan has to know of its back end."""

    @property
    def multiplies_in_place(self) -> bool: ...

    def claims(self, op: AnyOp, attributes: Mapping[str, Any]) -> bool: ...


class LoweredGraph(Graph):
    """Expands composites, folds constants, applies rewrites and merges equal nodes.

    What follows a size that depends on the data cannot be lowered yet. Such nodes are kept as
    they are, in `deferred`, for a later plan. A composite that the back end `claims` stays whole.

    Attributes:
        needed_values: Variables whose elements a deferred composite waits for.
        from_sizes: Small variables that follow from constants and sizes alone.
        requirements: What other feeds must meet for the primitives to be safe to run.
    """

    def __init__(
        self,
        default_float: DType,
        *,
        training: bool,
        plans_bodies: bool,
        backend: Abilities,
    ) -> None:
        super().__init__(default_float, training=training)
        self.is_planning, self._claims = True, backend.claims
        self.multiplies_in_place = backend.multiplies_in_place
        self.plans_bodies, self.has_planned_bodies = plans_bodies, False
        self.deferred: set[Node] = set()
        self.waiting: set[SDVariable] = set()
        self.needed_values: set[SDVariable] = set()
        self.from_sizes: set[SDVariable] = set()
        self.requirements: dict[Requirement, None] = {}
        self.scope = self.top = Scope()
        self.scope_of: dict[SDVariable, Scope] = {}
        self._expanding: list[set[SDVariable]] = []
        self._respelling = Respelling(self.facts, self.scope_of)

    def adopt(self, variable: SDVariable) -> SDVariable:
        if self.facts.solved:
            variable.type = variable.type.map_sizes(self.facts.resolve)
        self.scope_of[variable] = self.scope
        return variable

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    def literal(self, array: Array) -> SDVariable:
        array = on_host(array) if array.size <= MOST_SMALL_ELEMENTS else array
        key = array_key(array)
        if key not in self.top.computed:
            with self.inside(self.top):
                self.top.computed[key] = super().literal(array)
        literal: SDVariable = self.top.computed[key]
        return literal

    def respell_sizes(self) -> None:
        """Rewrite types and keys by the equalities found so far, so that equal sizes look equal."""
        self._respelling.catch_up(self.scope)

    def is_settled(self, type: TensorType) -> bool:
        """Whether the shape follows from the shapes of the feeds."""
        return type.shape is not None and all(map(self.facts.is_bound, type.shape))

    def apply(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        self.respell_sizes()
        if not self.waiting.isdisjoint(inputs):
            return self._defer(op, inputs, attributes)
        if self.facts.solved:
            attributes = {k: sizes.map_nested(v, self.facts.resolve) for k, v in attributes.items()}
        key = (op, *map(id, inputs), exactly(tuple(attributes.items())))
        results: tuple[SDVariable, ...] | None = self.scope.find(key)
        if results is None:
            results = self.scope.computed[key] = self._lower(key, op, inputs, attributes)
        return results

    def _lower(
        self, key: Hashable, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        if not op.only_moves_data and any(variable.dtype in HALVES for variable in inputs):
            types = self._declared_types(op, inputs, attributes)
            wide = self.apply(op, [cast_to(v, widened(v.dtype)) for v in inputs], attributes)
            return tuple(cast_to(v, type.dtype) for v, type in zip(wide, types, strict=True))
        is_claimed = self._claims(op, attributes)
        if not op.is_primitive and not is_claimed:
            return self._expand(op, inputs, attributes)
        if requirement := verify(self.facts, op, inputs, attributes):
            self.requirements[requirement] = None
        if is_claimed:
            types = inference.infer(self, op, inputs, attributes)
            return self._add_primitive(key, op, inputs, attributes, types)
        if (
            self.plans_bodies
            and (planned := control.lower(self, op, inputs, attributes)) is not None
        ):
            self.has_planned_bodies = True
            return planned
        types = inference.infer(self, op, inputs, attributes)
        self.respell_sizes()
        if len(types) == 1 and not op.wants_types:
            type = types[0].map_sizes(self.facts.resolve)
            simpler = self._fold(op, inputs, attributes, type)
            if simpler is None:
                simpler = rewrites.simplify(op, inputs, attributes, type)
            if simpler is not None:
                return (simpler,)
        return self._add_primitive(key, op, inputs, attributes, types)

    def _expand(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        self._expanding.append(set(inputs))
        try:
            return self._expand_learning(op, inputs, attributes)
        except ValueNeeded as needed:
            *outer, own = self._expanding
            if needed.variable not in own or any(needed.variable in operands for operands in outer):
                raise
            self.needed_values.add(needed.variable)
            return self._defer(op, inputs, attributes)
        finally:
            self._expanding.pop()

    def _expand_learning(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        """Start again each time that the op asks for elements which follow from sizes."""
        while True:
            try:
                return op.expand(inputs, attributes)
            except ValueNeeded as needed:
                if not learn_elements(needed.variable, self._runs_on_sizes):
                    raise

    def _runs_on_sizes(self, node: Node) -> bool:
        """Whether the host can run the node while it binds a plan."""
        is_own = node.outputs[0].graph is self and node not in self.deferred
        return is_own and _is_light(node.op, [output.type for output in node.outputs])

    def _declared_types(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[TensorType, ...]:
        with self.child(may_plan=False) as trial:
            return inference.infer(trial, op, inputs, attributes)

    def _defer(
        self, op: AnyOp, inputs: Sequence[SDVariable], attributes: Mapping[str, Any]
    ) -> tuple[SDVariable, ...]:
        if inference.holds_open_sizes(attributes):
            raise UnsupportedOpError(
                "a composite cannot compute with a size that depends on the data inside it; "
                "declare the op that gives that size on its own"
            )
        results = self.add_node(
            op, inputs, attributes, self._declared_types(op, inputs, attributes)
        )
        self._wait_for(results)
        self.deferred.update(result.node for result in results if result.node)
        return results

    def _wait_for(self, variables: Sequence[SDVariable]) -> None:
        if variables and self.scope is not self.top:
            raise NotStatic
        self.waiting.update(variables)

    def _fold(
        self,
        op: AnyOp,
        inputs: Sequence[SDVariable],
        attributes: Mapping[str, Any],
        type: TensorType,
    ) -> SDVariable | None:
        values = [variable.stored for variable in inputs]
        if op in (expand, structural_zero) or not _is_small(type):
            return None
        if type.known is not None and all(isinstance(n, int) for n in type.known.flat):
            return self.literal(type.known.astype(type.dtype, order="C"))
        is_constant = all(isinstance(v, np.ndarray) for v in values)
        if not is_constant or inference.holds_open_sizes(attributes):
            return None
        with np.errstate(all="ignore"):
            return self.literal(np.array(op.compute(np, *values, **attributes), order="C"))

    def _add_primitive(
        self,
        key: Hashable,
        op: AnyOp,
        inputs: Sequence[SDVariable],
        attributes: Mapping[str, Any],
        types: Sequence[TensorType],
    ) -> tuple[SDVariable, ...]:
        is_harmless = not op.may_fail
        is_from_sizes = (
            _is_light(op, types)
            and op is not expand
            and all(v in self.from_sizes or isinstance(v.stored, np.ndarray) for v in inputs)
        )
        scope = self.top if is_from_sizes else self._home(inputs) if is_harmless else self.scope
        with self.inside(scope):
            results = scope.computed[key] = self.add_node(op, inputs, attributes, types)
        if is_from_sizes:
            self.from_sizes.update(results)
        self._wait_for([result for result in results if not self.is_settled(result.type)])
        return results

    def _home(self, inputs: Sequence[SDVariable]) -> Scope:
        """Work leaves the loops whose passes it does not depend on, but never leaves a branch."""
        scopes = {self.scope_of[variable] for variable in inputs}
        return next(s for s in self.scope.outwards() if s in scopes or s.is_branch or s is self.top)


def _is_light(op: AnyOp, types: Sequence[TensorType]) -> bool:
    return op.is_primitive and not op.may_fail and len(types) == 1 and _is_small(types[0])


def _is_small(type: TensorType) -> bool:
    if type.shape is None or not all(isinstance(size, int) for size in type.shape):
        return False
    return math.prod(map(sizes.typical, type.shape)) <= MOST_SMALL_ELEMENTS
