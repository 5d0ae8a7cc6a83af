"""Losses."""

from benchmarks.op_cases import Case, below, matrices, normal

CASES = {
    "loss.mean_squared_error": Case(lambda t, a, b: t.nn.functional.mse_loss(b, a), matrices(2)),
    "loss.sparse_softmax_cross_entropy": Case(
        lambda t, labels, logits: t.nn.functional.cross_entropy(logits, labels),
        lambda n: [below(n, n), normal(n, n)],
    ),
}
