"""ONNX Runtime's own forms of attention."""

from collections.abc import Sequence
from typing import Literal

from samediff import ops
from samediff.errors import ModelFormatError, ShapeError, UnsupportedOpError
from samediff.graph import sizes
from samediff.graph.dtypes import INT64, DType
from samediff.graph.operands import cast_to
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.attention import angles_at, rotary
from samediff.importers.onnx.rules.attention_parts import (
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
from samediff.importers.onnx.rules.layer_inputs import ranked, wide
from samediff.importers.onnx.rules.operands import Flag, Numbers, Omissible
from samediff.importers.rules import Use, here
from samediff.ops.arranging.creation import positions_along
from samediff.ops.checks import in_range
from samediff.ops.spatial.sliding import given_sizes, with_margins


def _as_queries(inputs: Sequence[SDVariable], _: object) -> list[DType]:
    return [inputs[0].dtype] * 4


def _is_key(mask: SDVariable, q: SDVariable, k: SDVariable) -> SDVariable:
    """A vector has the sequences' ends, then perhaps their starts. Others have 0 for padding."""
    batch, keys = q.sizes[0], k.sizes[2]
    if mask.rank == 1:
        starts = ops.base.where(ops.base.size(mask) == 2 * batch, mask[-batch:], 0)
        places = key_positions(k)
        return (places >= per_example(starts)) & (places < per_example(mask[:batch]))
    if mask.rank == 4:  # It covers the longest sequences.
        return mask[:, :, keys - q.sizes[2] : keys, :keys] > 0
    if mask.rank not in (2, 3):
        raise ShapeError(f"expected a mask with 1 to 4 axes, got shape {mask.shape}")
    return ops.base.expand_dims(mask > 0, [1, 2] if mask.rank == 2 else [1])


def _masks(
    q: SDVariable, k: SDVariable, padding: Omissible, bias: Omissible, penalty: float
) -> list[SDVariable]:
    """Padding is not hidden, but has a penalty added to its scores."""
    masks = [] if bias is None else [bias]
    if padding is not None:
        masks.append(
            ops.base.where(_is_key(padding, q, k), 0, ops.base.cast(penalty, wide(q).dtype))
        )
    return masks


@ONNX.rule("com.microsoft.Attention", dtypes=_as_queries)
def attention(
    x: SDVariable,
    w: SDVariable,
    bias: Omissible = None,
    mask_index: Omissible = None,
    past: Omissible = None,
    attention_bias: Omissible = None,
    *,
    node: Use,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Numbers = (),
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[SDVariable]:
    projected = ranked("x", x, "batch", "time", "features") @ ranked("w", w, "in", "out")
    parts = ops.base.split(
        projected if bias is None else projected + bias, qkv_hidden_sizes or 3, 2
    )
    if len(parts) != 3:
        raise ModelFormatError(f"expected three qkv_hidden_sizes, got {qkv_hidden_sizes}")
    q, *new = (into_heads(what, part, num_heads) for what, part in zip("qkv", parts, strict=True))
    if past is not None:
        past = ranked("the past", past, "2", "batch", "heads", "time", "depth")
    k, v, length = after_past(new, [] if past is None else [past[0], past[1]])
    masks = _masks(q, k, mask_index, attention_bias, mask_filter_value)
    (y,) = attend(q, k, v, masks, scale or None, causal_offset=length if unidirectional else None)
    return [joined_heads(y), *([ops.base.stack([k, v])] if any(node.outputs[1:]) else [])]


def _unpacked(x: SDVariable, count: int) -> list[SDVariable]:
    x = ranked("packed inputs", x, "batch", "time", "heads", str(count), "depth")
    return [ops.base.flatten(part, 2) for part in ops.base.unstack(x, 3, count)]


@ONNX.rule("com.microsoft.MultiHeadAttention", dtypes=_as_queries)
def multi_head_attention(
    query: SDVariable,
    key: Omissible = None,
    value: Omissible = None,
    bias: Omissible = None,
    key_padding_mask: Omissible = None,
    attention_bias: Omissible = None,
    past_key: Omissible = None,
    past_value: Omissible = None,
    *,
    node: Use,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[SDVariable]:
    """Keys and values that come with their heads apart are a cache, and have their bias already."""
    if key is None:
        query, key, value = _unpacked(query, 3)
    elif value is None:
        key, value = _unpacked(key, 2)
    is_cached = key.rank == 4
    if bias is not None:
        width = ops.base.size(query, -1)
        query = query + bias[:width]
        if not is_cached:
            key, value = key + bias[width : 2 * width], value + bias[2 * width :]
    q = into_heads("query", query, num_heads)
    given = ("key", key), ("value", value)
    new = [as_heads(*pair) if is_cached else into_heads(*pair, num_heads) for pair in given]
    k, v, length = after_past(new, [past_key, past_value])
    y, *scores = attend(
        q,
        k,
        v,
        _masks(q, k, key_padding_mask, attention_bias, mask_filter_value),
        scale or None,
        causal_offset=length if unidirectional else None,
        stage="masked" if any(node.outputs[3:]) else None,
    )
    return [joined_heads(y), k, v, *scores]


def _cache(past: Omissible, new: SDVariable, start: SDVariable, total: Size) -> SDVariable:
    """The past, in room for `total` steps or more, with the new steps from `start` on."""
    past = new[:, :, :0] if past is None else as_heads("the past", past)
    room = with_margins(past, ((0, sizes.positive_part(total - past.sizes[2])), (0, 0)))
    return written(room, new, key_positions(room) - start, 2)


@ONNX.rule("com.microsoft.GroupQueryAttention", dtypes=_as_queries)
def group_query_attention(
    query: SDVariable,
    key: Omissible = None,
    value: Omissible = None,
    past_key: Omissible = None,
    past_value: Omissible = None,
    seqlens_k: Omissible = None,
    total_sequence_length: Omissible = None,
    cos: Omissible = None,
    sin: Omissible = None,
    position_ids: Omissible = None,
    attention_bias: Omissible = None,
    head_sink: Omissible = None,
    *,
    node: Use,
    num_heads: int,
    kv_num_heads: int,
    causal: Flag = 1,
    do_rotary: Flag = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    local_window_size: int = -1,
    qk_output: Literal[0, 1, 2] = 0,
    rotary_interleaved: Flag = 0,
    scale: float = 0.0,
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> list[SDVariable]:
    """The cache may have spare room, and `seqlens_k` holds the last position of each sequence."""
    if seqlens_k is None or total_sequence_length is None:
        raise ModelFormatError("expected the inputs 'seqlens_k' and 'total_sequence_length'")
    if key is None or value is None:
        packed = into_heads("query", query, num_heads + 2 * kv_num_heads)
        q, k, v = ops.base.split(packed, [num_heads, kv_num_heads, kv_num_heads], 1)
    else:
        q = into_heads("query", query, num_heads)
        k, v = into_heads("key", key, kv_num_heads), into_heads("value", value, kv_num_heads)
    (total,), steps = given_sizes(total_sequence_length, 1, "total_sequence_length"), q.sizes[2]
    problem = "expected seqlens_k from 0 and below the total length of {limit}, got {value}"
    lengths = per_example(in_range(seqlens_k, 0, total, problem)) + 1
    start = ops.math.maximum(lengths - steps, 0)
    if do_rotary:
        if cos is None or sin is None:
            raise ModelFormatError("expected tables of cosines and sines for do_rotary")
        places = start[:, 0, 0] + positions_along(here(), steps, 0, 1)
        angles = angles_at(places if position_ids is None else position_ids, cos, sin)
        q, k = (rotated(x, angles[0], angles[1], rotary_interleaved) for x in (q, k))
    caches = [_cache(past_key, k, start, total), _cache(past_value, v, start, total)]
    k, v = (cache[:, :, :total] for cache in caches)
    masks = [key_positions(k) < lengths]
    if local_window_size > 0:
        masks += band(q, k, start, local_window_size - 1, -1)
    if attention_bias is not None:
        masks.append(attention_bias[..., :total])
    if head_sink is None and smooth_softmax == 1:
        head_sink = ops.base.zeros([1], q.dtype)
    y, *scores = attend(
        q,
        k,
        v,
        masks,
        scale or None,
        causal_offset=start if causal else None,
        softcap=softcap,
        sinks=head_sink,
        stage=(None, "masked", "weights")[qk_output] if any(node.outputs[3:]) else None,
    )
    return [joined_heads(y), *caches, *scores]


@ONNX.rule("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: SDVariable,
    position_ids: SDVariable,
    cos: SDVariable,
    sin: SDVariable,
    *,
    interleaved: Flag = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> SDVariable:
    """A single position is that of the first step. The tables show the heads' depth by default."""
    if scale != 1:
        raise UnsupportedOpError("a scale")
    if position_ids.rank < 2:
        steps = ops.base.arange(ops.base.size(x, -2))
        position_ids = ops.base.reshape(cast_to(position_ids, INT64), [1, 1]) + steps
    angles = angles_at(position_ids, cos, sin)
    heads = num_heads or x.sizes[-1] // (2 * angles[0].sizes[-1])
    return rotary(x, angles, heads if x.rank == 3 else 0, rotary_embedding_dim, interleaved)
