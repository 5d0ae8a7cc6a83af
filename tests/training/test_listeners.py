import json

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from samediff import ArgumentError, SameDiff, TrainingConfig
from samediff.evaluation import Regression
from samediff.listeners import (
    CheckpointListener,
    EarlyStopping,
    HistoryListener,
    Listener,
    ProfilingListener,
    ScoreListener,
    TensorBoardListener,
)
from samediff.schedules import Exponential
from samediff.updaters import Sgd
from tests.training.support import DATA, X, regression


def model(rate=0.1, backend="numpy"):
    return regression(SameDiff(backend, seed=0), Sgd(rate))


def test_the_order_of_hooks():
    calls = []

    class Notes(Listener):
        def on_start(self, run):
            calls.append("start")

        def on_epoch_start(self, run):
            calls.append(f"epoch {run.epoch}")

        def before_step(self, run):
            calls.append(f"{len(run.feeds['x'])} rows")

        def on_step(self, run):
            calls.append(f"step {run.step}")
            if run.step == 3:
                run.stop()

        def on_epoch_end(self, run):
            calls.append(f"{len(run.history.loss)} done")

        def on_end(self, run):
            calls.append("end")

    assert len(model().fit(DATA, epochs=5, listeners=Notes()).loss) == 1
    assert ", ".join(calls) == (
        "start, epoch 1, 32 rows, step 1, 18 rows, step 2, 1 done, epoch 2, 32 rows, step 3, end"
    )


def test_scores_and_history(capsys, figures):
    recorder = HistoryListener(mse=lambda sd: sd.evaluate(DATA, "linear", "y", Regression()).mse)
    listeners = [ScoreListener(4), recorder]
    history = model().fit(DATA, 2, 10, validation_data=DATA, listeners=listeners)
    assert history.metrics["mse"] == pytest.approx(history.validation_loss)
    assert history.loss == pytest.approx(np.reshape(recorder.step_loss, (2, 5)).mean(1))
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(":")[0] for line in lines] == ["step 4", "epoch 1/2", "step 8", "epoch 2/2"]
    assert f"loss {np.mean(recorder.step_loss[:4]):.4g}," in lines[0]
    assert f"mse {history['mse'][1]:.4g}" in lines[3]
    drawn = [list(line.get_ydata()) for axes in recorder.plot().axes for line in axes.lines]
    assert drawn == [history.loss, history.validation_loss, history["mse"]]


@pytest.mark.parametrize(
    ("options", "epochs", "kept"),
    [
        ({}, 6, 4),
        ({"restore_best": False}, 6, 6),
        ({"min_delta": 0.6}, 4, 2),
        ({"maximize": True}, 3, 1),
        ({"patience": 9}, 7, 4),
    ],
)
def test_early_stopping(options, epochs, kept):
    scores, weights = iter([5, 3, 4, 2.5, np.nan, 2.5, 9]), []
    scorer = HistoryListener(score=lambda sd: weights.append(sd["w"].value) or next(scores))
    stopper = EarlyStopping(**{"patience": 2, "monitor": "score"} | options)
    history = (sd := model()).fit(DATA, epochs=7, listeners=[stopper, scorer])
    assert len(history.loss) == epochs
    assert (sd["w"].value == weights[kept - 1]).all()


def test_early_stopping_watches_the_validation_loss():
    validation = {"x": X, "y": X @ model()["w"].value.T}  # Training leads away from this.
    stopper = EarlyStopping(3)
    assert len(model().fit(DATA, 9, validation_data=validation, listeners=stopper).loss) == 4
    assert stopper.best_epoch == 1
    with pytest.raises(ArgumentError, match="history's loss, got 'accuracy'"):
        model().fit(DATA, listeners=EarlyStopping(1, monitor="accuracy"))


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, [10, 15, 20]),
        ({"every_epochs": 3, "keep_last": None}, [15, 20]),
        ({"every_steps": 3, "keep_last": 2, "keep_every": 6}, [6, 12, 18, 20]),
        ({"every_seconds": 0, "keep_last": 2}, [19, 20]),
    ],
)
def test_which_checkpoints_stay(tmp_path, options, steps):
    (other := tmp_path / "mine.samediff").write_text("not a checkpoint")
    checkpoints = CheckpointListener(tmp_path, **options)
    assert checkpoints.latest is None
    model().fit(DATA, 4, 10, listeners=checkpoints)
    assert [SameDiff.load(path).trainers[0].steps for path in checkpoints.paths] == steps
    assert other.exists()
    with pytest.raises(ArgumentError, match="is ahead of this model"):
        model().fit(DATA, listeners=checkpoints)


def test_tensorboard_reads_the_events(tmp_path):
    sd = model(Exponential(0.1, 0.5))
    history = sd.fit(DATA, 2, 10, listeners=TensorBoardListener(tmp_path, 5, histograms=True))
    events = EventAccumulator(str(tmp_path), {"histograms": 0}).Reload()
    for tag in ("step/loss", "epoch/loss"):
        assert [event.step for event in events.Scalars(tag)] == [5, 10]
        assert [event.value for event in events.Scalars(tag)] == pytest.approx(history.loss)
    assert events.Scalars("step/learning_rate")[0].value == pytest.approx(0.1 / 32)
    last = events.Histograms("w")[-1].histogram_value
    assert (last.num, last.max) == (8, sd["w"].value.max())


@pytest.mark.parametrize(("backend", "part"), [("numpy", "contract"), ("native", "matmul")])
def test_a_profile_nests_the_parts_of_each_step(tmp_path, backend, part):
    profiler = ProfilingListener(tmp_path / "trace.json", steps=2, skip=0)
    history = model(backend=backend).fit(DATA, 1, 10, listeners=profiler)
    assert history == model(backend=backend).fit(DATA, 1, 10)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    steps = [event for event in events if event["name"] == "step"]
    assert [step["args"]["step"] for step in steps] == [1, 2]
    inside = [
        " ".join(e["name"] for e in events if 0 < e["ts"] - step["ts"] < step["dur"] - e["dur"])
        for step in steps
    ]
    assert [(part in names, "planning" in names) for names in inside] == [
        (True, True),
        (True, False),
    ]


def test_spoiled_weights_do_not_displace_the_last_sound_checkpoint(tmp_path):
    sd = SameDiff("numpy")
    sd.set_loss_variables(sd.math.sqrt(sd.var("w", 1.0)))
    sd.training_config = TrainingConfig(updater=Sgd(2))  # To 0, where the slope is infinite.
    checkpoints = CheckpointListener(tmp_path, keep_last=1)
    sd.fit([{}], epochs=2, listeners=checkpoints)
    assert [SameDiff.load(path, "numpy")["w"].value for path in checkpoints.paths] == [0, -np.inf]
