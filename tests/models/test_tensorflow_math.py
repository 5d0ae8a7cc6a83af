"""Ops on numbers and arrays, as TensorFlow writes them, against its own values and gradients."""

import inspect
import itertools
import platform

import numpy as np
import pytest
import tensorflow as tf

from samediff.importers import import_tensorflow
from tests.importers.tensorflow.support import DECLARATIONS
from tests.support import counting_plans, normal

raw = tf.raw_ops
CASES = []
# TensorFlow cannot declare some graphs without the sizes, or without the ranks.
FIXED, RANKED = DECLARATIONS[:1], DECLARATIONS[:2]


def floats(*shape, seed=0):
    return normal(*shape, seed=seed, dtype="float32")


def array(values, dtype="float32"):
    return np.array(values, dtype)


def ints(values, dtype="int32"):
    return np.array(values, dtype)


def case(name, function, *arrays, gradient=True, declarations=DECLARATIONS):
    """The arrays are fed. Without `gradient`, TensorFlow has none or not that of calculus."""
    CASES.append(pytest.param(function, arrays, gradient, declarations, id=name))


def op(op_type, *arrays, gradient=True, declarations=DECLARATIONS, **fixed):
    """A raw op. The arrays are its first inputs, but for those that are `fixed` by name."""
    names = [n for n in inspect.signature(getattr(raw, op_type)).parameters if n not in fixed]

    def function(*xs):
        return getattr(raw, op_type)(**dict(zip(names, xs, strict=False)), **fixed)

    case(op_type, function, *arrays, gradient=gradient, declarations=declarations)


def both(*names):
    """All settings of these flags."""
    flags = itertools.product([False, True], repeat=len(names))
    return [dict(zip(names, values, strict=True)) for values in flags]


X, CUBE, NOTHING = floats(3, 4), floats(2, 3, 4), floats(0, 3)
SPECIAL = array([0.0, -0.0, 0.5, -1.5, 2.5, 100.0, np.inf, -np.inf, np.nan])
SIGNED = ints([-9, -4, -1, 1, 4, 9, 2**31 - 1])
SQUARES = floats(2, 3, 3) + 3 * np.eye(3, dtype="float32")
POSITIVE = abs(X) + 0.2

# Elementwise.
for name in [
    "Abs",
    "Neg",
    "Sign",
    "Square",
    "Round",
    "Rint",
    "Floor",
    "Ceil",
    "Exp",
    "Log",
    "Sqrt",
    "Rsqrt",
    "Inv",
    "IsInf",
    "Erf",
]:
    op(name, SPECIAL, gradient=False)
for name in ["Abs", "Neg", "Sign", "Square", "Round", "Invert", "PopulationCount"]:
    op(name, SIGNED)
for name in [
    "Div",
    "FloorDiv",
    "FloorMod",
    "Mod",
    "TruncateDiv",
    "TruncateMod",
    "Maximum",
    "BitwiseXor",
]:
    op(name, SIGNED[:, None], SIGNED)
for name in [
    "Add",
    "DivNoNan",
    "MulNoNan",
    "Xlogy",
    "Xlog1py",
    "Xdivy",
    "Minimum",
    "FloorMod",
    "Mod",
    "Pow",
    "Atan2",
]:
    op(name, SPECIAL[:, None], SPECIAL, gradient=False)
for name in [
    "Div",
    "DivNoNan",
    "MulNoNan",
    "Xlogy",
    "Xlog1py",
    "Xdivy",
    "FloorMod",
    "SquaredDifference",
]:
    op(name, X, POSITIVE[0] + 1)
for name in ["TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad"]:
    op(name, POSITIVE, X)
for name, dtype in itertools.product(["LeftShift", "RightShift"], ["int8", "uint16", "int64"]):
    op(name, SIGNED.astype(dtype)[:, None], ints([-1, 0, 3, 8, 70]).astype(dtype))
op("ClipByValue", X, clip_value_min=-0.5, clip_value_max=0.3)
op("ClipByValue", X, clip_value_min=0.5, clip_value_max=0.3, gradient=False)
op("ApproximateEqual", array([1, 1, 1]), array([1.25, 1.5, 2]), tolerance=0.5)
op("Equal", X, X[0], incompatible_shape_error=False)
op("Equal", X, y=[1.0, 2.0], incompatible_shape_error=False, declarations=FIXED)
op("NotEqual", X, X[:2], incompatible_shape_error=False, declarations=FIXED)
for condition in (X > 0, X[:, 0] > 0, np.array(True)):
    op("Select", condition, X, -X)
