"""The records of losses."""

import itertools

import numpy as np
import scipy.spatial.distance
import scipy.special

from tests.ops.records.common import Case, Record, ints, positive
from tests.ops.records.core import reduced
from tests.support import normal


def loss(each, labels, predictions, weights, edges=(), **options):
    def reference(*operands, weights=None, reduction="mean", **options):
        return reduced(each(*operands, **options), weights, reduction)

    weighted = Case(labels, predictions, weights=weights, reduction="none", **options)
    return Record(reference, [weighted], [Case(labels, predictions), *edges])


def cosine_distance(labels, predictions, axis=-1):
    pairs = zip(np.moveaxis(labels, axis, 1), np.moveaxis(predictions, axis, 1), strict=True)
    return np.array(
        [scipy.spatial.distance.cosine(a, b) if a.any() and b.any() else 1.0 for a, b in pairs]
    )


def pairwise_error(labels, predictions):
    def one(errors):
        return np.mean([(a - b) ** 2 for a, b in itertools.combinations(errors.flat, 2)] or [0])

    return np.array([*map(one, predictions - labels)])


def log_poisson(counts, log_rates, full=False):
    stirling = np.log(np.sqrt(2 * np.pi * counts) * (counts / np.e) ** counts)
    rates = np.exp(log_rates)
    return rates - scipy.special.xlogy(counts, rates) + np.where(full & (counts > 1), stirling, 0)


def log_loss(y, p, epsilon=1e-7):
    return -scipy.special.xlogy(y, p + epsilon) - scipy.special.xlogy(1 - y, 1 - p + epsilon)


def ctc_loss(labels, logits, label_lengths=None, logit_lengths=None, blank=0, **options):
    """By going through every path."""
    losses, classes = np.zeros(len(labels)), logits.shape[2]
    for row in range(len(labels)):
        wanted = labels[row, : None if label_lengths is None else label_lengths[row]].tolist()
        frames = logits[row, : None if logit_lengths is None else logit_lengths[row]]
        chances, total = np.exp(frames) / np.exp(frames).sum(1, keepdims=True), 0.0
        for path in itertools.product(range(classes), repeat=len(frames)):
            if [c for c, _ in itertools.groupby(path) if c != blank % classes] == wanted:
                total += np.prod([chances[t, c] for t, c in enumerate(path)])
        losses[row] = -np.log(total)
    if options.pop("zero_infinity", False):
        losses[np.isinf(losses)] = 0
    return reduced(losses, **options)


A, B, NOTHING = normal(4, 3, seed=1), normal(4, 3), normal(0, 3)
CLASSES = (A > 0).astype(float)
EXTREMES = np.array([0.0, 1.0, 0.0, 1.0]), np.array([0.0, 1.0, 1.0, 0.0])
FRAMES = normal(2, 4, 3)

RECORDS = {
    "absolute_difference_loss": loss(
        lambda a, b: np.abs(a - b), A, B, positive(3), [Case(NOTHING, NOTHING)]
    ),
    "huber_loss": loss(
        lambda a, b, delta=1: scipy.special.huber(delta, a - b),
        A,
        B,
        positive(4, 1),
        [Case(np.zeros(3), np.array([np.inf, -1, np.nan]), reduction="none")],
        delta=0.7,
    ),
    "hinge_loss": loss(
        lambda y, p: np.maximum(0, 1 - np.where(y > 0, 1, -1) * p),
        2 * CLASSES - 1,
        B,
        positive(3),
        [Case(CLASSES.astype(int), B)],
    ),
    "l2_loss": Record(
        lambda x, weights=None, reduction="sum": reduced(x**2 / 2, weights, reduction),
        [Case(B)],
        [Case(B, weights=positive(3), reduction="mean"), Case(NOTHING)],
    ),
    "cosine_distance_loss": loss(
        cosine_distance, A, B, positive(3), [Case(A, B * [[0], [1], [1], [1]])], axis=0
    ),
    "mean_pairwise_squared_error": loss(
        pairwise_error, normal(2, 2, 3), normal(2, 2, 3, seed=1), positive(2), [Case(A[0], B[0])]
    ),
    "kl_divergence": loss(
        lambda p, z: scipy.special.rel_entr(p, scipy.special.softmax(z, -1)).sum(-1),
        scipy.special.softmax(A, -1),
        B,
        positive(4),
        [Case(np.array([0.0, 0.25, 0.75]), np.array([-np.inf, 1, 2]))],
    ),
    "log_loss": loss(
        log_loss,
        scipy.special.expit(A),
        scipy.special.expit(B),
        positive(3),
        [Case(*EXTREMES, reduction="none"), Case(*EXTREMES, reduction="none", epsilon=0)],
        epsilon=0.01,
    ),
    "log_poisson_loss": loss(
        log_poisson,
        2 * positive(4, 3),
        B,
        positive(3),
        [Case(ints(0, 1, 5), np.array([-np.inf, 0, 1]), full=True, reduction="none")],
        full=True,
    ),
    "either_path": Record(
        np.logaddexp,
        [Case(np.array([0.5, -1, 2]), np.array([0.5, 3, -4]))],
        [Case(np.array([[-np.inf], [0], [-500], [np.nan]]), np.array([-np.inf, 0, 500]))],
    ),
    "ctc_loss": Record(
        ctc_loss,
        [Case(ints([1, 1], [2, 1]), FRAMES, ints(2, 1), ints(4, 3), reduction="none")],
        [
            Case(ints([0, 1, 0], [1, 1, 0], dtype="uint8"), FRAMES, blank=-1, weights=positive(2)),
            Case(ints([1, 1], [-1, 9]), FRAMES, ints(2, 0), ints(2, 3), reduction="none"),
            Case(ints([1, 1], [2, 0]), FRAMES, ints(2, 1), ints(0, 4), zero_infinity=True),
            Case(ints([], []), FRAMES),
            Case(ints([1], [1]), normal(2, 0, 3), ints(0, 1), reduction="none"),
        ],
    ),
}
