import gzip
import io
import runpy
import sys
import tracemalloc

import numpy as np
import pytest

from samediff import (
    FeedError,
    GraphError,
    NotFiniteError,
    OutOfRangeError,
    SameDiff,
    SameDiffError,
    TrainingConfig,
)
from samediff.updaters import Adam, Sgd
from tests.support import ROOT, assert_close, normal, run_python
from tests.training.support import X, Y, adam, regression


def test_a_new_learning_rate_keeps_the_state(sd64):
    w = sd64.var("w", 0.0)
    sd64.set_loss_variables((w - 3) ** 2)
    change, expected = adam(1), 0.0
    for rate in (0.5, 0.5, 0.1, 0.01):
        sd64.training_config = TrainingConfig(updater=Adam(rate))
        sd64.fit_batch({})
        expected -= rate * change(2 * (expected - 3))
    assert_close(w.value, expected, 1e-12)


def test_frozen_variables_rest_and_then_count_their_own_steps(sd64):
    a, b = sd64.var("a", 0.0), sd64.var("b", 0.0)
    sd64.set_loss_variables((a - 3) ** 2, (b - 3) ** 2)
    sd64.training_config = TrainingConfig(updater=Adam(0.5))
    change, path = adam(0.5), [0.0]
    for is_frozen in (True, True, False, False, True, False):
        (sd64.convert_to_constants if is_frozen else sd64.convert_to_variables)([b])
        assert len(sd64.variables()) == 2 - is_frozen
        sd64.fit_batch({})
        path.append(path[-1] - change(2 * (path[-1] - 3)))
    assert_close([a.value, b.value], [path[6], path[3]], 1e-12)


def test_updates_use_only_old_values(sd):
    values = normal(40, 40, dtype="float32"), normal(40, 40, seed=1, dtype="float32")
    a, b = sd.var("a", values[0]), sd.var("b", values[1])
    sd.set_loss_variables(sd.sum(a * b.T) + sd.sum(a * a[::-1]))
    sd.training_config = TrainingConfig(updater=Sgd(1))
    sd.fit_batch({})
    assert_close(a.value, values[0] - values[1].T - 2 * values[0][::-1])
    assert_close(b.value, values[1] - values[0].T)


@pytest.mark.parametrize(
    ("spoiled", "error", "message"),
    [
        ({"x": np.where(X > 2, np.nan, X)}, NotFiniteError, "the loss is nan.*\n.*'loss'"),
        (
            {"y": np.minimum(np.arange(50), 3)},
            OutOfRangeError,
            "label 3 is out of range for 3 classes\n.*'loss'",
        ),
        ({"y": np.full(50, -1)}, OutOfRangeError, "label -1 "),
    ],
)
def test_a_step_that_fails_changes_nothing(backend, spoiled, error, message):
    def model():
        sd = SameDiff(backend, seed=0)
        logits = sd.nn.linear(sd.placeholder("x", (None, 4)), sd.var("w", shape=(3, 4)))
        labels = sd.placeholder("y", (None,), "int64")
        sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels, logits, name="loss"))
        sd.training_config = TrainingConfig(updater=Adam(0.1))
        return sd

    feeds, troubled, calm = {"x": X, "y": np.arange(50) % 3}, model(), model()
    for _ in range(2):
        with pytest.raises(error, match=message):
            troubled.fit_batch(feeds | spoiled)
        assert troubled.fit_batch(feeds) == calm.fit_batch(feeds)
    assert (troubled["w"].value == calm["w"].value).all()


def test_fit_is_its_batches_in_order(backend):
    fitted, stepped = (regression(SameDiff(backend), Adam(0.1)) for _ in range(2))
    history = fitted.fit(
        {"x": X, "y": Y},
        2,
        batch_size=32,
        shuffle=False,
        validation_data={"x": X[:40], "y": Y[:40]},
    )
    for loss, validation_loss in zip(history.loss, history.validation_loss, strict=True):
        losses = [
            stepped.fit_batch({"x": X[rows], "y": Y[rows]}) for rows in (np.s_[:32], np.s_[32:])
        ]
        assert loss == pytest.approx(np.average(losses, weights=[32, 18]))
        assert validation_loss == pytest.approx(stepped["loss"].eval({"x": X[:40], "y": Y[:40]}))
    assert len(history.loss) == 2
    assert (fitted["w"].value == stepped["w"].value).all()


