"""The reverse-mode driver."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import FLOATS
from samediff.graph.inference import as_tuple
from samediff.graph.node import Node
from samediff.graph.op import AnyOp, composite
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.registry import by_name
from samediff.graph.signature import Independent
from samediff.graph.subgraph import outer_variables
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for, replay


def gradients(
    seeds: Sequence[tuple[SDVariable, SDVariable]],
    xs: Sequence[SDVariable],
    stop: Collection[SDVariable] = frozenset(),
) -> list[SDVariable]:
    """The gradients with respect to `xs`, given pairs of a variable and its own gradient.

    Nothing flows further up than the variables in `stop`.
    """
    ys = [y for y, _ in seeds]
    for variable in (*ys, *xs):
        FLOATS.require(variable.dtype, f"values in {variable.name!r} to differentiate")
    nodes = nodes_for(ys, stop.__contains__)
    varying = set(xs)
    for node in nodes:
        if not varying.isdisjoint(node.inputs):
            varying.update(v for v in node.outputs if v.dtype in FLOATS and v not in stop)

    totals: dict[SDVariable, SDVariable] = {}

    def accumulate(variable: SDVariable, gradient: SDVariable) -> None:
        totals[variable] = totals[variable] + gradient if variable in totals else gradient

    for y, seed in seeds:
        accumulate(y, seed)
    for node in reversed(nodes):
        incoming = [None if v in stop else totals.get(v) for v in node.outputs]
        wanted = [i for i, variable in enumerate(node.inputs) if variable in varying]
        if wanted and any(gradient is not None for gradient in incoming):
            with node.outputs[0].graph.current.deriving_from(node):
                for i, gradient in _through(node, incoming, wanted).items():
                    accumulate(node.inputs[i], gradient)
    return [totals[x] if x in totals else by_name("zero_gradient")(x) for x in xs]


def summed(ys: Sequence[SDVariable]) -> list[tuple[SDVariable, SDVariable]]:
    """The seeds for the gradient of the sum of all elements of `ys`."""
    return [(y, by_name("ones_like")(y)) for y in ys]


def input_gradients(node: Node, incoming: Sequence[Any]) -> list[SDVariable | None]:
    """The gradient of each input of one node, or None where it has none."""
    graph = node.outputs[0].graph.current
    wanted = [i for i, variable in enumerate(node.inputs) if variable.dtype in FLOATS]
    found = _through(node, [as_variable(graph, gradient) for gradient in incoming], wanted)
    return [found.get(i) for i in range(len(node.inputs))]


def _through(
    node: Node, incoming: Sequence[SDVariable | None], wanted: Sequence[int]
) -> dict[int, SDVariable]:
    op = node.op
    if op.gradient_rule is None:
        if op.is_primitive:
            raise UnsupportedOpError(f"{op.op_name} has no gradient; it is needed for {node}")
        seeded = {i: gradient for i, gradient in enumerate(incoming) if gradient is not None}
        results = composite_gradient(
            [*node.inputs, *seeded.values()],
            op=op,
            attributes=list(node.attributes.items()),
            seeded=list(seeded),
            wanted=wanted,
        )
        return dict(zip(wanted, results, strict=True))
    is_list = op.signature.returns_list
    per_parameter = op.gradient_rule(
        **op.signature.arguments(node.inputs, node.attributes),
        out=list(node.outputs) if is_list else node.output,
        grad=list(incoming) if is_list else incoming[0],
    )
    per_input = op.signature.flatten(as_tuple(per_parameter), node.attributes)
    return {i: _fit(per_input[i], node.inputs[i]) for i in wanted if per_input[i] is not None}


def _fit(gradient: SDVariable, variable: SDVariable) -> SDVariable:
    """Undo broadcasting and restore the dtype."""
    if gradient.type.shape is None or gradient.type.shape != variable.type.shape:
        gradient = by_name("sum_like")(gradient, variable)
    return cast_to(gradient, variable.dtype)


@composite()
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
    inputs, incoming = list(operands[: -len(seeded)]), operands[-len(seeded) :]
    with graph.child() as sketch:
        # Fresh variables make the derivatives partial ones, even if one input feeds another.
        for i in wanted:
            inputs[i] = by_name("identity")(inputs[i])
        outputs = op.expand(inputs, dict(attributes))
        seeds = [(outputs[i], gradient) for i, gradient in zip(seeded, incoming, strict=True)]
        results = gradients(seeds, [inputs[i] for i in wanted], stop=set(operands))
    return replay(graph, results, {v: v for v in outer_variables(sketch, results)})


@composite_gradient.infers
def _composite_gradient_types(
    operands: Sequence[SDVariable], wanted: Sequence[int], **_: Any
) -> list[TensorType]:
    return [operands[i].type for i in wanted]
