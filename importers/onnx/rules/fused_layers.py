"""The layers that ONNX Runtime's optimisers fuse. Our compiler fuses their parts again."""

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, INT32
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.convolutions import conv
from samediff.importers.onnx.rules.elementwise import swish
from samediff.importers.onnx.rules.layer_inputs import all_in, ranked, wide
from samediff.importers.onnx.rules.matrices import gemm
from samediff.importers.onnx.rules.named_activations import activation as named_activation
from samediff.importers.onnx.rules.normalization import inverse_rms, layer_statistics
from samediff.importers.onnx.rules.operands import Flag
from samediff.importers.onnx.rules.windows import Convolution
from samediff.importers.rules import Use
from samediff.ops.primitives.views import move_axis


def _sum(x: SDVariable, *terms: SDVariable | None) -> SDVariable:
    return sum((term for term in terms if term is not None), x)


@ONNX.rule("com.microsoft.Gelu", "com.microsoft.BiasGelu")
def bias_gelu(x: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    return ops.nn.gelu(_sum(x, bias))


@ONNX.rule("com.microsoft.FastGelu")
def fast_gelu(x: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    return ops.nn.gelu(_sum(x, bias), "tanh")


@ONNX.rule("com.microsoft.GemmFastGelu")
def gemm_fast_gelu(x: SDVariable, w: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    return fast_gelu(x @ w, bias)


@ONNX.rule("com.microsoft.QuickGelu")
def quick_gelu(x: SDVariable, *, alpha: float = 1.702) -> SDVariable:
    return swish(x, alpha=alpha)


@ONNX.rule("com.microsoft.BiasSplitGelu")
def bias_split_gelu(x: SDVariable, bias: SDVariable) -> SDVariable:
    values, gates = ops.base.split(x + bias, 2, -1)
    return values * ops.nn.gelu(gates)


@ONNX.rule("com.microsoft.BiasAdd")
def bias_add(x: SDVariable, bias: SDVariable, skip: SDVariable) -> SDVariable:
    return x + bias + skip


def _transposed(x: SDVariable, matrices: int, batch: int) -> SDVariable:
    """With `batch`, the first axis moves behind the other batch axes."""
    x = move_axis(x, 0, x.rank - 2) if batch else x
    return ops.linalg.matrix_transpose(x) if matrices and x.rank > 1 else x


@ONNX.rule("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    a: SDVariable,
    b: SDVariable,
    *,
    alpha: float = 1.0,
    transA: Flag = 0,  # noqa: N803 - ONNX's name
    transB: Flag = 0,  # noqa: N803
    transBatchA: Flag = 0,  # noqa: N803
    transBatchB: Flag = 0,  # noqa: N803
) -> SDVariable:
    """In 16 bits, the product may overflow before it is scaled."""
    a, b = _transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB)
    return a @ b if alpha == 1 else cast_to((wide(a) @ wide(b)) * alpha, a.dtype)


def _activated(x: SDVariable, name: str, parameters: list[float | None]) -> SDVariable:
    given = [iter(() if value is None else (value,)) for value in (*parameters, None, None)]
    return named_activation(name, given)(x) if name else x


@ONNX.rule("com.microsoft.FusedGemm")
def fused_gemm(
    a: SDVariable,
    b: SDVariable,
    c: SDVariable | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,  # noqa: N803 - ONNX's name
    transB: int = 0,  # noqa: N803
) -> SDVariable:
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    second = activation_gamma if activation == "Selu" else activation_beta
    return _activated(y, activation, [activation_alpha, second])


@ONNX.rule("com.microsoft.FusedConv")
def fused_conv(
    x: SDVariable,
    w: SDVariable,
    bias: SDVariable | None = None,
    skip: SDVariable | None = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    window: Convolution,
) -> SDVariable:
    y = conv(x, w, bias, window=window)
    return _activated(_sum(y, skip), activation, [*activation_params])


@ONNX.rule("com.microsoft.SkipLayerNormalization")
def skip_layer_normalization(
    x: SDVariable,
    skip: SDVariable,
    gain: SDVariable,
    shift: SDVariable | None = None,
    bias: SDVariable | None = None,
    *,
    node: Use,
    epsilon: float = 1e-12,
) -> list[SDVariable | None]:
    total = _sum(x, skip, bias)
    y = ops.nn.layer_norm(total, *all_in(x.dtype, gain, shift), epsilon=epsilon)
    if not any(node.outputs[1:3]):
        return [y, None, None, total]
    return [y, *all_in(FLOAT32, *layer_statistics(total, [-1], epsilon)), total]


@ONNX.rule("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    x: SDVariable,
    skip: SDVariable,
    gain: SDVariable,
    bias: SDVariable | None = None,
    *,
    node: Use,
    epsilon: float = 1e-12,
) -> list[SDVariable | None]:
    total = _sum(x, skip, bias)
    y = ops.nn.rms_norm(total, cast_to(gain, x.dtype), epsilon=epsilon)
    if not any(node.outputs[1:3]):
        return [y, None, None, total]
    inverse = cast_to(inverse_rms(total, [-1], epsilon), FLOAT32)
    return [y, ops.base.zeros_like(inverse), inverse, total]


@ONNX.rule("com.microsoft.EmbedLayerNormalization")
def embed_layer_normalization(
    ids: SDVariable,
    segment_ids: SDVariable | None = None,
    words: SDVariable | None = None,
    positions: SDVariable | None = None,
    segments: SDVariable | None = None,
    gain: SDVariable | None = None,
    shift: SDVariable | None = None,
    mask: SDVariable | None = None,
    position_ids: SDVariable | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Flag = 1,
) -> list[SDVariable]:
    """The second result is the length of each sequence, which `mask_index_type` only announces."""
    if words is None or positions is None or (segment_ids is None) != (segments is None):
        raise ModelFormatError("expected a table for the words, the positions and any segments")
    shape = ops.base.shape(ranked("input_ids", ids, "batch", "time"))
    places = ops.base.arange(shape[1]) if position_ids is None else position_ids
    total = ops.base.gather(words, ids) + ops.base.gather(positions, places)
    if segments is not None and segment_ids is not None:
        total = total + ops.base.gather(segments, segment_ids)
    if mask is None:
        lengths = ops.base.zeros(shape[:1], INT32)
    else:
        lengths = cast_to(ops.base.count_nonzero(mask == 1, 1), INT32)
    return [ops.nn.layer_norm(total, gain, shift, epsilon=epsilon), lengths, total]
