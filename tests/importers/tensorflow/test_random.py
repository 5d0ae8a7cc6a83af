"""Random ops, against their distributions and the generator's published answers."""

import numpy as np
import pytest
from scipy import stats

from samediff import UnsupportedOpError
from tests.importers.tensorflow.support import import_op

COUNT = 4000
UNLIKELY = 1e-9


def draw(op, *inputs, **attributes):
    sd, feeds = import_op(op, *inputs, **attributes)
    return sd.output(feeds)["y"]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "distribution"),
    [
        ("RandomUniform", [], {"dtype": np.float64, "seed": 3}, stats.uniform()),
        ("RandomStandardNormal", [], {"dtype": np.float32}, stats.norm()),
        ("TruncatedNormal", [], {"dtype": np.float32}, stats.truncnorm(-2, 2)),
        ("RandomGamma", [0.3], {}, stats.gamma(0.3)),
        ("StatelessRandomUniform", [[1, 2]], {}, stats.uniform()),
        ("StatelessTruncatedNormal", [[1, 2]], {}, stats.truncnorm(-2, 2)),
    ],
)
def test_continuous_distributions(op, inputs, attributes, distribution):
    drawn = draw(op, [COUNT], *inputs, **attributes)
    assert (drawn.shape, drawn.dtype) == ((COUNT,), attributes.get("dtype", np.float32))
    assert stats.kstest(drawn, distribution.cdf).pvalue > UNLIKELY


def assert_drawn_from(distribution, drawn):
    for k in distribution.ppf([0.1, 0.5, 0.9]):
        assert (
            stats.binomtest((drawn <= k).sum(), len(drawn), distribution.cdf(k)).pvalue > UNLIKELY
        )


def test_discrete_distributions():
    rates = [0.7, 12.0, 1e6]
    for rate, drawn in zip(rates, draw("RandomPoissonV2", [COUNT], rates).T, strict=True):
        assert_drawn_from(stats.poisson(rate), drawn)
    assert_drawn_from(stats.randint(-3, 9), draw("RandomUniformInt", [COUNT], -3, 9))
    classes = draw("Multinomial", np.log([[1.0, 3], [3, 1]]), COUNT)
    assert_drawn_from(stats.bernoulli(0.75), classes[0])
    assert_drawn_from(stats.bernoulli(0.25), classes[1])


def test_each_call_shuffles_and_crops_afresh():
    rows = np.arange(120).reshape(30, 2, 2)
    sd, feeds = import_op("RandomShuffle", rows)
    first, second = (sd.output(feeds)["y"] for _ in range(2))
    assert sorted(first.tolist()) == rows.tolist() != first.tolist() != second.tolist()
    block = draw("RandomCrop", rows, np.int64([4, 2]))
    assert (block - block.min() == rows[:4]).all()


def test_philox_gives_its_known_answers():
    def words(key, counter, alg=1):
        given = np.uint64([key]), np.uint64([counter] * 2)
        return draw("StatelessRandomUniformFullIntV2", [4], *given, alg, dtype=np.uint32).tolist()

    assert words(0, 0) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert words(2**64 - 1, 2**64 - 1) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    with pytest.raises(UnsupportedOpError, match="only Philox"):
        words(0, 0, alg=2)
