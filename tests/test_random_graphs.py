"""Random graphs agree between the back ends, and with the same steps in plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samediff import SameDiff, TrainingConfig
from samediff.updaters import Sgd
from tests.fuzz import graphs
from tests.fuzz.programs import Program
from tests.fuzz.runs import bent
from tests.fuzz.smooth_steps import PLAIN, smooth
from tests.support import assert_close


def assert_close_in_scale(actual, expected, tolerance):
    scale = max(1, np.max(np.abs(expected)))
    assert_close(actual / scale, expected / scale, tolerance)


@settings(max_examples=70)
@given(st.integers(0, 2**32), st.integers(1, 14))
def test_values_and_gradients(compiled, seed, length):
    p = Program(np.random.default_rng(seed)).grow([smooth], length)
    expected = p.declare(PLAIN, p.inputs)
    declared = {i: [p.choose(None, size) for size in x.shape] for i, x in p.inputs.items()}
    wanted, results = p.some_positions(), {}
    for backend in ("numpy", compiled):
        sd = p.graph(backend)
        xs = {i: sd.placeholder(f"x{i}", shape) for i, shape in declared.items()}
        values, fed = p.declare(sd, xs), list(xs.values())
        slopes = sd.gradients(sum(sd.sum(bent(sd, values[i])) for i in wanted), fed)
        run = sd.compile(fed, [*(values[i] for i in wanted), *slopes])
        results[backend] = run(*p.inputs.values())
    for i, value in zip(wanted, results["numpy"], strict=False):
        assert_close_in_scale(value, expected[i], 1e-9)
    for value, reference in zip(results[compiled], results["numpy"], strict=True):
        assert_close_in_scale(value, reference, 1e-8)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 14))
def test_float32_values(compiled, seed, length):
    p, sd = Program(np.random.default_rng(seed)).grow([smooth], length), SameDiff(compiled)
    xs = {i: sd.placeholder(f"x{i}", (None, *x.shape[1:])[: x.ndim]) for i, x in p.inputs.items()}
    values = sd.compile(list(xs.values()), p.declare(sd, xs)[-3:])(*p.inputs.values())
    for value, reference in zip(values, p.declare(PLAIN, p.inputs)[-3:], strict=True):
        assert_close_in_scale(value, reference, 1e-3)


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 10))
def test_training_in_place(compiled, seed, length):
    p, trained = Program(np.random.default_rng(seed)).grow([smooth], length), {}
    for backend in ("numpy", compiled):
        sd = p.graph(backend)
        ws = {i: sd.var(f"w{i}", value) for i, value in p.inputs.items()}
        sd.set_loss_variables(*(sd.mean(bent(sd, v)) for v in p.declare(sd, ws)[-3:]))
        sd.training_config = TrainingConfig(updater=Sgd(0.02))
        trained[backend] = [sd.fit_batch({}), sd.fit_batch({}), *(w.value for w in ws.values())]
    for value, reference in zip(trained[compiled], trained["numpy"], strict=True):
        assert_close_in_scale(value, reference, 1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_the_whole_catalogue(compiled, seed):
    graphs.check(seed, compiled)
