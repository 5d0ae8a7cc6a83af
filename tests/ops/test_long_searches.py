"""Along a very long axis, `argmax` and its kin go by blocks."""

import numpy as np
import pytest

from samediff.ops.reducing import positions


@pytest.mark.parametrize("length", [200, 256])
def test_positions_in_blocks_and_in_the_rest(sd, monkeypatch, length):
    monkeypatch.setattr(positions, "_MOST_POSITIONS", 100)
    value = np.zeros((3, length, 2), "int8")
    value[0, [63, 64, 130], 0] = value[0, -1, 1] = value[1, [0, 193, 195], 0] = 5
    value[2, 128, 1] = -1
    x, flipped = sd.placeholder("x", (None, None, 2), "int8"), value[:, ::-1] != 0
    first, last = sd.math.first_index(x, 1), sd.math.last_index(x, 1, keepdims=True)
    found = sd.compile([x], [sd.argmax(x, 1), sd.argmin(x), first, last])(value)
    expected = [
        value.argmax(1),
        value.argmin(),
        np.where(flipped.any(1), (value != 0).argmax(1), -1),
        np.where(flipped.any(1), length - 1 - flipped.argmax(1), -1)[:, None],
    ]
    assert [a.tolist() for a in found] == [a.tolist() for a in expected]
