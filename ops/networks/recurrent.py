"""Recurrent layers, on sequences of shape (batch, time, features).

Each takes `lengths`, of shape (batch,), for sequences that are padded at their ends. The padding is
never read, and the outputs are zeros there. The last state is that after a sequence's own last
step. With `reverse`, a sequence is read from its own end to its start, and each output stays at
the place of its input.
"""

from collections.abc import Callable, Mapping
from typing import Any

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.types import describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import concat, stack
from samediff.ops.elementwise.activations import tanh
from samediff.ops.networks.recurrence import State, initial_state, recur, time_first
from samediff.ops.networks.recurrent_cells import (
    blend,
    drive,
    gru_step,
    hidden_size,
    lstm_step,
    sru_gates,
)
from samediff.ops.primitives.views import move_axis, narrow, regroup
from samediff.ops.ranks import with_ranks


@with_ranks(x=3, w_input=2, w_hidden=2, bias=1, initial_h=2, initial_c=2, lengths=1, peepholes=1)
@composite(onnx_name="LSTM", dtypes=FLOATS)
def lstm(
    x: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    *,
    initial_h: Operand | None = None,
    initial_c: Operand | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    peepholes: Operand | None = None,
    cell_clip: float | None = None,
    name: Name = None,
) -> list[SDVariable]:
    """A long short-term memory. Its gates are in the order i, f, g, o::

        i, f, g, o = w_input @ x + w_hidden @ h + bias
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    Args:
        x: The sequences, of shape (batch, time, features).
        w_input: Of shape (4 * hidden, features).
        w_hidden: Of shape (4 * hidden, hidden).
        bias: Of shape (4 * hidden,).
        initial_h: Like `initial_c`, of shape (batch, hidden), and zeros by default.
        lengths: How many steps of each sequence count. The outputs of the others are zeros.
        reverse: Read each sequence from its own end. Each output stays at its input's place.
        peepholes: Of shape (3 * hidden,): the factors by which the old c adds to i and to f, and
            the new c to o.
        cell_clip: The largest magnitude that a new c may have.

    Returns:
        All outputs, of shape (batch, time, hidden), then the last output and the last cell state.
    """
    (rows, active), hidden = time_first(x, lengths), hidden_size(w_hidden, 4)
    state = initial_state(x, hidden, initial_h=initial_h, initial_c=initial_c)
    step = lstm_step(w_hidden, peepholes, cell_clip)
    state, outputs = recur(step, state, [drive(rows, w_input, bias, 4 * hidden)], active, reverse)
    return [move_axis(outputs, 0, 1), *state]


@with_ranks(x=3, w_input=2, w_hidden=2, bias=1, hidden_bias=1, initial_h=2, lengths=1)
@composite(onnx_name="GRU", dtypes=FLOATS)
def gru(
    x: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    hidden_bias: Operand | None = None,
    *,
    initial_h: Operand | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    reset_after: bool = True,
    name: Name = None,
) -> list[SDVariable]:
    """A gated recurrent unit. Its gates are in the order r, z, n, as in PyTorch::

        r, z, n = w_input @ x + bias
        hr, hz, hn = w_hidden @ h + hidden_bias
        h = sigmoid(z + hz) * h + (1 - sigmoid(z + hz)) * tanh(n + sigmoid(r + hr) * hn)

    Args:
        x: The sequences, of shape (batch, time, features).
        w_input: Of shape (3 * hidden, features).
        w_hidden: Of shape (3 * hidden, hidden).
        bias: Like `hidden_bias`, of shape (3 * hidden,).
        initial_h: Like `lengths` and `reverse`, as for `lstm`.
        reset_after: If False, the reset gate scales h on its way into hn, rather than hn itself.

    Returns:
        All outputs, of shape (batch, time, hidden), and the last one.
    """
    (rows, active), hidden = time_first(x, lengths), hidden_size(w_hidden, 3)
    state = initial_state(x, hidden, initial_h=initial_h)
    step = gru_step(w_hidden, hidden_bias, reset_after)
    state, outputs = recur(step, state, [drive(rows, w_input, bias, 3 * hidden)], active, reverse)
    return [move_axis(outputs, 0, 1), *state]


