"""Random bits, as a function of a key and a position.

The generator is Threefry-2x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as
1, 2, 3", 2011). It is integer arithmetic alone, so it fuses and is the same on every back end.
"""

import math
from collections.abc import Sequence

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.draws import KEY_DTYPE
from samediff.graph.dtypes import FLOAT32, INTEGERS, DType
from samediff.graph.graph import Graph
from samediff.graph.op import composite, elementwise_type, formula
from samediff.graph.signature import Independent, Indices, Operand
from samediff.graph.sizes import Size, product
from samediff.graph.types import TensorType, describe
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.casting import cast
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup

WORD = np.dtype("uint32")
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


@formula(dtypes=INTEGERS)
def threefry(key0: Operand, key1: Operand, x0: Operand, x1: Operand) -> list[SDVariable]:
    """The two words of a counter, enciphered with the two of a key. All are uint32."""
    keys = key0, key1, key0 ^ key1 ^ _PARITY
    x0, x1 = x0 + key0, x1 + key1
    for block in range(1, 6):
        for distance in _ROTATIONS[(block - 1) % 2]:
            x0 = x0 + x1
            x1 = ((x1 << distance) | (x1 >> (32 - distance))) ^ x0
        x0, x1 = x0 + keys[block % 3], x1 + (keys[(block + 1) % 3] + block)
    return [x0, x1]


@threefry.infers
def _threefry_types(**words: SDVariable) -> list[TensorType]:
    return [elementwise_type(*words.values())] * 2


@formula(dtypes=INTEGERS)
def split_key(key: Operand, index: Indices) -> SDVariable:
    """The key for one node, pass or row: output `index` of SplitMix64, seeded with `key`.

    A cipher needs only that its keys differ, so a short mix will do.
    """
    z = key + cast(index, KEY_DTYPE) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


@composite(only_moves_data=True)
def row_keys(key: Indices, like: Independent) -> SDVariable:
    """A key for each row of `like`."""
    count, *_ = like.sizes
    return split_key(key, iota.on(key.graph)(count))


def words(graph: Graph, shape: Sequence[Size]) -> list[SDVariable]:
    """Two random words for each element, from the key of the op that is being expanded.

    The counter is the element's row and its place in that row, so that no tensor of the full
    shape is needed to count. An op that draws more than once declares other random ops.
    """
    assert graph.stream is not None
    key, rank, length = graph.stream.key, len(shape), product(shape[1:])
    if any(graph.facts.at_most(n, 2**32) is False for n in (*shape[:1], length)):
        raise ShapeError(
            f"expected at most 2**32 rows of 2**32 elements, got {describe(graph.facts, shape)}"
        )
    rows = regroup(iota.on(graph)(product(shape[:1]), WORD), (*shape[:1], *[1] * (rank - 1)))
    places = regroup(iota.on(graph)(length, WORD), shape[1:])
    return threefry(cast(key, WORD), cast(key >> 32, WORD), rows, places)


def fraction(word: SDVariable, dtype: DType) -> SDVariable:
    """A word as a float that is above 0, and below 1 unless it rounds up."""
    return (cast(word, dtype) + 0.5) * 2.0**-32


def up_to_one(graph: Graph, shape: Sequence[Size], dtype: DType) -> SDVariable:
    """Uniform in (0, 1], and finest near 0: for logarithms, and to compare with probabilities."""
    high, low = words(graph, shape)
    if dtype == FLOAT32:
        return fraction(high, dtype)
    return (cast(high, dtype) + fraction(low, dtype)) * 2.0**-32


def below_one(graph: Graph, shape: Sequence[Size], dtype: DType) -> SDVariable:
    """Uniform in [0, 1), on the finest even grid that the dtype holds."""
    high, low = words(graph, shape)
    if dtype == FLOAT32:
        return cast(high >> 8, dtype) * 2.0**-24
    return cast(high, dtype) * 2.0**-32 + cast(low >> 11, dtype) * 2.0**-53


def angle(word: SDVariable, dtype: DType) -> SDVariable:
    """A word as an angle between -pi and pi."""
    return (fraction(word, dtype) - 0.5) * math.tau
