"""What each op gives. A graph does not say how many results a node has, or what they are called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

# "name*attribute" is a list whose length the attribute gives, as a number or as a list of dtypes.
# "name?" is a by-product, which a rule has to give only if the model uses it.
_STATISTICS = "y batch_mean batch_variance reserve_space_1? reserve_space_2?"
_RESULTS = {
    "BlockLSTM BlockLSTMV2 LSTMBlockCell": "i cs f o ci co h",
    "BroadcastGradientArgs": "r0 r1",
    "Case If StatelessCase StatelessIf PartitionedCall StatefulPartitionedCall": "output*Tout",
    "CombinedNonMaxSuppression": "nmsed_boxes nmsed_scores nmsed_classes valid_detections",
    "ConcatOffset": "offset*N",
    "CTCGreedyDecoder": "decoded_indices decoded_values decoded_shape log_probability",
    "CTCLoss CTCLossV2": "loss gradient",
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
    "SparseReorder": "output_indices output_values",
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


def result_groups(node: Any, signature: Any) -> list[tuple[str, int]]:
    """The name and the length of each group of a node's results, or none if they are unknown.

    A SavedModel has the `signature` of every op that it uses.
    """
    if node.op in _BY_OP:
        groups = [result.rstrip("?").partition("*")[::2] for result in _BY_OP[node.op]]
    else:
        results = signature.output_arg if signature else ()
        groups = [(r.name, r.number_attr or r.type_list_attr) for r in results]
    return [(name, _length(node, counter) if counter else 1) for name, counter in groups]


def _length(node: Any, counter: str) -> int:
    value = node.attr.get(counter)
    return 0 if value is None else max(value.i, len(value.list.type))


def is_given(op_type: str, attributes: Mapping[str, Any], position: int) -> bool:
    """Whether the op's rule gives this result even if the model does not use it."""
    results = _BY_OP.get(op_type, ["?"])
    has_vectors = attributes.get("compute_uv", True) and attributes.get("compute_v", True)
    is_by_product = results[min(position, len(results) - 1)].endswith("?")
    return not is_by_product and (has_vectors or not position)
