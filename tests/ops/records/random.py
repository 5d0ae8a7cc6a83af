"""Random ops, each declared with a fixed key, and batch norm."""

import numpy as np
from scipy import special, stats

from samediff import ops
from tests.ops.records.common import Case, Record, ints, positive
from tests.support import normal

KEY = 0x0123456789ABCDEF


def split_mix(seed, index):
    z = (int(seed) + int(index) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        z = (z ^ z >> shift) * factor % 2**64
    return z


def split_keys(key, index):
    return np.vectorize(split_mix, [np.uint64])(key, index)


def encipher(*words):
    """Round by round, in 64 bits that are cut down to 32."""
    k0, k1, a, b = (word.astype(np.int64) for word in np.broadcast_arrays(*words))
    schedule = [k0, k1, 0x1BD11BDA ^ k0 ^ k1]
    for i in range(21):
        if i % 4 == 0:
            a, b = a + schedule[i // 4 % 3], (b + schedule[(i // 4 + 1) % 3] + i // 4) % 2**32
        if i < 20:
            a = (a + b) % 2**32
            low, high = divmod(b * 2 ** [13, 15, 26, 6, 17, 29, 16, 24][i % 8], 2**32)
            b = a ^ (low + high)
    return [np.asarray(word % 2**32).astype(np.uint32) for word in (a, b)]


NODE_KEY = split_mix(KEY, 1)


def words(shape, key=NODE_KEY):
    rows, places = np.indices((shape[0] if shape else 1, int(np.prod(shape[1:]))))
    return [word.reshape(shape) for word in encipher(key % 2**32, key >> 32, rows, places)]


def unit(shape):
    high, low = words(shape)
    return high / 2**32 + low / 2**64


def gaussian(shape):
    a, b = ((word + 0.5) / 2**32 for word in words(shape))
    return -np.sqrt(-2 * np.log(a)) * np.cos(2 * np.pi * b)


def shape_for(shape, *parameters):
    return np.broadcast(*parameters).shape if shape is None else tuple(shape)


def affine(standard, then=lambda x: x):
    def reference(mean, stddev, shape=None, dtype=None):
        return then(mean + stddev * standard(shape_for(shape, mean, stddev))).astype(dtype)

    return reference


def uniform(low, high, shape=None, dtype=None):
    return affine(unit)(low, high - low, shape, dtype)


def integers(low, high, shape=None, dtype="int64", key=NODE_KEY):
    def one(low, high, a, b):
        return int(low) + (int(a) * 2**32 + int(b)) * (int(high) - int(low)) // 2**64

    return np.vectorize(one, [dtype])(low, high, *words(shape_for(shape, low, high), key))


def categorical(logits, shape=None):
    """The inverse of the distribution function, with classes ordered by their reversed bits."""
    order = np.array(sorted(range(logits.shape[-1]), key=lambda i: f"{i:08b}"[::-1]))
    below = np.cumsum(special.softmax(logits, -1)[..., order], -1)
    return order[(below <= unit(shape_for(shape, logits[..., 0]))[..., None]).sum(-1)]


def binomial(n, p, shape=None):
    rarer = stats.binom.ppf(unit(shape_for(shape, n, p)), n, np.minimum(p, 1 - p))
    return np.where(p > 0.5, n - rarer, rarer).astype(np.int64)


def crop(x, shape):
    for number, size in enumerate(shape):
        axis = x.ndim - len(shape) + number
        start = integers(0, x.shape[axis] - size + 1, key=split_mix(NODE_KEY, number + 1))
        x = np.take(x, np.arange(start, start + size), axis)
    return x


def keyed(op_name, reference, cases, edges=(), **options):
    def declare(sd, *args, **kwargs):
        graph = sd._graph.current
        with graph.drawing_from(graph.literal(np.array(KEY, np.uint64))):
            return ops.by_name(op_name).on(graph)(*args, **kwargs)

    return {op_name: Record(reference, cases, list(edges), declare, **options)}


def batch_norm(x, gain=1, bias=0, mean=None, variance=None, axis=1, epsilon=1e-5):
    rows = np.moveaxis(x, axis, -1)
    if mean is None:
        flat = rows.reshape(-1, x.shape[axis])
        mean, variance = flat.mean(0), flat.var(0)
    return np.moveaxis((rows - mean) / np.sqrt(variance + epsilon) * gain + bias, -1, axis)


def moved_statistics(x, mean, variance, axis, momentum):
    flat = np.moveaxis(x, axis, -1).reshape(-1, x.shape[axis])
    return [
        mean + momentum * (flat.mean(0) - mean) if len(flat) else mean,
        variance + momentum * (flat.var(0, ddof=1) - variance) if len(flat) > 1 else variance,
    ]


LOCATED = [Case(normal(3), positive(2, 1))]
SHAPED = [Case(normal(), positive(), (2, 0)), Case(1, 2, (2, 3, 2), dtype="float64")]
CHANCES = np.array([0.1, 0.5, 0.8])

RECORDS = {
    "threefry": Record(
        encipher,
        [Case(*(ints(*row, dtype="uint32") for row in [[7], [9], [0, 2**32 - 1], [1, 5]]))],
    ),
    "split_key": Record(split_keys, [Case(ints(0, 2**64 - 1, dtype="uint64"), ints(1, 2**40))]),
    "row_keys": Record(
        lambda key, like: split_keys(key, np.arange(len(like))),
        [Case(np.array(KEY, np.uint64), normal(3, 2))],
    ),
    **keyed("distribution_uniform", uniform, [Case(-positive(3), positive(2, 1))], SHAPED[1:]),
    **keyed("distribution_gaussian", affine(gaussian), LOCATED, SHAPED[:1]),
    **keyed("distribution_lognormal", affine(gaussian, np.exp), LOCATED),
    **keyed(
        "distribution_truncated",
        affine(lambda shape: stats.truncnorm.ppf(unit(shape), -2, 2)),
        LOCATED,
    ),
    **keyed(
        "random_exponential",
        lambda rate, shape: -np.log(unit(shape)) / rate,
        [Case(positive(3), (2, 3))],
    ),
    **keyed(
        "distribution_bernoulli",
        lambda p, shape, dtype=float: (unit(shape) <= p).astype(dtype),
        [Case(CHANCES, (4, 3))],
        [Case(np.array([0.0, 1.0]), (9, 2), dtype="bool")],
    ),
    **keyed("distribution_binomial", binomial, [], [Case(ints(0, 7, 30), CHANCES, (4, 3))]),
    **keyed(
        "random_integers",
        integers,
        [Case(ints(-4, 0), ints(9, 2**40), (3, 2))],
        [Case(-(2**63), 2**63 - 1, (5,)), Case(0, 256, (5,), dtype="uint8")],
    ),
    **keyed(
        "random_categorical",
        categorical,
        [Case(normal(2, 3), (4, 2))],
        [Case(np.array([[-np.inf, 1e4, 1e4, 0, 1e4]])), Case(normal(3, 1)), Case(normal(0, 2))],
    ),
    **keyed("random_crop", crop, [Case(normal(2, 4, 5), (2, 3))], [Case(normal(3, 2), (0, 2))]),
    # Outside training mode. tests/ops/test_random.py has the other.
    "dropout": Record(lambda x, rate: x, [Case(normal(3, 2), 0.5)]),
    "batch_norm": Record(
        batch_norm,
        [
            Case(normal(3, 2, 2), normal(2), normal(2, seed=1)),
            Case(normal(3, 2), normal(2), normal(2, seed=1), normal(2, seed=2), positive(2)),
        ],
        [Case(normal(2, 4, 3), axis=-1, epsilon=0.1)],
    ),
    "moved_statistics": Record(
        moved_statistics,
        [Case(normal(3, 2, 2), normal(2), positive(2), 1, 0.3)],
        [Case(normal(rows, 2), normal(2), positive(2), -1, 0.3) for rows in (0, 1)],
    ),
}
