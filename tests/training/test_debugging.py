import re

import numpy as np
import pytest

from samediff import NotFiniteError, SameDiff, TrainingConfig
from samediff.updaters import Sgd


@pytest.fixture
def plain():
    sd = SameDiff("numpy", seed=0)
    return sd, sd.placeholder("x", (None,)), sd.var("w", 1.0)


def test_the_batch_of_a_failed_step_leads_to_the_op(sd):
    x, w = sd.placeholder("x", (None,)), sd.var("w", 1.0)
    harmless = sd.where(x > 2, sd.math.sqrt(x - 2), x)
    sd.set_loss_variables(sd.mean(sd.math.log(harmless * w, name="culprit") ** 2))
    sd.training_config = TrainingConfig(Sgd(0.01))
    with pytest.raises(NotFiniteError, match="sd.debug") as caught:
        sd.fit({"x": [1, 3, 1, -4]}, batch_size=2, shuffle=False)
    assert sd.debug({"x": [1, 3]}) is None
    fault = sd.debug(caught.value.feeds)
    assert fault.variable is sd["culprit"]
    assert re.fullmatch(
        r"NaN is first made by 'culprit' = log\(.*test_debugging.py:\d+\n.*\(2,\), is from -4 to 1",
        str(fault),
    )


def test_feeds_and_values_are_blamed_too(plain):
    sd, x, w = plain
    sd.outputs = [x * w]
    assert str(sd.debug({"x": [np.nan]})) == "the feed for 'x' holds NaN"
    w.value = np.inf
    assert str(sd.debug({"x": [1]})) == "the value of 'w' holds an infinity"


def test_the_infinity_behind_a_nan_is_traced(plain):
    sd, x, w = plain
    large = sd.math.exp(x * w, name="large")
    lines = str(sd.debug({"x": [1, 1000]}, (large / (1 + large)).rename("ratio"))).splitlines()
    assert lines[0].startswith("NaN is first made by 'ratio'")
    assert lines[3].startswith("an infinity is first made by 'large'")


def test_a_gradient_is_blamed_on_its_op(plain):
    sd, x, w = plain
    sd.set_loss_variables(sd.math.sqrt(x * w, name="root"))
    fault = sd.debug({"x": [0, 4]})
    assert fault.variable is sd["multiply"]  # There the infinite slope meets the 0.
    assert "an infinity is first made by the gradient of 'root'" in str(fault)


def test_an_op_inside_a_loop_is_named(plain):
    sd, x, w = plain
    total, _ = sd.scan(lambda total, row: (total + sd.math.log(row, name="inner"), None), w, x)
    assert "inside it, by 'inner' = log" in str(sd.debug({"x": [1, -1]}, total))


def test_it_draws_as_the_failed_step_did(plain):
    sd, x, w = plain
    sd.set_loss_variables(sd.math.log(sd.nn.dropout(x * w, 0.1), name="log"))
    sd.training_config = TrainingConfig(Sgd(0))
    with pytest.raises(NotFiniteError):
        sd.fit([{"x": [1]}] * 1000)
    assert all(sd.debug({"x": [1]}).variable is sd["log"] for _ in range(3))
