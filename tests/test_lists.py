"""An empty list gives the shapes that NumPy would, whether its items' sizes are fixed or open."""

import numpy as np
import pytest

from samediff import ArgumentError, SameDiff


def stack_of_rows(sd, x):
    return sd.lists.stack(sd.lists.unstack(x))


def stack_of_passes(sd, x):
    _, rows = sd.while_loop(
        lambda i, _: i < sd.shape(x)[0],
        lambda i, rows: [i + 1, sd.lists.append(rows, x[i])],
        [0, sd.lists.empty()],
    )
    return sd.lists.stack(rows)


def scan_through_a_list(sd, x):
    def body(carry, row):
        return carry, sd.lists.get(sd.lists.append(sd.lists.empty(), row), 0)

    return sd.scan(body, 0.0, x)[1]


@pytest.mark.parametrize("copy", [stack_of_rows, stack_of_passes, scan_through_a_list])
def test_no_rows_keep_their_open_width(cpu_sd, copy):
    y = copy(cpu_sd, cpu_sd.placeholder("x", (None, None)))
    for shape in [(0, 5), (3, 2), (0, 4)]:
        x = np.arange(np.prod(shape), dtype="float32").reshape(shape)
        np.testing.assert_array_equal(y.eval({"x": x}), x, strict=True)


def test_items_of_open_sizes_may_differ(cpu_sd):
    sd = cpu_sd
    a, b = sd.placeholder("a", (None,)), sd.placeholder("b", (None,))
    items = sd.lists.append(sd.lists.append(sd.lists.empty(), a), b)
    doubled = 2 * sd.lists.get(items, sd.placeholder("i", (), "int64"))
    for lengths in [(2, 2), (2, 3), (4, 4), (1, 0)]:
        for i in (0, 1):
            feeds = {"a": np.ones(lengths[0]), "b": np.ones(lengths[1]), "i": i}
            assert doubled.eval(feeds).tolist() == [2] * lengths[i]


def test_a_negative_size_is_refused_where_it_is_declared():
    with pytest.raises(ArgumentError, match="0 or more for a size, got -1"):
        SameDiff("numpy").lists.empty(shape=(-1,))
