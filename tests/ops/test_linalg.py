"""Errors, hard matrices and edge gradients of linear algebra, einsum and Fourier transforms."""

import numpy as np
import pytest

from samediff import ArgumentError, SameDiff, ShapeError, UsageError, check_gradients, ops
from samediff.graph.inference import as_tuple
from samediff.ops.primitives import lapack
from tests.ops.records.factorizations import RANK_ONE, RANK_TWO, cofactors, definite, regular
from tests.support import assert_close, normal

ON_SQUARES = ["inv", "det", "slogdet", "cholesky", "eigh", "eigvalsh", "eig", "eigvals"]
ON_ANY = ["pinv", "qr", "lu", "svd", "svdvals"]


@pytest.fixture
def plain():
    return SameDiff("numpy", dtype="float64")


def results_and_gradients(sd, name, a):
    x = sd.placeholder(f"x{len(sd.inputs)}", (None,) * a.ndim, a.dtype)
    op = getattr(sd.linalg, name)
    ys = as_tuple(op(x, np.ones(a.shape[-1], a.dtype)) if "solve" in name else op(x))
    (slope,) = sd.gradients(sum(sd.sum(sd.math.sin(y)) for y in ys), [x])
    return sd.compile([x], [*ys, slope])(a)


@pytest.mark.parametrize("name", [*ON_SQUARES, *ON_ANY, "solve"])
def test_the_routines_for_large_matrices_agree(plain, monkeypatch, name):
    square = definite(2, 4, 4) if name == "cholesky" else regular(2, 4, 4)
    inputs = [square, square[0].T, *([square[0, :3], square[1, :, :3]] if name in ON_ANY else [])]
    expected = [results_and_gradients(plain, name, a) for a in inputs]
    monkeypatch.setattr(lapack, "_LEAST_LARGE_SIDE", 1)
    for a, wanted in zip(inputs, expected, strict=True):
        for dtype, tolerance in [("float64", 1e-10), ("float32", 1e-3)]:
            found = results_and_gradients(plain, name, a.astype(dtype))
            for value, reference in zip(found, wanted, strict=True):
                assert value.dtype == dtype
                assert_close(value, reference, tolerance)


@pytest.mark.parametrize("name", [*ON_SQUARES, *ON_ANY, "solve"])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_gives_nan_and_spares_its_batch(plain, name, bad):
    a = definite(2, 3, 3)
    a[1, 2, 0] = bad
    found, alone = results_and_gradients(plain, name, a), results_and_gradients(plain, name, a[0])
    for value, reference in zip(found, alone, strict=True):
        assert_close(value[0], reference)
    assert np.isnan(found[-2][1]).any()


@pytest.mark.parametrize("name", [*ON_SQUARES, *ON_ANY, "solve", "solve_triangular"])
def test_empty_matrices_and_batches(plain, name):
    others = [(3, 0), (2, 0, 3), (0, 60, 2)] if name in ON_ANY else []
    for shape in [(0, 0), (2, 0, 0), (0, 60, 60), *others]:
        *values, slope = results_and_gradients(plain, name, np.zeros(shape))
        declared = getattr(plain.linalg, name)(
            np.zeros(shape), *[np.ones(shape[-1])] * ("solve" in name)
        )
        assert [value.shape for value in values] == [y.shape for y in as_tuple(declared)]
        assert slope.shape == shape


@pytest.mark.parametrize("side", [2, 50])
@pytest.mark.parametrize("name", ["inv", "solve", "solve_triangular", "slogdet", "cholesky"])
def test_a_singular_matrix_is_an_error(plain, name, side):
    a = np.stack([np.eye(side), np.diag(np.arange(side))])
    with pytest.raises(
        ArgumentError, match="positive definite" if name == "cholesky" else "singular"
    ):
        results_and_gradients(plain, name, a)


