"""A small model, and Adam as its paper has it."""

import numpy as np

from samediff import TrainingConfig
from tests.support import normal

X, Y = normal(50, 4), normal(50, 2)
DATA = {"x": X, "y": Y}


def regression(sd, updater, **settings):
    x, y = sd.placeholder("x", (None, 4)), sd.placeholder("y", (None, 2))
    predictions = sd.nn.linear(x, sd.var("w", normal(2, 4), dtype=sd.dtype), sd.var("b", shape=2))
    sd.set_loss_variables(
        sd.loss.mean_squared_error(labels=y, predictions=predictions, name="loss")
    )
    sd.training_config = TrainingConfig(updater=updater, **settings)
    return sd


def regression_gradients(w, b, rows=slice(None)):
    error = X[rows] @ w.T + b - Y[rows]
    return np.mean(error**2), error.T @ X[rows] / len(error), error.mean(0)


def adam(rate, beta1=0.9, beta2=0.999, epsilon=1e-8):
    m = v = t = 0

    def change(g):
        nonlocal m, v, t
        m, v, t = beta1 * m + (1 - beta1) * g, beta2 * v + (1 - beta2) * g * g, t + 1
        return rate * (m / (1 - beta1**t)) / (np.sqrt(v / (1 - beta2**t)) + epsilon)

    return change
