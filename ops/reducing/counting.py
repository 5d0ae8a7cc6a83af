"""Counting values, and sets of them.

Most sizes here depend on the data. What follows the step that finds such a size has to wait for a
later plan, so neither it nor its gradient may hold sizes as attributes.
"""

from collections.abc import Sequence
from typing import Any

from samediff.errors import ArgumentError, OutOfRangeError
from samediff.graph.dtypes import INT64
from samediff.graph.op import Gradients, composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import open_size, product
from samediff.graph.types import TensorType, as_integer
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.indexing import gather, nonzero
from samediff.ops.arranging.shaping import flattened, require_shape, squeeze
from samediff.ops.checks import checked, in_range
from samediff.ops.elementwise.arithmetic import maximum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import isnan
from samediff.ops.primitives.running import neighbours
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, regroup, unwindow
from samediff.ops.reducing.cumulative import cumsum
from samediff.ops.reducing.reductions import reduced, widened_integers
from samediff.ops.reducing.sorting import argsort, require_vector, searchsorted, sort


def true_positions(mask: SDVariable) -> SDVariable:
    return squeeze(nonzero(mask), 0)


@composite(only_moves_data=True)
def as_rows(x: Operand, leading: int) -> SDVariable:
    """`x` with its leading axes as one. Unlike that of `regroup`, its gradient can wait."""
    return regroup(x, (product(x.sizes[:leading]), *x.sizes[leading:]))


def not_negative(x: SDVariable, what: str) -> SDVariable:
    """Integers as int64, checked to be 0 or more."""
    wide, problem = cast(x, INT64), f"expected {what} of 0 or more, got {{value}}"
    return checked(wide, wide >= 0, OutOfRangeError.__name__, problem)


@composite()
def tally(weights: Operand, length: Indices, indices: Sequence[Indices]) -> SDVariable:
    """Zeros with an axis of `length` for each vector of indices, plus each weight at its place."""
    (size,) = weights.graph.current.elements(length)
    problem = "expected values from 0 up to but not including {limit}, got {value}"
    flat, *others = (in_range(along, 0, size, problem) for along in indices)
    cells = size
    for along in others:
        flat, cells = flat * size + along, cells * size
    return regroup(untake(expand(weights, flat.sizes), flat, 0, cells), [size] * len(indices))


@tally.infers
def _tally_type(
    weights: SDVariable, length: SDVariable, indices: Sequence[SDVariable]
) -> TensorType:
    # Expanding would ask for the length, which the op around this one may have yet to compute.
    size = open_size() if length.type.known is None else length.type.known.item()
    return TensorType(weights.dtype, (size,) * len(indices))


@tally.do_diff
def _tally_diff(indices: list[SDVariable], grad: SDVariable) -> Gradients:
    return grad[tuple(indices)], None, [None] * len(indices)


def _tallied(
    indices: Sequence[SDVariable], weights: SDVariable | None, length: int | None, least: int = 0
) -> SDVariable:
    if weights is None:
        weights = as_variable(indices[0].graph.current, 1)
    else:
        require_shape("weights", weights, indices[0].sizes)
    size: Any = least if length is None else length
    if as_integer(size, "the length") < 0:
        raise ArgumentError(f"expected a length of 0 or more, got {size}")
    for along in indices if length is None else ():
        size = maximum(reduced(not_negative(along, "values"), "max", None, False) + 1, size)
    return tally(flattened(widened_integers(weights)), size, [*map(flattened, indices)])


@composite(tensorflow_name="Bincount")
def bincount(
    x: Indices,
    weights: Operand | None = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    name: Name = None,
) -> SDVariable:
    """How often each integer from 0 up occurs in `x`, or the sum of its weights.

    Args:
        weights: In the shape of `x`. Without them, the counts are int64.
        minlength: The least size of the result, which otherwise ends at the largest value.
        length: The exact size instead, which is faster. A value beyond it is an error.

    >>> SameDiff().bincount([1, 3, 1]).eval().tolist()
    [0, 2, 0, 1]
    """
    if minlength and length is not None:
        raise ArgumentError(f"expected minlength or length, got both {minlength} and {length}")
    return _tallied([x], weights, length, minlength)


@composite()
def confusion_matrix(
    labels: Indices,
    predictions: Indices,
    num_classes: int | None = None,
    weights: Operand | None = None,
    *,
    name: Name = None,
) -> SDVariable:
    """At ``[i, j]``, how many examples of class i were taken for class j, or their total weight.

    All operands have one shape. By default the classes end at the largest that occurs.

    >>> SameDiff().math.confusion_matrix([0, 1, 1], [0, 0, 1]).eval().tolist()
    [[1, 0], [1, 1]]
    """
    require_shape("predictions", predictions, labels.sizes)
    return _tallied([labels, predictions], weights, num_classes)


@composite(onnx_name="Unique")
def unique(
    x: Operand,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    name: Name = None,
) -> Any:
    """The distinct elements as an ascending vector. All NaNs count as one, which comes last.

    Each gradient goes to the first occurrence. Each option adds a result, in this order.

    Args:
        return_index: Where each first occurs in the flattened input.
        return_inverse: For each element of `x`, in its shape, its index in the result.
        return_counts: How often each occurs.

    >>> [v.eval().tolist() for v in SameDiff().unique([7, 2, 7], return_counts=True)]
    [[2, 7], [1, 2]]
    """
    flat = as_rows(x, x.rank)
    (length,), order = flat.sizes, argsort(flat)
    earlier, later = neighbours(take(flat, order, 0), 0)
    repeats = (earlier == later) | isnan(earlier)
    is_first = ~unwindow(repeats, [length - repeats.sizes[0]], [1], [length])
    starts = true_positions(is_first)
    index = gather(order, starts)
    results = [gather(flat, index)]
    if return_index:
        results.append(index)
    if return_inverse:
        results.append(regroup(untake(cumsum(is_first) - 1, order, 0, length), x.sizes))
    if return_counts:
        results.append(true_positions(~unwindow(repeats, [0], [1], [length])) - starts + 1)
    return results


@composite(tensorflow_name="ListDiff")
def list_diff(x: Operand, excluded: Operand, *, name: Name = None) -> tuple[SDVariable, SDVariable]:
    """The elements of a vector that equal none of `excluded`, in their order, and their indices.

    >>> [v.eval().tolist() for v in SameDiff().math.list_diff([5, 1, 5, 2], [2, 1])]
    [[5, 5], [0, 2]]
    """
    require_vector("x", x)
    table = sort(excluded, axis=None)
    (length,), places = table.sizes, searchsorted(table, x)
    nearest = take(unwindow(table, [0], [1], [length + 1]), places, 0)
    kept = true_positions((places == length) | (nearest != x))
    return gather(x, kept), kept