def test_a_branch_guards_a_singular_matrix(cpu_sd):
    a = cpu_sd.placeholder("a", (2, 2))
    y = cpu_sd.cond(cpu_sd.linalg.det(a) != 0, lambda: cpu_sd.linalg.inv(a), lambda: a)
    assert_close(y.eval({a: np.ones((2, 2))}), np.ones((2, 2)))


def test_solve_triangular_reads_only_its_triangle(cpu_sd):
    a = cpu_sd.var("a", [[2.0, np.nan], [1.0, 4.0]])
    x = cpu_sd.linalg.solve_triangular(a, [2.0, 9.0], lower=True)
    assert_close(x.eval(), [1, 2])
    assert_close(cpu_sd.gradients(x, [a])[0].eval(), [[-0.375, 0], [-0.25, -0.5]])


@pytest.mark.parametrize(
    "a", [RANK_ONE, RANK_TWO, np.zeros((3, 3)), np.diag([2.0, -3.0, 0.0]), np.zeros((1, 1))]
)
def test_det_is_twice_differentiable_at_singular_matrices(plain, a):
    x = plain.var("x", a)
    assert_close(plain.gradients(plain.linalg.det(x), [x])[0].eval(), cofactors(a), 1e-12)
    assert check_gradients(plain, y=plain.linalg.det(x), order=2)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_gradients_survive_a_determinant_out_of_range(cpu_sd, scale):
    a = np.array([[1, 2], [-3, 4]], "float32")
    x = cpu_sd.var("x", a * scale)
    assert_close(cpu_sd.gradients(cpu_sd.linalg.det(x), [x])[0].eval() / scale, cofactors(a))
    assert_close(cpu_sd.linalg.logdet(x).eval(), np.log(10 * scale**2))


def test_gradients_where_values_repeat(cpu_sd):
    x, linalg = cpu_sd.var("x", 2 * np.eye(3, dtype="float32")), cpu_sd.linalg
    values = [linalg.svdvals(x), linalg.eigvalsh(x), linalg.eigvals(x)]
    for y in [*values, linalg.svd(x)[1], linalg.eigh(x)[0], linalg.eig(x)[0]]:
        (slope,) = cpu_sd.gradients(y * y, [x])
        assert_close(slope.eval(), 4 * np.eye(3))
        assert np.isfinite(cpu_sd.gradients(slope * slope, [x])[0].eval()).all()


def test_the_nearest_rotation_has_a_gradient_where_singular_values_repeat(plain):
    u, _, vh = plain.linalg.svd(plain.var("x", np.eye(3)))
    assert check_gradients(plain, y=u @ vh)


@pytest.mark.parametrize("name", ["qr", "svd"])
def test_the_span_of_added_columns_has_gradients(plain, name):
    added = getattr(plain.linalg, name)(plain.var("x", regular(5, 2)), True)[0][:, 2:]
    assert check_gradients(plain, y=added @ added.T, order=2)


def test_least_squares_has_gradients_at_a_fixed_low_rank(plain):
    a = plain.var("left", normal(4, 2)) @ plain.var("right", normal(2, 3))
    assert check_gradients(plain, y=plain.linalg.lstsq(a, normal(4)), order=2)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ii", [(3, 3)]),
        ("iiji->ji", [(2, 2, 3, 2)]),
        ("ba", [(2, 3)]),
        ("aB, c", [(2, 3), (4,)]),
        (",->", [(), ()]),
        ("i,ji->ij", [(2,), (3, 2)]),
        ("ij,jk->ik", [(2, 1), (3, 4)]),
        ("...i,...i", [(5, 1, 3), (4, 3)]),
        ("i...i,j...->j...", [(2, 3, 2), (4, 5, 1)]),
        ("i,i,i", [(3,), (3,), (1,)]),
        ("ab,cd,bc,de,e->a", [(2, 3), (4, 5), (3, 4), (5, 2), (2,)]),
        ("bhqd,bkhd->bqhk", [(2, 3, 4, 5), (2, 6, 3, 5)]),
    ],
)
def test_einsum_agrees_with_numpy(plain, equation, shapes):
    arrays = [normal(*shape, seed=i) for i, shape in enumerate(shapes)]
    xs = [plain.placeholder(f"x{i}", (None,) * len(shape)) for i, shape in enumerate(shapes)]
    (found,) = plain.compile(xs, [plain.einsum(equation, *xs)])(*arrays)
    assert_close(found, np.einsum(equation, *arrays), 1e-12)


