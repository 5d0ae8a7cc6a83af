"""What each op gives. A graph does not say how many results a node has, or what they are called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from samediff.errors import ModelFormatError

# "name*attribute" is a list whose length the attribute gives, as a number or as a list of dtypes.
# "name?" is a by-product, which a rule has to give only if the model uses it.
_STATISTICS = "y batch_mean? batch_variance? reserve_space_1? reserve_space_2?"
_RESULTS = {
    "BlockLSTM BlockLSTMV2 LSTMBlockCell": "i cs f o ci co h",
    "BroadcastGradientArgs": "r0 r1",
    "Case If StatelessCase StatelessIf PartitionedCall StatefulPartitionedCall": "output*Tout",
    "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
    "ConcatOffset": "offset*N",
    "CTCGreedyDecoder": "decoded_indices decoded_values decoded_shape log_probability",
    "CTCLoss CTCLossV2": "loss gradient?",
    "CudnnRNN CudnnRNNV2 CudnnRNNV3": "output output_h output_c reserve_space? host_reserved?",
    "DynamicPartition": "outputs*num_partitions",
    "FusedBatchNorm FusedBatchNormV2": _STATISTICS,
    "FusedBatchNormV3": f"{_STATISTICS} reserve_space_3?",
    "GRUBlockCell": "r u c h",
    "IdentityN While StatelessWhile": "output*T",
    "IteratorGetNext IteratorGetNextSync": "components*output_types",
    "ListDiff": "out idx",
    "LogMatrixDeterminant": "sign log_abs_determinant",
    "Lu": "lu p",
    "MaxPoolWithArgmax": "output argmax",
    "Merge RefMerge": "output value_index?",
    "NonMaxSuppressionV4": "selected_indices valid_outputs",
    "NonMaxSuppressionV5": "selected_indices selected_scores valid_outputs",
    "Qr": "q r",
    "RaggedRange": "rt_nested_splits rt_dense_values",
    "SelfAdjointEigV2": "e v",
    "ShapeN": "output*N",
    "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits": "loss backprop",
    "SparseFillEmptyRows": "output_indices output_values empty_row_indicator reverse_index_map?",
    "SparseReshape": "output_indices output_shape",
    "Split SplitV": "output*num_split",
    "StatelessRandomGetKeyCounter": "key counter",
    "StatelessRandomGetKeyCounterAlg": "key counter alg",
    "Svd": "s u v",
    "Switch RefSwitch": "output_false output_true",
    "TensorArrayConcat TensorArrayConcatV2 TensorArrayConcatV3": "value lengths",
    "TensorArrayV3": "handle flow",
    "TensorListConcat TensorListConcatV2": "tensor lengths",
    "TensorListPopBack": "output_handle tensor",
    "TopK TopKV2": "values indices",
    "Unique UniqueV2": "y idx",
    "UniqueWithCounts UniqueWithCountsV2": "y idx count",
    "Unpack": "output*num",
}
_BY_OP = {op: results.split() for ops, results in _RESULTS.items() for op in ops.split()}
RESULT_LIMIT = 100_000


def results_of(op_type: str, attributes: Mapping[str, Any]) -> list[tuple[str, bool]]:
    """For each result of an op that has several, its group's name and whether a rule gives it."""
    found = []
    for result in _BY_OP.get(op_type, ()):
        name, _, counter = result.rstrip("?").partition("*")
        count = attributes.get(counter, 0) if counter else 1
        count = len(count) if isinstance(count, tuple) else count
        if not isinstance(count, int) or count > RESULT_LIMIT:
            raise ModelFormatError(f"expected {RESULT_LIMIT} results at most, got {count!r}")
        has_vectors = attributes.get("compute_uv", True) and attributes.get("compute_v", True)
        found += [(name, not result.endswith("?") and (has_vectors or not found))] * count
    return found
