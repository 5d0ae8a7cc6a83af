"""Counting the n-grams of integers."""

import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT64, Array
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.operands import require_indices
from samediff.importers.onnx.scores import as_batch
from samediff.importers.onnx.tables import position_in


def _matches(tokens: SDVariable, grams: Array, vocabulary: int, gaps: int) -> SDVariable:
    """For each of `gaps` distances and each start, the row of `grams` that stands there.

    It is ``len(grams)`` where none does. Tokens and grams are positions in the vocabulary, whose
    size stands for any other token. Each step looks up the prefix so far with its next token.
    """
    length = ops.base.size(tokens, 1)
    starts, distances = ops.base.arange(length), ops.base.arange(1, gaps + 1)[:, None]
    ended = ops.nn.pad(tokens, [(0, 0), (0, 1)], value=vocabulary)
    prefixes, found = np.zeros(len(grams), INT64), ops.base.zeros((), INT64)
    for i, column in enumerate(grams.T):
        token = ops.base.gather(ended, ops.math.minimum(starts + i * distances, length), 1)
        keys = prefixes * (vocabulary + 1) + column
        found = position_in(keys, found * (vocabulary + 1) + token)
        order = np.argsort(keys, kind="stable")
        prefixes = order[np.searchsorted(keys[order], keys, "right") - 1]
    return found


@ONNX.rule("TfIdfVectorizer")
def count_ngrams(
    x: SDVariable,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> SDVariable:
    """Weights go by the place in the result, as in ONNX Runtime and the reference evaluator."""
    vocabulary, pool = np.unique(np.array(pool_int64s, INT64), return_inverse=True)
    parts = list(enumerate(np.split(pool, ngram_counts)[1:], 1))
    counts = [len(part) // n for n, part in parts]
    if any(len(part) % n for n, part in parts) or sum(counts) != len(ngram_indexes):
        raise ModelFormatError("expected whole n-grams in the pool, and an index for each")
    width, indexes = max(ngram_indexes, default=-1) + 1, np.array(ngram_indexes, INT64)
    require_indices("indexes of n-grams", indexes, width)
    tokens = position_in(vocabulary, cast_to(as_batch(x), INT64))
    rows = ops.base.size(tokens, 0)
    row_starts = ops.base.arange(rows)[:, None, None] * (width + 1)
    totals = ops.base.zeros([rows * (width + 1)], FLOAT32)
    for (n, part), places in zip(
        parts, np.split(indexes, [*itertools.accumulate(counts)]), strict=False
    ):
        if part.size and min_gram_length <= n <= max_gram_length:
            gaps = max_skip_count + 1 if n > 1 else 1
            found = _matches(tokens, part.reshape(-1, n), len(vocabulary), gaps)
            cells = row_starts + ops.base.gather(np.append(places, width), found)
            totals = ops.base.scatter(totals, cells, 1, reduction="sum")
    result = ops.base.reshape(totals, [rows, width + 1])[:, :width]
    if mode == "IDF":
        result = ops.math.minimum(result, 1)
    if mode != "TF" and weights:
        result = result * weights
    return result[0] if x.rank == 1 else result
