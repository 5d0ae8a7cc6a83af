"""Single steps of the recurrent layers."""

from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.activations import sigmoid, tanh
from samediff.ops.elementwise.arithmetic import maximum, minimum
from samediff.ops.networks.layers import dense
from samediff.ops.networks.recurrence import State, Step, gates, initial_state
from samediff.ops.options import require_number
from samediff.ops.primitives.views import move_axis, narrow
from samediff.ops.ranks import require_axes, with_ranks


def hidden_size(w_hidden: SDVariable, count: int) -> Size:
    """The width of the state of a cell with `count` gates."""
    _, hidden = require_axes("w_hidden", w_hidden, f"{count} * hidden", "hidden")
    require_shape("w_hidden", w_hidden, (count * hidden, hidden))
    return hidden


def drive(x: SDVariable, w_input: SDVariable, bias: SDVariable | None, width: Size) -> SDVariable:
    """What the input adds to the gates. For a sequence it is one product, outside the loop."""
    require_shape("w_input", w_input, (width, x.sizes[-1]))
    if bias is not None:
        require_shape("bias", bias, (width,))
    if x.rank == 3 and x.graph.root.multiplies_in_place:
        return move_axis(dense(move_axis(x, 0, 1), w_input, bias), 0, 1)
    return dense(x, w_input, bias)


def lstm_step(w_hidden: SDVariable, peepholes: SDVariable | None, cell_clip: float | None) -> Step:
    if cell_clip is not None:
        require_number("cell_clip", cell_clip, above=0)
    if peepholes is not None:
        require_shape("peepholes", peepholes, (3 * w_hidden.sizes[1],))
    peep = [] if peepholes is None else gates(peepholes, 3)

    def step(state: State, driven: SDVariable) -> State:
        h, c = state
        # Added gate by gate, the two terms fuse with all that follows.
        pairs = zip(gates(driven, 4), gates(dense(h, w_hidden), 4), strict=True)
        i, f, g, o = (a + b for a, b in pairs)
        if peep:
            i, f = i + peep[0] * c, f + peep[1] * c
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        if cell_clip is not None:
            c = maximum(minimum(c, cell_clip), -cell_clip)
        if peep:
            o = o + peep[2] * c
        return [sigmoid(o) * tanh(c), c]

    return step


@with_ranks(x=2, h=2, c=2, w_input=2, w_hidden=2, bias=1, peepholes=1)
@composite(dtypes=FLOATS)
def lstm_cell(
    x: Operand,
    h: Operand,
    c: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    *,
    peepholes: Operand | None = None,
    cell_clip: float | None = None,
    name: Name = None,
) -> list[SDVariable]:
    """One step of `lstm`, on `x` of shape (batch, features). Gives the next `h` and `c`."""
    require_axes("x", x, "batch", "features")
    hidden = hidden_size(w_hidden, 4)
    step = lstm_step(w_hidden, peepholes, cell_clip)
    return step(initial_state(x, hidden, h=h, c=c), drive(x, w_input, bias, 4 * hidden))


def gru_step(w_hidden: SDVariable, hidden_bias: SDVariable | None, reset_after: bool) -> Step:
    hidden = w_hidden.sizes[1]
    if hidden_bias is not None:
        require_shape("hidden_bias", hidden_bias, (3 * hidden,))

    def rows(first: Size, count: Size) -> list[SDVariable]:
        return [narrow(v, 0, first, count) for v in (w_hidden, hidden_bias) if v is not None]

    of_gates, of_candidate = rows(0, 2 * hidden), rows(2 * hidden, hidden)

    def step(state: State, driven: SDVariable) -> State:
        (h,), (r, z, n) = state, gates(driven, 3)
        if reset_after:
            to_r, to_z, to_n = gates(dense(h, w_hidden, hidden_bias), 3)
            to_n = sigmoid(r + to_r) * to_n
        else:
            to_r, to_z = gates(dense(h, *of_gates), 2)
            to_n = dense(sigmoid(r + to_r) * h, *of_candidate)
        return [blend(sigmoid(z + to_z), h, tanh(n + to_n))]

    return step


def blend(share: SDVariable, a: SDVariable, b: SDVariable) -> SDVariable:
    """``share * a + (1 - share) * b``."""
    return b + share * (a - b)


@with_ranks(x=2, h=2, w_input=2, w_hidden=2, bias=1, hidden_bias=1)
@composite(dtypes=FLOATS)
def gru_cell(
    x: Operand,
    h: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    hidden_bias: Operand | None = None,
    *,
    reset_after: bool = True,
    name: Name = None,
) -> SDVariable:
    """One step of `gru`, on `x` of shape (batch, features). Gives the next `h`."""
    require_axes("x", x, "batch", "features")
    hidden = hidden_size(w_hidden, 3)
    step = gru_step(w_hidden, hidden_bias, reset_after)
    return step(initial_state(x, hidden, h=h), drive(x, w_input, bias, 3 * hidden))[0]


def sru_gates(x: SDVariable, w_input: SDVariable, bias: SDVariable | None) -> list[SDVariable]:
    """The candidate, the forget gate and the reset gate, none of which depends on the state."""
    features = x.sizes[-1]
    candidate, f, r = gates(drive(x, w_input, None, 3 * features), 3)
    if bias is not None:
        require_shape("bias", bias, (2 * features,))
        f, r = (a + b for a, b in zip((f, r), gates(bias, 2), strict=True))
    return [candidate, sigmoid(f), sigmoid(r)]


@with_ranks(x=2, c=2, w_input=2, bias=1)
@composite(dtypes=FLOATS)
def sru_cell(
    x: Operand, c: Operand, w_input: Operand, bias: Operand | None = None, *, name: Name = None
) -> list[SDVariable]:
    """One step of `sru`, on `x` of shape (batch, features). Gives the output and the next `c`."""
    require_shape("c", c, require_axes("x", x, "batch", "features"))
    candidate, f, r = sru_gates(x, w_input, bias)
    c = blend(f, c, candidate)
    return [blend(r, tanh(c), x), c]
