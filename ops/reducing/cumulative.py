"""Products, and running sums and products. Their derivatives are exact at zeros."""

from collections.abc import Sequence

from samediff.graph.op import Gradients, composite
from samediff.graph.registry import Family
from samediff.graph.signature import Name, Operand
from samediff.graph.types import Axes, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import with_axis
from samediff.ops.gradient_support import chain, chain_both
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.running import Accumulation, accumulate
from samediff.ops.primitives.views import permute, regroup
from samediff.ops.reducing.reductions import count_along, finished, widened_integers


def _running(
    x: SDVariable, kind: Accumulation, axis: int | None, exclusive: bool, reverse: bool
) -> SDVariable:
    x, axis = with_axis(widened_integers(x), axis)
    return accumulate(x, kind, axis, bool(exclusive), bool(reverse))


@composite(onnx_name="CumSum", tensorflow_name="Cumsum")
def cumsum(
    x: Operand,
    axis: int | None = 0,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    name: Name = None,
) -> SDVariable:
    """The running sum. Bools and integers give 64 bits, and floats are added up in float64.

    Args:
        axis: None flattens the input.
        exclusive: Whether each element is left out of its own result, so that the first is 0.
        reverse: Whether to run from the last element to the first.

    >>> SameDiff().cumsum([1, 2, 3], exclusive=True, reverse=True).eval().tolist()
    [5, 3, 0]
    """
    return _running(x, "sum", axis, exclusive, reverse)


@composite(tensorflow_name="Cumprod")
def cumprod(
    x: Operand,
    axis: int | None = 0,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    name: Name = None,
) -> SDVariable:
    """The running product, with the options of `cumsum`. With `exclusive` the first result is 1.

    >>> SameDiff().cumprod([2.0, 3.0, 4.0]).eval().tolist()
    [2.0, 6.0, 24.0]
    """
    return _running(x, "prod", axis, exclusive, reverse)


@composite(family=Family.REDUCE_SAME, op_num=3, onnx_name="ReduceProd", tensorflow_name="Prod")
def reduce_prod(
    x: Operand, axis: Axes = None, keepdims: bool = False, *, name: Name = None
) -> SDVariable:
    """The product. As in NumPy, bools and narrow integers are multiplied in 64 bits.

    >>> SameDiff().prod([[1.0, 2.0], [3.0, 4.0]], axis=1).eval().tolist()
    [2.0, 12.0]
    """
    axes = sorted(normalize_axes(axis, x.rank))
    return finished(product_along(widened_integers(x), axes), axes, keepdims)


@composite()
def product_along(x: Operand, axes: Sequence[int]) -> SDVariable:
    """The product along ascending axes, each of which keeps a size of 1."""
    return reduce(x, "prod", axes)


@product_along.do_diff
def _product_along_diff(x: SDVariable, axes: Sequence[int], grad: SDVariable) -> Gradients:
    # The axes gather at the first of them, so that adjacent ones merge without a copy.
    first = min(axes, default=0)
    later = [axis for axis in range(first, x.rank) if axis not in axes]
    order = [*range(first), *axes, *later]
    moved = permute(x, order)
    lines = regroup(moved, (*x.sizes[:first], count_along(x, axes), *(x.sizes[i] for i in later)))
    before, after = (accumulate(lines, "prod", first, True, back) for back in (False, True))
    others = regroup(chain_both(before, after), moved.sizes)
    return (chain(grad, permute(others, [*map(order.index, range(x.rank))])),)
