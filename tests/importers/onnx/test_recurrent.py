"""RNN, GRU and LSTM."""

import numpy as np
import pytest

from samediff import ShapeError, UnsupportedOpError
from tests.importers.onnx.layer_support import check_open, floats, int32, weights
from tests.importers.onnx.support import Const, check, one_node, runtime

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(op_type, direction="forward"):
    """All inputs, for 4 steps of 3 sequences with 2 features, and then the attributes."""
    sides, rows, is_lstm = 1 + (direction == "bidirectional"), 5 * GATES[op_type], op_type == "LSTM"
    matrices = weights(sides, rows, 2), weights(sides, rows, 5), weights(sides, 2 * rows)
    further = [floats(sides, 3, 5, seed=1), weights(sides, 15)] * is_lstm
    inputs = floats(4, 3, 2), *matrices, int32([4, 1, 3]), floats(sides, 3, 5), *further
    return inputs, {"direction": direction, "hidden_size": 5, "outputs": 2 + is_lstm}


@pytest.mark.parametrize(
    ("direction", "outputs", "last"),
    [
        ("forward", [0.108241, 0.292948, 0], 0.292948),
        ("reverse", [0.254841, 0.209365, 0], 0.254841),
    ],
)
def test_padding_is_left_out_in_both_directions(direction, outputs, last):
    x = np.float32([1, 2, 9]).reshape(3, 1, 1)
    w, r = Const([[[0.1], [0.2], [0.3], [0.4]]], "float32"), Const([[[0.5]] * 4], "float32")
    expected = [np.float32(outputs).reshape(3, 1, 1, 1), np.float32([[[last]]])]
    attributes = {"direction": direction, "hidden_size": 1, "outputs": 2, "opset": 14}
    check("LSTM", x, w, r, None, int32([2]), expected=expected, **attributes)


@pytest.mark.parametrize(
    ("op_type", "direction", "attributes"),
    [
        ("RNN", "bidirectional", {"activations": ["Relu", "Softsign"], "clip": 0.8}),
        ("GRU", "bidirectional", {"opset": 7}),
        ("GRU", "reverse", {"linear_before_reset": 1}),
        ("GRU", "forward", {"clip": 0.7}),
        (
            "GRU",
            "reverse",
            {
                "linear_before_reset": 1,
                "activations": ["HardSigmoid", "Elu"],
                "activation_alpha": [0.3, 0.9],
                "activation_beta": [0.4],
            },
        ),
        ("LSTM", "bidirectional", {}),
        ("LSTM", "forward", {"clip": 0.6}),
        ("LSTM", "reverse", {"input_forget": 1}),
        (
            "LSTM",
            "forward",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.2, 1.5],
                "activation_beta": [0.7],
            },
        ),
    ],
)
def test_against_the_runtime(op_type, direction, attributes):
    inputs, common = layer(op_type, direction)
    check_open(op_type, *inputs, **common, **attributes)


def test_gradients_with_unknown_ranks():
    inputs, attributes = layer("LSTM")
    check("LSTM", *inputs, gradient=["x0", "x6"], shapes=["unknown"], **attributes)


def test_the_batch_may_come_first():
    (x, *matrices, lengths, h), attributes = layer("GRU", "bidirectional")
    y, last = runtime(*one_node("GRU", x, *matrices, lengths, h, **attributes))
    inputs = x.swapaxes(0, 1), *matrices, lengths, h.swapaxes(0, 1)
    expected = [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)]
    check_open("GRU", *inputs, layout=1, expected=expected, **attributes)


def test_what_does_not_fit_a_layer_is_refused():
    inputs, attributes = layer("RNN")
    with pytest.raises(UnsupportedOpError, match="the activation 'cosine'"):
        check("RNN", *inputs, activations=["Cosine"], expected=[], **attributes)
    with pytest.raises(ShapeError, match="weights for 2 directions"):
        check("RNN", *inputs, expected=[], **attributes | {"direction": "bidirectional"})
