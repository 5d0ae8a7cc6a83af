"""Diagonals, triangles and products over named axes."""

import numpy as np

from tests.ops.records.common import MASK, SPECIAL, Case, Record, ints
from tests.support import normal

WHOLE = np.arange(12, dtype="int32").reshape(3, 4) - 5
ODD = np.resize(SPECIAL, (4, 4))


def set_diagonal(x, values, offset=0):
    result = x.copy()
    places = [(i, i + offset) for i in range(x.shape[-2]) if 0 <= i + offset < x.shape[-1]]
    values = np.broadcast_to(values, (*x.shape[:-2], len(places)))
    for k, (i, j) in enumerate(places):
        result[..., i, j] = values[..., k]
    return result


def diag_embed(x, offset=0):
    return np.apply_along_axis(np.diag, -1, x, offset)


def band_part(x, lower, upper):
    i, j = np.indices(x.shape[-2:])
    return np.where(((lower < 0) | (i - j <= lower)) & ((upper < 0) | (j - i <= upper)), x, 0)


def by_offset(reference):
    edges = [Case(WHOLE, -1), Case(WHOLE, 9), Case(WHOLE, -9), Case(MASK), Case(ODD)]
    return Record(reference, [Case(normal(2, 3, 4), 1)], [*edges, Case(normal(2, 0, 3))])


def einsum(equation, *shapes):
    return Case(equation, [normal(*shape, seed=i) for i, shape in enumerate(shapes)])


RECORDS = {
    "tril": by_offset(np.tril),
    "triu": by_offset(np.triu),
    "diagonal": by_offset(lambda x, offset=0: np.linalg.diagonal(x, offset=offset)),
    "trace": by_offset(lambda x, offset=0: np.linalg.trace(x, offset=offset)),
    "band_part": Record(
        band_part, [Case(normal(2, 4, 3), 1, 0)], [Case(WHOLE, -1, 1), Case(ODD, 0, -1)]
    ),
    "tri": Record(np.tri, [], [Case(3), Case(2, 4, 1, dtype="int32"), Case(0, 2)]),
    "set_diagonal": Record(
        set_diagonal,
        [Case(normal(2, 3, 4), normal(2), 2)],
        [Case(WHOLE, 7, -1), Case(WHOLE, 7, 9), Case(ODD, SPECIAL[-4:]), Case(MASK, True)],
    ),
    "diag_embed": Record(
        diag_embed,
        [Case(normal(2, 3), -1)],
        [Case(SPECIAL), Case(ints(1, 2), 2), Case(MASK), Case(normal(0), 1)],
    ),
    "matrix_transpose": Record(np.matrix_transpose, [Case(normal(2, 3, 4))], [Case(MASK)]),
    "cross": Record(
        np.linalg.cross,
        [Case(normal(2, 3), normal(3, seed=1))],
        [Case(WHOLE, WHOLE[::-1, :1], axis=0), Case(normal(0, 3), normal(3))],
    ),
    "tensordot": Record(
        np.tensordot,
        [Case(normal(2, 3, 4), normal(4, 5, 2), ((2, 0), (0, -1)))],
        [
            Case(normal(2, 3, 4), normal(3, 4)),
            Case(normal(2), normal(3, 2), 0),
            Case(WHOLE, WHOLE, (0, 0)),
            Case(normal(2, 0), normal(0, 3), 1),
        ],
    ),
    "einsum": Record(
        lambda equation, operands: np.einsum(equation, *operands),
        [
            einsum("...ij,j...->...i", (2, 3, 4), (4, 1)),
            einsum("iij,k,jk", (2, 2, 3), (2,), (3, 2)),
        ],
        [einsum("ij,jk", (2, 0), (0, 3)), Case("ij,kj->ki", [WHOLE, WHOLE])],
    ),
}
