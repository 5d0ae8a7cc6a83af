"""Attention."""

import numpy as np

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import BOOL, FLOATS, INT32
from samediff.graph.op import Gradients, composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.activations import softmax, softmax_diff
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.linalg import matmul
from samediff.ops.options import at_least, require_number
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import merge_axes, move_axis, regroup, swap_last_axes
from samediff.ops.ranks import require_axes, with_ranks
from samediff.ops.stochastic import regularizers


@composite(dtypes=FLOATS)
def masked_softmax(x: Operand) -> SDVariable:
    """`softmax` along the last axis, except that a row of nothing but -inf gives zeros."""
    peak = reduce(x, "max", [x.rank - 1])
    powers = exp(x - where(peak == -np.inf, 0, peak))
    total = reduce(powers, "sum", [x.rank - 1])
    return powers / where(total == 0, 1, total)


@masked_softmax.do_diff
def _masked_softmax_diff(out: SDVariable, grad: SDVariable) -> Gradients:
    return softmax_diff(-1, out, grad)


def product_by_heads(a: SDVariable, b: SDVariable) -> SDVariable:
    """``a @ b``, where each head of `b` serves an equal run of the heads of `a`."""
    facts = a.graph.facts
    if min(a.rank, b.rank) < 4 or facts.equal(a.sizes[-3], b.sizes[-3]):
        return matmul(a, b)
    (*batch, heads, rows, inner), groups = a.sizes, b.sizes[-3]
    if facts.equal(heads // groups * groups, heads) is False:
        raise ShapeError(
            "expected k and v with a number of heads that divides the {} of q, got {}".format(
                *describe(facts, [heads, groups])
            )
        )
    # The heads of a run become further rows of one product, so `b` need not be repeated.
    result = matmul(regroup(a, (*batch, groups, heads // groups * rows, inner)), b)
    return regroup(result, (*result.sizes[:-3], heads, rows, result.sizes[-1]))


def masked(scores: SDVariable, mask: SDVariable) -> SDVariable:
    broadcast_axes(mask, scores.sizes)
    if mask.dtype == BOOL:
        return where(mask, scores, -np.inf)
    if mask.dtype not in FLOATS:
        raise DTypeError(f"expected a bool or floating-point mask, got {mask.dtype}; see sd.cast")
    return scores + cast(mask, scores.dtype)


def scaled_scores(q: SDVariable, k: SDVariable, scale: float | None) -> SDVariable:
    scores = product_by_heads(q, swap_last_axes(k))
    if scale is None:
        return scores * (1 / sqrt(cast(as_variable(q.graph.current, q.sizes[-1]), q.dtype)))
    require_number("scale", scale)
    return scores * scale


def _attention_weights(
    q: SDVariable, k: SDVariable, causal: bool, mask: SDVariable | None, scale: float | None
) -> SDVariable:
    """How much each query takes of each value, in the shape (batch, heads, queries, keys)."""
    scores = scaled_scores(q, k, scale)
    if mask is not None:
        scores = masked(scores, mask)
    if causal:
        queries, keys = (iota.on(q.graph)(length, INT32) for length in scores.sizes[-2:])
        scores = where(keys <= regroup(queries, (*queries.sizes, 1)), scores, -np.inf)
    return softmax(scores) if mask is None else masked_softmax(scores)


@composite(onnx_name="Attention", dtypes=FLOATS, is_random_with="dropout")
def dot_product_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    causal: bool = False,
    *,
    mask: Independent | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """``softmax(scale * q @ kᵀ) @ v``, on tensors of shape (batch, heads, time, depth).

    `k` and `v` may have fewer heads than `q`. Each of theirs then serves an equal run of its heads.

    Args:
        causal: Query i sees only the keys up to and including key i.
        mask: It broadcasts to (batch, heads, queries, keys). Bools are true where a query sees a
            key, and floats are added to the scaled scores. A query that sees no key gives zeros.
            Masked keys and values still have to be finite.
        scale: ``1 / sqrt(depth)`` by default.
        dropout: The rate at which weights are dropped in training mode.

    >>> q, v, mask = [[1.0], [1.0]], [[2.0], [4.0]], [[False, True], [False, False]]
    >>> SameDiff().nn.dot_product_attention(q, q, v, mask=mask).eval().tolist()
    [[4.0], [0.0]]
    """
    if min(q.rank, k.rank, v.rank) < 2:
        shapes = (describe(q.graph.facts, x.sizes) for x in (q, k, v))
        raise ShapeError(
            "expected q, k and v of shape (batch, heads, time, depth), got {}, {} and {}".format(
                *shapes
            )
        )
    require_shape("k", k, (*k.sizes[:-1], q.sizes[-1]))
    require_shape("v", v, (*v.sizes[:-2], k.sizes[-2], v.sizes[-1]))
    weights = _attention_weights(q, k, causal, mask, scale)
    return product_by_heads(regularizers.dropout(weights, dropout) if dropout else weights, v)


def _projected(what: str, x: SDVariable, w: SDVariable) -> SDVariable:
    width, _ = require_axes(what, w, "out", "in")
    require_shape(what, w, (width, x.sizes[-1]))
    return matmul(x, swap_last_axes(w))


def _into_heads(what: str, x: SDVariable, w: SDVariable, heads: int) -> SDVariable:
    batch, time, _ = require_axes(what, x, "batch", "time", "features")
    facts, projected = x.graph.facts, _projected(f"w_{what}", x, w)
    depth = w.sizes[0] // heads
    if facts.equal(depth * heads, w.sizes[0]) is False:
        raise ShapeError(
            f"expected w_{what} of shape ({heads} * depth, features), "
            f"got {describe(facts, w.sizes)}"
        )
    return move_axis(regroup(projected, (batch, time, heads, depth)), 2, 1)


@with_ranks(q=3, k=3, v=3, w_q=2, w_k=2, w_v=2, w_out=2, mask=0)
@composite(dtypes=FLOATS, is_random_with="dropout")
def multi_head_attention(
    q: Operand,
    k: Operand,
    v: Operand,
    w_q: Operand,
    w_k: Operand,
    w_v: Operand,
    w_out: Operand,
    heads: int,
    *,
    kv_heads: int | None = None,
    causal: bool = False,
    mask: Independent | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
    name: Name = None,
) -> SDVariable:
    """Project the inputs into heads, apply `dot_product_attention`, and project the joined heads.

    Args:
        q: Like `k` and `v`, of shape (batch, time, features).
        w_q: Of shape (heads * depth, features of q).
        w_k: Of shape (kv_heads * depth, features of k).
        w_v: Of shape (kv_heads * value depth, features of v).
        w_out: Of shape (out, heads * value depth).
        kv_heads: A divisor of `heads`, and equal to it by default.
        mask: Like `causal`, `scale` and `dropout`, as for `dot_product_attention`.

    Returns:
        A tensor of shape (batch, time of q, out).
    """
    heads = at_least(1, heads, "heads")
    kv_heads = heads if kv_heads is None else at_least(1, kv_heads, "kv_heads")
    attended = dot_product_attention(
        _into_heads("q", q, w_q, heads),
        _into_heads("k", k, w_k, kv_heads),
        _into_heads("v", v, w_v, kv_heads),
        causal,
        mask=mask,
        scale=scale,
        dropout=dropout,
    )
    return _projected("w_out", merge_axes(move_axis(attended, 1, 2), 2), w_out)
