"""Products that read patches in place, and work on constants that is done once."""

import gc
import re

import numpy as np
import pytest
from scipy.signal import correlate

from samediff import SameDiff, TrainingConfig
from samediff.backends.native import constant_work
from samediff.updaters import Sgd
from tests.support import assert_close, normal


@pytest.mark.parametrize(
    ("images", "kernel", "stride"),
    [
        ((1, 3, 31, 23), (17, 3, 3, 3), 1),  # More rows than a block has.
        ((3, 40, 9, 8), (70, 40, 3, 3), 1),  # More depth.
        ((2, 5, 12, 11), (16, 5, 4, 1), 2),
        ((7, 1, 13, 12), (18, 1, 3, 3), 1),  # Neighbouring patches lie side by side.
        ((5, 90, 3, 3), (200, 90, 3, 3), 1),  # Weights that the threads share out.
    ],
)
def test_patches_are_read_in_place(images, kernel, stride):
    sd, x, w = SameDiff("native", dtype="float64"), normal(*images), normal(*kernel)
    fed, weights = sd.placeholder("x", (None, *images[1:])), sd.var("w", w)
    y = sd.cnn.conv2d(fed, weights, stride=stride)
    expected = np.array([[correlate(i, f, "valid")[0] for f in w] for i in x])
    assert_close(y.eval({fed: x}), expected[..., ::stride, ::stride], 1e-10)
    seed = np.zeros(expected.shape)
    seed[..., ::stride, ::stride] = own = normal(*expected[..., ::stride, ::stride].shape)
    slope = [
        [correlate(x[:, c], seed[:, o], "valid")[0] for c in range(w.shape[1])]
        for o in range(len(w))
    ]
    assert_close(sd.gradients(y, weights, own)[0].eval({fed: x}), slope, 1e-9)


@pytest.mark.parametrize(
    ("images", "filters", "padding"),
    [((3, 16, 9, 8), 17, 1), ((1, 20, 17, 19), 16, 0), ((2, 33, 6, 7), 18, (2, 0))],
)
def test_convolutions_by_tiles(images, filters, padding, kernels):
    x, w = normal(*images), normal(filters, images[1], 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in np.broadcast_to(padding, 2))])
    expected = np.array([[correlate(image, f, "valid")[0] for f in w] for image in padded])
    found = []
    for backend in ("numpy", "native"):
        sd = SameDiff(backend, dtype="float64")
        fed, weights = sd.placeholder("x", (None, *images[1:])), sd.var("w", w)
        y = sd.cnn.conv2d(fed, weights, padding=padding)
        found.append(sd.compile([fed], [y, *sd.gradients(y * y, [fed, weights])])(x))
    assert kernels[-1].count("matmul") == 3 * 16
    for ours, reference in zip(found[1], [expected, *found[0][1:]], strict=True):
        assert_close(ours, reference, 1e-9)


def test_tiles_keep_a_nan_to_the_windows_that_hold_it():
    sd, x = SameDiff("native"), normal(1, 16, 16, 16).astype("float32")
    x[0, 3, 6, 9] = np.nan
    y = sd.cnn.conv2d(x, normal(16, 16, 3, 3).astype("float32"), padding=1).eval()
    assert np.isnan(y[0, :, 5:8, 8:11]).all()
    assert np.isnan(y).sum() == 16 * 9


def test_parts_are_computed_where_they_are_joined(kernels):
    sd, x = SameDiff("native", dtype="float64"), normal(5, 16)
    fed = sd.placeholder("x", (None, 16))
    shared = sd.math.sin(fed)
    pair = sd.concat([fed * 2, shared + 1], 1)
    y = sd.stack([pair, sd.concat([shared, fed - 3], 1)], 1)
    rows = [np.hstack([x * 2, np.sin(x) + 1]), np.hstack([np.sin(x), x - 3])]
    assert_close(y.eval({fed: x}), np.stack(rows, 1), 1e-12)
    assert kernels[-1] == ["loop", "loop"]  # The formulas, and a copy of what has two uses.


@pytest.mark.parametrize("columns", [1, 16, 32, 33, 64, 65, 97, 301])
def test_an_open_count_of_columns(columns):
    sd, a, b = SameDiff("native"), normal(13, 300), normal(300, columns)
    left, right = sd.placeholder("a", (13, 300)), sd.placeholder("b", (300, None))
    assert_close((left @ right).eval({left: a, right: b}), a @ b, 1e-4)


