"""The primitives behind sliding windows, which move over the last axes of a tensor."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from samediff.graph.dtypes import Array
from samediff.graph.op import Gradients, primitive
from samediff.graph.signature import Operand
from samediff.graph.sizes import Shape, Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.views import slices


def span(size: Size, dilation: int) -> Size:
    """How far a window reaches."""
    return (size - 1) * dilation + 1


def patches_shape(
    shape: Shape, kernel: Sequence[Size], strides: Sequence[int], dilations: Sequence[int]
) -> Shape:
    axes = zip(shape[-len(kernel) :], kernel, strides, dilations, strict=True)
    places = ((n - span(size, dilation)) // stride + 1 for n, size, stride, dilation in axes)
    return (*shape[: -len(kernel)], *places, *kernel)


def patches_strides(own: Shape, strides: Sequence[int], dilations: Sequence[int]) -> Shape:
    """The strides in memory of the patches of a tensor whose strides are `own`."""
    kept, moved = own[: -len(strides)], own[-len(strides) :]
    return (*kept, *(a * b for a, b in zip(moved * 2, (*strides, *dilations), strict=True)))


@primitive(is_view=True)
def patches(
    x: Operand, kernel: Sequence[Size], strides: Sequence[int], dilations: Sequence[int]
) -> TensorType:
    """All windows: the leading axes, then the window's place, then the place in the window."""
    return TensorType(x.dtype, patches_shape(x.sizes, kernel, strides, dilations))


@patches.computes
def _patches(
    xp: Any, x: Array, *, kernel: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> Any:
    shape = patches_shape(x.shape, kernel, strides, dilations)
    return xp.lib.stride_tricks.as_strided(x, shape, patches_strides(x.strides, strides, dilations))


@patches.do_diff
def _patches_diff(
    x: SDVariable, strides: Sequence[int], dilations: Sequence[int], grad: SDVariable
) -> Gradients:
    return (unpatch(grad, strides, dilations, x.sizes),)


@primitive()
def unpatch(
    x: Operand, strides: Sequence[int], dilations: Sequence[int], shape: Sequence[Size]
) -> TensorType:
    """Zeros of the shape, to which each of the patches is added in its place."""
    x.graph.facts.pinned(x.sizes[-len(strides) :])  # It decides how many passes the sum takes.
    return TensorType(x.dtype, tuple(shape))


def disjoint_parts(
    shape: Sequence[Any], strides: Sequence[int], dilations: Sequence[int]
) -> Iterator[tuple[Shape, Shape]]:
    """The starts and shapes of parts of the patches, in none of which two elements coincide."""
    whole, kernel = shape[: -len(strides)], shape[-len(strides) :]
    widths = [-(-stride // dilation) for stride, dilation in zip(strides, dilations, strict=True)]
    cuts = (
        [(start, min(width, size - start)) for start in range(0, size, width)]
        for size, width in zip(kernel, widths, strict=True)
    )
    for cut in itertools.product(*cuts):
        starts, lengths = zip(*cut, strict=True)
        yield (*[0] * len(whole), *starts), (*whole, *lengths)


@unpatch.computes
def _unpatch(
    xp: Any, x: Array, *, strides: Sequence[int], dilations: Sequence[int], shape: Shape
) -> Any:
    result = xp.zeros(shape, x.dtype)
    kernel = x.shape[-len(strides) :]
    places = _patches(xp, result, kernel=kernel, strides=strides, dilations=dilations)
    for starts, lengths in disjoint_parts(x.shape, strides, dilations):
        part = slices(starts, [1] * x.ndim, lengths)
        places[part] += x[part]
    return result


@unpatch.do_diff
def _unpatch_diff(
    x: SDVariable, strides: Sequence[int], dilations: Sequence[int], grad: SDVariable
) -> Gradients:
    return (patches(grad, x.sizes[-len(strides) :], strides, dilations),)
