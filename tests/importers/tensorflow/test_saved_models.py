"""Signatures, variables and checkpoints."""

import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.variable_pb2 import VariableDef

from samediff import ArgumentError, ModelFormatError, UnsupportedOpError
from samediff.importers import import_tensorflow
from tests.importers.tensorflow import saving
from tests.importers.tensorflow.saving import field, signature, varint
from tests.importers.tensorflow.support import call, function, node, placeholder
from tests.support import assert_close, normal

X, W = normal(2, 3, dtype="float32"), normal(3, 4, dtype="float32")
SHIFT = np.arange(4, dtype="float32")
DENSE = function(
    "dense",
    "x kernel shift",
    [
        node("ReadVariableOp", "dense/read", "kernel"),
        node("ReadVariableOp", "norm/read", "shift"),
        node("MatMul", "dense/MatMul", "x dense/read:value:0"),
        node("AddV2", "norm/add", "dense/MatMul:product:0 norm/read:value:0"),
        node("Neg", "negated", "norm/add:z:0"),
    ],
    "norm/add:z:0 negated:y:0",
    runs="dense/read norm/read",
)
SERVING = signature({"features": "serve_x:0"}, {"out_10": "call:1", "out_2": "call:0"})


def write(folder, signatures=None, **checkpoint):
    nodes = [
        placeholder("serve_x", (None, 3)),
        call("call", "dense", "serve_x dense/kernel norm/shift", 2),
        node("ParseExampleV2", "parse"),
        node("Neg", "other", "serve_x ^serve_x"),
    ]
    values = {"dense/kernel": W, "norm/shift": SHIFT}
    signatures = {"serving_default": SERVING} if signatures is None else signatures
    saving.write_objects(folder, nodes, [DENSE], signatures, values, ["norm/shift"], **checkpoint)
    return folder


def load(path, **options):
    return import_tensorflow(path, backend="numpy", **options)


def snappy(data):
    """Each byte by itself, but a run of zeros as a repeat that overlaps what it makes."""
    pieces = (b"".join(b"\0" + bytes([byte]) for byte in piece) for piece in data.split(b"\0" * 5))
    return varint(len(data)) + b"\0\0\1\1".join(pieces)


@pytest.mark.parametrize("layout", [{}, {"shards": 3}, {"compress": snappy}])
def test_a_signature_names_inputs_and_outputs(tmp_path, layout):
    sd = load(write(tmp_path, **layout))
    assert (sd.inputs, sd.outputs) == (["features"], ["out_2", "out_10"])
    results = sd.output({"features": X})
    assert_close(results["out_2"], X @ W + SHIFT)
    assert_close(results["out_10"], -(X @ W + SHIFT))
    assert_close(sd["dense/MatMul"].eval({"serve_x:0": X}), X @ W)
    assert_close(sd["dense/kernel"].value, W)


def test_the_file_says_what_is_trainable(tmp_path):
    assert load(write(tmp_path)).variables() == []
    sd = load(tmp_path / "saved_model.pb", trainable=True)
    assert [v.name for v in sd.variables()] == ["dense/kernel"]
    (slope,) = sd.gradients("out_2", ["dense/kernel"])
    assert_close(slope.eval({"features": X}), X.T @ np.ones((2, 4), "float32"))


def test_a_cut_may_lie_inside_a_function(tmp_path):
    before = load(write(tmp_path), outputs="dense/MatMul:0")
    assert (before.inputs, before.outputs) == (["features"], ["dense/MatMul"])
    after = load(tmp_path, inputs="dense/MatMul", outputs="out_2")
    assert after.inputs == ["dense/MatMul"]
    h = before.output({"features": X})
    assert_close(after.output(h)["out_2"], X @ W + SHIFT)


def test_choosing_a_signature(tmp_path):
    write(tmp_path, {"a": SERVING, "b": signature({"x": "serve_x:0"}, {"x": "other:0"})})
    for wrong in (None, "c"):
        with pytest.raises(ArgumentError, match=r"among \['a', 'b'\]"):
            load(tmp_path, signature=wrong)
    assert load(tmp_path, signature="b").inputs == ["x"]
    assert_close(load(tmp_path, signature="b").output({"x": X})["x_1"], -X)
    assert load(tmp_path, outputs="other").inputs == ["serve_x"]
    with pytest.raises(ArgumentError, match="no signature"):
        load(write(tmp_path, {}))


def test_a_key_wins_over_a_tensor_of_its_name(tmp_path):
    keys = signature({"norm/add": "serve_x:0"}, {"dense/kernel": "call:0"})
    sd = load(write(tmp_path, {"only": keys}), trainable=True)
    assert_close(sd.output({"norm/add": X})["dense/kernel"], X @ W + SHIFT)
    assert len(sd.variables()) == 1


