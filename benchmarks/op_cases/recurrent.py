"""Recurrent layers and their cells."""

from collections.abc import Callable
from typing import Any

from benchmarks.op_cases import Case, normal

Inputs = Callable[[int], list[Any]]


def weights(width: int, gates: int, biases: int, pair: tuple[int, ...] = ()) -> list[Any]:
    shapes = [(gates * width, width)] * 2 + [(gates * width,)] * biases
    return [normal(*pair, *shape, seed=i) * width**-0.5 for i, shape in enumerate(shapes)]


def sequences(n: int) -> Any:
    return normal(max(2, n // 32), max(4, n // 16), max(8, n // 8))


def layer_inputs(gates: int, biases: int, pair: tuple[int, ...] = ()) -> Inputs:
    return lambda n: [x := sequences(n), *weights(x.shape[2], gates, biases, pair)]


def cell_inputs(states: int, gates: int, biases: int) -> Inputs:
    return lambda n: [
        *(normal(n // 4, n // 2, seed=seed) for seed in range(1 + states)),
        *weights(n // 2, gates, biases),
    ]


def sru_weights(width: int) -> list[Any]:
    return [normal(3 * width, width) * width**-0.5, normal(2 * width)]


def layer(name: str, directions: int) -> Callable[..., Any]:
    def peer(t: Any, x: Any, *parameters: Any) -> Any:
        if name == "lstm":  # PyTorch's has two biases.
            parameters = (*parameters, t.zeros_like(parameters[-1]))
        if directions == 2:
            parameters = tuple(pair[side] for side in range(2) for pair in parameters)
        zeros = t.zeros(directions, len(x), parameters[1].shape[1])
        outputs, *states = getattr(t, name)(
            x,
            (zeros, zeros) if name == "lstm" else zeros,
            parameters,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=x.requires_grad,
            bidirectional=directions == 2,
            batch_first=True,
        )
        return [outputs, *(state.squeeze(0) for state in states)]

    return peer


def sru_gates(t: Any, x: Any, w: Any, bias: Any) -> Any:
    u, gates = t.nn.functional.linear(x, w).tensor_split([x.shape[-1]], -1)
    return u, *(gates + bias).sigmoid().chunk(2, -1)


def sru_cell(t: Any, x: Any, c: Any, w: Any, bias: Any) -> Any:
    u, f, r = sru_gates(t, x, w, bias)
    c = u.lerp(c, f)
    return x.lerp(c.tanh(), r), c


def sru(t: Any, x: Any, w: Any, bias: Any) -> Any:
    u, f, r = sru_gates(t, x, w, bias)
    cells = [t.zeros_like(x[:, 0])]
    for candidate, forget in zip(u.unbind(1), f.unbind(1), strict=True):
        cells.append(candidate.lerp(cells[-1], forget))
    return x.lerp(t.stack(cells[1:], 1).tanh(), r), cells[-1]


CASES = {
    "rnn.bidirectional_gru": Case(layer("gru", 2), layer_inputs(3, 2, (2,))),
    "rnn.bidirectional_lstm": Case(layer("lstm", 2), layer_inputs(4, 1, (2,))),
    "rnn.gru": Case(layer("gru", 1), layer_inputs(3, 2)),
    "rnn.gru_cell": Case(lambda t, *xs: t.gru_cell(*xs), cell_inputs(1, 3, 2)),
    "rnn.lstm": Case(layer("lstm", 1), layer_inputs(4, 1)),
    "rnn.lstm_cell": Case(
        lambda t, x, h, c, *rest: t.lstm_cell(x, (h, c), *rest), cell_inputs(2, 4, 1)
    ),
    "rnn.sru": Case(sru, lambda n: [x := sequences(n), *sru_weights(x.shape[2])]),
    "rnn.sru_cell": Case(sru_cell, lambda n: [*cell_inputs(1, 3, 0)(n)[:2], *sru_weights(n // 2)]),
}
