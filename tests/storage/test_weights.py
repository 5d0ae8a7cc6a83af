"""Against the safetensors library."""

import zipfile

import numpy as np
import pytest
from safetensors import numpy as library

from samediff import DTypeError, ModelFormatError, SameDiff, ShapeError, VariableNotFoundError
from tests.support import normal

VALUES = {"layer/w": normal(3, 2, dtype="float32"), "table": np.arange(3, dtype="int16")}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def model(sd):
    w, table = (
        sd.var("layer/w", np.zeros((3, 2), "float32")),
        sd.constant("table", 0 * VALUES["table"]),
    )
    sd.outputs = [(table @ w * 2).rename("y")]
    return sd


def test_both_ways(sd, path):
    library.save_file(VALUES | {"layer/w": VALUES["layer/w"].astype(float)}, path, {"by": "me"})
    assert not model(sd).output()["y"].any()
    sd.load_weights(path)
    np.testing.assert_allclose(sd.output()["y"], VALUES["table"] @ VALUES["layer/w"] * 2, 1e-6)
    sd.save_weights(path)
    np.testing.assert_equal(library.load_file(path), VALUES)


def test_the_weights_inside_a_model_file_can_be_read_alone(path):
    sd = model(SameDiff("numpy"))
    sd["layer/w"].value = VALUES["layer/w"]
    sd.save(path)
    with zipfile.ZipFile(path) as archive:
        found = library.load(archive.read("weights.safetensors"))
    np.testing.assert_equal(found["layer/w"], VALUES["layer/w"])


def test_loading_what_matches(path):
    library.save_file({"layer/w": VALUES["layer/w"], "head": np.ones(2)}, path)
    sd = model(SameDiff("numpy"))
    with pytest.raises(
        VariableNotFoundError, match="file lacks 'table' and the graph lacks 'head'"
    ):
        sd.load_weights(path)
    found = sd.load_weights(path, strict=False)
    assert (found.loaded, found.missing, found.unexpected) == (["layer/w"], ["table"], ["head"])


@pytest.mark.parametrize(
    ("table", "cut", "error"),
    [
        (np.ones(4, "int16"), 0, ShapeError),
        (np.ones(3, "float16"), 0, DTypeError),
        (VALUES["table"], 1, ModelFormatError),
    ],
)
def test_a_file_that_does_not_fit_changes_nothing(path, table, cut, error):
    content = library.save(VALUES | {"table": table})
    path.write_bytes(content[: len(content) - cut])
    sd = model(SameDiff("numpy"))
    with pytest.raises(error):
        sd.load_weights(path)
    assert not sd["layer/w"].value.any()
