"""DequantizePacked, which decodes GGUF's blocks of weights.

A decoder takes a matrix of bytes with one block in each row, and gives each block's values in
order, in any shape. The formats that need large codebooks are not supported.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from samediff.errors import DTypeError, ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import FLOAT32, INT8, INT32, UINT8, Array, as_dtype
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.rules import fixed
from samediff.ops import base
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.bitwise import left_shift, right_shift
from samediff.ops.elementwise.casting import cast, reinterpret

_NONLINEAR = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]


def _float(blocks: SDVariable, start: int, size: int = 2) -> SDVariable:
    """A little-endian float of each block, as a column."""
    parts = cast(blocks[:, start : start + size], f"u{size}")
    bits = base.sum(left_shift(parts, [8 * i for i in range(size)]), 1, keepdims=True)
    return cast(reinterpret(cast(bits, parts.dtype), as_dtype(f"f{size}")), FLOAT32)


def _codes(field: SDVariable, bits: int, run: int) -> SDVariable:
    """Each run of bytes gives the lowest bits of all of them first, then the next, and so on."""
    shifts = np.arange(0, 8, bits, dtype=UINT8)[:, None]
    codes = right_shift(_runs(field, run)[:, :, None], shifts) & (2**bits - 1)
    return cast(base.flatten(codes, 1), INT8)


def _runs(rows: SDVariable, length: int) -> SDVariable:
    count, width = rows.sizes
    return base.reshape(rows, (count, width // length, length))


def _scaled(codes: SDVariable, scales: SDVariable, lows: SDVariable | None = None) -> SDVariable:
    """Each column of scales, and of lowest values, goes with an equal share of the codes."""
    values = _runs(codes, fixed(codes.sizes[1] // scales.sizes[1])) * scales[..., None]
    return values if lows is None else values + lows[..., None]


def _five_bits(field: SDVariable) -> SDVariable:
    return _codes(field[:, 4:], 4, 16) + 16 * _codes(field[:, :4], 1, 1)


def _looked_up(table: ArrayLike, codes: SDVariable) -> SDVariable:
    return base.gather(np.asarray(table, FLOAT32), codes)


def _values_of(dtype: str, count: int) -> Array:
    """What the first codes of a narrow float dtype stand for."""
    return np.arange(count, dtype=UINT8).view(as_dtype(dtype)).astype(FLOAT32)


def _q2_k(b: SDVariable) -> SDVariable:
    pairs = _codes(b[:, :16], 4, 16)
    scales, lows = _float(b, 80) * pairs[:, :16], -_float(b, 82) * pairs[:, 16:]
    return _scaled(_codes(b[:, 16:80], 2, 32), scales, lows)


def _q3_k(b: SDVariable) -> SDVariable:
    codes = _codes(b[:, 32:96], 2, 32) + 4 * _codes(b[:, :32], 1, 32) - 4
    scales = _codes(b[:, 96:104], 4, 8) + 16 * _codes(b[:, 104:108], 2, 4) - 32
    return _scaled(codes, _float(b, 108) * scales)


def _with_six_bit_scales(b: SDVariable, codes: SDVariable) -> SDVariable:
    """Four scales and four lows fill a byte each, whose top bits belong to the other eight."""
    first = b[:, 4:12] & 63
    second = _codes(b[:, 12:16], 4, 4) + 16 * cast(right_shift(b[:, 4:12], 6), INT8)
    scales, lows = (base.concat([first[:, i : i + 4], second[:, i : i + 4]], 1) for i in (0, 4))
    return _scaled(codes, _float(b, 0) * scales, -_float(b, 2) * lows)


def _q5_k(b: SDVariable) -> SDVariable:
    return _with_six_bit_scales(b, _codes(b[:, 48:], 4, 32) + 16 * _codes(b[:, 16:48], 1, 32))


def _q6_k(b: SDVariable) -> SDVariable:
    codes = _codes(b[:, :128], 4, 64) + 16 * _codes(b[:, 128:192], 2, 32) - 32
    return _scaled(codes, _float(b, 208) * cast(b[:, 192:208], INT8))


def _iq4_xs(b: SDVariable) -> SDVariable:
    scales = _codes(b[:, 4:8], 4, 1) + 16 * _codes(b[:, 2:4], 2, 1) - 32
    return _scaled(_looked_up(_NONLINEAR, _codes(b[:, 8:], 4, 16)), _float(b, 0) * scales)


def _tq1_0(b: SDVariable) -> SDVariable:
    def digits(field: SDVariable, count: int) -> SDVariable:
        """A byte is a fraction in base 3. Multiplying, with overflow, brings a digit to its top."""
        shifted = field[:, None] * 3 ** np.arange(count, dtype=UINT8)[:, None]
        return base.flatten(cast(shifted, INT32) * 3 // 256, 1)

    codes = base.concat([digits(b[:, :32], 5), digits(b[:, 32:48], 5), digits(b[:, 48:52], 4)], 1)
    return (codes - 1) * _float(b, 52)


def _float4(codes: SDVariable, scale_values: Array, scales: SDVariable) -> SDVariable:
    """Halving the scales keeps the largest of them finite."""
    values = _looked_up(2 * _values_of("float4_e2m1fn", 16), codes)
    return _scaled(values, _looked_up(scale_values / 2, scales))


def _mxfp4(b: SDVariable) -> SDVariable:
    return _float4(_codes(b[:, 1:], 4, 16), 2.0 ** np.arange(-127, 129), b[:, :1])


def _nvfp4(b: SDVariable) -> SDVariable:
    # The scales are E4M3 without a sign. Its NaN stands for 0, and with the sign bit for 480.
    magnitudes = _values_of("float8_e4m3fn", 127)
    return _float4(_codes(b[:, 4:], 4, 8), np.r_[magnitudes, 0, magnitudes, 480], b[:, :4])


_FORMATS: dict[str, tuple[int, int, Callable[[SDVariable], SDVariable]]] = {
    # The values and the bytes in a block, and the decoder.
    "gguf:q1_0": (128, 18, lambda b: (2 * _codes(b[:, 2:], 1, 1) - 1) * _float(b, 0)),
    "gguf:q2_0": (64, 18, lambda b: (_codes(b[:, 2:], 2, 1) - 1) * _float(b, 0)),
    "gguf:q4_0": (32, 18, lambda b: (_codes(b[:, 2:], 4, 16) - 8) * _float(b, 0)),
    "gguf:q4_1": (32, 20, lambda b: _codes(b[:, 4:], 4, 16) * _float(b, 0) + _float(b, 2)),
    "gguf:q5_0": (32, 22, lambda b: (_five_bits(b[:, 2:]) - 16) * _float(b, 0)),
    "gguf:q5_1": (32, 24, lambda b: _five_bits(b[:, 4:]) * _float(b, 0) + _float(b, 2)),
    "gguf:q8_0": (32, 34, lambda b: cast(b[:, 2:], INT8) * _float(b, 0)),
    "gguf:q8_1": (32, 36, lambda b: cast(b[:, 4:], INT8) * _float(b, 0)),
    "gguf:q2_k": (256, 84, _q2_k),
    "gguf:q3_k": (256, 110, _q3_k),
    "gguf:q4_k": (256, 144, lambda b: _with_six_bit_scales(b, _codes(b[:, 16:], 4, 32))),
    "gguf:q5_k": (256, 176, _q5_k),
    "gguf:q6_k": (256, 210, _q6_k),
    "gguf:q8_k": (256, 292, lambda b: cast(b[:, 4:260], INT8) * _float(b, 0, 4)),
    "gguf:iq4_nl": (
        32,
        18,
        lambda b: _looked_up(_NONLINEAR, _codes(b[:, 2:], 4, 16)) * _float(b, 0),
    ),
    "gguf:iq4_xs": (256, 136, _iq4_xs),
    "gguf:tq1_0": (256, 54, _tq1_0),
    "gguf:tq2_0": (256, 66, lambda b: (_codes(b[:, :64], 2, 32) - 1) * _float(b, 64)),
    "gguf:mxfp4": (32, 17, _mxfp4),
    "gguf:nvfp4": (64, 36, _nvfp4),
}


@ONNX.rule("DequantizePacked", since=29)
def _dequantize_packed(
    x: SDVariable, *, format: str, shape: tuple[int, ...], output_dtype: int = 1
) -> SDVariable:
    if format not in _FORMATS:
        raise UnsupportedOpError(f"the format {format!r}")
    length, width, decode = _FORMATS[format]
    if not shape or min(shape) < 0 or shape[-1] % length:
        raise ModelFormatError(f"expected a shape that ends in a multiple of {length}, got {shape}")
    if x.dtype != UINT8:
        raise DTypeError(f"expected blocks of uint8, got {x.dtype}")
    count = math.prod(shape) // length
    require_shape("blocks", x, (count * width,))
    values = decode(base.reshape(x, (count, width)))
    return cast(base.reshape(values, shape), dtype_of(output_dtype))
