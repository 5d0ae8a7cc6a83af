"""The primitive behind all matrix products."""

from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Operand
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.gradient_support import identity
from samediff.ops.primitives.views import expand, permute, regroup, swap_last_axes


@primitive(ufunc="matmul")
def contract(a: Operand, b: Operand) -> TensorType:
    """Multiply (..., m, k) by (..., k, n), where the leading axes are the same."""
    return TensorType(a.dtype, (*a.sizes[:-1], b.sizes[-1]))


def is_transposed(x: SDVariable) -> bool:
    """Whether the matrices of `x` lie in memory column by column."""
    while x.node and x.op in (identity, regroup, expand) and x.node.inputs[0].sizes == x.sizes:
        (x,) = x.node.inputs
    return bool(x.node and x.op is permute and x.node.attributes["axes"][-2] == x.rank - 1)


def _product_like(operand: SDVariable, a: SDVariable, b: SDVariable) -> SDVariable:
    # A gradient laid out like its operand needs no transposing on its way to the weights.
    if is_transposed(operand):
        return swap_last_axes(contract(swap_last_axes(b), swap_last_axes(a)))
    return contract(a, b)


@contract.do_diff
def _contract_diff(a: SDVariable, b: SDVariable, grad: SDVariable) -> Gradients:
    return _product_like(a, grad, swap_last_axes(b)), _product_like(b, swap_last_axes(a), grad)
