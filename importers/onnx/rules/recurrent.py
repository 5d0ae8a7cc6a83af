"""Recurrent layers. With the usual activations they become our own, and otherwise a scan."""

from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias

import attrs

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.gates import GRU_GATES, LSTM_GATES, PEEPHOLES, in_our_order
from samediff.importers.onnx.rules.layer_inputs import ranked, wide
from samediff.importers.onnx.rules.named_activations import Activation, activation
from samediff.importers.onnx.rules.operands import Flag, Floats, Omissible
from samediff.importers.rules import AttributeGroup
from samediff.ops.networks.recurrence import State, Step, gates, initial_state, recur, time_first
from samediff.ops.networks.recurrent_cells import blend, drive, hidden_size

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]


@attrs.frozen
class _Pass:
    """A layer in one direction, on sequences of shape (batch, time, features).

    Attributes:
        biases: Those of the input and of the state, if there are any.
        is_plain: Whether the activations are the default ones, and nothing is clipped.
    """

    x: SDVariable
    w: SDVariable
    r: SDVariable
    biases: Sequence[SDVariable]
    lengths: Omissible
    state: Sequence[Omissible]
    side: int
    reverse: bool
    activations: Sequence[Activation]
    clip: float | None
    is_plain: bool

    @property
    def bias(self) -> Omissible:
        return self.biases[0] + self.biases[1] if self.biases else None

    def gate(self, which: int, x: SDVariable) -> SDVariable:
        clipped = x if self.clip is None else ops.math.clip(x, -self.clip, self.clip)
        return self.activations[which](clipped)

    def scanned(self, step: Step, count: int, bias: Omissible) -> list[SDVariable]:
        """For a cell with `count` gates, whose step gets what the input adds to them."""
        (rows, active), hidden = time_first(self.x, self.lengths), hidden_size(self.r, count)
        state = initial_state(self.x, hidden, **dict(zip("hc", self.state, strict=False)))
        driven = drive(rows, self.w, bias, count * hidden)
        state, outputs = recur(step, state, [driven], active, self.reverse)
        return [ops.base.transpose(outputs, [1, 0, 2]), *state]


@attrs.frozen(kw_only=True)
class _Layer(AttributeGroup):
    """The attributes that all three layers have."""

    activations: tuple[str, ...] = ()
    activation_alpha: Floats = ()
    activation_beta: Floats = ()
    clip: float | None = None
    direction: Direction = "forward"
    hidden_size: int | None = None
    layout: Flag = 0

    def run(
        self,
        one_way: Callable[[_Pass], list[SDVariable]],
        usual: tuple[str, ...],
        inputs: tuple[SDVariable, SDVariable, SDVariable, Omissible, Omissible],
        initial: Sequence[Omissible],
    ) -> list[SDVariable]:
        x, w, r, b, lengths = inputs
        reversals = {"forward": [False], "reverse": [True]}.get(self.direction, [False, True])
        names = [name.lower() for name in self.activations or usual * len(reversals)]
        if len(names) < len(usual) * len(reversals):
            raise ModelFormatError(
                f"expected {len(usual)} activations for each direction, got {self.activations}"
            )
        parameters = iter(self.activation_alpha), iter(self.activation_beta)
        functions = [activation(name, parameters) for name in names]
        w, r = (ranked("weights", v, "directions", "gates", "features") for v in (w, r))
        self._check_weights(r, len(reversals))
        rows = ranked("x", wide(x), "time", "batch", "features")
        rows = rows if self.layout else ops.base.transpose(rows, [1, 0, 2])
        b = None if b is None else ranked("biases", wide(b), "directions", "gates")
        lengths = None if lengths is None else ranked("sequence_lens", lengths, "batch")
        passes = []
        for side, reverse in enumerate(reversals):
            own = slice(side * len(usual), (side + 1) * len(usual))
            biases = [] if b is None else ops.base.split(b[side], 2)
            state = [None if part is None else self._state(part, side) for part in initial]
            is_plain = self.clip is None and tuple(names[own]) == usual
            tensors = rows, wide(w[side]), wide(r[side]), biases, lengths, state
            passes.append(
                one_way(_Pass(*tensors, side, reverse, functions[own], self.clip, is_plain))
            )
        outputs, *states = zip(*passes, strict=True)
        y = ops.base.stack(outputs, 2)
        y = y if self.layout else ops.base.transpose(y, [1, 2, 0, 3])
        return [cast_to(v, x.dtype) for v in (y, *(ops.base.stack(s, self.layout) for s in states))]

    def _check_weights(self, r: SDVariable, directions: int) -> None:
        facts, hidden = r.graph.facts, self.hidden_size or r.sizes[2]
        if False in (facts.equal(r.sizes[0], directions), facts.equal(r.sizes[2], hidden)):
            raise ShapeError(
                f"expected weights for {directions} directions and a hidden size of {hidden}, "
                f"got shape {r.shape}"
            )

    def _state(self, part: SDVariable, side: int) -> SDVariable:
        part = ranked("a state", wide(part), "directions", "batch", "hidden")
        return part[:, side] if self.layout else part[side]


