"""The options of the recurrent layers, their padding and their errors."""

import numpy as np
import pytest

from samediff import SameDiff, ShapeError, check_gradients
from samediff.errors import ArgumentError, OutOfRangeError
from tests.ops.records import recurrent
from tests.ops.records.recurrent import LENGTHS, SRU_WEIGHTS, C, H, X, weights
from tests.support import assert_close, normal


@pytest.mark.parametrize(
    ("reverse", "expected", "last"),
    [(False, [0.108241, 0.292948, 0], 0.292948), (True, [0.254841, 0.209365, 0], 0.254841)],
)
def test_lstm_stops_and_starts_at_a_sequences_own_end(cpu_sd, reverse, expected, last):
    x, w_input = [[[1.0], [2.0], [9.0]]], [[0.1], [0.3], [0.4], [0.2]]
    outputs, h, _ = cpu_sd.rnn.lstm(x, w_input, [[0.5]] * 4, lengths=[2], reverse=reverse)
    assert_close(outputs.eval().ravel(), expected)
    assert_close(h.eval(), [[last]])


def test_lstm_with_every_option_and_unknown_ranks(backend):
    sd, feeds = SameDiff(backend, dtype="float64"), {}

    def fed(value):
        variable = sd.placeholder(f"x{len(feeds)}", dtype=value.dtype)
        feeds[variable] = value
        return variable

    tensors = {"initial_h": H, "initial_c": C, "peepholes": normal(6), "lengths": LENGTHS}
    options, operands = {"reverse": True, "cell_clip": 0.5}, [X, *weights(4)]
    results = sd.rnn.lstm(*map(fed, operands), **{k: fed(v) for k, v in tensors.items()}, **options)
    assert [len(result.shape) for result in results] == [3, 2, 2]
    expected = recurrent.lstm(*operands, **tensors, **options)
    for value, reference in zip(sd.compile(feeds, results)(*feeds.values()), expected, strict=True):
        assert_close(value, reference, 1e-12)
    floats = [variable for variable in feeds if variable.dtype.kind == "f"]
    assert check_gradients(sd, feeds, results, floats, most_elements=4)


@pytest.mark.parametrize(
    ("layer", "parameters"),
    [
        ("bidirectional_lstm", weights(4, 1, [2])),
        ("bidirectional_gru", weights(3, 2, [2])),
        ("sru", SRU_WEIGHTS),
    ],
)
def test_nan_in_the_padding_reaches_nothing(cpu_sd, layer, parameters):
    sd, x = cpu_sd, cpu_sd.placeholder("x", X.shape)
    ws = [sd.var(f"w{i}", w.astype("float32")) for i, w in enumerate(parameters)]
    results = getattr(sd.rnn, layer)(x, *ws, lengths=[3, 1])
    slopes = sd.gradients(sum(sd.sum(result * result) for result in results), [x, *ws])
    run, spoilt = sd.compile([x], [*results, *slopes]), X.copy()
    spoilt[1, 1:] = np.nan
    for value, expected in zip(run(spoilt), run(X), strict=True):
        assert np.isfinite(value).all()
        np.testing.assert_array_equal(value, expected)


@pytest.mark.parametrize("length", [-1, 4])
def test_lengths_are_checked(cpu_sd, length):
    lengths = cpu_sd.placeholder("lengths", (2,), "int32")
    _, h = cpu_sd.rnn.gru(X, *weights(3), lengths=lengths)
    with pytest.raises(OutOfRangeError, match=f"expected lengths from 0 to 3, got {length}"):
        h.eval({lengths: [1, length]})


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda rnn: rnn.gru(X[0], *weights(3)), ShapeError, r"x of shape \(batch, time, feat"),
        (lambda rnn: rnn.gru(X, *weights(4)), ShapeError, r"w_hidden of shape \(6, 2\)"),
        (lambda rnn: rnn.gru(X, *weights(3), H[0]), ShapeError, r"hidden_bias of shape \(6,\)"),
        (lambda rnn: rnn.lstm(X, *weights(4), initial_c=C[:1]), ShapeError, "initial_c of shape"),
        (lambda rnn: rnn.lstm(X, *weights(4), lengths=[1]), ShapeError, r"lengths of shape \(2,"),
        (lambda rnn: rnn.lstm(X, *weights(4), peepholes=H), ShapeError, "peepholes of shape"),
        (lambda rnn: rnn.lstm(X, *weights(4), cell_clip=0), ArgumentError, "above 0, got 0"),
        (lambda rnn: rnn.lstm_cell(X, H, C, *weights(4)), ShapeError, r"\(batch, features\)"),
        (lambda rnn: rnn.sru(X, normal(6, 3)), ShapeError, r"w_input of shape \(9, 3\)"),
        (lambda rnn: rnn.bidirectional_gru(X, *weights(3)), ShapeError, "2 directions"),
    ],
)
def test_mistakes_are_found_when_declaring(declare, error, message):
    with pytest.raises(error, match=message):
        declare(SameDiff("numpy").rnn)
