"""Changing a constant that an op takes as a setting either has its effect or is refused."""

import numpy as np
import pytest

from samediff import GraphError
from tests.importers.tensorflow.support import const, load, node, placeholder

X = np.arange(12, dtype="float32").reshape(3, 4)


def imported(op, inputs, setting, **attributes):
    constants = {"setting": setting, "ends": [2, 2], "ones": [1, 1], "axes": [0, 1], "axis": 1}
    return load(
        placeholder("x", X.shape),
        *(const(name, np.array(value, "int32")) for name, value in constants.items()),
        const("scores", np.ones(3, "float32")),
        const("overlap", np.float32(1)),
        const("least", np.float32(0)),
        node(op, "y", inputs, **attributes),
        outputs="y",
    )


@pytest.mark.parametrize(
    ("op", "inputs", "old", "new", "attributes"),
    [
        ("ConcatV2", "x x setting", 0, 1, {}),
        ("Slice", "x setting ends", [0, 0], [1, 1], {}),
        ("StridedSlice", "x setting ends ones", [0, 0], [1, 1], {}),
        ("Roll", "x setting axes", [1, 1], [2, 2], {}),
        (
            "NonMaxSuppressionV4",
            "x scores setting overlap least",
            1,
            2,
            {"pad_to_max_output_size": True},
        ),
    ],
)
def test_one_that_is_built_in_cannot_change(op, inputs, old, new, attributes):
    sd = imported(op, inputs, old, **attributes)
    with pytest.raises(GraphError, match="'setting' became a setting"):
        sd.output({"x": X, "setting": new})
    with pytest.raises(GraphError, match="'setting' became a setting"):
        sd["setting"].value = new


def test_one_that_stays_a_tensor_can():
    sd = imported("Reshape", "x setting", [2, 6])
    assert sd.output({"x": X, "setting": [6, 2]})["y"].shape == (6, 2)
