"""Recurrent layers."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import Gradients, composite
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.signature import Name, Operand
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.activations import sigmoid, tanh
from samediff.ops.broadcasting import zeros_like
from samediff.ops.control import tracing
from samediff.ops.layers import dense
from samediff.ops.primitives.views import expand, move_axis, narrow
from samediff.ops.shaping import concat, require_shape


@composite(only_moves_data=True)
def gates(x: Operand, count: int) -> list[SDVariable]:
    """Equal parts of the last axis. Unlike slices, they have one gradient, which joins theirs."""
    width = x.sizes[-1] // count
    return [narrow(x, x.rank - 1, i * width, width) for i in range(count)]


@gates.do_diff
def _gates_diff(out: list[SDVariable], grad: list[SDVariable | None]) -> Gradients:
    parts = [zeros_like(part) if g is None else g for part, g in zip(out, grad, strict=True)]
    return (concat(parts, -1),)


@composite(onnx_name="LSTM", dtypes=FLOATS)
def lstm(
    x: Operand,
    w_input: Operand,
    w_hidden: Operand,
    bias: Operand | None = None,
    *,
    name: Name = None,
) -> list[SDVariable]:
    """A long short-term memory that starts from zeros. Its gates are in the order i, f, g, o.

    Args:
        x: The sequences, of shape (batch, time, features).
        w_input: Of shape (4 * hidden, features).
        w_hidden: Of shape (4 * hidden, hidden).
        bias: Of shape (4 * hidden,).

    Returns:
        All outputs, of shape (batch, time, hidden), then the last output and the last cell state.
    """
    graph = x.graph.current
    if x.rank != 3 or w_hidden.rank != 2:
        shapes = (describe(graph.facts, v.sizes) for v in (x, w_hidden))
        raise ShapeError(
            "expected x of shape (batch, time, features) and w_hidden of shape "
            "(4 * hidden, hidden), got {} and {}".format(*shapes)
        )
    (batch, _, features), hidden = x.sizes, w_hidden.sizes[1]
    require_shape("w_hidden", w_hidden, (4 * hidden, hidden))
    require_shape("w_input", w_input, (4 * hidden, features))
    if bias is not None:
        require_shape("bias", bias, (4 * hidden,))

    def step(state: list[SDVariable], driven: SDVariable) -> tuple[list[SDVariable], SDVariable]:
        h, c = state
        # Added gate by gate, the two terms fuse with all that follows.
        pairs = zip(gates(driven, 4), gates(dense(h, w_hidden), 4), strict=True)
        i, f, g, o = (a + b for a, b in pairs)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)
        return [h, c], h

    zeros = expand(cast_to(as_variable(graph, 0), x.dtype), (batch, hidden))
    driven = dense(move_axis(x, 1, 0), w_input, bias)
    (h, c), outputs = tracing.scan(graph, step, [zeros, zeros], driven, reverse=False)
    return [move_axis(outputs, 0, 1), h, c]
