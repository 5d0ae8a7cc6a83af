"""What the predictors of ai.onnx.ml share: rows of features in, and scores and labels out."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import INT64
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.special import special_function

Transform: TypeAlias = Literal["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]

_COUNTS_AS_ZERO = 1e-7


def as_batch(x: SDVariable) -> SDVariable:
    """A vector is one example."""
    return x[None] if x.rank == 1 else x


def transformed(scores: SDVariable, transform: Transform) -> SDVariable:
    if transform == "LOGISTIC":
        return ops.nn.sigmoid(scores)
    if transform == "PROBIT":
        return special_function([scores], "ndtri")
    if transform == "SOFTMAX_ZERO":
        is_zero = abs(scores) <= _COUNTS_AS_ZERO
        return ops.base.where(is_zero, 0, ops.nn.softmax(ops.base.where(is_zero, -np.inf, scores)))
    return ops.nn.softmax(scores) if transform == "SOFTMAX" else scores


def best_labels(scores: SDVariable, labels: Sequence[int]) -> SDVariable:
    if scores.graph.facts.equal(scores.sizes[-1], len(labels)) is False:
        raise ModelFormatError(f"expected {scores.sizes[-1]} class labels, got {len(labels)}")
    return ops.base.gather(np.array(labels, INT64), ops.base.argmax(scores, -1))
