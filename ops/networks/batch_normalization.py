"""Batch normalisation, and how its running statistics move."""

from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import composite
from samediff.graph.operands import as_variable
from samediff.graph.signature import Independent, Name, Operand
from samediff.graph.sizes import open_size, product
from samediff.graph.types import TensorType, normalize_axis
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import require_shape
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.options import require_number
from samediff.ops.primitives.views import regroup
from samediff.ops.reducing.reductions import reduce_mean


def _moments(x: SDVariable, axis: int) -> tuple[SDVariable, SDVariable]:
    """The mean and the biased variance of each channel, in a shape that broadcasts with `x`."""
    others = [i for i in range(x.rank) if i != axis]
    mean = reduce_mean(x, others, keepdims=True)
    centred = x - mean
    return mean, reduce_mean(centred * centred, others, keepdims=True)


@composite(onnx_name="BatchNormalization", tensorflow_name="FusedBatchNormV3", dtypes=FLOATS)
def batch_norm(
    x: Operand,
    gain: Operand | None = None,
    bias: Operand | None = None,
    running_mean: Independent | None = None,
    running_variance: Independent | None = None,
    *,
    axis: int = 1,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
    frozen: bool = False,
    name: Name = None,
) -> SDVariable:
    """``(x - mean) / sqrt(variance + epsilon) * gain + bias``, for each channel along `axis`.

    In training mode the mean and the variance are the batch's, and otherwise the running ones.
    Each step of fitting moves those by the fraction `momentum` towards the batch's mean and
    unbiased variance. They are never trained. A `frozen` layer always uses them and leaves them
    alone, and a layer without them always uses the batch's.

    >>> SameDiff().nn.batch_norm([[1.0], [3.0]], [2.0], [10.0], epsilon=0).eval().tolist()
    [[8.0], [12.0]]
    """
    statistics = {"running_mean": running_mean, "running_variance": running_variance}
    _checked_type(x, axis, momentum, epsilon, frozen, gain=gain, bias=bias, **statistics)
    axis = normalize_axis(axis, x.rank)
    shape = [size if i == axis else 1 for i, size in enumerate(x.sizes)]

    def per_channel(vector: SDVariable) -> SDVariable:
        return regroup(cast(vector, x.dtype), shape)

    if (
        running_mean is None
        or running_variance is None
        or (x.graph.current.training and not frozen)
    ):
        mean, variance = _moments(x, axis)
    else:
        mean, variance = per_channel(running_mean), per_channel(running_variance)
    result = (x - mean) * ((1 if gain is None else per_channel(gain)) / sqrt(variance + epsilon))
    return result if bias is None else result + per_channel(bias)


@batch_norm.infers
def _checked_type(
    x: SDVariable,
    axis: int,
    momentum: float,
    epsilon: float,
    frozen: bool,
    **vectors: SDVariable | None,
) -> TensorType:
    require_number("momentum", momentum, least=0, most=1)
    require_number("epsilon", epsilon, least=0)
    given = {what: vector for what, vector in vectors.items() if vector is not None}
    count = len(given.keys() & {"running_mean", "running_variance"})
    if count == 1 or (frozen and not count):
        raise ArgumentError("expected both running_mean and running_variance")
    channels = open_size() if x.type.shape is None else x.sizes[normalize_axis(axis, x.rank)]
    for what, vector in given.items():
        FLOATS.require(vector.dtype, f"values in {what}")
        if vector.type.shape is not None:
            require_shape(what, vector, (channels,))
    return x.type.plain


@composite(dtypes=FLOATS)
def moved_statistics(
    x: Operand, mean: Independent, variance: Independent, axis: int, momentum: float
) -> list[SDVariable]:
    """The running statistics after the batch `x`. What a batch is too small to estimate stays."""
    axis = normalize_axis(axis, x.rank)
    size = product(n for i, n in enumerate(x.sizes) if i != axis)
    count = cast(as_variable(x.graph.current, size), x.dtype)
    batch_mean, biased = _moments(x, axis)

    def moved(old: SDVariable, new: SDVariable, least: int) -> SDVariable:
        new = regroup(cast(new, old.dtype), old.sizes)
        return where(count >= least, (1 - momentum) * old + momentum * new, old)

    return [moved(mean, batch_mean, 1), moved(variance, biased * (count / (count - 1)), 2)]
