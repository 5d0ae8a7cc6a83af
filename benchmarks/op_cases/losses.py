"""Losses."""

from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, matrices, normal, uniform


def chances_and_logits(n: int) -> list[Any]:
    chances = uniform(n, n)
    return [chances / chances.sum(1, keepdims=True), normal(n, n)]


def frames(n: int) -> list[Any]:
    batch, steps = max(2, n // 32), max(8, n // 4)
    longest, classes = steps // 4, max(8, n // 16)
    lengths = [np.full(batch, longest), np.full(batch, steps)]
    return [1 + below(classes - 1, batch, longest), normal(batch, steps, classes), *lengths]


def ctc(t: Any, labels: Any, logits: Any, label_lengths: Any, logit_lengths: Any) -> Any:
    log_chances = logits.transpose(0, 1).log_softmax(-1)
    return t.nn.functional.ctc_loss(
        log_chances, labels, logit_lengths, label_lengths, reduction="none"
    ).mean()


CASES = {
    "loss.absolute_difference": Case(lambda t, a, b: t.nn.functional.l1_loss(b, a), matrices(2)),
    "loss.cosine_distance": Case(
        lambda t, a, b: (1 - t.nn.functional.cosine_similarity(a, b)).mean(), matrices(2)
    ),
    "loss.ctc_loss": Case(ctc, frames),
    "loss.hinge_loss": Case(
        lambda t, labels, scores: (1 - (2 * labels - 1) * scores).relu().mean(),
        lambda n: [below(2, n, n), normal(n, n)],
    ),
    "loss.huber_loss": Case(lambda t, a, b: t.nn.functional.huber_loss(b, a), matrices(2)),
    "loss.kl_divergence": Case(
        lambda t, p, z: t.nn.functional.kl_div(z.log_softmax(-1), p, reduction="batchmean"),
        chances_and_logits,
    ),
    "loss.l2_loss": Case(lambda t, x: x.square().sum() / 2),
    "loss.log_loss": Case(
        lambda t, y, p: t.nn.functional.binary_cross_entropy(p, y), matrices(2, uniform)
    ),
    "loss.log_poisson": Case(
        lambda t, y, z: t.nn.functional.poisson_nll_loss(z, y), matrices(2, uniform)
    ),
    "loss.mean_pairwise_squared_error": Case(
        lambda t, a, b: 2 * (b - a).var(1).mean(), matrices(2)
    ),
    "loss.mean_squared_error": Case(lambda t, a, b: t.nn.functional.mse_loss(b, a), matrices(2)),
    "loss.sigmoid_cross_entropy": Case(
        lambda t, y, z: t.nn.functional.binary_cross_entropy_with_logits(z, y),
        lambda n: [uniform(n, n), normal(n, n)],
    ),
    "loss.softmax_cross_entropy": Case(
        lambda t, p, z: t.nn.functional.cross_entropy(z, p), chances_and_logits
    ),
    "loss.sparse_softmax_cross_entropy": Case(
        lambda t, labels, logits: t.nn.functional.cross_entropy(logits, labels),
        lambda n: [below(n, n), normal(n, n)],
    ),
}
