"""Training the imported MiniLM."""

import numpy as np
import torch

from samediff import SameDiff, TrainingConfig
from samediff.importers import export_onnx, import_onnx
from samediff.updaters import Adam
from tests.models.pretrained import MiniLM, assert_near, counterparts, runtime
from tests.support import normal

FEEDS = MiniLM.feeds(4, 10)


def test_all_weights_move_as_in_pytorch():
    sd, module = import_onnx(MiniLM.exported(), trainable=True), MiniLM()
    sources, target = counterparts(sd, module), normal(4, 384, dtype="float32")
    before = {name: sd[name].value for name in sources}
    sd.set_loss_variables(sd.mean((sd.mean("last_hidden_state", axis=1) - target) ** 2))
    sd.training_config = TrainingConfig(updater=Adam(2e-5))
    adam = torch.optim.Adam(module.parameters(), 2e-5)
    for _ in range(5):
        adam.zero_grad()
        (hidden,) = module(*map(torch.from_numpy, FEEDS.values()))
        loss = ((hidden.mean(1) - torch.from_numpy(target)) ** 2).mean()
        loss.backward()
        adam.step()
        np.testing.assert_allclose(sd.fit_batch(FEEDS), loss.item(), 1e-4)
    for name, (parameter, is_transposed) in sources.items():
        if not name.endswith("key.bias"):  # Adam magnifies its gradient, which is only rounding.
            after = parameter.detach().numpy()
            moved = (after.T if is_transposed else after) - before[name]
            assert_near(sd[name].value - before[name], moved, 0.01)


def test_an_adapter_and_a_new_head_are_trained_saved_and_exported(tmp_path):
    sd = import_onnx(MiniLM.exported(), trainable=True)
    frozen = [v for layer in range(4) for v in sd.variables(f"/encoder/layer.{layer}")]
    assert len(frozen) == 4 * 16
    sd.convert_to_constants(frozen)
    untouched = sd.output(FEEDS)["last_hidden_state"]

    x = sd["/encoder/layer.1/output/LayerNorm/Add_1_output_0"]
    query = sd["/encoder/layer.2/attention/self/query/Add_output_0"]
    down = sd.var("down", normal(4, 384, dtype="float32") / 20)
    up = sd.var("up", shape=(384, 4), init="zeros")
    sd.replace(query, query + sd.nn.dense(sd.nn.dense(x, down), up))
    assert_near(sd.output(FEEDS)["last_hidden_state"], untouched)

    head = sd.var("head", normal(3, 384, dtype="float32") / 20)
    logits = sd.nn.dense(sd.mean("last_hidden_state", axis=1), head, name="logits")
    labels = sd.placeholder("labels", (None,), "int64")
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels=labels, logits=logits))
    sd.training_config, sd.outputs = TrainingConfig(updater=Adam(3e-4)), [logits]

    batch = FEEDS | {"labels": np.array([0, 1, 2, 1])}
    before = {v: v.value for v in [*frozen, *sd.variables()]}
    losses = [sd.fit_batch(batch) for _ in range(10)]
    assert losses[-1] < losses[0] / 2
    assert {v for v, value in before.items() if (v.value == value).all()} == set(frozen)

    export_onnx(sd, tmp_path / "tuned.onnx")
    for feeds in FEEDS, MiniLM.feeds(1, 3):
        assert_near(runtime(tmp_path / "tuned.onnx", feeds)["logits"], logits.eval(feeds))

    sd.save(tmp_path / "tuned.samediff")
    loaded = SameDiff.load(tmp_path / "tuned.samediff")
    assert_near(loaded.output(FEEDS)["logits"], logits.eval(FEEDS), 1e-6)
    for _ in range(2):
        np.testing.assert_allclose(loaded.fit_batch(batch), sd.fit_batch(batch), 1e-5)
