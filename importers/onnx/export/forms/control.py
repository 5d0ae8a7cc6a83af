"""Branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import Size
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.deciding import INVALID_SIZES, NO_FORM, Side, branch
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.values import Value
from samediff.ops.arranging.rearranging import flip
from samediff.ops.control.loops import CarriedTypes, common_length, with_rows

Step = Callable[[SDVariable, list[SDVariable]], Sequence[SDVariable]]
"""From the pass's number and the state to whether to go on, the next state, and rows to stack."""


@form("cond")
def _cond(
    onnx: OnnxGraph, operands: Sequence[SDVariable], if_true: Subgraph, if_false: Subgraph
) -> list[SDVariable]:
    predicate, *given = operands
    if predicate.stored is not None:
        return (if_true if predicate.stored else if_false).inline(onnx, given)
    sides = []
    for chosen, other in ((if_true, if_false), (if_false, if_true)):
        try:
            with onnx.body() as start:
                sides.append(Side(start, chosen.inline(onnx, given)))
        except NO_FORM:
            raise
        except INVALID_SIZES:
            # It is a branch for other sizes, which no valid feeds take.
            return other.inline(onnx, given)
    return branch(onnx, predicate, *sides)


def loop(
    onnx: OnnxGraph,
    count: Size | SDVariable | None,
    condition: SDVariable | None,
    initial: Sequence[SDVariable],
    step: Step,
) -> list[SDVariable]:
    """The last state, and then the stacked rows, which need a `count` that is a size."""
    carried, bodies = CarriedTypes(onnx, [variable.type for variable in initial]), []
    is_settled = False
    while not is_settled:
        with onnx.body() as start:
            types = [TensorType(INT64, ()), TensorType(BOOL, ()), *carried.types]
            number, _, *state = parameters = [onnx.typed(Value(t.dtype), t) for t in types]
            goes_on, *results = step(number, state)
            bodies.append(onnx.closed(start, parameters, [goes_on, *results]))
            unchanged = dict(zip((v.type for v in state), carried.types, strict=True))
            with onnx.child(may_plan=False):
                is_settled = carried.cover([unchanged.get(v.type.plain, v.type) for v in results])
    limit = count if count is None or isinstance(count, SDVariable) else onnx.scalar(count)
    inputs = [x if x is None else onnx.value_of(x) for x in (limit, condition, *initial)]
    values = onnx.operation("Loop", inputs, [v.dtype for v in results], body=bodies[-1])
    outputs = [*map(onnx.typed, values, carried.types)]
    for i in range(len(initial), len(values)):
        assert not isinstance(count, SDVariable | None)
        # All rows are like the first, whose sizes follow from the initial state.
        _, first = bodies[0].results[1 + i]
        row = results[i].type if first.shape is None else first
        outputs.append(_stacked(onnx, values[i], with_rows(count, row), bodies[0].start))
    return outputs


def _stacked(onnx: OnnxGraph, value: Value, type: TensorType, start: int) -> SDVariable:
    """Without a single pass, a loop cannot tell the sizes of its rows."""
    type = onnx.bound(value, type, start)
    if type.shape is not None:
        value = onnx.node("Reshape", value, type.shape, allowzero=1)
    return onnx.typed(value, type)


def true(onnx: OnnxGraph) -> SDVariable:
    return onnx.literal(np.array(True))


@form("while")
def _while(onnx: OnnxGraph, operands: Sequence[SDVariable], body: Subgraph) -> list[SDVariable]:
    (first, *initial), given = operands[: len(body.results)], operands[len(body.results) :]
    results = loop(
        onnx, None, first, initial, lambda _, state: body.inline(onnx, [true(onnx), *state, *given])
    )
    return [onnx.literal(np.array(False)), *results]


@form("scan_rows")
def _scan(
    onnx: OnnxGraph,
    operands: Sequence[SDVariable],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool,
) -> list[SDVariable]:
    """As a `Loop`, since ONNX's `Scan` takes no lists, changing shapes or empty sequences."""
    xs, given = operands[carried : carried + scanned], operands[carried + scanned :]
    length = common_length(xs)

    def step(number: SDVariable, state: list[SDVariable]) -> list[SDVariable]:
        position = -number + (length - 1) if reverse else number
        rows = [onnx.typed(onnx.node("Gather", x, position), x.type.row) for x in xs]
        return [true(onnx), *body.inline(onnx, [*state, *rows, *given])]

    results = loop(onnx, length, None, operands[:carried], step)
    return [*results[:carried], *(flip(y, 0) if reverse else y for y in results[carried:])]
