"""What the ops of both formats say about the constants that they take.

An op's inputs are listed by position, and the last entry holds for all further ones.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping


class Role(enum.IntEnum):
    """How strongly a use suggests a learned weight."""

    SETTING = 0
    STATE = 1  # As OPERAND, unless it is all zeros.
    OPERAND = 2  # Its name and its values must tell.
    BIAS = 3  # Added to the result of a layer.
    TABLE = 4  # Learned, unless its values follow a formula.
    WEIGHT = 5
    MOVED = 6  # Whatever the result is used for.


_LETTERS = {
    "-": Role.SETTING,
    "s": Role.STATE,
    "o": Role.OPERAND,
    "t": Role.TABLE,
    "w": Role.WEIGHT,
    "m": Role.MOVED,
}
LAYERS = frozenset(
    """MatMul FusedMatMul Gemm FusedGemm Einsum Conv FusedConv ConvTranspose BatchMatMul
    BatchMatMulV2 BatchMatMulV3 Conv2D Conv3D DepthwiseConv2dNative""".split()  # noqa: SIM905
)
# What multiplies their results is the scale of a quantised weight.
SCALED = frozenset(["DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"])
_OPS = {
    "ww": " ".join(LAYERS) + " PRelu BiasAdd BiasAddV1 BiasGelu FastGelu GemmFastGelu Dilation2D",
    "t-": "Gather GatherV2 ResourceGather",
    "ww-": "GroupedMatMul",
    "oww": """LayerNormalization SimplifiedLayerNormalization RMSNormalization GroupNorm
        GroupNormalization InstanceNormalization""",
    "ooww": "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    "oww-": "BatchNormalization FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    "ow-w-": "DeformConv",
    "-wo": "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput",
    "o--w": "BatchNormWithGlobalNormalization",
    "osw": "GRUBlockCell",
    "ossw": "LSTMBlockCell",
    "-ossw": "BlockLSTM BlockLSTMV2",
    "--wtwww-": "EmbedLayerNormalization",
    "owww-ssw": "LSTM GRU RNN",
    "ooo-": "Attention",
    "ooow-": "MultiHeadAttention",
    "s": "Loop Scan While _Scan",
    "m": "Concat ConcatV2 Pack",
    "m-": """Identity Cast CastLike Transpose Reshape Flatten Squeeze Unsqueeze ExpandDims Expand
        BroadcastTo Tile Slice StridedSlice Pad PadV2 ReadVariableOp Enter Snapshot""",
    # Statistics are subtracted and divided by, and the rest are bounds, rates, scales and tables.
    "o-": """Sub Div RealDiv Pow Clip ClipByValue Dropout Resize Upsample QuantizeLinear
        FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel RotaryEmbedding
        SoftmaxCrossEntropyLoss NegativeLogLikelihoodLoss GridSample RoiAlign STFT
        ScaleAndTranslate CropAndResize AdjustContrastv2 AdjustHue AdjustSaturation""",
    "ooo--": "GroupQueryAttention",
    "-": """Sqrt Rsqrt Reciprocal Sin Cos Shape ShapeN Size Rank ZerosLike OnesLike StopGradient
        Range LinSpace Fill OneHot Equal NotEqual Less LessOrEqual LessEqual Greater GreaterOrEqual
        GreaterEqual Min Max Minimum Maximum NonMaxSuppression DequantizeLinear Dequantize
        QGemm MatMulBnb4 GatherBlockQuantized QEmbedLayerNormalization PlaceholderWithDefault""",
    "--w-": "QAttention",
    "o----w": "MatMulNBits",
}
_ROLES: Mapping[str, str] = {op: roles for roles, ops in _OPS.items() for op in ops.split()}
_BY_FULL_NAME = {"com.microsoft.Attention": "oww-", "com.microsoft.BiasAdd": "owo"}


def role_of(op_type: str, position: int) -> Role:
    name = op_type.rpartition(".")[2]
    is_quantised = name.startswith(("QLinear", "DynamicQuantize")) or name.endswith("ToFloat")
    roles = _BY_FULL_NAME.get(op_type) or _ROLES.get(name, "-" if is_quantised else "o")
    return _LETTERS[roles[min(position, len(roles) - 1)]]
