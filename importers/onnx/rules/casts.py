"""Changes of the element type."""

from typing import Literal, TypeAlias

import numpy as np

from samediff.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_integer, is_narrow, limits
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.ops.elementwise.casting import cast, convert, reinterpret
from samediff.ops.elementwise.logic import where
from samediff.ops.elementwise.rounding import clip, round_to_even

RoundMode: TypeAlias = Literal["up", "down", "nearest"]

_FLOAT64_EXPONENT = 0x7FF << 52


@ONNX.rule("Cast", since=6)
def _cast(x: SDVariable, *, to: int, saturate: int = 1, round_mode: RoundMode = "up") -> SDVariable:
    return converted(x, dtype_of(to), saturate, round_mode)


@ONNX.rule("CastLike", since=15)
def _cast_like(
    x: SDVariable, like: SDVariable, *, saturate: int = 1, round_mode: RoundMode = "up"
) -> SDVariable:
    return converted(x, like.dtype, saturate, round_mode)


@ONNX.rule("BitCast", since=26)
def _bit_cast(x: SDVariable, *, to: int) -> SDVariable:
    return reinterpret(x, dtype_of(to))


def converted(
    x: SDVariable, dtype: DType, saturate: int = 1, round_mode: RoundMode = "up"
) -> SDVariable:
    """As `cast`, with the standard's own rules for the narrow dtypes."""
    if not is_narrow(dtype):
        return x if x.dtype == dtype else cast(x, dtype)
    if is_integer(dtype):
        if is_integer(x.dtype):
            return cast(x, dtype)
        # Out of range the result is undefined. This gives the reference implementation's.
        return convert(round_to_even(cast(x, FLOAT32)), dtype)
    x, largest = cast(x, FLOAT64), float(limits(dtype).max)
    if dtype.name == "float8_e8m0fnu":
        smallest = float(limits(dtype).tiny)
        x = clip(abs(x), smallest, largest) if saturate else abs(x)
        power = _power_of_two(x, round_mode)
        return cast(where((x >= smallest) & (x <= largest), power, np.nan), dtype)
    return cast(clip(x, -largest, largest) if saturate else x, dtype)


def _power_of_two(x: SDVariable, round_mode: RoundMode) -> SDVariable:
    below = reinterpret(reinterpret(x, INT64) & _FLOAT64_EXPONENT, FLOAT64)
    if round_mode == "down":
        return below
    return where(x > below if round_mode == "up" else x >= 1.5 * below, 2 * below, below)
