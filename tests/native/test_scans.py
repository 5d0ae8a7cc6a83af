"""Scans that threads take through alone, and those whose examples meet."""

import numpy as np
import pytest

from samediff import SameDiff
from tests.support import assert_close, normal


@pytest.mark.parametrize("reverse", [False, True])
def test_examples_go_through_both_loops_alone(reverse, kernels):
    found = []
    for backend in ("numpy", "native"):
        sd = SameDiff(backend, dtype="float64")
        x = sd.placeholder("x", (None, None, 5))
        weights = [sd.var(f"w{n}", normal(64, n) / 4) for n in (5, 16)]
        outputs, _, cell = sd.rnn.lstm(x, *weights, reverse=reverse)
        slopes = sd.gradients(sd.sum(outputs * outputs) + sd.sum(cell), [x, *weights])
        run = sd.compile([x], [outputs, *slopes])
        found.append([y for shape in [(301, 7), (3, 1), (2, 0)] for y in run(normal(*shape, 5))])
    assert max(table.count("repeat") for table in kernels) == 2
    for ours, expected in zip(found[1], found[0], strict=True):
        assert_close(ours, expected, 1e-9)


@pytest.mark.parametrize(
    ("mixed", "repeats"),
    [(lambda h: h, 1), (lambda h: h[::-1], 0), (lambda h: h[:1], 0), (lambda h: h.T, 0)],
)
def test_examples_that_meet_wait_for_each_other(mixed, repeats, kernels):
    sd, rows = SameDiff("native", dtype="float64"), normal(4, 300, 300)
    xs = sd.placeholder("xs", rows.shape)
    _, ys = sd.scan(lambda h, x: [sd.math.tanh(mixed(h) + x)] * 2, xs[0], xs)
    expected = [rows[0]]
    for row in rows:
        expected.append(np.tanh(mixed(expected[-1]) + row))
    assert_close(ys.eval({xs: rows}), expected[1:], 1e-12)
    assert kernels[-1].count("repeat") == repeats
