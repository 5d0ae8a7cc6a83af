"""The ops behind `while_loop` and `scan`.

The operands of a loop are its carried values, then what it scans, then what its body takes from
outside. The body has a parameter for each, and returns the next carried values first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64, Array
from samediff.graph.graph import Graph
from samediff.graph.op import composite, primitive
from samediff.graph.registry import Family
from samediff.graph.signature import Independent
from samediff.graph.sizes import Expr, Size, nested_expressions, open_size, symbols
from samediff.graph.subgraph import Subgraph
from samediff.graph.types import TensorType, common_type, describe
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.items import stacked
from samediff.ops.primitives.sources import iota

Body: TypeAlias = Callable[[tuple[Array, ...]], Sequence[Array]]
"""A subgraph as an array implementation sees it."""


class CarriedTypes:
    """Loosens the types of a loop's initial values until they hold in every pass."""

    def __init__(self, graph: Graph, initial: Sequence[TensorType]) -> None:
        self.types = [type.plain for type in initial]
        self._facts = graph.facts
        self._initial_sizes = self._open_sizes()

    def _open_sizes(self) -> set[Expr]:
        return {size for type in self.types for size in nested_expressions(type.shape)}

    def cover(self, results: Sequence[TensorType]) -> bool:
        """Whether the types hold for a pass's results. If not, they are loosened until they do."""
        loosened = self._open_sizes() - self._initial_sizes
        pairs = zip(self.types, results, strict=False)
        before = self.types
        self.types = [common_type(self._facts, a, b, loosened) for a, b in pairs]
        return self.types == before


def settled_types(
    graph: Graph, body: Subgraph, initial: Sequence[TensorType], others: Sequence[TensorType]
) -> tuple[list[TensorType], list[TensorType]]:
    """Types that hold for the carried values in every pass, and those of the further results."""
    carried = CarriedTypes(graph, initial)
    while not carried.cover(results := body.result_types(graph, [*carried.types, *others])):
        pass
    return carried.types, results[len(initial) :]


@primitive(op_name="while", family=Family.LOGIC, op_num=101, only_moves_data=True, wants_types=True)
def while_op(operands: Sequence[Independent], body: Subgraph) -> list[TensorType]:
    """Run the body for as long as the first carried value is true. The second counts the passes."""
    types, carried = [operand.type for operand in operands], len(body.results)
    return settled_types(operands[0].graph.current, body, types[:carried], types[carried:])[0]


@while_op.computes
def _while(xp: Any, *operands: Array, body: Body, types: Sequence[TensorType]) -> list[Array]:
    state: Sequence[Array] = [value.copy() for value in operands[: len(types)]]
    outer = operands[len(types) :]
    while state[0]:
        state = body((*state, *outer))
    return list(state)


def row_type(x: SDVariable) -> TensorType:
    return x.type.row


def with_rows(count: Size, row: TensorType) -> TensorType:
    return TensorType(row.dtype, None if row.shape is None else (count, *row.shape))


def common_length(xs: Sequence[SDVariable]) -> Size:
    """The size of the first axis, which all of them must have."""
    facts = xs[0].graph.facts
    shapes = [x.type.shape for x in xs if x.type.shape is not None]
    if not all(shapes) or any(facts.equal(s[0], shapes[0][0]) is False for s in shapes):
        shown = " and ".join(str(describe(facts, shape)) for shape in shapes)
        raise ShapeError(f"expected tensors with a first axis of one size, got {shown}")
    lengths = [shape[0] for shape in shapes]
    return min(lengths, key=lambda size: not isinstance(size, int)) if lengths else open_size()


def scan_types(
    operands: Sequence[SDVariable], body: Subgraph, carried: int, scanned: int
) -> tuple[list[TensorType], list[TensorType]]:
    """The types of the body's parameters, and those of the loop's results."""
    xs = operands[carried : carried + scanned]
    length = common_length(xs)
    others = [*map(row_type, xs), *(operand.type for operand in operands[carried + scanned :])]
    initial = [operand.type for operand in operands[:carried]]
    carries, ys = settled_types(xs[0].graph.current, body, initial, others)
    # A size that changes from pass to pass says nothing about a result's size.
    changing = {size for type in carries for size in nested_expressions(type.shape)}
    changing -= {size for type in initial for size in nested_expressions(type.shape)}
    unsteady = {symbol for size in changing for symbol in symbols(size)}
    rows = (
        y.map_sizes(lambda n: n if unsteady.isdisjoint(symbols(n)) else open_size()) for y in ys
    )
    return [*carries, *others], [*carries, *(with_rows(length, row) for row in rows)]


@composite(onnx_name="Scan", only_moves_data=True)
def scan(
    operands: Sequence[Independent],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool = False,
) -> list[SDVariable]:
    """Run the body on each row of the scanned operands, and stack its further results."""
    return scan_rows(operands, body, carried, scanned, reverse, recurrence=body)


@primitive(only_moves_data=True, wants_types=True)
def scan_rows(
    operands: Sequence[Independent],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool,
    recurrence: Subgraph | None = None,
    totals: Sequence[int] = (),
    length: Size | None = None,
) -> list[TensorType]:
    """`scan`, once ranks are known.

    Loops on the same operands and with the same `recurrence` carry the same values, and so run
    as one. The carried values at `totals` only sum up gradients, which a plan may take out of the
    loop. A plan gives the `length`, as it may drop all scanned operands.
    """
    return scan_types(operands, body, carried, scanned)[1]


@scan_rows.computes
def _scan_rows(
    xp: Any,
    *operands: Array,
    body: Body,
    carried: int,
    scanned: int,
    reverse: bool,
    length: int | None,
    types: Sequence[TensorType],
    **_: Any,
) -> list[Array]:
    state: Sequence[Array] = [value.copy() for value in operands[:carried]]
    xs, outer = operands[carried : carried + scanned], operands[carried + scanned :]
    order = -1 if reverse else 1
    ys = []
    for i in range(len(xs[0]) if length is None else length)[::order]:
        results = body((*state, *(x[i, ...] for x in xs), *outer))
        state = results[:carried]
        ys.append(results[carried:])
    columns = enumerate(types[carried:])
    return [*state, *(stacked(xp, [row[i] for row in ys[::order]], type) for i, type in columns)]


@composite(only_moves_data=True)
def repeat(operands: Sequence[Independent], body: Subgraph) -> list[SDVariable]:
    """Run the body as many times as the first operand says. The others are as for `while`."""
    (count, *rest), graph, carried = operands, operands[0].graph.current, len(body.results)
    passes = iota.on(graph)(graph.elements(count)[0])
    with graph.child() as inner:
        unused = inner.parameter(TensorType(INT64, ()))
    counted = Subgraph(
        (*body.parameters[:carried], unused, *body.parameters[carried:]), body.results
    )
    return scan([*rest[:carried], passes, *rest[carried:]], counted, carried, 1)
