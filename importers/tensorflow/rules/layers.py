"""Activations, biases, normalisations, the cross-entropies, and choosing among scores."""

from samediff import ops
from samediff.graph.dtypes import FLOAT32, FLOATS, INT32, DType
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import relu_in_dtype
from samediff.importers.formats import TENSORFLOW
from samediff.importers.tensorflow.rules.windows import Layout, Layout2D, has_channels_last


@TENSORFLOW.rule("Relu")
def relu(x: SDVariable) -> SDVariable:
    return relu_in_dtype(x)


@TENSORFLOW.rule("Relu6")
def relu6(x: SDVariable) -> SDVariable:
    return ops.nn.relu6(x) if x.dtype in FLOATS else ops.math.clip(x, 0, 6)


@TENSORFLOW.rule("LeakyRelu")
def leaky_relu(x: SDVariable, *, alpha: float = 0.2) -> SDVariable:
    return ops.nn.leaky_relu(x, alpha)


@TENSORFLOW.rule("BiasAdd", "BiasAddV1")
def bias_add(x: SDVariable, bias: SDVariable, *, data_format: Layout2D = "NHWC") -> SDVariable:
    if has_channels_last(data_format):
        return x + bias
    return x + ops.base.expand_dims(bias, range(1, x.rank - 1))


@TENSORFLOW.rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    x: SDVariable,
    scale: SDVariable,
    offset: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: Layout = "NHWC",
    is_training: bool = True,
    U: DType = FLOAT32,  # That of `scale`.
) -> list[SDVariable]:
    """The further results are the running statistics after this batch."""
    axis = -1 if has_channels_last(data_format) else 1
    wide = x if x.dtype == scale.dtype else ops.base.cast(x, scale.dtype)
    running = () if is_training else (mean, variance)
    y = ops.nn.batch_norm(
        wide, scale, offset, *running, axis=axis, epsilon=epsilon, frozen=not is_training
    )
    y = y if y.dtype == x.dtype else ops.base.cast(y, x.dtype)
    if not is_training:
        return [y, *running]
    before, after = (-1, 1) if axis == -1 else (ops.base.size(x, 0), -1)
    grouped = ops.base.reshape(wide, [before, ops.base.size(scale), after])
    count = ops.base.cast(ops.base.size(grouped, (0, 2)), wide.dtype)
    batch_mean, biased = ops.math.moments(grouped, (0, 2))
    news = [batch_mean, biased * (count / ops.math.maximum(count - 1, 1))]
    if exponential_avg_factor == 1:  # The old statistics may be empty then.
        return [y, *news]
    pairs = zip(news, (mean, variance), strict=True)
    return [y, *(old + exponential_avg_factor * (new - old) for new, old in pairs)]


@TENSORFLOW.rule("BatchNormWithGlobalNormalization")
def batch_norm_with_global_normalization(
    x: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    beta: SDVariable,
    gamma: SDVariable,
    *,
    variance_epsilon: float,
    scale_after_normalization: bool,
) -> SDVariable:
    gain = gamma if scale_after_normalization else None
    return ops.nn.batch_norm(
        x, gain, beta, mean, variance, axis=-1, epsilon=variance_epsilon, frozen=True
    )


@TENSORFLOW.rule("LRN")
def local_response_norm(
    x: SDVariable,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> SDVariable:
    size = 2 * depth_radius + 1
    return ops.cnn.local_response_norm(
        x, size, alpha=alpha * size, beta=beta, bias=bias, channels_last=True
    )


@TENSORFLOW.rule("SoftmaxCrossEntropyWithLogits")
def softmax_cross_entropy(logits: SDVariable, labels: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The operands broadcast. The second result is the gradient, if the labels sum to 1."""
    shape = ops.base.shape(logits + labels)
    logits, labels = ops.base.broadcast_to(logits, shape), ops.base.broadcast_to(labels, shape)
    loss = ops.loss.softmax_cross_entropy(labels, logits, reduction="none")
    return loss, ops.nn.softmax(logits) - labels


@TENSORFLOW.rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_softmax_cross_entropy(
    logits: SDVariable, labels: SDVariable
) -> tuple[SDVariable, SDVariable]:
    loss = ops.loss.sparse_softmax_cross_entropy(labels, logits, reduction="none")
    return loss, ops.nn.softmax(logits) - is_class(labels, logits)


def is_class(labels: SDVariable, scores: SDVariable) -> SDVariable:
    """For each of the scores, whether its place along the last axis is its row's label."""
    return ops.math.equal(labels[..., None], ops.base.arange(ops.base.size(scores, -1)))


@TENSORFLOW.rule("InTopKV2")
def in_top_k_v2(scores: SDVariable, targets: SDVariable, k: SDVariable | int) -> SDVariable:
    """Ties at the boundary are in. A target out of range or in a row that is not finite is out."""
    is_target = is_class(targets, scores)
    own = ops.base.sum(ops.base.where(is_target, scores, 0), -1, keepdims=True)
    can_tell = ops.base.any(is_target, -1) & ops.base.all(ops.math.isfinite(scores), -1)
    return can_tell & (ops.base.count_nonzero(scores > own, -1) < k)


@TENSORFLOW.rule("InTopK")
def in_top_k(scores: SDVariable, targets: SDVariable, *, k: int) -> SDVariable:
    return in_top_k_v2(scores, targets, k)


@TENSORFLOW.rule("TopKV2")
def top_k_v2(
    x: SDVariable, k: SDVariable | int, *, sorted: bool = True, index_type: DType = INT32
) -> tuple[SDVariable, SDVariable]:
    """Without `sorted` any order will do, and so the sorted one does."""
    values, indices = ops.nn.top_k(x, k)
    return values, ops.base.cast(indices, index_type)


@TENSORFLOW.rule("TopK")
def top_k(x: SDVariable, *, k: int, sorted: bool = True) -> tuple[SDVariable, SDVariable]:
    return top_k_v2(x, k)


@TENSORFLOW.rule("NthElement")
def nth_element(x: SDVariable, n: SDVariable, *, reverse: bool = False) -> SDVariable:
    return ops.nn.top_k(x, n + 1, largest=reverse)[0][..., -1]
