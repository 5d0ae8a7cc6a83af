"""Shapes, slices, indices and constants."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import BOOL, INT32, INT64, DType
from samediff.graph.sizes import Expr, Shape, Size
from samediff.graph.types import broadcast_shapes, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph, Tensor
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.values import Value
from samediff.ops.elementwise.casting import convert
from samediff.ops.primitives.patches import patches_shape
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take, untake
from samediff.ops.primitives.views import expand, permute, regroup, with_size


@form("iota")
def _iota(onnx: OnnxGraph, length: Size, dtype: DType) -> Value:
    return onnx.cast(onnx.node("Range", 0, onnx.scalar(length), 1), dtype)


@form("structural_zero")
def _structural_zero(onnx: OnnxGraph, dtype: DType) -> Value:
    return onnx.constant(0, dtype)


@form("regroup")
def _regroup(onnx: OnnxGraph, x: SDVariable, shape: Shape) -> Value:
    """A constant shape where one serves, as runtimes optimise those."""
    is_open = [isinstance(size, Expr) for size in shape]
    if 0 not in shape and sum(is_open) <= 1:
        return onnx.node("Reshape", x, [-1 if isinstance(n, Expr) else n for n in shape])
    old = x.type.shape or ()
    copied = [0 if is_open[i] and old[i : i + 1] == (n,) else n for i, n in enumerate(shape)]
    if 0 not in shape and all(isinstance(size, int) for size in copied):
        return onnx.node("Reshape", x, copied)
    return onnx.node("Reshape", x, shape, allowzero=1)


@form("reshape")
def _reshape(
    onnx: OnnxGraph, x: SDVariable, shape: SDVariable, copy_zeros: bool = False
) -> Tensor | None:
    """The expansion would ask which of the sizes is -1, or 0."""
    known = shape.type.known
    if x.type.shape is not None and known is not None:
        wanted = [onnx.facts.resolve(size) for size in known.flat]
        if all(isinstance(size, int) or sizes.never_negative(size) for size in wanted):
            pairs = zip(x.sizes if copy_zeros else (), wanted, strict=False)
            if all(isinstance(new, int) or new == old for old, new in pairs):
                return None
            return onnx.node("Reshape", x, wanted)
    found = [n if isinstance(n, int) and n > 0 else sizes.open_size() for n in onnx.elements(shape)]
    vector = onnx.cast(shape if shape.rank else regroup(shape, [1]), INT64)
    return onnx.shaped(onnx.node("Reshape", x, vector, allowzero=int(not copy_zeros)), found)


@form("permute")
def _permute(onnx: OnnxGraph, x: SDVariable, axes: Sequence[int]) -> Value:
    return onnx.node("Transpose", x, perm=axes)


@form("expand")
def _expand(onnx: OnnxGraph, x: SDVariable, shape: Shape) -> Value:
    return onnx.node("Expand", x, shape)


@form("broadcast_like")
def _broadcast_like(x: SDVariable, like: SDVariable) -> SDVariable:
    return expand(x, like.sizes)


@form("broadcast_to")
def _broadcast_to(
    onnx: OnnxGraph, x: SDVariable, shape: SDVariable, mutual: bool = False
) -> SDVariable:
    wanted = [sizes.positive_part(onnx.facts.resolve(size)) for size in onnx.elements(shape)]
    return expand(x, broadcast_shapes(onnx.facts, x.sizes, tuple(wanted)) if mutual else wanted)


@form("sum_like")
def _sum_like(onnx: OnnxGraph, x: SDVariable, like: SDVariable) -> SDVariable:
    """Which of the open sizes were broadcast is found as the graph runs."""
    wanted = (*[1] * (x.rank - like.rank), *like.sizes)
    x = reduce(x, "sum", [axis for axis, size in enumerate(wanted) if size == 1])
    axes = [i for i, size in enumerate(wanted) if isinstance(size, Expr) and size != x.sizes[i]]
    if axes:
        is_one = onnx.compare("Equal", onnx.vector([wanted[axis] for axis in axes]), 1)
        summed = onnx.node("Compress", onnx.vector(axes), is_one, axis=0)
        total = onnx.node("ReduceSum", x, summed, noop_with_empty_axes=1)
        return onnx.shaped(onnx.node("Reshape", total, like.sizes, allowzero=1), like.sizes)
    return regroup(x, like.sizes)


@form("join")
def _join(onnx: OnnxGraph, xs: Sequence[SDVariable], axis: int) -> Value:
    return onnx.node("Concat", *xs, axis=axis)


@form("window")
def _window(
    onnx: OnnxGraph, x: SDVariable, starts: Shape, steps: Sequence[int], shape: Shape
) -> Value:
    cuts = []
    for axis, (start, step, length) in enumerate(zip(starts, steps, shape, strict=True)):
        if step > 0 and (start, step, length) != (0, 1, x.sizes[axis]):
            cuts.append((start, start + step * length, axis, step))
        elif step < 0:
            # Counted from the end, a stop just before the first element does not wrap around.
            cuts.append((start - x.sizes[axis], start + step * length - x.sizes[axis], axis, step))
    if not cuts:
        return onnx.value_of(x)
    result = onnx.node("Slice", x, *zip(*cuts, strict=True))
    if all(
        step > 0 or (isinstance(n, int) and n > 0) for step, n in zip(steps, shape, strict=True)
    ):
        return result
    # A backward slice that starts before the first element still holds that.
    return onnx.node("Slice", result, [0] * x.rank, shape)


@form("unwindow")
def _unwindow(
    onnx: OnnxGraph, x: SDVariable, starts: Shape, steps: Sequence[int], shape: Shape
) -> Tensor:
    if not x.rank:
        return x
    if all(step == 1 for step in steps):
        ends = [n - start - m for n, start, m in zip(shape, starts, x.sizes, strict=True)]
        return onnx.node("Pad", x, [*starts, *ends])
    for axis, (start, step, length) in enumerate(zip(starts, steps, shape, strict=True)):
        if (start, step, length) != (0, 1, x.sizes[axis]):
            x = untake(x, iota.on(onnx)(x.sizes[axis]) * step + start, axis, length)
    return x


@form("gather")
def _gather(onnx: OnnxGraph, x: SDVariable, indices: SDVariable, axis: int) -> Value | None:
    is_from_sizes = x.type.known is not None and indices.stored is not None
    return None if is_from_sizes else _take(onnx, x, indices, axis)


@form("take")
def _take(onnx: OnnxGraph, x: SDVariable, indices: SDVariable, axis: int) -> Value:
    positions = indices if indices.dtype == INT32 else convert(indices, INT64)
    return onnx.node("Gather", x, positions, axis=normalize_axis(axis, x.rank))


@form("take_along_axis")
def _take_along_axis(
    onnx: OnnxGraph, x: SDVariable, indices: SDVariable, axis: int
) -> Value | None:
    axis = normalize_axis(axis, x.rank)
    if with_size(x.sizes, axis) != with_size(indices.sizes, axis):
        return None
    return onnx.node("GatherElements", x, convert(indices, INT64), axis=axis)


@form("gather_nd")
def _gather_nd(onnx: OnnxGraph, x: SDVariable, indices: SDVariable) -> Value | None:
    if not onnx.fixed(indices.sizes[-1]):
        return None
    return onnx.node("GatherND", x, convert(indices, INT64))


@form("pad")
def _pad(
    onnx: OnnxGraph, x: SDVariable, widths: SDVariable, mode: str, value: SDVariable | None
) -> Value | None:
    if widths.stored is None or mode == "symmetric" or not x.rank:
        return None
    pairs = np.broadcast_to(widths.stored, (x.rank, 2))
    # ONNX Runtime reflects once at most.
    if mode == "reflect" and not all(
        not width or (isinstance(length, int) and width < length)
        for width, length in zip(pairs.max(1), x.sizes, strict=True)
    ):
        return None
    return onnx.node("Pad", x, pairs.T.ravel().tolist(), value, mode=mode)


@form("nonzero")
def _nonzero(onnx: OnnxGraph, x: SDVariable) -> Value:
    found = onnx.node("NonZero", convert(regroup(x, x.sizes or (1,)), BOOL), dtype=INT64)
    return found if x.rank else onnx.node("Slice", found, [0], [0], [0])


def _places(onnx: OnnxGraph, count: Size, size: Size, stride: int, dilation: int) -> SDVariable:
    """Along one axis, the positions of the elements of each window in turn."""
    starts = regroup(iota.on(onnx)(count) * stride, (count, 1))
    return regroup(starts + iota.on(onnx)(size) * dilation, [count * size])


@form("patches")
def _patches(
    onnx: OnnxGraph, x: SDVariable, kernel: Shape, strides: Sequence[int], dilations: Sequence[int]
) -> SDVariable:
    first, rank = x.rank - len(kernel), x.rank
    counts = patches_shape(x.sizes, kernel, strides, dilations)[first:rank]
    for axis, window in enumerate(zip(counts, kernel, strides, dilations, strict=True), first):
        x = take(x, _places(onnx, *window), axis)
    apart = itertools.chain(*zip(counts, kernel, strict=True))
    pairs = regroup(x, (*x.sizes[:first], *apart))
    axes = range(pairs.rank)
    return permute(pairs, [*axes[:first], *axes[first::2], *axes[first + 1 :: 2]])


@form("unpatch")
def _unpatch(
    onnx: OnnxGraph, x: SDVariable, strides: Sequence[int], dilations: Sequence[int], shape: Shape
) -> SDVariable:
    first, rank = len(shape) - len(strides), len(shape)
    counts, kernel = x.sizes[first:rank], x.sizes[rank:]
    paired = [*range(first), *(a for i in range(first, rank) for a in (i, i + len(strides)))]
    merged = [count * size for count, size in zip(counts, kernel, strict=True)]
    x = regroup(permute(x, paired), (*shape[:first], *merged))
    for axis, window in enumerate(zip(counts, kernel, strides, dilations, strict=True), first):
        x = untake(x, _places(onnx, *window), axis, shape[axis])
    return x
