"""Cases that other systems got wrong."""

import numpy as np
import pytest
from onnx import TensorProto

from samediff import FeedError
from samediff.importers import import_onnx
from tests.importers.onnx.support import Const, check, model, node, value_info

INT64 = np.iinfo("int64")
f32 = np.float32


@pytest.mark.parametrize(("auto_pad", "expected"), [("SAME_UPPER", [6, 7]), ("SAME_LOWER", [3, 9])])
def test_uneven_padding(auto_pad, expected):
    x, kernel = f32([[[1, 2, 3, 4]]]), Const(f32([[[1, 1, 1]]]))
    check("Conv", x, kernel, strides=[2], auto_pad=auto_pad, opset=13, expected=[f32([[expected]])])


@pytest.mark.parametrize("kind", [Const, np.array])
@pytest.mark.parametrize(
    ("start", "end", "step", "expected"),
    [
        (-1, INT64.min, -2, [4, 2, 0]),
        (4, 1, -1, [4, 3, 2]),
        (0, 5, -1, []),
        (1, INT64.max, 1, [1, 2, 3, 4]),
    ],
)
def test_slices(kind, start, end, step, expected):
    bounds = (kind([number]) for number in (start, end, 0, step))
    check("Slice", f32(range(5)), *bounds, opset=13, expected=[f32(expected)])


@pytest.mark.parametrize(
    ("op_type", "attributes", "expected"),
    [("Div", {}, [-2, -2]), ("Mod", {}, [3, -3]), ("Mod", {"fmod": 1}, [-1, 1])],
)
def test_integer_division(op_type, attributes, expected):
    check(op_type, [-9, 9], [4, -4], opset=14, expected=[np.array(expected)], **attributes)


def test_zeros_in_a_new_shape():
    x, none = np.zeros((2, 3, 4), f32), np.zeros((0, 3), f32)
    check("Reshape", x, Const([0, -1]), opset=14, expected=[x.reshape(2, 12)])
    check("Reshape", none, Const([3, 0]), allowzero=1, opset=14, expected=[none.T])


def test_an_input_that_is_left_out():
    check("Clip", f32([-5, 1, 9]), None, f32(2), opset=13, expected=[f32([-5, 1, 2])])


def test_an_initializer_that_is_also_an_input(backend):
    built = model([node("Mul", "x w", "y")], {"x": f32([1, 2])}, "y", {"w": f32([3, 4])}, opset=13)
    built.graph.input.append(value_info("w", f32([3, 4])))
    sd = import_onnx(built, backend=backend)
    assert sd.output({"x": [1, 2]})["y"].tolist() == [3, 8]
    assert sd.output({"x": [1, 2], "w": [5, 5]})["y"].tolist() == [5, 10]
    with pytest.raises(FeedError, match="'x'"):
        sd.output({"w": [5, 5]})


def test_external_data_lies_beside_the_model(tmp_path, monkeypatch):
    built = model([node("Sum", "x a b", "y")], {"x": f32([1, 1])}, opset=13)
    for name, offset in (("a", "0"), ("b", "8")):
        tensor = built.graph.initializer.add(name=name, data_type=1, dims=[2])
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="net.data")
        tensor.external_data.add(key="offset", value=offset)
    (folder := tmp_path / "m").mkdir()
    (folder / "net.onnx").write_bytes(built.SerializeToString())
    f32([1, 2, 10, 20]).tofile(folder / "net.data")
    monkeypatch.chdir(tmp_path)
    assert import_onnx("m/net.onnx", backend="numpy").output({"x": [1, 1]})["y"].tolist() == [
        12,
        23,
    ]


@pytest.mark.parametrize(
    ("direction", "outputs", "last"),
    [
        ("forward", [0.108241, 0.292948, 0], 0.292948),
        ("reverse", [0.254841, 0.209365, 0], 0.254841),
    ],
)
def test_an_lstm_stops_at_the_length_of_its_sequence(direction, outputs, last):
    x = f32([1, 2, 9]).reshape(3, 1, 1)
    w, r = (Const(f32(v).reshape(1, 4, 1)) for v in ([0.1, 0.2, 0.3, 0.4], [0.5] * 4))
    expected = [f32(outputs).reshape(3, 1, 1, 1), f32([[[last]]])]
    settings = {"hidden_size": 1, "direction": direction, "outputs": 2, "opset": 14}
    check("LSTM", x, w, r, None, np.int32([2]), expected=expected, **settings)
