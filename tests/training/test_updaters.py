"""Each reference is a generator that is sent gradients, and yields what to subtract."""

import itertools

import numpy as np
import pytest

from samediff import ArgumentError, NotFiniteError, SameDiff, SameDiffError, TrainingConfig
from samediff import updaters as u
from samediff.backends import interpreter
from samediff.schedules import Cosine, Exponential, Map
from tests.support import assert_close, normal
from tests.training.support import DATA, X, Y, adam, regression, regression_gradients


def started(rule):
    def start(*settings):
        running = rule(*settings)
        next(running)
        return running.send

    return start


@started
def sgd(rate):
    g = yield
    while True:
        g = yield rate * g


@started
def nesterovs(rates, momenta):
    g, w = (yield), 0
    for rate, momentum in zip(rates, momenta, strict=True):
        old, w = w, momentum * w - rate * g
        g = yield momentum * old - (1 + momentum) * w


@started
def with_moments(change):
    g, m, v = (yield), 0, 0
    for t in itertools.count(1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        g = yield change(g, m, v, t)


def amsgrad():
    seen = []

    def change(g, m, v, t):
        seen.append(v)
        return 0.05 * m / (1 - 0.9**t) / (np.sqrt(np.max(seen, 0) / (1 - 0.999**t)) + 1e-8)

    return with_moments(change)


def adamax():
    seen = []

    def change(g, m, v, t):
        seen.append(abs(g) + 1e-8)
        largest = np.max([0.999 ** (t - i) * size for i, size in enumerate(seen, 1)], 0)
        return 0.05 * m / (1 - 0.9**t) / largest

    return with_moments(change)


def adabelief():
    terms = []

    def change(g, m, v, t):
        terms.append(0.001 * (g - m) ** 2 + 1e-14)
        s = sum(0.999 ** (t - i) * term for i, term in enumerate(terms, 1))
        return 0.05 * m / (1 - 0.9**t) / (np.sqrt(s / (1 - 0.999**t)) + 1e-14)

    return with_moments(change)


def nadam():
    def change(g, m, v, t):
        mu = 0.9 * (1 - 0.5 * 0.96 ** (0.004 * np.arange(1, t + 2)))
        ahead = mu[t] * m / (1 - mu.prod()) + (1 - mu[t - 1]) * g / (1 - mu[:t].prod())
        return 0.002 * ahead / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)

    return with_moments(change)


@started
def by_squares(rate, kept, added, epsilon):
    g, total = (yield), epsilon
    while True:
        total = kept * total + added * g * g
        g = yield rate * g / (np.sqrt(total) + epsilon)


@started
def adadelta():
    g, a, d = (yield), 0, 0
    while True:
        a = 0.95 * a + 0.05 * g * g
        change = g * np.sqrt(d + 1e-6) / np.sqrt(a + 1e-6)
        d = 0.95 * d + 0.05 * change**2
        g = yield change


RULES = [
    (u.Sgd(0.1), lambda: sgd(0.1)),
    (u.NoOp(), lambda: sgd(1)),
    (u.Nesterovs(), lambda: nesterovs([0.1] * 20, [0.9] * 20)),
    (
        u.Nesterovs(Exponential(0.1, 0.9), Map({0: 0.5, 5: 0.8})),
        lambda: nesterovs(0.1 * 0.9 ** np.arange(20), [0.5] * 5 + [0.8] * 15),
    ),
    (u.Adam(0.05), lambda: adam(0.05)),
    (u.Adam(0.05, beta1=0, beta2=0.5, epsilon=0.1), lambda: adam(0.05, 0, 0.5, 0.1)),
    (u.AMSGrad(0.05), amsgrad),
    (u.AdaMax(0.05), adamax),
    (u.AdaBelief(0.05), adabelief),
    (u.Nadam(), nadam),
    (u.AdaGrad(), lambda: by_squares(0.1, 1, 1, 1e-6)),
    (u.RmsProp(0.01), lambda: by_squares(0.01, 0.95, 0.05, 1e-8)),
    (u.AdaDelta(), adadelta),
]


def assert_follows(sd, changes, tolerance=1e-12):
    """`changes` takes the values and their gradients, and gives what to subtract from each."""
    values = normal(2, 4), np.zeros(2)
    for size in [50, 7, 20, 32] * 5:
        loss, *slopes = regression_gradients(*values, slice(size))
        found = sd.fit_batch({"x": X[:size], "y": Y[:size]})
        assert type(found) is float
        assert_close(found, loss, tolerance)
        values = [a - b for a, b in zip(values, changes(values, slopes), strict=True)]
    assert_close(sd["w"].value, values[0], tolerance)
    assert_close(sd["b"].value, values[1], tolerance)


def by_rules(*rules):
    return lambda _, slopes: [rule(g) for rule, g in zip(rules, slopes, strict=True)]


@pytest.mark.parametrize(("updater", "rule"), RULES, ids=lambda value: type(value).__name__)
def test_updaters_follow_their_formulas(backend, updater, rule):
    sd = regression(SameDiff(backend, dtype="float64"), updater)
    assert_follows(sd, by_rules(rule(), rule()), 1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-2)])
def test_narrower_floats(backend, dtype, tolerance):
    sd = regression(SameDiff(backend, dtype=dtype), u.Adam(0.05), clip_norm=100, l2=1e-9)
    assert_follows(sd, by_rules(adam(0.05), adam(0.05)), tolerance)


