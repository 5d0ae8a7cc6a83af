"""The largest and the distinct elements."""

from collections.abc import Mapping, Sequence
from typing import Any

from samediff import ops
from samediff.graph.dtypes import INT64, DType
from samediff.graph.variable import SDVariable
from samediff.importers.distinct import distinct_slices
from samediff.importers.formats import ONNX


@ONNX.rule("TopK")
def top_k_by_attribute(x: SDVariable, *, k: int, axis: int = -1) -> Sequence[SDVariable]:
    return ops.nn.top_k(x, k, axis)


@ONNX.rule("TopK", since=10)
def top_k(
    x: SDVariable, k: SDVariable, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Sequence[SDVariable]:
    """Without `sorted` any order will do, and so does the sorted one."""
    return ops.nn.top_k(x, k, axis, largest=bool(largest))


def _unique_dtypes(inputs: Sequence[SDVariable], _: Mapping[str, Any]) -> list[DType]:
    return [inputs[0].dtype, INT64, INT64, INT64]


@ONNX.rule("Unique", dtypes=_unique_dtypes)
def unique(x: SDVariable, *, axis: int | None = None, sorted: int = 1) -> list[SDVariable]:
    source = ops.base.flatten(x) if axis is None else x
    return distinct_slices(source, axis or 0, ascending=bool(sorted))
