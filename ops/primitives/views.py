"""Primitives that rearrange elements without touching them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.graph.dtypes import Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, Size, total, typical
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable


@primitive(is_view=True, works_on_sizes=True)
def regroup(x: Operand, shape: Sequence[Size]) -> TensorType:
    """The same elements, in the same order, in another shape."""
    return TensorType(x.dtype, tuple(shape))


@regroup.computes
def _regroup(xp: Any, x: Array, *, shape: tuple[int, ...]) -> Array:
    return x.reshape(shape)


@regroup.do_diff
def _regroup_diff(x: SDVariable, grad: SDVariable) -> Gradients:
    return (regroup(grad, x.sizes),)


@primitive(is_view=True, works_on_sizes=True)
def permute(x: Operand, axes: Sequence[int]) -> TensorType:
    """Axis i of the result is axis ``axes[i]`` of the input."""
    return TensorType(x.dtype, tuple(x.sizes[axis] for axis in axes))


@permute.computes
def _permute(xp: Any, x: Array, *, axes: tuple[int, ...]) -> Array:
    return x.transpose(axes)


@permute.do_diff
def _permute_diff(axes: tuple[int, ...], grad: SDVariable) -> Gradients:
    return (permute(grad, [axes.index(axis) for axis in range(len(axes))]),)


def move_axis(x: SDVariable, source: int, destination: int) -> SDVariable:
    axes = [axis for axis in range(x.rank) if axis != source]
    return permute(x, [*axes[:destination], source, *axes[destination:]])


def merge_axes(x: SDVariable, axis: int) -> SDVariable:
    """The axis and the next as one."""
    return regroup(x, (*x.sizes[:axis], x.sizes[axis] * x.sizes[axis + 1], *x.sizes[axis + 2 :]))


def swap_last_axes(x: SDVariable) -> SDVariable:
    return move_axis(x, x.rank - 1, x.rank - 2)


@primitive(is_view=True)
def expand(x: Operand, shape: Sequence[Size]) -> TensorType:
    """Broadcast to the shape."""
    type = TensorType(x.dtype, tuple(shape))
    if x.type.known is None or not type.could_be_known:
        return type
    return type.knowing(np.broadcast_to(x.type.known, [*map(typical, shape)]))


@expand.computes
def _expand(xp: Any, x: Array, *, shape: tuple[int, ...]) -> Any:
    return xp.broadcast_to(x, shape)


@expand.do_diff
def _expand_diff(grad: SDVariable) -> Gradients:
    return (grad,)


def slices(starts: Sequence[Any], steps: Sequence[int], lengths: Sequence[Any]) -> tuple[Any, ...]:
    def one(start: int, step: int, length: int) -> slice:
        stop = start + step * length
        return slice(start, stop if stop >= 0 else None, step) if length else slice(0)

    return (*map(one, starts, steps, lengths), ...)


@primitive(is_view=True, works_on_sizes=True)
def window(
    x: Operand, starts: Sequence[Size], steps: Sequence[int], shape: Sequence[Size]
) -> TensorType:
    """Along each axis, as many elements as `shape` says, from a start and by a step."""
    return TensorType(x.dtype, tuple(shape))


@window.computes
def _window(
    xp: Any, x: Array, *, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]
) -> Any:
    return x[slices(starts, steps, shape)]


@window.do_diff
def _window_diff(x: SDVariable, starts: Shape, steps: Sequence[int], grad: SDVariable) -> Gradients:
    return (unwindow(grad, starts, steps, x.sizes),)


def narrow(x: SDVariable, axis: int, start: Size, length: Size) -> SDVariable:
    """A window along one axis."""
    starts = [start if i == axis else 0 for i in range(x.rank)]
    return window(x, starts, [1] * x.rank, with_size(x.sizes, axis, length))


def with_size(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """The shape with any number of sizes in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


@primitive(only_moves_data=True)
def unwindow(
    x: Operand, starts: Sequence[Size], steps: Sequence[int], shape: Sequence[Size]
) -> TensorType:
    """Zeros of the shape, with the input in a window of them."""
    return TensorType(x.dtype, tuple(shape))


@unwindow.computes
def _unwindow(
    xp: Any, x: Array, *, starts: Sequence[int], steps: Sequence[int], shape: Sequence[int]
) -> Any:
    result = xp.zeros(shape, x.dtype)
    result[slices(starts, steps, x.shape)] = x
    return result


@unwindow.do_diff
def _unwindow_diff(
    x: SDVariable, starts: Shape, steps: Sequence[int], grad: SDVariable
) -> Gradients:
    return (window(grad, starts, steps, x.sizes),)


@primitive(only_moves_data=True, works_on_sizes=True)
def join(xs: Sequence[Operand], axis: int) -> TensorType:
    """Concatenate along an axis."""
    return TensorType(xs[0].dtype, with_size(xs[0].sizes, axis, total(x.sizes[axis] for x in xs)))


@join.computes
def _join(xp: Any, *xs: Array, axis: int) -> Any:
    return xp.concatenate(xs, axis)


@join.do_diff
def _join_diff(xs: list[SDVariable], axis: int, grad: SDVariable) -> Gradients:
    lengths = [x.sizes[axis] for x in xs]
    starts = grad.graph.facts.starts(lengths)
    return ([narrow(grad, axis, *part) for part in zip(starts, lengths, strict=True)],)
