"""The model in version1.samediff, which has a little of everything that a file holds."""

import numpy as np

from samediff import SameDiff, TrainingConfig
from samediff.listeners import EarlyStopping
from samediff.schedules import Cosine, Map, WarmUp
from samediff.updaters import AdamW, Nadam, Sgd

DATA = {"x": np.sin(np.arange(240.0)).reshape(10, 1, 6, 4), "y": np.arange(10) % 3}


def declared(backend="numpy"):
    sd = SameDiff(backend, seed=7, dtype="float64")
    x, y = sd.placeholder("x", ("batch", 1, None, 4)), sd.placeholder("y", ("batch",), "int64")
    with sd.name_scope("body"):
        h = sd.cnn.conv2d(x, sd.var("kernel", shape=(2, 1, 2, 2)), stride=(2, 1))
        h = sd.nn.batch_norm(
            h, None, None, sd.constant("mean", [0.0] * 2), sd.constant("variance", [1.0] * 2)
        )
    rows = sd.transpose(sd.reshape(sd.nn.dropout(h, 0.25), (sd.shape(x)[0], -1, 3)), (1, 0, 2))
    w = sd.var("w", shape=(3, 3))
    h, _ = sd.scan(lambda h, row: (sd.nn.tanh(h @ w + row), None), rows[0], rows)
    _, h = sd.while_loop(lambda i, h: i < 2, lambda i, h: [i + 1, h * 1.5], [0, h])
    logits = sd.cond(
        sd.sum(h) > -np.inf, lambda: sd.vmap(sd.math.sin, [h]), lambda: h, name="logits"
    )
    loss = sd.loss.sparse_softmax_cross_entropy(y, logits, reduction="sum", name="loss")
    sd.outputs = [logits, sd.gradients(loss, [w])[0].rename("slope")]
    sd.set_loss_variables(loss)
    sd.training_config = TrainingConfig(
        AdamW(WarmUp(Cosine(0.1, 20), 2)), clip_norm=5, per_variable={"body": {"updater": Nadam()}}
    )
    sd.trainer(sd.sum(w * w), TrainingConfig(Sgd(Map({0: 0.1, 3: 0.01}))), [w])
    return sd


def half_trained(backend="numpy"):
    class Pause(EarlyStopping):
        def on_step(self, run):
            if run.step == 4:
                run.stop()

        def on_end(self, run):
            pass

    sd = declared(backend)
    sd.trainers[1].fit_batch()
    sd.fit(DATA, epochs=2, batch_size=4, listeners=Pause(5))
    return sd


def behaviour(sd):
    """Numbers that depend on all of the model's state."""
    before = sd.output(DATA)
    drawn = sd["logits"].eval(DATA, training=True)
    history = sd.fit(DATA, epochs=3, batch_size=4, listeners=EarlyStopping(5), resume=True)
    return [
        *before.values(),
        drawn,
        history.loss,
        sd.trainers[1].fit_batch(),
        sd["body/mean"].value,
    ]
