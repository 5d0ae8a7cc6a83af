"""Gathering and scattering. An index out of range is an error."""

import functools
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from samediff import ops
from samediff.errors import ShapeError
from samediff.graph.dtypes import BOOL, FLOAT64, FLOATS, INT64
from samediff.graph.operands import cast_to
from samediff.graph.types import describe, may_be_equal, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.ops.arranging.gathering import flat_positions
from samediff.ops.arranging.indexing import counted_from_front
from samediff.ops.primitives.reduce import Reduction
from samediff.ops.reducing.reductions import widened_integers

Combination: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]

_ON_NUMBERS: dict[str, Reduction] = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}
_ON_BOOLS: dict[str, Reduction] = _ON_NUMBERS | {"add": "max", "mul": "min"}


def _element_positions(x: SDVariable, indices: SDVariable, axis: int) -> SDVariable:
    """In the flattened `x`. Along the other axes the indices may cover just a first part of it."""
    facts, axis = x.graph.facts, normalize_axis(axis, x.rank)
    pairs = enumerate(zip(indices.sizes, x.sizes, strict=False))
    if indices.rank != x.rank or any(i != axis and facts.at_most(*p) is False for i, p in pairs):
        raise ShapeError(
            f"expected indices within the shape {describe(facts, x.sizes)} except along axis "
            f"{axis}, got shape {describe(facts, indices.sizes)}"
        )
    return flat_positions(x, counted_from_front(indices, x.sizes[axis]), axis, indices.sizes)


@ONNX.rule("GatherElements")
def gather_elements(x: SDVariable, indices: SDVariable, *, axis: int = 0) -> SDVariable:
    axis = normalize_axis(axis, x.rank)
    pairs = enumerate(zip(x.sizes, indices.sizes, strict=False))
    if all(i == axis or whole == covered for i, (whole, covered) in pairs):
        return ops.base.take_along_axis(x, indices, axis)
    return ops.base.gather(ops.base.flatten(x), _element_positions(x, indices, axis))


def _with_coordinates(indices: SDVariable, batch_axes: int) -> SDVariable:
    """Each vector along the last axis, preceded by its own place along the batch axes."""
    if not batch_axes:
        return indices
    column = ops.base.concat([ops.base.shape(indices)[:-1], [1]])
    coordinates = []
    for axis in range(batch_axes):
        places = ops.base.arange(ops.base.size(indices, axis))
        along = ops.base.expand_dims(places, range(1, indices.rank - axis))
        coordinates.append(ops.base.broadcast_to(along, column))
    return ops.base.concat([*coordinates, cast_to(indices, INT64)], -1)


@ONNX.rule("GatherND")
def gather_nd(x: SDVariable, indices: SDVariable, *, batch_dims: int = 0) -> SDVariable:
    """`gather_nd` for each item of the batch, whose axes `x` and `indices` share."""
    facts = x.graph.facts
    if batch_dims and not (
        0 < batch_dims < indices.rank
        and may_be_equal(facts, x.sizes[:batch_dims], indices.sizes[:batch_dims])
    ):
        raise ShapeError(
            f"expected {batch_dims} leading axes in common, "
            f"got {describe(facts, x.sizes)} and {describe(facts, indices.sizes)}"
        )
    return ops.base.gather_nd(x, _with_coordinates(indices, batch_dims))


def _combined(
    scatter: Callable[..., SDVariable],
    x: SDVariable,
    indices: SDVariable,
    updates: SDVariable,
    how: Combination,
) -> SDVariable:
    if how != "mean":
        reductions = _ON_BOOLS if x.dtype == BOOL else _ON_NUMBERS
        return scatter(x, indices, updates, reduction=reductions.get(how))
    add = functools.partial(scatter, reduction="sum")
    wide = cast_to(x, FLOAT64) if x.dtype in FLOATS else widened_integers(x)
    totals = add(wide, indices, cast_to(updates, wide.dtype))
    counts = add(ops.base.ones_like(wide), indices, np.ones((), wide.dtype))
    return cast_to(totals / counts if x.dtype in FLOATS else totals // counts, x.dtype)


@ONNX.rule("ScatterElements", "Scatter")
def scatter_elements(
    x: SDVariable,
    indices: SDVariable,
    updates: SDVariable,
    *,
    axis: int = 0,
    reduction: Combination = "none",
) -> SDVariable:
    positions = _element_positions(x, indices, axis)
    flat = _combined(ops.base.scatter, ops.base.flatten(x), positions, updates, reduction)
    return ops.base.reshape(flat, ops.base.shape(x))


@ONNX.rule("ScatterND")
def scatter_nd(
    x: SDVariable, indices: SDVariable, updates: SDVariable, *, reduction: Combination = "none"
) -> SDVariable:
    return _combined(ops.base.scatter_nd, x, indices, updates, reduction)


@ONNX.rule("ReverseSequence")
def reverse_sequence(
    x: SDVariable,
    lengths: SDVariable,
    *,
    batch_axis: Literal[0, 1] = 1,
    time_axis: Literal[0, 1] = 0,
) -> SDVariable:
    return ops.base.reverse_sequence(x, lengths, time_axis, batch_axis)
