"""The fused recurrent cells, which give all their gates as well as their state."""

import attrs

from samediff import ops
from samediff.errors import OutOfRangeError
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.ops.checks import checked
from samediff.ops.networks.recurrence import gates
from samediff.ops.networks.recurrent_cells import blend


@attrs.frozen
class _Lstm:
    """The rows of `weights` are for the input and then for the state. `order` names the gates."""

    weights: SDVariable
    bias: SDVariable
    peepholes: tuple[SDVariable, SDVariable, SDVariable] | None
    order: str
    forget_bias: float
    cell_clip: float

    def drive(self, x: SDVariable) -> SDVariable:
        return x @ self.weights[: ops.base.size(x, -1)] + self.bias

    def step(self, driven: SDVariable, cell: SDVariable, h: SDVariable) -> list[SDVariable]:
        total = driven + h @ self.weights[-ops.base.size(h, -1) :]
        named = dict(zip(self.order, gates(total, 4), strict=True))
        i, f, o = named["i"], named["f"] + self.forget_bias, named["o"]
        if self.peepholes:
            i, f = i + cell * self.peepholes[0], f + cell * self.peepholes[1]
        i, f, candidate = ops.nn.sigmoid(i), ops.nn.sigmoid(f), ops.nn.tanh(named["c"])
        cell = candidate * i + cell * f
        if self.cell_clip > 0:
            cell = ops.math.clip(cell, -self.cell_clip, self.cell_clip)
        o = ops.nn.sigmoid(o + cell * self.peepholes[2] if self.peepholes else o)
        squashed = ops.nn.tanh(cell)
        return [i, cell, f, o, candidate, squashed, squashed * o]

    def run(
        self, length: SDVariable, x: SDVariable, cell: SDVariable, h: SDVariable
    ) -> list[SDVariable]:
        """On (time, batch, features). The results are zeros from step `length` on."""

        def body(
            state: list[SDVariable], driven: SDVariable
        ) -> tuple[list[SDVariable], list[SDVariable]]:
            results = self.step(driven, *state)
            return [results[1], results[6]], results

        steps = ops.base.size(x, 0)
        problem = "expected a seq_len_max within the sequence, got {value}"
        fits = (length >= 0) & (length <= steps)
        length = checked(length, fits, OutOfRangeError.__name__, problem)
        is_active = ops.base.expand_dims(ops.base.arange(steps) < length, (1, 2))
        _, results = ops.base.scan(body, [cell, h], self.drive(ops.base.where(is_active, x, 0)))
        return [ops.base.where(is_active, result, 0) for result in results]


@TENSORFLOW.rule("LSTMBlockCell")
def lstm_block_cell(
    x: SDVariable,
    cell: SDVariable,
    h: SDVariable,
    w: SDVariable,
    wci: SDVariable,
    wcf: SDVariable,
    wco: SDVariable,
    b: SDVariable,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[SDVariable]:
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, "icfo", forget_bias, cell_clip)
    return lstm.step(lstm.drive(x), cell, h)


@TENSORFLOW.rule("BlockLSTM")
def block_lstm(
    length: SDVariable,
    x: SDVariable,
    cell: SDVariable,
    h: SDVariable,
    w: SDVariable,
    wci: SDVariable,
    wcf: SDVariable,
    wco: SDVariable,
    b: SDVariable,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[SDVariable]:
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, "icfo", forget_bias, cell_clip)
    return lstm.run(length, x, cell, h)


@TENSORFLOW.rule("BlockLSTMV2")
def block_lstm_v2(
    length: SDVariable,
    x: SDVariable,
    cell: SDVariable,
    h: SDVariable,
    w: SDVariable,
    wci: SDVariable,
    wcf: SDVariable,
    wco: SDVariable,
    b: SDVariable,
    *,
    cell_clip: float = 0.0,
    use_peephole: bool = False,
) -> list[SDVariable]:
    lstm = _Lstm(w, b, (wci, wcf, wco) if use_peephole else None, "ifco", 0.0, cell_clip)
    return lstm.run(length, x, cell, h)


@TENSORFLOW.rule("GRUBlockCell")
def gru_block_cell(
    x: SDVariable,
    h: SDVariable,
    w_gates: SDVariable,
    w_candidate: SDVariable,
    b_gates: SDVariable,
    b_candidate: SDVariable,
) -> list[SDVariable]:
    reset, update = gates(ops.nn.sigmoid(ops.base.concat([x, h], 1) @ w_gates + b_gates), 2)
    candidate = ops.nn.tanh(ops.base.concat([x, h * reset], 1) @ w_candidate + b_candidate)
    return [reset, update, candidate, blend(update, h, candidate)]
