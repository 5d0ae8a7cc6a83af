"""Frozen graphs: files, names, constants, functions and what is refused."""

import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from samediff import (
    ModelFormatError,
    SameDiff,
    ShapeError,
    UnsupportedOpError,
    UsageError,
    VariableNotFoundError,
    ops,
)
from samediff.importers import import_tensorflow, tensorflow_rule
from tests.importers.tensorflow.support import (
    call,
    const,
    function,
    load,
    node,
    placeholder,
    run_op,
    shape_proto,
    strings,
)
from tests.support import assert_close, normal

X = normal(2, 3, dtype="float32")
INPUT = placeholder("x", (None, 3))
GRAPH = GraphDef(node=[node("RationalTanh", "y", "x:0"), INPUT])


def listed(name, shape, dtype="DT_FLOAT", inputs="", **values):
    tensor = TensorProto(dtype=dtype, tensor_shape=shape_proto(shape), **values)
    return node("Const", name, inputs, value=tensor, dtype=AttrValue(type=dtype))


@pytest.mark.parametrize(
    "data",
    [
        GRAPH.SerializeToString(),
        f"# A graph\n{text_format.MessageToString(GRAPH)} newer: 1".encode(),
        text_format.MessageToString(GRAPH).replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["binary", "text", "Notepad"],
)
def test_a_graph_comes_from_bytes_or_from_a_file_of_any_name(tmp_path, data):
    (path := tmp_path / "model").write_bytes(data)
    for source in (data, path, str(path)):
        sd = import_tensorflow(source, backend="numpy")
        assert (sd.inputs, sd.outputs, sd["x"].shape) == (["x"], ["y"], (None, 3))
        assert sd["y"].op is ops.by_tensorflow_name("RationalTanh")


@pytest.mark.parametrize(
    ("name", "data", "problem"),
    [
        ("m.h5", b"\x89HDF\r\n\x1a\n", r"Keras HDF5 file.*\.export\("),
        ("m.pb", b"\x89HDF\r\n\x1a\n", "Keras HDF5 file"),
        ("m.keras", b"PK\x03\x04", r"Keras.*\.export\("),
        ("m.tflite", b"\x1c\0\0\0TFL3", "TensorFlow Lite model.*tf2onnx"),
        ("m.onnx", b"\x08\x07\x12\x01a", "use import_onnx"),
        ("m.ckpt.index", b"\0\0", "a checkpoint"),
        ("m.pb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("m.pb", b"", "empty"),
        ("m.pb", GRAPH.SerializeToString()[:-3], "damaged or truncated"),
        ("m.pb", b"\xff" * 99, "damaged or truncated"),
        ("m.pbtxt", b'node { name: "x" op: ', "damaged"),
        ("m.pbtxt", b"node { " + b"attr { value { func { " * 999, "nests too deeply|damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(tmp_path, name, data, problem):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ModelFormatError, match=problem):
        import_tensorflow(tmp_path / name)


def test_a_model_of_our_own_is_sent_to_load(tmp_path):
    import_tensorflow(GRAPH.SerializeToString()).save(tmp_path / "model")
    with pytest.raises(ModelFormatError, match="use SameDiff.load"):
        import_tensorflow(tmp_path / "model")


def test_pointing_at_the_wrong_place(tmp_path):
    with pytest.raises(FileNotFoundError):
        import_tensorflow(tmp_path / "model.pb")
    with pytest.raises(UsageError, match="path or bytes"):
        import_tensorflow(3)
    (tmp_path / "model.ckpt.index").touch()
    for path in (tmp_path, tmp_path / "model.ckpt"):
        with pytest.raises(ModelFormatError, match="a checkpoint"):
            import_tensorflow(path)
    (tmp_path / "1").mkdir()
    (tmp_path / "1" / "saved_model.pb").touch()
    with pytest.raises(ModelFormatError, match=r"did you mean .*1.saved_model\.pb"):
        import_tensorflow(tmp_path)


def test_every_result_has_its_name():
    sd = load(INPUT, const("k", 2), node("TopKV2", "top", "x k"), node("Neg", "y", "top:0"))
    assert sd.outputs == ["y"]
    assert sd["top:0"] is sd["top"]
    results = sd.output({"x:0": X}, ["top:0", "top:1"])
    assert_close(results["top:0"], -np.sort(-X)[:, :2])
    assert results["top:1"].tolist() == np.argsort(-X)[:, :2].tolist()
    with pytest.raises(VariableNotFoundError, match="did you mean 'top'"):
        load(INPUT, node("Neg", "top", "x"), outputs="tops")


def test_a_cut_takes_its_dtype_from_the_ops_around_it():
    sd = load(
        strings("file", "cat.png"),
        node("DecodeJpeg", "image", "file", _output_shapes=[shape_proto([None, 3])]),
        node("Cast", "y", "image", SrcT=np.uint8, DstT=np.float32),
        inputs="image:0",
    )
    assert (sd.inputs, sd["image"].dtype, sd["image"].shape) == (["image"], np.uint8, (None, 3))


def test_an_iterator_becomes_inputs():
    shapes = [shape_proto([None, 3]), shape_proto([])]
    batch = node(
        "IteratorGetNext", "next", "data", output_types=[np.float32, np.int64], output_shapes=shapes
    )
    sd = load(node("IteratorV2", "data"), batch, node("Neg", "y", "next"))
    assert (sd.inputs, sd["next:1"].dtype) == (["next", "next:1"], np.int64)
    assert_close(sd.output({"next": X})["y"], -X)


def test_a_placeholder_with_a_computed_default():
    sd = load(
        placeholder("x"),
        const("one", 1.0),
        const("two", 2.0),
        node("Mul", "twice", "x two"),
        node("PlaceholderWithDefault", "p", "twice", shape=shape_proto(())),
        node("AddV2", "y", "p one"),
    )
    assert (sd.output({"x": 3})["y"], sd.output({"p": 10})["y"]) == (7, 11)


def test_nothing_is_built_on_a_default():
    sd = load(
        const("row", X[:1]),
        const("first", 0),
        node("PlaceholderWithDefault", "x", "row", shape=shape_proto([None, 3])),
        node("PlaceholderWithDefault", "axis", "first", shape=shape_proto(())),
        node("Sum", "y", "x axis"),
    )
    assert_close(sd.output()["y"], X[0])
    assert_close(sd.output({"x": X, "axis": 1})["y"], X.sum(1))


def test_control_inputs_and_a_value_that_fills_its_shape():
    sd = load(
        placeholder("x"),
        node("NoOp", "noop"),
        listed("c", [3], inputs="^noop", float_val=[7]),
        node("AddN", "y", "c c ^x", N=2),
        outputs="y",
    )
    assert sd.output({"x": 100})["y"].tolist() == [14, 14, 14]


def test_same_padding_goes_at_the_end():
    x, kernel = (
        np.arange(1, 5, dtype="float32").reshape(1, 1, 4, 1),
        np.ones((1, 3, 1, 1), "float32"),
    )
    y = run_op("Conv2D", x, kernel, strides=[1, 1, 2, 1], padding="SAME")
    assert y.ravel().tolist() == [6, 7]


def test_new_axes_and_open_ends_in_a_slice():
    x, zeros = np.arange(6).reshape(2, 3), [0, 0, 0]
    y = run_op("StridedSlice", x, zeros, zeros, [1, 1, 1], ellipsis_mask=1, new_axis_mask=6)
    assert y.shape == (2, 3, 1, 1)
    y = run_op("StridedSlice", x, [-1, 1], [0, 0], [1, -1], shrink_axis_mask=1, end_mask=2)
    assert y.tolist() == [4, 3]


def test_integers_divide_by_flooring():
    a, b = np.array([-9, 9]), np.array([4, -4])
    assert run_op("FloorDiv", a, b).tolist() == [-3, -3]
    assert run_op("FloorMod", a, b).tolist() == [3, -3]


def test_batch_norm_in_training_mode_needs_no_statistics():
    x = np.array([1, 3], "float32").reshape(2, 1, 1, 1)
    y = run_op("FusedBatchNormV3", x, [2.0], [10.0], [], [], is_training=True, epsilon=0.001)
    np.testing.assert_allclose(y.ravel(), [8.001, 11.999], rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "values", "expected"),
    [
        ("DT_INT8", {"int_val": [-1, 2]}, np.array([-1, 2, 2], "int8")),
        ("DT_UINT64", {"uint64_val": [2**64 - 1, 1]}, np.array([2**64 - 1, 1, 1], "uint64")),
        ("DT_HALF", {"half_val": [0x3C00]}, np.ones(3, "float16")),
        ("DT_BOOL", {}, np.zeros(3, bool)),
    ],
)
def test_constants_that_list_their_values(dtype, values, expected):
    found = load(listed("c", [3], dtype, **values)).output()["c"]
    np.testing.assert_array_equal(found, expected, strict=True)


def test_one_error_lists_ops_attributes_and_dtypes():
    with pytest.raises(UnsupportedOpError) as caught:
        load(
            INPUT,
            strings("text", "a"),
            listed("q", [], "DT_QINT8"),
            node("Unheard", "a", "x text q"),
            node("Tanh", "y", "a", approximate=True),
        )
    assert sorted(str(caught.value).splitlines()[1:]) == [
        "  Const with the dtype qint8: node 'q'",
        "  Const with the dtype string: node 'text'",
        "  Tanh with the attribute 'approximate': node 'y'",
        "  Unheard: node 'a'",
    ]


def test_a_users_rule_may_give_several_results(tmp_path):
    @tensorflow_rule("TestHalves")
    def halves(x, *, share=0.5):
        return x * share, x * (1 - share)

    sd = load(INPUT, node("TestHalves", "h", "x", share=0.25), node("Sub", "y", "h:1 h"))
    sd.save(tmp_path / "model")
    assert_close(SameDiff.load(tmp_path / "model", "numpy").output({"x": X})["y"], X / 2)


def test_each_call_has_its_own_tensors_and_shares_the_constants():
    nodes = [const("w", X[0]), node("Mul", "scale", "x w:output:0")]
    scale = function("scaling", "x", nodes, "scale:z:0")
    calls = [call("first", "scaling", "x"), node("scaling", "second", "first")]
    sd = load(INPUT, *calls, functions=[scale], trainable=True)
    assert [v.name for v in sd.variables()] == ["w"]
    assert_close(sd["scale"].eval({"x": X}), X * X[0])
    assert_close(sd["second/scale"].eval({"x": X}), X * X[0] ** 2)


def test_a_function_picks_results_by_their_group():
    nodes = [const("k", 1), node("TopKV2", "top", "x k:output:0"), strings("unused", "")]
    nodes.append(node("IdentityN", "same", "unused:output:0 top:indices:0", T=[np.int32] * 2))
    best = function("best", "x", nodes, "same:output:1")
    y = load(INPUT, call("y", "best", "x"), functions=[best]).output({"x": X})["y"]
    assert y.ravel().tolist() == X.argmax(1).tolist()


def test_a_shape_is_ensured():
    sd = load(placeholder("x", None), node("EnsureShape", "y", "x", shape=shape_proto([None, 3])))
    assert_close(sd.output({"x": X})["y"], X)
    with pytest.raises(ShapeError, match=r"expected shape \(None, 3\)"):
        sd.output({"x": X.T})


def test_a_long_chain_needs_no_recursion():
    chain = [node("Identity", f"h{i + 1}", f"h{i}") for i in range(1500)]
    assert load(placeholder("h0"), *chain).outputs == ["h1500"]


def doubling(depth):
    def twice(i):
        calls = [call("a", f"f{i + 1}", "x"), call("b", f"f{i + 1}", "a:output:0")]
        return function(f"f{i}", "x", calls, "b:output:0")

    return [*map(twice, range(depth)), function(f"f{depth}", "x", [], "x")]


CALL = call("y", "f0", "x")


@pytest.mark.parametrize(
    ("nodes", "functions", "problem"),
    [
        ([node("Neg", "y", "z")], [], "'z' and never defines it"),
        ([node("Neg", "y", "x:a")], [], "expected a tensor's name"),
        ([node("Neg", "y", "h"), node("Neg", "h", "y")], [], "cycle"),
        ([node("Neg", "y", "x"), node("Abs", "y", "x")], [], "twice"),
        ([CALL], [], "function 'f0' and never defines it"),
        ([CALL], [function("f0", "a b", [], "a")], "does not fit"),
        ([CALL], [function("f0", "x", [CALL], "y:output:0")], "call themselves"),
        ([CALL], doubling(30), "more than 2,000,000 tensors"),
        ([node("Unpack", "y", "x", num=2**40)], [], "more than 2,000,000 tensors"),
        ([node("Neg", "y", "x:999999999")], [], "more than 2,000,000 tensors"),
        ([listed("y", [2**20, 2**20], float_val=[1])], [], "1 GiB at most"),
        ([listed("y", [0, 2**40, 2**40])], [], "shape of a stored tensor"),
        ([listed("y", [2], tensor_content=b"123")], [], "got 3 bytes"),
        ([listed("y", [2], float_val=[1, 2, 3])], [], "expected 2 values"),
    ],
)
def test_a_malformed_or_endless_graph_is_refused(nodes, functions, problem):
    with pytest.raises(ModelFormatError, match=problem):
        load(INPUT, *nodes, functions=functions, outputs="y")


def test_text_in_utf_16_is_named():
    with pytest.raises(ModelFormatError, match="UTF-16; save it as UTF-8"):
        import_tensorflow(text_format.MessageToString(GRAPH).encode("utf-16"))
