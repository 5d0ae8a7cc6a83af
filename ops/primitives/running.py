"""The primitives behind running sums and products.

The gradient of a running product is a linear recurrence, and so is that of a linear recurrence.
None divides, so derivatives of all orders are exact at zeros.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

from samediff.graph.dtypes import FLOAT64, Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Operand
from samediff.graph.sizes import positive_part
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import Mask, all_with_rows, batches
from samediff.ops.gradient_support import chain_both
from samediff.ops.primitives.reduce import accumulator_dtype, neutral_element
from samediff.ops.primitives.views import narrow, unwindow, with_size

Accumulation: TypeAlias = Literal["sum", "prod"]


def neighbours(x: SDVariable, axis: int, reverse: bool = False) -> tuple[SDVariable, SDVariable]:
    """The earlier and the later element of each adjacent pair along the axis."""
    pairs = positive_part(x.sizes[axis] - 1)
    front, back = narrow(x, axis, 0, pairs), narrow(x, axis, x.sizes[axis] - pairs, pairs)
    return (back, front) if reverse else (front, back)


def _from_next(x: SDVariable, axis: int, reverse: bool) -> SDVariable:
    """Each element's successor, and 0 for the last."""
    later = neighbours(x, axis, reverse)[1]
    start = x.sizes[axis] - later.sizes[axis] if reverse else 0
    return unwindow(later, with_size((0,) * x.rank, axis, start), [1] * x.rank, x.sizes)


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (*[slice(None)] * axis, part)


@primitive()
def accumulate(
    x: Operand, kind: Accumulation, axis: int, exclusive: bool, reverse: bool
) -> TensorType:
    """The sum or product of the elements up to each, or with `exclusive` of those before it."""
    return TensorType(x.dtype, x.sizes)


@accumulate.computes
def _accumulate(
    xp: Any, x: Array, *, kind: Accumulation, axis: int, exclusive: bool, reverse: bool
) -> Any:
    result = target = xp.empty(x.shape, x.dtype)
    if reverse:
        x, target = (array[_along(axis, slice(None, None, -1))] for array in (x, target))
    if exclusive:
        target[_along(axis, slice(1))] = neutral_element(kind, x.dtype)
        x, target = x[_along(axis, slice(-1))], target[_along(axis, slice(1, None))]
    if x.size:
        target[...] = getattr(xp, f"cum{kind}")(x, axis, accumulator_dtype(kind, x.dtype))
    return result


@accumulate.do_diff
def _accumulate_diff(
    x: SDVariable, kind: Accumulation, axis: int, exclusive: bool, reverse: bool, grad: SDVariable
) -> Gradients:
    if kind == "sum":
        return (accumulate(grad, kind, axis, exclusive, not reverse),)
    # An element's slope is the product before it, times what the later results gain through it.
    terms = _from_next(grad, axis, reverse) if exclusive else grad
    after = recurrence(terms, neighbours(x, axis, reverse)[1], axis, not reverse)
    return (chain_both(after, accumulate(x, kind, axis, True, reverse)),)


@batches(accumulate)
def _batched_accumulate(
    inputs: Sequence[SDVariable], mask: Mask, axis: int, **options: Any
) -> SDVariable:
    return accumulate(inputs[0], axis=axis + 1, **options)


@primitive()
def recurrence(terms: Operand, links: Operand, axis: int, reverse: bool) -> TensorType:
    """Each term plus the previous result times the link between the two.

    Along the axis, there is one link fewer than there are terms.
    """
    return TensorType(terms.dtype, terms.sizes)


def _solved_in_pairs(xp: Any, terms: Array, links: Array, times: Callable[[Any, Any], Any]) -> Any:
    """The odd rows form a recurrence of half the length: linear work, in few array calls."""
    result, count = xp.empty_like(terms), len(terms)
    result[:1] = terms[:1]
    if count > 1:
        within, between = links[::2], links[1::2]
        result[1::2] = odd = _solved_in_pairs(
            xp,
            terms[1::2] + times(within, terms[:-1:2]),
            times(between[: count // 2 - 1], within[1:]),
            times,
        )
        result[2::2] = terms[2::2] + times(between, odd[: len(between)])
    return result


@recurrence.computes
def _recurrence(xp: Any, terms: Array, links: Array, *, axis: int, reverse: bool) -> Any:
    step = -1 if reverse else 1
    terms, links = (array.swapaxes(0, axis)[::step] for array in (terms, links))
    result = _solved_in_pairs(xp, terms, links, operator.mul)
    if not xp.isfinite(result).all():
        # A partial product may have overflowed, although a zero or a small factor cancels it.
        result = _solved_in_pairs(
            xp,
            terms.astype(FLOAT64),
            links.astype(FLOAT64),
            lambda a, b: xp.where((a == 0) | (b == 0), 0, a * b),
        ).astype(terms.dtype)
    return result[::step].swapaxes(0, axis)


@recurrence.do_diff
def _recurrence_diff(
    links: SDVariable, axis: int, reverse: bool, out: SDVariable, grad: SDVariable
) -> Gradients:
    back = recurrence(grad, links, axis, not reverse)
    return back, chain_both(neighbours(back, axis, reverse)[1], neighbours(out, axis, reverse)[0])


@batches(recurrence)
def _batched_recurrence(
    inputs: Sequence[SDVariable], mask: Mask, axis: int, reverse: bool
) -> SDVariable:
    terms, links = all_with_rows(inputs, mask)
    return recurrence(terms, links, axis + 1, reverse)
