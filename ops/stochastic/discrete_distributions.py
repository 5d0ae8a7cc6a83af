"""Random whole numbers. Parameters broadcast to `shape`, which by default is their own."""

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOAT64, INT64, INTEGERS, as_dtype, widened
from samediff.graph.op import Gradients, composite
from samediff.graph.registry import Family
from samediff.graph.signature import Independent, Indices, Name, Operand
from samediff.graph.sizes import Shape, product
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.shaping import flattened, shape_of
from samediff.ops.control.tracing import while_loop
from samediff.ops.elementwise.arithmetic import floor, minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import exp, log, log1p, sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import expand, narrow, regroup, unwindow
from samediff.ops.reducing.reductions import reduce_any, reduce_max
from samediff.ops.stochastic.distributions import (
    drawn_shape,
    probability,
    random_options,
    uniform,
    valid,
)
from samediff.ops.stochastic.generator import below_one, up_to_one, words

_UINT64 = np.dtype("uint64")
_LEAST_MEAN_TO_REJECT = 10


@composite(**random_options(op_name="distribution_bernoulli", op_num=7, onnx_name="Bernoulli"))
def bernoulli(
    p: Operand = 0.5,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike | None = None,
    name: Name = None,
) -> SDVariable:
    """1 with probability `p`, and else 0, in any dtype. By default it is that of `p`."""
    sizes, wide = drawn_shape(shape, p), widened(p.dtype)
    is_one = up_to_one(p.graph.current, sizes, wide) <= cast(probability(p, "p"), wide)
    return cast(is_one, p.dtype if dtype is None else dtype)


@composite(op_name="random_integers", tensorflow_name="RandomUniformInt", is_random=True)
def integers(
    low: Indices,
    high: Indices,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike = "int64",
    name: Name = None,
) -> SDVariable:
    """Each integer from `low` up to, but not including, `high` with the same probability."""
    sizes, result = drawn_shape(shape, low, high), as_dtype(dtype)
    INTEGERS.require(result, "values as the dtype")
    low = valid(lambda low, high: low < high, "low to be below high", low, high)
    least, most, fits = np.iinfo(result).min, np.iinfo(result).max, f"bounds that fit {result}"
    if np.iinfo(low.dtype).min < least:
        low = valid(lambda low: low >= least, fits, low)
    if np.iinfo(high.dtype).max > most + 1:
        high = valid(lambda high: high <= most + 1, fits, high)
    # The upper half of the product of 64 random bits and the span, which needs no division.
    start = cast(low, _UINT64)
    span = cast(high, _UINT64) - start
    a, b = (cast(word, _UINT64) for word in words(low.graph.current, sizes))
    c, d = span >> 32, span & 0xFFFFFFFF
    middle = a * d + ((b * d) >> 32)
    return cast(start + a * c + (middle >> 32) + ((b * c + (middle & 0xFFFFFFFF)) >> 32), result)


def _sample_shape(logits: SDVariable, shape: SDVariable | None) -> Shape:
    if not logits.rank or logits.graph.facts.at_most(1, logits.sizes[-1]) is False:
        raise ShapeError(f"expected logits with classes along a last axis, got {logits.shape}")
    with logits.graph.current.child() as trial:
        return drawn_shape(shape, trial.parameter(TensorType(INT64, logits.sizes[:-1])))