def test_shuffling_is_seeded_and_sees_each_example_once(backend):
    def fit(seed, rate):
        sd = regression(SameDiff(backend, seed), Sgd(rate))
        return sd.fit({"x": X, "y": Y}, epochs=2, batch_size=8).loss

    assert fit(1, 0.1) == fit(1, 0.1) != fit(2, 0.1)
    assert fit(1, 0) == pytest.approx([np.mean((X @ normal(2, 4).T - Y) ** 2)] * 2)


def test_the_forms_of_data(sd):
    x, scale, w = sd.placeholder("x", (None,)), sd.placeholder("scale", ()), sd.var("w", 1.0)
    sd.set_loss_variables(sd.sum(x) * scale * w)
    sd.training_config = TrainingConfig(updater=Sgd(0))
    assert sd.fit({x: [1, 2, 3, 4], "scale": 2}, batch_size=None).loss == [20]
    assert sd.fit({x: [1, 2, 3, 4], "scale": 2}, batch_size=2).loss == [10]
    assert sd.fit([{x: [1], scale: 1}, {x: [2], scale: 3}], epochs=2).loss == [3.5, 3.5]
    assert sd.fit([([1], 1), [[2], 3]]).loss == [3.5]
    assert sd.fit({x: [1], scale: 1} for _ in range(2)).loss == [1]
    with pytest.raises(FeedError, match="generator"):
        sd.fit(({x: [1], scale: 1} for _ in range(2)), epochs=2)


def test_a_source_that_runs_dry_is_an_error():
    class Once:
        batches = iter([{"x": X, "y": Y}])

        def __iter__(self):
            return self.batches

    with pytest.raises(FeedError, match="batches from data in each epoch"):
        regression(SameDiff("numpy"), Sgd()).fit(Once(), epochs=2)


