"""How each primitive is batched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from samediff.graph.graph import Graph
from samediff.graph.sizes import Shape, Size, open_size
from samediff.graph.subgraph import Subgraph, trace
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import (
    Mask,
    all_with_rows,
    batches,
    can_vectorize,
    masks_results,
    row_types,
    vectorize,
)
from samediff.ops.control.branches import cond_op
from samediff.ops.control.calls import after
from samediff.ops.control.loops import (
    scan,
    scan_rows,
    settled_types,
    while_op,
    with_rows,
)
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.patches import patches, unpatch
from samediff.ops.primitives.reduce import Reduction, reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import (
    expand,
    join,
    merge_axes,
    move_axis,
    permute,
    regroup,
    swap_last_axes,
    unwindow,
    window,
    with_size,
)

Inputs = Sequence[SDVariable]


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


@batches(patches)
def _patches(inputs: Inputs, mask: Mask, **geometry: Any) -> SDVariable:
    return patches(inputs[0], **geometry)


@batches(unpatch)
def _unpatch(inputs: Inputs, mask: Mask, shape: Shape, **geometry: Any) -> SDVariable:
    return unpatch(inputs[0], shape=(inputs[0].sizes[0], *shape), **geometry)


@batches(join)
def _join(inputs: Inputs, mask: Mask, axis: int) -> SDVariable:
    return join(all_with_rows(inputs, mask), axis + 1)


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
        return regroup(contract(merge_axes(a, 0), b), (*a.sizes[:-1], b.sizes[-1]))
    if not mask[0] and a.rank == 2:
        return swap_last_axes(_contract([swap_last_axes(b), swap_last_axes(a)], [True, False]))
    return contract(*all_with_rows(inputs, mask))


def _offset_by_row(indices: SDVariable, length: Size) -> SDVariable:
    """Each row's indices, into that row's own stretch of one long axis."""
    count = indices.sizes[0]
    return merge_axes(indices + regroup(iota.on(indices.graph)(count) * length, (count, 1)), 0)


@batches(take)
def _take(inputs: Inputs, mask: Mask, axis: int) -> SDVariable:
    x, indices = inputs
    if not mask[1]:
        return take(x, indices, axis + 1)
    if mask[0]:
        taken = take(
            merge_axes(move_axis(x, 0, axis), axis),
            _offset_by_row(indices, x.sizes[axis + 1]),
            axis,
        )
    else:
        taken = take(x, merge_axes(indices, 0), axis)
    return move_axis(regroup(taken, with_size(taken.sizes, axis, *indices.sizes)), axis, 0)


@batches(untake)
def _untake(inputs: Inputs, mask: Mask, axis: int, length: Size, kind: Reduction) -> SDVariable:
    if not mask[1]:
        return untake(inputs[0], inputs[1], axis + 1, length, kind)
    x, indices = all_with_rows(inputs, mask)
    count = x.sizes[0]
    flat = untake(
        merge_axes(move_axis(x, 0, axis), axis),
        _offset_by_row(indices, length),
        axis,
        count * length,
        kind,
    )
    return move_axis(regroup(flat, with_size(flat.sizes, axis, count, length)), axis, 0)


def _loop_masks(body: Subgraph, mask: Mask, carried: int) -> tuple[list[bool], list[bool]]:
    """Which of a loop's operands have to be batched, and which of its results then are."""
    affected = body.affected((i for i, is_batched in enumerate(mask) if is_batched), carried)
    operands = [parameter in affected for parameter in body.parameters]
    if not can_vectorize(body, operands):  # Then even shapes may differ between the rows.
        return [*[True] * carried, *mask[carried:]], [True] * len(body.results)
    return operands, [*operands[:carried], *(y in affected for y in body.results[carried:])]


def _batched_body(
    graph: Graph, body: Subgraph, types: Sequence[TensorType], mask: Mask, wanted: Mask | None
) -> Subgraph:
    """`types` are those for one row."""
    count, pairs = open_size(), zip(body.usable_types(graph, types), mask, strict=True)
    batched_types = [with_rows(count, type) if is_batched else type for type, is_batched in pairs]
    return trace(graph, batched_types, lambda given: vectorize(body, given, mask, wanted))[0]


@masks_results(scan, scan_rows)
def _scan_mask(mask: Mask, body: Subgraph, carried: int, **_: Any) -> Mask:
    return _loop_masks(body, mask, carried)[1]


@batches(scan_rows)
def _scan(
    inputs: Inputs, mask: Mask, body: Subgraph, carried: int, scanned: int, reverse: bool, **_: Any
) -> list[SDVariable]:
    needed, results_mask = _loop_masks(body, mask, carried)
    operands = all_with_rows(inputs, mask, needed)
    graph, types = inputs[0].graph.current, row_types(operands, needed)
    for i in range(carried, carried + scanned):
        operands[i] = move_axis(operands[i], 0, 1) if needed[i] else operands[i]
        types[i] = TensorType(types[i].dtype, operands[i].sizes[1 + needed[i] :])
    types[:carried] = settled_types(graph, body, types[:carried], types[carried:])[0]
    step = _batched_body(graph, body, types, needed, results_mask)
    results = scan_rows(operands, step, carried, scanned, reverse)
    return [
        move_axis(y, 1, 0) if i >= carried and results_mask[i] else y for i, y in enumerate(results)
    ]


@masks_results(while_op)
def _while_mask(mask: Mask, body: Subgraph) -> Mask:
    results = _loop_masks(body, mask, len(body.results))[1]
    return [True] * len(results) if results[0] else results


@batches(while_op)
def _while(inputs: Inputs, mask: Mask, body: Subgraph) -> list[SDVariable] | None:
    needed, results_mask = _loop_masks(body, mask, len(body.results))
    if results_mask[0]:
        return None  # Each row makes its own number of passes.
    operands = all_with_rows(inputs, mask, needed)
    graph, types, carried = inputs[0].graph.current, row_types(operands, needed), len(body.results)
    types[:carried], _ = settled_types(graph, body, types[:carried], types[carried:])
    return while_op(operands, _batched_body(graph, body, types, needed, results_mask))


@batches(cond_op)
def _cond(
    inputs: Inputs, mask: Mask, if_true: Subgraph, if_false: Subgraph
) -> list[SDVariable] | None:
    if mask[0]:
        return None  # No row may run the branch that it does not take.
    graph, types = inputs[0].graph.current, row_types(inputs[1:], mask[1:])
    return cond_op(
        inputs, *(_batched_body(graph, b, types, mask[1:], None) for b in (if_true, if_false))
    )
