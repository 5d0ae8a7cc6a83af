"""Ops that draw afresh on each call.

They draw from the graph's own generator. So `seed` and `seed2`, which choose among TensorFlow's
streams of numbers, make no difference to what is drawn.
"""

from samediff import ops
from samediff.graph.dtypes import FLOAT64, INT64, DType
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.ops.elementwise.special import special_function
from samediff.ops.stochastic.distributions import valid

# A binomial of so many trials is a Poisson distribution to within the rate over this number.
_TRIALS = 2**52


@TENSORFLOW.rule("RandomUniform", is_random=True)
def uniform(shape: SDVariable, *, dtype: DType, seed: int = 0, seed2: int = 0) -> SDVariable:
    return ops.random.uniform(shape=shape, dtype=dtype)


@TENSORFLOW.rule("RandomStandardNormal", is_random=True)
def normal(shape: SDVariable, *, dtype: DType, seed: int = 0, seed2: int = 0) -> SDVariable:
    return ops.random.normal(shape=shape, dtype=dtype)


@TENSORFLOW.rule("TruncatedNormal", is_random=True)
def truncated(shape: SDVariable, *, dtype: DType, seed: int = 0, seed2: int = 0) -> SDVariable:
    return ops.random.truncated_normal(shape=shape, dtype=dtype)


@TENSORFLOW.rule("RandomUniformInt", is_random=True)
def integers(
    shape: SDVariable, low: SDVariable, high: SDVariable, *, seed: int = 0, seed2: int = 0
) -> SDVariable:
    return ops.random.integers(low, high, shape, dtype=low.dtype)


def _for_each(shape: SDVariable, parameter: SDVariable) -> SDVariable:
    return ops.base.concat([shape, ops.base.shape(parameter)])


@TENSORFLOW.rule("RandomGamma", is_random=True)
def gamma(shape: SDVariable, alpha: SDVariable, *, seed: int = 0, seed2: int = 0) -> SDVariable:
    """By the inverse of the distribution function, which makes it differentiable by `alpha`."""
    levels = ops.random.uniform(shape=_for_each(shape, alpha), dtype=FLOAT64)
    drawn = special_function([ops.base.cast(alpha, FLOAT64), levels], "gammaincinv")
    return ops.base.cast(drawn, alpha.dtype)


@TENSORFLOW.rule("RandomPoisson", "RandomPoissonV2", is_random=True)
def poisson(
    shape: SDVariable,
    rate: SDVariable,
    *,
    dtype: DType = INT64,
    seed: int = 0,
    seed2: int = 0,
) -> SDVariable:
    wide = valid(lambda r: r >= 0, "a rate of 0 or more", ops.base.cast(rate, FLOAT64))
    return ops.random.binomial(_TRIALS, wide / _TRIALS, _for_each(shape, rate), dtype=dtype)


@TENSORFLOW.rule("Multinomial", is_random=True)
def multinomial(
    logits: SDVariable,
    count: SDVariable,
    *,
    output_dtype: DType = INT64,
    seed: int = 0,
    seed2: int = 0,
) -> SDVariable:
    drawn = ops.random.categorical(logits[:, None], [ops.base.size(logits, 0), count])
    return ops.base.cast(drawn, output_dtype)


@TENSORFLOW.rule("RandomShuffle", is_random=True)
def shuffle(x: SDVariable, *, seed: int = 0, seed2: int = 0) -> SDVariable:
    if not x.rank:
        return x
    keys = ops.random.uniform(shape=[ops.base.size(x, 0)], dtype=FLOAT64)
    return ops.base.gather(x, ops.base.argsort(keys))


@TENSORFLOW.rule("RandomCrop", is_random=True)
def crop(image: SDVariable, size: SDVariable, *, seed: int = 0, seed2: int = 0) -> SDVariable:
    return ops.image.random_crop(image, ops.base.concat([size, ops.base.shape(image)[2:]]))
