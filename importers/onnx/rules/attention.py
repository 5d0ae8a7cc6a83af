"""The standard's attention, rotary embedding and cache update."""

from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError
from samediff.graph.dtypes import BOOL, FLOAT64, FLOATS
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.attention_parts import (
    Attended,
    after_past,
    as_heads,
    attend,
    band,
    into_heads,
    joined_heads,
    key_positions,
    per_example,
    rotated,
    written,
)
from samediff.importers.onnx.rules.layer_inputs import ranked
from samediff.importers.onnx.rules.normalization import Stash
from samediff.importers.onnx.rules.operands import Flag
from samediff.importers.rules import Use, here
from samediff.ops.arranging.creation import positions_along
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.checks import in_range


def _heads(what: str, x: SDVariable, heads: int, is_joined: bool) -> SDVariable:
    if is_joined:
        return into_heads(what, x, heads)
    x = as_heads(what, x)
    if heads:
        require_shape(what, x, (x.sizes[0], heads, *x.sizes[2:]))
    return x


def _for_all_keys(mask: SDVariable, keys: Size) -> SDVariable:
    """The keys beyond the end of a mask are hidden."""
    if not mask.rank or mask.graph.facts.equal(mask.sizes[-1], keys):
        return mask
    widths = [*[(0, 0)] * (mask.rank - 1), (0, keys - mask.sizes[-1])]
    return ops.nn.pad(mask, widths, value=None if mask.dtype == BOOL else -np.inf)


@ONNX.rule("Attention", since=23, dtypes=lambda xs, _: [xs[i].dtype for i in (0, 0, 2, 0)])
def attention(
    q: SDVariable,
    k: SDVariable,
    v: SDVariable,
    mask: SDVariable | None = None,
    past_key: SDVariable | None = None,
    past_value: SDVariable | None = None,
    nonpad_kv_seqlen: SDVariable | None = None,
    *,
    node: Use,
    is_causal: Flag = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: Stash = 1,
) -> list[SDVariable]:
    dtype, is_joined = q.dtype, bool(q_num_heads) and q.rank == 3
    q = _heads("q", q, q_num_heads, is_joined)
    new = [_heads(what, x, kv_num_heads, is_joined) for what, x in (("k", k), ("v", v))]
    k, v, past = after_past(new, [past_key, past_value])
    offset: SDVariable | Size = past
    masks = []
    if mask is not None:
        mask = mask if mask.dtype == BOOL or mask.dtype in FLOATS else cast_to(mask, dtype)
        masks.append(_for_all_keys(mask, k.sizes[2]) if node.version >= 24 else mask)
    if nonpad_kv_seqlen is not None:
        if past_key is not None:
            raise ModelFormatError("expected either past keys or nonpad_kv_seqlen, got both")
        lengths = per_example(nonpad_kv_seqlen)
        masks.append(key_positions(k) < lengths)
        offset = lengths - q.sizes[2]
    if max(left_window_size, right_window_size) >= 0:
        masks += band(q, k, offset, left_window_size, right_window_size)
    y, *scores = attend(
        cast_to(q, FLOAT64) if dtype_of(softmax_precision) == FLOAT64 else q,
        k,
        v,
        masks,
        scale,
        causal_offset=offset if is_causal else None,
        softcap=softcap,
        stage=Attended._fields[qk_matmul_output_mode] if any(node.outputs[3:]) else None,
    )
    y = cast_to(joined_heads(y) if is_joined else y, dtype)
    return [y, k, v, *(cast_to(s, dtype) for s in scores)]


def angles_at(positions: SDVariable, *tables: SDVariable) -> list[SDVariable]:
    """Rows of the tables of cosines and sines."""
    problem = "position {value} is out of range for a table of {limit} angles"
    tables = tuple(ranked("a table of angles", table, "positions", "pairs") for table in tables)
    return [ops.base.gather(t, in_range(positions, 0, t.sizes[0], problem)) for t in tables]


def rotary(
    x: SDVariable, angles: list[SDVariable], heads: Size, depth: int, interleaved: int
) -> SDVariable:
    """`x` has its heads apart or joined. `depth` is how much of each is turned, or 0 for all."""
    is_joined = heads != 0 and x.rank == 3
    apart = into_heads("x", x, heads) if is_joined else as_heads("x", x)
    cos, sin = (ranked("angles", v, "batch", "time", "pairs") for v in angles)
    pairs = (depth or apart.sizes[3]) // 2
    if x.graph.facts.at_most(pairs, cos.sizes[2]) is False:
        raise ShapeError(f"expected {pairs} angles for each position, got shape {cos.shape}")
    if not x.graph.facts.equal(pairs, cos.sizes[2]):
        cos, sin = cos[..., :pairs], sin[..., :pairs]
    y = rotated(apart, cos, sin, interleaved)
    return joined_heads(y) if is_joined else y


@ONNX.rule("RotaryEmbedding", since=23)
def rotary_embedding(
    x: SDVariable,
    cos: SDVariable,
    sin: SDVariable,
    position_ids: SDVariable | None = None,
    *,
    interleaved: Flag = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> SDVariable:
    angles = [cos, sin] if position_ids is None else angles_at(position_ids, cos, sin)
    return rotary(x, angles, num_heads, rotary_embedding_dim, interleaved)


@ONNX.rule("TensorScatter")
def tensor_scatter(
    cache: SDVariable,
    update: SDVariable,
    write_indices: SDVariable | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> SDVariable:
    axis, facts = normalize_axis(axis, cache.rank), cache.graph.facts
    batch, length = cache.sizes[0], cache.sizes[axis]
    if not axis or update.rank != cache.rank or facts.at_most(update.sizes[axis], length) is False:
        raise ShapeError(
            f"expected an update that fits into {cache.shape} along an axis after the batch, "
            f"got {update.shape} and axis {axis}"
        )
    starts = ops.base.zeros([batch], "int64") if write_indices is None else write_indices
    starts = ranked("write_indices", starts, "batch")
    require_shape("write_indices", starts, (batch,))
    if mode == "linear":
        problem = "expected write indices from 0 and below {limit}, got {value}"
        starts = in_range(starts, 0, length - update.sizes[axis] + 1, problem)
    sources = positions_along(here(), length, 1, 2) - starts[:, None]
    return written(cache, update, sources % length if mode == "circular" else sources, axis)
