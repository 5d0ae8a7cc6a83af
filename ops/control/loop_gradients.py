"""The gradients of loops.

That of a scan is a scan in the other direction, over values that the forward loop saves. A while
loop counts its passes, and is then differentiated as a scan of that length.
"""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from samediff.autodiff.gradients import (
    added,
    gradient_type,
    or_zero,
    reached_gradients,
    through_expansion,
)
from samediff.graph.dtypes import INT64, widened
from samediff.graph.graph import Graph
from samediff.graph.op import Gradients
from samediff.graph.operands import cast_to
from samediff.graph.subgraph import Subgraph, close, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors, replay
from samediff.ops.arranging.broadcasting import zero_gradient
from samediff.ops.control.loops import repeat, scan_rows, scan_types, while_op
from samediff.ops.primitives.items import no_items, read_item, write_item
from samediff.ops.primitives.sources import iota


@while_op.do_diff
def _while_diff(
    operands: list[SDVariable],
    body: Subgraph,
    out: list[SDVariable],
    grad: list[SDVariable | None],
    wanted: Sequence[int],
) -> Gradients:
    graph, types = out[0].graph.current, [result.type for result in out]
    (again, *_) = graph.add_node(repeat, [out[1], *operands], {"body": body}, types)
    assert again.node is not None
    return (through_expansion(again.node, grad, [i + 1 for i in wanted])[1:],)


@attrs.frozen
class _Pass:
    """One pass of a loop, forward and backward.

    Attributes:
        seeds: By the position of a result, the parameter that stands for its gradient.
        slopes: By the position of an operand, its gradient.
    """

    graph: Graph
    parameters: list[SDVariable]
    results: list[SDVariable]
    seeds: dict[int, SDVariable]
    slopes: dict[int, SDVariable]


def _differentiate_pass(
    graph: Graph,
    body: Subgraph,
    types: Sequence[TensorType],
    carried: int,
    seeded: set[int],
    wanted: Sequence[int],
) -> _Pass:
    """Only what both depends on a wanted operand and leads to a seeded result gets a gradient."""
    affected = body.affected(wanted, carried)
    varying = [
        i for i, p in enumerate(body.parameters) if p in affected and types[i].is_differentiable
    ]
    active = {
        i for i in seeded if (body.parameters if i < carried else body.results)[i] in affected
    }
    with graph.child(may_plan=False) as joint:
        parameters = [*map(joint.parameter, types)]
        results = body.inline(joint, parameters)
        while True:
            seeds = {i: joint.parameter(gradient_type(results[i].type)) for i in sorted(active)}
            pairs = [(results[i], seed) for i, seed in seeds.items()]
            found = reached_gradients(pairs, [parameters[i] for i in varying])
            slopes = {
                i: slope for i, slope in zip(varying, found, strict=True) if slope is not None
            }
            if active.issuperset(i for i in slopes if i < carried):
                break
            active.update(i for i in slopes if i < carried)
        slopes |= {i: or_zero(slopes.get(i), parameters[i]) for i in seeds if i < carried}
    return _Pass(joint, parameters, results, seeds, slopes)


def _widened(x: SDVariable) -> SDVariable:
    """A total in 16 bits would stop growing after a few thousand passes."""
    return cast_to(x, widened(x.dtype))


@attrs.frozen
class _Saved:
    """What the backward pass needs of the forward one.

    Attributes:
        stacked: Values of one shape in all passes, each with the tensor whose rows they are.
        taped: The others, each with the list that holds them.
    """

    stacked: dict[SDVariable, SDVariable]
    taped: dict[SDVariable, SDVariable]


