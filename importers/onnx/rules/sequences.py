"""Sequences, which are lists, and optional values, which are lists of one item at most."""

from __future__ import annotations

from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import DTypeError, FeedError, ModelFormatError
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.importers.foreign import InputType
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.operands import scalar
from samediff.importers.rules import here
from samediff.ops import lists
from samediff.ops.checks import checked
from samediff.ops.primitives import items
from samediff.ops.primitives.item_runs import make_items


@ONNX.rule("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> SDVariable:
    return lists.empty(here(), dtype_of(dtype), None, None)


@ONNX.rule("SequenceConstruct")
def sequence_construct(first: SDVariable, *others: SDVariable) -> SDVariable:
    if other := next((x.type for x in others if not x.type.holds_same_as(first.type)), None):
        raise DTypeError(f"expected items of one dtype, got {first.type} and {other}")
    return make_items([first, *others])


@ONNX.rule("SequenceLength")
def sequence_length(sequence: SDVariable) -> SDVariable:
    return lists.list_length(sequence)


@ONNX.rule("SequenceAt")
def sequence_at(sequence: SDVariable, position: SDVariable) -> SDVariable:
    return lists.list_get(sequence, scalar(position))


@ONNX.rule("SequenceInsert")
def sequence_insert(
    sequence: SDVariable, x: SDVariable, position: SDVariable | None = None
) -> SDVariable:
    if position is None:
        return lists.list_append(sequence, x)
    return lists.list_insert(sequence, scalar(position), x)


@ONNX.rule("SequenceErase")
def sequence_erase(sequence: SDVariable, position: SDVariable | None = None) -> SDVariable:
    if position is None:
        return lists.list_pop(sequence)[0]
    return lists.list_remove(sequence, scalar(position))


@ONNX.rule("ConcatFromSequence")
def concat_from_sequence(
    sequence: SDVariable, *, axis: int, new_axis: Literal[0, 1] = 0
) -> SDVariable:
    return lists.list_concat(sequence, axis, bool(new_axis))


@ONNX.rule("SplitToSequence")
def split_to_sequence(
    x: SDVariable, split: SDVariable | None = None, *, axis: int = 0, keepdims: int = 1
) -> SDVariable:
    # The standard ignores `keepdims` beside a split, but PyTorch's unbind relies on it.
    is_one = split is not None and split.shape == () and split.type.known == 1
    if split is None or (is_one and not keepdims):
        rows = lists.moveaxis(x, axis, 0)
        if keepdims:
            rows = lists.moveaxis(ops.base.expand_dims(rows, 1), 1, axis + (axis >= 0))
        return lists.list_unstack(rows)
    return lists.list_split(x, lists.part_lengths(ops.base.size(x, axis), split), axis)


def as_optional(x: SDVariable) -> SDVariable:
    if x.type.is_optional:
        return x
    return items.write_item(items.no_items.on(here())(TensorType.optional(x.type)), 0, x)


@ONNX.rule("Optional")
def optional(x: SDVariable | None = None, *, type: InputType | None = None) -> SDVariable:
    if x is not None:
        return as_optional(x)
    if type is None:
        raise ModelFormatError("expected an input, or else the attribute 'type'")
    item = TensorType(type.dtype, None)
    item = TensorType.list_of(item) if type.is_list else item
    return items.no_items.on(here())(TensorType.optional(item, is_empty=True))


@ONNX.rule("OptionalHasElement")
def optional_has_element(x: SDVariable | None = None) -> SDVariable:
    if x is None or not x.type.is_optional:
        return here().literal(np.array(x is not None))
    return lists.list_length(x) > 0


@ONNX.rule("OptionalGetElement")
def optional_get_element(x: SDVariable) -> SDVariable:
    if not x.type.is_optional:
        return x
    length = lists.list_length(x)
    problem = "expected the optional value to be given, got None"
    return items.read_item(x, checked(length - 1, length > 0, FeedError.__name__, problem))
