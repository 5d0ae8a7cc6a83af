"""What fitting does to the running statistics of batch norm."""

import numpy as np
import pytest

from samediff import SameDiff, TrainingConfig, ops
from samediff.errors import (
    ArgumentError,
    GraphError,
    NotFiniteError,
    ShapeError,
    UnsupportedOpError,
)
from samediff.updaters import Adam
from tests.support import assert_close, normal

BATCH = 3 + 2 * normal(5, 2, 3, dtype="float32")


class Model:
    def __init__(self, sd, kind="var"):
        self.sd, self.x = sd, sd.placeholder("x", (None, 2, 3))
        self.gain = sd.var("gain", [1.0, 2.0])
        self.mean = getattr(sd, kind)("mean", [0.0, 0.0])
        self.variance = getattr(sd, kind)("variance", [1.0, 1.0])
        sd.training_config = TrainingConfig(updater=Adam(0.1))

    def layer(self, x, **options):
        return self.sd.nn.batch_norm(x, self.gain, None, self.mean, self.variance, **options)

    def fit(self, y, batch=BATCH):
        self.sd.set_loss_variables(y * y * y)
        self.sd.fit_batch({"x": batch})

    def assert_has_seen(self, *batches):
        expected = np.array([[0.0, 0.0], [1.0, 1.0]])
        for batch in batches:
            expected += 0.1 * ([batch.mean((0, 2)), batch.var((0, 2), ddof=1)] - expected)
        assert_close([self.mean.value, self.variance.value], expected)


@pytest.mark.parametrize("kind", ["var", "constant"])
def test_only_steps_that_succeed_update_them(sd, kind):
    model = Model(sd, kind)
    y = model.layer(model.x)
    infer = sd.compile(["x"], [y])
    assert_close(infer(BATCH)[0], BATCH * [[1], [2]], 1e-4)
    assert_close(y.eval({"x": BATCH}, training=True).std((0, 2)), [1, 2])
    model.fit(y)
    sd.calculate_gradients({"x": BATCH}, training=True)
    with pytest.raises(NotFiniteError):
        sd.fit_batch({"x": BATCH * np.nan})
    sd.fit({"x": -BATCH}, validation_data={"x": 9 * BATCH})
    model.assert_has_seen(BATCH, -BATCH)
    gain, mean, variance = (v.value[:, None] for v in (model.gain, model.mean, model.variance))
    assert_close(infer(BATCH)[0], gain * (BATCH - mean) / np.sqrt(variance + 1e-5))


def test_they_move_within_the_one_native_call(native_calls):
    model = Model(SameDiff("native"), "constant")
    model.fit(model.sd.nn.dropout(model.layer(model.x), 0.5))
    assert len(native_calls) == 1


@pytest.mark.parametrize("place", ["graph", "function", "recompute"])
def test_a_layer_used_twice_updates_twice_in_order(cpu_sd, place):
    model = Model(cpu_sd)

    def both(x):
        first, second = model.layer(x), model.layer(3 * x)
        return second + first

    wrap = {"function": cpu_sd.function, "recompute": lambda f: lambda x: cpu_sd.recompute(f, [x])}
    model.fit(wrap.get(place, lambda f: f)(both)(model.x))
    model.assert_has_seen(BATCH, 3 * BATCH)


def test_a_penalty_on_the_gradient_updates_once(cpu_sd):
    model = Model(cpu_sd)
    y = model.layer(model.x)
    model.fit(y + cpu_sd.gradients(y * model.x, [model.x])[0])
    model.assert_has_seen(BATCH)


def test_arrays_serve_as_statistics(sd):
    model = Model(sd)
    y = sd.nn.batch_norm(model.x, model.gain, None, np.zeros(2), np.ones(2))
    model.mean, model.variance = y.node.inputs[-2:]
    model.fit(y)
    model.assert_has_seen(BATCH)


@ops.composite()
def normalized(x, gain, mean, variance, frozen=False):
    return ops.nn.batch_norm(x, gain, None, mean, variance, frozen=frozen)


BODIES = {
    "scan": lambda m, **o: m.sd.scan(lambda y, _: (m.layer(y, **o), None), m.x, [0, 1])[0],
    "cond": lambda m, **o: m.sd.cond(m.x[0, 0, 0] > 0, lambda: m.layer(m.x, **o), lambda: m.x),
    "vmap": lambda m, **o: m.sd.vmap(lambda row: m.layer(row, axis=0, **o), [m.x]),
    "composite": lambda m, **o: normalized(m.x, m.gain, m.mean, m.variance, **o),
}


@pytest.mark.parametrize("body", BODIES)
def test_inside_a_body_only_a_frozen_layer_can_be_fitted(body):
    model = Model(SameDiff("numpy"))
    with pytest.raises(UnsupportedOpError, match="cannot update the running statistics"):
        model.fit(BODIES[body](model))
    model.fit(BODIES[body](model, frozen=True))
    model.assert_has_seen()
    assert_close(abs(model.gain.value - [1, 2]), [0.1, 0.1])


def test_statistics_that_hold_no_value_cannot_be_updated():
    model = Model(SameDiff("numpy"))
    model.variance = model.variance * 2
    with pytest.raises(GraphError, match="so that fitting can update it"):
        model.fit(model.layer(model.x))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"gain": [1.0] * 3}, ShapeError, r"gain of shape \(2,\)"),
        ({"running_mean": [0.0] * 2}, ArgumentError, "both"),
        ({"frozen": True}, ArgumentError, "both"),
        ({"momentum": 2}, ArgumentError, "momentum"),
        ({"epsilon": -1}, ArgumentError, "epsilon"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        SameDiff("numpy").nn.batch_norm(BATCH, **arguments)


def test_a_running_variance_that_float16_cannot_hold_is_an_error(backend):
    sd = SameDiff(backend, dtype="float16")
    mean, variance = sd.constant("mean", [0.0]), sd.constant("variance", [60_000.0])
    y = sd.nn.batch_norm(
        sd.placeholder("x", (None, 1)), sd.var("gain", [1.0]), None, mean, variance
    )
    sd.set_loss_variables(sd.mean(y * y))
    sd.training_config = TrainingConfig(updater=Adam())
    with pytest.raises(NotFiniteError, match="running statistic.*float32"):
        sd.fit_batch({"x": [[-300], [400]]})
    assert [v.value.item() for v in (mean, variance, sd["gain"])] == [0, 60_000, 1]
