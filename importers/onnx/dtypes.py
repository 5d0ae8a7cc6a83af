"""ONNX's numbers for element types, for code that must work without the onnx package."""

from __future__ import annotations

from samediff.errors import DTypeError, UnsupportedOpError
from samediff.graph.dtypes import DType, as_dtype

_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "string",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}


def dtype_of(number: int) -> DType:
    """The dtype for a value of `TensorProto.DataType`."""
    name = _NAMES.get(number, f"number {number}")
    try:
        return as_dtype(name)
    except DTypeError:
        raise UnsupportedOpError(f"the element type {name}") from None


def number_of(dtype: DType) -> int:
    return _NUMBERS[dtype.name]
