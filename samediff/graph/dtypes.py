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
INT8: DType = np.dtype("int8")
UINT8: DType = np.dtype("uint8")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
LIST: DType = np.dtype(object)  # At run time, a list of tensors is one object in a 0-d array.

_NARROW_INTEGERS = frozenset(["int2", "int4", "uint2", "uint4"])
_NARROW_FLOATS = frozenset(
    ["float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn", "float8_e3m4", "float8_e8m0fnu"]
    + ["float8_e4m3" + suffix for suffix in ("", "fn", "fnuz", "b11fnuz")]
    + ["float8_e5m2" + suffix for suffix in ("", "fnuz")]
)
_NARROW = _NARROW_INTEGERS | _NARROW_FLOATS
_FROM_ML_DTYPES = _NARROW | {"bfloat16"}


def is_bfloat16(dtype: DType) -> bool:
    """By name, so that only those who use it pay for importing ml_dtypes."""
    return dtype.type.__name__ == "bfloat16"


def is_narrow(dtype: DType) -> bool:
    """Whether it is a type of ml_dtypes, one byte wide, that is only stored, moved and cast."""
    return dtype.type.__name__ in _NARROW


def is_narrow_float(dtype: DType) -> bool:
    return dtype.type.__name__ in _NARROW_FLOATS


def is_integer(dtype: DType) -> bool:
    """Narrow ones included."""
    return dtype in INTEGERS or dtype.type.__name__ in _NARROW_INTEGERS


def limits(dtype: DType) -> Any:
    """NumPy's `iinfo` or `finfo`, for the types of ml_dtypes too."""
    module = importlib.import_module("ml_dtypes") if dtype.type.__name__ in _FROM_ML_DTYPES else np
    return module.iinfo(dtype) if is_integer(dtype) else module.finfo(dtype)


@attrs.frozen(repr=False)
class DTypeSet:
    """Dtypes that an op accepts, with the words for them in messages.

    A set that holds float16 also holds bfloat16.
    """

    description: str
    members: frozenset[DType]

    def __contains__(self, dtype: DType) -> bool:
        return dtype in self.members or (is_bfloat16(dtype) and FLOAT16 in self.members)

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
    if isinstance(dtype, str) and dtype in _FROM_ML_DTYPES:
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    try:
        parsed = np.dtype(dtype)
        is_added = parsed.type.__name__ in _FROM_ML_DTYPES
        return parsed if is_added else _CANONICAL[parsed.newbyteorder("=")]
    except (TypeError, KeyError):
        raise DTypeError(f"expected a {ALL.description} dtype, got {dtype!r}") from None


def promote(dtypes: Iterable[DType]) -> DType:
    """The dtype in which operands meet: the one float among them, else NumPy's choice."""
    distinct = set(dtypes)
    if len(distinct) == 1:
        return distinct.pop()
    if any(map(is_narrow, distinct)):
        raise _mismatch(distinct)
    floats = {dtype for dtype in distinct if dtype in FLOATS}
    result = next(iter(floats)) if floats else as_dtype(np.result_type(*distinct))
    if len(floats) > 1 or (not floats and result in FLOATS):
        raise _mismatch(floats or distinct)
    return result


def _mismatch(dtypes: Iterable[DType]) -> DTypeError:
    names = " and ".join(sorted(map(str, dtypes)))
    return DTypeError(f"expected operands of one dtype, got {names}; convert one with sd.cast")


def widened(dtype: DType) -> DType:
    """The dtype in which arithmetic on `dtype` is done."""
    return FLOAT32 if dtype in HALVES else dtype


def unpacked(dtype: DType) -> DType:
    """For a narrow dtype, an ordinary one that holds all its values."""
    return (FLOAT32 if is_narrow_float(dtype) else INT8) if is_narrow(dtype) else dtype
