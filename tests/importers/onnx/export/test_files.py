"""What an exported file holds, how it is written, and what is refused."""

import os
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from samediff import GraphError, SameDiff, ShapeError, TrainingConfig, UnsupportedOpError, ops
from samediff.importers import export_onnx, import_onnx
from samediff.importers.onnx.export import writing
from samediff.updaters import Sgd
from tests.importers.onnx.export.support import Exported
from tests.importers.onnx.export.test_sizes import floats
from tests.support import assert_close


def dimensions(value):
    return [d.dim_param or d.dim_value or None for d in value.type.tensor_type.shape.dim]


def classifier(sd):
    x, y = sd.placeholder("x", ("batch", 4)), sd.placeholder("y", ("batch",), "int64")
    with sd.name_scope("hidden"):
        h = sd.nn.linear(x, sd.var("w", floats(5, 4)), sd.var("b", np.zeros(5, "float32")))
        h = sd.nn.dropout(sd.nn.relu(h, name="active"), 0.5)
    gain, bias = (sd.constant(name, np.ones(5, "float32")) for name in ("gain", "bias"))
    logits = sd.nn.linear(sd.nn.layer_norm(h, gain, bias), sd.var("w", floats(3, 5)), name="logits")
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels=y, logits=logits))
    sd.outputs = [sd.nn.softmax(logits, name="chances")]


def test_a_trained_model_keeps_its_names_and_its_ops(backend, path):
    sd = SameDiff(backend, seed=0)
    classifier(sd)
    sd.training_config = TrainingConfig(updater=Sgd(0.1))
    sd.fit_batch({"x": floats(3, 4), "y": [0, 1, 2]})
    exported = Exported(sd, path)
    graph = exported.model.graph
    assert (exported.inputs, exported.outputs) == (["x"], ["chances"])
    assert [*map(dimensions, [*graph.input, *graph.output])] == [["batch", 4], ["batch", 3]]
    assert exported.op_types == ["Gemm", "Relu", "LayerNormalization", "Gemm", "Softmax"]
    assert {t.name for t in graph.initializer} == {"hidden/w", "hidden/b", "gain", "bias", "w"}
    assert {"hidden/active", "logits"} < {node.output[0] for node in graph.node}
    for batch in 1, 6:
        exported.check(x=floats(batch, 4))


def test_an_export_can_be_imported_and_trained(sd, path):
    classifier(sd)
    export_onnx(sd, path)
    again = import_onnx(path, trainable=True, backend="numpy")
    feeds = {"x": floats(3, 4)}
    assert again["x"].shape == ("batch", 4)
    for name in "chances", "hidden/active":
        assert_close(again[name].eval(feeds), sd[name].eval(feeds))
    slopes = [g.gradients(g["chances"] ** 2, "hidden/w")[0].eval(feeds) for g in (sd, again)]
    assert_close(*slopes)


def test_any_variable_can_be_an_output(sd, export):
    x, w = sd.placeholder("x", (2,)), sd.var("w", floats(2))
    outputs = [x, w, sd.constant("c", 3.0), x * w, x * w, sd.identity(x), sd.shape(x), x]
    exported = export(outputs)
    assert exported.outputs == [variable.name for variable in outputs[:-1]]
    exported.check(x=floats(2))


def test_names_never_collide(sd, export):
    x = sd.placeholder("Exp_1", (2,))
    export(sd.math.expm1(x, name="value_1")).check(Exp_1=floats(2))


def test_outputs_have_to_be_chosen(sd, path):
    classifier(sd)
    head = sd.nn.linear(sd["logits"], sd.var("head", floats(2, 3)))
    sd.set_loss_variables(sd.sum(head))
    with pytest.raises(GraphError, match="leaves out the trained 'head'"):
        export_onnx(sd, path)
    sd.outputs = []
    with pytest.raises(TypeError, match="a SameDiff and then a path"):
        export_onnx(path, sd)
    with pytest.raises(GraphError, match="expected outputs"):
        export_onnx(sd, path)
    assert not path.exists()


def test_one_error_lists_all_that_has_no_form(sd, path):
    @ops.numpy_function()
    def median_filtered(x):
        return x

    x = sd.placeholder("x", (3, 3))
    values = sd.linalg.svdvals(median_filtered(x), name="values")
    y = sd.cond(x[0, 0] > 0, lambda: sd.linalg.eigvalsh(x), lambda: values)
    sd.linalg.pinv(x)
    path.write_bytes(b"earlier")
    with pytest.raises(UnsupportedOpError) as raised:
        export_onnx(sd, path, y)
    lines = str(raised.value).splitlines()[1:]
    assert len(lines) == 3
    assert all(name in str(raised.value) for name in ("median_filtered", "'values'", "eigvalsh"))
    assert all(__file__ in line for line in lines)
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"earlier")]


def test_an_input_needs_a_rank(sd, path):
    with pytest.raises(ShapeError, match="rank of the input 'x'"):
        export_onnx(sd, path, sd.placeholder("x") + 1)


def test_users_ops(sd, export):
    @ops.formula()
    def bent(x, slope=0.5):
        return (ops.math.sqrt(x * x + 1) - 1) * slope + x

    @ops.numpy_function(onnx_name="Hardmax")
    def hardmax(x, axis=-1):
        return (x == x.max(axis, keepdims=True)).astype(x.dtype)

    @ops.numpy_function(onnx_name="Swish")
    def newer_than_usual(x, alpha=1):
        return x / (1 + np.exp(-alpha * x))

    x = sd.placeholder("x", (None, 3))
    y = bent(x, slope=2)
    export([y, *sd.gradients(y, x), hardmax(x, axis=0), newer_than_usual(x)]).check(x=floats(2, 3))


