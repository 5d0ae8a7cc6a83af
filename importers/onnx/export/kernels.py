"""The dtypes in which ONNX ops can be counted on. ONNX allows more than ONNX Runtime computes."""

import numpy as np

from samediff.graph.dtypes import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    DType,
    is_bfloat16,
    is_narrow,
    unpacked,
)


def _table(ops_by_dtypes: dict[str, str]) -> dict[str, frozenset[DType]]:
    return {
        op_type: frozenset(map(np.dtype, dtypes.split()))
        for dtypes, op_types in ops_by_dtypes.items()
        for op_type in op_types.split()
    }


# Ops that are not listed take all the dtypes that they are given here. The normalisations lack
# float64 only in that their epsilon is a float32.
_DTYPES = _table(
    {
        "f2 f4": """
            Acos Acosh Asin Asinh Atan Atanh Attention AveragePool BatchNormalization Conv
            ConvTranspose Cosh Det Elu Erf Gelu GroupNormalization GRU HardSigmoid HardSwish
            InstanceNormalization LayerNormalization LeakyRelu LRN LSTM Mish PRelu Resize
            RMSNormalization Selu Sinh Softplus Softsign Tan
        """,
        "f2 f4 f8": "DepthToSpace Gemm",
        "f2 f4 f8 i1 u1": "MaxPool",
        "f2 f4 f8 i4 i8": """
            ArgMax ArgMin CumSum Einsum MatMul Neg Pow ReduceMax ReduceMin ReduceProd ReduceSum TopK
        """,
        "f2 f4 f8 i4 i8 u1": "Where",
        "f2 f4 f8 i1 i4 i8 u1 u4 u8": "Clip Max Min Pad",
        "f2 f4 f8 i1 i2 i4 i8 u1 u2 u4 u8": "Greater GreaterOrEqual Less LessOrEqual",
        "? f2 f4 f8 i4 i8": "SplitToSequence Trilu",
        "u1 u4 u8": "BitShift",
    }
)
_TAKE_BFLOAT16 = frozenset(
    """
    Cast Concat Gather Identity If Loop Reshape SequenceAt SequenceConstruct SequenceInsert Shape
    Slice Transpose
    """.split()  # noqa: SIM905 - a table
)


def has_kernel(op_type: str, dtype: DType) -> bool:
    """Whether the op computes in the dtype, or in one that loses nothing of it."""
    return dtype != FLOAT64 or dtype in _DTYPES.get(op_type, [dtype])


def working_dtype(op_type: str, dtype: DType) -> DType:
    """The dtype in which the op is applied to operands of `dtype`.

    uint64 may become int64, which keeps its bits but not its order.
    """
    if is_narrow(dtype) and op_type != "Cast":
        dtype = unpacked(dtype)
    if is_bfloat16(dtype):
        return dtype if op_type in _TAKE_BFLOAT16 else FLOAT32
    offered = _DTYPES.get(op_type, [dtype])
    if dtype in offered or dtype in (FLOAT16, FLOAT64):
        return dtype
    wider = (np.dtype("uint32"), INT32) if op_type == "BitShift" else (INT32,)
    return next((d for d in wider if d in offered and np.can_cast(dtype, d)), INT64)
