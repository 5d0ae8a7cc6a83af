"""Counting the n-grams of integers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT64, Array
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import require_indices, require_parallel
from samediff.importers.onnx.rules.scores import as_batch
from samediff.importers.onnx.rules.tables import position_in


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
    vocabulary, pool = np.unique(np.array(pool_int64s, INT64), return_inverse=True)
    parts = dict(enumerate(np.split(pool, ngram_counts)[1:], 1))
    firsts = np.cumsum([0, *(len(part) // n for n, part in parts.items())])
    if any(len(part) % n for n, part in parts.items()) or firsts[-1] != len(ngram_indexes):
        raise ModelFormatError("expected whole n-grams in the pool, and an index for each")
    width, indexes = max(ngram_indexes, default=-1) + 1, np.array(ngram_indexes, INT64)
    require_indices("indexes of n-grams", indexes, width)
    worths = np.array(weights if weights and mode != "TF" else [1] * len(indexes), FLOAT32)
    require_parallel("weights and indexes", worths, indexes)
    tokens = position_in(vocabulary, cast_to(as_batch(x), INT64))
    rows = ops.base.size(tokens, 0)
    # What matches no n-gram goes to a spare column.
    row_starts = ops.base.arange(rows)[:, None, None] * (width + 1)
    totals = ops.base.zeros([rows * (width + 1)], FLOAT32)
    for n, part in parts.items():
        if part.size and min_gram_length <= n <= max_gram_length:
            gaps, own = max_skip_count + 1 if n > 1 else 1, slice(firsts[n - 1], firsts[n])
            found = _matches(tokens, part.reshape(-1, n), len(vocabulary), gaps)
            cells = row_starts + ops.base.gather(np.append(indexes[own], width), found)
            worth = ops.base.gather(np.pad(worths[own], (0, 1)), found)
            totals = ops.base.scatter(totals, cells, worth, 0, None if mode == "IDF" else "sum")
    result = ops.base.reshape(totals, [rows, width + 1])[:, :width]
    return result[0] if x.rank == 1 else result
