"""Reading and changing shapes."""

from collections.abc import Sequence

from samediff.errors import ShapeError
from samediff.graph.op import composite
from samediff.graph.signature import Indices, Name, Operand
from samediff.graph.sizes import Shape, Size, product
from samediff.graph.types import (
    Axes,
    broadcast_shapes,
    describe,
    may_be_equal,
    normalize_axes,
    normalize_axis,
)
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast
from samediff.ops.options import not_empty
from samediff.ops.primitives.sources import sizes
from samediff.ops.primitives.views import join, permute, regroup


def require_shape(what: str, x: SDVariable, shape: Shape) -> None:
    facts = x.graph.facts
    if not may_be_equal(facts, x.sizes, shape):
        raise ShapeError(
            f"expected {what} of shape {describe(facts, shape)}, got {describe(facts, x.sizes)}"
        )


def sizes_in(shape: SDVariable) -> Shape:
    """The elements of an operand that holds sizes."""
    facts, wanted = shape.graph.facts, shape.graph.current.elements(shape)
    if any(facts.at_most(0, size) is False for size in wanted):
        raise ShapeError(f"expected sizes of 0 or more, got {describe(facts, wanted)}")
    return wanted


def size_in(count: SDVariable, what: str) -> Size:
    """The value of an operand that holds one size."""
    require_shape(what, count, ())
    return sizes_in(count)[0]


def flattened(x: SDVariable) -> SDVariable:
    return regroup(x, [product(x.sizes)])


def with_axis(x: SDVariable, axis: int | None) -> tuple[SDVariable, int]:
    """The tensor and the axis counted from the front. As in NumPy, None flattens the tensor."""
    return (flattened(x), 0) if axis is None else (x, normalize_axis(axis, x.rank))


@composite(onnx_name="Shape", tensorflow_name="Shape", only_moves_data=True, reads_only_shapes=True)
def shape_of(x: Operand, *, name: Name = None) -> SDVariable:
    """The shape at run time, as a vector of int64. Arithmetic on it folds into the plan."""
    return sizes.on(x.graph)(x.sizes)


@composite(
    op_name="size",
    onnx_name="Size",
    tensorflow_name="Size",
    only_moves_data=True,
    reads_only_shapes=True,
)
def size_of(x: Operand, axis: Axes = None, *, name: Name = None) -> SDVariable:
    """The number of elements at run time, in all or along some axes, as int64."""
    return sizes.on(x.graph)(product(x.sizes[i] for i in normalize_axes(axis, x.rank)))


@composite(op_name="rank", tensorflow_name="Rank", only_moves_data=True, reads_only_shapes=True)
def rank_of(x: Operand, *, name: Name = None) -> SDVariable:
    """The number of axes at run time, as int64."""
    return sizes.on(x.graph)(x.rank)


@composite(onnx_name="Reshape", tensorflow_name="Reshape", only_moves_data=True)
def reshape(
    x: Operand, shape: Indices, *, copy_zeros: bool = False, name: Name = None
) -> SDVariable:
    """The same elements in another shape. One size may be -1, and sizes may be variables.

    With `copy_zeros`, a 0 stands for the size that `x` has along that axis.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", shape=("batch", 4, 3))
    >>> sd.reshape(x, (sd.shape(x)[0], -1)).shape
    ('batch', 12)
    """
    facts = x.graph.facts
    wanted = list(x.graph.current.elements(shape))
    for i, (old, new) in enumerate(zip(x.sizes if copy_zeros else (), wanted, strict=False)):
        if old != new and facts.equal(new, 0):
            wanted[i] = old
    negative = [i for i, size in enumerate(wanted) if facts.at_most(0, size) is False]
    problem = (
        f"expected a shape for the elements of {describe(facts, x.sizes)}, "
        f"got {describe(facts, wanted)}"
    )
    if negative:
        others = product(size for i, size in enumerate(wanted) if i != negative[0])
        is_ambiguous = others == 0 or len(negative) > 1
        if is_ambiguous or facts.equal(wanted[negative[0]], -1) is False:
            raise ShapeError(problem)
        wanted[negative[0]] = product(x.sizes) // others
    if facts.equal(product(x.sizes), product(wanted)) is False:
        raise ShapeError(problem)
    return regroup(x, wanted)


