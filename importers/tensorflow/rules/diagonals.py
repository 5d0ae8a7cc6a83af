"""Diagonals and bands.

From version 2 on, `k` is one diagonal or the lowest and the highest of a band. A band is packed
with a row for each diagonal, the highest first. `align` says at which end of its row a shorter
diagonal lies: first for those above the main one, and then for those below.
"""

from typing import Literal, TypeAlias

import attrs

from samediff import ops
from samediff.errors import ArgumentError, ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import Array
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.settings import integers, one_integer
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.matrices.diagonals import diag_embed, diagonal, set_diagonal
from samediff.ops.matrices.linalg import matrix_sizes

Align: TypeAlias = Literal["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]


@TENSORFLOW.rule("MatrixBandPart", "BatchMatrixBandPart")
def band_part(x: SDVariable, lower: Known, upper: Known) -> SDVariable:
    return ops.linalg.band_part(x, one_integer(lower, "num_lower"), one_integer(upper, "num_upper"))


TENSORFLOW.rule("BatchMatrixDiag")(diag_embed)
TENSORFLOW.rule("BatchMatrixDiagPart")(diagonal)
TENSORFLOW.rule("BatchMatrixSetDiag")(set_diagonal)


@TENSORFLOW.rule("Diag")
def tensor_diagonal(x: SDVariable) -> SDVariable:
    """``result[i, ..., k, i, ..., k] = x[i, ..., k]``, and 0 elsewhere."""
    return ops.base.reshape(ops.linalg.diag_embed(ops.base.flatten(x)), x.sizes * 2)


@TENSORFLOW.rule("DiagPart")
def tensor_diagonal_part(x: SDVariable) -> SDVariable:
    half = x.sizes[: x.rank // 2]
    require_shape("a tensor", x, half * 2)
    square = ops.base.reshape(x, [sizes.product(half)] * 2)
    return ops.base.reshape(ops.linalg.diagonal(square), half)


def _ends(k: Array) -> tuple[int, int]:
    ends = integers(k)
    if len(ends) not in (1, 2) or ends[0] > ends[-1]:
        raise ArgumentError(f"expected one diagonal, or a lower and a higher one, got {ends}")
    return ends[0], ends[-1]


@attrs.frozen
class _Band:
    """The diagonals from `low` through `high` of matrices of `rows` and `columns`."""

    low: int
    high: int
    rows: Size
    columns: Size
    align: Align

    @property
    def longest(self) -> Size:
        return sizes.minimum(self.rows + min(self.high, 0), self.columns - max(self.low, 0))

    @property
    def packed_shape(self) -> tuple[Size, ...]:
        return (
            (self.longest,) if self.low == self.high else (self.high - self.low + 1, self.longest)
        )

    def padding_before(self, diagonals: SDVariable) -> SDVariable:
        height = ops.math.minimum(diagonals, 0) + self.rows
        lengths = ops.math.minimum(height, -ops.math.maximum(diagonals, 0) + self.columns)
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        return ops.base.where(
            ops.base.where(diagonals > 0, above, below), -lengths + self.longest, 0
        )

    def written(self, packed: SDVariable, rest: SDVariable) -> SDVariable:
        """Matrices with the packed diagonals, which are `rest` outside the band."""
        batch_rank = packed.rank - len(self.packed_shape)
        require_shape("diagonals", packed, (*packed.sizes[:batch_rank], *self.packed_shape))
        row, column = ops.base.arange(self.rows)[:, None], ops.base.arange(self.columns)
        diagonals = column - row
        places = ops.math.minimum(row, column) + self.padding_before(diagonals)
        is_inside = (diagonals >= self.low) & (diagonals <= self.high)
        flat = ops.base.where(is_inside, (self.high - diagonals) * self.longest + places, 0)
        values = ops.base.gather(ops.base.flatten(packed, batch_rank), flat, -1)
        return ops.base.where(is_inside, values, rest)

    def read(self, x: SDVariable, padding: SDVariable) -> SDVariable:
        diagonals = ops.base.arange(self.high, self.low - 1, -1)[:, None]
        places = ops.base.arange(self.longest) - self.padding_before(diagonals)
        row, column = (places + ops.math.maximum(d, 0) for d in (-diagonals, diagonals))
        is_inside = (places >= 0) & (row < self.rows) & (column < self.columns)
        flat = ops.base.where(is_inside, row * self.columns + column, 0)
        packed = ops.base.where(
            is_inside, ops.base.gather(ops.base.flatten(x, -2), flat, -1), padding
        )
        return packed[..., 0, :] if self.low == self.high else packed


@TENSORFLOW.rule("MatrixDiagPartV3")
def read_band(
    x: SDVariable, k: Known, padding: SDVariable, *, align: Align = "RIGHT_LEFT"
) -> SDVariable:
    low, high = _ends(k)
    if low == high:
        return ops.linalg.diagonal(x, low)
    return _Band(low, high, *matrix_sizes(x)[1:], align).read(x, padding)


@TENSORFLOW.rule("MatrixSetDiagV3")
def set_band(
    x: SDVariable, packed: SDVariable, k: Known, *, align: Align = "RIGHT_LEFT"
) -> SDVariable:
    low, high = _ends(k)
    if low == high:
        return ops.linalg.set_diagonal(x, packed, low)
    return _Band(low, high, *matrix_sizes(x)[1:], align).written(packed, x)


@TENSORFLOW.rule("MatrixDiagV3")
def from_band(
    packed: SDVariable,
    k: Known,
    rows: Known,
    columns: Known,
    padding: SDVariable,
    *,
    align: Align = "RIGHT_LEFT",
) -> SDVariable:
    """A size of -1 is the least that holds the band. If both are, the matrices are square."""
    (low, high), given = _ends(k), (one_integer(rows, "num_rows"), one_integer(columns, "num_cols"))
    if packed.rank < 1 + (low < high):
        raise ShapeError(f"expected a row for each diagonal, got shape {packed.shape}")
    least = packed.sizes[-1] - min(high, 0), packed.sizes[-1] + max(low, 0)
    if given == (-1, -1):
        least = (packed.sizes[-1] + max(-high, low, 0),) * 2
    height, width = (m if n == -1 else n for m, n in zip(least, given, strict=True))
    if low < high:
        return _Band(low, high, height, width, align).written(packed, padding)
    rest = ops.base.broadcast_to(padding, [*packed.sizes[:-1], height, width])
    return ops.linalg.set_diagonal(rest, packed, low)


@TENSORFLOW.rule("MatrixDiagPartV2")
def read_left_aligned(x: SDVariable, k: Known, padding: SDVariable) -> SDVariable:
    return read_band(x, k, padding, align="LEFT_LEFT")


@TENSORFLOW.rule("MatrixSetDiagV2")
def set_left_aligned(x: SDVariable, packed: SDVariable, k: Known) -> SDVariable:
    return set_band(x, packed, k, align="LEFT_LEFT")


@TENSORFLOW.rule("MatrixDiagV2")
def from_left_aligned(
    packed: SDVariable, k: Known, rows: Known, columns: Known, padding: SDVariable
) -> SDVariable:
    return from_band(packed, k, rows, columns, padding, align="LEFT_LEFT")