def test_einsum_keeps_partial_results_small(plain):
    # From left to right, the first product would have 4 * 10**10 elements.
    tall, vector = normal(200_000, 2), normal(200_000)
    found = plain.einsum("ij,kj,k->i", tall, tall, vector).eval()
    assert_close(found, tall @ (tall.T @ vector), 1e-9)


def test_tri_takes_sizes_from_variables(cpu_sd):
    x, count = cpu_sd.placeholder("x", (None,)), cpu_sd.placeholder("count", (), "int64")
    mask = cpu_sd.linalg.tri(cpu_sd.shape(x)[0], count, dtype="bool")
    assert_close(mask.eval({x: np.ones(3), count: 2}), np.tri(3, 2, dtype=bool))


@pytest.mark.parametrize("n", [1, 2, 5, 6])
def test_real_transforms_of_odd_and_even_lengths_invert_each_other(n):
    x = normal(3, n)
    spectrum = ops.by_name("rfft").run(x, axis=(0, 1))
    assert_close(ops.by_name("irfft").run(spectrum, n=(3, n), axis=(0, 1)), x, 1e-12)


M23, PAIRS = np.ones((2, 3)), np.ones((3, 2))


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda sd: sd.linalg.inv(M23), ShapeError, r"square matrices .* got \(2, 3\)"),
        (lambda sd: sd.linalg.svd([1.0]), ShapeError, "expected matrices"),
        (lambda sd: sd.linalg.solve(np.eye(3), M23), ShapeError, "expected b of shape"),
        (lambda sd: sd.linalg.lstsq(M23, M23, -1), ArgumentError, "l2 as a finite number from 0"),
        (lambda sd: sd.linalg.cross(M23, PAIRS), ShapeError, "expected 3 elements"),
        (lambda sd: sd.linalg.set_diagonal(M23, [1, 2, 3]), ShapeError, r"broadcasts to \(2,\)"),
        (lambda sd: sd.linalg.tril(M23, 0.5), UsageError, "an integer for k"),
        (lambda sd: sd.linalg.tri(-1), ShapeError, "sizes of 0 or more"),
        (lambda sd: sd.tensordot(M23, PAIRS), ShapeError, "equal sizes along the summed"),
        (lambda sd: sd.einsum("ij,jk", M23), ArgumentError, "expected 2 operands"),
        (lambda sd: sd.einsum("ij,jk", M23, M23), ShapeError, "one size for 'j'"),
        (lambda sd: sd.einsum("ii", M23), ShapeError, "repeated 'i'"),
        (lambda sd: sd.einsum("i", M23), ShapeError, "got one of rank 2"),
        (lambda sd: sd.einsum("ij->ii", M23), ArgumentError, "distinct letters"),
        (lambda sd: sd.einsum("i..j", M23), ArgumentError, "terms of letters"),
        (lambda sd: sd.fft.fft(M23), ShapeError, "last axis of size 2"),
        (lambda sd: sd.fft.fft(PAIRS, norm="unit"), ArgumentError, "expected a norm"),
        (lambda sd: sd.fft.rfft(M23, n=0), ShapeError, "lengths of 1 or more"),
        (lambda sd: sd.fft.rfft(M23, 4, (0, 1)), ArgumentError, "a length for each of 2"),
    ],
)
def test_errors_come_at_the_declaring_line(plain, declare, error, message):
    with pytest.raises(error, match=message):
        declare(plain)
