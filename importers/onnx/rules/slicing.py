"""Slicing, padding and masking. Bounds stay tensors, so that one plan serves all lengths."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from samediff import ops
from samediff.graph.dtypes import INT64
from samediff.graph.operands import as_variable, cast_to
from samediff.graph.sizes import never_negative, product
from samediff.graph.types import normalize_axes
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import require_parallel, scalar, vector
from samediff.importers.rules import Known, fixed, here
from samediff.importers.settings import integers
from samediff.ops.reducing.counting import true_positions

PadMode: TypeAlias = Literal["constant", "reflect", "edge", "wrap"]


def _sliced(x: SDVariable, axes: Sequence[int], parts: Sequence[slice]) -> SDVariable:
    by_axis = dict(zip(normalize_axes(axes, x.rank), parts, strict=True))
    return x[tuple(by_axis.get(axis, slice(None)) for axis in range(x.rank))]


@ONNX.rule("Slice")
def slice_by_attributes(
    x: SDVariable, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None = None
) -> SDVariable:
    axes = range(len(starts)) if axes is None else axes
    require_parallel("starts, ends and axes", starts, ends, axes)
    return _sliced(x, axes, [*map(slice, starts, ends)])


@ONNX.rule("Slice", since=10)
def slice_(
    x: SDVariable,
    starts: SDVariable,
    ends: SDVariable,
    axes: Known | None = None,
    steps: Known | None = None,
) -> SDVariable:
    along = range(fixed(product(starts.sizes))) if axes is None else integers(axes)
    strides = [1] * len(along) if steps is None else integers(steps)
    require_parallel("axes and steps", along, strides)
    parts = []
    for axis, start, end, step in zip(
        along, vector(starts, len(along)), vector(ends, len(along)), strides, strict=True
    ):
        # Backwards from before the first element, ONNX still takes that one, and Python none.
        lowest = -ops.math.maximum(ops.base.size(x, axis), 1) if step < 0 else None
        parts.append(slice(start if lowest is None else ops.math.maximum(start, lowest), end, step))
    return _sliced(x, along, parts)


def _cropped(x: SDVariable, widths: SDVariable) -> SDVariable:
    cuts = ops.math.maximum(-widths, 0)
    ends = ops.math.maximum(ops.base.shape(x) - cuts[:, 1], 0)
    return x[tuple(map(slice, cuts[:, 0], vector(ends, x.rank)))]


def _padded(
    x: SDVariable, pads: SDVariable, axes: Sequence[int] | None, mode: PadMode, value: Any
) -> SDVariable:
    """`pads` has the widths before each of the axes, and then those after. Negative ones crop."""
    along = normalize_axes(axes, x.rank)
    count = 2 * len(along)
    places = np.full((x.rank, 2), count)
    places[list(along)] = np.arange(count).reshape(2, -1).T
    widths = ops.base.gather(ops.base.concat([vector(cast_to(pads, INT64), count), [0]]), places)
    value = value if mode == "constant" else None
    if widths.type.known is not None and all(map(never_negative, widths.type.known.flat)):
        return ops.nn.pad(x, widths, mode, value)
    added = ops.math.maximum(widths, 0)
    if mode == "constant":  # A cut may reach into what the other end adds.
        return _cropped(ops.nn.pad(x, added, mode, value), widths)
    return ops.nn.pad(_cropped(x, widths), added, mode)


@ONNX.rule("Pad")
def pad_by_attributes(
    x: SDVariable, *, pads: Sequence[int], mode: PadMode = "constant", value: float = 0.0
) -> SDVariable:
    return _padded(x, as_variable(here(), np.array(pads, INT64)), None, mode, value or None)


@ONNX.rule("Pad", since=11)
def pad(
    x: SDVariable,
    pads: SDVariable,
    value: SDVariable | None = None,
    axes: Known | None = None,
    *,
    mode: PadMode = "constant",
) -> SDVariable:
    along = None if axes is None else integers(axes)
    return _padded(x, pads, along, mode, None if value is None else scalar(value))


@ONNX.rule("Compress")
def compress(x: SDVariable, condition: SDVariable, *, axis: int | None = None) -> SDVariable:
    source = ops.base.flatten(x) if axis is None else x
    return ops.base.gather(source, true_positions(condition), axis or 0)


@ONNX.rule("Trilu")
def triangle(x: SDVariable, k: SDVariable | None = None, *, upper: int = 1) -> SDVariable:
    if k is None:
        return ops.linalg.triu(x) if upper else ops.linalg.tril(x)
    rows, columns = (ops.base.arange(ops.base.size(x, axis)) for axis in (-2, -1))
    diagonals = columns - rows[:, None]
    is_kept = diagonals >= scalar(k) if upper else diagonals <= scalar(k)
    return ops.base.where(is_kept, x, np.zeros((), x.dtype))
