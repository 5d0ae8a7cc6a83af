"""Small graphs to look at."""

import numpy as np

from samediff import SameDiff, TrainingConfig
from samediff.updaters import Adam

BATCH = {"x": np.ones((8, 6), "float32"), "y": np.arange(8) % 3}


def classifier(backend="numpy"):
    sd = SameDiff(backend, seed=0)
    x, y = sd.placeholder("x", (None, 6)), sd.placeholder("y", (None,), "int64")
    with sd.name_scope("hidden"):
        w, b = sd.var("w", shape=(5, 6), init="xavier"), sd.var("b", np.zeros(5, "float32"))
        hidden = sd.nn.tanh(sd.nn.linear(x, w, b))
    sd.outputs = [sd.nn.linear(hidden, sd.var("w", shape=(3, 5), init="xavier"), name="logits")]
    loss = sd.loss.sparse_softmax_cross_entropy(labels=y, logits=sd["logits"], name="loss")
    sd.set_loss_variables(loss)
    sd.training_config = TrainingConfig(Adam(0.01))
    return sd


def residual(layers, scope="block{}"):
    """Each layer has three ops and four parameters."""
    sd = SameDiff("numpy")
    h = sd.placeholder("x", (None, 2))
    for i in range(layers):
        prefix = scope and f"{scope.format(i)}/"
        product = sd.nn.linear(
            h, sd.var(f"{prefix}w{i}", np.eye(2, dtype="float32")), name=f"{prefix}p{i}"
        )
        h = (h + sd.nn.relu(product, name=f"{prefix}r{i}")).rename(f"{prefix}h{i}")
    sd.set_loss_variables(sd.sum(h, name="loss"))
    return sd


def looping(backend="numpy"):
    sd = SameDiff(backend)
    x, w = sd.placeholder("x", (None, 4)), sd.var("w", np.eye(4, dtype="float32"))
    _, v = sd.while_loop(
        lambda i, _: i < 5, lambda i, v: [i + 1, sd.nn.tanh(v @ w, name="squashed")], [0, x]
    )
    sd.outputs = [sd.cond(sd.sum(v) > 0, lambda: v * 2, lambda: -v, name="result")]
    return sd
