"""The table of elementwise primitives, as C expressions."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.graph.dtypes import BOOL, FLOAT32, FLOAT64, FLOATS, HALVES, INTEGERS, DType

_ANY = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equals": "{0} == {1}",
    "minimum": "minimum({0}, {1})",
    "maximum": "maximum({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "where": "{0} ? {1} : {2}",
    "chain": "{0} == 0 ? {0} : {0} * {1}",
}

_ON_FLOATS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "neg": "-{0}",
    "abs": "fabs({0})",
    "floordiv": "divide_floats({0}, {1}).quotient",
    "floormod": "divide_floats({0}, {1}).remainder",
    "pow": "pow({0}, {1})",
    "copysign": "copysign({0}, {1})",
    "round": "rint({0})",
    **{name: name + "({0})" for name in ("floor", "sqrt", "exp", "expm1", "log", "log1p")},
    **{name: name + "({0})" for name in ("sin", "cos", "atan", "tanh", "erf", "erfc")},
}

# Only unsigned integers may wrap around in C.
_ON_INTEGERS = {
    "add": "(uint64){0} + (uint64){1}",
    "subtract": "(uint64){0} - (uint64){1}",
    "multiply": "(uint64){0} * (uint64){1}",
    "neg": "0 - (uint64){0}",
    "abs": "{0} > 0 ? (uint64){0} : 0 - (uint64){0}",
    "floordiv": "divide_integers({0}, {1}).quotient",
    "floormod": "divide_integers({0}, {1}).remainder",
    "bool_not": "~{0}",
    "left_shift": "(uint64){1} < 8 * sizeof({0}) ? (uint64){0} << {1} : 0",
    "right_shift": "(uint64){1} < 8 * sizeof({0}) ? {0} >> {1} : {0} < 0 ? -1ll : 0",
}

_ON_BOOLS = {"bool_not": "!{0}"}


def apply(op_name: str, operands: Sequence[str], dtype: DType) -> str:
    """A primitive whose last operand has `dtype`. Assigning it converts it to its result's."""
    table = _ON_FLOATS if dtype in FLOATS else _ON_INTEGERS if dtype in INTEGERS else _ON_BOOLS
    return (table.get(op_name) or _ANY[op_name]).format(*operands)


def convert(value: str, source: DType, target: DType) -> str:
    if source == target:
        return value
    if source in HALVES:
        return convert(f"from_{source}({value})", FLOAT32, target)
    if target in HALVES:
        narrow = f"rounded_to_odd({value})" if source == FLOAT64 else f"(float){value}"
        return f"to_{target}({narrow})"
    return f"{value} != 0" if target == BOOL else f"({target}){value}"


def constant(content: bytes, dtype: DType) -> str:
    """By its bits, which is exact for all values."""
    bits = np.frombuffer(content, f"u{dtype.itemsize}").item()
    return f"bit_cast<{dtype}>((uint{8 * dtype.itemsize}){bits:#x}ull)"
