"""Casts and quantised ops, against ONNX Runtime or the reference evaluator."""

import functools

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

from samediff import DTypeError, ModelFormatError, ShapeError, UnsupportedOpError
from samediff.importers import import_onnx
from tests.importers.onnx import support
from tests.importers.onnx.support import Const, check, evaluator, model, node, one_node
from tests.support import normal

quick = functools.partial(check, shapes=["open"])


def codes(*shape, dtype="uint8", seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape).astype(dtype)


def scales(*shape, seed=0):
    return np.asarray(0.01 + abs(normal(*shape, seed=seed)) / 50, "float32")


def floats(*shape):
    return normal(*shape, dtype="float32")


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("to", ["8E4M3FN", "8E4M3FNUZ", "8E5M2", "8E5M2FNUZ", "4E2M1"])
def test_cast_to_narrow_floats(to, saturate):
    x = np.array([0.47, -3.3, 470, 1e6, np.inf, -np.inf, np.nan, 1e-9], "float32")
    number = getattr(TensorProto, f"FLOAT{to}")
    quick("Cast", x, to=number, saturate=saturate, opset=23, reference=evaluator)


@pytest.mark.parametrize(
    ("round_mode", "saturate", "expected"),
    [
        ("up", 1, [1, 2, 2, 2.0**-127, 2.0**127, np.nan]),
        ("down", 1, [1, 1, 1, 2.0**-127, 2.0**127, np.nan]),
        ("nearest", 0, [1, 1, 2, np.nan, np.nan, np.nan]),
    ],
)
def test_cast_to_powers_of_two(round_mode, saturate, expected):
    x, like = np.array([1, 1.4, 1.5, 0, np.inf, np.nan], "float32"), np.ones(1, "float8_e8m0fnu")
    settings = {"round_mode": round_mode, "saturate": saturate, "opset": 24}
    quick("CastLike", x, like, expected=[np.array(expected).astype(like.dtype)], **settings)


def test_cast_to_narrow_integers():
    for x, expected in ([2.5, 2.7, -3.5], [2, 3, -4]), ([9, -1, 16], [-7, -1, 0]):
        quick("Cast", np.array(x), to=TensorProto.INT4, expected=[np.array(expected, "int4")])


def test_sizes_stay_known_through_casts():
    nodes = [
        node("Shape", "x", "shape"),
        node("Cast", "shape", "short", to=TensorProto.INT32),
        node("CastLike", "short shape", "long"),
        node("Reshape", "x long", "y"),
    ]
    sd = import_onnx(model(nodes, {"x": floats(2, 3)}), input_shapes={"x": ("n", 3)})
    assert sd["y"].shape == ("n", 3)


def test_bit_cast():
    expected = [np.array([0x3F800000, -(2**31)], "int32")]
    check("BitCast", np.array([1, -0.0], "float32"), to=6, opset=26, expected=expected)


GRANULARITIES = [
    ((), {}),
    ((1,), {}),
    ((5,), {}),
    ((2,), {"axis": -3}),
    ((2, 3, 4), {"block_size": 2}),
    ((2, 5, 1), {"axis": 2, "block_size": 8}),
]


@pytest.mark.parametrize(("shape", "settings"), GRANULARITIES)
def test_quantize_and_dequantize(shape, settings):
    scale, zero = scales(*shape), codes(*shape, dtype="int8")
    check("QuantizeLinear", floats(2, 5, 4), scale, zero, **settings)
    quick("DequantizeLinear", codes(2, 5, 4, dtype="int8"), scale, zero, gradient=True, **settings)


@pytest.mark.parametrize("dtype", ["uint16", "int4", "uint2", "float8_e4m3fn", "float4_e2m1fn"])
def test_other_codes(dtype):
    x, zero, settings = floats(3, 5), np.zeros(5, dtype), {"opset": 25, "reference": evaluator}
    quick("QuantizeLinear", x * 3, scales(5) * 20, zero, **settings)
    quick("DequantizeLinear", abs(x).astype(dtype), scales(5), zero, output_dtype=10, **settings)


def test_ties_round_to_even_before_the_zero_point_is_added(cpu_sd):
    x = np.array([0.5, 1.5, 2.5, -0.5, 1e9, -1e9], "float32")
    expected = [np.array([1, 3, 3, 1, 255, 0], "uint8")]
    inputs = x, np.float32(1), np.uint8(1)
    quick("QuantizeLinear", *inputs, opset=10, expected=expected, backend=cpu_sd.backend)


