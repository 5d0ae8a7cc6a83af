"""Simplifying a plan changes no value, and neither adds nor drops an error."""

import numpy as np
import pytest

from samediff import OutOfRangeError, ops


def test_a_gradient_of_zeros_is_an_ordinary_operand(sd):
    x, i = sd.placeholder("x", (2, 2)), sd.placeholder("i", (), "int64")
    (zeros,) = sd.gradients(sd.var("other", 1.0), [x])
    assert np.isnan((zeros @ x).eval({x: np.full((2, 2), np.nan)})).all()
    with pytest.raises(OutOfRangeError):
        zeros[i].eval({x: np.eye(2), i: 99})


def test_sizes_divide_as_their_values_do(sd):
    x = sd.placeholder("x", (None, None))
    rows, columns = sd.shape(x)
    quotient = rows * columns // rows
    run = sd.compile([x], [quotient, sd.shape(x[:, :quotient])[1]])
    assert (run(np.ones((2, 3))), run(np.ones((0, 3)))) == ((3, 3), (0, 0))


def test_attributes_that_only_compare_equal_stay_apart(sd):
    divided, x = ops.formula(op_name="divided")(lambda x, by=1.0: x / by), sd.var("x", 1.0)
    assert sd.compile([], [divided(x, by=0.0), divided(x, by=-0.0)])() == (np.inf, -np.inf)


def test_an_index_that_is_broadcast_to_nothing_is_not_checked(sd):
    table, i = sd.placeholder("table", (None, 3)), sd.placeholder("i", (), "int64")
    rows = sd.gather(table, sd.broadcast_to(i, sd.shape(table)[:1]))
    assert rows.eval({table: np.zeros((0, 3)), i: 0}).shape == (0, 3)


def test_adding_zero_gives_a_new_array_and_a_positive_zero(sd):
    i, x = sd.placeholder("i", (None,), "int64"), sd.placeholder("x", ())
    given = np.arange(3)
    same, raised, zero = sd.compile([i, x], [0 + i, i - np.zeros((1, 1), int), x + 0])(given, -0.0)
    assert (same.tolist(), raised.tolist()) == ([0, 1, 2], [[0, 1, 2]])
    assert not np.shares_memory(same, given)
    assert not np.shares_memory(raised, given)
    assert not np.signbit(zero)


def test_a_cast_rounds_once(sd):
    value = np.array([1 + 2**-11 + 2**-30, 65519.999999])
    assert (sd.cast(sd.var("x", value), "float16").eval() == value.astype("float16")).all()


def test_the_gradient_of_a_row_that_is_read_very_often(sd):
    w, i = sd.var("w", [1.0, 1.0]), sd.placeholder("i", (None,), "int64")
    slope = sd.gradients(sd.mean(w[i]), [w])[0].eval({i: np.zeros(3_000_000, int)})
    np.testing.assert_allclose(slope, [1, 0], rtol=1e-6)


def test_a_huge_body_that_does_not_run_needs_no_memory(sd):
    x, n = sd.placeholder("x", (None,)), sd.placeholder("n", (), "int64")

    def huge():
        return sd.sum(sd.nn.softmax(x[:, None] * x, 0))

    chosen = sd.cond(n > 0, huge, lambda: sd.sum(x))
    _, looped = sd.while_loop(lambda i, _: i < n, lambda i, t: [i + 1, t + huge()], [0, 1.0])
    run = sd.compile([x, n], [chosen, looped])
    assert run(np.ones(10**7), 0) == (10**7, 1)  # The matrix would exceed the address space.
    assert run(np.ones(2), 1) == (2, 3)
