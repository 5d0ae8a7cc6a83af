"""ONNX Runtime's ops on weights that are quantised in blocks, with several codes to a byte."""

from typing import Literal, TypeAlias

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOAT32, UINT8
from samediff.graph.sizes import product
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.operands import Flag
from samediff.importers.onnx.rules.quantization import block_count, dequantize
from samediff.importers.rules import fixed
from samediff.ops import base
from samediff.ops.arranging.broadcasting import broadcast
from samediff.ops.elementwise.bitwise import right_shift
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.views import with_size

Bits: TypeAlias = Literal[2, 4, 8]

# What the codes of bitsandbytes stand for.
_FP4 = np.outer([1, -1], [0, 1 / 16, 8, 12, 4, 6, 2, 3]).ravel() / 12
_NF4 = np.r_[
    [-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0],
    [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1],
]


def _unpacked(packed: SDVariable, bits: int) -> SDVariable:
    """The codes along the last axis. Each byte starts with its low bits."""
    if bits == 8:
        return packed
    shifts = np.arange(0, 8, bits, dtype=UINT8)
    return base.flatten(right_shift(packed[..., None], shifts) & (2**bits - 1), -2)


def _zero_points(zeros: SDVariable | None, scales: SDVariable, bits: int) -> SDVariable:
    """One for each scale, from packed codes or from floats. The default is the middle code."""
    if zeros is None:
        return base.zeros_like(scales) + (1 << (bits - 1))
    if zeros.dtype == UINT8 and bits < 8:
        zeros = _unpacked(zeros, bits)[..., : base.shape(scales)[-1]]
    return cast(zeros, scales.dtype)


@ONNX.rule("com.microsoft.MatMulNBits")
def _matmul_n_bits(
    a: SDVariable,
    packed: SDVariable,
    scales: SDVariable,
    zeros: SDVariable | None = None,
    groups: SDVariable | None = None,
    bias: SDVariable | None = None,
    *,
    K: int,  # noqa: N803 - the attribute's name
    N: int,  # noqa: N803
    block_size: int,
    bits: Bits = 4,
    accuracy_level: int = 0,  # The least precision that will do, and we give the most.
    weight_prepacked: Literal[0] = 0,
) -> SDVariable:
    if not fixed(product(packed.sizes)):  # Empty weights stand for a projection that is left out.
        y = base.zeros_like(a[..., :1]) + np.zeros(N, a.dtype)
        return y if bias is None else y + bias
    blocks = block_count(K, block_size)
    codes = cast(_unpacked(base.reshape(packed, (N, -1)), bits), FLOAT32)
    scales = cast(base.reshape(scales, (N, blocks)), FLOAT32)
    zeros = _zero_points(None if zeros is None else base.reshape(zeros, (N, -1)), scales, bits)
    if groups is None:
        steps = base.reshape(codes, (N, blocks, block_size)) - zeros[..., None]
        weights = base.flatten(steps * scales[..., None], 1)[:, :K]
    else:
        zeros, scales = (base.gather(values, groups[:K], 1) for values in (zeros, scales))
        weights = (codes[:, :K] - zeros) * scales
    y = a @ cast(weights, a.dtype).T
    return y if bias is None else y + bias


@ONNX.rule("com.microsoft.MatMulBnb4")
def _matmul_bnb4(
    a: SDVariable,
    packed: SDVariable,
    scales: SDVariable,
    *,
    K: int,  # noqa: N803 - the attribute's name
    N: int,  # noqa: N803
    block_size: int,
    quant_type: Flag,
    training_mode: Flag = 0,  # It only picks a kernel.
    transB: Flag = 1,  # noqa: N803
) -> SDVariable:
    high_first = right_shift(packed[:, None], np.array([4, 0], UINT8)) & 15
    table = np.asarray(_NF4 if quant_type else _FP4, FLOAT32)
    values = base.gather(table, base.flatten(high_first)[: N * K])
    weights = base.reshape(dequantize(values, scales, axis=0, block_size=block_size), (N, K))
    return a @ (weights.T if transB else weights)


@ONNX.rule("com.microsoft.GatherBlockQuantized")
def _gather_block_quantized(
    data: SDVariable,
    indices: SDVariable,
    scales: SDVariable,
    zeros: SDVariable | None = None,
    *,
    bits: Bits = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> SDVariable:
    rows, axis = (normalize_axis(i, data.rank) for i in (gather_axis, quantize_axis))
    is_packed = data.dtype == UINT8
    if is_packed and bits < 8 and rows == data.rank - 1:
        raise ShapeError("expected to gather along another axis than the packed one")
    if not is_packed:  # Here one scale may serve all rows.
        scales = broadcast(scales, with_size(data.sizes, axis, scales.sizes[axis]))
    # Gathering comes first, so that only the rows that are asked for are decoded.
    blocks = indices
    if rows == axis:
        positions = base.where(indices < 0, indices + data.sizes[axis], indices)
        blocks = positions // (block_size or data.sizes[axis])
        axis, block_size = 0, 0  # Each code now has a scale of its own.
    elif axis > rows:
        axis += indices.rank - 1
    codes, scales = base.gather(data, indices, rows), base.gather(scales, blocks, rows)
    zeros = None if zeros is None else base.gather(zeros, blocks, rows)
    if is_packed:
        codes = _unpacked(codes, bits)
        zeros = _zero_points(zeros, scales, bits)
    return dequantize(codes, scales, zeros, axis=axis, block_size=block_size)
