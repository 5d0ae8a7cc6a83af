"""If, Loop, Scan and SequenceMap."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.foreign import ForeignGraph
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import scalar
from samediff.importers.onnx.rules.sequences import as_optional, optional_get_element
from samediff.importers.rules import Use, here
from samediff.importers.translation import Body
from samediff.ops import lists
from samediff.ops.checks import checked
from samediff.ops.control.conventions import as_predicate
from samediff.ops.primitives.items import no_items

Variables: TypeAlias = list[SDVariable]
Step: TypeAlias = Callable[[SDVariable, Variables], tuple[Variables, Variables]]
"""From the number of a pass and the carried values to the next ones, and values to collect."""

# An empty list has to know what it will hold, which takes a trial pass. One for each time that
# a body is traced would cost time that is exponential in how deeply loops nest.
_list_types: WeakKeyDictionary[ForeignGraph, list[TensorType]] = WeakKeyDictionary()


def _require_outputs(body: Body, least: int) -> None:
    if (count := len(body.source.outputs)) < least:
        raise ModelFormatError(f"expected a body with {least} outputs, got {count}")


@ONNX.rule("If")
def if_(condition: SDVariable, *, then_branch: Body, else_branch: Body, node: Use) -> Variables:
    for branch in (then_branch, else_branch):
        _require_outputs(branch, len(node.outputs))
    # Exporters branch on sizes, and the branch that fixed sizes rule out need not fit them.
    if (known := then_branch.known(condition)) is not None and known.size == 1:
        return (then_branch if known.item() else else_branch)()
    return list(ops.base.cond(condition, then_branch, else_branch))


def _collect(
    goes_on: Callable[[SDVariable, Variables], SDVariable], step: Step, state: Variables, body: Body
) -> tuple[Variables, Variables]:
    """Run a while loop, and give its last state and lists of what its passes collect."""
    graph, first = here(), here().literal(np.zeros((), INT64))
    if len(body.source.outputs) > len(state) and body.source not in _list_types:
        with graph.child(may_plan=False) as trial:
            number, *given = (trial.parameter(v.type.plain) for v in (first, *state))
            _list_types[body.source] = [TensorType.list_of(y.type) for y in step(number, given)[1]]
    collected = [*map(no_items.on(graph), _list_types.get(body.source, ()))]

    def advance(number: SDVariable, *values: SDVariable) -> Variables:
        after, ys = step(number, list(values[: len(state)]))
        return [number + 1, *after, *map(lists.list_append, values[len(state) :], ys)]

    _, *results = ops.base.while_loop(
        lambda number, *values: goes_on(number, list(values)), advance, [first, *state, *collected]
    )
    return results[: len(state)], results[len(state) :]


def _never_stops_itself(body: Body) -> bool:
    """Whether a loop's body returns the condition that it is given, or a constant true."""
    source, name = body.source, body.source.outputs[0]
    for node in reversed(source.needed):
        if node.op_type == "Identity" and node.outputs == (name,):
            name = node.inputs[0]
    if name in source.inputs[1:2]:
        return True
    known = body.known(name)
    return known is not None and bool(known.all())


@ONNX.rule("Loop")
def loop(
    limit: SDVariable | None = None,
    condition: SDVariable | None = None,
    *initial: SDVariable,
    body: Body,
    node: Use,
) -> Variables:
    _require_outputs(body, 1 + max(len(initial), len(node.outputs)))
    collects = len(body.source.outputs) - 1 - len(initial)
    ranks = [body.source.input_ranks.get(name, 0) for name in body.source.inputs]
    returned: Variables = []

    def step(number: SDVariable, state: Variables) -> tuple[Variables, Variables]:
        pairs = zip((number, state[0]), ranks, strict=False)
        counters = [ops.base.reshape(v, (1,)) if rank else v for v, rank in pairs]
        goes_on, *results = body(*counters, *state[1:])
        returned[:] = results[: len(initial)]
        carried = map(_as_carried, returned, initial)
        return [as_predicate(here(), goes_on), *carried], results[len(initial) :]

    start = as_predicate(here(), True if condition is None else condition)
    most = None if limit is None else ops.base.cast(scalar(limit), INT64)
    is_counted = most is not None and (condition is None or _never_stops_itself(body))
    if most is not None and is_counted and (collects or most.type.known is not None):
        passes = ops.base.arange(most if condition is None else ops.base.where(start, most, 0))
        state, ys = ops.base.scan(lambda carry, i: step(i, carry), [start, *initial], passes)
    else:

        def goes_on(number: SDVariable, state: Variables) -> SDVariable:
            if most is None:
                return state[0]
            both: SDVariable = (number < most) & (start if is_counted else state[0])
            return both

        state, collected = _collect(goes_on, step, [start, *initial], body)
        ys = [*map(lists.list_stack, collected)]
    pairs = zip(state[1:], returned, strict=True)
    return [*(v if r.type.is_optional else optional_get_element(v) for v, r in pairs), *ys]