def test_parameters_that_do_not_fit_are_refused():
    x = floats(2, 5)
    for error, inputs, settings in [
        (ShapeError, [scales(4)], {}),
        (ShapeError, [scales(2, 2)], {"block_size": 2}),
        (ModelFormatError, [scales(2, 2)], {"block_size": -2}),
        (DTypeError, [scales(), codes()], {"output_dtype": TensorProto.INT8}),
    ]:
        with pytest.raises(error, match="QuantizeLinear"):
            import_onnx(one_node("QuantizeLinear", x, *inputs, **settings)[0])


@pytest.mark.parametrize("x", [floats(4, 9), abs(floats(5)), -abs(floats(5)), 0 * floats(2)])
def test_dynamic_quantization(x):
    quick("DynamicQuantizeLinear", x, outputs=3)


@pytest.mark.parametrize("depth", [258, 259, 3001])
@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_integer_products_are_exact(depth, backend):
    a, b = np.full((2, depth), 255, "uint8"), np.full((depth, 3), 127, "int8")
    expected = [np.full((2, 3), 255 * 255 * depth, "int32")]
    quick("MatMulInteger", a, Const(b), None, np.int8(-128), expected=expected, backend=backend)


def test_zero_points_of_rows_and_columns():
    a, b, a_zero, b_zero = codes(2, 3, 4), codes(4, 3, dtype="int8"), codes(3), codes(3, dtype="i1")
    expected = (a.astype("int32") - a_zero[:, None]) @ (b.astype("int32") - b_zero)
    check("MatMulInteger", a, b, a_zero, b_zero, expected=[expected])
    quick("MatMulInteger", a[0, 0], b[:, 0], a_zero[:1], b_zero[0], expected=[expected[0, 0, 0]])


def quantized(*shape, per=(), seed=0):
    """Codes with their scale and zero point."""
    return codes(*shape, seed=seed), scales(*per, seed=seed), codes(*per, seed=seed + 1)


RESULT = np.float32(0.11), np.uint8(120)
MATRICES = (*quantized(3, 8), *quantized(8, 5, per=(5,), seed=2))
WINDOWS = {"pads": (1, 0, 0, 1), "strides": (1, 2)}


def test_scaled_products():
    a, a_scale, a_zero, b, b_scale, b_zero = MATRICES
    quick("QLinearMatMul", *MATRICES, *RESULT)
    quick("com.microsoft.MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, floats(5))
    quick("com.microsoft.DynamicQuantizeMatMul", floats(2, 3, 8), b, b_scale, b_zero, floats(5))
    quick("com.microsoft.QGemm", *MATRICES, codes(5, dtype="int32") * 50, *RESULT, alpha=0.5)
    quick("com.microsoft.QGemm", a.T, a_scale, a_zero, b.T, b_scale, b_zero, transA=1, transB=1)


def test_convolutions():
    x, w = quantized(2, 4, 5, 6), quantized(6, 2, 2, 3, seed=2)
    quick("ConvInteger", x[0], w[0], x[2], w[2], group=2, **WINDOWS)
    w, bias = (w[0], scales(6), np.full(6, w[2])), codes(6, dtype="int32") * 50
    quick("QLinearConv", *x, *w, *RESULT, bias, group=2, dilations=(2, 1), **WINDOWS)
    x, w, zero = codes(1, 2, 5), codes(3, 2, 2), codes(3)
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("int32"), 2, axis=2)
    expected = np.einsum("ncik,ock->noi", windows, w.astype("int32") - zero[:, None, None])
    quick("ConvInteger", x, w, None, zero, expected=[expected])


IMAGE, OTHER = quantized(2, 3, 4, 5), quantized(2, 3, 4, 5, seed=2)
FRACTION = np.float32(1 / 256), np.uint8(0)


@pytest.mark.parametrize(
    ("op_type", "inputs", "settings"),
    [
        ("Add", [*IMAGE, *quantized(5, seed=2), *RESULT], {}),
        ("Mul", [*IMAGE, *OTHER, RESULT[0]], {}),
        ("Where", [floats(4, 5) > 0, *IMAGE, *OTHER, *RESULT], {}),
        ("Concat", [*RESULT, *IMAGE, *OTHER], {"axis": -2}),
        ("Sigmoid", [*IMAGE, *FRACTION], {}),
        ("LeakyRelu", [*IMAGE, *RESULT], {"alpha": 0.3}),
        ("Softmax", [*IMAGE, *FRACTION], {"axis": 2, "opset": 11}),
        ("Softmax", [*IMAGE, *FRACTION], {"axis": 2, "opset": 13}),
        ("GlobalAveragePool", [*IMAGE, *RESULT], {"channels_last": 1}),
        ("AveragePool", [*IMAGE, *RESULT], {"kernel_shape": (2, 2), **WINDOWS}),
    ],
)
def test_layers_on_codes(op_type, inputs, settings):
    built, feeds = one_node(f"com.microsoft.QLinear{op_type}", *inputs)
    built.graph.node[0].attribute.extend(node("Any", "", "", **settings).attribute)
    support.compare(built, feeds, shapes=["open"])