def wide(updater, backend="numpy", **settings):
    return regression(SameDiff(backend, dtype="float64"), updater, **settings)


@pytest.mark.parametrize(
    ("updater", "settings"),
    [(u.AdamW(0.05, weight_decay=0.3), {}), (u.Adam(0.05), {"weight_decay": 0.3})],
)
def test_weight_decay_bypasses_the_moments(updater, settings):
    rules = adam(0.05), adam(0.05)

    def changes(values, slopes):
        return [rule(g) + 0.05 * 0.3 * v for rule, v, g in zip(rules, values, slopes, strict=True)]

    assert_follows(wide(updater, **settings), changes)


def test_gradients_are_clipped_and_then_penalized(backend):
    rules, scales = (adam(0.05), adam(0.05)), []

    def changes(values, slopes):
        slopes = [np.clip(g, -0.7, 0.7) for g in slopes]
        scales.append(min(1, 1.2 / np.sqrt(sum((g * g).sum() for g in slopes))))
        return [
            rule(g * scales[-1] + 0.01 * np.sign(v) + 0.1 * v)
            for rule, v, g in zip(rules, values, slopes, strict=True)
        ]

    sd = wide(u.Adam(0.05), backend, l1=0.01, l2=0.1, clip_value=0.7, clip_norm=1.2)
    assert_follows(sd, changes, 1e-10)
    assert min(scales) < max(scales) == 1
    values = np.r_[sd["w"].value.ravel(), sd["b"].value]
    assert sd.trainers[0].penalty() == pytest.approx(
        0.01 * abs(values).sum() + 0.05 * values @ values
    )


def test_a_norm_that_is_not_finite_changes_nothing(sd):
    w = sd.var("w", [0.0, 4.0])
    sd.set_loss_variables(sd.math.sqrt(w))
    sd.training_config = TrainingConfig(u.Sgd(1), clip_norm=1)
    with pytest.raises(NotFiniteError, match="norm is inf"):
        sd.fit_batch()
    assert w.value.tolist() == [0, 4]


def test_settings_for_each_variable():
    sd = SameDiff("numpy", dtype="float64")
    names = ["body/0/weight", "body/0/bias", "head/weight", "head/bias", "scale[0]"]
    sd.set_loss_variables(*(2 * sd.var(name, 1.0) for name in names))
    sd.training_config = TrainingConfig(
        u.AdamW(0.1, epsilon=0, weight_decay=0.5),
        per_variable={
            "body": {"learning_rate": 0.01},
            "*/bias": {"weight_decay": 0},
            "head/weight": {"updater": u.Sgd(0.3)},
            sd["scale[0]"]: {"updater": u.Sgd(0.1), "clip_value": 1, "l2": 3},
        },
    )
    sd.fit_batch()
    assert_close([1 - sd[name].value for name in names], [0.015, 0.01, 0.6, 0.1, 0.4], 1e-12)


def test_new_numbers_and_schedules_plan_nothing(monkeypatch):
    sd = wide(u.Sgd(Cosine(0.1, 10)), l2=0.1, clip_norm=5)
    sd.fit(DATA, batch_size=25)
    monkeypatch.setattr(interpreter, "specialize", None)
    sd.training_config = TrainingConfig(
        u.Sgd(Map({0: 0.5, 2: 0}, per="epoch")), l2=0.2, clip_norm=1
    )
    losses = sd.fit(DATA, epochs=4, batch_size=25, shuffle=False).loss
    assert losses[0] > losses[1] > losses[2] == losses[3]


def test_a_schedule_counts_from_when_it_was_set():
    sd = wide(u.Sgd(0.1))
    rates = []
    for schedule in [0.1, 0.1, *[Exponential(0.2, 0.5)] * 3, Exponential(0.4, 0.5)]:
        sd.training_config = TrainingConfig(u.Sgd(schedule))
        before, slope = sd["b"].value, sd.calculate_gradients(DATA)["b"]
        rates.append(sd.trainers[0].learning_rate)
        sd.fit_batch(DATA)
        assert_close(before - sd["b"].value, rates[-1] * slope, 1e-12)
    assert rates == [0.1, 0.1, 0.2, 0.1, 0.05, 0.4]


def test_a_schedule_that_overflows_is_named():
    with pytest.raises(ArgumentError, match="learning_rate.*inf from Exponential.* at step 2"):
        wide(u.Sgd(Exponential(1e-300, 1e200))).fit(DATA, batch_size=10)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"l2": -1}, "l2 as a schedule or a number"),
        ({"accumulation_steps": 0.5}, "accumulation_steps as a whole number"),
        ({"per_variable": {"w": {"learning_rat": 1}}}, "did you mean 'learning_rate'"),
        ({"per_variable": {"w": 0.1}}, "in the form"),
        ({"per_variable": {"ww": {"l2": 1}}}, "no variable matches 'ww'.*'w'"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(SameDiffError, match=message):
        wide(u.Sgd(), **settings).fit_batch(DATA)


@pytest.mark.parametrize("name", sorted(set(u.__all__) - {"Step", "Updater"}))
def test_the_first_argument_is_the_learning_rate(name):
    kind = getattr(u, name)
    assert kind(0.25) == kind(learning_rate=0.25)
