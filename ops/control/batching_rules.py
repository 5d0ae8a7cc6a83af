"""How each primitive is batched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.graph.sizes import Shape, Size, product
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import (
    Mask,
    batched_among,
    batches,
    masks_results,
    rows_like,
    vectorize,
)
from samediff.ops.control.branches import cond_op
from samediff.ops.control.calls import after
from samediff.ops.control.loops import repeat, row_type, scan, scan_rows, while_op
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import (
    expand,
    join,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
    with_size,
)

Inputs = Sequence[SDVariable]


def _with_rows(inputs: Inputs, mask: Mask, wanted: Mask | None = None) -> list[SDVariable]:
    """The inputs, repeated for each row where they are wanted batched and are not."""
    first = batched_among(inputs, mask)[0]
    triples = zip(inputs, mask, [True] * len(mask) if wanted is None else wanted, strict=True)
    return [rows_like(x, first, False) if want and not has else x for x, has, want in triples]


def _moved(x: SDVariable, source: int, destination: int) -> SDVariable:
    axes = [axis for axis in range(x.rank) if axis != source]
    return permute(x, [*axes[:destination], source, *axes[destination:]])


def _merged(x: SDVariable, axis: int) -> SDVariable:
    """The axis and the next as one."""
    return regroup(x, (*x.sizes[:axis], product(x.sizes[axis : axis + 2]), *x.sizes[axis + 2 :]))


@batches(regroup)
def _regroup(inputs: Inputs, mask: Mask, shape: Shape) -> SDVariable:
    return regroup(inputs[0], (inputs[0].sizes[0], *shape))


@batches(permute)
def _permute(inputs: Inputs, mask: Mask, axes: Sequence[int]) -> SDVariable:
    return permute(inputs[0], (0, *(axis + 1 for axis in axes)))


@batches(expand)
def _expand(inputs: Inputs, mask: Mask, shape: Shape) -> SDVariable:
    count, *row = inputs[0].sizes
    return expand(
        regroup(inputs[0], (count, *[1] * (len(shape) - len(row)), *row)), (count, *shape)
    )


@batches(window)
def _window(
    inputs: Inputs, mask: Mask, starts: Shape, steps: Sequence[int], shape: Shape
) -> SDVariable:
    return window(inputs[0], (0, *starts), (1, *steps), (inputs[0].sizes[0], *shape))


@batches(unwindow)
def _unwindow(
    inputs: Inputs, mask: Mask, starts: Shape, steps: Sequence[int], shape: Shape
) -> SDVariable:
    return unwindow(inputs[0], (0, *starts), (1, *steps), (inputs[0].sizes[0], *shape))


@batches(join)
def _join(inputs: Inputs, mask: Mask, axis: int) -> SDVariable:
    return join(_with_rows(inputs, mask), axis + 1)


@batches(reduce)
def _reduce(inputs: Inputs, mask: Mask, kind: Reduction, axes: Sequence[int]) -> SDVariable:
    return reduce(inputs[0], kind, [axis + 1 for axis in axes])


@batches(after)
def _after(inputs: Inputs, mask: Mask) -> SDVariable:
    return after(*inputs)


@masks_results(after)
def _after_mask(mask: Mask) -> Mask:
    return mask[:1]


@batches(contract)
def _contract(inputs: Inputs, mask: Mask) -> SDVariable:
    a, b = inputs
    if not mask[1] and b.rank == 2:
        return regroup(contract(_merged(a, 0), b), (*a.sizes[:-1], b.sizes[-1]))
    if not mask[0] and a.rank == 2:
        return swap_last_axes(_contract([swap_last_axes(b), swap_last_axes(a)], [True, False]))
    return contract(*_with_rows(inputs, mask))


def _offset_by_row(indices: SDVariable, length: Size) -> SDVariable:
    """Each row's indices, into that row's own stretch of one long axis."""
    count = indices.sizes[0]
    return _merged(indices + regroup(iota.on(indices.graph)(count) * length, (count, 1)), 0)


@batches(take)
def _take(inputs: Inputs, mask: Mask, axis: int) -> SDVariable:
    x, indices = inputs
    if not mask[1]:
        return take(x, indices, axis + 1)
    if mask[0]:
        taken = take(
            _merged(_moved(x, 0, axis), axis), _offset_by_row(indices, x.sizes[axis + 1]), axis
        )
    else:
        taken = take(x, _merged(indices, 0), axis)
    return _moved(regroup(taken, with_size(taken.sizes, axis, *indices.sizes)), axis, 0)


@batches(untake)
def _untake(inputs: Inputs, mask: Mask, axis: int, length: Size) -> SDVariable:
    if not mask[1]:
        return untake(inputs[0], inputs[1], axis + 1, length)
    x, indices = _with_rows(inputs, mask)
    count = x.sizes[0]
    flat = untake(
        _merged(_moved(x, 0, axis), axis), _offset_by_row(indices, length), axis, count * length
    )
    return _moved(regroup(flat, with_size(flat.sizes, axis, count, length)), axis, 0)


def _loop_masks(body: Subgraph, mask: Mask, carried: int) -> tuple[list[bool], list[bool]]:
    """Which of a loop's operands have to be batched, and which of its results then are."""
    affected = body.affected((i for i, is_batched in enumerate(mask) if is_batched), carried)
    operands = [parameter in affected for parameter in body.parameters]
    return operands, [*operands[:carried], *(y in affected for y in body.results[carried:])]


