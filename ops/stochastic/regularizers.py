"""Ops that disturb their input at random."""

from collections.abc import Sequence

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import Gradients, composite
from samediff.graph.registry import Family
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Size
from samediff.graph.types import describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.arranging.shaping import sizes_in
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.patches import patches
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import regroup, unwindow, with_size
from samediff.ops.stochastic.discrete_distributions import integers
from samediff.ops.stochastic.distributions import probability
from samediff.ops.stochastic.generator import up_to_one


@composite(family=Family.RANDOM, op_num=1, onnx_name="Dropout", dtypes=FLOATS, is_random=True)
def dropout(
    x: Operand, rate: Independent, *, shared_axes: int | Sequence[int] = (), name: Name = None
) -> SDVariable:
    """In training mode, 0 with probability `rate` and else ``x / (1 - rate)``. Otherwise `x`.

    Elements that differ only along `shared_axes` are dropped together: on images in NCHW,
    ``shared_axes=(2, 3)`` drops whole channels.

    >>> y = SameDiff().nn.dropout([3.0] * 100, 0.25)
    >>> sorted(set(y.eval(training=True).tolist())), set(y.eval().tolist())
    ([0.0, 4.0], {3.0})
    """
    graph, shared = x.graph.current, normalize_axes(shared_axes, x.rank)
    shape = [1 if axis in shared else size for axis, size in enumerate(x.sizes)]
    broadcast_axes(rate, shape)
    rate = probability(rate, "a rate")
    if not graph.training or (rate.stored is not None and not rate.stored.any()):
        return x
    rate = cast(rate, x.dtype)
    return where(up_to_one(graph, shape, x.dtype) > rate, x * (1 / (1 - rate)), 0)


@composite(only_moves_data=True, is_random=True)
def random_crop(x: Operand, shape: Indices, *, name: Name = None) -> SDVariable:
    """A block of `x` at a uniformly random place, with `shape` as the sizes of its last axes.

    All images of a batch are cropped at the same place; under `vmap` each has its own.
    """
    graph, sizes = x.graph.current, sizes_in(shape)
    pairs = zip(reversed(sizes), reversed(x.sizes), strict=False)
    if len(sizes) > x.rank or any(graph.facts.at_most(*pair) is False for pair in pairs):
        raise ShapeError(
            f"expected a shape that fits the last axes of {describe(graph.facts, x.sizes)}, "
            f"got {describe(graph.facts, sizes)}"
        )
    for axis, size in enumerate(sizes, x.rank - len(sizes)):
        # Declared even where it can only be 0, so that no axis's draw depends on the others' sizes.
        start = integers.on(graph)(0, x.sizes[axis] - size + 1)
        if not graph.facts.at_most(x.sizes[axis], size):
            x = cropped(x, start, axis, size)
    return x


@composite(only_moves_data=True)
def cropped(x: Operand, start: Indices, axis: int, size: Size) -> SDVariable:
    """`size` elements along the axis, from a start that the caller has brought into range."""
    shape, ones = with_size(x.sizes, axis, size), [1] * (x.rank - axis)
    return regroup(take(patches(x, shape[axis:], ones, ones), regroup(start, [1]), axis), shape)


@cropped.do_diff
def _cropped_diff(
    x: SDVariable, start: SDVariable, axis: int, size: Size, grad: SDVariable
) -> Gradients:
    length = x.sizes[axis]
    room = length - size
    starts, shape = with_size((0,) * x.rank, axis, room), with_size(x.sizes, axis, length + room)
    return cropped(unwindow(grad, starts, [1] * x.rank, shape), -start + room, axis, length), None
