"""Random graphs agree between the back ends, and with the same steps in plain NumPy."""

import types

import numpy as np
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

from samediff import SameDiff, TrainingConfig
from samediff.updaters import Sgd
from tests.support import assert_close

SIZES = [1, 2, 3, 5, 16, 17, 64, 70, 300]
MOST_ELEMENTS = 200_000

PLAIN = types.SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ("where", "mean", "max", "reshape", "transpose", "expand_dims")
    },
    concat=np.concatenate,
    gather=np.take,
    math=np,
    nn=types.SimpleNamespace(
        tanh=np.tanh,
        relu=lambda x: np.maximum(x, 0),
        softsign=lambda x: x / (1 + abs(x)),
        softmax=scipy.special.softmax,
    ),
)


def random_step(rng, shapes):
    """A function of a library and the values so far. It may not fit their shapes."""
    i, j = (len(shapes) - 1 - min(rng.geometric(0.35) - 1, len(shapes) - 1) for _ in range(2))
    rank = max(len(shapes[i]), 1)
    axis, order, keep = int(rng.integers(rank)), tuple(rng.permutation(rank)), bool(rng.integers(2))
    axes = tuple(a for a in range(rank) if a == axis or rng.integers(2))
    part = [np.s_[1:], np.s_[::-1], np.s_[::2], np.s_[:2], 0, None][rng.integers(6)]
    length = shapes[i][axis] if shapes[i] else 1
    indices = rng.integers(-length, length, rng.choice(SIZES[:6])) if length else []
    depth = max((1, *shapes[i])[-1], 1)
    steps = [
        lambda f, v: v[i] + v[j],
        lambda f, v: v[i] * f.nn.tanh(v[j]),
        lambda f, v: (v[i] - 0.5) / (1 + v[j] * v[j]),
        lambda f, v: f.nn.softsign(v[i]) - f.math.sin(v[j]),
        lambda f, v: f.nn.relu(v[i] + 0.123),
        lambda f, v: f.math.minimum(v[i], v[j] + 0.321),
        lambda f, v: f.where(v[i] > 0.217, v[j], -v[i]),
        lambda f, v: f.mean(v[i], axis=axes, keepdims=keep),
        lambda f, v: v[i] - f.mean(v[i], axis=axis, keepdims=True),
        lambda f, v: f.max(v[i], axis=axis, keepdims=keep),
        lambda f, v: f.nn.softmax(v[i], axis),
        lambda f, v: v[i] @ v[j] / depth**0.5,
        lambda f, v: v[i] @ v[j].T / depth**0.5,
        lambda f, v: v[i].T @ v[j] / max((*shapes[i], 1)[0], 1) ** 0.5,
        lambda f, v: f.transpose(v[i], order),
        lambda f, v: f.reshape(v[i], (-1, depth)),
        lambda f, v: f.reshape(v[i], (-1,)),
        lambda f, v: f.expand_dims(v[i], axis),
        lambda f, v: v[i][(*[slice(None)] * axis, part)],
        lambda f, v: f.concat([v[i], v[j]], axis),
        lambda f, v: f.gather(v[i], indices, axis),
    ]
    return steps[rng.integers(len(steps))]


def random_program(rng, length):
    """Inputs, the steps that follow them, and all values as NumPy computes them."""
    sizes = rng.choice(SIZES, 3)
    shapes = [tuple(rng.choice(sizes, rng.choice(4, p=[0.1, 0.2, 0.55, 0.15]))) for _ in range(4)]
    inputs = [
        rng.normal(size=shape if np.prod(shape) < MOST_ELEMENTS else shape[:2]) for shape in shapes
    ]
    values, steps = list(inputs), []
    while len(steps) < length:
        step = random_step(rng, [value.shape for value in values])
        # Trying it on shapes alone keeps a huge broadcast from being computed.
        probe = SameDiff("numpy")
        try:
            shape = step(
                probe, [probe.placeholder(f"v{i}", v.shape) for i, v in enumerate(values)]
            ).shape
        except (ValueError, IndexError):
            continue
        if 0 < np.prod(shape) <= MOST_ELEMENTS and len(shape) <= 4:
            values.append(np.asarray(step(PLAIN, values)))
            steps.append(step)
    return inputs, steps, values


def bent(sd, x):
    """Not linear, and yet as well conditioned as `x` itself."""
    return sd.math.sqrt(1 + x * x)


def assert_close_in_scale(actual, expected, tolerance):
    scale = max(1, np.max(np.abs(expected)))
    assert_close(actual / scale, expected / scale, tolerance)


def declare(sd, steps, inputs):
    values = list(inputs)
    for step in steps:
        values.append(step(sd, values))
    return values


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.integers(1, 14))
def test_values_and_gradients(compiled, seed, length):
    rng = np.random.default_rng(seed)
    inputs, steps, expected = random_program(rng, length)
    declared = [tuple(None if rng.integers(2) else size for size in x.shape) for x in inputs]
    wanted = [i for i in range(len(expected)) if rng.integers(4) == 0 or i == len(expected) - 1]
    results = {}
    for backend in ("numpy", compiled):
        sd = SameDiff(backend, dtype="float64")
        xs = [sd.placeholder(f"x{i}", shape) for i, shape in enumerate(declared)]
        values = declare(sd, steps, xs)
        slopes = sd.gradients(sum(sd.sum(bent(sd, values[i])) for i in wanted), xs)
        results[backend] = sd.compile(xs, [*(values[i] for i in wanted), *slopes])(*inputs)
    for i, value in zip(wanted, results["numpy"], strict=False):
        assert_close_in_scale(value, expected[i], 1e-9)
    for value, reference in zip(results[compiled], results["numpy"], strict=True):
        assert_close_in_scale(value, reference, 1e-8)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 14))
def test_float32_values(compiled, seed, length):
    inputs, steps, expected = random_program(np.random.default_rng(seed), length)
    sd = SameDiff(compiled)
    xs = [sd.placeholder(f"x{i}", (None, *x.shape[1:])[: x.ndim]) for i, x in enumerate(inputs)]
    for value, reference in zip(
        sd.compile(xs, declare(sd, steps, xs)[-3:])(*inputs), expected[-3:], strict=True
    ):
        assert_close_in_scale(value, reference, 1e-3)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(1, 10))
def test_training_in_place(compiled, seed, length):
    inputs, steps, _ = random_program(np.random.default_rng(seed), length)
    trained = {}
    for backend in ("numpy", compiled):
        sd = SameDiff(backend, dtype="float64")
        variables = [sd.var(f"w{i}", value) for i, value in enumerate(inputs)]
        sd.set_loss_variables(*(sd.mean(bent(sd, v)) for v in declare(sd, steps, variables)[-3:]))
        sd.training_config = TrainingConfig(updater=Sgd(0.02))
        trained[backend] = [sd.fit_batch({}), sd.fit_batch({}), *(v.value for v in variables)]
    for value, reference in zip(trained[compiled], trained["numpy"], strict=True):
        assert_close_in_scale(value, reference, 1e-8)
