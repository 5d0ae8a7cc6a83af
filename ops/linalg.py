"""Matrix products."""

from samediff.errors import ShapeError
from samediff.graph.dtypes import NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import product
from samediff.graph.types import broadcast_shapes, describe
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.views import expand, regroup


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