@pytest.mark.parametrize("order", "CF")
def test_a_mapped_file_is_read_a_piece_at_a_time(tmp_path, order):
    x = np.asarray(np.random.default_rng(0).normal(size=(200_000, 4)), order=order)
    np.save(tmp_path / "x.npy", x)
    data, sd = {"x": x, "y": x[:, :2]}, regression(SameDiff("numpy", 0), Sgd(0.1))
    expected = regression(SameDiff("numpy", 0), Sgd(0.1)).fit(data, batch_size=3000)
    tracemalloc.start()
    history = sd.fit(data | {"x": np.load(tmp_path / "x.npy", "r")}, batch_size=3000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert history == expected
    assert peak < x.nbytes / 2


def test_two_trainers_keep_their_own_variables_and_state(sd64):
    a, b = sd64.var("a", 0.0), sd64.var("b", 1.0)
    first = sd64.trainer((a - b) ** 2, TrainingConfig(Adam(0.1)), [a])
    second = sd64.trainer((a + b - 3) ** 2, TrainingConfig(Adam(0.2)))
    x, y, changes = 0.0, 1.0, [adam(0.1), adam(0.2), adam(0.2)]
    for _ in range(20):
        assert first.fit_batch() == pytest.approx((x - y) ** 2)
        x -= changes[0](2 * (x - y))
        assert second.fit([{}]).loss == pytest.approx([(x + y - 3) ** 2])
        x, y = x - changes[1](slope := 2 * (x + y - 3)), y - changes[2](slope)
    assert_close([a.value, b.value], [x, y], 1e-10)
    assert sd64.trainers[1:] == [first, second]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda sd: sd.fit({"x": X, "y": Y[:9]}), "{'x': 50, 'y': 9}"),
        (lambda sd: sd.fit({"x": X[:0], "y": Y[:0]}), "at least one example"),
        (lambda sd: sd.fit({"x": X}), "placeholder 'y'"),
        (lambda sd: sd.fit({"x": X, "y": Y}, batch_size=0), "batch_size"),
        (lambda sd: sd.fit(X), "dict of arrays"),
        (lambda sd: sd.fit([(X,)]), r"a value for each of \['x', 'y'\], got 1"),
        (lambda sd: sd.fit((X, Y)), r"such as {'x': \.\.\., 'y': \.\.\.}.* a tuple of arrays"),
        (lambda sd: sd.fit({"x": X, "y": Y}, validation_data=[X, Y]), "validation_data as a dict"),
        (lambda sd: sd.fit({"X": X, "y": Y}), "did you mean 'x'"),
        (lambda sd: sd.fit_batch((X, Y)), "dict by name, got a tuple"),
        (lambda sd: sd.fit([]), "expected batches from data"),
        (lambda sd: sd.fit({"x": X, "y": Y}, listeners=[print]), "instances of listeners.Listener"),
        (lambda sd: sd.fit_batch({"x": X, "y": Y, "b": [0, 0]}), "'b' is being trained"),
        (lambda sd: sd.set_loss_variables(sd["x"] > 0), "floating-point"),
        (lambda sd: setattr(sd, "training_config", Adam()), "TrainingConfig"),
        (lambda sd: TrainingConfig(updater=Adam), "such as Adam"),
        (lambda sd: Adam(-1), "learning_rate"),
        (lambda sd: Adam(beta1=1), "beta1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(SameDiffError, match=message):
        mistake(regression(SameDiff("numpy"), Sgd()))


def test_fitting_says_what_is_missing(sd):
    w = sd.var("w", 1.0)
    with pytest.raises(GraphError, match="set_loss_variables"):
        sd.fit_batch({})
    sd.set_loss_variables(w * w)
    with pytest.raises(GraphError, match="training_config"):
        sd.fit_batch({})
    sd.convert_to_constants(w)
    with pytest.raises(GraphError, match="trainable variable; sd.convert_to_variables"):
        sd.fit_batch({})


@pytest.mark.parametrize("is_terminal", [True, False])
def test_the_progress_bar_shows_only_on_a_terminal(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    regression(SameDiff("numpy"), Sgd()).fit({"x": X, "y": Y}, epochs=3, batch_size=10)
    shown = screen.getvalue()
    assert (
        all(part in shown for part in ("epoch 3/3", "15/15", "loss=")) if is_terminal else not shown
    )


def test_the_progress_bar_shows_in_a_notebook(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    sd = regression(SameDiff("numpy"), Sgd())
    sd.fit({"x": X, "y": Y}, progress_bar=False)
    assert not capsys.readouterr().out
    sd.fit({"x": X, "y": Y})
    assert "epoch 1/1: 100%" in capsys.readouterr().out


def test_the_demo_learns_to_read_digits(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "native" in printed
    assert float(printed.split("accuracy: ")[1].split("%")[0]) >= 96


def test_the_convolutional_example_runs_and_resumes(tmp_path):
    """On made-up files of the real ones' form, in which an image's brightness is its class."""
    for part, count in {"train": 5128, "t10k": 20}.items():
        labels = np.arange(count, dtype=np.uint8) % 2
        for name, header, values in [
            ("images-idx3", 16, 255 * labels.repeat(784)),
            ("labels-idx1", 8, labels),
        ]:
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(
                gzip.compress(bytes(header) + values.tobytes(), 1)
            )
    script = f"""
        import runpy, sys
        sys.path.insert(0, {str(ROOT / "examples")!r})
        folder = {str(tmp_path)!r}
        sys.argv[1:] = ["--data", folder, "--checkpoints", folder, "--epochs", "3"]
        for _ in range(2):
            runpy.run_path({str(ROOT / "examples" / "fashion_mnist.py")!r}, run_name="__main__")
    """
    printed = run_python(script)
    assert (printed.count("epoch "), printed.count("accuracy   1.0000")) == (3, 2)


@pytest.mark.parametrize("feeds", [{}, [{}, {}]], ids=["one batch", "accumulated"])
def test_an_error_names_the_variable_that_an_earlier_gradient_spoiled(sd64, feeds):
    sound, w = sd64.var("sound", 1.0), sd64.var("w", [0.0, 1.0])
    sd64.set_loss_variables(sound * sd64.math.sqrt(w))
    sd64.training_config = TrainingConfig(updater=Adam(0.1))
    sd64.fit_batch(feeds)
    with pytest.raises(NotFiniteError, match="'w' was not finite before this step"):
        sd64.fit_batch(feeds)
    w.value = [-1, 1]
    with pytest.raises(NotFiniteError) as caught:
        sd64.fit_batch(feeds)
    assert not hasattr(caught.value, "__notes__")
