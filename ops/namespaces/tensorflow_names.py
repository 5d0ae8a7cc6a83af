"""Further TensorFlow names of ops: older versions, special cases, and forms that take a rule."""

from samediff.graph import registry

NAMES = {
    "Reciprocal": "Inv",
    "add": "Add BiasAdd",
    "add_n": "AccumulateNV2",
    "and": "BitwiseAnd",
    "batch_norm": "FusedBatchNorm FusedBatchNormV2",
    "batch_to_space": "BatchToSpace",
    "bool_not": "Invert",
    "concat": "Concat ParallelConcat",
    "cond": "StatelessIf",
    "conv2d": "DepthwiseConv2dNative",
    "conv_transpose2d": "Conv2DBackpropInput",
    "conv_transpose3d": "Conv3DBackpropInputV2",
    "det": "BatchMatrixDeterminant",
    "divide": "Div",
    "dynamic_stitch": "ParallelDynamicStitch",
    "fmod": "Mod",
    "gather": "Gather ResourceGather",
    "getitem": "StridedSlice Slice",
    "identity": "Copy CopyHost DeepCopy Snapshot",
    "inv": "BatchMatrixInverse",
    "local_response_norm": "LRN",
    "lu": "Lu",
    "matmul": "MatMul BatchMatMul BatchMatMulV3",
    "max_pool2d": "MaxPoolV2",
    "max_pool_with_argmax": "MaxPoolWithArgmax",
    "non_max_suppression": "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV4",
    "nonzero": "Where",
    "or": "BitwiseOr",
    "pad": "Pad MirrorPad",
    "round": "Rint",
    "scatter": "ScatterUpdate ScatterAdd ScatterSub ScatterMul ScatterDiv ScatterMin ScatterMax",
    "scatter_nd": "ScatterNd TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax",
    "segment_reduce": """UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin
        UnsortedSegmentMax SegmentSum SegmentProd SegmentMin SegmentMax SegmentMean""",
    "set_diagonal": "BatchMatrixSetDiag",
    "slogdet": "LogMatrixDeterminant",
    "softmax_cross_entropy": "SoftmaxCrossEntropyWithLogits",
    "space_to_batch": "SpaceToBatch",
    "sparse_softmax_cross_entropy": "SparseSoftmaxCrossEntropyWithLogits",
    "split": "Split",
    "svd": "Svd",
    "top_k": "TopK",
    "unique": "Unique UniqueV2 UniqueWithCounts UniqueWithCountsV2",
    "where": "Select",
    "while": "While StatelessWhile",
    "xor": "BitwiseXor",
}


def add_tensorflow_names() -> None:
    for op_name, names in NAMES.items():
        for name in names.split():
            registry.add_name(registry.by_name(op_name), "TensorFlow", name)
