"""Connectionist temporal classification, on (time, batch, classes) and with sparse labels."""

from collections.abc import Callable

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.ops.checks import checked
from samediff.ops.derivatives import vjp


def _starts_a_run(x: SDVariable) -> SDVariable:
    """Whether each element along the last axis differs from the one before it."""
    is_first = ops.base.arange(ops.base.size(x, -1)) < 1
    return is_first | ops.math.not_equal(x, ops.base.roll(x, 1, -1))


def _dense_labels(
    rows: SDVariable, labels: SDVariable, logits: SDVariable, collapses: bool
) -> tuple[SDVariable, SDVariable]:
    """The padded labels of each sequence, and their number. No more than fit in time are kept."""
    batch, longest = ops.base.size(logits, 1), ops.base.size(logits, 0)
    is_kept = _starts_a_run(rows) | _starts_a_run(labels) | (not collapses)
    counts = ops.base.segment_reduce(ops.base.cast(is_kept, INT64), rows, batch)
    starts = ops.base.gather(ops.base.cumsum(counts, exclusive=True), rows)
    # A collapsed label lands on its equal, and one too many in a column that is dropped.
    columns = ops.math.minimum(ops.base.cumsum(is_kept) - 1 - starts, longest)
    empty = ops.base.zeros([batch, longest + 1], labels.dtype)
    return ops.base.scatter_nd(empty, ops.base.stack([rows, columns], 1), labels)[:, :-1], counts


def _ctc_loss(blank: int) -> Callable[..., list[SDVariable]]:
    def rule(
        logits: SDVariable,
        indices: SDVariable,
        values: SDVariable,
        lengths: SDVariable,
        *,
        preprocess_collapse_repeated: bool = False,
        ctc_merge_repeated: bool = True,
        ignore_longer_outputs_than_inputs: bool = False,
    ) -> list[SDVariable]:
        labels, counts = _dense_labels(indices[:, 0], values, logits, preprocess_collapse_repeated)
        fits = counts <= lengths
        if not ignore_longer_outputs_than_inputs:
            problem = "expected no more labels than frames, got {value} labels"
            counts = checked(counts, fits | (lengths == 0), ShapeError.__name__, problem)
        # Without labels and frames, a sequence has no loss.
        loss = ops.loss.ctc_loss(
            labels,
            ops.base.transpose(logits, (1, 0, 2)),
            ops.base.where(fits, counts, 0),
            ops.base.where(fits, lengths, 0),
            reduction="none",
            blank=blank,
            merge_repeated=ctc_merge_repeated,
        )
        return [loss, *vjp(loss, [logits])]

    return rule


TENSORFLOW.rule("CTCLoss")(_ctc_loss(-1))
TENSORFLOW.rule("CTCLossV2")(_ctc_loss(0))


@TENSORFLOW.rule("CTCGreedyDecoder")
def ctc_greedy_decoder(
    logits: SDVariable, lengths: SDVariable, *, merge_repeated: bool = False, blank_index: int = -1
) -> list[SDVariable]:
    """The best class of each frame as a sparse tensor, and minus the sum of their logits."""
    frames = ops.base.transpose(logits, (1, 0, 2))
    is_active = ops.base.sequence_mask(lengths, ops.base.size(frames, 1))
    best = ops.base.argmax(frames, 2)
    is_spelt = is_active & (best != blank_index % ops.base.size(frames, 2))
    if merge_repeated:
        is_spelt &= _starts_a_run(best)
    columns, places = ops.base.cumsum(is_spelt, 1, exclusive=True), ops.base.nonzero(is_spelt).T
    indices = ops.base.stack([places[:, 0], ops.base.gather_nd(columns, places)], 1)
    longest = ops.base.max(ops.base.count_nonzero(is_spelt, 1))
    shape = ops.base.stack([ops.base.size(frames, 0), longest])
    total = ops.base.sum(ops.base.where(is_active, ops.base.max(frames, 2), 0), 1, keepdims=True)
    return [indices, ops.base.gather_nd(best, places), shape, -total]