def test_each_run_draws_anew_and_gradients_share_the_draw(sd, export):
    x = sd.placeholder("x", (None,))
    y = x * sd.random.normal(shape=sd.shape(x))
    exported = export([y, *sd.gradients(y, x)])
    (a, slope), (b, _) = (exported.run({"x": np.ones(4000, "float32")}).values() for _ in range(2))
    assert_close(a, slope)
    assert_close([a.mean(), a.std(), np.mean(a * b)], [0.0, 1.0, 0.0], 0.1)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_weights_of_16_bits_stay_so(path, dtype):
    sd = SameDiff("numpy", seed=0, dtype=dtype)
    x = sd.cast(sd.placeholder("x", (None, 4), "float32"), dtype)
    y = sd.nn.rational_tanh(sd.nn.gelu(sd.nn.linear(x, sd.var("w", shape=(3, 4), init="xavier"))))
    exported = Exported(sd, path, [sd.cast(v, "float32") for v in (y, *sd.gradients(y, "w"))])
    (w,) = (tensor for tensor in exported.model.graph.initializer if tensor.name == "w")
    assert len(w.raw_data) == 24
    exported.check(3e-2, x=floats(2, 4))


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_weights_stay_so(sd, export, dtype):
    codes = sd.constant("codes", sd.cast(np.arange(2000) % 7, dtype).eval())
    x = sd.placeholder("x", (None,), "int64")
    exported = export(sd.cast(sd.gather(codes[::-1], x), "float32") * 0.5)
    (stored,) = (tensor for tensor in exported.model.graph.initializer if tensor.name == "codes")
    assert len(stored.raw_data) == (1000 if "int" in dtype else 2000)
    exported.check(x=np.array([0, 5, 1999]))


@pytest.mark.parametrize("limit", [4_000_000, 5_000_000])
def test_weights_are_not_copied_and_go_beside_a_large_model(sd, path, monkeypatch, limit):
    y = x = sd.placeholder("x", (None, 600))
    for i in range(3):
        y = y @ sd.var(f"w{i}", floats(600, 600, seed=i) / 25) + sd.var(f"b{i}", floats(1, seed=i))
    monkeypatch.setattr(writing, "LARGEST_FILE", limit)
    export_onnx(sd, path, x)  # The exporter's own modules load on first use.
    tracemalloc.start()
    export_onnx(sd, path, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 600 * 600 * 4
    assert path.stat().st_size < limit
    beside = ["model.onnx.data"] if limit < 3 * 600 * 600 * 4 else []
    assert sorted(file.name for file in path.parent.iterdir()) == ["model.onnx", *beside]
    assert_close(onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0]), sd["w0"].value)
    Exported(sd, path, y).check(**{x.name: floats(2, 600)})
    assert_close(import_onnx(path, backend="numpy")["w2"].value, sd["w2"].value)


@pytest.mark.parametrize("mishap", ["full disk", "Ctrl-C"])
def test_a_model_and_its_weights_are_replaced_together(path, monkeypatch, ctrl_c, mishap):
    sd = SameDiff("numpy")
    y = sd.placeholder("x", (600,)) * sd.var("w", np.ones(600, "float32"))
    monkeypatch.setattr(writing, "LARGEST_FILE", 2000)
    export_onnx(sd, path, y)
    sd["w"].value, replace, fsync = np.full(600, 2), Path.replace, os.fsync

    def fail_for_the_model(descriptor):
        if os.fstat(descriptor).st_size < 2000:
            raise OSError("full disk")
        fsync(descriptor)

    def interrupt_after(*paths):
        replace(*paths)
        signal.raise_signal(signal.SIGINT)

    if mishap == "Ctrl-C":
        monkeypatch.setattr(Path, "replace", interrupt_after)
    else:
        monkeypatch.setattr(os, "fsync", fail_for_the_model)
    with pytest.raises((OSError, KeyboardInterrupt)):
        export_onnx(sd, path, y + 1)
    (result,) = import_onnx(path, backend="numpy").output({"x": np.ones(600)}).values()
    assert result[0] == (3 if mishap == "Ctrl-C" else 1)


def test_standard_ops_are_used(sd, export):
    images, kernel = sd.placeholder("images", (None, 4, 8, 8)), sd.var("kernel", floats(4, 4, 3, 3))
    ones = np.ones(4, "float32")
    y = sd.nn.batch_norm(sd.cnn.conv2d(images, kernel / 6, ones), ones, ones, ones, ones)
    y = sd.cnn.avg_pool2d(sd.cnn.max_pool2d(sd.cnn.conv_transpose2d(y, kernel / 6), 2), 2)
    y = sd.image.resize(sd.nn.group_norm(sd.nn.gelu(y), 2), (5, 3))
    y = sd.einsum("bhtd,bhtd->bhd", sd.nn.dot_product_attention(y, y, y, causal=True), y)
    y = sd.rnn.lstm(y, floats(8, 2), floats(8, 2, seed=1), floats(8))[0]
    exported = export(sd.nn.rms_norm(sd.rnn.gru(y, floats(6, 2), floats(6, 2, seed=1))[0]))
    standard = """
        Attention AveragePool BatchNormalization Conv ConvTranspose Einsum Gelu GroupNormalization
        GRU LSTM MaxPool Resize RMSNormalization
    """
    assert set(standard.split()) <= set(exported.op_types)
    exported.check(1e-4, images=floats(2, 4, 8, 8))
