"""The options of attention and of normalisation, their edges and their errors."""

import numpy as np
import pytest

from samediff import DTypeError, SameDiff, ShapeError
from samediff.errors import ArgumentError
from tests.ops.records.layers import QKV, attention, projections, standardized
from tests.support import assert_close, normal

Q, K, V = normal(2, 4, 3, 2), normal(2, 2, 3, 2), normal(2, 2, 3, 5)
# With `causal`, the first query sees nothing either.
SEEN = np.array([[False, True, True], [False, False, False], [True, False, True]])


@pytest.mark.parametrize("mask", [SEEN, np.where(SEEN, normal(3, 3), -np.inf)], ids=["bool", "sum"])
def test_a_query_that_sees_nothing_gives_zeros_and_finite_gradients(cpu_sd, mask):
    sd = cpu_sd
    q, k, v = (sd.placeholder(name, (None,) * 4) for name in "qkv")
    y = sd.nn.dot_product_attention(q, k, v, True, mask=mask.tolist(), scale=0.4)
    first = sd.gradients(y * (1 + y), [q, k, v])
    second = sd.gradients(sum(sd.sum(slope * slope) for slope in first), [q, k, v])
    value, *slopes = sd.compile([q, k, v], [y, *first, *second])(Q, K, V)
    assert_close(value, attention(Q, K, V, True, mask, 0.4))
    assert all(np.isfinite(slope).all() and slope.any() for slope in slopes)
    assert not slopes[0][:, :, :2].any()


def test_layer_norm_over_several_axes(cpu_sd):
    x, gain, bias = normal(2, 3, 4, 5), normal(3, 5), normal(3, 5, seed=1)
    y = cpu_sd.nn.layer_norm(x, gain, bias, axis=(-1, 1))
    assert_close(y.eval(), standardized(x, (1, 3)) * gain[:, None] + bias[:, None], 1e-12)


def test_a_large_mean_costs_the_variance_nothing(cpu_sd):
    x = np.array([[[1e4, 1e4 + 1], [1e4 + 2, 1e4 + 3]]], "float32")
    assert_close(cpu_sd.nn.group_norm(x, 1).eval(), standardized(x.astype(float), (1, 2)))


def test_rms_norm_has_a_finite_gradient_at_the_zero_vector(cpu_sd):
    x = cpu_sd.var("x", [0.0, 0.0])
    assert_close(cpu_sd.gradients(cpu_sd.nn.rms_norm(x, epsilon=0.01), [x])[0].eval(), [10, 10])


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda nn: nn.dot_product_attention(Q[:, :3], K, V), ShapeError, "the 3 of q, got 2"),
        (lambda nn: nn.dot_product_attention(Q, K, V, mask=SEEN[:2]), ShapeError, "broadcasts to"),
        (lambda nn: nn.dot_product_attention(Q, K, V, mask=SEEN * 1), DTypeError, "got int64"),
        (lambda nn: nn.dot_product_attention(Q, K, V, scale="1"), ArgumentError, "scale as a"),
        (lambda nn: nn.multi_head_attention(*QKV, *projections(2, 2), 3), ShapeError, "3 . depth"),
        (lambda nn: nn.multi_head_attention(*QKV, *projections(2, 2), 0), ArgumentError, "1 or m"),
        (lambda nn: nn.layer_norm(Q, normal(2), axis=1), ShapeError, r"gain of shape \(4,\)"),
        (lambda nn: nn.rms_norm(Q, epsilon=-1), ArgumentError, "epsilon as a finite number from 0"),
        (lambda nn: nn.group_norm(Q, 3), ShapeError, "3 equal groups"),
        (lambda nn: nn.instance_norm(normal(3)), ShapeError, "batch, channels"),
    ],
)
def test_mistakes_are_found_when_declaring(declare, error, message):
    with pytest.raises(error, match=message):
        declare(SameDiff("numpy").nn)
