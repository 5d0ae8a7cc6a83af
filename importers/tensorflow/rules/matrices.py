"""Matrix products, solvers and factorisations. All tensors are real, so adjoints are transposes."""

from samediff import ops
from samediff.graph.dtypes import FLOAT32, INT32, DType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.tensorflow.rules.inputs import with_gradient_of


def transposed_if(is_transposed: bool, x: SDVariable) -> SDVariable:
    return ops.linalg.matrix_transpose(x) if is_transposed else x


@TENSORFLOW.rule("MatMul")
def matmul(
    a: SDVariable,
    b: SDVariable,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    grad_a: bool = False,
    grad_b: bool = False,
) -> SDVariable:
    """`grad_a` and `grad_b` tell a compiler which operand is a gradient, and change no value."""
    return transposed_if(transpose_a, a) @ transposed_if(transpose_b, b)


@TENSORFLOW.rule("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmul(
    a: SDVariable,
    b: SDVariable,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    grad_x: bool = False,
    grad_y: bool = False,
    Tout: DType | None = None,
) -> SDVariable:
    if Tout is not None:
        a, b = ops.base.cast(a, Tout), ops.base.cast(b, Tout)
    return matmul(a, b, transpose_a=adj_x, transpose_b=adj_y)


@TENSORFLOW.rule("SparseMatMul")
def matmul_with_many_zeros(
    a: SDVariable,
    b: SDVariable,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
) -> SDVariable:
    """The operands are dense: `a_is_sparse` and `b_is_sparse` only choose an algorithm."""
    return batch_matmul(a, b, adj_x=transpose_a, adj_y=transpose_b, Tout=FLOAT32)


@TENSORFLOW.rule("MatrixInverse", "BatchMatrixInverse")
def inverse(a: SDVariable, *, adjoint: bool = False) -> SDVariable:
    return ops.linalg.inv(transposed_if(adjoint, a))


@TENSORFLOW.rule("MatrixSolve", "BatchMatrixSolve")
def solve(a: SDVariable, b: SDVariable, *, adjoint: bool = False) -> SDVariable:
    return ops.linalg.solve(transposed_if(adjoint, a), b)


@TENSORFLOW.rule("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
def solve_triangular(
    a: SDVariable, b: SDVariable, *, lower: bool = True, adjoint: bool = False
) -> SDVariable:
    return ops.linalg.solve_triangular(transposed_if(adjoint, a), b, lower=lower != adjoint)


@TENSORFLOW.rule("MatrixSolveLs", "BatchMatrixSolveLs")
def least_squares(a: SDVariable, b: SDVariable, l2: Known, *, fast: bool = True) -> SDVariable:
    """Only the fast method regularises."""
    return ops.linalg.lstsq(a, b, float(l2.item()) if fast else 0.0)


@TENSORFLOW.rule("BatchMatrixDeterminant")
def determinant(a: SDVariable) -> SDVariable:
    return ops.linalg.det(a)


@TENSORFLOW.rule("LogMatrixDeterminant")
def log_determinant(a: SDVariable) -> list[SDVariable]:
    return ops.linalg.slogdet(a)


def _from_lower_triangle(a: SDVariable) -> SDVariable:
    """TensorFlow reads only that of a symmetric matrix."""
    return ops.linalg.tril(a) + ops.linalg.matrix_transpose(ops.linalg.tril(a, -1))


@TENSORFLOW.rule("Cholesky", "BatchCholesky")
def cholesky(a: SDVariable) -> SDVariable:
    """Its gradient is symmetric in TensorFlow, unlike that of the eigenvalues."""
    return ops.linalg.cholesky(with_gradient_of(a, _from_lower_triangle(a)))


@TENSORFLOW.rule("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
def eigh(a: SDVariable, *, compute_v: bool = True) -> list[SDVariable]:
    symmetric = _from_lower_triangle(a)
    return ops.linalg.eigh(symmetric) if compute_v else [ops.linalg.eigvalsh(symmetric)]


@TENSORFLOW.rule("Svd", "BatchSvd")
def svd(a: SDVariable, *, compute_uv: bool = True, full_matrices: bool = False) -> list[SDVariable]:
    if not compute_uv:
        return [ops.linalg.svdvals(a)]
    u, values, vh = ops.linalg.svd(a, full_matrices)
    return [values, u, ops.linalg.matrix_transpose(vh)]


@TENSORFLOW.rule("Lu")
def lu(a: SDVariable, *, output_idx_type: DType = INT32) -> list[SDVariable]:
    """Both triangles in one matrix, and for each row of their product the row of `a` that it is."""
    permutation, lower, upper = ops.linalg.lu(a)
    rows = ops.math.first_index(permutation, -2)
    return [ops.linalg.tril(lower, -1) + upper, ops.base.cast(rows, output_idx_type)]
