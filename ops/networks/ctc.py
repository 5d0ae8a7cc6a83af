"""Connectionist temporal classification."""

import numpy as np

from samediff.errors import ArgumentError, OutOfRangeError
from samediff.graph.dtypes import FLOATS, INT64
from samediff.graph.op import composite, formula
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.checks import checked, in_range
from samediff.ops.control import tracing
from samediff.ops.elementwise.activations import log_softmax
from samediff.ops.elementwise.algebra import logaddexp, logaddexp_diff
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.networks.loss_reduction import LossReduction, reduce_loss, require_labels
from samediff.ops.networks.recurrence import State, active_steps, checked_lengths
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import expand, join, merge_axes, move_axis, narrow, regroup
from samediff.ops.ranks import require_axes, with_ranks


@formula(dtypes=FLOATS)
def either_path(a: Operand, b: Operand) -> SDVariable:
    """`logaddexp`, under a name that saved files may hold."""
    return logaddexp(a, b)


either_path.do_diff(logaddexp_diff)


def _blank_class(logits: SDVariable, blank: int) -> Size:
    facts, classes = logits.graph.facts, logits.sizes[2]
    if facts.at_most(-blank if as_integer(blank, "blank") < 0 else blank + 1, classes) is False:
        raise OutOfRangeError(
            f"expected a blank among {facts.current(classes)} classes, got {blank}"
        )
    return blank + classes if blank < 0 else blank


def _checked_labels(labels: SDVariable, used: SDVariable, blank: Size, classes: Size) -> SDVariable:
    """The labels, with zeros for their padding."""
    problem = "label {value} is out of range for {limit} classes"
    labels = in_range(where(used, labels, 0), 0, classes, problem)
    problem = "expected labels other than the blank, got {value}"
    return checked(labels, ~used | (labels != blank), ArgumentError.__name__, problem)


def _after(first: float, rows: SDVariable) -> SDVariable:
    """Each row with one more element at its front."""
    return join([expand.on(rows.graph)(np.array(first, rows.dtype), (rows.sizes[0], 1)), rows], 1)


def _prefix_likelihoods(
    labels: SDVariable, of_blank: SDVariable, of_labels: SDVariable, merges: bool
) -> SDVariable:
    """For each n from 0 on, the log-probability that the frames spell just the first n labels.

    `of_blank` and `of_labels` hold log-probabilities, for one frame after another.
    """
    graph, (batch, count) = labels.graph.current, labels.sizes
    repeats = labels == narrow(_after(-1, labels), 1, 0, count)

    def spelt(state: State) -> SDVariable:
        """The state holds the paths that end in a blank, and those that end in a label."""
        return either_path(state[0], _after(-np.inf, state[1]))

    def step(state: State, frame: list[SDVariable]) -> tuple[State, None]:
        prefixes = spelt(state)
        arriving = narrow(prefixes, 1, 0, count)
        if merges:
            # A label may last, but one that repeats the one before can only follow a blank.
            entering = where(repeats, narrow(state[0], 1, 0, count), arriving)
            arriving = either_path(state[1], entering)
        return [prefixes + frame[0], arriving + frame[1]], None

    impossible = expand.on(graph)(np.array(-np.inf, of_labels.dtype), (batch, count))
    start = [_after(0, impossible), impossible]
    return spelt(tracing.scan(graph, step, start, [of_blank, of_labels], reverse=False)[0])


@with_ranks(labels=2, logits=3, label_lengths=1, logit_lengths=1, weights=0)
@composite(tensorflow_name="CTCLoss", dtypes=FLOATS)
def ctc_loss(
    labels: Indices,
    logits: Operand,
    label_lengths: Indices | None = None,
    logit_lengths: Indices | None = None,
    *,
    weights: Independent | None = None,
    reduction: LossReduction = "mean",
    blank: int = 0,
    zero_infinity: bool = False,
    merge_repeated: bool = True,
    name: Name = None,
) -> SDVariable:
    """The negative log-probability that the frames of each sequence spell its labels.

    A path picks a class in each frame. It spells what is left once runs of a class are merged and
    blanks dropped. Each sequence has one loss, which is not divided by its length.

    Args:
        labels: Classes other than the blank, of shape (batch, longest).
        logits: Of shape (batch, time, classes). Log-probabilities serve as well.
        label_lengths: Like `logit_lengths`, of shape (batch,): how much of each row is not padding.
        blank: The class that stands for no label. It may count from the end.
        zero_infinity: Labels that no path spells have a loss of 0 rather than infinity. Either way
            their gradient is 0.
        merge_repeated: Without it, a path spells each of its frames that is not blank.

    >>> loss = SameDiff().loss.ctc_loss([[1]], [[[0.0, 0.0], [0.0, 0.0]]])  # Three paths of four.
    >>> round(loss.eval().item(), 4)
    0.2877
    """
    batch, steps, classes = require_axes("logits", logits, "batch", "time", "classes")
    _, longest = require_axes("labels", labels, "batch", "longest")
    require_labels(labels, (batch, longest))
    graph, blank_class = logits.graph.current, _blank_class(logits, blank)
    if label_lengths is None:
        label_lengths = expand.on(graph)(longest, (batch,))
    ends = regroup(checked_lengths("label_lengths", label_lengths, batch, longest), (batch, 1))
    used = iota.on(graph)(longest) < ends
    labels = _checked_labels(cast(labels, INT64), used, blank_class, classes)

    frames = log_softmax(move_axis(logits, 1, 0))
    places = labels + regroup(iota.on(graph)(batch) * classes, (batch, 1))
    of_labels = regroup(
        take(merge_axes(frames, 1), merge_axes(places, 0), 1), (steps, batch, longest)
    )
    of_blank = narrow(frames, 2, blank_class, 1)
    if logit_lengths is not None:
        # A frame that is certainly blank changes nothing that is spelt.
        active = active_steps("logit_lengths", logit_lengths, batch, steps)
        of_blank, of_labels = where(active, of_blank, 0), where(active, of_labels, -np.inf)

    prefixes = _prefix_likelihoods(labels, of_blank, of_labels, merge_repeated)
    whole = reduce(where(iota.on(graph)(longest + 1) == ends, prefixes, 0), "sum", [1])
    losses = where(whole == -np.inf, 0 if zero_infinity else np.inf, -whole)
    return reduce_loss(regroup(losses, (batch,)), weights, reduction)
