"""Normalisation, softmax, the losses and dropout."""

import numpy as np
import pytest

from samediff import ops
from samediff.importers import import_onnx
from tests.importers.onnx.layer_support import check_open, floats, weights
from tests.importers.onnx.support import Const, check, evaluator, one_node
from tests.support import assert_close

X = floats(3, 4, 5)


def batch_norm_inputs(*shape):
    return [*(weights(*shape, seed=seed) for seed in range(3)), Const(floats(*shape) ** 2 + 0.1)]


def test_batch_norm_stays_in_inference_mode():
    sd = check("BatchNormalization", X, *batch_norm_inputs(4), epsilon=0.01, gradient=True)
    assert_close(sd.output({"x0": X}, training=True)["y0"], sd.output({"x0": X})["y0"])


def test_batch_norm_in_training_mode():
    inputs = X, *batch_norm_inputs(4)
    sd = check("BatchNormalization", *inputs, training_mode=1, momentum=0.7, outputs=3)
    expected = [*sd.output({"x0": X}).values(), X.mean((0, 2)), X.var((0, 2))]
    check_open("BatchNormalization", *inputs, momentum=0.7, outputs=5, opset=9, expected=expected)


def test_batch_norm_of_each_pixel_and_of_a_vector():
    check_open("BatchNormalization", X, *batch_norm_inputs(4, 5), spatial=0, opset=7)
    gain, bias, mean, variance = (c.value for c in batch_norm_inputs(1))
    expected = (X[0, 0] - mean) / np.sqrt(variance + 1e-5) * gain + bias
    check("BatchNormalization", X[0, 0], *batch_norm_inputs(1), expected=[expected])


@pytest.mark.parametrize(("axis", "shape"), [(-1, (5,)), (1, (4, 5)), (1, (5,)), (2, (3, 1, 1))])
def test_layer_norm(axis, shape):
    inputs = X, weights(*shape), weights(*shape, seed=2)
    sd = check("LayerNormalization", *inputs, axis=axis, outputs=3, reference=evaluator)
    assert (sd["y0"].op is ops.nn.layer_norm) == (shape == X.shape[axis:])


def test_statistics_of_halves_are_float32():
    x, gain = X.astype("float16") * 300, Const(np.ones(5), "float16")
    check_open("LayerNormalization", x, gain, outputs=3, tolerance=2e-3)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("LayerNormalization", [weights(5)], {"opset": 11}),
        ("SimplifiedLayerNormalization", [weights(4, 5)], {"axis": 1, "outputs": 2}),
        ("RMSNormalization", [weights(5)], {"opset": 23, "stash_type": 11}),
        ("InstanceNormalization", [weights(4), weights(4, seed=2)], {"opset": 7}),
        ("GroupNormalization", [weights(4), weights(4, seed=2)], {"num_groups": 2}),
        ("LpNormalization", [], {"p": 1, "axis": 1}),
        ("MeanVarianceNormalization", [], {"axes": [0, 2], "opset": 9}),
        ("Softmax", [], {"opset": 11}),
        ("LogSoftmax", [], {"opset": 7, "axis": 0}),
        ("Softmax", [], {"axis": 1}),
    ],
)
def test_values_and_gradients(op_type, inputs, attributes):
    check(op_type, X, *inputs, gradient=True, shapes=["unknown"], **attributes)


def test_old_group_norm_has_weights_for_each_group():
    gain, bias = np.float32([2, 3]), np.float32([5, 7])
    groups = X.reshape(3, 2, 10)
    standard = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2)[..., None] + 1e-5)
    expected = [(standard * gain[:, None] + bias[:, None]).reshape(X.shape)]
    check_open("GroupNormalization", X, gain, bias, num_groups=2, opset=18, expected=expected)


def test_local_response_norm():
    check_open("LRN", floats(2, 5, 2, 2), size=3, alpha=0.5, beta=0.6, bias=2.0)


@pytest.mark.parametrize("opset", [11, 13])
def test_hardmax_takes_the_first(opset):
    check_open("Hardmax", X.round(), axis=1, opset=opset)


@pytest.mark.parametrize("op_type", ["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
def test_losses(op_type):
    labels = np.arange(15).reshape(3, 5) % 5 - 1
    check_open(op_type, X, labels, Const([1, 2, 0, 3], "float32"), ignore_index=-1, gradient=True)


@pytest.mark.parametrize(("opset", "dtype"), [(7, "float32"), (10, "bool"), (13, "bool")])
def test_dropout_for_inference_never_drops(opset, dtype):
    sd = check("Dropout", X, outputs=2, opset=opset, expected=[X, np.ones(X.shape, dtype)])
    assert_close(sd.output({"x0": X}, training=True)["y0"], X)


@pytest.mark.parametrize("mode", [Const(True), np.array(True)])
def test_dropout_in_training_mode_always_drops(mode):
    model, feeds = one_node("Dropout", floats(4000), np.float32(0.25), mode, outputs=2)
    sd = import_onnx(model, backend="numpy")
    y, kept, slope = sd.output(feeds, ["y0", "y1", *sd.gradients("y0", ["x0"])]).values()
    assert 0.7 < kept.mean() < 0.8
    assert_close(y, feeds["x0"] * kept / 0.75)
    assert_close(slope, kept / 0.75)
    assert (sd.output(feeds)["y1"] != kept).any()


@pytest.mark.parametrize(
    ("name", "kinds", "attributes"),
    [
        ("Adagrad", 3, {"decay_factor": 0.1}),
        ("Momentum", 3, {"alpha": 0.9, "beta": 0.5, "mode": "nesterov"}),
        ("Adam", 4, {"norm_coefficient_post": 0.1}),
    ],
)
def test_update_rules(name, kinds, attributes):
    tensors = [floats(3, seed=seed) ** 2 for seed in range(2 * kinds)]
    check_open(
        f"ai.onnx.preview.training.{name}",
        *(np.float32(0.1), np.int64(3), *tensors),
        outputs=2 * kinds - 2,
        norm_coefficient=0.01,
        reference=evaluator,
        **attributes,
    )