def _batched_body(
    body: Subgraph, types: Any, mask: Mask, wanted: Mask | None, like: SDVariable
) -> Subgraph:
    return trace(like.graph.current, types, lambda given: vectorize(body, given, mask, wanted))[0]


@masks_results(scan, scan_rows)
def _scan_mask(mask: Mask, body: Subgraph, carried: int, **_: Any) -> Mask:
    return _loop_masks(body, mask, carried)[1]


@batches(scan_rows)
def _scan(
    inputs: Inputs, mask: Mask, body: Subgraph, carried: int, scanned: int, reverse: bool, **_: Any
) -> list[SDVariable]:
    needed, results_mask = _loop_masks(body, mask, carried)
    operands = _with_rows(inputs, mask, needed)
    types = [operand.type for operand in operands]
    for i in range(carried, carried + scanned):
        operands[i] = _moved(operands[i], 0, 1) if needed[i] else operands[i]
        types[i] = row_type(operands[i])
    step = _batched_body(body, types, needed, results_mask, inputs[0])
    results = scan_rows(operands, step, carried, scanned, reverse)
    return [
        _moved(y, 1, 0) if i >= carried and results_mask[i] else y for i, y in enumerate(results)
    ]


@masks_results(while_op)
def _while_mask(mask: Mask, body: Subgraph) -> Mask:
    results = _loop_masks(body, mask, len(body.results))[1]
    return [True] * len(results) if results[0] else results


@masks_results(repeat)
def _repeat_mask(mask: Mask, body: Subgraph) -> Mask:
    return [
        mask[0] or is_batched for is_batched in _loop_masks(body, mask[1:], len(body.results))[1]
    ]


@batches(while_op)
def _while(inputs: Inputs, mask: Mask, body: Subgraph) -> list[SDVariable] | None:
    needed, results_mask = _loop_masks(body, mask, len(body.results))
    if results_mask[0]:
        return None  # Each row makes its own number of passes.
    operands = _with_rows(inputs, mask, needed)
    types = [operand.type.plain for operand in operands]
    return while_op(operands, _batched_body(body, types, needed, results_mask, inputs[0]))


@batches(cond_op)
def _cond(
    inputs: Inputs, mask: Mask, if_true: Subgraph, if_false: Subgraph
) -> list[SDVariable] | None:
    if mask[0]:
        return None  # No row may run the branch that it does not take.
    types = [operand.type for operand in inputs[1:]]
    return cond_op(
        inputs, *(_batched_body(b, types, mask[1:], None, inputs[0]) for b in (if_true, if_false))
    )