@ONNX.rule("RNN", since=7)
def rnn(
    x: SDVariable,
    w: SDVariable,
    r: SDVariable,
    b: Omissible = None,
    sequence_lens: Omissible = None,
    initial_h: Omissible = None,
    *,
    layer: _Layer,
) -> list[SDVariable]:
    def one_way(p: _Pass) -> list[SDVariable]:
        return p.scanned(lambda h, row: [p.gate(0, row + ops.nn.dense(h[0], p.r))], 1, p.bias)

    return layer.run(one_way, ("tanh",), (x, w, r, b, sequence_lens), [initial_h])


def _gru(p: _Pass, reset_after: bool) -> list[SDVariable]:
    """ONNX's gates are in the order z, r, n."""
    if p.is_plain:
        weights = (in_our_order(v, GRU_GATES) for v in (p.w, p.r, *p.biases))
        return ops.rnn.gru(
            p.x,
            *weights,
            initial_h=p.state[0],
            lengths=p.lengths,
            reverse=p.reverse,
            reset_after=reset_after,
        )
    of_z, of_r, of_n = zip(*(ops.base.split(v, 3) for v in (p.r, *p.biases[1:])), strict=True)

    def step(state: State, driven: SDVariable) -> State:
        (h,), (z, r, n) = state, gates(driven, 3)
        z, r = p.gate(0, z + ops.nn.dense(h, *of_z)), p.gate(0, r + ops.nn.dense(h, *of_r))
        n = n + (r * ops.nn.dense(h, *of_n) if reset_after else ops.nn.dense(r * h, *of_n))
        return [blend(z, h, p.gate(1, n))]

    return p.scanned(step, 3, p.biases[0] if p.biases else None)


@ONNX.rule("GRU", since=7)
def gru(
    x: SDVariable,
    w: SDVariable,
    r: SDVariable,
    b: Omissible = None,
    sequence_lens: Omissible = None,
    initial_h: Omissible = None,
    *,
    layer: _Layer,
    linear_before_reset: int = 0,
) -> list[SDVariable]:
    return layer.run(
        lambda p: _gru(p, bool(linear_before_reset)),
        ("sigmoid", "tanh"),
        (x, w, r, b, sequence_lens),
        [initial_h],
    )


def _lstm(p: _Pass, peepholes: Omissible, is_coupled: bool) -> list[SDVariable]:
    """ONNX's gates are in the order i, o, f, g."""
    if peepholes is not None:
        peepholes = ranked("peepholes", wide(peepholes), "directions", "gates")[p.side]
    bias = p.bias
    if p.is_plain and not is_coupled:
        return ops.rnn.lstm(
            p.x,
            *(in_our_order(v, LSTM_GATES) for v in (p.w, p.r, bias) if v is not None),
            initial_h=p.state[0],
            initial_c=p.state[1],
            lengths=p.lengths,
            reverse=p.reverse,
            peepholes=None if peepholes is None else in_our_order(peepholes, PEEPHOLES),
        )
    peep = [] if peepholes is None else gates(peepholes, 3)

    def step(state: State, driven: SDVariable) -> State:
        h, c = state
        own = gates(driven + ops.nn.dense(h, p.r), 4)

        def gate(which: int, cell: SDVariable) -> SDVariable:
            return p.gate(0, own[which] + peep[which] * cell if peep else own[which])

        i = gate(0, c)
        c = (1 - i if is_coupled else gate(2, c)) * c + i * p.gate(1, own[3])
        h = gate(1, c) * p.activations[2](c)
        return [h, c]

    return p.scanned(step, 4, bias)


@ONNX.rule("LSTM", since=7)
def lstm(
    x: SDVariable,
    w: SDVariable,
    r: SDVariable,
    b: Omissible = None,
    sequence_lens: Omissible = None,
    initial_h: Omissible = None,
    initial_c: Omissible = None,
    peepholes: Omissible = None,
    *,
    layer: _Layer,
    input_forget: Flag = 0,
) -> list[SDVariable]:
    return layer.run(
        lambda p: _lstm(p, peepholes, bool(input_forget)),
        ("sigmoid", "tanh", "tanh"),
        (x, w, r, b, sequence_lens),
        [initial_h, initial_c],
    )
