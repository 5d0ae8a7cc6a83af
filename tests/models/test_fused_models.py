"""Transformers after each of ONNX Runtime's two optimisers, against ONNX Runtime."""

import onnx
import onnxruntime
import pytest
from onnxruntime.transformers.optimizer import optimize_model

from samediff.importers import import_onnx
from tests.models.pretrained import DistilGPT2, MiniLM, Whisper, assert_near, runtime

MODELS = {
    MiniLM: ("model", "bert", 12, 384),
    DistilGPT2: ("torchscript", "gpt2", 12, 768),
    Whisper: ("torchscript", "bart", 6, 384),
}


def by_the_tool(model, exports, target):
    variant, *architecture = MODELS[model]
    optimize_model(str(model.exported(variant, exports)), *architecture).save_model_to_file(target)


def by_a_session(model, exports, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = target
    onnxruntime.InferenceSession(model.exported(MODELS[model][0], exports), options)


@pytest.mark.parametrize("optimize", [by_the_tool, by_a_session])
@pytest.mark.parametrize("model", MODELS)
def test_outputs(model, optimize, exports, tmp_path):
    optimize(model, exports, path := str(tmp_path / "fused.onnx"))
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    sd = import_onnx(path)
    for sizes in model.sizes:
        feeds = model.feeds(*sizes)
        expected = runtime(path, feeds)
        for name, value in sd.output(feeds).items():
            assert_near(value, expected[name])


def test_fusing_changes_neither_what_is_trained_nor_the_gradients(exports, tmp_path):
    by_the_tool(MiniLM, exports, path := str(tmp_path / "fused.onnx"))
    feeds, found = MiniLM.feeds(2, 7), []
    for source in (MiniLM.exported(), path):
        sd = import_onnx(source, trainable=True)
        sd.set_loss_variables(sd.sum(sd.math.sin(sd["last_hidden_state"])))
        slopes = sd.calculate_gradients(feeds).values()
        found.append(
            (sum(g.size for g in slopes), sum((g.astype(float) ** 2).sum() for g in slopes))
        )
    assert found[1] == (found[0][0], pytest.approx(found[0][1], 1e-4))
