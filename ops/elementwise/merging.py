"""Merging any number of tensors element by element. They broadcast, and are never stacked."""

import functools
from collections.abc import Sequence

from samediff.graph.dtypes import INT64, NUMBERS
from samediff.graph.op import formula
from samediff.graph.signature import Name, Operand
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import add, maximum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import real_formula
from samediff.ops.elementwise.logic import isnan, where
from samediff.ops.options import not_empty


@formula(onnx_name="Sum", tensorflow_name="AddN", dtypes=NUMBERS)
def add_n(xs: Sequence[Operand], *, name: Name = None) -> SDVariable:
    """The sum of the tensors."""
    return functools.reduce(add, not_empty(xs))


@real_formula(onnx_name="Mean")
def mean_n(xs: Sequence[Operand], *, name: Name = None) -> SDVariable:
    """The mean of the tensors."""
    return functools.reduce(add, not_empty(xs)) / len(xs)


@formula(dtypes=NUMBERS)
def maximum_n(xs: Sequence[Operand], *, name: Name = None) -> SDVariable:
    """The largest value at each place, or NaN if any is. A tie's gradient goes to the first."""
    return functools.reduce(maximum, not_empty(xs))


@formula(dtypes=NUMBERS, keeps_dtype=False)
def argmax_n(xs: Sequence[Operand], *, name: Name = None) -> SDVariable:
    """The index of the first tensor with the largest value, or with NaN, at each place.

    >>> SameDiff().math.argmax_n([[1, 5, 2], [3, 5, 0]]).eval().tolist()
    [1, 0, 0]
    """
    best, *others = not_empty(xs)
    index = cast(best < best, INT64)  # noqa: PLR0124 - zeros from elementwise ops alone
    for position, x in enumerate(others, 1):
        index = where((x <= best) | isnan(best), index, position)
        best = maximum(best, x)
    return index
