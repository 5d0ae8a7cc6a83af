"""The standard's attention and its relatives."""

import numpy as np
import pytest

from samediff import OutOfRangeError, ops
from tests.importers.onnx.layer_support import check_open, floats, weights
from tests.importers.onnx.support import check, evaluator

Q, K, V = floats(2, 4, 3, 4), floats(2, 2, 5, 4), floats(2, 2, 5, 6)
PAST = floats(2, 2, 2, 4), floats(2, 2, 2, 6)


def test_plain_attention_is_ours():
    sd = check("Attention", Q, K, V, floats(3, 5) > 0, is_causal=1, opset=23, reference=evaluator)
    assert sd["y0"].op is ops.nn.dot_product_attention


def test_joined_heads_with_a_past():
    q, k, v = floats(2, 3, 16), floats(2, 3, 8), floats(2, 3, 12)
    attributes = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1, "outputs": 3, "opset": 23}
    check_open("Attention", q, k, v, floats(2, 1, 3, 5), *PAST, gradient=["x0", "x4"], **attributes)


@pytest.mark.parametrize("mode", [1, 3])
def test_scores_under_a_cap_a_window_and_a_short_mask(mode):
    attributes = {"softcap": 1.5, "left_window_size": 1, "qk_matmul_output_mode": mode}
    inputs = Q, K, V, floats(3, 4), None, None, np.array([4, 2])
    check_open("Attention", *inputs, outputs=4, opset=25, reference=evaluator, **attributes)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    inputs = (
        floats(2, 3, 12),
        weights(6, 2),
        weights(6, 2, seed=2),
        np.array([[0, 1, 2], [5, 3, 4]]),
    )
    attributes = {"num_heads": 2, "rotary_embedding_dim": 4, "interleaved": interleaved}
    check_open("RotaryEmbedding", *inputs, opset=23, gradient=True, **attributes)


def test_cache_updates():
    inputs = K, PAST[0], np.array([4, 1])
    check_open("TensorScatter", *inputs, mode="circular", opset=24, gradient=True)
    with pytest.raises(OutOfRangeError, match="write indices from 0 and below 4, got 4"):
        check_open("TensorScatter", *inputs, opset=24, expected=[])
