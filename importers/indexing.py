"""Index vectors whose leading axes are a batch."""

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.operands import cast_to
from samediff.graph.types import describe, may_be_equal
from samediff.graph.variable import SDVariable


def with_coordinates(indices: SDVariable, batch_axes: int) -> SDVariable:
    """Each vector along the last axis, preceded by its own place along the batch axes."""
    if not batch_axes:
        return indices
    column = ops.base.concat([ops.base.shape(indices)[:-1], [1]])
    coordinates = []
    for axis in range(batch_axes):
        places = ops.base.arange(ops.base.size(indices, axis))
        along = ops.base.expand_dims(places, range(1, indices.rank - axis))
        coordinates.append(ops.base.broadcast_to(along, column))
    return ops.base.concat([*coordinates, cast_to(indices, INT64)], -1)


def gather_nd_in_batches(x: SDVariable, indices: SDVariable, batch_axes: int) -> SDVariable:
    """`gather_nd` for each item of the batch, whose axes `x` and `indices` share."""
    facts = x.graph.facts
    if batch_axes and not (
        0 < batch_axes < indices.rank
        and may_be_equal(facts, x.sizes[:batch_axes], indices.sizes[:batch_axes])
    ):
        raise ShapeError(
            f"expected {batch_axes} leading axes in common, "
            f"got {describe(facts, x.sizes)} and {describe(facts, indices.sizes)}"
        )
    return ops.base.gather_nd(x, with_coordinates(indices, batch_axes))
