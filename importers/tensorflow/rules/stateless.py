"""Random ops that are functions of a seed. They give the numbers that TensorFlow gives on a CPU.

The generator is Philox-4x32 with 10 rounds (Salmon et al., "Parallel random numbers: as easy as
1, 2, 3", 2011). Each of its words is held here in the low half of a uint64.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from samediff import ops
from samediff.errors import UnsupportedOpError
from samediff.graph.dtypes import FLOAT32, FLOAT64, DType, limits
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import Known
from samediff.importers.settings import one_integer
from samediff.importers.tensorflow.rules.inputs import dtype_in, dtype_of_input
from samediff.ops.stochastic.distributions import valid

Blocks: TypeAlias = Callable[[SDVariable], list[SDVariable]]
"""Gives the four words of each of the numbered blocks of one stream."""

_UINT64, _WORD = np.dtype("uint64"), 0xFFFFFFFF
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_SEED_KEY = 0x02461E29_3EC8F720
_PHILOX, _AUTOMATIC = 1, 3
_LEAST_UNIFORM = 1e-7


def _philox(key: Any, low: SDVariable, high: SDVariable) -> list[SDVariable]:
    a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
    first, second = key & _WORD, key >> 32
    for _ in range(10):
        left, right = a * _MULTIPLIERS[0], c * _MULTIPLIERS[1]
        a, b = (right >> 32) ^ b ^ first, right & _WORD
        c, d = (left >> 32) ^ d ^ second, left & _WORD
        first, second = (first + _KEY_STEPS[0]) & _WORD, (second + _KEY_STEPS[1]) & _WORD
    return [a, b, c, d]


@TENSORFLOW.rule("StatelessRandomGetAlg")
def algorithm() -> np.int32:
    return np.int32(_PHILOX)


@TENSORFLOW.rule("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
def key_and_counter(seed: SDVariable) -> list[Any]:
    a, b, c, d = _philox(_SEED_KEY, *ops.base.unstack(ops.base.cast(seed, _UINT64), count=2))
    return [ops.base.stack([a | b << 32]), ops.base.stack([0, c | d << 32]), algorithm()]


def _stream(key: SDVariable, counter: SDVariable, alg: Any) -> Blocks:
    if (number := one_integer(np.asarray(alg), "the algorithm")) not in (_PHILOX, _AUTOMATIC):
        raise UnsupportedOpError(f"the algorithm {number}, where only Philox is supported")

    def blocks(numbers: SDVariable) -> list[SDVariable]:
        low = counter[0] + ops.base.cast(numbers, _UINT64)
        return _philox(key[0], low, counter[1] + ops.base.cast(low < counter[0], _UINT64))

    return blocks


def _in_shape(columns: Sequence[SDVariable], shape: SDVariable) -> SDVariable:
    """The first values, where each block gives one of each column."""
    flat = ops.base.flatten(ops.base.stack(columns, -1))
    return ops.base.reshape(flat[: ops.base.prod(shape)], shape)


def _enough(shape: SDVariable, dtype: DType) -> SDVariable:
    """The numbers of the blocks that fill the shape. A value of 64 bits takes two words."""
    per_block = 2 if dtype.itemsize == 8 else 4
    return ops.base.arange((ops.base.prod(shape) + (per_block - 1)) // per_block)


def _fractions(words: Sequence[SDVariable], dtype: DType) -> list[SDVariable]:
    """In [0, 1), with the lowest bits as the mantissa."""
    if dtype == FLOAT64:
        words = [words[0] << 32 | words[1], words[2] << 32 | words[3]]
    digits, wide = int(limits(dtype).nmant), FLOAT64 if dtype == FLOAT64 else FLOAT32
    return [ops.base.cast(word & (2**digits - 1), wide) * 2.0**-digits for word in words]


def _normals(words: Sequence[SDVariable], dtype: DType) -> list[SDVariable]:
    """By the Box-Muller transform."""
    fractions, found = _fractions(words, FLOAT64 if dtype == FLOAT64 else FLOAT32), []
    for level, turn in zip(fractions[::2], fractions[1::2], strict=True):
        radius = ops.math.sqrt(-2 * ops.math.log(ops.math.maximum(level, _LEAST_UNIFORM)))
        found += [ops.math.sin(math.tau * turn) * radius, ops.math.cos(math.tau * turn) * radius]
    return found


def _uniform(blocks: Blocks, shape: SDVariable, dtype: DType) -> SDVariable:
    return _in_shape(_fractions(blocks(_enough(shape, dtype)), dtype), shape)


def _normal(blocks: Blocks, shape: SDVariable, dtype: DType) -> SDVariable:
    return _in_shape(_normals(blocks(_enough(shape, dtype)), dtype), shape)


def _truncated_normal(blocks: Blocks, shape: SDVariable, dtype: DType) -> SDVariable:
    """Each group takes the first values within 2 from a stretch of 64 blocks per value.

    The first few blocks will do: the chance that they hold too few is below 1e-24.
    """
    group, count = (2, 10) if dtype == FLOAT64 else (4, 6)
    numbers = _enough(shape, dtype)[:, None] * (64 * group) + np.arange(count)
    tried = ops.base.flatten(ops.base.stack(_normals(blocks(numbers), dtype), -1), 1)
    firsts = ops.base.argsort(abs(tried) >= 2)[:, :group]
    return _in_shape([ops.base.take_along_axis(tried, firsts)], shape)


def _bits(blocks: Blocks, shape: SDVariable, dtype: DType) -> SDVariable:
    a, b, c, d = words = blocks(_enough(shape, dtype))
    return _in_shape([a | b << 32, c | d << 32] if dtype.itemsize == 8 else words, shape)


def _register(
    op_type: str, draw: Callable[[Blocks, SDVariable, DType], SDVariable], default: DType
) -> None:
    @TENSORFLOW.rule(f"{op_type}V2", dtypes=dtype_in("dtype", default))
    def by_key(
        shape: SDVariable,
        key: SDVariable,
        counter: SDVariable,
        alg: Known,
        *,
        dtype: DType = default,
    ) -> SDVariable:
        return ops.base.cast(draw(_stream(key, counter, alg), shape, dtype), dtype)

    @TENSORFLOW.rule(op_type)
    def by_seed(shape: SDVariable, seed: SDVariable, *, dtype: DType = default) -> SDVariable:
        return by_key(shape, *key_and_counter(seed), dtype=dtype)


_register("StatelessRandomUniform", _uniform, FLOAT32)
_register("StatelessRandomNormal", _normal, FLOAT32)
_register("StatelessTruncatedNormal", _truncated_normal, FLOAT32)
_register("StatelessRandomUniformFullInt", _bits, _UINT64)


@TENSORFLOW.rule("StatelessRandomUniformIntV2", dtypes=dtype_of_input(4))
def integers_by_key(
    shape: SDVariable,
    key: SDVariable,
    counter: SDVariable,
    alg: Known,
    low: SDVariable,
    high: SDVariable,
    *,
    dtype: DType,
) -> SDVariable:
    low = valid(lambda low, high: low < high, "minval to be below maxval", low, high)
    start = ops.base.cast(low, _UINT64)
    bits = _bits(_stream(key, counter, alg), shape, dtype)
    return ops.base.cast(start + bits % (ops.base.cast(high, _UINT64) - start), dtype)


@TENSORFLOW.rule("StatelessRandomUniformInt")
def integers_by_seed(
    shape: SDVariable, seed: SDVariable, low: SDVariable, high: SDVariable, *, dtype: DType
) -> SDVariable:
    key, counter, alg = key_and_counter(seed)
    return integers_by_key(shape, key, counter, alg, low, high, dtype=dtype)
