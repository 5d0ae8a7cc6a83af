"""Matrix products, and what the other ops on batches of matrices share."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, Size, minimum, product
from samediff.graph.types import broadcast_shapes, describe, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import expand, join, move_axis, narrow, regroup, swap_last_axes


def matrix_sizes(x: SDVariable) -> tuple[Shape, Size, Size]:
    """The batch, the rows and the columns."""
    if x.rank < 2:
        raise ShapeError(
            f"expected matrices of shape (..., m, n), got {describe(x.graph.facts, x.sizes)}"
        )
    return x.sizes[:-2], x.sizes[-2], x.sizes[-1]


def require_square(x: SDVariable) -> SDVariable:
    facts = x.graph.facts
    if x.rank < 2 or facts.equal(*x.sizes[-2:]) is False:
        raise ShapeError(
            f"expected square matrices of shape (..., n, n), got {describe(facts, x.sizes)}"
        )
    return x


def smaller(x: SDVariable, a: Size, b: Size) -> Size:
    """The smaller size, as plainly as the facts in the graph of `x` allow."""
    is_first = x.graph.facts.at_most(a, b)
    return minimum(a, b) if is_first is None else a if is_first else b


def as_row(x: SDVariable) -> SDVariable:
    return regroup(x, (*x.sizes[:-1], 1, x.sizes[-1]))


def as_column(x: SDVariable) -> SDVariable:
    return regroup(x, (*x.sizes, 1))


def rows_of(x: SDVariable, start: Size, stop: Size) -> SDVariable:
    return narrow(x, x.rank - 2, start, stop - start)


def columns_of(x: SDVariable, start: Size, stop: Size) -> SDVariable:
    return narrow(x, x.rank - 1, start, stop - start)


def symmetric_part(x: SDVariable) -> SDVariable:
    return (x + swap_last_axes(x)) * 0.5


@composite(onnx_name="MatMul", tensorflow_name="BatchMatMulV2", dtypes=NUMBERS)
def matmul(a: Operand, b: Operand, *, name: Name = None) -> SDVariable:
    """``a @ b``, with NumPy's rules for vectors and for leading axes.

    >>> SameDiff().linalg.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0]).eval().tolist()
    [3.0, 7.0]
    """
    facts = a.graph.facts
    if not a.rank or not b.rank or facts.equal(a.sizes[-1], b.sizes[-2:][0]) is False:
        raise ShapeError(
            "expected shapes (..., m, k) and (..., k, n), "
            f"got {describe(facts, a.sizes)} and {describe(facts, b.sizes)}"
        )
    inner = a.sizes[-1]
    rows, columns = a.sizes[-2:-1], b.sizes[-1:] if b.rank > 1 else ()
    batch = broadcast_shapes(facts, a.sizes[:-2], b.sizes[:-2])
    if b.rank <= 2:
        # One large product is faster than a batch of them, and so is its gradient.
        left = regroup(a, (product(a.sizes[:-1]), inner))
        right = regroup(b, (inner, product(columns)))
    else:
        left = expand(a, (*batch, product(rows), inner))
        right = expand(b, (*batch, inner, *columns))
    return regroup(contract(left, right), (*batch, *rows, *columns))


@composite(only_moves_data=True)
def matrix_transpose(x: Operand, *, name: Name = None) -> SDVariable:
    """Each matrix transposed: the last two axes change places. A product reads it in place."""
    matrix_sizes(x)
    return swap_last_axes(x)


@composite(tensorflow_name="Cross", dtypes=NUMBERS)
def cross(a: Operand, b: Operand, axis: int = -1, *, name: Name = None) -> SDVariable:
    """The cross product of the vectors of 3 elements along an axis. The other axes broadcast.

    >>> SameDiff().linalg.cross([1, 0, 0], [0, 1, 0]).eval().tolist()
    [0, 0, 1]
    """
    facts = a.graph.facts

    def components(x: SDVariable) -> list[SDVariable]:
        along = normalize_axis(axis, x.rank)
        if facts.equal(x.sizes[along], 3) is False:
            raise ShapeError(
                f"expected 3 elements along axis {axis}, got shape {describe(facts, x.sizes)}"
            )
        return [columns_of(move_axis(x, along, x.rank - 1), i, i + 1) for i in range(3)]

    u, v = components(a), components(b)
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    last = parts[0].rank - 1
    return move_axis(join(parts, last), last, normalize_axis(axis, last + 1))
