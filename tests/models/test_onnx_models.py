"""Exports of pretrained models: values against ONNX Runtime, and gradients against PyTorch."""

import types

import numpy as np
import onnx
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic, quantize_static
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model

from samediff import SameDiff
from samediff.importers import export_onnx, import_onnx
from tests.models import pretrained
from tests.models.pretrained import EXPORTERS, MiniLM, assert_near, counterparts, runtime
from tests.support import normal

MODELS = [pretrained.ResNet, pretrained.ViT, pretrained.DistilGPT2, pretrained.Whisper]

every_export = pytest.mark.parametrize(
    ("model", "variant"), [(MiniLM, "model"), *((m, e) for m in MODELS for e in EXPORTERS)]
)


@every_export
def test_outputs(model, variant, exports):
    path = model.exported(variant, exports)
    sd = import_onnx(path)
    assert (sd.inputs, sd.outputs) == (list(model.axes), list(model.outputs))
    for sizes in model.sizes:
        feeds = model.feeds(*sizes)
        expected = runtime(path, feeds)
        for name, value in sd.output(feeds).items():
            assert_near(value, expected[name])
            assert sd[name].rank == value.ndim


@every_export
def test_gradients_of_inputs_and_of_exactly_the_learned_weights(model, variant, exports):
    feeds, module = model.feeds(*model.sizes[-1]), model().as_exported().requires_grad_()
    for name in model.fixed:
        module.get_parameter(name).requires_grad_(False)
    inputs = {n: torch.tensor(v, requires_grad=v.dtype.kind == "f") for n, v in feeds.items()}
    y = module(*inputs.values())[0]
    seed = normal(*y.shape, dtype="float32")
    y.backward(torch.from_numpy(seed))

    sd = import_onnx(model.exported(variant, exports), trainable=True)
    sources = counterparts(sd, module)
    picked = {parameter for parameter, _ in sources.values()}
    assert len(picked) == len(sources)
    wrong = [n for n, p in module.named_parameters() if (p in picked) != (p.grad is not None)]
    assert wrong == []

    sources |= {name: (x, False) for name, x in inputs.items() if x.requires_grad}
    sd.set_loss_variables(sd[sd.outputs[0]] * seed)
    # The gradient of a key's bias is zero but for rounding.
    floor = 0.01 * np.median([tensor.grad.norm() for tensor, _ in sources.values()])
    for name, gradient in sd.calculate_gradients(feeds, list(sources)).items():
        tensor, is_transposed = sources[name]
        assert_near(gradient.T if is_transposed else gradient, tensor.grad.numpy(), 2e-3, floor)


@pytest.mark.parametrize(
    ("model", "variant"), [(MiniLM, "model_quantized"), (pretrained.DistilGPT2, "dynamo")]
)
def test_saving_and_exporting_keep_the_outputs(model, variant, exports, tmp_path):
    sd, feeds = import_onnx(model.exported(variant, exports)), model.feeds(*model.sizes[0])
    sd.save(tmp_path / "model.samediff")
    export_onnx(sd, tmp_path / "model.onnx")
    loaded = SameDiff.load(tmp_path / "model.samediff").output(feeds)
    exported = runtime(tmp_path / "model.onnx", feeds)
    for name, value in sd.output(feeds).items():
        np.testing.assert_array_equal(loaded[name], value)
        assert_near(exported[name], value)


@pytest.mark.parametrize("variant", EXPORTERS)
def test_decoding_from_the_cache_continues_the_prompt(variant, exports):
    model = pretrained.DistilGPT2
    sd = import_onnx(model.exported(variant, exports))
    feeds = model.feeds(1, 5, 0)
    ids, whole = feeds["input_ids"], sd.output(feeds)["logits"]
    for start, stop in (0, 3), (3, 4), (4, 5):
        feeds |= {"input_ids": ids[:, start:stop], "attention_mask": np.ones((1, stop), "int64")}
        logits, *cache = sd.output(feeds).values()
        assert_near(logits, whole[:, start:stop])
        feeds |= zip(sd.inputs[2:], cache, strict=True)


def assert_quantized_alike(model, feeds, quantizer):
    """Both sides get the same codes, since later layers magnify a rounding that a bit tips."""
    sd = import_onnx(model)
    nodes = [node for node in model.graph.node if node.op_type == quantizer]
    reals, codes = [node.input[0] for node in nodes], [node.output[0] for node in nodes]
    assert nodes
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in {*reals, *codes})
    expected = runtime(model.SerializeToString(), feeds)
    for name, value in sd.output(feeds | {n: expected[n] for n in reals}, codes).items():
        np.testing.assert_array_equal(value, expected[name])
    found = sd.output(feeds | {n: expected[n] for n in codes}, [*reals, *sd.outputs])
    for name, value in found.items():
        assert_near(value, expected[name])


@pytest.mark.parametrize("sizes", MiniLM.sizes)
def test_quantized_minilm(sizes):
    model = onnx.load(MiniLM.exported("model_quantized"))
    assert_quantized_alike(model, MiniLM.feeds(*sizes), "DynamicQuantizeLinear")


def test_minilm_as_onnx_runtime_fuses_and_quantizes_it(tmp_path):
    fused, quantized = tmp_path / "fused.onnx", tmp_path / "quantized.onnx"
    optimize_model(MiniLM.exported(), opt_level=0).save_model_to_file(str(fused))
    feeds = MiniLM.feeds(*MiniLM.sizes[1])
    expected = runtime(fused, feeds)["last_hidden_state"]
    assert_near(import_onnx(fused).output(feeds)["last_hidden_state"], expected)
    quantize_dynamic(
        fused,
        quantized,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        reduce_range=True,
    )
    model = onnx.load(quantized)
    assert "QAttention" in {node.op_type for node in model.graph.node}
    assert_quantized_alike(model, feeds, "DynamicQuantizeLinear")


def test_scales_are_no_weights():
    sd = import_onnx(MiniLM.exported("model_quantized"), trainable=True)
    floats = [n for n, _ in MiniLM().model.named_parameters() if "LayerNorm" in n or "bias" in n]
    assert {v.name for v in sd.variables()} == set(floats) - {"pooler.dense.bias"}


def test_statically_quantized_resnet(exports, tmp_path):
    feeds = pretrained.ResNet.feeds(1, 64, 64)
    batches = iter([feeds])
    reader = types.SimpleNamespace(get_next=lambda: next(batches, None))
    plain, path = pretrained.ResNet.exported("torchscript", exports), tmp_path / "model.onnx"
    quantize_static(plain, path, reader, per_channel=True)
    assert_quantized_alike(onnx.load(path), feeds, "QuantizeLinear")


def test_minilm_with_weights_of_four_bits():
    plain = onnx.version_converter.convert_version(onnx.load(MiniLM.exported()), 21)
    quantizer = MatMulNBitsQuantizer(
        plain, block_size=32, op_types_to_quantize=("MatMul", "Gather")
    )
    quantizer.process()
    model, feeds = quantizer.model.model, MiniLM.feeds(*MiniLM.sizes[0])
    assert {"MatMulNBits", "GatherBlockQuantized"} <= {node.op_type for node in model.graph.node}
    expected = runtime(model.SerializeToString(), feeds)["last_hidden_state"]
    assert_near(import_onnx(model).output(feeds)["last_hidden_state"], expected)
