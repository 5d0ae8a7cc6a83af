"""`vmap`: turning ops on one row into ops on all rows at once.

A batched variable has the rows along its first axis. Each node that meets one becomes a `batched`
node. When planning, that applies a rule if its op has one, and else batches the op's expansion.
What cannot be batched runs row by row, in a scan.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from samediff.autodiff.gradients import through
from samediff.errors import DTypeError
from samediff.graph import inference
from samediff.graph.graph import ValueNeeded
from samediff.graph.node import Node
from samediff.graph.op import AnyOp, Gradients, composite
from samediff.graph.signature import Independent, Operand
from samediff.graph.sizes import Size, Symbol, nested_expressions, symbols
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import nodes_for
from samediff.ops.control.loops import common_length, row_type, scan, with_rows
from samediff.ops.primitives.views import expand, narrow, regroup, unwindow
from samediff.ops.reducing.reductions import reduce_sum

Mask: TypeAlias = Sequence[bool]
"""Which of some variables are batched."""
BatchRule: TypeAlias = Callable[..., Any]
"""From a node's inputs, their mask and its attributes to its results. None goes row by row."""
_R = TypeVar("_R", bound=Callable[..., Any])

_RULES: dict[AnyOp, BatchRule] = {}
_RESULT_MASKS: dict[AnyOp, Callable[..., Mask]] = {}


def _registering(table: dict[AnyOp, Any], ops: Sequence[AnyOp]) -> Callable[[_R], _R]:
    def register(rule: _R) -> _R:
        table.update(dict.fromkeys(ops, rule))
        return rule

    return register


def batches(*ops: AnyOp) -> Callable[[_R], _R]:
    return _registering(_RULES, ops)


def takes_batches(*ops: AnyOp) -> None:
    """Let `vmap` pass its rows to primitives of one operand as one more leading axis."""
    for op in ops:
        batches(op)(lambda inputs, mask, op=op, **attributes: op(*inputs, **attributes))


def masks_results(*ops: AnyOp) -> Callable[[_R], _R]:
    """Decorate a rule for which results are batched. Without one, all are."""
    return _registering(_RESULT_MASKS, ops)


def _result_mask(op: AnyOp, attributes: Mapping[str, Any], mask: Mask, count: int) -> Mask:
    if op is batched:
        return _result_mask(attributes["op"], dict(attributes["attributes"]), mask, count)
    if op in _RESULT_MASKS:
        return _RESULT_MASKS[op](mask, **attributes)
    return [not op.reads_only_shapes] * count


def row_types(operands: Sequence[SDVariable], mask: Mask) -> list[TensorType]:
    return [
        row_type(x) if is_batched else x.type for x, is_batched in zip(operands, mask, strict=True)
    ]


def batched_among(operands: Sequence[SDVariable], mask: Mask) -> list[SDVariable]:
    return [x for x, is_batched in zip(operands, mask, strict=True) if is_batched]


@composite(only_moves_data=True)
def rows_like(x: Independent, like: Independent, has_rows: bool) -> SDVariable:
    """`x` with as many rows as `like`: checked if it has rows, and else repeated."""
    if has_rows:
        common_length([like, x])
        return x
    return expand(x, (common_length([like]), *x.sizes))


def all_with_rows(
    xs: Sequence[SDVariable], mask: Mask, wanted: Mask | None = None, like: SDVariable | None = None
) -> list[SDVariable]:
    """Repeat for each row those that are wanted batched and are not.

    The rows are those of `like`, or else of the first that has any.
    """
    like = batched_among(xs, mask)[0] if like is None else like
    triples = zip(xs, mask, [True] * len(mask) if wanted is None else wanted, strict=True)
    return [rows_like(x, like, False) if want and not has else x for x, has, want in triples]


@composite(only_moves_data=True)
def first_row(x: Operand) -> SDVariable:
    """The first row of `x`, or zeros if it has none."""
    count, *row = x.sizes
    padded = unwindow(x, [0] * x.rank, [1] * x.rank, (count + 1, *row))
    return regroup(narrow(padded, 0, 0, 1), row)