def _as_carried(result: SDVariable, initial: SDVariable) -> SDVariable:
    """A body that takes an optional value may return a plain one, and the other way round."""
    return as_optional(result) if initial.type.is_optional else optional_get_element(result)


def _one_each(name: str, flags: Sequence[int] | None, count: int) -> Sequence[int]:
    if flags and len(flags) != count:
        raise ModelFormatError(f"expected {count} numbers in {name}, got {len(flags)}")
    return flags or [0] * count


def _carried_count(operands: Sequence[SDVariable], scanned: int, body: Body, node: Use) -> int:
    if not 0 < scanned <= len(operands):
        raise ModelFormatError(f"expected 1 to {len(operands)} scan inputs, got {scanned}")
    _require_outputs(body, max(len(operands) - scanned, len(node.outputs)))
    return len(operands) - scanned


@ONNX.rule("Scan", since=9)
def scan(
    *operands: SDVariable,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] | None = None,
    scan_input_directions: Sequence[int] | None = None,
    scan_output_axes: Sequence[int] | None = None,
    scan_output_directions: Sequence[int] | None = None,
    node: Use,
) -> Variables:
    carried = _carried_count(operands, num_scan_inputs, body, node)
    xs = list(operands[carried:])
    axes = _one_each("scan_input_axes", scan_input_axes, len(xs))
    directions = _one_each("scan_input_directions", scan_input_directions, len(xs))
    xs = [_directed(_moved(x, a, 0), d) for x, a, d in zip(xs, axes, directions, strict=True)]

    def step(before: Variables, rows: Variables) -> tuple[Variables, Variables]:
        results = body(*before, *rows)
        return results[:carried], results[carried:]

    state, ys = ops.base.scan(step, list(operands[:carried]), xs)
    axes = _one_each("scan_output_axes", scan_output_axes, len(ys))
    directions = _one_each("scan_output_directions", scan_output_directions, len(ys))
    ys = [_moved(_directed(y, d), 0, a) for y, a, d in zip(ys, axes, directions, strict=True)]
    return [*state, *ys]


def _moved(x: SDVariable, source: int, destination: int) -> SDVariable:
    return x if source == destination else lists.moveaxis(x, source, destination)


def _directed(rows: SDVariable, direction: int) -> SDVariable:
    return ops.base.flip(rows, 0) if direction else rows


@ONNX.rule("Scan", since=8)
def scan_batch(
    lengths: SDVariable | None = None,
    *operands: SDVariable,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] | None = None,
    node: Use,
) -> Variables:
    """Every operand has a batch axis first. Results are zero past the end of a sequence."""
    carried = _carried_count(operands, num_scan_inputs, body, node)
    state, xs = operands[:carried], operands[carried:]
    steps = ops.base.size(xs[0], 1)
    if lengths is None:
        lengths = ops.base.broadcast_to(steps, [ops.base.size(xs[0], 0)])
    flags = _one_each("directions", directions, len(xs))
    rows = [
        ops.base.reverse_sequence(x, lengths) if d else x for x, d in zip(xs, flags, strict=True)
    ]

    def step(before: Variables, row: Variables) -> tuple[Variables, Variables]:
        results, is_inside = body(*before, *row[1:]), row[0]
        otherwise = [*before, *map(ops.base.zeros_like, results[carried:])]
        kept = [ops.base.where(is_inside, *pair) for pair in zip(results, otherwise, strict=True)]
        return kept[:carried], kept[carried:]

    def sequence(_: None, given: Variables) -> tuple[None, Variables]:
        last, ys = ops.base.scan(step, given[:carried], given[carried:])
        return None, [*last, *ys]

    inside = ops.base.arange(steps) < ops.base.expand_dims(lengths, 1)
    return list(ops.base.scan(sequence, None, [*state, inside, *rows])[1])


@ONNX.rule("SequenceMap")
def sequence_map(first: SDVariable, *others: SDVariable, body: Body, node: Use) -> Variables:
    _require_outputs(body, len(node.outputs))
    length = lists.list_length(first)
    for other in (lists.list_length(x) for x in others if x.type.element):
        problem = "expected sequences of one length, got {value} items and another number"
        length = checked(length, length == other, ShapeError.__name__, problem)

    def step(number: SDVariable, _: Variables) -> tuple[Variables, Variables]:
        given = (lists.list_get(x, number) if x.type.element else x for x in (first, *others))
        return [], body(*given)

    return _collect(lambda number, _: number < length, step, [], body)[1]
