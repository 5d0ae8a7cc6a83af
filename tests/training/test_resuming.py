import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from samediff import ArgumentError, SameDiff, TrainingConfig
from samediff.listeners import CheckpointListener, EarlyStopping, Listener
from samediff.schedules import Cosine, WarmUp
from samediff.training.trainer import Trainer
from samediff.updaters import AdamW, Sgd
from tests.support import ROOT, normal

DATA = {"x": normal(70, 6), "y": np.arange(70) % 3}
VALIDATION = {"x": normal(20, 6), "y": np.arange(20) % 3}


def model(backend, **settings):
    sd = SameDiff(backend, seed=1)
    h = sd.nn.linear(sd.placeholder("x", (None, 6)), sd.var("w", shape=(16, 6)))
    mean, variance = sd.constant("mean", [0.0] * 16), sd.constant("variance", [1.0] * 16)
    h = sd.nn.dropout(sd.nn.relu(sd.nn.batch_norm(h, None, None, mean, variance)), 0.3)
    logits = sd.nn.linear(h, sd.var("v", shape=(3, 16)))
    labels = sd.placeholder("y", (None,), "int64")
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels, logits))
    sd.training_config = TrainingConfig(AdamW(WarmUp(Cosine(0.1, 30), 4)), **settings)
    return sd


def train(sd, *listeners):
    return sd.fit(DATA, 4, 8, validation_data=VALIDATION, listeners=listeners, resume=True)


def assert_same(first, second):
    for name in ("w", "v", "mean", "variance"):
        assert first[name].value.tobytes() == second[name].value.tobytes()
    assert first.trainers[0].history == second.trainers[0].history


class At(Listener):
    def __init__(self, step, act):
        self.on_step = lambda run: act(run) if run.step == step else None


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def run_until_killed(script):
    source = f"from tests.training.test_resuming import *\n{script}"
    done = subprocess.run([sys.executable, "-c", source], cwd=ROOT, check=False, timeout=300)
    assert done.returncode == -signal.SIGKILL


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    checkpoints = f"CheckpointListener({str(tmp_path)!r}, every_steps=4)"
    run_until_killed(f"train(model('native'), {checkpoints}, At(15, die))")
    resumed, calm = SameDiff.load(CheckpointListener(tmp_path).latest, "native"), model("native")
    assert resumed.trainers[0].steps == 12
    assert train(resumed) == train(calm)
    assert_same(resumed, calm)


def test_a_kill_during_a_save_leaves_the_previous_file(tmp_path):
    model("numpy").save(path := tmp_path / "model.samediff")
    before = path.read_bytes()
    run_until_killed(
        "from samediff.storage import safetensors\n"
        "safetensors.on_host = die\n"
        f"model('numpy', l2=1).save({str(path)!r})"
    )
    assert path.read_bytes() == before


@pytest.mark.parametrize("settings", [{}, {"accumulation_steps": 2}])
def test_every_checkpoint_resumes_to_the_same_bits(tmp_path, settings):
    checkpoints = CheckpointListener(tmp_path, every_steps=4, every_epochs=1, keep_last=None)
    train(calm := model("numpy", **settings), checkpoints, stopper := EarlyStopping(9))
    assert stopper.best_epoch < 4
    for path in checkpoints.paths[:-1]:
        train(resumed := SameDiff.load(path, "numpy"), EarlyStopping(9))
        assert_same(resumed, calm)


def test_an_iterable_resumes_at_its_batch(backend, tmp_path):
    batches = [{name: array[i::5] for name, array in DATA.items()} for i in range(5)]
    stopped, calm = model(backend), model(backend)
    stopped.fit(batches, 2, listeners=At(7, lambda run: run.stop()))
    stopped.save(tmp_path / "model")
    resumed = SameDiff.load(tmp_path / "model", backend)
    with pytest.raises(ArgumentError, match="an iterable of batches, as in the epoch to resume"):
        train(resumed)
    assert resumed.fit(batches, 2, resume=True) == calm.fit(batches, 2)
    assert_same(resumed, calm)


def test_saving_between_runs_changes_nothing(tmp_path):
    (calm := model("numpy")).fit(DATA, 2)
    calm.save(tmp_path / "model")
    loaded = SameDiff.load(tmp_path / "model", "numpy")
    assert loaded.fit(DATA, 2) == calm.fit(DATA, 2)
    assert_same(loaded, calm)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_ctrl_c_at_any_moment_leaves_a_run_that_resumes(backend, ctrl_c):
    """The signal is raised at the n-th line that runs, for a spread of n."""
    troubled, calm, lines_left = model(backend), model(backend), 0

    def trace(frame, event, _):
        nonlocal lines_left
        if event == "line" and (lines_left := lines_left - 1) == 0:
            signal.raise_signal(signal.SIGINT)
        return trace if frame.f_code.co_filename.endswith(("fitting.py", "trainer.py")) else None

    troubled.fit(DATA, 4, 8, validation_data=VALIDATION, listeners=At(9, lambda run: run.stop()))
    interruptions, outer = 0, sys.gettrace()
    while len(troubled.trainers[0].history.loss) < 4:
        lines_left = 30 + interruptions
        try:
            sys.settrace(trace)
            train(troubled)
        except KeyboardInterrupt:
            interruptions += 1
        finally:
            sys.settrace(outer)
    train(calm)
    assert interruptions > 20
    assert_same(troubled, calm)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def counting_to_a_limit(sd):
    """A weight after one step. With a limit of -1, a step never ends."""
    w, limit = sd.var("w", 1.0), sd.placeholder("limit", (), "int64")
    (count,) = sd.while_loop(lambda n: n != limit, lambda n: [n + 1], [0])
    sd.set_loss_variables(w * w * count)
    sd.training_config = TrainingConfig(Sgd(0.25))
    sd.fit([{"limit": 1}])
    return w


def test_ctrl_c_stops_an_endless_step(cpu_sd, ctrl_c):
    w = counting_to_a_limit(cpu_sd)
    timer = threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        cpu_sd.fit([{"limit": -1}], listeners=Before(timer.start))
    assert w.value == 0.5


def test_ctrl_c_that_comes_just_before_the_loop_stops_it_too(sd, ctrl_c, monkeypatch):
    w, step = counting_to_a_limit(sd), Trainer.step
    monkeypatch.setattr(
        Trainer, "step", lambda *given: signal.raise_signal(signal.SIGINT) or step(*given)
    )
    with pytest.raises(KeyboardInterrupt):
        sd.fit([{"limit": -1}])
    assert w.value == 0.5


class Before(Listener):
    def __init__(self, act):
        self.before_step = lambda run: act()
