"""Finding where a loss sums or averages over its batch, so that parts of one combine exactly."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import widened
from samediff.graph.graph import Graph
from samediff.graph.node import Node
from samediff.graph.op import Op
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, nodes_for, replay
from samediff.ops.arranging.shaping import reshape, size_of, stack
from samediff.ops.control.calls import call, recompute_op
from samediff.ops.elementwise.arithmetic import add, divide, multiply, negative, subtract
from samediff.ops.elementwise.casting import cast
from samediff.ops.gradient_support import identity
from samediff.ops.namespaces import Loss
from samediff.ops.networks.loss_reduction import Denominator
from samediff.ops.reducing.norms import reduce_norm1, squared_norm
from samediff.ops.reducing.reductions import count_nonzero, reduce_mean, reduce_sum

_LOSSES = [op for op in vars(Loss).values() if isinstance(op, Op)]
_LINEAR = (add, subtract, negative, cast, identity, reshape, stack, reduce_sum, reduce_mean)
_SUMS = (reduce_sum, size_of, count_nonzero, reduce_norm1, squared_norm)


def substituted(
    graph: Graph, result: SDVariable, new: Mapping[SDVariable, SDVariable]
) -> SDVariable:
    """The result, declared again where it depends on a key of `new`."""
    changed = depending_on(new, [result], new, by_shape=True)
    same = {v: v for v in ancestors([result], new.__contains__) if v not in changed}
    return replay(graph, [result], same | dict(new))[0]


def depending_on(
    sources: Collection[SDVariable],
    results: Sequence[SDVariable],
    stop: Collection[SDVariable] = frozenset(),
    *,
    by_shape: bool = False,
) -> set[SDVariable]:
    """What follows from the sources' elements, or `by_shape` also from their shapes."""
    found = set(sources)
    for node in nodes_for(results, stop.__contains__):
        if (by_shape or not node.op.reads_only_shapes) and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def is_linear(result: SDVariable, totals: Collection[SDVariable]) -> bool:
    """Whether its gradient by the totals is the same whatever they are."""
    varying = depending_on(totals, [result])
    for node in nodes_for([result]):
        varied = [variable in varying for variable in node.inputs]
        is_scaling = (node.op is multiply and not all(varied)) or (
            node.op is divide and not varied[1]
        )
        if any(varied) and not (node.op in _LINEAR or is_scaling):
            return False
    return True


def _is_open_ended(variable: SDVariable) -> bool:
    return not variable.shape or not isinstance(variable.shape[0], int)


def with_examples(fed: Collection[SDVariable]) -> list[SDVariable]:
    """Those whose first axis counts examples: the ones that leave it open, if any do."""
    with_rows = [variable for variable in fed if variable.shape != ()]
    return [*filter(_is_open_ended, with_rows)] or with_rows


def split(
    graph: Graph, loss: SDVariable, fed: Collection[SDVariable]
) -> tuple[SDVariable, dict[SDVariable, SDVariable | None]]:
    """The loss as a function of terms, each with its denominator, or with None if it is a sum."""
    batched = with_examples(fed)
    is_open = any(map(_is_open_ended, batched))

    def is_reduced(v: SDVariable) -> bool:
        is_fixed = v.shape is not None and all(isinstance(size, int) for size in v.shape)
        return v not in fed and v.type.element is None and (is_fixed if is_open else v.shape == ())

    while True:
        varying = depending_on(batched, [loss], fed, by_shape=True)
        per_example = {variable for variable in varying if not is_reduced(variable)}

        def is_term(v: SDVariable, per_example: set[SDVariable] = per_example) -> bool:
            return v not in fed and bool(v.node) and not per_example.isdisjoint(_node(v).inputs)

        head = ancestors([loss], lambda v: v in fed or is_term(v))
        terms = [variable for variable in head if is_term(variable)]
        calls = dict.fromkeys(_node(v) for v in terms if v.op in (call, recompute_op))
        if not calls:
            break
        inlined: dict[SDVariable, SDVariable] = {}
        for node in calls:
            inlined |= dict(
                zip(node.outputs, node.op.expand(node.inputs, node.attributes), strict=True)
            )
        loss = substituted(graph, loss, inlined)

    operands = [v for term in terms for v in _node(term).inputs if v in varying]
    mixed = depending_on(batched, operands, fed) - per_example
    for variable in ancestors(operands, fed.__contains__):
        if variable in mixed:
            raise _refusal("mixes the examples of a batch before the loss does", variable)
    return loss, {term: _denominator(graph, term) for term in terms}


def _node(variable: SDVariable) -> Node:
    assert variable.node is not None
    return variable.node


def _denominator(graph: Graph, term: SDVariable) -> SDVariable | None:
    node = _node(term)
    reduction = node.attributes.get("reduction") if node.op in _LOSSES else None
    if node.op in _SUMS or reduction == "sum":
        return None
    if node.op is reduce_mean:
        return size_of(node.inputs[0])
    if reduction is None:
        raise _refusal("is neither a sum nor a mean over the batch", term)
    inputs = [cast_to(variable, widened(variable.dtype)) for variable in node.inputs]
    return graph.apply(node.op, inputs, {**node.attributes, "reduction": Denominator(reduction)})[0]


def _refusal(why: str, variable: SDVariable) -> UnsupportedOpError:
    return UnsupportedOpError(
        f"gradients cannot be accumulated to those of one large batch, as this op {why}; "
        "reduce over the batch with sd.loss, sd.mean, sd.sum or sd.size"
    ).at(_node(variable).declared)