@with_ranks(x=3, w_input=2, bias=1, initial_c=2, lengths=1)
@composite(dtypes=FLOATS)
def sru(
    x: Operand,
    w_input: Operand,
    bias: Operand | None = None,
    *,
    initial_c: Operand | None = None,
    lengths: Indices | None = None,
    reverse: bool = False,
    name: Name = None,
) -> list[SDVariable]:
    """A simple recurrent unit, whose loop holds no matrix product::

        u, f, r = w_input @ x
        f, r = sigmoid([f, r] + bias)
        c = f * c + (1 - f) * u
        output = r * tanh(c) + (1 - r) * x

    Args:
        x: The sequences, of shape (batch, time, features).
        w_input: Of shape (3 * features, features).
        bias: Of shape (2 * features,).
        initial_c: Like `lengths` and `reverse`, as for `lstm`.

    Returns:
        All outputs, in the shape of `x`, and the last cell state.
    """

    def step(state: State, f: SDVariable, candidate: SDVariable) -> State:
        return [blend(f, state[0], candidate)]

    rows, active = time_first(x, lengths)
    candidate, f, r = sru_gates(rows, w_input, bias)
    state = initial_state(x, x.sizes[2], initial_c=initial_c)
    state, cells = recur(step, state, [f, candidate], active, reverse)
    return [move_axis(blend(r, tanh(cells), rows), 0, 1), *state]


def _both_ways(
    layer: Callable[..., list[SDVariable]], paired: Mapping[str, SDVariable | None], **shared: Any
) -> list[SDVariable]:
    """The layer forwards on the first row of each paired operand, and in reverse on the second."""
    given = {what: pair for what, pair in paired.items() if pair is not None}
    for what, pair in given.items():
        facts = pair.graph.facts
        if not may_be_equal(facts, pair.sizes[:1], [2]):
            raise ShapeError(
                f"expected {what} with a first axis of 2 directions, "
                f"got shape {describe(facts, pair.sizes)}"
            )

    def one_way(side: int) -> list[SDVariable]:
        own = {what: regroup(narrow(v, 0, side, 1), v.sizes[1:]) for what, v in given.items()}
        return layer(**own, **shared, reverse=side == 1)

    outputs, *states = zip(one_way(0), one_way(1), strict=True)
    return [concat(outputs, -1), *map(stack, states)]


@with_ranks(x=3, w_input=3, w_hidden=3, bias=2, initial_h=3, initial_c=3, lengths=1, peepholes=2)
@composite(dtypes=FLOATS)
def bidirectional_lstm(
    x: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    *,
    initial_h: Operand | None = None,
    initial_c: Operand | None = None,
    lengths: Indices | None = None,
    peepholes: Operand | None = None,
    cell_clip: float | None = None,
    name: Name = None,
) -> list[SDVariable]:
    """An `lstm` in each direction. Weights and states have a first axis of 2: forward, reverse.

    Returns:
        The outputs of both side by side, of shape (batch, time, 2 * hidden), then the last outputs
        and the last cell states, each of shape (2, batch, hidden).
    """
    weights = {"w_input": w_input, "w_hidden": w_hidden, "bias": bias, "peepholes": peepholes}
    state = {"initial_h": initial_h, "initial_c": initial_c}
    return _both_ways(lstm, weights | state, x=x, lengths=lengths, cell_clip=cell_clip)


@with_ranks(x=3, w_input=3, w_hidden=3, bias=2, hidden_bias=2, initial_h=3, lengths=1)
@composite(dtypes=FLOATS)
def bidirectional_gru(
    x: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    hidden_bias: Operand | None = None,
    *,
    initial_h: Operand | None = None,
    lengths: Indices | None = None,
    reset_after: bool = True,
    name: Name = None,
) -> list[SDVariable]:
    """A `gru` in each direction. Weights and states have a first axis of 2: forward, reverse.

    Returns:
        The outputs of both side by side, of shape (batch, time, 2 * hidden), and the last ones, of
        shape (2, batch, hidden).
    """
    weights = {"w_input": w_input, "w_hidden": w_hidden, "bias": bias, "hidden_bias": hidden_bias}
    state = {"initial_h": initial_h}
    return _both_ways(gru, weights | state, x=x, lengths=lengths, reset_after=reset_after)
