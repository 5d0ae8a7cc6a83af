"""Both sides of each row in the tables of docs/from-pytorch.md give the same values."""

import re
import types

import numpy as np
import pytest
import torch

from samediff import SameDiff, TrainingConfig, schedules, updaters
from tests.support import ROOT, assert_close, normal

PAGE = (ROOT / "docs" / "from-pytorch.md").read_text("utf-8")
RATE, STEPS = 0.05, 8
SHAPES = {
    "x": (3, 4, 6),
    "y": (3, 4, 6),
    "w": (6, 6),
    "bias": (6,),
    "mean": (6,),
    "logits": (5, 6),
    "images": (2, 6, 5, 8),
    "kernel": (6, 6, 3, 3),
    **dict.fromkeys("qkv", (2, 3, 4, 5)),
}
ARRAYS = {name: normal(*shape, seed=i) for i, (name, shape) in enumerate(SHAPES.items())} | {
    "gain": np.linspace(0.5, 2, 6),
    "variance": np.linspace(3, 1, 6),
    "p": np.random.default_rng(0).dirichlet(np.ones(6), 5),
    "classes": np.array([0, 5, 2, 2, 3]),
    "indices": np.arange(24).reshape(3, 4, 2) % 5,
}


def rows(*headings):
    """Runs a test on the first two cells of each row of the tables under those headings."""
    sections = [PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0] for heading in headings]
    bodies = "".join(section.split("---|\n")[1] for section in sections)
    found = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", bodies, re.M)
    assert len(found) == bodies.count(" |\n") > 0
    return pytest.mark.parametrize(("theirs", "ours"), found)


@rows("Ops", "Losses")
def test_ops(theirs, ours):
    sd = SameDiff(dtype="float64")
    layers = {
        name: kind(6, 5, batch_first=True, dtype=torch.float64).requires_grad_(False)
        for name, kind in (("lstm", torch.nn.LSTM), ("gru", torch.nn.GRU))
    }
    weights = {
        name: types.SimpleNamespace(**{k: v.numpy() for k, v in layer.named_parameters()})
        for name, layer in layers.items()
    }
    tensors = {name: torch.tensor(array) for name, array in ARRAYS.items()}
    variables = {name: sd.constant(name, array) for name, array in ARRAYS.items()}
    expected = eval(theirs, {"torch": torch, "F": torch.nn.functional, **tensors, **layers})
    actual = eval(ours, {"sd": sd, **variables, **weights})
    if isinstance(expected, tuple):
        expected, actual = torch.stack(expected), sd.stack(actual)
    assert_close(actual.eval(), expected, 1e-9)


def descend_in_both(optimizer, config, scheduler="None"):
    start = ARRAYS["bias"]
    theirs = torch.tensor(start, requires_grad=True)
    optimizer = eval(optimizer, {**vars(torch.optim), "params": [theirs], "lr": RATE})
    scheduler = eval(scheduler, {**vars(torch.optim.lr_scheduler), "optimizer": optimizer})
    sd = SameDiff(dtype="float64")
    ours = sd.var("w", start)
    sd.set_loss_variables(sd.math.sin(3 * ours))
    names = {**vars(updaters), **vars(schedules), "lr": RATE, "TrainingConfig": TrainingConfig}
    sd.training_config = eval(f"TrainingConfig({config})", names)
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.sin(3 * theirs).sum().backward()
        optimizer.step()
        if scheduler:
            scheduler.step()
        sd.fit_batch()
    assert_close(ours.value - start, theirs.detach().numpy() - start, 1e-5)


@rows("Optimisers")
def test_optimisers(theirs, ours):
    descend_in_both(theirs, ours)


@rows("Schedules")
def test_schedules(theirs, ours):
    descend_in_both("SGD(params, lr)", f"Sgd({ours})", theirs)
