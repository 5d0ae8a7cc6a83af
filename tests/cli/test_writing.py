"""`convert` and `draw`, and the care that all commands take of files."""

import errno
import os
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import onnxruntime
import pytest

from samediff import SameDiff
from samediff.importers.onnx.export import writing
from tests.cli.support import FROZEN, HIDDEN, X, Y, files_here, write_saved_model
from tests.support import assert_close


def in_onnx_runtime(path, feeds):
    return onnxruntime.InferenceSession(path).run(None, feeds)[0]


def test_from_tensorflow_through_samediff_to_onnx(samediff):
    write_saved_model("saved")
    assert samediff("convert saved --trainable -o model.samediff") == ""
    assert [v.name for v in SameDiff.load("model.samediff").variables()] == ["w"]
    samediff("convert model.samediff -o model.onnx")
    assert_close(in_onnx_runtime("model.onnx", {"x": X}), Y)
    samediff("convert model.samediff --to hidden -o model.onnx")
    assert_close(in_onnx_runtime("model.onnx", {"x": X}), HIDDEN)
    assert "--from is for ONNX" in samediff.error("convert model.samediff --from x -o part.onnx")


@pytest.mark.parametrize(
    ("shape", "sizes"),
    [("n,2", ["n", 2]), ("3x2", [3, 2]), ("(None, 2)", [None, 2]), ("[-1, 2]", [None, 2])],
)
def test_shapes_as_people_write_them(samediff, shape, sizes):
    Path("frozen.pbtxt").write_text(FROZEN)
    assert "--shape" in samediff.error("convert frozen.pbtxt -o model.onnx")
    samediff(["convert", "frozen.pbtxt", "--shape", f"in/x:0={shape}", "-o", "model.onnx"])
    session = onnxruntime.InferenceSession("model.onnx")
    assert session.get_inputs()[0].shape == sizes
    assert_close(session.run(None, {"in/x": X})[0], X.prod(1))


def test_a_trained_head_is_not_dropped_unasked(samediff):
    sd = SameDiff("numpy")
    sd.outputs = [features := sd.nn.relu(sd.placeholder("x", (2,)), name="features")]
    sd.set_loss_variables(features * sd.var("head", shape=(2,)))
    sd.save("model.samediff")
    error = samediff.error("convert model.samediff -o model.onnx")
    assert error.endswith("leave out the trained 'head'; choose the outputs with --to")


def test_draw(samediff):
    samediff("draw net.onnx --to hidden --depth 1 -o net.svg")
    text = " ".join(ElementTree.parse("net.svg").getroot().itertext())
    assert ("matmul" in text, "relu" in text) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("convert net.onnx --to hidden -o net.onnx", "the command reads it"),
        ("convert net.onnx -o link.samediff", "the command reads it"),
        ("draw net.onnx -o link.svg", "the command reads it"),
        ("run net.onnx x.npy -o ./x.npy", "the command reads it"),
        ("convert renamed.onnx -o large.onnx", "large.onnx.data, as the command reads it"),
        ("convert net.onnx -o absent/net.onnx", "there is no folder absent"),
        ("convert net.onnx -o folder.onnx", "no regular file"),
        ("convert net.onnx --trainable -o other.onnx", "ONNX has no variables"),
    ],
)
def test_no_input_is_destroyed(samediff, arguments, message):
    model = onnx.load("net.onnx")
    weights = model.graph.initializer[0]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), "w"))
    external = {"location": "large.onnx.data", "size_threshold": 0}
    onnx.save(model, "renamed.onnx", save_as_external_data=True, **external)
    Path("link.samediff").symlink_to("net.onnx")
    Path("link.svg").hardlink_to("net.onnx")
    Path("folder.onnx").mkdir()
    before = files_here()
    assert message in samediff.error(arguments)
    assert files_here() == before


@pytest.mark.parametrize(
    "arguments",
    [
        "run net.onnx x.npy -o out.npy",
        "run net.onnx x.npy -o out.npz",
        "convert net.onnx -o out.samediff",
        "convert wide.samediff -o out.onnx",
        "draw net.onnx -o out.svg",
    ],
)
def test_a_full_disk_leaves_earlier_files_whole(samediff, monkeypatch, arguments):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    sd = SameDiff("numpy")
    sd.outputs = sd.placeholder("x", (600,)) * np.arange(600.0, dtype="float32")
    sd.save("wide.samediff")
    for name in (arguments.split()[-1], "out.onnx.data"):
        Path(name).write_text("earlier")
    before = files_here()
    monkeypatch.setattr(writing, "LARGEST_FILE", 2000)
    monkeypatch.setattr(os, "fsync", fail)
    assert samediff.error(arguments).endswith("No space left on device")
    assert files_here() == before
