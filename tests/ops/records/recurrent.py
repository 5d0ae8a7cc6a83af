"""The records of the recurrent layers. Their references take one sequence at a time."""

import numpy as np
from scipy.special import expit

from tests.ops.records.common import Case, Record, ints
from tests.support import normal


def lstm_cell(x, h, c, w_input, w_hidden, bias=0, peepholes=None, cell_clip=np.inf):
    to_i, to_f, to_o = (0, 0, 0) if peepholes is None else np.split(peepholes, 3)
    i, f, g, o = np.split(x @ w_input.T + h @ w_hidden.T + bias, 4, -1)
    c = np.clip(expit(f + to_f * c) * c + expit(i + to_i * c) * np.tanh(g), -cell_clip, cell_clip)
    return expit(o + to_o * c) * np.tanh(c), c


def gru_cell(x, h, w_input, w_hidden, bias=0, hidden_bias=None, reset_after=True):
    r, z, n = np.split(x @ w_input.T + bias, 3, -1)
    w_r, w_z, w_n = np.split(w_hidden, 3)
    b_r, b_z, b_n = (0, 0, 0) if hidden_bias is None else np.split(hidden_bias, 3)
    r, z = expit(r + h @ w_r.T + b_r), expit(z + h @ w_z.T + b_z)
    n = np.tanh(n + (r * (h @ w_n.T + b_n) if reset_after else (r * h) @ w_n.T + b_n))
    return (1 - z) * n + z * h


def sru_cell(x, c, w_input, bias=None):
    u, f, r = np.split(x @ w_input.T, 3, -1)
    b_f, b_r = (0, 0) if bias is None else np.split(bias, 2)
    f, r = expit(f + b_f), expit(r + b_r)
    c = f * c + (1 - f) * u
    return r * np.tanh(c) + (1 - r) * x, c


def unrolled(cell, x, width, initial, lengths, reverse):
    """`cell(x, *state)` gives an output and then the next state."""
    states = [np.zeros((len(x), width)) if part is None else part.copy() for part in initial]
    outputs = np.zeros((*x.shape[:2], width))
    for row, sequence in enumerate(x):
        times = range(len(sequence) if lengths is None else lengths[row])
        for t in reversed(times) if reverse else times:
            outputs[row, t], *after = cell(sequence[t], *(part[row] for part in states))
            for part, value in zip(states, after, strict=True):
                part[row] = value
    return [outputs, *states]


def lstm(x, *weights, initial_h=None, initial_c=None, lengths=None, reverse=False, **options):
    def cell(*given):
        h, c = lstm_cell(*given, *weights, **options)
        return h, h, c

    return unrolled(cell, x, weights[1].shape[1], [initial_h, initial_c], lengths, reverse)


def gru(x, *weights, initial_h=None, lengths=None, reverse=False, **options):
    def cell(*given):
        return [gru_cell(*given, *weights, **options)] * 2

    return unrolled(cell, x, weights[1].shape[1], [initial_h], lengths, reverse)


def sru(x, *weights, initial_c=None, lengths=None, reverse=False):
    def cell(*given):
        return sru_cell(*given, *weights)

    return unrolled(cell, x, x.shape[2], [initial_c], lengths, reverse)


def bidirectional(layer):
    def reference(x, *weights, lengths=None, **options):
        def one_way(side):
            own = {k: v[side] if isinstance(v, np.ndarray) else v for k, v in options.items()}
            return layer(x, *(w[side] for w in weights), lengths=lengths, reverse=side, **own)

        outputs, *states = zip(one_way(0), one_way(1), strict=True)
        return [np.concatenate(outputs, -1), *map(np.stack, states)]

    return reference


def weights(gates, biases=1, pair=()):
    """For 3 features and a state of 2."""
    shapes = [(2 * gates, 3), (2 * gates, 2), *[(2 * gates,)] * biases]
    return [normal(*pair, *shape, seed=i) / 2 for i, shape in enumerate(shapes)]


X, LENGTHS = normal(2, 3, 3), ints(3, 2)
H, C = normal(2, 2, seed=5), normal(2, 2, seed=6)
PAIRED_H, PAIRED_C = normal(2, 2, 2, seed=5), normal(2, 2, 2, seed=6)
SRU_WEIGHTS = normal(9, 3) / 2, normal(6)

RECORDS = {
    "lstm_cell": Record(
        lstm_cell,
        [Case(X[0, :2], H, C, *weights(4), peepholes=normal(6), cell_clip=0.5)],
        [Case(X[0, :2], H, C, *weights(4, 0))],
    ),
    "gru_cell": Record(
        gru_cell,
        [Case(X[0, :2], H, *weights(3, 2))],
        [Case(X[0, :2], H, *weights(3, 0), reset_after=False)],
    ),
    "sru_cell": Record(sru_cell, [Case(X[0], X[1], *SRU_WEIGHTS)]),
    "gru": Record(
        gru,
        [Case(X, *weights(3, 2), reset_after=False)],
        [
            Case(X, *weights(3, 2), initial_h=H, lengths=ints(0, 2, dtype="uint8"), reverse=True),
            Case(normal(2, 0, 3), *weights(3, 0), initial_h=H),
        ],
    ),
    "sru": Record(
        sru,
        [Case(X, *SRU_WEIGHTS, initial_c=normal(2, 3), lengths=LENGTHS, reverse=True)],
        [Case(X, SRU_WEIGHTS[0])],
    ),
    "bidirectional_lstm": Record(
        bidirectional(lstm),
        [Case(X, *weights(4, 0, [2]), lengths=LENGTHS)],
        [
            Case(
                X,
                *weights(4, 1, [2]),
                initial_h=PAIRED_H,
                initial_c=PAIRED_C,
                peepholes=normal(2, 6),
                cell_clip=0.5,
            )
        ],
    ),
    "bidirectional_gru": Record(
        bidirectional(gru),
        [Case(X, *weights(3, 0, [2]), lengths=LENGTHS)],
        [Case(X, *weights(3, 2, [2]), initial_h=PAIRED_H, reset_after=False)],
    ),
}