op("FloorDiv", array([1, np.inf, -1, 6]), array([0.1, 2, np.inf, 0.6]), gradient=False)
case("NextAfter", lambda x: tf.bitcast(tf.math.nextafter(x[:, None], x), "int32"), SPECIAL[2:-1])
case("NextAfter", lambda x: tf.math.nextafter(x[:, None], x), SPECIAL, gradient=False)

# Special functions.
for name in ["BesselI0", "BesselI0e", "BesselI1", "BesselI1e", "Erfinv", "Ndtri"]:
    op(name, array([0.01, 0.3, 0.9]))
    op(name, SPECIAL[:6], gradient=False)
for name in ("Igamma", "Igammac"):
    op(name, POSITIVE * 4, POSITIVE[::-1] * 3)
    op(name, array([[-1], [0], [0.5], [300]]), array([-1, 0.1, 290, np.inf]), gradient=False)
op("IgammaGradA", POSITIVE * 4, POSITIVE[::-1] * 3, gradient=False)
op("Betainc", array([0.1, 0.5, 0.9]), a=[0.5, 2.0, 3.0], b=2.5)
op("Betainc", array([0, 1, 1, 2]), array([1, -1, 2, 2]), array([0.5, 0.5, 2, 1]), gradient=False)
op("Zeta", POSITIVE, x=2.5)
op("Zeta", array([[0.5], [1], [2], [2.5]]), array([0.5, -1.5, 3]), gradient=False)
op("Polygamma", POSITIVE, a=[0.0, 1.0, 2.0, 5.0])
op("Polygamma", array([[0], [1], [1.5], [2]]), array([0.5, -1.5]), gradient=False)

# Casts.
for dtype in ("uint8", "int16", "int32", "uint32", "int64") * (platform.machine() == "x86_64"):
    op("Cast", array([-1.5, 300, -70000, 3e9, np.nan, np.inf]), DstT=dtype)
for dtype in ("int8", "int64", "bool", "float16", "float64"):
    op("Cast", X * 20, DstT=dtype)
    op("Cast", SIGNED, DstT=dtype)
for source, target in [("float32", "float16"), ("float32", "bfloat16"), ("float64", "float32")]:
    op("Cast", normal(40, dtype=source), DstT=target, Truncate=True)
