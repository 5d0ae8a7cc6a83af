"""Reading and changing shapes, joining and splitting, and making tensors of a shape."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError, ShapeError
from samediff.graph import sizes
from samediff.graph.dtypes import FLOATS, INT32, INT64, DType
from samediff.graph.types import broadcast_shapes, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known, here
from samediff.importers.settings import axes_of_one, integers, one_integer
from samediff.importers.tensorflow.rules.inputs import dtype_of_input, entry
from samediff.ops.arranging.creation import progression
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.checks import checked
from samediff.ops.primitives import sources


@TENSORFLOW.rule("Shape")
def shape_of(x: SDVariable, *, out_type: DType = INT32) -> SDVariable:
    return ops.base.cast(ops.base.shape(x), out_type)


@TENSORFLOW.rule("ShapeN")
def shapes_of(*xs: SDVariable, out_type: DType = INT32) -> list[SDVariable]:
    return [shape_of(x, out_type=out_type) for x in xs]


@TENSORFLOW.rule("Size")
def size_of(x: SDVariable, *, out_type: DType = INT32) -> SDVariable:
    return ops.base.cast(ops.base.size(x), out_type)


@TENSORFLOW.rule("Rank")
def rank_of(x: SDVariable) -> SDVariable:
    return ops.base.cast(ops.base.rank(x), INT32)


@TENSORFLOW.rule("BroadcastArgs")
def broadcast_args(a: SDVariable, b: SDVariable) -> SDVariable:
    graph = here()
    shape = broadcast_shapes(graph.facts, graph.elements(a), graph.elements(b))
    return ops.base.cast(sources.sizes.on(graph)(shape), a.dtype)


@TENSORFLOW.rule("BroadcastGradientArgs", dtypes=lambda inputs, _: [inputs[0].dtype] * 2)
def broadcast_gradient_args(a: Known, b: Known) -> list[Known]:
    """For each of two shapes, the axes of their broadcast that a gradient is summed over."""
    if np.array_equal(a, b):
        return [a[:0], b[:0]]
    rank = len(broadcast_shapes(here().facts, tuple(integers(a)), tuple(integers(b))))
    padded = (np.pad(shape, (rank - len(shape), 0), constant_values=1) for shape in (a, b))
    return [np.flatnonzero(shape == 1).astype(a.dtype) for shape in padded]


@TENSORFLOW.rule("Reshape")
def reshape(x: SDVariable, shape: SDVariable) -> SDVariable:
    wanted = [] if shape.type.known is None else [*shape.type.known.flat]
    if 0 not in wanted or -1 not in wanted:
        return ops.base.reshape(x, shape)
    # Beside a 0 any size would do, and TensorFlow infers it from the sizes that are not 0.
    elements = sizes.product(sizes.maximum(size, 1) for size in x.sizes)
    missing = elements // sizes.product(size for size in wanted if size not in (0, -1))
    return ops.base.reshape(x, [missing if size == -1 else size for size in wanted])


@TENSORFLOW.rule("ExpandDims")
def expand_dims(x: SDVariable, axis: Known) -> SDVariable:
    return ops.base.expand_dims(x, one_integer(axis, "the axis"))


@TENSORFLOW.rule("Squeeze")
def squeeze(x: SDVariable, *, squeeze_dims: Sequence[int] = ()) -> SDVariable:
    if squeeze_dims:
        return ops.base.squeeze(x, sorted({normalize_axis(i, x.rank) for i in squeeze_dims}))
    return ops.base.squeeze(x, axes_of_one(x))


@TENSORFLOW.rule("Transpose", "ConjugateTranspose")
def transpose(x: SDVariable, order: Known) -> SDVariable:
    return ops.base.transpose(x, integers(order))


@TENSORFLOW.rule("ConcatV2")
def concat(*inputs: SDVariable) -> SDVariable:
    *xs, axis = inputs
    return concat_axis_first(here().value(axis), *xs)


@TENSORFLOW.rule("Concat", dtypes=dtype_of_input(-1))
def concat_axis_first(axis: Known, *xs: SDVariable) -> SDVariable:
    return ops.base.concat(xs, one_integer(axis, "the axis"))


@TENSORFLOW.rule("ParallelConcat")
def parallel_concat(*xs: SDVariable, shape: Sequence[int | None] | None = None) -> SDVariable:
    """`shape` only restates that of the result."""
    return ops.base.concat(xs)


@TENSORFLOW.rule("ConcatOffset", dtypes=lambda inputs, _: [shape.dtype for shape in inputs[1:]])
def concat_offset(axis: Known, *shapes: SDVariable) -> list[SDVariable]:
    """Where each part of a concatenation starts."""
    along = ops.base.stack(shapes)
    places = ops.base.arange(rank := ops.base.size(shapes[0]))
    starts = ops.base.cast(ops.base.cumsum(along, exclusive=True), along.dtype)
    is_joined = places == ops.math.mod(one_integer(axis, "the axis"), rank)
    return ops.base.unstack(ops.base.where(is_joined, starts, 0), count=len(shapes))


@TENSORFLOW.rule("Split", dtypes=dtype_of_input(1))
def split(axis: Known, x: SDVariable, *, num_split: int) -> list[SDVariable]:
    return ops.base.split(x, num_split, one_integer(axis, "the axis"))


@TENSORFLOW.rule("SplitV", dtypes=dtype_of_input(0))
def split_by_sizes(
    x: SDVariable, lengths: SDVariable, axis: Known, *, num_split: int
) -> list[SDVariable]:
    return ops.base.split(x, ops.base.reshape(lengths, [num_split]), one_integer(axis, "the axis"))


@TENSORFLOW.rule("Unpack")
def unpack(x: SDVariable, *, num: int, axis: int = 0) -> list[SDVariable]:
    return ops.base.unstack(x, axis, num)


@TENSORFLOW.rule("Pad", "PadV2")
def pad(x: SDVariable, widths: SDVariable, value: SDVariable | None = None) -> SDVariable:
    return ops.nn.pad(x, widths, value=value)


@TENSORFLOW.rule("MirrorPad")
def mirror_pad(
    x: SDVariable, widths: SDVariable, *, mode: Literal["REFLECT", "SYMMETRIC"]
) -> SDVariable:
    return ops.nn.pad(x, widths, "reflect" if mode == "REFLECT" else "symmetric")


@TENSORFLOW.rule("ReverseV2")
def reverse(x: SDVariable, axes: Known) -> SDVariable:
    return ops.base.flip(x, integers(axes))


@TENSORFLOW.rule("Reverse")
def reverse_by_mask(x: SDVariable, is_reversed: Known) -> SDVariable:
    if x.rank and is_reversed.shape != (x.rank,):
        raise ShapeError(f"expected a bool for each of {x.rank} axes, got {is_reversed.shape}")
    return reverse(x, np.flatnonzero(is_reversed))


@TENSORFLOW.rule("ReverseSequence")
def reverse_sequence(
    x: SDVariable, lengths: SDVariable, *, seq_dim: int, batch_dim: int = 0
) -> SDVariable:
    return ops.base.reverse_sequence(x, lengths, seq_dim, batch_dim)


@TENSORFLOW.rule("Roll")
def roll(x: SDVariable, shifts: SDVariable, axes: Known) -> SDVariable:
    """One axis at a time, since an axis may be named twice."""
    shifts = ops.base.reshape(shifts, [axes.size])
    for position, axis in enumerate(integers(axes)):
        x = ops.base.roll(x, entry(shifts, position), axis)
    return x


@TENSORFLOW.rule("Fill")
def fill(shape: SDVariable, value: SDVariable) -> SDVariable:
    return ops.base.broadcast_to(ops.base.reshape(value, ()), shape)


@TENSORFLOW.rule("Empty")
def empty(shape: SDVariable, *, dtype: DType, init: bool = False) -> SDVariable:
    """Without `init` any values would do."""
    return ops.base.zeros(shape, dtype)


def count_of_steps(start: SDVariable, limit: SDVariable, delta: SDVariable) -> SDVariable:
    """``ceil((limit - start) / delta)``, where floats divide in their own dtype."""
    delta = checked(delta, delta != 0, ArgumentError.__name__, "expected a delta that is not 0")
    if start.dtype in FLOATS:
        return ops.base.cast(ops.math.ceil((limit - start) / delta), INT64)
    start, limit, delta = (ops.base.cast(value, INT64) for value in (start, limit, delta))
    return -((start - limit) // delta)


@TENSORFLOW.rule("Range")
def arange(start: SDVariable, limit: SDVariable, delta: SDVariable) -> SDVariable:
    start, limit, delta = (ops.base.reshape(value, ()) for value in (start, limit, delta))
    return progression(start, delta, count_of_steps(start, limit, delta), start.dtype)


@TENSORFLOW.rule("OneHot", dtypes=dtype_of_input(2))
def one_hot(
    indices: SDVariable, depth: SDVariable, on: SDVariable, off: SDVariable, *, axis: int = -1
) -> SDVariable:
    """An index outside the depth gives a row that is all off."""
    require_shape("a depth", depth, ())
    later_axes = 0 if axis == -1 else indices.rank - normalize_axis(axis, indices.rank + 1)
    places = progression.on(here())(0, 1, depth, INT64)
    places = ops.base.expand_dims(places, range(1, 1 + later_axes))
    return ops.base.where(ops.base.expand_dims(indices, axis) == places, on, off)
