"""The layers of neural networks."""

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.sizes import product
from samediff.graph.types import as_integer, describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import regroup, swap_last_axes


def _affine(x: SDVariable, w: SDVariable, b: SDVariable | None, n_batch_axes: int) -> SDVariable:
    FLOATS.require(w.dtype, "weights")
    facts = x.graph.facts
    if not 0 <= n_batch_axes <= x.rank:
        raise ShapeError(f"expected x to have more axes, got shape {describe(facts, x.sizes)}")
    batch, features = x.sizes[:n_batch_axes], product(x.sizes[n_batch_axes:])
    if w.rank != 2 or facts.equal(w.sizes[1], features) is False:
        hint = ""
        if w.rank == 2 and facts.current(w.sizes[1]) == facts.current(x.sizes[-1]):
            hint = "; to apply w to the last axis alone, use sd.nn.dense"
        elif w.rank == 2 and facts.current(w.sizes[0]) == facts.current(features):
            hint = "; w is (out, in), so transpose it"
        raise ShapeError(
            f"expected w of shape (out, {describe(facts, [features])[0]}) for x of shape "
            f"{describe(facts, x.sizes)}, got {describe(facts, w.sizes)}{hint}"
        )
    result = contract(regroup(x, (product(batch), features)), swap_last_axes(cast(w, x.dtype)))
    if b is not None:
        require_shape("b", b, w.sizes[:1])
        result = result + b
    return regroup(result, (*batch, w.sizes[0]))


@composite(onnx_name="Gemm", dtypes=FLOATS)
def linear(
    x: Operand,
    w: Independent,
    b: Operand | None = None,
    n_batch_axes: int = 1,
    *,
    name: Name = None,
) -> SDVariable:
    """``x @ w.T + b``.

    Args:
        x: The input. Its first `n_batch_axes` axes are the batch, and the others are flattened.
        w: The weights, of shape (out, in) and of any float dtype.
        b: The bias, of shape (out,) and of the dtype of `x`.

    Returns:
        A tensor with the batch axes and then one of size out, of the dtype of `x`.

    >>> SameDiff().nn.linear([[1.0, 2.0]], [[3.0, 4.0]], [0.5]).eval().tolist()
    [[11.5]]
    """
    if as_integer(n_batch_axes, "n_batch_axes") < 1:
        raise ArgumentError(f"expected n_batch_axes of 1 or more, got {n_batch_axes}")
    return _affine(x, w, b, n_batch_axes)


@composite(dtypes=FLOATS)
def dense(x: Operand, w: Independent, b: Operand | None = None, *, name: Name = None) -> SDVariable:
    """`linear` on the last axis alone, whatever the rank of `x`."""
    return _affine(x, w, b, x.rank - 1)