for source, target in itertools.permutations(["uint8", "float16", "int32", "float64"], 2):
    width = max(np.dtype(target).itemsize // np.dtype(source).itemsize, 1)
    op(
        "Bitcast",
        ints(np.arange(3 * width).reshape(3, -1) + 50, source),
        type=target,
        gradient=False,
    )

# Reductions.
for name, x in itertools.product(
    ["Sum", "Prod", "Mean", "Max", "Min"], [CUBE, ints(CUBE * 9), NOTHING]
):
    for axes, keep_dims in [([0], False), ([-1, 0], True), ([], False)]:
        op(name, x, axis=ints(axes), keep_dims=keep_dims)
op("Max", ints(NOTHING), axis=0)
op("Sum", X, ints([1]))
op("Sum", ints([100, 100], "int8"), axis=0)
op("Mean", ints([100, 100, -7], "int8"), axis=0)
op("EuclideanNorm", X, axis=1)
op("All", NOTHING > 0, axis=0)
op("Any", X > 1, axis=-1, keep_dims=True)
op("ArgMax", X > 0, dimension=1, output_type=tf.int32)
for name in ("ArgMax", "ArgMin"):
    op(name, array([[1, np.nan, 3], [np.nan, 2, 1], [np.nan] * 3]), dimension=1)
op("ArgMin", ints(X), ints(-2))
for name, flags in itertools.product(
    ["Cumsum", "Cumprod", "CumulativeLogsumexp"], both("exclusive", "reverse")
):
    op(name, CUBE, axis=1, gradient=not (flags["exclusive"] and "Log" in name), **flags)
op("Cumsum", SIGNED, axis=0)
op("CumulativeLogsumexp", array([-900, -901, 0, 900]), axis=0, gradient=False)
op("NthElement", CUBE, n=1, reverse=True)
op("NthElement", CUBE, ints(2))

# Shapes.
op("Shape", CUBE, out_type=tf.int64)
op("Size", CUBE)
op("Rank", CUBE)
op("BroadcastArgs", ints([2, 1, 0]), ints([5, 1]))
op("BroadcastGradientArgs", ints([2, 1, 3, 1]), ints([4, 1, 1]))
op("BroadcastGradientArgs", ints([2, 1]), ints([2, 1]))
op("ConcatOffset", concat_dim=-1, shape=[[2, 3], [2, 5], [2, 1]])
op("Reshape", CUBE, ints([-1, 2]))
op("Reshape", floats(0, 6), shape=[0, 2, -1])
op("ExpandDims", X, ints([-2]))
op("Squeeze", floats(1, 3, 1))
op("Squeeze", floats(1, 3, 1), axis=[-1])
op("Transpose", CUBE, ints([2, 0, 1]))
case("ConcatV2", lambda a, b, axis: tf.concat([a, b], axis), X, X, ints(-1))
case("Concat", lambda a, b: raw.Concat(concat_dim=0, values=[a, b]), X, X[:0])
case("Pack", lambda a: tf.stack([a, -a], -1), X)
op("Unpack", CUBE, num=3, axis=-2)
op("Split", ints(-1), X, num_split=2)
op("SplitV", X, ints([1, -1, 0]), axis=1, num_split=3, gradient=False)
op("Tile", X, ints([2, 0]))
op("Pad", X, ints([[1, 0], [2, 3]]))
op("PadV2", X, paddings=[[1, 0], [2, 3]], constant_values=-np.inf, gradient=False)
for mode in ("REFLECT", "SYMMETRIC"):
    op("MirrorPad", X, paddings=[[2, 0], [1, 3]], mode=mode)
op("ReverseV2", CUBE, axis=[0, -1])
op("Reverse", X, dims=[False, True])
op("ReverseSequence", CUBE, ints([1, 0, 2, 2]), seq_dim=0, batch_dim=2)
op("Roll", X, ints([1, -6, 7]), axis=[1, 0, -1])
op("Fill", ints([2, 0]), array(3))
op("Fill", ints([2, 3], "int64"), array(3))
op("Empty", ints([2, 3]), dtype=tf.int8, init=True)
for bounds in [(0, 0.3, 0.1), (1, -1, -0.25), (2, 2, 1)]:
    op("Range", *map(array, bounds), gradient=False)
op("Range", ints(7), ints(-3), ints(-4))
op("Range", ints(7, "int64"), start=np.int64(1), delta=np.int64(2))
for count in (1, 5):
    op("LinSpace", array(1), array(-2), ints(count), gradient=False)
for axis in (-1, 0, 1):
    op("OneHot", ints([[0, -1], [2, 3]]), ints(3), on_value=5.0, off_value=-1.0, axis=axis)
op("OneHot", ints([0, 200], "uint8"), depth=300, on_value=True, off_value=False)

# Slices.
op("Slice", CUBE, ints([1, 0, 2]), ints([-1, 2, 0]), gradient=False)
op("Slice", CUBE, begin=[1, 0, 1], size=[1, 2, 2])
op("Slice", CUBE, begin=[0, 1, 1], size=[-1, -1, 2])
for key in [np.s_[..., None, None], np.s_[-1, 1::-1], np.s_[None, :, ..., 2], np.s_[9:-9:-2, 5:]]:
    case("StridedSlice", lambda x, key=key: x[key], CUBE)
case("StridedSlice", lambda x, i, j: x[i, j:, ::j], CUBE, ints(-1), ints(2))
case("StridedSlice", lambda x, i: x[:, i, None, -i:i], CUBE, ints(-2))
op(
    "TensorStridedSliceUpdate",
    X,
    floats(2),
    begin=[1, 3],
    end=[2, 0],
    strides=[1, -2],
    shrink_axis_mask=1,
)
op(
    "StridedSliceGrad",
    floats(1, 2, 4),
    shape=[3, 4],
    begin=[0, 1],
    end=[0, 0],
    strides=[1, 1],
    new_axis_mask=1,
    end_mask=2,
)

# Indices.
op("Gather", X, ints([[2, 0], [2, 1]]))
op("GatherV2", CUBE, ints(1), ints(-1))
for axis, batch_dims, indices in [(1, 1, [2, 0]), (2, 1, [[3, 0], [1, 1]]), (-1, -1, [[3], [0]])]:
    op("GatherV2", CUBE, ints(indices), axis=axis, batch_dims=batch_dims)
op("GatherV2", CUBE, ints(abs(floats(2, 3, 2, 5))), axis=2, batch_dims=2)
VECTORS, BAD = ints([[1, 2], [0, 0], [1, 2]]), ints([[1, 2], [-1, 0], [0, 3]])
op("GatherNd", CUBE, VECTORS)
op("GatherNd", CUBE, BAD, bad_indices_policy="IGNORE", gradient=False)
for name in ["Add", "Sub", "Max", "Min"]:
    op(f"TensorScatter{name}", CUBE, VECTORS, X)
op("TensorScatterUpdate", CUBE, VECTORS[:2], X[:2])
op("TensorScatterAdd", CUBE, BAD, X, bad_indices_policy="IGNORE", gradient=False)
op("ScatterNd", VECTORS, X, ints([2, 3, 4]))
op("ScatterNd", VECTORS, X > 0, shape=[2, 3, 4])
for name in ["Update", "Add", "Sub"]:
    op(f"Inplace{name}", v=X[:2], x=X.copy(), i=[2, 0])
op("DynamicPartition", X, ints([1, 0, 1]), num_partitions=3)
case("DynamicStitch", lambda i, x: tf.dynamic_stitch([i, 1], [x, x[0]]), ints([3, 0, 2]), X)
for x in (X > 0, ints(X)):
    op("Where", x)
op("InvertPermutation", ints([2, 0, 1]))
op("UnravelIndex", ints([7, 0, 23]), ints([2, 3, 4]))
op("UnravelIndex", ints(7), dims=[2, 4])

# Segments and sparse tensors.
for name, x in itertools.product(["Sum", "Prod", "Max", "Min"], [X, ints(X * 9)]):
    op(f"UnsortedSegment{name}", x, ints([2, -1, 2]), ints(4), gradient=name == "Sum")
    op(f"UnsortedSegment{name}", x, ints([1, 0, 1]), num_segments=2)
    op(f"Segment{name}", x, ints([0, 2, 2]))
for x in (X, ints(X * 9)):
    op("SegmentMean", x, ints([1, 1, 3]))
op("SegmentSum", NOTHING, ints([]))
for name in ["Sum", "Mean", "SqrtN"]:
    op(f"SparseSegment{name}", X, ints([2, 0, 2]), ints([0, 2, 2]))
    op(f"SparseSegment{name}WithNumSegments", X, ints([2, 0]), ints([1, 1]), ints(3))
PLACES = ints([[0, 1], [2, 0], [2, 3]], "int64")
op("SparseToDense", PLACES, ints([3, 4], "int64"), X[:, 0], array(7))
op("SparseToDense", ints([1, 3]), output_shape=[5], sparse_values=2, default_value=0)
op("SparseTensorDenseAdd", PLACES, X[:, 0], ints([3, 4], "int64"), X)
for flags in both("adjoint_a", "adjoint_b"):
    op("SparseTensorDenseMatMul", PLACES, X[:, 0], ints([4, 4], "int64"), floats(4, 4), **flags)
op("RaggedRange", ints([0, 5, 9]), ints([3, 2, 1]), ints([2, 1, -3]), Tsplits=tf.int32)
op("RaggedRange", array(0), array([0.3, 1]), array(0.1), gradient=False)
op("SparseReorder", PLACES[::-1], X[:, 0], ints([3, 4], "int64"))
op("SparseReshape", PLACES, ints([3, 4], "int64"), ints([2, -1, 3], "int64"))
op("SparseFillEmptyRows", PLACES[::-1], X[:, 0], ints([5, 4], "int64"), array(7))
for shape in (None, [2, 3, 4], [5, None, 4]):
    case(
        "ragged rows",
        lambda x, splits, shape=shape: tf.RaggedTensor.from_row_splits(x, splits).to_tensor(
            9, shape=shape
        ),
        X,
        ints([0, 2, 2, 3]),
        declarations=RANKED,
    )
case(
    "ragged ids",
    lambda x, outer, inner: tf.RaggedTensor.from_nested_value_rowids(x, [outer, inner]).to_tensor(),
    floats(4),
    ints([0, 2, 2]),
    ints([0, 0, 2, 2]),
    declarations=RANKED,
)
case(
    "embedding_lookup_sparse",
    lambda x, places, ids: tf.nn.safe_embedding_lookup_sparse(
        x, tf.SparseTensor(places, ids, [4, 4])
    ),
    X,
    PLACES,
    ints([2, -1, 0], "int64"),
    declarations=RANKED,
)

# Counting.
op("UniqueWithCounts", array([3, np.nan, 1, 3, np.nan, 0, -0.0]), out_idx=tf.int64, gradient=False)
op("Unique", ints([]))
op("UniqueWithCountsV2", ints([[2, 1, 2, 2], [0, 5, 0, 1]]), axis=[-1])
op("UniqueV2", ints([2, 1, 2]), axis=ints([]))
op("ListDiff", ints([5, 1, 5, 2]), ints([2, 7]))
BINS = ints([[1, 3, 1], [9, 0, 3]])
for weights in (floats(2, 3), floats(0)):
    op("Bincount", BINS, ints(4), weights, gradient=False)
    op("DenseBincount", BINS, ints(5), weights, gradient=False)
op("DenseBincount", BINS, size=4, weights=ints([]), binary_output=True)
op("HistogramFixedWidth", SPECIAL[:6], array([-1, 2.5]), ints(7))
op("HistogramFixedWidth", SIGNED[:6], ints([-4, 5]), nbins=4, dtype=tf.int64)
op("Bucketize", SPECIAL[:-1], boundaries=[0, 0.5, 0.5, 50])
op("Bucketize", SIGNED, boundaries=[-1.5, 4])
for name in ("LowerBound", "UpperBound"):
    op(name, ints([[0, 3, 3, 9], [1, 2, 3, 4]]), ints([[3, 10], [0, 2]]))

# Matrices.
for flags in both("transpose_a", "transpose_b"):
    op("MatMul", *SQUARES, **flags)
for flags in both("adj_x", "adj_y"):
    op("BatchMatMulV2", SQUARES[:, None], SQUARES, **flags)
op("BatchMatMulV3", *ints(SQUARES * 20, "int8"), Tout=tf.int32)
op("SparseMatMul", *SQUARES, transpose_a=True, b_is_sparse=True)
case("Einsum", lambda a, b: tf.einsum("...ij,kj->...ki", a, b), CUBE, X)
case("Einsum", lambda a: tf.einsum("bii->ib", a), SQUARES, gradient=False)
op("Cross", *SQUARES)
op("MatrixInverse", SQUARES, adjoint=True)
op("MatrixSolve", SQUARES, CUBE, adjoint=True)
for flags in both("lower", "adjoint"):
    op("MatrixTriangularSolve", SQUARES, X, **flags)
for x, fast in itertools.product([floats(4, 3), floats(2, 3)], [False, True]):
    op("MatrixSolveLs", x, x[:, :2] ** 2, l2_regularizer=np.float64(0.5), fast=fast, gradient=fast)
op("MatrixDeterminant", SQUARES)
op("LogMatrixDeterminant", -SQUARES)
op("Cholesky", SQUARES + 3 * np.eye(3, dtype="float32"))
op("Lu", floats(3, 4, 4), output_idx_type=tf.int64, gradient=False)
case(
    "SelfAdjointEigV2",
    lambda a: [tf.abs(part) for part in tf.linalg.eigh(a)],
    SQUARES,
    gradient=False,
)
case("SelfAdjointEigV2", tf.linalg.eigvalsh, SQUARES)
case("Svd", lambda a: [tf.abs(part) for part in tf.linalg.svd(a)], CUBE)
case("Svd", lambda a: tf.linalg.svd(a, compute_uv=False), CUBE)
case("Qr", lambda a: [tf.abs(part) for part in tf.linalg.qr(a)], CUBE)
case("expm", tf.linalg.expm, floats(3, 3), gradient=False)
op("MatrixBandPart", CUBE, ints(1), ints(-1))
op("Diag", X)
op("DiagPart", floats(2, 3, 2, 3))
ALIGNMENTS = ["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"]
for k, align in [
    *itertools.product([(-2, 2)], ALIGNMENTS),
    (-1, "RIGHT_LEFT"),
    ((1, 2), "RIGHT_LEFT"),
    ((-2, -1), "LEFT_RIGHT"),
]:
    packed = raw.MatrixDiagPartV3(input=CUBE, k=k, padding_value=7.0, align=align).numpy()
    op("MatrixDiagPartV3", CUBE, k=k, padding_value=7.0, align=align)
    op("MatrixSetDiagV3", -CUBE, packed, k=k, align=align, declarations=FIXED)
    for rows, columns in [(-1, -1), (3, 4), (-1, 4)]:
        op(
            "MatrixDiagV3",
            packed,
            k=k,
            num_rows=rows,
            num_cols=columns,
            padding_value=2.0,
            align=align,
            declarations=FIXED,
        )
op("MatrixDiagPartV2", CUBE, k=(-1, 2), padding_value=0.0, gradient=False)
op("MatrixSetDiagV2", CUBE, floats(2, 2, 3), k=(1, 2), gradient=False, declarations=FIXED)
op(
    "MatrixDiagV2",
    X,
    k=(0, 2),
    num_rows=-1,
    num_cols=-1,
    padding_value=0.0,
    gradient=False,
    declarations=FIXED,
)

# Fake quantisation.
LEVELS = np.linspace(-3, 3, 60, dtype="float32").reshape(20, 3)
for (low, high), narrow in itertools.product(
    [(-1.1, 2), (0.5, 2), (-2, -1), (-1, 1)], [False, True]
):
    op("FakeQuantWithMinMaxArgs", LEVELS, min=low, max=high, narrow_range=narrow)
    op("FakeQuantWithMinMaxVars", LEVELS, array(low), array(high), num_bits=3, narrow_range=narrow)
op("FakeQuantWithMinMaxVars", LEVELS, array(0), array(0))
op("FakeQuantWithMinMaxVarsPerChannel", LEVELS, array([-1, 0, -2]), array([1, 2, 0.3]), num_bits=4)
for flags in both("signed_input", "range_given", "narrow_range"):
    op("QuantizeAndDequantizeV2", LEVELS, input_min=-1.0, input_max=2.0, num_bits=4, **flags)
op("QuantizeAndDequantizeV3", LEVELS, input_min=-2.0, input_max=1.0, num_bits=5)
op("QuantizeAndDequantizeV4", LEVELS, input_min=-1.0, input_max=2.0, range_given=True)
op(
    "QuantizeAndDequantizeV3",
    LEVELS,
    input_min=[-1.0, 0, -2],
    input_max=[1, 2, 0.3],
    num_bits=6,
    axis=1,
)
op("QuantizeAndDequantizeV2", LEVELS, input_min=0.0, input_max=0.0, round_mode="HALF_UP")
op("QuantizeAndDequantizeV2", X, input_min=[0.0] * 3, input_max=[0.0] * 3, axis=0)

# Random numbers from a seed.
SEED = ints([-7, 2**31 - 1])
for name, dtype in itertools.product(
    ["uniform", "normal", "truncated_normal"], ["float16", "float32", "float64"]
):
    draw = getattr(tf.random, f"stateless_{name}")
    case(
        name,
        lambda shape, seed, draw=draw, dtype=dtype: draw(shape, seed, dtype=dtype),
        ints([5, 7]),
        SEED,
    )
op("StatelessRandomUniform", SEED.astype("int64") << 20, shape=[3], dtype=tf.bfloat16)
op("StatelessRandomNormal", SEED, shape=ints([]))
op(
    "StatelessRandomUniformV2",
    ints([5], "uint64"),
    ints([2**64 - 2, 1], "uint64"),
    shape=[20],
    alg=1,
)
for dtype in ("int32", "int64"):
    op("StatelessRandomUniformInt", SEED, ints(-9, dtype), ints(2**31 - 1, dtype), shape=[7])
    op("StatelessRandomUniformFullInt", SEED, shape=[7], dtype=dtype)

# What Python's functions are made of.
case("tensordot", lambda a, b: tf.tensordot(a, b, [[2], [1]]), CUBE, X)
case("boolean_mask", lambda x: tf.boolean_mask(x, x[:, 0] > 0), X, declarations=RANKED)
case("repeat", lambda x, counts: tf.repeat(x, counts, 0), X, ints([2, 0, 1]))
case("sequence_mask", tf.sequence_mask, ints([1, 3, 0]))
case("sort", lambda x: tf.sort(x, 0), X)
case("eye", lambda x: tf.eye(tf.shape(x)[0], tf.shape(x)[1]), X)
case("frame", lambda x: tf.signal.frame(x, 5, 2, pad_end=True), floats(2, 11))
case("overlap_and_add", lambda x: tf.signal.overlap_and_add(x, 3), CUBE)
case("logsumexp", lambda x: tf.reduce_logsumexp(x, -1), X)
for name, function in {
    "argsort": tf.argsort,
    "count_nonzero": tf.math.count_nonzero,
    "moments": lambda x: tf.nn.moments(x, [0]),
    "norm": lambda x: tf.norm(x, axis=-1),
    "pinv": tf.linalg.pinv,
    "searchsorted": lambda x: tf.searchsorted(tf.sort(x), x),
    "linspace": lambda x: tf.linspace(x[0], x[1], 4, axis=-1),
    "meshgrid": lambda x: tf.meshgrid(x[0], x[:, 0]),
    "trace": tf.linalg.trace,
    "bincount": lambda x: tf.math.bincount(tf.cast(abs(x) * 3, "int32")),
    "confusion_matrix": lambda x: tf.math.confusion_matrix(tf.argmax(x), tf.argmin(x)),
    "take_along_axis": lambda x: tf.experimental.numpy.take_along_axis(x, tf.argsort(x), 1),
    "segment_mean": lambda x: tf.math.unsorted_segment_mean(x, [1, 1, 0], 3),
    "gather_nd": lambda x: tf.gather_nd(x, [[1], [0], [3]], batch_dims=1),
}.items():
    case(name, function, X, declarations=RANKED)

# Complex numbers on the way to real ones.
signal, WAVE = tf.signal, floats(2, 64)


def of_complex(name, function, *arrays, **options):
    def parts(*xs):
        z = function(*(tf.complex(x, tf.reverse(x, [0]) * 0.5) for x in xs))
        return tf.math.real(z), tf.math.imag(z)

    case(f"complex {name}", parts, *arrays, **options)


for name in ["fft", "ifft", "fft2d", "ifft3d"]:
    of_complex(name, getattr(signal, name), CUBE)
of_complex(
    "arithmetic",
    lambda a, b: (
        tf.exp(a) * tf.math.conj(b) / (a - b)
        + -b * [1j, 2, 3, 4]
        + tf.constant(2j, "complex64", [3, 1])
    ),
    X,
    CUBE,
)
of_complex("moves", lambda z: tf.transpose(tf.concat([z, z[..., ::-2]], -1))[:, None], X)
of_complex("lists", lambda z: tf.stack(tf.split(tf.gather(z, [0, 3], axis=1), 2, -1), -1), X)
of_complex("sum", lambda z: tf.reshape(tf.reduce_sum(z, -1), tf.shape(z)[:1]), X)
of_complex("cast", lambda z: tf.cast(tf.cast(tf.cast(z, "complex128"), "float32"), "complex64"), X)
case("complex stft", lambda x: tf.abs(signal.stft(x, 16, 8, pad_end=True)), WAVE)
case("complex angle", lambda x: tf.math.angle(signal.rfft(x, [7])[:, 1:]), X)
case(
    "complex round trip",
    lambda x: signal.irfft2d(signal.rfft2d(x, [4, 3]), [4, 5]),
    CUBE,
    gradient=False,
)
case("complex inverse_stft", lambda x: signal.inverse_stft(signal.stft(x, 16, 8), 16, 8), WAVE)
case("complex dct", lambda x: signal.dct(x, norm="ortho"), X, declarations=RANKED)


def listed(results):
    return tf.nest.flatten(results)


def weights_for(y):
    """So that the gradient tells the elements of a result apart."""
    return np.linspace(0.5, 1.5, y.size).reshape(y.shape).astype(y.dtype)


def is_float(value):
    return tf.as_dtype(value.dtype).is_floating


def expected(function, arrays, gradient):
    xs = [tf.constant(x) for x in arrays]
    with tf.GradientTape() as tape:
        tape.watch(varied := [x for x in xs if is_float(x)])
        ys = listed(function(*xs))
    smooth = [y for y in ys if is_float(y)]
    if not (gradient and varied and smooth):
        return [y.numpy() for y in ys], []
    seeds = [tf.constant(weights_for(y.numpy())) for y in smooth]
    slopes = tape.gradient(smooth, varied, seeds, unconnected_gradients="zero")
    return [y.numpy() for y in ys], [tf.convert_to_tensor(slope).numpy() for slope in slopes]


def imported(function, arrays, declared):
    with tf.Graph().as_default() as graph:
        xs = [tf.compat.v1.placeholder(x.dtype, declared(x), f"x{i}") for i, x in enumerate(arrays)]
        names = [tf.identity(y, f"y{i}").op.name for i, y in enumerate(listed(function(*xs)))]
    model = graph.as_graph_def().SerializeToString()
    sd = import_tensorflow(model, inputs=[x.op.name for x in xs], outputs=names)
    return sd, dict(zip(sd.inputs, arrays, strict=True))


def assert_same(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if is_float(want):
        tolerance = {2: 2e-3, 4: 1e-4, 8: 1e-9}[want.itemsize]
        np.testing.assert_allclose(got.astype(float), want.astype(float), tolerance, tolerance / 10)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("function", "arrays", "gradient", "declarations"), CASES)
def test_values_and_gradients(function, arrays, gradient, declarations):
    values, slopes = expected(function, arrays, gradient)
    for declared in declarations:
        sd, feeds = imported(function, arrays, declared)
        results = [sd[name] for name in sd.outputs]
        if slopes:
            pairs = zip(results, values, strict=True)
            loss = sum(sd.sum(y * weights_for(value)) for y, value in pairs if is_float(value))
            results += sd.gradients(loss, [name for name, x in feeds.items() if is_float(x)])
        found = sd.compile(list(feeds), results)(*feeds.values())
        for got, want in zip(found, values + slopes, strict=True):
            assert_same(got, want)


def attention_mask(x):
    batch, time = tf.shape(x)[0], tf.shape(x)[1]
    causal = tf.linalg.band_part(tf.ones((time, time)), -1, 0)
    return tf.tile(causal[None], [batch, 1, 1]) + tf.one_hot(tf.range(time), time)


def in_blocks(x):
    batch, time, _ = tf.unstack(tf.shape(x))
    padded = tf.pad(x, [[0, 0], [0, -time % 4], [0, 0]])
    return tf.reshape(padded, [batch, tf.shape(padded)[1] // 4, 4, -1])


def by_a_fraction(x):
    kept = tf.cast(tf.math.ceil(tf.cast(tf.shape(x)[1], "float32") * 0.6), "int32")
    return tf.slice(x, [0, tf.shape(x)[1] - kept, 0], [-1, tf.maximum(kept - 1, 1), 2])


SHAPE_ARITHMETIC = {
    "mask": attention_mask,
    "blocks": in_blocks,
    "fraction": by_a_fraction,
    "tensordot": lambda x: tf.tensordot(x, X, [[2], [1]]),
    "positions": lambda x: x + tf.constant(floats(50, 4))[: tf.shape(x)[1]],
    "last": lambda x: tf.reduce_max(x, 1) + x[:, tf.shape(x)[1] - 1],
    "halves": lambda x: tf.split(x, [tf.shape(x)[1] // 2, -1], 1)[1],
    "broadcast": lambda x: tf.zeros(tf.broadcast_dynamic_shape(tf.shape(x), [1, 1])),
    "repeat": lambda x: tf.repeat(x, 2, 1),
    "roll": lambda x: tf.roll(x, tf.shape(x)[1] // 2, 1),
    "gather": lambda x: tf.gather(x, tf.argmax(x, 1), batch_dims=1),
    "frames": lambda x: signal.frame(x, 4, 2, pad_end=True, axis=1),
    "eye": lambda x: tf.eye(tf.shape(x)[1], batch_shape=tf.shape(x)[:1]),
}


@pytest.mark.parametrize("function", SHAPE_ARITHMETIC.values(), ids=SHAPE_ARITHMETIC)
def test_one_plan_serves_all_batches_and_lengths(function):
    sd, _ = imported(function, [CUBE], lambda _: (None, None, 4))
    with counting_plans() as plans:
        for x in (floats(2, 9, 4), floats(3, 14, 4), floats(5, 7, 4)):
            want = function(tf.constant(x)).numpy()
            assert_same(sd.output({"x0": x})["y0"], want)
            assert len(sd["y0"].shape) == want.ndim
    assert len(plans) == 1
