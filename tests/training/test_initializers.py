import numpy as np
import pytest

from samediff import SameDiff, ShapeError
from tests.support import assert_close


def initial(shape, init):
    return SameDiff("numpy", seed=0, dtype="float64").var("w", shape=shape, init=init).value


@pytest.mark.parametrize(("shape", "n", "k"), [((100, 300), 300, 100), ((60, 20, 5, 5), 500, 1500)])
@pytest.mark.parametrize("suffix", ["", "_uniform"])
def test_variances(shape, n, k, suffix):
    variances = {
        "xavier": 2 / (n + k),
        "relu": 2 / n,
        "lecun": 1 / n,
        "fan_out": 1 / k,
        "sigmoid": 32 / (n + k),
    }
    for name, variance in variances.items():
        values = initial(shape, name + suffix) / np.sqrt(variance)
        assert_close([values.mean(), values.std()], [0, 1], 0.02)
        assert (abs(values).max() <= np.sqrt(3)) == bool(suffix)
    assert abs(initial(shape, "uniform")).max() == pytest.approx(n**-0.5, 1e-3)


def test_orthogonal_and_identity():
    wide, tall = initial((3, 2, 4), "orthogonal").reshape(3, 8), initial((8, 3), "orthogonal")
    for product in (wide @ wide.T, tall.T @ tall, initial((3, 3), "identity")):
        assert_close(product, np.eye(3), 1e-12)
    with pytest.raises(ShapeError, match="square"):
        initial((2, 3), "identity")