def can_vectorize(body: Subgraph, mask: Mask) -> bool:
    affected = body.affected(i for i, is_batched in enumerate(mask) if is_batched)
    nodes = (node for node in nodes_for(body.results) if node.outputs[0] in affected)
    return not any(map(_may_differ_in_shape, nodes))


def vectorize(
    body: Subgraph, operands: Sequence[SDVariable], mask: Mask, wanted: Mask | None = None
) -> list[SDVariable]:
    """The body's results for all rows. They are batched, except where `wanted` is false."""
    graph, first = operands[0].graph.current, batched_among(operands, mask)[0]
    wanted = [True] * len(body.results) if wanted is None else wanted
    if not can_vectorize(body, mask):
        return _row_by_row(body, operands, mask, wanted)
    values = dict(zip(body.parameters, operands, strict=True))
    has_rows = set(batched_among(body.parameters, mask))

    def value_of(variable: SDVariable) -> SDVariable:
        if variable not in values:
            assert variable.stored is not None
            values[variable] = graph.literal(variable.stored)
        return values[variable]

    for node in nodes_for(body.results):
        inputs, node_mask = [*map(value_of, node.inputs)], [v in has_rows for v in node.inputs]
        with graph.deriving_from(node):
            if any(node_mask):
                results = batched(inputs, node.op, list(node.attributes.items()), node_mask)
                found = _result_mask(node.op, node.attributes, node_mask, len(results))
                has_rows.update(batched_among(node.outputs, found))
            else:
                results = list(graph.apply(node.op, inputs, node.attributes))
        values.update(zip(node.outputs, results, strict=True))
    results_mask = [result in has_rows for result in body.results]
    return all_with_rows([*map(value_of, body.results)], results_mask, wanted, first)


def _may_differ_in_shape(node: Node) -> bool:
    """Whether the rows' results might not stack, as those of `nonzero` need not."""

    def open_symbols(variables: Sequence[SDVariable]) -> set[Symbol | None]:
        found: set[Symbol | None] = {None for v in variables if v.type.shape is None}
        shapes = tuple(v.type.shape for v in variables)
        found.update(symbol for size in nested_expressions(shapes) for symbol in symbols(size))
        return found - node.outputs[0].graph.facts.values.keys()

    if any(variable.type.element for variable in (*node.inputs, *node.outputs)):
        return True
    may_read_values = not node.op.is_elementwise and (
        node.op.is_primitive
        or any(isinstance(attribute, Subgraph) for attribute in node.attributes.values())
        or any(not v.type.is_differentiable and v.type.known is None for v in node.inputs)
    )
    return may_read_values and not open_symbols(node.outputs) <= open_symbols(node.inputs)


def _row_by_row(
    body: Subgraph, operands: Sequence[SDVariable], mask: Mask, wanted: Mask
) -> list[SDVariable]:
    if any(result.type.element for result in body.results):
        raise DTypeError("expected a tensor for each row, got a list; see sd.lists.stack")
    order = sorted(range(len(mask)), key=lambda i: not mask[i])
    step = Subgraph(tuple(body.parameters[i] for i in order), body.results)
    results = scan([operands[i] for i in order], step, 0, sum(mask))
    return [y if is_wanted else first_row(y) for y, is_wanted in zip(results, wanted, strict=True)]


@composite(only_moves_data=True)
def batched(
    operands: Sequence[Independent], op: AnyOp, attributes: Sequence[tuple[str, Any]], mask: Mask
) -> list[SDVariable]:
    """`op` on each row of the operands for which `mask` holds."""
    graph, named = operands[0].graph.current, dict(attributes)
    count = common_length(batched_among(operands, mask))
    if op.is_elementwise:
        return list(graph.apply(op, _aligned(operands, mask, count), named))
    if op in _RULES and (results := _RULES[op](operands, mask, **named)) is not None:
        return list(inference.as_tuple(results))
    body = None if op.is_primitive else _expansion(op, operands, mask, named)
    if body is not None and can_vectorize(body, mask):
        return vectorize(body, operands, mask, _result_mask(op, named, mask, len(body.results)))
    # Not the expansion: that holds this plan's sizes, while a scan's body may get plans of its own.
    body, _ = trace(
        graph, row_types(operands, mask), lambda rows: graph.current.apply(op, rows, named)
    )
    return _row_by_row(body, operands, mask, _result_mask(op, named, mask, len(body.results)))