@attrs.frozen
class _Loop:
    graph: Graph
    operands: list[SDVariable]
    carried: int
    scanned: int
    reverse: bool
    recurrence: Subgraph | None
    step: _Pass

    @property
    def outer(self) -> slice:
        return slice(self.carried + self.scanned, None)

    def passes(self) -> SDVariable:
        return iota.on(self.graph)(self.operands[self.carried].sizes[0])

    def forward(self) -> _Saved:
        """Run the loop again, saving. Where all is stacked, it merges with the original."""
        step, carried, facts = self.step, self.carried, self.graph.facts
        rows = slice(carried, self.outer.start)
        given = dict(zip(step.parameters[rows], self.operands[rows], strict=True))
        whole = Subgraph(tuple(step.parameters), tuple(step.results))
        # What is the same in all passes, or is only arithmetic on sizes, is computed again.
        changing = {v for v in whole.affected(range(self.outer.start)) if v.type.known is None}
        used = [v for v in ancestors(step.slopes.values(), changing.__contains__) if v in changing]

        def has_one_shape(v: SDVariable) -> bool:
            return (
                not v.type.element
                and v.type.shape is not None
                and all(map(facts.is_bound, v.sizes))
            )

        stacked = [v for v in used if v not in given and has_one_shape(v)]
        taped = [v for v in used if v not in given and not has_one_shape(v)]
        body, _ = close(step.graph, step.parameters, [*step.results[:carried], *stacked, *taped])
        if taped:
            results = self._run_with_tapes(body, len(taped))
        else:
            results = scan_rows(
                self.operands, body, carried, self.scanned, self.reverse, self.recurrence
            )
        tapes, stacks = results[carried : carried + len(taped)], results[carried + len(taped) :]
        return _Saved(
            given | dict(zip(stacked, stacks, strict=True)), dict(zip(taped, tapes, strict=True))
        )

    def _run_with_tapes(self, body: Subgraph, count: int) -> list[SDVariable]:
        """The loop, with the last results of `body` written to lists that it also carries."""
        carried = self.carried
        tapes = [no_items.on(self.graph)(TensorType.list_of(v.type)) for v in body.results[-count:]]

        def extended(given: list[SDVariable]) -> list[SDVariable]:
            lists, position = given[carried : carried + count], given[carried + count]
            results = body.inline(position.graph, [*given[:carried], *given[carried + count + 1 :]])
            written = [
                write_item(t, position, v) for t, v in zip(lists, results[-count:], strict=True)
            ]
            return [*results[:carried], *written, *results[carried:-count]]

        types = [parameter.type for parameter in body.parameters]
        types[carried:carried] = [*(tape.type for tape in tapes), TensorType(INT64, ())]
        operands = [*self.operands[:carried], *tapes, self.passes(), *self.operands[carried:]]
        writing, _ = trace(self.graph, types, extended)
        return scan_rows(operands, writing, carried + count, self.scanned + 1, self.reverse)

    def backward(self, saved: _Saved, incoming: dict[int, SDVariable]) -> dict[int, SDVariable]:
        """The gradients of the operands, by position."""
        step, carried = self.step, self.carried
        through = [i for i in step.seeds if i < carried]
        summed = [i for i in step.slopes if i >= self.outer.start]
        stacked = [i for i in step.slopes if carried <= i < self.outer.start]
        rows = saved.stacked | {step.seeds[i]: incoming[i] for i in step.seeds if i >= carried}
        carries = [
            *(incoming[i] for i in through),
            *(_widened(zero_gradient(self.operands[i])) for i in summed),
        ]

        with self.graph.child(may_plan=False) as body:
            seeds = {step.seeds[i]: body.parameter(step.seeds[i].type) for i in through}
            outer = {
                variable: body.parameter(variable.type) for variable in step.parameters[self.outer]
            }
            totals = [
                body.parameter(_widened(zero_gradient(outer[step.parameters[i]])).type)
                for i in summed
            ]
            position = body.parameter(TensorType(INT64, ()))
            row = {variable: body.parameter(variable.type) for variable in rows}
            read = {variable: read_item(tape, position) for variable, tape in saved.taped.items()}
            wanted = [step.slopes[i] for i in (*through, *summed, *stacked)]
            slopes = replay(body, wanted, seeds | row | read | outer)
            for i, total in enumerate(totals, len(through)):
                slopes[i] = added(total, _widened(slopes[i]))
            parameters = [*seeds.values(), *totals, position, *row.values(), *outer.values()]
            closed, tapes = close(body, parameters, slopes)
        operands = [*carries, self.passes(), *rows.values(), *self.operands[self.outer], *tapes]
        results = scan_rows(
            operands,
            closed,
            len(carries),
            1 + len(rows),
            not self.reverse,
            totals=range(len(through), len(carries)),
        )
        return dict(zip((*through, *summed, *stacked), results, strict=True))


@scan_rows.do_diff
def _scan_diff(
    operands: list[SDVariable],
    body: Subgraph,
    carried: int,
    scanned: int,
    reverse: bool,
    recurrence: Subgraph | None,
    out: list[SDVariable],
    grad: list[SDVariable | None],
    wanted: Sequence[int],
) -> Gradients:
    graph = out[0].graph.current
    types, _ = scan_types(operands, body, carried, scanned)
    seeded = {i for i, gradient in enumerate(grad) if gradient is not None}
    step = _differentiate_pass(
        graph, body, body.usable_types(graph, types), carried, seeded, wanted
    )
    found = {}
    if step.slopes:
        loop = _Loop(graph, operands, carried, scanned, reverse, recurrence, step)
        found = loop.backward(loop.forward(), {i: or_zero(grad[i], out[i]) for i in step.seeds})
    return ([*map(found.get, range(len(operands)))],)
