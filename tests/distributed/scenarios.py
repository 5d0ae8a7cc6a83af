"""What the tests run on each rank. A scenario also runs alone, which gives the expected result."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from samediff import SameDiff, TrainingConfig, distributed
from samediff.evaluation import ROC, Classification
from samediff.listeners import CheckpointListener, EarlyStopping, Listener, ScoreListener
from samediff.schedules import Cosine
from samediff.updaters import Adam
from tests.support import normal
from tests.training.test_accumulation import DATA, LOSSES, model


def rows(selection):
    return {name: array[selection] if array.ndim else array for name, array in DATA.items()}


def result(sd, history):
    return [*history.loss, *history.validation_loss, *sd["w"].value.ravel().tolist()]


def started(name="mixed", backend="numpy", **settings):
    """Only rank 0 starts from the seed that a process on its own does."""
    sd = model(LOSSES[name], backend, seed=distributed.rank())
    sd.training_config = TrainingConfig(Adam(Cosine(0.1, 20)), clip_norm=0.5, l2=0.1, **settings)
    return sd


def fitted(data, batch_size=11, sd=None, **options):
    """Batches of 11, 11 and 1 make uneven and empty shares."""
    sd = sd or started()
    return result(sd, sd.fit(data, 2, batch_size, distributed=True, **options))


def arrays():
    found = {name: fitted(DATA, sd=started(name)) for name in LOSSES}
    found["native"] = fitted(DATA, sd=started(backend="native"), validation_data=DATA)
    found["accumulated"] = fitted(DATA, 4, started(accumulation_steps=4))
    return found


def iterables():
    batches = [rows(part) for part in (np.s_[:12], np.s_[12:13], np.s_[13:])]
    unread = batches if distributed.rank() == 0 else []
    return {"iterable": fitted(unread, validation_data=unread)}


def shards():
    """Rank r has 3 - r batches. Alone, each batch is those of all three together."""
    own = [[np.arange(3) + 9 * rank + 3 * step for step in range(3 - rank)] for rank in range(3)]
    rank, size = distributed.rank(), distributed.size()
    steps = [[own[r][step] for r in range(rank, 3 - step, size)] for step in range(3)]
    batches = [rows(np.concatenate(parts)) for parts in steps if parts]
    return {"shards": fitted(distributed.Shard(batches))}


def evaluations():
    sd = started()
    sd.fit(DATA, 0, distributed=True)
    data = {"x": DATA["x"], "labels": DATA["y"] % 3}
    mine = {name: array[distributed.rank() :: distributed.size()] for name, array in data.items()}
    found = {}
    for name, source in {"all": data, "own": distributed.Shard(mine), "listed": [data]}.items():
        kinds = [Classification().update([0], [[1, 0, 0]]), ROC()]
        sd.evaluate(source, "linear", "labels", kinds, batch_size=5, distributed=True)
        found[f"evaluating {name}"] = [*kinds[0].confusion_matrix.ravel().tolist(), kinds[1].auc]
    return found


class OnLastRank(Listener):
    def __init__(self, step, act):
        is_last = distributed.rank() == distributed.size() - 1
        self.on_step = lambda run: act(run) if is_last and run.step == step else None


def stopping():
    stopper = EarlyStopping(1, monitor="loss", maximize=True)
    return {
        "stopped by one": fitted(DATA, listeners=OnLastRank(4, lambda run: run.stop())),
        "restored": fitted(DATA, listeners=stopper),
    }


def results():
    return arrays() | iterables() | shards() | evaluations() | stopping()


def differing():
    """Batch norm and dropout, whose results depend on the ranks but must be the same on each."""
    sd = SameDiff("native", dtype="float64")
    x, w = sd.placeholder("x", (None, 4)), sd.var("w", shape=(4, 4))
    mean, variance = sd.constant("mean", np.zeros(4)), sd.constant("variance", np.ones(4))
    frozen = sd.constant("frozen", normal(4, seed=distributed.rank()))
    h = sd.nn.batch_norm(x @ w + frozen, None, None, mean, variance)
    sd.set_loss_variables(sd.mean(sd.nn.dropout(h, 0.5) ** 4))
    sd.training_config = TrainingConfig(Adam(0.1))
    history = sd.fit({"x": DATA["x"]}, 2, 12, distributed=True)

    masks = SameDiff("numpy", dtype="float64")
    kept = masks.nn.dropout(masks.placeholder("x", (None, 64)) * masks.var("w", shape=64), 0.5)
    masks.set_loss_variables(masks.sum(kept))
    masks.training_config = TrainingConfig(Adam(0.1))
    masks.fit({"x": np.ones((distributed.size(), 64))}, distributed=True)
    return {
        "state": [*result(sd, history), *mean.value, *frozen.value],
        "untouched": float(np.mean(masks["w"].value == 0)),
    }


def report(folder):
    from samediff.backends.native.pool import shared_pool  # noqa: PLC0415

    found = {"results": results(), "differing": differing(), "threads": shared_pool().lanes}
    Path(folder, f"{distributed.rank()}.json").write_text(json.dumps(found))
    fitted(DATA, listeners=ScoreListener(100))


def checkpointed(folder, *listeners):
    checkpoints = CheckpointListener(folder, every_steps=2)
    sd = SameDiff.load(checkpoints.latest, "numpy") if checkpoints.latest else started()
    return fitted(DATA, sd=sd, listeners=[checkpoints, *listeners], resume=True)


def killed(folder):
    checkpointed(folder, OnLastRank(5, lambda _: os.kill(os.getpid(), signal.SIGKILL)))


def resumed(folder):
    Path(folder, "resumed.json").write_text(json.dumps(checkpointed(folder)))


def raising(_):
    fitted(DATA, listeners=OnLastRank(2, lambda _: 1 / 0))


def not_finite(_):
    fitted(DATA | {"x": np.where(np.arange(23)[:, None] == 9, np.nan, DATA["x"])}, shuffle=False)


def raising_before_mpi(_):
    if os.environ["PMI_RANK"] == "1":
        raise OSError("no data here")
    fitted(DATA)


def leaving(_):
    fitted(DATA)
    if distributed.rank() == 1:
        sys.exit(0)
    time.sleep(0.1)
    fitted(DATA)


def other_data(_):
    fitted(rows(np.s_[distributed.rank() :]))


def on_gpus(folder):
    import pytest  # noqa: PLC0415

    from tests.cuda import stand_in  # noqa: PLC0415

    kernels = Path(folder, f"kernels{distributed.rank()}")
    kernels.mkdir()
    stand_in.install(pytest.MonkeyPatch(), kernels)
    from tests.cuda.stand_in import collective  # noqa: PLC0415

    collective.install(pytest.MonkeyPatch())
    found = {"result": fitted(DATA, sd=started(backend="cupy")), "log": collective.log}
    Path(folder, f"{distributed.rank()}.json").write_text(json.dumps(found))


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
