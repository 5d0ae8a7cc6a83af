"""What Keras 3 and Keras 2 export, against TensorFlow's outputs and gradients."""

import re

import numpy as np
import onnxruntime
import pytest

from benchmarks import keras_zoo
from samediff import SameDiff, TrainingConfig
from samediff.importers import export_onnx, import_tensorflow
from samediff.updaters import Adam


def load(name, **options):
    folder = keras_zoo.exported(name)
    return import_tensorflow(folder / "saved_model", **options), np.load(folder / "results.npz")


def assert_near(got, want, tolerance, least_scale=0.0):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert np.linalg.norm(got - want) <= tolerance * max(np.linalg.norm(want), least_scale)


@pytest.mark.parametrize("name", keras_zoo.MODELS)
def test_outputs_and_gradients(name):
    sd, expected = load(name, trainable=True)
    (x,), (y,) = sd.inputs, sd.outputs
    assert np.ptp(expected["y"], axis=0).mean() > 0.01 * np.abs(expected["y"]).mean()

    # All weights differ, so their values tell which is which.
    weights = [key for key in expected if key.startswith("weight")]
    keys = {expected[key].tobytes(): key.replace("weight", "gradient") for key in weights}
    wanted = {keys.get(v.value.tobytes(), v.name): v for v in sd.variables()}
    assert sorted(wanted) == sorted(keys.values())
    if "x gradient" in expected:
        wanted["x gradient"] = sd[x]

    run = sd.compile([x], [y, *sd.gradients(sd[y] * sd[y], list(wanted.values()))])
    output, *gradients = run(expected["x"])
    assert_near(output, expected["y"], 2e-4)
    # Some are nothing but rounding, such as that of a bias which softmax cancels.
    typical = np.median([np.linalg.norm(expected[key]) for key in wanted])
    # Among millions of rectifiers, rounding puts a few on the other side of their kink. One such
    # changes the gradients of all earlier layers by a percent or two.
    tolerance = 5e-2 if re.search("mobilenet|densenet|segmenter", name) else 5e-4
    for key, gradient in zip(wanted, gradients, strict=True):
        assert_near(gradient, expected[key], tolerance, 1e-2 * typical)


@pytest.mark.parametrize("name", [m for m in keras_zoo.MODELS if m.startswith("keras3")])
@pytest.mark.parametrize("backend", ["native", "numpy"])
def test_a_single_example_after_saving(name, backend, tmp_path):
    imported, expected = load(name)
    imported.save(tmp_path / "model.samediff")
    sd = SameDiff.load(tmp_path / "model.samediff", backend)
    (output,) = sd.output({sd.inputs[0]: expected["x"][1:2]}).values()
    assert_near(output, expected["y"][1:2], 2e-4)


@pytest.mark.parametrize("name", ["keras3-mobilenet_v2", "keras2-masked"])
def test_a_fine_tuned_model_runs_in_onnx_runtime(name, tmp_path):
    sd, expected = load(name, trainable=True)
    (x,), (y,) = sd.inputs, sd.outputs
    labels = sd.placeholder("labels", (None,), "int64")
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels=labels, logits=y))
    sd.training_config = TrainingConfig(updater=Adam(3e-3 if "masked" in name else 2e-5))
    history = sd.fit({x: keras_zoo.sample(name, 8, 9), "labels": np.arange(8)}, epochs=15)
    assert history.loss[-1] < 0.7 * history.loss[0]

    export_onnx(sd, tmp_path / "tuned.onnx")
    feeds = {x: expected["x"]}
    (theirs,) = onnxruntime.InferenceSession(tmp_path / "tuned.onnx").run([y], feeds)
    assert_near(theirs, sd.output(feeds)[y], 2e-4)
    assert np.linalg.norm(theirs - expected["y"]) > 0.05 * np.linalg.norm(theirs)
