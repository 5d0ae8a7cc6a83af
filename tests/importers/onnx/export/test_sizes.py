"""One exported file has to be right for all sizes."""

import itertools

import numpy as np
import pytest

from samediff import UnsupportedOpError, ops
from tests.support import normal


def floats(*shape, seed=0):
    return normal(*shape, seed=seed, dtype="float32")


def test_gradients_undo_whichever_broadcasting_happens(sd, export):
    a, b = sd.placeholder("a", (None, None)), sd.placeholder("b", (None, None))
    y = sd.nn.softplus(sd.math.hypot(a, b) * a)
    gradients = sd.gradients(y, [a, b])
    exported = export([y, *gradients, sd.gradients(gradients[0], b)[0]])
    for first, second in itertools.product([(1, 1), (3, 1), (1, 2), (3, 2)], repeat=2):
        exported.check(a=floats(*first), b=floats(*second, seed=1))
    exported.check(a=floats(0, 2), b=floats(1, 2))


def test_batches_of_products_broadcast(sd, export):
    a, b = sd.placeholder("a", (None, 2, 3)), sd.placeholder("b", (None, 3, 4))
    exported = export(sd.gradients(sd.nn.tanh(a @ b), [a, b]))
    for m, n in (1, 1), (1, 3), (3, 1), (3, 3):
        exported.check(a=floats(m, 2, 3), b=floats(n, 3, 4))


def test_checks_of_shapes_leave_no_branches(sd, export):
    x, y = sd.placeholder("x", (None, None)), sd.placeholder("y", (None,), "int64")
    w = sd.var("w", floats(3, 4))
    loss = sd.loss.sparse_softmax_cross_entropy(labels=y, logits=sd.nn.linear(x, w))
    exported = export([loss, *sd.gradients(loss, w)])
    assert "If" not in exported.op_types
    for count in 1, 3:
        exported.check(x=floats(count, 4), y=np.arange(count))


def test_an_expansion_that_asks_about_sizes_becomes_a_branch(sd, export):
    @ops.composite()
    def shorter_axis_summed(x):
        rows, columns = x.sizes
        return ops.base.sum(x * x, 0 if x.graph.facts.at_most(rows, columns) else 1)

    x = sd.placeholder("x", (None, None))
    y = shorter_axis_summed(x) + 1
    exported = export([y, *sd.gradients(y, x)])
    assert "If" in exported.op_types
    for shape in (2, 5), (5, 2), (3, 3):
        exported.check(x=floats(*shape))


def test_an_expansion_that_needs_a_number_for_an_open_size_is_refused(sd, export):
    y = sd.random.categorical(sd.placeholder("logits", (2, None)))
    with pytest.raises(UnsupportedOpError, match="random_categorical: .*open sizes"):
        export(y)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_with_bounds_that_are_fed(sd, export, step):
    x = sd.placeholder("x", (None,))
    y = x[sd.placeholder("start", (), "int64") : sd.placeholder("stop", (), "int64") : step]
    exported = export([y, *sd.gradients(y * y, x)])
    bounds = [-(2**63), -9, -2, -1, 0, 3, 2**63 - 1]
    for length, start, stop in itertools.product([0, 4], bounds, bounds):
        exported.check(x=floats(length), start=np.array(start), stop=np.array(stop))


def test_slices_of_any_length(sd, export):
    x = sd.placeholder("x", ("n", 2))
    n = sd.shape(x)[0]
    exported = export([x[1:-1], x[::-2], x[: n - 2], x[-3:], x[n // 2 :, ::-1], sd.roll(x, 3, 0)])
    assert "Loop" not in exported.op_types
    for length in range(6):
        exported.check(x=floats(length, 2))


def test_a_shape_that_is_fed(sd, export):
    x, shape = sd.placeholder("x", (None, 6)), sd.placeholder("shape", (3,), "int32")
    y = sd.sum(sd.reshape(x, shape) ** 2, 1) ** 2
    exported = export([y, *sd.gradients(y, x)])
    for wanted in (2, 3, 2), (-1, 1, 4), (3, -1, 2), (1, 2, -1):
        exported.check(x=floats(2, 6), shape=np.array(wanted, "int32"))


def test_sizes_that_depend_on_the_data(sd, export):
    x = sd.placeholder("x", (None,))
    chosen = x[x > 0]
    y = sd.concat([chosen, sd.cast(sd.arange(sd.size(chosen)), "float32") * chosen])
    exported = export([y, sd.unique(x), *sd.gradients(y * y, x)])
    for values in [1, -2, 3, 1], [-1], [], [5]:
        exported.check(x=np.array(values, "float32"))


def test_same_padding_and_strides_on_images_of_any_size(sd, export):
    x = sd.placeholder("x", (None, None, None, 2))
    kernel = sd.var("kernel", floats(4, 1, 3, 2))
    y = sd.cnn.conv2d(x, kernel, stride=2, padding="same", groups=2, channels_last=True)
    y = sd.cnn.max_pool2d(y, 3, stride=2, padding="same", channels_last=True)
    y = sd.cnn.avg_pool2d(y, 2, padding="same", count_include_pad=False, channels_last=True)
    exported = export([y, *sd.gradients(y * y, [x, kernel])])
    assert {"Conv", "ConvTranspose", "MaxPool"} <= set(exported.op_types)
    for shape in (1, 1, 1), (2, 8, 9), (1, 11, 6):
        exported.check(x=floats(*shape, 2))


def test_recurrent_layers_on_sequences_of_any_length(sd, export):
    x, h = sd.placeholder("x", ("batch", "time", 3)), sd.placeholder("h", ("batch", 2))
    lengths = sd.placeholder("lengths", ("batch",), "int64")
    exported = export(
        sd.rnn.lstm(x, floats(8, 3), floats(8, 2), floats(8), initial_h=h)
        + sd.rnn.gru(x, floats(6, 3), floats(6, 2), initial_h=h, lengths=lengths, reverse=True)
    )
    assert {"LSTM", "GRU"} <= set(exported.op_types)
    for time, counts in (4, [4, 0, 2]), (0, [0]), (2, []):
        batch = len(counts)
        exported.check(x=floats(batch, time, 3), h=floats(batch, 2), lengths=np.array(counts, int))


def test_searching_a_sequence_of_any_length(sd, export):
    sequence, values = sd.placeholder("sequence", (None,)), sd.placeholder("values", (None,))
    exported = export(sd.searchsorted(sequence, values))
    for length in range(12):
        steps = np.arange(length + 1, dtype="float32")
        exported.check(sequence=steps[:-1], values=steps - 0.5)


def test_long_chains_of_slices(sd, export):
    y = x = sd.placeholder("x", (None,))
    for _ in range(150):
        y = y[1:-1]
    export(y, optimize=False).check(**{x.name: floats(303)})
