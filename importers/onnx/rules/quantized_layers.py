"""ONNX Runtime's layers on codes. Each decodes its inputs, computes in floats and encodes."""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Literal

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT32
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import number_of
from samediff.importers.onnx.rules.fused_attention import attention
from samediff.importers.onnx.rules.fused_layers import embed_layer_normalization
from samediff.importers.onnx.rules.operands import Flag, Omissible
from samediff.importers.onnx.rules.pooling import average_pool, global_average_pool
from samediff.importers.onnx.rules.quantization import dequantize, quantize
from samediff.importers.onnx.rules.windows import Pooling
from samediff.importers.rules import Use


def _decoded(*inputs: Omissible) -> list[SDVariable]:
    """Each tensor of codes is followed by its scale and its zero point."""
    values = []
    for codes, scale, zero in itertools.zip_longest(inputs[::3], inputs[1::3], inputs[2::3]):
        if codes is None or scale is None:
            raise ModelFormatError("expected each input to come with its scale")
        values.append(dequantize(codes, scale, zero))
    return values


def _encoded(
    y: SDVariable, like: SDVariable, scale: Omissible = None, zero: Omissible = None
) -> SDVariable:
    if scale is None:
        raise ModelFormatError("expected a scale for the result")
    return quantize(y, scale, zero, output_dtype=number_of(like.dtype))


def _unary(
    layer: Callable[[SDVariable], SDVariable], x: SDVariable, *rest: Omissible
) -> SDVariable:
    """`rest` holds the scale and the zero point of `x`, and then those of the result."""
    return _encoded(layer(*_decoded(x, *rest[:2])), x, *rest[2:4])


def _pooled(
    pool: Callable[[SDVariable], SDVariable], channels_last: int, x: SDVariable, *rest: Omissible
) -> SDVariable:
    if not channels_last:
        return _unary(pool, x, *rest)
    front = ops.base.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])
    return ops.base.transpose(_unary(pool, front, *rest), [0, *range(2, x.rank), 1])


@ONNX.rule("com.microsoft.QLinearAdd")
def _add(a: SDVariable, *rest: Omissible) -> SDVariable:
    return _encoded(operator.add(*_decoded(a, *rest[:5])), a, *rest[5:7])


@ONNX.rule("com.microsoft.QLinearMul")
def _multiply(a: SDVariable, *rest: Omissible) -> SDVariable:
    return _encoded(operator.mul(*_decoded(a, *rest[:5])), a, *rest[5:7])


@ONNX.rule("com.microsoft.QLinearWhere")
def _where(condition: SDVariable, a: SDVariable, *rest: Omissible) -> SDVariable:
    return _encoded(ops.base.where(condition, *_decoded(a, *rest[:5])), a, *rest[5:7])


@ONNX.rule("com.microsoft.QLinearConcat")
def _concat(scale: SDVariable, zero: SDVariable, *inputs: Omissible, axis: int) -> SDVariable:
    return quantize(ops.base.concat(_decoded(*inputs), axis), scale, zero)


@ONNX.rule("com.microsoft.QLinearSigmoid")
def _sigmoid(x: SDVariable, *rest: Omissible) -> SDVariable:
    return _unary(ops.nn.sigmoid, x, *rest)


@ONNX.rule("com.microsoft.QLinearLeakyRelu")
def _leaky_relu(x: SDVariable, *rest: Omissible, alpha: float = 0.01) -> SDVariable:
    return _unary(lambda values: ops.nn.leaky_relu(values, alpha), x, *rest)


@ONNX.rule("com.microsoft.QLinearSoftmax")
def _softmax(x: SDVariable, *rest: Omissible, opset: int, axis: int = -1) -> SDVariable:
    softmax = ONNX.built_in.find("Softmax", opset)
    if softmax is None:
        raise ModelFormatError(f"expected an opset that has Softmax, got {opset}")
    return _unary(functools.partial(softmax.function, axis=axis), x, *rest)


@ONNX.rule("com.microsoft.QLinearGlobalAveragePool")
def _global_average_pool(x: SDVariable, *rest: Omissible, channels_last: Flag = 0) -> SDVariable:
    return _pooled(global_average_pool, channels_last, x, *rest)


@ONNX.rule("com.microsoft.QLinearAveragePool")
def _average_pool(
    x: SDVariable,
    *rest: Omissible,
    window: Pooling,
    channels_last: Flag = 0,
    count_include_pad: Flag = 0,
) -> SDVariable:
    pool = functools.partial(average_pool, window=window, count_include_pad=count_include_pad)
    return _pooled(pool, channels_last, x, *rest)


@ONNX.rule("com.microsoft.QAttention", dtypes=lambda inputs, _: [inputs[2].dtype] * 2)
def _attention(
    x: SDVariable,
    w: SDVariable,
    bias: SDVariable,
    x_scale: SDVariable,
    w_scale: SDVariable,
    mask_index: Omissible = None,
    x_zero: Omissible = None,
    w_zero: Omissible = None,
    past: Omissible = None,
    *,
    node: Use,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: Literal[0] = 0,
    scale: float = 0.0,
    unidirectional: Flag = 0,
) -> list[SDVariable]:
    return attention(
        dequantize(x, x_scale, x_zero),
        dequantize(w, w_scale, w_zero),
        bias,
        mask_index,
        past,
        node=node,
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )


@ONNX.rule("com.microsoft.QEmbedLayerNormalization", dtypes=lambda *_: [FLOAT32, INT32])
def _embed_layer_normalization(
    ids: SDVariable, segment_ids: Omissible = None, *rest: Omissible, epsilon: float = 1e-12
) -> list[SDVariable]:
    """`rest` holds five tensors of weights, the mask, and their scales and then zero points."""
    if len(rest) != 16:
        raise ModelFormatError(f"expected 18 inputs, got {len(rest) + 2}")
    triples = zip(rest[:5], rest[6:11], rest[11:], strict=True)
    words, positions, segments, gain, shift = (
        None if triple[0] is None else _decoded(*triple)[0] for triple in triples
    )
    return embed_layer_normalization(
        ids, segment_ids, words, positions, segments, gain, shift, rest[5], epsilon=epsilon
    )[:2]
