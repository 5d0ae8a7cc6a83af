"""Reading and changing shapes. Sizes stay tensors, so that one plan serves all of them."""

from collections.abc import Sequence

import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import vector
from samediff.importers.rules import Known, Use
from samediff.importers.settings import axes_of_one, integers


@ONNX.rule("Shape")
def shape(x: SDVariable, *, start: int = 0, end: int | None = None) -> SDVariable:
    whole = ops.base.shape(x)
    return whole if start == 0 and end is None else whole[start:end]


@ONNX.rule("Reshape")
def reshape(x: SDVariable, shape: SDVariable, *, allowzero: int = 0) -> SDVariable:
    return ops.base.reshape(x, shape, copy_zeros=not allowzero)


@ONNX.rule("Flatten")
def flatten(x: SDVariable, *, axis: int = 1) -> SDVariable:
    cut = axis if axis == x.rank else normalize_axis(axis, x.rank)
    if cut == 1 < x.rank:
        return ops.base.flatten(x, 1)
    sides = range(cut), range(cut, x.rank)
    return ops.base.reshape(x, [ops.base.size(x, side) for side in sides])


@ONNX.rule("Expand")
def expand(x: SDVariable, shape: SDVariable) -> SDVariable:
    return ops.base.broadcast_to(x, shape, mutual=True)


@ONNX.rule("Transpose")
def transpose(x: SDVariable, *, perm: Sequence[int] | None = None) -> SDVariable:
    return ops.base.transpose(x, perm)


@ONNX.rule("Squeeze")
def squeeze_by_attribute(x: SDVariable, *, axes: Sequence[int] = ()) -> SDVariable:
    return ops.base.squeeze(x, axes or axes_of_one(x))


@ONNX.rule("Squeeze", since=13)
def squeeze(x: SDVariable, axes: Known | None = None) -> SDVariable:
    return ops.base.squeeze(x, axes_of_one(x) if axes is None else integers(axes))


@ONNX.rule("Unsqueeze")
def unsqueeze_by_attribute(x: SDVariable, *, axes: Sequence[int]) -> SDVariable:
    return ops.base.expand_dims(x, axes)


@ONNX.rule("Unsqueeze", since=13)
def unsqueeze(x: SDVariable, axes: Known) -> SDVariable:
    return ops.base.expand_dims(x, integers(axes))


@ONNX.rule("Split")
def split_by_attribute(
    x: SDVariable, *, axis: int = 0, split: Sequence[int] = (), node: Use
) -> list[SDVariable]:
    _require_outputs(len(split) or None, node)
    return ops.base.split(x, split or len(node.outputs), axis)


@ONNX.rule("Split", since=13)
def split(
    x: SDVariable,
    lengths: SDVariable | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    node: Use,
) -> list[SDVariable]:
    _require_outputs(num_outputs, node)
    count = len(node.outputs)
    if lengths is not None:
        return ops.base.split(x, vector(lengths, count), axis)
    if num_outputs is None:
        return ops.base.split(x, count, axis)
    length = ops.base.size(x, axis)
    cuts = ops.math.minimum((length + (count - 1)) // count * np.arange(count + 1), length)
    return ops.base.split(x, cuts[1:] - cuts[:-1], axis)


def _require_outputs(parts: int | None, node: Use) -> None:
    if parts not in (None, len(node.outputs)):
        raise ModelFormatError(
            f"expected an output for each of {parts} parts, got {len(node.outputs)}"
        )