def test_attention_on_codes():
    (x, x_scale, x_zero), (w, w_scale, w_zero) = quantized(2, 3, 8), quantized(8, 12, per=(12,))
    inputs = x, w, floats(12), x_scale / 4, w_scale, np.array([3, 2], "int32"), x_zero, w_zero
    quick("com.microsoft.QAttention", *inputs, num_heads=2, scale=0.3, tolerance=1e-4)
    settings = {"num_heads": 2, "unidirectional": 1, "outputs": 2, "tolerance": 1e-4}
    quick(
        "com.microsoft.QAttention",
        *inputs[:5],
        None,
        *inputs[6:],
        floats(2, 2, 2, 4, 2),
        **settings,
    )


def test_embedding_from_codes():
    ids, shapes = codes(2, 3, dtype="int32") % 5, [(5, 8), (4, 8), (2, 8), (8,), (8,)]
    weights, factors, zeros = zip(
        *(quantized(*s, seed=i) for i, s in enumerate(shapes)), strict=True
    )
    inputs = ids, ids % 2, *weights, np.tri(2, 3, dtype="int32"), *factors, *zeros
    quick("com.microsoft.QEmbedLayerNormalization", *inputs, outputs=2, epsilon=1e-5)


@pytest.mark.parametrize(
    ("bits", "zeros"), [(2, None), (4, None), (4, codes(5, 2)), (4, scales(5, 3)), (8, codes(15))]
)
def test_product_with_packed_weights(bits, zeros):
    weights = [Const(codes(5, 3, 2 * bits)), Const(scales(5, 3)), zeros, None, floats(5)]
    settings = {"K": 40, "N": 5, "bits": bits, "block_size": 16, "gradient": ["x0"]}
    quick("com.microsoft.MatMulNBits", floats(2, 3, 40), *weights, tolerance=1e-4, **settings)


@pytest.mark.parametrize("quant_type", [0, 1])
def test_product_with_weights_from_bitsandbytes(quant_type):
    inputs = floats(2, 21), Const(codes(53)), Const(scales(7) * 50)
    quick("com.microsoft.MatMulBnb4", *inputs, K=21, N=5, block_size=16, quant_type=quant_type)


def test_empty_packed_weights_leave_only_the_bias():
    inputs = floats(2, 32), codes(0, 2, 8), scales(0), None, None, floats(5)
    quick("com.microsoft.MatMulNBits", *inputs, K=32, N=5, block_size=16)


def test_packed_weights_in_any_order_of_groups():
    inputs = floats(2, 32), codes(5, 2, 8), scales(10), None, codes(32, dtype="int32") % 2
    quick("com.microsoft.MatMulNBits", *inputs, K=32, N=5, block_size=16)


@pytest.mark.parametrize(
    ("data", "blocks", "zeros", "settings"),
    [
        (codes(4, 24), (4, 3), None, {}),
        (codes(4, 24), (4, 3), codes(4, 2), {}),
        (codes(4, 32), (4, 2), codes(4, 2), {"bits": 8}),
        (codes(4, 20, dtype="int4"), (4, 2), codes(4, 2, dtype="int4"), {}),
        (codes(20, 3, dtype="uint4"), (2, 3), None, {"quantize_axis": 0}),
        (codes(20, 4, dtype="int4"), (2, 4), None, {"quantize_axis": 0, "gather_axis": 1}),
    ],
)
def test_gathering_packed_weights(data, blocks, zeros, settings):
    zeros = None if zeros is None else Const(zeros)
    inputs = Const(data), np.array([[3, 0], [-1, 1]]), Const(scales(*blocks)), zeros
    quick("com.microsoft.GatherBlockQuantized", *inputs, block_size=16, **settings)


NEED_CODEBOOKS = ("gguf:iq1", "gguf:iq2", "gguf:iq3")


@pytest.mark.parametrize("format", GGUF_FORMATS)
def test_gguf_blocks(format):
    length, width = GGUF_BLOCK_SIZES[GGUF_FORMATS[format]]
    built, feeds = one_node(
        "DequantizePacked", codes(6 * width), format=format, shape=(3, 2 * length), opset=29
    )
    if format.startswith(NEED_CODEBOOKS):
        with pytest.raises(UnsupportedOpError, match=format):
            import_onnx(built)
    else:
        with np.errstate(all="ignore"):
            support.compare(built, feeds, evaluator, shapes=["fixed"])
