"""The float ops of the domain com.microsoft."""

import numpy as np
import pytest

from tests.importers.onnx.layer_support import check_open, floats, int32, weights
from tests.importers.onnx.support import Const, check, compare, one_node, runtime, value_info

X, Y = floats(2, 3, 8), floats(2, 3, 8, seed=1)
VECTORS = [weights(8, seed=seed) for seed in range(3)]


def fused(name, *inputs, **keywords):
    return check_open(f"com.microsoft.{name}", *inputs, **keywords)


def result_of(name, *inputs, **keywords):
    return runtime(*one_node(f"com.microsoft.{name}", *inputs, **keywords))


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, VECTORS[0]], {}),
        ("FastGelu", [X, VECTORS[0]], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("FusedMatMul", [X, Y], {"alpha": 0.5, "transB": 1}),
        ("FusedMatMul", [X, Y], {"transA": 1, "transBatchA": 1, "transBatchB": 1}),
        (
            "FusedGemm",
            [X[0], weights(8, 4), weights(4)],
            {"activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        (
            "FusedGemm",
            [X[0], weights(8, 4)],
            {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 2.0},
        ),
        (
            "FusedConv",
            [X, weights(3, 3, 1), weights(3), Y],
            {"activation": "Clip", "activation_params": [0.0, 0.5]},
        ),
        (
            "FusedConv",
            [X, weights(2, 3, 2)],
            {"activation": "HardSigmoid", "activation_params": [0.3, 0.4]},
        ),
        ("SkipLayerNormalization", [X, Y[0], *VECTORS], {"outputs": 4, "gradient": True}),
        ("SkipSimplifiedLayerNormalization", [X, Y, *VECTORS[:2]], {"outputs": 4}),
    ],
)
def test_layers(name, inputs, attributes):
    fused(name, *inputs, **attributes)


def test_layers_that_the_runtime_has_only_for_gpus():
    w, bias = weights(8, 8), VECTORS[0]
    fused("GemmFastGelu", X, w, bias, expected=result_of("FastGelu", X @ w.value, bias))
    fused("BiasAdd", X, bias, Y, expected=[X + bias.value + Y])
    values, gates = np.split(X + bias.value, 2, -1)
    fused("BiasSplitGelu", X, bias, expected=[values * result_of("Gelu", gates)[0]])


def test_embeddings():
    ids, mask = int32([[1, 4, 0], [2, 2, 3]]), int32([[1, 1, 0], [1, 0, 0]])
    words, positions, segments = weights(5, 8), weights(6, 8), weights(2, 8)
    name = "EmbedLayerNormalization"
    fused(name, ids, mask, words, positions, segments, *VECTORS[:2], mask, outputs=3)
    fused(name, ids, None, words, positions, None, *VECTORS[:2], None, ids[:1], outputs=2)


MASKS = {
    "none": None,
    "ends": int32([4, 5]),
    "ends and starts": int32([4, 5, 1, 0]),
    "keys": int32([[1, 1, 0, 1, 0], [1, 0, 1, 1, 1]]),
    "pairs": int32(floats(2, 3, 5) > -1),
}


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_a_past(mask):
    inputs = X, weights(8, 24), weights(24), MASKS[mask], floats(2, 2, 2, 2, 4)
    fused("Attention", *inputs, num_heads=2, unidirectional=1, outputs=2)


def test_attention_with_wide_values_and_a_bias():
    inputs = X, weights(8, 20), weights(20), int32([0, 2]), None, floats(1, 2, 3, 3)
    attributes = {"qkv_hidden_sizes": [4, 4, 12], "scale": 0.3, "mask_filter_value": -2.0}
    check("com.microsoft.Attention", *inputs, num_heads=2, gradient=["x0"], **attributes)


def test_a_mask_for_the_longest_sequences():
    inputs, mask = (X, weights(8, 24), weights(24)), int32(floats(2, 1, 6, 6) > -1)
    expected = result_of("Attention", *inputs, mask[:, 0, :3, :3].copy(), num_heads=2)
    fused("Attention", *inputs, mask, num_heads=2, expected=expected)


@pytest.mark.parametrize("mask", ["none", "ends", "pairs"])
def test_multi_head_attention(mask):
    past = floats(2, 2, 2, 4), floats(2, 2, 2, 4, seed=1)
    inputs = X, Y, X + Y, weights(24), MASKS[mask], floats(2, 1, 3, 5), *past
    fused("MultiHeadAttention", *inputs, num_heads=2, unidirectional=1, outputs=3)


def test_other_layouts_of_multi_head_attention():
    name, cached = "MultiHeadAttention", (floats(2, 2, 5, 4), floats(2, 2, 5, 4, seed=1))
    fused(name, X, *cached, weights(24), num_heads=2)
    inputs = X, Y, X + Y, None, None, floats(2, 1, 3, 3)
    model, feeds = one_node(f"com.microsoft.{name}", *inputs, num_heads=2, outputs=4)
    model.graph.output[3].CopyFrom(value_info("y3", X, lambda _: None))  # The runtime needs it.
    compare(model, feeds, shapes=["open"])
    expected = result_of(name, X, Y, X + Y, num_heads=2)
    packed = np.stack([v.reshape(2, 3, 2, 4) for v in (X, Y, X + Y)], 3)
    fused(name, packed, num_heads=2, expected=expected)
    fused(name, X, packed[:, :, :, 1:], num_heads=2, expected=expected)


TABLES = weights(9, 8), weights(9, 8, seed=2)


def grouped(steps, past, last, *further, **keywords):
    """Four heads of queries and two of keys, of depth 16."""
    batch = len(last)
    new = [floats(batch, steps, width, seed=seed) for seed, width in enumerate([64, 32, 32])]
    if keywords.pop("packed", False):
        new = [np.concatenate(new, 2), None, None]
    # Beyond its length a cache is unspecified, so it is zeros here.
    is_used = np.arange(past)[:, None] <= np.array(last)[:, None, None, None] - steps
    caches = [floats(batch, 2, past, 16, seed=seed) * is_used for seed in range(2)]
    inputs = *new, *caches, int32(last), np.int32(max(last) + 1), *further
    fused("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, **{"outputs": 3} | keywords)


def test_grouped_queries_in_a_prompt():
    grouped(3, 0, [2, 2], *TABLES, do_rotary=1, packed=True, gradient=["x0"])
    grouped(4, 0, [3], local_window_size=2, softcap=0.8, smooth_softmax=1)
    grouped(3, 0, [2], causal=0)


def test_grouped_queries_after_a_past():
    grouped(1, 4, [4, 2], *TABLES, do_rotary=1, rotary_interleaved=1)
    grouped(2, 7, [4], *TABLES, np.array([[7, 1]]), floats(1, 1, 2, 5), weights(4), do_rotary=1)
    grouped(2, 3, [4], qk_output=2, outputs=4)
    grouped(1, 3, [3], None, None, None, floats(1, 1, 1, 4), softcap=2.0, qk_output=1, outputs=4)


@pytest.mark.parametrize(
    ("x", "positions", "attributes"),
    [
        (floats(2, 3, 32), Const([4]), {}),
        (floats(2, 2, 3, 16), np.array([[0, 1, 2], [8, 3, 4]]), {"interleaved": 1}),
        (floats(2, 3, 40), np.array([2]), {"num_heads": 2, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(x, positions, attributes):
    fused("RotaryEmbedding", x, positions, *TABLES, **attributes)
