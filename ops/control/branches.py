"""The op behind `cond`. Its operands are the condition, and then what either branch uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.autodiff.gradients import gradient_type, gradients
from samediff.graph.dtypes import Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Independent
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.types import TensorType, common_type
from samediff.graph.variable import SDVariable
from samediff.ops.control.loops import Body


@primitive(
    op_name="cond", onnx_name="If", tensorflow_name="If", only_moves_data=True, wants_types=True
)
def cond_op(
    operands: Sequence[Independent], if_true: Subgraph, if_false: Subgraph
) -> list[TensorType]:
    """The results of the branch that the first operand chooses. The other does not run."""
    graph, types = operands[0].graph.current, [operand.type for operand in operands[1:]]
    pairs = zip(
        if_true.result_types(graph, types), if_false.result_types(graph, types), strict=True
    )
    return [common_type(graph.facts, *pair) for pair in pairs]


@cond_op.computes
def _cond(xp: Any, predicate: Array, *outer: Array, if_true: Body, if_false: Body, **_: Any) -> Any:
    return list((if_true if predicate else if_false)(outer))


@cond_op.do_diff
def _cond_diff(
    operands: list[SDVariable],
    if_true: Subgraph,
    if_false: Subgraph,
    grad: list[SDVariable | None],
    wanted: Sequence[int],
) -> Gradients:
    (predicate, *outer), graph = operands, operands[0].graph.current
    seeded = {i: gradient for i, gradient in enumerate(grad) if gradient is not None}
    given = [*outer, *seeded.values()]

    def backward(branch: Subgraph) -> Subgraph:
        def declare(parameters: list[SDVariable]) -> list[SDVariable]:
            results = branch.inline(graph.current, parameters[: len(outer)])
            seeds = zip((results[i] for i in seeded), parameters[len(outer) :], strict=True)
            return gradients(seeds, [parameters[i - 1] for i in wanted])

        types = branch.usable_types(graph, [variable.type for variable in outer])
        results = branch.result_types(graph, types)
        return trace(graph, [*types, *(gradient_type(results[i]) for i in seeded)], declare)[0]

    results = cond_op([predicate, *given], backward(if_true), backward(if_false))
    return ([*map(dict(zip(wanted, results, strict=True)).get, range(len(operands)))],)
