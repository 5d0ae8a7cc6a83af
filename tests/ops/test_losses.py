"""The options of losses, their gradients at edges, and their errors."""

import numpy as np
import pytest
import scipy.special

from samediff import SameDiff, ShapeError
from samediff.errors import ArgumentError, OutOfRangeError
from tests.support import assert_close, normal


def value_and_slope(sd, loss, at):
    x = sd.var("x", at)
    y = loss(x)
    return sd.compile([], [y, *sd.gradients(y, [x])])()


def test_label_smoothing(cpu_sd):
    loss, logits, classes = cpu_sd.loss, normal(2, 4), [3, 1]
    one_hot, options = np.eye(4)[classes], {"label_smoothing": 0.2, "reduction": "none"}
    expected = -((0.8 * one_hot + 0.05) * scipy.special.log_softmax(logits, -1)).sum(-1)
    assert_close(loss.softmax_cross_entropy(one_hot, logits, **options).eval(), expected)
    assert_close(loss.sparse_softmax_cross_entropy(classes, logits, **options).eval(), expected)
    p, y = scipy.special.expit(logits), 0.8 * one_hot + 0.1
    expected = -y * np.log(p) - (1 - y) * np.log(1 - p)
    assert_close(loss.sigmoid_cross_entropy(one_hot, logits, **options).eval(), expected)


@pytest.mark.parametrize(
    ("name", "options", "labels", "at", "value", "slope"),
    [
        ("absolute_difference", {}, [1, 1], [1.0, 3], 2, [0, 1]),
        ("hinge_loss", {}, [1, 0, 0], [1.0, -1, 0], 1, [0, 0, 1]),
        ("huber_loss", {}, [0] * 4, [0.0, 1, -1, 1e30], 1e30, [0, 1, -1, 1]),
        ("cosine_distance", {}, [3, 4], [0.0, 0], 1, [0, 0]),
        ("cosine_distance", {}, [0, 1e-30], [3e30, 4e30], 0.2, [0, 0]),
        ("kl_divergence", {}, [1, 0], [-500.0, 500], 1000, [-1, 1]),
        ("log_loss", {"epsilon": 0}, [0, 1], [0.0, 1], 0, [1, -1]),
        ("log_poisson", {"full": True}, [0, 1], [-np.inf, 0], 1, [0, 0]),
        ("mean_pairwise_squared_error", {}, [[0, 0]], [[1e4, 1e4 + 1]], 1, [[-2, 2]]),
        (
            "sparse_softmax_cross_entropy",
            {"label_smoothing": 0.2},
            0,
            [-500.0, 500],
            900,
            [-0.9, 0.9],
        ),
    ],
)
def test_edges(cpu_sd, name, options, labels, at, value, slope):
    loss = getattr(cpu_sd.loss, name)
    found = value_and_slope(cpu_sd, lambda x: loss(labels, x, reduction="sum", **options), at)
    assert_close(found[0], value)
    assert_close(found[1], slope)


def test_a_teacher_whose_probabilities_underflow_has_a_finite_gradient(cpu_sd):
    def loss(teacher):
        return cpu_sd.loss.kl_divergence(cpu_sd.nn.softmax(teacher), [0.0, 0.0, -np.inf])

    value, slope = value_and_slope(cpu_sd, loss, [0.0, -95.0, -500.0])
    assert_close(value, np.log(2))
    assert_close(slope, [0, 0, 0])


def test_ctc_ignores_its_padding_and_what_is_impossible(cpu_sd):
    sd, logits = cpu_sd, cpu_sd.placeholder("logits", (2, 4, 3))
    losses = sd.loss.ctc_loss([[1, -7], [2, 2]], logits, [1, 2], [3, 2], reduction="none")
    (first,) = sd.gradients(losses, [logits])
    run = sd.compile([logits], [losses, first, *sd.gradients(first * first, [logits])])
    clean = normal(2, 4, 3)
    clean[0, 1, 2] = clean[0, 0, 0] = -np.inf
    spoilt = clean.copy()
    spoilt[0, 3:] = spoilt[1, 2:] = np.nan
    value, *slopes = found = run(spoilt)
    for a, b in zip(found, run(clean), strict=True):
        np.testing.assert_array_equal(a, b)
    assert np.isfinite(value[0])
    assert value[1] == np.inf
    assert all(np.isfinite(s).all() and s[0].any() and not s[1].any() for s in slopes)


def test_ctc_does_not_underflow_on_long_sequences(cpu_sd):
    steps, classes = 400, 20
    value, slope = value_and_slope(
        cpu_sd, lambda x: cpu_sd.loss.ctc_loss([[5]], x), np.zeros((1, steps, classes), "float32")
    )
    # One path for each run of frames that the label can fill.
    assert_close(value, steps * np.log(classes) - np.log(steps * (steps + 1) / 2), 1e-4)
    assert_close(slope[0, :, 1], np.full(steps, 1 / classes), 1e-3)


@pytest.mark.parametrize(
    ("labels", "lengths", "error", "message"),
    [
        ([[1, 3]], [2], OutOfRangeError, "label 3 is out of range for 3 classes"),
        ([[1, 0]], [2], ArgumentError, "other than the blank, got 0"),
        ([[1, 2]], [3], OutOfRangeError, "label_lengths from 0 to 2, got 3"),
    ],
)
def test_ctc_checks_its_labels(cpu_sd, labels, lengths, error, message):
    feeds = {cpu_sd.placeholder(f"x{i}", dtype="int64"): v for i, v in enumerate([labels, lengths])}
    fed_labels, fed_lengths = feeds
    with pytest.raises(error, match=message):
        cpu_sd.loss.ctc_loss(fed_labels, normal(1, 4, 3), fed_lengths).eval(feeds)


@pytest.mark.parametrize(
    "name",
    [
        "absolute_difference",
        "cosine_distance",
        "hinge_loss",
        "huber_loss",
        "kl_divergence",
        "log_loss",
        "log_poisson",
        "mean_pairwise_squared_error",
    ],
)
def test_labels_are_never_broadcast(name):
    sd = SameDiff("numpy")
    labels = sd.placeholder("labels", (None, None))
    loss = getattr(sd.loss, name)(labels, [[0.5, 0.5]])
    with pytest.raises(ShapeError, match="never broadcast"):
        loss.eval({labels: [[1.0]]})


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda f: f.huber_loss(1.0, 1.0, delta=0), ArgumentError, "delta as a finite number"),
        (lambda f: f.sigmoid_cross_entropy(1, 1.0, label_smoothing=2), ArgumentError, "up to 1"),
        (lambda f: f.mean_pairwise_squared_error(1.0, 1.0), ShapeError, "an axis of examples"),
        (lambda f: f.ctc_loss([[1]], normal(1, 2, 3), blank=3), OutOfRangeError, "among 3 classes"),
        (lambda f: f.ctc_loss([[1]], normal(2, 2, 3)), ShapeError, "never broadcast"),
    ],
)
def test_mistakes_are_found_when_declaring(declare, error, message):
    with pytest.raises(error, match=message):
        declare(SameDiff("numpy").loss)
