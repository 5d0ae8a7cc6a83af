"""Reading at indices that span several axes. An index out of range is an error."""

from collections.abc import Sequence
from typing import Any

from samediff.errors import ShapeError
from samediff.graph.op import AnyOp, Gradients, composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Shape, product
from samediff.graph.types import (
    TensorType,
    broadcast_shapes,
    describe,
    normalize_axes,
    normalize_axis,
)
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.creation import positions_along
from samediff.ops.arranging.indexing import checked_positions, take_any_shape
from samediff.ops.arranging.shaping import flattened, require_shape
from samediff.ops.checks import in_range
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.views import (
    expand,
    merge_axes,
    narrow,
    permute,
    regroup,
    with_size,
)


def rows_and_positions(x: SDVariable, indices: SDVariable) -> tuple[SDVariable, SDVariable]:
    """`x` with the axes that the index vectors cover as one, and their positions along that."""
    facts = x.graph.facts
    depth = x.graph.current.fixed(indices.sizes[-1]) if indices.rank else None
    if depth is None or depth > x.rank:
        raise ShapeError(
            f"expected vectors of at most {x.rank} indices along the last axis, "
            f"got shape {describe(facts, indices.sizes)}"
        )
    flat = expand.on(x.graph)(0, indices.sizes[:-1])
    for axis, length in enumerate(x.sizes[:depth]):
        column = regroup(narrow(indices, indices.rank - 1, axis, 1), indices.sizes[:-1])
        flat = flat * length + checked_positions(column, length)
    return regroup(x, (product(x.sizes[:depth]), *x.sizes[depth:])), flat


def type_given_depth(
    op: AnyOp, inputs: Sequence[SDVariable], otherwise: TensorType, **attributes: Any
) -> TensorType:
    """The type of the op's expansion, if the length of the index vectors in input 1 allows one."""
    indices = inputs[1]
    if indices.rank and not isinstance(indices.graph.facts.current(indices.sizes[-1]), int):
        return otherwise
    with indices.graph.current.child():
        return op.expand(inputs, attributes)[0].type


@composite(onnx_name="GatherND", tensorflow_name="GatherNd", only_moves_data=True)
def gather_nd(x: Operand, indices: Indices, *, name: Name = None) -> SDVariable:
    """``x[tuple(vector)]`` for each vector along the last axis of `indices`.

    >>> SameDiff().gather_nd([[1, 2], [3, 4]], [[1, 0], [0, -1]]).eval().tolist()
    [3, 2]
    """
    return take_any_shape(*rows_and_positions(x, indices), 0)


@gather_nd.infers
def _gather_nd_type(x: SDVariable, indices: SDVariable) -> TensorType:
    return type_given_depth(gather_nd, [x, indices], TensorType(x.dtype, None))


def flat_positions(x: SDVariable, positions: SDVariable, axis: int, lengths: Shape) -> SDVariable:
    """In the flattened `x`, for positions along one axis and the first `lengths` of the others."""
    flat = positions * product(x.sizes[axis + 1 :])
    for i, length in enumerate(lengths):
        if i != axis:
            flat = flat + positions_along(x.graph, length, i, x.rank) * product(x.sizes[i + 1 :])
    return flat


@composite(onnx_name="GatherElements", only_moves_data=True)
def take_along_axis(
    x: Operand, indices: Indices, axis: int = -1, *, name: Name = None
) -> SDVariable:
    """``out[i, j] = x[i, indices[i, j]]`` for axis 1, and so on. The other axes broadcast.

    >>> SameDiff().take_along_axis([[1, 2], [3, 4]], [[1], [0]]).eval().tolist()
    [[2], [3]]
    """
    axis = normalize_axis(axis, x.rank)
    if indices.rank != x.rank:
        raise ShapeError(f"expected indices of rank {x.rank}, got shape {indices.shape}")
    shape = broadcast_shapes(x.graph.facts, with_size(x.sizes, axis, 1), indices.sizes)
    flat = flat_positions(x, checked_positions(indices, x.sizes[axis]), axis, x.sizes)
    return take_any_shape(flattened(x), regroup(flat, shape), 0)


@composite(onnx_name="ReverseSequence", tensorflow_name="ReverseSequence", only_moves_data=True)
def reverse_sequence(
    x: Operand, lengths: Indices, time_axis: int = 1, batch_axis: int = 0, *, name: Name = None
) -> SDVariable:
    """Reverse the first ``lengths[i]`` steps of sequence i, and leave its padding in place.

    >>> SameDiff().reverse_sequence([[1, 2, 0], [3, 4, 5]], [2, 3]).eval().tolist()
    [[2, 1, 0], [5, 4, 3]]
    """
    leading = normalize_axes((batch_axis, time_axis), x.rank)
    order = [*leading, *(axis for axis in range(x.rank) if axis not in leading)]
    x = permute(x, order)
    batch, time = x.sizes[:2]
    require_shape("lengths", lengths, (batch,))
    problem = "expected lengths of 0 or more and below {limit}, got {value}"
    ends = regroup(in_range(lengths, 0, time + 1, problem), (batch, 1))
    steps = positions_along(x.graph, time, 1, 2)
    sources = where(steps < ends, ends - 1 - steps, steps)
    flat = sources + positions_along(x.graph, batch, 0, 2) * time
    reversed_ = take_any_shape(merge_axes(x, 0), flat, 0)
    return permute(reversed_, [order.index(axis) for axis in range(x.rank)])


@reverse_sequence.do_diff
def _reverse_sequence_diff(
    lengths: SDVariable, time_axis: int, batch_axis: int, grad: SDVariable
) -> Gradients:
    return reverse_sequence(grad, lengths, time_axis, batch_axis), None
