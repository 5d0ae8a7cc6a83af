"""Shape arithmetic: what types know of it, and what plans compute of it as they are bound."""

import numpy as np
import pytest

from samediff import SameDiff, ShapeError
from samediff.graph.sizes import evaluate, symbols
from tests.support import counting_plans

KNOWN = {
    "remainder": lambda sd, n: (n - 3) % 4,
    "extremes": lambda sd, n: sd.math.minimum(n, 5) + sd.math.maximum(n, [2, 9]) + abs(3 - n),
    "truncation": lambda sd, n: sd.math.truncate_divide(n, 2) + sd.math.fmod(n, 3),
    "selection": lambda sd, n: sd.where((n == -1) | ~(n < n + 1) ^ [True, False], 1, n),
    "reductions": lambda sd, n: sd.prod(sd.stack([n, 3])) + sd.max(sd.stack([n, 4])),
    "views": lambda sd, n: sd.broadcast_to(sd.stack([n, 1]), (3, 2)).T,
    "from the end": lambda sd, n: sd.gather(sd.stack([1, n]), -1),
}


@pytest.mark.parametrize("case", KNOWN)
def test_known_elements_are_those_that_a_run_on_data_gives(case):
    sd = SameDiff("numpy")
    x, fed = sd.placeholder("x", (None,)), sd.placeholder("n", (), "int64")
    known, computed = KNOWN[case](sd, sd.size(x)).type.known, KNOWN[case](sd, fed)
    (symbol,) = symbols(x.sizes[0])
    for n in (0, 3, 10):
        expected = computed.eval({"n": n}).ravel().tolist()
        assert [evaluate(size, {symbol: n}) for size in known.flat] == expected


def test_what_wraps_around_is_not_taken_as_known(cpu_sd):
    assert (cpu_sd.full((2,), 2**62) * 2 < 0).eval().tolist() == [True, True]


def test_sizes_that_go_through_floats_need_a_plan_only_for_each_sign(cpu_sd):
    x = cpu_sd.placeholder("x", (None,))
    stop = cpu_sd.cast(cpu_sd.math.sqrt(cpu_sd.size(x)), "int64") - 3
    y = x[:stop] * 2
    with counting_plans() as plans:
        for n in (16, 4, 50, 2, 9, 7):
            values = np.arange(n, dtype="float32")
            assert y.eval({"x": values}).tolist() == (values[: int(n**0.5) - 3] * 2).tolist()
    assert len(plans) == 2


def test_a_huge_bound_means_the_end():
    x = SameDiff("numpy").placeholder("x", ("n",))
    assert x[-(2**63) : 2**63 - 1].shape == x[2**31 - 1 : -(2**31) : -1].shape == ("n",)


def test_a_long_constant_of_sizes_does_not_split_the_plan():
    sd = SameDiff("numpy")
    last = sd.split(sd.placeholder("x", (None,)) + 1, [2] * 100)[-1]
    with counting_plans() as plans:
        assert last.eval({"x": np.arange(200)}).tolist() == [199, 200]
    assert len(plans) == 1


def test_a_size_is_computed_only_for_the_feeds_that_its_plan_holds_for():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", (None,))
    entry = sd.constant("table", [0.0, 1.0, 1.0, 2.0])[sd.size(x) : sd.size(x) + 1]
    y = x[: sd.cast(sd.reshape(entry, ()), "int64")]
    assert y.eval({"x": [5, 6, 7]}).tolist() == [5, 6]
    with pytest.raises(ShapeError, match="expected a shape for the elements"):
        y.eval({"x": np.zeros(9)})
