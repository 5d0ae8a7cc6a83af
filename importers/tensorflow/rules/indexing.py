"""Gathering and scattering. An index that is negative or too large is an error, as on a CPU."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from samediff import ops
from samediff.errors import ArgumentError, OutOfRangeError
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import product
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.settings import one_integer
from samediff.importers.tensorflow.rules.inputs import from_front
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.checks import checked, in_range
from samediff.ops.primitives.reduce import Reduction

Policy: TypeAlias = Literal["", "DEFAULT", "ERROR", "IGNORE"]


@TENSORFLOW.rule("Gather")
def gather_rows(x: SDVariable, indices: SDVariable, *, validate_indices: bool = True) -> SDVariable:
    """TensorFlow too validates whatever the attribute says."""
    return ops.base.gather(x, from_front(indices))


@TENSORFLOW.rule("GatherV2")
def gather(x: SDVariable, indices: SDVariable, axis: Known, *, batch_dims: int = 0) -> SDVariable:
    along = one_integer(axis, "the axis")
    count = batch_dims + indices.rank if batch_dims < 0 else batch_dims
    if not count:
        return ops.base.gather(x, from_front(indices), along)
    along = normalize_axis(along, x.rank)
    if not 0 < count <= min(along, indices.rank):
        raise ArgumentError(
            f"expected batch_dims within the indices' rank of {indices.rank} and up to the axis "
            f"{along}, got {batch_dims}"
        )
    batch, own = x.sizes[:count], indices.sizes[count:]
    require_shape("indices", indices, (*batch, *own))
    # The batch and the indexed axis merge, so that one gather serves all of the batch.
    length, between, later = x.sizes[along], range(count, along), range(along + 1, x.rank)
    rows = ops.base.flatten(
        ops.base.transpose(x, [*range(count), along, *between, *later]), 0, count
    )
    starts = ops.base.reshape(ops.base.arange(product(batch)) * length, [*batch, *[1] * len(own)])
    problem = "index {value} is out of range for an axis of size {limit}"
    found = ops.base.gather(rows, starts + in_range(indices, 0, length, problem))
    moved = range(indices.rank, indices.rank + len(between))
    order = [*range(count), *moved, *range(count, indices.rank), *range(moved.stop, found.rank)]
    return ops.base.transpose(found, order)


def _with_spare_row(x: SDVariable, indices: SDVariable) -> tuple[SDVariable, SDVariable]:
    """`x` with one more row, of zeros, and the index vectors with the bad ones leading there."""
    depth = ops.base.shape(indices)[-1]
    limits, wide = ops.base.shape(x)[:depth], ops.base.cast(indices, INT64)
    is_good = ops.base.all((wide >= 0) & (wide < limits), -1, keepdims=True)
    spare = ops.base.where(ops.base.arange(depth) == 0, limits, 0)
    return ops.nn.pad(x, [(0, 1), *[(0, 0)] * (x.rank - 1)]), ops.base.where(is_good, wide, spare)


@TENSORFLOW.rule("GatherNd")
def gather_nd(x: SDVariable, indices: SDVariable, *, bad_indices_policy: Policy = "") -> SDVariable:
    if bad_indices_policy == "IGNORE":
        return ops.base.gather_nd(*_with_spare_row(x, indices))
    return ops.base.gather_nd(x, from_front(indices))


def _scattering(reduction: Reduction | None, negates: bool = False) -> Callable[..., SDVariable]:
    def rule(
        x: SDVariable, indices: SDVariable, updates: SDVariable, *, bad_indices_policy: Policy = ""
    ) -> SDVariable:
        kind = "max" if x.dtype == BOOL and reduction == "sum" else reduction
        updates = -updates if negates else updates
        if bad_indices_policy == "IGNORE":
            return ops.base.scatter_nd(*_with_spare_row(x, indices), updates, kind)[:-1]
        return ops.base.scatter_nd(x, from_front(indices), updates, kind)

    return rule


SCATTERS = {
    "Update": _scattering(None),
    "Add": _scattering("sum"),
    "Sub": _scattering("sum", negates=True),
    "Min": _scattering("min"),
    "Max": _scattering("max"),
}
for _kind, _scatter in SCATTERS.items():
    TENSORFLOW.rule(f"TensorScatter{_kind}")(_scatter)
TENSORFLOW.rule("ScatterNdNonAliasingAdd")(SCATTERS["Add"])


@TENSORFLOW.rule("ScatterNd")
def scatter_into_zeros(
    indices: SDVariable, updates: SDVariable, shape: SDVariable, *, bad_indices_policy: Policy = ""
) -> SDVariable:
    zeros = ops.base.zeros(shape, updates.dtype)
    return SCATTERS["Add"](zeros, indices, updates, bad_indices_policy=bad_indices_policy)


@TENSORFLOW.rule("InplaceUpdate")
def update_rows(x: SDVariable, rows: SDVariable, values: SDVariable) -> SDVariable:
    """The in-place ops take rows modulo their count, and leave their input as it is."""
    return ops.base.scatter(x, rows % ops.base.size(x, 0), values)


@TENSORFLOW.rule("InplaceAdd")
def add_to_rows(x: SDVariable, rows: SDVariable, values: SDVariable) -> SDVariable:
    return ops.base.scatter(x, rows % ops.base.size(x, 0), values, reduction="sum")


@TENSORFLOW.rule("InplaceSub")
def subtract_from_rows(x: SDVariable, rows: SDVariable, values: SDVariable) -> SDVariable:
    return add_to_rows(x, rows, -values)


@TENSORFLOW.rule("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(*inputs: SDVariable) -> SDVariable:
    half = len(inputs) // 2
    return ops.base.dynamic_stitch(inputs[:half], inputs[half:])


@TENSORFLOW.rule("Where")
def true_indices(condition: SDVariable) -> SDVariable:
    return ops.base.transpose(ops.base.nonzero(condition))


@TENSORFLOW.rule("InvertPermutation")
def invert_permutation(permutation: SDVariable) -> SDVariable:
    return ops.base.cast(ops.base.invert_permutation(permutation), permutation.dtype)


def strides_of(shape: SDVariable) -> SDVariable:
    return ops.base.cumprod(shape, exclusive=True, reverse=True)


@TENSORFLOW.rule("UnravelIndex")
def unravel_index(indices: SDVariable, shape: SDVariable) -> SDVariable:
    is_inside = (indices >= 0) & (indices < ops.base.prod(shape))
    problem = "index {value} is out of range for the shape"
    flat = checked(indices, is_inside, OutOfRangeError.__name__, problem)[..., None]
    return ops.base.cast(ops.base.transpose(flat // strides_of(shape) % shape), indices.dtype)
