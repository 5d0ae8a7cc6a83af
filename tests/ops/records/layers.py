"""The records of attention and of the layers that normalise each example."""

import numpy as np
import scipy.special

from tests.ops.records.common import Case, Record
from tests.support import normal


def softmax_or_zeros(x):
    result = np.zeros(x.shape)
    for row in np.ndindex(x.shape[:-1]):
        if not np.isneginf(x[row]).all():
            result[row] = scipy.special.softmax(x[row])
    return result


def attention(q, k, v, causal=False, mask=None, scale=None):
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("bhqd,bhkd->bhqk", q, k) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if causal:
        scores = scores + np.triu(np.full(scores.shape[-2:], -np.inf), 1)
    return np.einsum("bhqk,bhkd->bhqd", softmax_or_zeros(scores), v)


def multi_head_attention(q, k, v, w_q, w_k, w_v, w_out, heads, kv_heads=None, **options):
    counts = heads, kv_heads or heads, kv_heads or heads
    projected = [
        np.stack([x @ part.T for part in np.split(w, count)], 1)
        for x, w, count in zip((q, k, v), (w_q, w_k, w_v), counts, strict=True)
    ]
    attended = attention(*projected, **options)
    return sum(attended[:, i] @ part.T for i, part in enumerate(np.split(w_out, heads, 1)))


def standardized(x, axis, epsilon=1e-5):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def group_norm(x, groups, gain=1, bias=0, epsilon=1e-5):
    parts = [
        standardized(part, tuple(range(1, x.ndim)), epsilon) for part in np.split(x, groups, 1)
    ]
    return np.moveaxis(np.moveaxis(np.concatenate(parts, 1), 1, -1) * gain + bias, -1, 1)


def rms_norm(x, gain=1, axis=-1, epsilon=1e-5):
    x = np.moveaxis(x, axis, -1)
    return np.moveaxis(gain * x / np.sqrt((x**2).mean(-1, keepdims=True) + epsilon), -1, axis)


QKV = normal(2, 2, 3), normal(2, 3, 2), normal(2, 3, 4)
# The second example has no key to see.
PADDING = np.array([[True, True, False], [False] * 3]).reshape(2, 1, 1, 3)


def projections(heads, kv_heads):
    """For a depth of 2, and of 1 in the values."""
    shapes = [(2 * heads, 3), (2 * kv_heads, 2), (kv_heads, 4), (3, heads)]
    return [normal(*shape) / 2 for shape in shapes]


RECORDS = {
    "masked_softmax": Record(
        softmax_or_zeros,
        [Case(normal(2, 5))],
        [Case(np.array([[-np.inf, -np.inf], [-np.inf, 500], [np.nan, -np.inf]]))],
    ),
    "multi_head_attention": Record(
        multi_head_attention,
        [Case(*QKV, *projections(4, 2), 4, kv_heads=2, mask=PADDING)],
        [Case(*QKV, *projections(2, 2), 2, causal=True, mask=normal(2, 3), scale=0.3)],
    ),
    "group_norm": Record(
        group_norm,
        [Case(normal(2, 4, 3), 2, normal(4), normal(4, seed=1))],
        [Case(normal(2, 6), 2, epsilon=0.1), Case(normal(0, 2, 3), 1), Case(np.ones((1, 2, 2)), 1)],
    ),
    "instance_norm": Record(
        lambda x, *rest: group_norm(x, x.shape[1], *rest),
        [Case(normal(2, 3, 2, 2), normal(3), normal(3, seed=1))],
        [Case(normal(1, 2, 19))],
    ),
    "rms_norm": Record(
        rms_norm,
        [Case(normal(2, 3, 2), normal(3), axis=1)],
        [Case(normal(2, 19), epsilon=0.1), Case(np.zeros(3))],
    ),
}
