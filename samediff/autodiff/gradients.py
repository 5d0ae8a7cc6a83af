"""The reverse-mode driver."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from samediff.errors import DTypeError, SameDiffError, ShapeError, UnsupportedOpError
from samediff.graph.dtypes import widened
from samediff.graph.graph import ValueNeeded
from samediff.graph.inference import as_tuple
from samediff.graph.node import Node
from samediff.graph.op import AnyOp, Op, composite
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.registry import by_name
from samediff.graph.signature import Independent
from samediff.graph.subgraph import Subgraph, outer_variables
from samediff.graph.types import TensorType, UnknownRank, describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for, replay

Seeds: TypeAlias = Iterable[tuple[SDVariable, SDVariable | None]]
"""Variables, each with its own gradient, or with None if that is zero."""


def gradients(
    seeds: Seeds, xs: Sequence[SDVariable], stop: Collection[SDVariable] = frozenset()
) -> list[SDVariable]:
    """The gradients with respect to `xs`. Nothing flows further up than the variables in `stop`."""
    found = reached_gradients(seeds, xs, stop)
    return [or_zero(gradient, x) for gradient, x in zip(found, xs, strict=True)]


def reached_gradients(
    seeds: Seeds, xs: Sequence[SDVariable], stop: Collection[SDVariable] = frozenset()
) -> list[SDVariable | None]:
    """As `gradients`, with None for the variables that no gradient reaches."""
    totals: dict[SDVariable, SDVariable] = {}

    def accumulate(variable: SDVariable, gradient: SDVariable | None) -> None:
        if gradient is not None:
            totals[variable] = added(totals[variable], gradient) if variable in totals else gradient

    for y, seed in seeds:
        accumulate(y, seed)
    for variable in (*totals, *xs):
        if not variable.type.is_differentiable:
            raise DTypeError(
                f"expected floating-point values to differentiate, "
                f"got {variable.name!r} of {variable.type}"
            )
    for x in xs:
        x.graph.current.note_derivative_by(x)
    nodes = nodes_for(totals, stop.__contains__)
    varying = set(xs)
    for node in nodes:
        if not node.op.reads_only_shapes and not varying.isdisjoint(node.inputs):
            varying.update(v for v in node.outputs if v.type.is_differentiable and v not in stop)
    for node in reversed(nodes):
        incoming = [totals.get(v) if v in varying and v not in stop else None for v in node.outputs]
        wanted = [i for i, variable in enumerate(node.inputs) if variable in varying]
        if wanted and any(gradient is not None for gradient in incoming):
            with node.outputs[0].graph.current.deriving_from(node, as_gradient=True):
                for variable, gradient in zip(
                    node.inputs, through(node, incoming, wanted), strict=True
                ):
                    accumulate(variable, gradient)
    return [*map(totals.get, xs)]


def added(a: SDVariable, b: SDVariable) -> SDVariable:
    """The sum of two gradients of a tensor or of a list."""
    total: SDVariable = by_name("add" if a.type.element is None else "add_items")(a, b)
    return total


def or_zero(gradient: SDVariable | None, x: SDVariable) -> SDVariable:
    return by_name("zero_gradient")(x) if gradient is None else gradient


def is_structural_zero(x: SDVariable) -> bool:
    """Whether, in a plan, it is the gradient of something that does not depend on its variable."""
    node = x.node.inputs[0].node if x.node and x.op is by_name("expand") else x.node
    return node is not None and node.op is by_name("structural_zero")


def summed(ys: Sequence[SDVariable]) -> Seeds:
    """The seeds for the gradient of the sum of all elements of `ys`."""
    return [(y, by_name("ones_like")(y)) for y in ys]


def input_gradients(node: Node, incoming: Sequence[Any]) -> list[SDVariable | None]:
    """The gradient of each input of one node, or None where it has none."""
    graph = node.outputs[0].graph.current
    wanted = [i for i, variable in enumerate(node.inputs) if variable.type.is_differentiable]
    return through(node, [as_variable(graph, gradient) for gradient in incoming], wanted)


def through(
    node: Node, incoming: Sequence[SDVariable | None], wanted: Sequence[int]
) -> list[SDVariable | None]:
    """One gradient for each input of the node: None if it is zero or not among the `wanted`."""
    op, graph = node.op, node.outputs[0].graph.current
    if op.gradient_rule is None and op.is_primitive:
        raise UnsupportedOpError(f"{op.op_name} has no gradient; see its do_diff").at(node.declared)
    if op.gradient_rule is None:
        return through_expansion(node, incoming, wanted)
    if not op.is_built_in:
        incoming = [*map(or_zero, incoming, node.outputs)]
    try:
        arguments = op.signature.arguments(node.inputs, node.attributes)
        given = {"out": op.packed(node.outputs), "grad": op.packed(incoming), "wanted": wanted}
        with graph.hosting():
            per_parameter = op.gradient_rule(**arguments, **given)
        if per_parameter is NotImplemented:
            return through_expansion(node, incoming, wanted)
        per_input = op.signature.flatten(as_tuple(per_parameter), node.attributes)
        results: list[SDVariable | None] = [None] * len(node.inputs)
        for i in wanted:
            if per_input[i] is not None:
                results[i] = _fit(as_variable(graph, per_input[i]), node.inputs[i])
    except SameDiffError as error:
        raise error.within(f"the gradient of {op.op_name}").at(node.declared) from None
    return results


def _fit(gradient: SDVariable, variable: SDVariable) -> SDVariable:
    """Undo broadcasting and restore the dtype."""
    if gradient.type.shape is None or gradient.type.shape != variable.type.shape:
        gradient = by_name("sum_like")(gradient, variable)
    return cast_to(gradient, variable.dtype)


def through_expansion(
    node: Node, incoming: Sequence[SDVariable | None], wanted: Sequence[int]
) -> list[SDVariable | None]:
    """As `through`, by differentiating the ops that a composite consists of."""
    seeded = {i: gradient for i, gradient in enumerate(incoming) if gradient is not None}
    results = composite_gradient(
        [*node.inputs, *seeded.values()],
        op=node.op,
        attributes=list(node.attributes.items()),
        seeded=list(seeded),
        wanted=wanted,
    )
    if _holds_a_users_op(node):
        # It may lack a gradient, which should be said now and not only when the graph runs.
        derived, graph = results[0].node, results[0].graph
        assert derived is not None
        with graph.child(may_plan=False), contextlib.suppress(UnknownRank):
            composite_gradient.expand(derived.inputs, derived.attributes)
    return [*map(dict(zip(wanted, results, strict=True)).get, range(len(node.inputs)))]


def _holds_a_users_op(part: object) -> bool:
    match part:
        case Op():
            return not part.is_built_in
        case Node():
            return _holds_a_users_op((part.op, *part.attributes.values()))
        case Subgraph():
            return any(map(_holds_a_users_op, nodes_for(part.results)))
        case tuple():
            return any(map(_holds_a_users_op, part))
    return False


@composite(only_moves_data=True)
def composite_gradient(
    operands: Sequence[Independent],
    op: AnyOp,
    attributes: Sequence[tuple[str, Any]],
    seeded: Sequence[int],
    wanted: Sequence[int],
) -> list[SDVariable]:
    """The gradient of a composite that has no rule: expand it and differentiate the pieces.

    Being a composite itself, it waits until ranks are known, and has a gradient in turn. The
    operands are those of `op`, followed by the gradients of its results at the positions `seeded`.
    """
    graph = operands[0].graph.current
    inputs, incoming = list(operands[: -len(seeded)]), list(operands[-len(seeded) :])
    if all(map(is_structural_zero, incoming)):
        return [or_zero(None, inputs[i]) for i in wanted]

    def sketched(may_plan: bool) -> list[SDVariable]:
        with graph.child(may_plan=may_plan) as sketch:
            # Fresh variables make the derivatives partial ones, even if one input feeds another.
            fresh = [by_name("identity")(v) if i in wanted else v for i, v in enumerate(inputs)]
            xs = [fresh[i] for i in wanted]
            if not op.only_moves_data:
                fresh = [cast_to(variable, widened(variable.dtype)) for variable in fresh]
            outputs = op.expand(fresh, dict(attributes))
            pairs = zip(seeded, incoming, strict=True)
            seeds = [(outputs[i], _as_seed(g, outputs[i])) for i, g in pairs]
            results = gradients(seeds, xs, stop=set(operands))
        return replay(graph, results, {v: v for v in outer_variables(sketch, results)})

    try:
        return sketched(may_plan=True)
    except ValueNeeded as needed:
        if graph.can_see(needed.variable):
            raise
    # A size follows from what the op itself computes, so it has to stay open in the sketch.
    return sketched(may_plan=False)


def _as_seed(gradient: SDVariable, y: SDVariable) -> SDVariable:
    """The primitives' rules trust its shape, which may be that of a branch that was not taken."""
    facts, shapes = y.graph.facts, [v.type.shape for v in (y, gradient) if v.type.shape is not None]
    if len(shapes) == 2 and not may_be_equal(facts, *shapes):
        wanted, given = (describe(facts, shape) for shape in shapes)
        raise ShapeError(f"expected a gradient of shape {wanted}, got {given}")
    return cast_to(gradient, y.dtype)


@composite_gradient.infers
def _composite_gradient_types(
    operands: Sequence[SDVariable], wanted: Sequence[int], **_: Any
) -> list[TensorType]:
    return [gradient_type(operands[i].type) for i in wanted]


def gradient_type(type: TensorType) -> TensorType:
    return type if type.element is None else TensorType.list_of(type.element)