def network(backend, side):
    sd = SameDiff(backend, seed=0, dtype="float64")
    h = sd.placeholder("x", (None, 2, side, side))
    h = sd.nn.relu(sd.cnn.conv2d(h, sd.var("first", shape=(12, 2, 3, 3)), padding=1))
    h = sd.concat([h, sd.nn.batch_norm(h)[:, ::2]], 1)
    h = sd.cnn.conv2d(h, sd.var("each", shape=(18, 1, 3, 3)), groups=18, padding="same", stride=2)
    h = sd.cnn.max_pool2d(h, 2) + sd.cnn.avg_pool2d(h, 2)
    h = sd.cnn.conv2d(
        sd.cnn.max_pool2d(h, 3, stride=1, padding=1), sd.var("last", shape=(9, 18, 1, 1))
    )
    sd.outputs = [sd.mean(h, (2, 3))]
    sd.set_loss_variables(sd.mean(h * h))
    sd.training_config = TrainingConfig(Sgd(0.1))
    return sd


@pytest.mark.parametrize("side", [14, None])
def test_images_stay_channels_last_between_convolutions(side, kernels):
    ours, plain, feeds = (
        network("native", side),
        network("numpy", side),
        {"x": normal(3, 2, 14, 14)},
    )
    assert_close(*(sd.output(feeds)["reduce_mean"] for sd in (ours, plain)), 1e-10)
    assert kernels[-1].count("transpose") <= 3  # Those of the weights.
    for _ in range(2):
        assert_close(ours.fit_batch(feeds), plain.fit_batch(feeds), 1e-10)
    assert_close(ours["first"].value, plain["first"].value, 1e-10)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_few_images_at_a_time_go_through_all_products(channels):
    sd, feeds = SameDiff("native", seed=0), {"x": normal(64, channels, 28, 28)}
    x = sd.placeholder("x", (None, channels, 28, 28))
    h = sd.cnn.conv2d(x, sd.var("kernel", shape=(32, channels, 3, 3)), padding=1)
    logits = sd.nn.linear(sd.mean(sd.nn.relu(h), (2, 3)), sd.var("head", shape=(10, 32)))
    sd.set_loss_variables(sd.mean(logits * logits))
    sd.training_config = TrainingConfig(Sgd(0.1))
    stages = str(sd.explain(feeds, training=True)).split("stage: ")
    (stage,) = (stage for stage in stages if "matmul" in stage)
    assert re.match("64 rows in blocks of [1-4],", stage)


def test_a_long_transposed_operand():
    sd, a, b = SameDiff("native", dtype="float64"), normal(5003, 77), normal(5003, 21)
    left, right = sd.placeholder("a", a.shape), sd.placeholder("b", b.shape)
    assert_close((sd.transpose(left) @ right).eval({left: a, right: b}), a.T @ b, 1e-10)


def test_constant_weights_are_packed_once_for_all_plans(kernels):
    gc.collect()
    before, sd, w, x = len(constant_work._kept), SameDiff("native"), normal(70, 50), normal(4, 50)
    weights = sd.constant("w", w.astype("float32"))
    y = sd.nn.linear(sd.placeholder("x", (None, 50)), weights * 2)
    assert_close(y.eval({"x": x}), 2 * x @ w.T, 1e-4)
    assert_close((y + 1).eval({"x": x}), 2 * x @ w.T + 1, 1e-4)
    assert ["pack" in kinds for kinds in kernels] == [True, False, False]

    weights.value = -w
    assert_close(y.eval({"x": x}), -2 * x @ w.T, 1e-4)
    del sd, weights, y
    gc.collect()
    assert len(constant_work._kept) == before


def test_what_is_far_larger_than_its_constants_is_not_kept():
    gc.collect()
    before, sd, values = len(constant_work._kept), SameDiff("native", dtype="float64"), normal(2000)
    outer = sd.constant("a", values[:, None]) * sd.constant("b", values)
    y = outer @ sd.placeholder("x", (2000, 2))
    assert_close(y.eval({"x": np.ones((2000, 2))})[:, 0], values * values.sum(), 1e-9)
    assert len(constant_work._kept) == before


def test_constants_fill_an_empty_tensor_of_an_open_size():
    sd = SameDiff("native")
    fed = sd.placeholder("x", (0, None, 3))
    rows = sd.broadcast_to(np.float32(1), sd.shape(fed))
    joined = sd.concat([fed, rows], 2) + sd.concat([rows, rows], 2)
    assert joined.eval({fed: np.zeros((0, 5, 3))}).shape == (0, 5, 6)


@pytest.mark.parametrize("columns", [7, 16, 40, 65, 96, 100, 112, 170, 208, 270])
def test_the_last_panel_and_the_last_rows(columns):
    sd, b = SameDiff("native"), normal(300, columns, dtype="float32")
    left, right = sd.placeholder("a", (None, 300)), sd.placeholder("b", b.shape)
    multiply = sd.compile([left, right], [left @ right])
    for rows in range(2, 19):
        a = normal(rows, 300, seed=rows, dtype="float32")
        assert_close(multiply(a, b)[0], a.astype(float) @ b, 1e-4)
