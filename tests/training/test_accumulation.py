import numpy as np
import pytest

from samediff import NotFiniteError, SameDiff, TrainingConfig, UnsupportedOpError
from samediff.backends.observing import Observer, observed_by
from samediff.schedules import Exponential
from samediff.updaters import Adam, Sgd
from tests.support import assert_close, normal

DATA = {
    "x": normal(23, 4),
    "y": np.r_[[-1] * 5, np.arange(18) % 4 - 1],  # The first batch has no label that counts.
    "weights": np.maximum(normal(23), 0),
    "scale": np.array(0.5),
}


def entropy(sd, logits, **options):
    return sd.loss.sparse_softmax_cross_entropy(sd["y"], logits, ignore_index=-1, **options)


LOSSES = {
    "ignored labels": entropy,
    "weights": lambda sd, h: entropy(sd, h, weights="weights"),
    "by weight": lambda sd, h: entropy(sd, h, weights="weights", reduction="mean_by_weight"),
    "sum": lambda sd, h: entropy(sd, h, reduction="sum"),
    "unreduced": lambda sd, h: entropy(sd, h, reduction="none"),
    "mixed": lambda sd, h: sd["scale"] * entropy(sd, h) + sd.mean(h * h) + sd.sum(sd["w"] ** 2),
    "own mean": lambda sd, h: sd.sum(h[:, 0] ** 2 * sd["weights"]) / (1 + sd.sum(sd["weights"])),
    "by size": lambda sd, h: sd.sum(h**2) / sd.size(h, 0),
    "root": lambda sd, h: sd.math.sqrt(sd.loss.mean_squared_error(sd["x"][:, :3], h)),
    "of means": lambda sd, h: sd.sum(sd.mean(h, 0) ** 2),
    "learned weight": lambda sd, h: sd.math.exp(sd["w"][0, 0]) * entropy(sd, h),
    "sub-function": lambda sd, h: sd.function(lambda z: sd.mean(z**4))(h),
}


def model(loss, backend="numpy", seed=0, **settings):
    sd = SameDiff(backend, seed, dtype="float64")
    for name, array in DATA.items():
        sd.placeholder(name, (None, *array.shape[1:])[: array.ndim], array.dtype)
    sd.set_loss_variables(loss(sd, sd.nn.linear(sd["x"], sd.var("w", shape=(3, 4)))))
    sd.training_config = TrainingConfig(Sgd(Exponential(0.02, 0.9)), l2=0.1, **settings)
    return sd


def assert_equals_large_batches(loss, backend="numpy", **settings):
    whole = model(loss, **settings)
    parts = model(loss, backend, accumulation_steps=3, **settings)
    assert_close(
        parts.fit(DATA, 2, 5, shuffle=False).loss, whole.fit(DATA, 2, 15, shuffle=False).loss, 1e-12
    )
    assert_close(parts["w"].value, whole["w"].value, 1e-12)


@pytest.mark.parametrize("name", LOSSES)
def test_accumulating_equals_one_large_batch(name):
    assert_equals_large_batches(LOSSES[name])


def test_on_each_back_end_with_clipping(compiled):
    assert_equals_large_batches(LOSSES["mixed"], compiled, clip_norm=0.5)


def test_batches_of_other_widths_make_one_update():
    sd = SameDiff("numpy", dtype="float64")
    w = sd.var("w", 1.0)
    sd.set_loss_variables(sd.mean(w * sd.placeholder("x", (None, None))))
    sd.training_config = TrainingConfig(Sgd(1))
    assert sd.fit_batch([{"x": [[1, 2, 3]]}, {sd["x"]: [[10]]}]) == 4
    assert w.value == -3


def test_each_part_has_its_own_draw_in_both_passes():
    sd = SameDiff("numpy", seed=0, dtype="float64")
    w = sd.var("w", 1.0)
    sd.set_loss_variables(sd.mean(sd.nn.dropout(sd.placeholder("x", (None,)), 0.5) * w) ** 2)
    sd.training_config = TrainingConfig(Sgd(0.25))
    x = 2.0 ** np.arange(12)
    loss = sd.fit_batch([{"x": x}, {"x": -x}])
    assert loss > 0
    assert w.value == pytest.approx(1 - 0.25 * 2 * loss)


def test_a_part_that_fails_leaves_no_trace():
    troubled, calm = model(entropy), model(entropy)
    for sd in (troubled, calm):
        sd.training_config = TrainingConfig(Adam(0.1))
    with pytest.raises(NotFiniteError):
        troubled.fit_batch([DATA, DATA | {"x": DATA["x"] * np.nan}])
    assert troubled.fit_batch([DATA, DATA]) == calm.fit_batch([DATA, DATA])
    assert (troubled["w"].value == calm["w"].value).all()


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda sd, h: sd.max(h), "neither a sum nor a mean.*\n.*max"),
        (lambda sd, h: sd.mean((h - sd.mean(h, 0)) ** 2), "mixes the examples"),
    ],
)
def test_a_loss_that_cannot_be_split_is_refused(loss, message):
    with pytest.raises(UnsupportedOpError, match=message):
        model(loss).fit_batch([DATA, DATA])


@pytest.mark.parametrize(("name", "passes"), [("mixed", 1), ("weights", 1), ("root", 2)])
def test_only_a_nonlinear_loss_needs_a_second_forward_pass(name, passes):
    class Products(Observer):
        count = 0

        def computed(self, node, inputs, outputs):
            self.count += node.op.op_name == "contract" and outputs[0].shape == (23, 3)

    with observed_by(products := Products()):
        model(LOSSES[name]).fit_batch([DATA])
    assert products.count == passes