def _aligned(operands: Sequence[SDVariable], mask: Mask, count: Size) -> list[SDVariable]:
    """The operands with axes of size 1 after the rows, so that they broadcast as their rows do."""
    rank = max(x.rank - is_batched for x, is_batched in zip(operands, mask, strict=True))
    return [
        regroup(x, (count, *[1] * (rank + 1 - x.rank), *x.sizes[1:])) if is_batched else x
        for x, is_batched in zip(operands, mask, strict=True)
    ]


def _expansion(
    op: AnyOp, operands: Sequence[SDVariable], mask: Mask, attributes: Mapping[str, Any]
) -> Subgraph | None:
    """The composite on one row, or None if its form depends on the row's values."""
    rows: list[SDVariable] = []

    def expand_op(parameters: list[SDVariable]) -> Sequence[SDVariable]:
        rows.extend(parameters)
        return op.expand(parameters, attributes)

    try:
        return trace(
            operands[0].graph.current, row_types(operands, mask), expand_op, may_plan=True
        )[0]
    except ValueNeeded as needed:
        for row, operand, is_batched in zip(rows, operands, mask, strict=True):
            if row is needed.variable and not is_batched:
                raise ValueNeeded(operand) from None
        return None


@batched.infers
def _batched_types(
    operands: Sequence[SDVariable], op: AnyOp, attributes: Sequence[tuple[str, Any]], mask: Mask
) -> list[TensorType]:
    count = common_length(batched_among(operands, mask))
    with operands[0].graph.current.child(may_plan=False) as trial:
        rows = [*map(trial.parameter, row_types(operands, mask))]
        types = inference.infer(trial, op, rows, dict(attributes))
    pairs = zip(types, _result_mask(op, dict(attributes), mask, len(types)), strict=True)
    return [with_rows(count, type) if is_batched else type for type, is_batched in pairs]


@batched.do_diff
def _batched_diff(
    operands: list[SDVariable],
    op: AnyOp,
    attributes: Sequence[tuple[str, Any]],
    mask: Mask,
    out: list[SDVariable],
    grad: list[SDVariable | None],
    wanted: Sequence[int],
) -> Gradients:
    """Expanding a composite would lose a rule of its own, so that rule is batched instead."""
    graph, inner, named = operands[0].graph.current, op, dict(attributes)
    while inner is batched:
        inner, named = named["op"], dict(named["attributes"])
    if inner.is_primitive or inner.is_elementwise or inner.gradient_rule is None:
        return NotImplemented  # type: ignore[no-any-return]
    seeded = {i: gradient for i, gradient in enumerate(grad) if gradient is not None}
    result_mask = _result_mask(op, dict(attributes), mask, len(out))
    given, given_mask = [*operands, *seeded.values()], [*mask, *(result_mask[i] for i in seeded)]
    reached: list[int] = []

    def backward(rows: list[SDVariable]) -> list[SDVariable]:
        node = graph.current.apply(op, rows[: len(operands)], dict(attributes))[0].node
        assert node is not None
        seeds = dict(zip(seeded, rows[len(operands) :], strict=True))
        slopes = through(node, [*map(seeds.get, range(len(out)))], wanted)
        reached.extend(i for i, slope in enumerate(slopes) if slope is not None)
        return [slope for slope in slopes if slope is not None]

    body, _ = trace(graph, row_types(given, given_mask), backward)
    slopes = dict(zip(reached, vectorize(body, given, given_mask), strict=True))
    totals = {i: slope if mask[i] else reduce_sum(slope, 0) for i, slope in slopes.items()}
    return ([*map(totals.get, range(len(operands)))],)
