"""What the many forms of attention are made of. Heads are (batch, heads, time, depth)."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size, product
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.rules.layer_inputs import ranked, wide
from samediff.importers.rules import here
from samediff.ops.arranging.creation import positions_along
from samediff.ops.arranging.indexing import take_any_shape
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.networks.attention import masked, masked_softmax, product_by_heads, scaled_scores
from samediff.ops.primitives.views import regroup, with_size


def as_heads(what: str, x: SDVariable) -> SDVariable:
    return ranked(what, x, "batch", "heads", "time", "depth")


def into_heads(what: str, x: SDVariable, heads: Size) -> SDVariable:
    """From (batch, time, heads * depth)."""
    x = ranked(what, x, "batch", "time", "features")
    if heads == 0:
        raise ModelFormatError(f"expected the number of heads of {what}")
    shape = ops.base.shape(x)
    split = ops.base.reshape(x, [shape[0], shape[1], heads, shape[2] // heads])
    return ops.base.transpose(split, [0, 2, 1, 3])


def joined_heads(x: SDVariable) -> SDVariable:
    return ops.base.flatten(ops.base.transpose(x, [0, 2, 1, 3]), 2)


def per_example(vector: SDVariable) -> SDVariable:
    """Counts or positions, in a shape that broadcasts against the scores."""
    return ops.base.reshape(cast_to(vector, INT64), [ops.base.size(vector), 1, 1, 1])


def key_positions(k: SDVariable) -> SDVariable:
    return positions_along(here(), k.sizes[2], 0, 1)


def band(
    q: SDVariable, k: SDVariable, offset: SDVariable | Size, before: int, after: int
) -> list[SDVariable]:
    """Masks by which query i sees the keys around key ``i + offset``. A bound of -1 is none."""
    ahead = key_positions(k) - (positions_along(here(), q.sizes[2], 0, 2) + offset)
    return [*[ahead >= -before] * (before >= 0), *[ahead <= after] * (after >= 0)]


def after_past(
    keys_and_values: Sequence[SDVariable], past: Sequence[SDVariable | None]
) -> tuple[SDVariable, SDVariable, Size]:
    """All keys and values, and how many of them are past."""
    (k, v), given = keys_and_values, [as_heads("the past", p) for p in past if p is not None]
    if not given:
        return k, v, 0
    if len(given) == 1:
        raise ModelFormatError("expected both the past keys and the past values, or neither")
    return ops.base.concat([given[0], k], 2), ops.base.concat([given[1], v], 2), given[0].sizes[2]


class Attended(NamedTuple):
    """The stages, in order."""

    scores: SDVariable
    capped: SDVariable
    masked: SDVariable
    weights: SDVariable
    result: SDVariable


def _combined(masks: Sequence[SDVariable]) -> SDVariable | None:
    """Bools say which keys a query sees, and numbers are added to the scores."""
    conditions, terms = ([m for m in masks if (m.dtype == BOOL) is b] for b in (True, False))
    allowed = functools.reduce(operator.and_, conditions) if conditions else None
    bias = functools.reduce(operator.add, terms) if terms else None
    if allowed is None or bias is None:
        return bias if allowed is None else allowed
    return ops.base.where(allowed, bias, -np.inf)


def attend(
    q: SDVariable,
    k: SDVariable,
    v: SDVariable,
    masks: Sequence[SDVariable],
    scale: float | None,
    *,
    causal_offset: SDVariable | Size | None = None,
    softcap: float = 0.0,
    sinks: SDVariable | None = None,
    stage: str | None = None,
) -> list[SDVariable]:
    """The result, and then any `stage` of `Attended` that is named.

    With a `causal_offset`, query i sees the keys up to ``i + causal_offset``. `sinks` holds a score
    for each head, which takes its share of the softmax and has no value.
    """
    dtype, is_ours = q.dtype, not softcap and sinks is None and stage is None
    q, k, v = (x if is_ours and v.dtype == dtype else cast_to(x, wide(q).dtype) for x in (q, k, v))
    masks = [m if m.dtype == BOOL else cast_to(m, wide(q).dtype) for m in masks]
    is_triangle = is_ours and isinstance(causal_offset, int) and causal_offset == 0
    if causal_offset is not None and not is_triangle:
        masks += band(q, k, causal_offset, -1, 0)
    mask = _combined(masks)
    if is_ours:
        result = ops.nn.dot_product_attention(q, k, v, is_triangle, mask=mask, scale=scale)
        return [cast_to(result, dtype)]
    scores = scaled_scores(q, k, scale)
    capped = softcap * ops.nn.tanh(scores / softcap) if softcap > 0 else scores
    biased = capped if mask is None else masked(capped, mask)
    if sinks is None:
        weights = masked_softmax(biased)
    else:
        column = ops.base.reshape(cast_to(sinks, q.dtype), [-1, 1, 1])
        column = ops.base.broadcast_to(column, with_size(biased.sizes, 3, 1))
        weights = ops.nn.softmax(ops.base.concat([biased, column], 3))[..., :-1]
    stages = Attended(scores, capped, biased, weights, product_by_heads(weights, v))
    return [cast_to(getattr(stages, name), dtype) for name in ("result", stage) if name]


def rotated(x: SDVariable, cos: SDVariable, sin: SDVariable, interleaved: int) -> SDVariable:
    """Turn the first pairs of each head's features by angles of shape (batch, time, pairs)."""
    cos, sin = (ranked("angles", wide(v), "batch", "time", "pairs")[:, None] for v in (cos, sin))
    facts, pairs, values = x.graph.facts, cos.sizes[3], wide(x)
    if facts.at_most(2 * pairs, x.sizes[3]) is False:
        raise ShapeError(
            "expected angles for at most half of a depth of {}, got {}".format(
                *describe(facts, [x.sizes[3], pairs])
            )
        )
    head = values[..., : 2 * pairs]
    a, b = (head[..., ::2], head[..., 1::2]) if interleaved else ops.base.split(head, 2, 3)
    parts = [a * cos - b * sin, a * sin + b * cos]
    if interleaved:
        parts = [ops.base.flatten(ops.base.stack(parts, 4), 3)]
    rest = [] if facts.equal(2 * pairs, x.sizes[3]) else [values[..., 2 * pairs :]]
    return cast_to(ops.base.concat([*parts, *rest], 3), x.dtype)


def written(cache: SDVariable, update: SDVariable, sources: SDVariable, axis: int) -> SDVariable:
    """The cache, with step ``sources[b, t]`` of the update at t, if the update has it."""
    require_shape("an update", update, with_size(cache.sizes, axis, update.sizes[axis]))
    (batch, *between), steps = cache.sizes[:axis], update.sizes[axis]
    if cache.graph.facts.equal(steps, 0):
        return cache
    planes, length = product(between), cache.sizes[axis]
    sources = ops.base.reshape(sources, [batch, 1, length])
    is_new = (sources >= 0) & (sources < steps)
    plane = regroup(positions_along(here(), batch * planes, 0, 1), (batch, planes, 1))
    rows = ops.base.reshape(update, (batch * planes * steps, *cache.sizes[axis + 1 :]))
    new = take_any_shape(rows, plane * steps + ops.base.where(is_new, sources, 0), 0)
    aligned = with_size((batch, *[1] * (cache.rank - 1)), axis, length)
    return ops.base.where(regroup(is_new, aligned), regroup(new, cache.sizes), cache)
