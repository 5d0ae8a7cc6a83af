"""Sparse tensors, which come as index vectors, their values and a shape."""

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.indexing import strides_of
from samediff.importers.tensorflow.rules.inputs import from_front
from samediff.importers.tensorflow.rules.matrices import transposed_if
from samediff.ops.checks import checked


@TENSORFLOW.rule("SparseToDense")
def sparse_to_dense(
    indices: SDVariable,
    shape: SDVariable,
    values: SDVariable,
    default: SDVariable,
    *,
    validate_indices: bool = True,
) -> SDVariable:
    """The indices may come in any order, also where TensorFlow is told to insist on one."""
    vectors = indices if indices.rank == 2 else ops.base.reshape(indices, (-1, 1))
    return ops.base.scatter_nd(ops.base.broadcast_to(default, shape), from_front(vectors), values)


@TENSORFLOW.rule("SparseTensorDenseAdd")
def add_sparse(
    indices: SDVariable, values: SDVariable, shape: SDVariable, dense: SDVariable
) -> SDVariable:
    return ops.base.scatter_nd(
        ops.base.broadcast_to(dense, shape), from_front(indices), values, "sum"
    )


@TENSORFLOW.rule("SparseTensorDenseMatMul")
def sparse_matmul(
    indices: SDVariable,
    values: SDVariable,
    shape: SDVariable,
    dense: SDVariable,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> SDVariable:
    outer, inner = (1, 0) if adjoint_a else (0, 1)
    rows = ops.base.gather(transposed_if(adjoint_b, dense), from_front(indices[:, inner]))
    return ops.base.segment_reduce(values[:, None] * rows, indices[:, outer], shape[outer])


@TENSORFLOW.rule("SparseReorder")
def reorder(indices: SDVariable, values: SDVariable, shape: SDVariable) -> list[SDVariable]:
    order = ops.base.argsort(indices @ strides_of(shape))
    return [indices[order], values[order]]


@TENSORFLOW.rule("SparseReshape")
def reshape(indices: SDVariable, shape: SDVariable, wanted: SDVariable) -> list[SDVariable]:
    count = ops.base.prod(shape)
    new = ops.base.where(wanted == -1, count // abs(ops.base.prod(wanted)), wanted)
    problem = "expected a shape for as many elements as before, got one with the size {value}"
    new = checked(new, (new >= 0) & (ops.base.prod(new) == count), ShapeError.__name__, problem)
    return [(indices @ strides_of(shape))[:, None] // strides_of(new) % new, new]


@TENSORFLOW.rule("SparseFillEmptyRows")
def fill_empty_rows(
    indices: SDVariable, values: SDVariable, shape: SDVariable, default: SDVariable
) -> list[SDVariable]:
    """Also gives which rows were empty, and where each of the old values now is."""
    rows = indices[:, 0]
    is_empty = ops.base.segment_reduce(ops.base.ones_like(rows), rows, shape[0]) == 0
    empty_rows = ops.base.nonzero(is_empty)[0]
    added = ops.base.where(ops.base.arange(ops.base.size(shape)) == 0, empty_rows[:, None], 0)
    defaults = ops.base.broadcast_to(default, ops.base.shape(empty_rows))
    order = ops.base.argsort(ops.base.concat([rows, empty_rows]))
    return [
        ops.base.concat([indices, added])[order],
        ops.base.concat([values, defaults])[order],
        is_empty,
        ops.base.argsort(order)[: ops.base.size(rows)],
    ]
