"""Slices. Their bounds stay tensors, so that one plan serves all lengths."""

import operator
from collections.abc import Callable
from typing import Any

from samediff import ops
from samediff.errors import ArgumentError, ShapeError
from samediff.graph.sizes import Size
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.importers.settings import integers
from samediff.importers.tensorflow.rules.inputs import dtype_of_input, entry
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.primitives.views import regroup, window


@TENSORFLOW.rule("Slice")
def slice_by_sizes(x: SDVariable, begin: SDVariable, size: SDVariable) -> SDVariable:
    """A size of -1 stands for the rest. Unlike Python's slices, this one must fit."""
    graph, facts = here(), here().facts
    require_shape("a begin", begin, (x.rank,))
    require_shape("a size", size, (x.rank,))
    starts, wanted = graph.elements(begin), graph.elements(size)
    lengths: list[Size] = []
    for start, length, whole in zip(starts, wanted, x.sizes, strict=True):
        lengths.append(length if facts.equal(length, -1) is not True else whole - start)
        if any(
            facts.at_most(0, n) is False for n in (start, lengths[-1], whole - start - lengths[-1])
        ):
            raise ShapeError(
                f"expected a slice within the shape {describe(facts, x.sizes)}, "
                f"got the size {describe(facts, wanted)} from {describe(facts, starts)}"
            )
    # Naming the sizes makes the rule wait for open ones, which the checks and the gradient need.
    return window(regroup(x, x.sizes), starts, [1] * x.rank, lengths)


def _with_key(apply: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    """The rule that calls ``apply(x, key, *values)``, with the key of NumPy's ``x[key]``."""

    def rule(
        x: SDVariable,
        begin: SDVariable,
        end: SDVariable,
        strides: Known,
        *values: SDVariable,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> SDVariable:
        key: list[Any] = []
        for i, step in enumerate(integers(strides)):
            if ellipsis_mask >> i & 1:
                key.append(...)
            elif new_axis_mask >> i & 1:
                key.append(None)
            elif shrink_axis_mask >> i & 1:
                if step <= 0:
                    raise ArgumentError(f"expected a positive stride for an index, got {step}")
                key.append(entry(begin, i))
            else:
                start = None if begin_mask >> i & 1 else entry(begin, i)
                key.append(slice(start, None if end_mask >> i & 1 else entry(end, i), step))
        return apply(x, tuple(key), *values)

    return rule


def _updated(x: SDVariable, key: tuple[Any, ...], value: SDVariable) -> SDVariable:
    """Slicing the positions of the elements shows where the values go."""
    shape = ops.base.shape(x)
    positions = ops.base.reshape(ops.base.arange(ops.base.size(x)), shape)[key]
    return ops.base.reshape(ops.base.scatter(ops.base.flatten(x), positions, value), shape)


def _among_zeros(shape: SDVariable, key: tuple[Any, ...], value: SDVariable) -> SDVariable:
    return _updated(ops.base.zeros(shape, value.dtype), key, value)


TENSORFLOW.rule("StridedSlice")(_with_key(operator.getitem))
TENSORFLOW.rule("TensorStridedSliceUpdate")(_with_key(_updated))
TENSORFLOW.rule("StridedSliceGrad", dtypes=dtype_of_input(4))(_with_key(_among_zeros))