def tf1_graph(parts=None):
    halves = {"w/part_0": W[:2], "w/part_1": W[2:]}
    trained = VariableDef(variable_name="w/part_1:0").SerializeToString()
    return saving.meta_graph(
        [
            placeholder("x", (None, 3)),
            *(saving.variable(name, half, "VariableV2") for name, half in halves.items()),
            saving.variable("axis", np.int32(0), "VariableV2"),
            node("ConcatV2", "w", "w/part_0 w/part_1 axis"),
            node("MatMul", "y", "x w"),
            node("ScalarSummary", "summary", "prefix y"),
            *saving.restoring(
                {"w/part_0": "w", "w/part_1": "w", "axis": "axis"},
                parts or ["3 4 0,2:-", "3 4 2,1:0,4", ""],
            ),
        ],
        collection_def={"trainable_variables": {"bytes_list": {"value": [trained]}}},
    )


def write_sliced(prefix, starts=(0, 1)):
    """The first row by itself and then the others, which is not how the graph divides them."""
    pieces = dict(zip(starts, (W[:1], W[1:]), strict=True))
    tensors = {
        b"\0w\0\1\1\2" + bytes([128 + start, 128 + len(piece), 128, 127]): piece
        for start, piece in pieces.items()
    }
    rows = (field(1, start) + field(2, len(piece)) for start, piece in pieces.items())
    slices = b"".join(field(7, field(1, extent) + field(1, b"")) for extent in rows)
    tensors["axis"] = np.zeros((), "int32")
    saving.write_checkpoint(prefix, tensors, extra={b"w": saving.described(W) + slices})


@pytest.mark.parametrize("form", ["binary", "text", "meta graph"])
def test_a_tf1_model_with_partitioned_variables(tmp_path, form):
    meta, path = tf1_graph(), tmp_path
    write_sliced(tmp_path / ("model.ckpt" if form == "meta graph" else "variables/variables"))
    if form == "binary":
        training = saving.meta_graph([node("Unheard", "y")], meta_info_def={"tags": ["train"]})
        saving.write_model(tmp_path, training, meta)
    elif form == "text":
        text = f"meta_graphs {{ {text_format.MessageToString(meta)} }}"
        (tmp_path / "saved_model.pbtxt").write_text(text)
    else:
        (path := tmp_path / "model.ckpt.meta").write_bytes(meta.SerializeToString())
    sd = load(path, trainable=True)
    assert (sd.inputs, sd.outputs) == (["x"], ["y"])
    assert [v.name for v in sd.variables()] == ["w/part_1"]
    assert_close(sd.output({"x": X})["y"], X @ W)


def test_slices_and_parts_must_fit(tmp_path):
    saving.write_model(tmp_path, tf1_graph())
    write_sliced(tmp_path / "variables/variables", starts=(1, 0))
    with pytest.raises(ModelFormatError, match="slices of 'w' do not make up"):
        load(tmp_path)
    saving.write_model(tmp_path, tf1_graph(["3 4 0,1:-", "3 4 2,1:-", ""]))
    write_sliced(tmp_path / "variables/variables")
    with pytest.raises(ModelFormatError, match=r"shape \(2, 4\) for the variable 'w/part_0'"):
        load(tmp_path)


def flipped(data):
    return data[:9] + bytes([data[9] ^ 1]) + data[10:]


SHARD, INDEX = "variables.data-00000-of-00001", "variables.index"
POINTER = b"version https://git-lfs.github.com/spec/v1\n"


@pytest.mark.parametrize(
    ("file", "damage", "problem"),
    [
        (SHARD, flipped, "checksum of 'layer-0/.*' does not match"),
        (SHARD, lambda data: data[:20], "ends before"),
        (SHARD, lambda _: POINTER * 9, "Git LFS pointer"),
        (SHARD, None, "00001, which is missing"),
        (INDEX, flipped, "index is damaged: a block's checksum"),
        (INDEX, lambda data: data[:-1], "index is damaged"),
        (INDEX, lambda data: data[100:], "index is damaged"),
        (INDEX, lambda _: POINTER, "Git LFS pointer"),
        (INDEX, None, "index is missing"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, file, damage, problem):
    path = write(tmp_path) / "variables" / file
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(ModelFormatError, match=problem):
        load(tmp_path)


def test_variables_cannot_come_from_bytes(tmp_path):
    with pytest.raises(ModelFormatError, match="by its path"):
        load((write(tmp_path) / "saved_model.pb").read_bytes())


def test_an_input_of_strings_joins_the_list_of_problems(tmp_path):
    keys = signature({"text": "serve_x:0"}, {"y": "other:0", "z": "parse:0"})
    keys["inputs"]["text"]["dtype"] = "DT_STRING"
    with pytest.raises(UnsupportedOpError, match=r"(?s)dtype string: node 'text'.*ParseExampleV2"):
        load(write(tmp_path, {"only": keys}))


def test_tensorflow_is_not_imported(tmp_path):
    program = (
        "import sys; from samediff.importers import import_tensorflow;"
        f"import_tensorflow({str(write(tmp_path))!r}, backend='numpy');"
        "assert not {'tensorflow', 'keras', 'onnx'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