@composite(**random_options(op_name="random_categorical"))
def categorical(logits: Operand, shape: Indices | None = None, *, name: Name = None) -> SDVariable:
    """Indices into the last axis, as int64, with the probabilities ``softmax(logits)``.

    The other axes of `logits` broadcast to `shape`. A logit of minus infinity is never drawn.

    >>> SameDiff().random.categorical([float("-inf"), 0.0], (3,)).eval().tolist()
    [1, 1, 1]
    """
    graph, sizes = logits.graph.current, _sample_shape(logits, shape)
    *batch, classes = logits.sizes
    count, width = product(batch), 1
    while graph.facts.at_most(classes, width) is False:
        width *= 2
    logits = regroup(cast(logits, widened(logits.dtype)), (count, classes))
    top = valid(
        lambda top: abs(top) < np.inf, "a finite largest logit", reduce_max(logits, 1, True)
    )
    # A tree of sums, in which entry i of a level has the children i and i + its width.
    levels = [unwindow(exp(logits - top), (0, 0), (1, 1), (count, width))]
    while (width := width // 2) > 0:
        levels.append(narrow(levels[-1], 1, 0, width) + narrow(levels[-1], 1, width, width))

    flat = (product(sizes),)
    rows = regroup(expand(regroup(iota.on(graph)(count), batch), sizes), flat)

    def entries(level: SDVariable, index: SDVariable) -> SDVariable:
        return take(flattened(level), rows * level.sizes[1] + index, 0)

    index = rows * 0
    rest = regroup(below_one(graph, sizes, logits.dtype), flat) * entries(levels.pop(), index)
    for level in reversed(levels):
        half = level.sizes[1] // 2
        left = entries(level, index)
        # Rounding must not lead to a class without weight.
        goes_right = (rest >= left) & (entries(level, index + half) > 0)
        index, rest = where(goes_right, index + half, index), where(goes_right, rest - left, rest)
    return regroup(index, sizes)


@categorical.infers
def _categorical_type(logits: SDVariable, shape: SDVariable | None) -> TensorType:
    return TensorType(INT64, _sample_shape(logits, shape))


def _by_search(n: SDVariable, p: SDVariable, is_wanted: SDVariable, shape: Shape) -> SDVariable:
    """Take the probabilities of 0, 1, 2 and so on from a uniform number until it is used up."""
    graph, odds = n.graph.current, p / (1 - p)

    def goes_on(k: SDVariable, mass: SDVariable, rest: SDVariable) -> SDVariable:
        return (rest >= mass) & (mass > 0) & (k < n)

    def step(k: SDVariable, mass: SDVariable, rest: SDVariable) -> list[SDVariable]:
        moves = goes_on(k, mass, rest)
        following = mass * odds * (n - k) / (k + 1)
        return [where(moves, k + 1, k), where(moves, following, 0), rest - mass]

    first = where(is_wanted, exp(n * log1p(-p)), 0)
    start = [expand(n * 0, shape), expand(first, shape), below_one(graph, shape, FLOAT64)]
    return while_loop(graph, lambda *state: reduce_any(goes_on(*state)), step, start)[0]


def _stirling_error(k: SDVariable) -> SDVariable:
    """What ``log(k!)`` has beyond ``(k + 1/2) log(k + 1) - (k + 1)`` and a constant."""
    r = 1 / (k + 1)
    return r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))


def _by_rejection(n: SDVariable, p: SDVariable, is_wanted: SDVariable, shape: Shape) -> SDVariable:
    """BTRS, from Hoermann, "The generation of binomial random variates", 1993."""
    spread, mode = sqrt(n * p * (1 - p)), floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p

    def attempt(drawn: SDVariable) -> SDVariable:
        u, v = (uniform(0, 1, shape_of(drawn), dtype=FLOAT64) for _ in range(2))
        edge = 0.5 - abs(u - 0.5)
        k = floor((2 * a / edge + b) * (u - 0.5) + (n * p + 0.5))
        # The log of k's probability over the mode's, in terms that stay small for a large n.
        ratio = (
            (mode + 0.5) * log1p((mode - k) / (k + 1))
            + (n - mode + 0.5) * log1p((k - mode) / (n - k + 1))
            + (k - mode) * log(p / (1 - p) * (n - k + 1) / (k + 1))
            + (_stirling_error(mode) + _stirling_error(n - mode))
            - (_stirling_error(k) + _stirling_error(n - k))
        )
        is_under = log(v * ((2.83 + 5.1 / b) * spread) / (a / (edge * edge) + b)) <= ratio
        return where((drawn < 0) & (k >= 0) & (k <= n) & is_under, k, drawn)

    missing = expand(-cast(is_wanted, FLOAT64), shape)
    return while_loop(n.graph.current, lambda k: reduce_any(k < 0), attempt, [missing])[0]


def _trials(n: SDVariable) -> SDVariable:
    return valid(lambda n: (n >= 0) & (n < np.inf) & (n // 1 == n), "a whole n of 0 or more", n)


@composite(op_name="distribution_binomial", family=Family.RANDOM, op_num=8, is_random=True)
def binomial(
    n: Independent,
    p: Independent,
    shape: Indices | None = None,
    *,
    dtype: DTypeLike = "int64",
    name: Name = None,
) -> SDVariable:
    """How many of `n` trials succeed, if each does with probability `p`."""
    sizes = drawn_shape(shape, n, p)
    n, p = cast(_trials(n), FLOAT64), cast(probability(p, "p"), FLOAT64)
    rarer = minimum(p, 1 - p)
    is_large = n * rarer >= _LEAST_MEAN_TO_REJECT
    count = _by_search(n, rarer, ~is_large, sizes) + _by_rejection(n, rarer, is_large, sizes)
    return cast(where(p > 0.5, n - count, count), dtype)


@binomial.infers
def _binomial_type(
    n: SDVariable, p: SDVariable, shape: SDVariable | None, dtype: DTypeLike
) -> TensorType:
    with n.graph.current.child():
        return TensorType(as_dtype(dtype), drawn_shape(shape, _trials(n), probability(p, "p")))


@binomial.do_diff
def _binomial_diff() -> Gradients:
    return None, None, None