@composite(only_moves_data=True)
def flatten(
    x: Operand, start_axis: int = 0, end_axis: int = -1, *, name: Name = None
) -> SDVariable:
    """Merge the axes from `start_axis` through `end_axis` into one. A scalar becomes a vector.

    >>> sd = SameDiff()
    >>> sd.flatten(sd.placeholder("x", shape=("batch", 4, 3)), 1).shape
    ('batch', 12)
    """
    first, last = (normalize_axis(axis, max(x.rank, 1)) for axis in (start_axis, end_axis))
    if first > last:
        raise ShapeError(
            f"expected start_axis not to follow end_axis, got {start_axis} and {end_axis}"
        )
    return regroup(x, (*x.sizes[:first], product(x.sizes[first : last + 1]), *x.sizes[last + 1 :]))


@composite(tensorflow_name="BroadcastTo", only_moves_data=True)
def broadcast_to(
    x: Operand, shape: Indices, *, mutual: bool = False, name: Name = None
) -> SDVariable:
    """`x` repeated along new axes and axes of size 1, to fill the shape.

    With `mutual` the shape broadcasts too, as that of a second operand would.
    """
    wanted = sizes_in(shape)
    return broadcast(x, broadcast_shapes(x.graph.facts, x.sizes, wanted) if mutual else wanted)


@composite(onnx_name="Transpose", tensorflow_name="Transpose", only_moves_data=True)
def transpose(x: Operand, axes: Sequence[int] | None = None, *, name: Name = None) -> SDVariable:
    """Put the axes in the given order, or reverse them."""
    if axes is None:
        return permute(x, range(x.rank)[::-1])
    order = normalize_axes(axes, x.rank)
    if len(order) != x.rank:
        raise ShapeError(f"expected an order for all {x.rank} axes, got {axes}")
    return permute(x, order)


@composite(onnx_name="Unsqueeze", tensorflow_name="ExpandDims", only_moves_data=True)
def expand_dims(x: Operand, axis: int | Sequence[int], *, name: Name = None) -> SDVariable:
    """Insert axes of size 1, at the given places in the result."""
    rank = x.rank + (len(axis) if isinstance(axis, Sequence) else 1)
    new, old = normalize_axes(axis, rank), iter(x.sizes)
    return regroup(x, [1 if i in new else next(old) for i in range(rank)])


@composite(onnx_name="Squeeze", tensorflow_name="Squeeze", only_moves_data=True)
def squeeze(x: Operand, axis: int | Sequence[int], *, name: Name = None) -> SDVariable:
    """Remove the given axes, which have size 1."""
    facts, axes = x.graph.facts, normalize_axes(axis, x.rank)
    for i in axes:
        if facts.equal(x.sizes[i], 1) is False:
            raise ShapeError(
                f"expected size 1 along axis {i}, got shape {describe(facts, x.sizes)}"
            )
    return regroup(x, [size for i, size in enumerate(x.sizes) if i not in axes])


def _require_alike(xs: Sequence[SDVariable], except_along: int | None = None) -> None:
    def compared(x: SDVariable) -> Sequence[Size]:
        return [1 if i == except_along else size for i, size in enumerate(x.sizes)]

    facts = xs[0].graph.facts
    for x in xs[1:]:
        if not may_be_equal(facts, compared(xs[0]), compared(x)):
            but = "" if except_along is None else f" except along axis {except_along}"
            raise ShapeError(
                f"expected equal shapes{but}, "
                f"got {describe(facts, xs[0].sizes)} and {describe(facts, x.sizes)}"
            )


@composite(onnx_name="Concat", tensorflow_name="ConcatV2", only_moves_data=True)
def concat(xs: Sequence[Operand], axis: int = 0, *, name: Name = None) -> SDVariable:
    """Join tensors along an axis that they have."""
    axis = normalize_axis(axis, not_empty(xs)[0].rank)
    _require_alike(xs, except_along=axis)
    return join(xs, axis)


@composite(tensorflow_name="Pack", only_moves_data=True)
def stack(xs: Sequence[Operand], axis: int = 0, *, name: Name = None) -> SDVariable:
    """Join tensors of one shape along a new axis."""
    axis = normalize_axis(axis, not_empty(xs)[0].rank + 1)
    _require_alike(xs)
    return join([regroup(x, (*x.sizes[:axis], 1, *x.sizes[axis:])) for x in xs], axis)
