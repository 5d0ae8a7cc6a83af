"""The dtypes that a graph can hold, and how mixed ones combine."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import DTypeLike, NDArray

from samediff.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
LIST: DType = np.dtype(object)  # At run time, a list of tensors is one object in a 0-d array.


def is_bfloat16(dtype: DType) -> bool:
    """By name, so that only those who use it pay for importing ml_dtypes."""
    return dtype.type.__name__ == "bfloat16"


@attrs.frozen(repr=False)
class DTypeSet:
    """Dtypes that an op accepts, with the words for them in messages.

    A set that holds float16 also holds bfloat16.
    """

    description: str
    members: frozenset[DType]

    def __contains__(self, dtype: DType) -> bool:
        return (FLOAT16 if is_bfloat16(dtype) else dtype) in self.members

    def __repr__(self) -> str:
        return f"<{self.description} dtypes>"

    def require(self, dtype: DType, what: str = "operands") -> None:
        if dtype not in self:
            raise DTypeError(f"expected {self.description} {what}, got {dtype}; see sd.cast")


BOOLS = DTypeSet("bool", frozenset([BOOL]))
HALVES = DTypeSet("16-bit floating-point", frozenset([FLOAT16]))
FLOATS = DTypeSet("floating-point", HALVES.members | {FLOAT32, FLOAT64})
INTEGERS = DTypeSet("integer", frozenset(np.dtype(f"{k}{n}") for k in "iu" for n in (1, 2, 4, 8)))
NUMBERS = DTypeSet("integer or floating-point", INTEGERS.members | FLOATS.members)
ALL = DTypeSet("bool, integer or floating-point", NUMBERS.members | BOOLS.members)

_CANONICAL = {dtype: dtype for dtype in ALL.members}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, str) and dtype == "bfloat16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    try:
        parsed = np.dtype(dtype)
        return parsed if is_bfloat16(parsed) else _CANONICAL[parsed.newbyteorder("=")]
    except (TypeError, KeyError):
        raise DTypeError(f"expected a {ALL.description} dtype, got {dtype!r}") from None


def promote(dtypes: Iterable[DType]) -> DType:
    """The dtype in which operands meet: the one float among them, else NumPy's choice."""
    distinct = set(dtypes)
    if len(distinct) == 1:
        return distinct.pop()
    floats = {dtype for dtype in distinct if dtype in FLOATS}
    result = next(iter(floats)) if floats else as_dtype(np.result_type(*distinct))
    if len(floats) > 1 or (not floats and result in FLOATS):
        names = " and ".join(sorted(map(str, floats or distinct)))
        raise DTypeError(f"expected operands of one dtype, got {names}; convert one with sd.cast")
    return result


def widened(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done."""
    return FLOAT32 if dtype in HALVES else dtype
