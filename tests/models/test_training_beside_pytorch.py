import numpy as np
import pytest
import torch
from torch import optim
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from samediff import SameDiff, TrainingConfig, schedules
from samediff import updaters as u
from tests.support import assert_close, normal
from tests.training.support import DATA, X, Y, regression


def tensor(array):
    return torch.tensor(array, requires_grad=True)


def assert_trains_alike(sd, make_optimizer, before_step=lambda _: None, make_scheduler=None):
    values = [tensor(sd[name].value) for name in "wb"]
    optimizer = make_optimizer(values)
    scheduler = make_scheduler and make_scheduler(optimizer)
    for _ in range(20):
        optimizer.zero_grad()
        loss = functional.mse_loss(functional.linear(torch.tensor(X), *values), torch.tensor(Y))
        loss.backward()
        before_step(values)
        optimizer.step()
        if scheduler:
            scheduler.step()
        assert sd.fit_batch(DATA) == pytest.approx(loss.item(), 1e-6)
    for name, value in zip("wb", values, strict=True):
        assert_close(sd[name].value, value.detach(), 1e-6)


@pytest.mark.parametrize(
    ("updater", "kind", "settings"),
    [
        (u.Sgd(0.1), optim.SGD, {"lr": 0.1}),
        (u.Nesterovs(), optim.SGD, {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
        (u.Adam(0.1), optim.Adam, {"lr": 0.1}),
        (u.AdamW(0.1), optim.AdamW, {"lr": 0.1}),
        (u.AMSGrad(0.1), optim.Adam, {"lr": 0.1, "amsgrad": True}),
        (u.AdaMax(0.1), optim.Adamax, {"lr": 0.1}),
        (u.Nadam(), optim.NAdam, {}),
        (u.AdaGrad(), optim.Adagrad, {"lr": 0.1, "eps": 1e-6, "initial_accumulator_value": 1e-6}),
        (u.RmsProp(0.01, epsilon=1e-14), optim.RMSprop, {"alpha": 0.95, "eps": 1e-14}),
        (u.AdaDelta(), optim.Adadelta, {"rho": 0.95}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_updaters(updater, kind, settings):
    sd = regression(SameDiff(dtype="float64"), updater)
    assert_trains_alike(sd, lambda values: kind(values, **settings))


def test_a_schedule_with_clipping_and_l2():
    sd = regression(
        SameDiff(dtype="float64"), u.Sgd(schedules.Cosine(0.1, 20)), l2=0.1, clip_norm=1
    )
    assert_trains_alike(
        sd,
        lambda values: optim.SGD(values, 0.1, weight_decay=0.1),
        lambda values: torch.nn.utils.clip_grad_norm_(values, 1),
        lambda optimizer: optim.lr_scheduler.CosineAnnealingLR(optimizer, 20),
    )


def test_a_gan_trained_in_alternation():
    shapes = {"maker/0": (8, 3), "maker/1": (2, 8), "critic/0": (8, 2), "critic/1": (1, 8)}

    def losses(linear, tanh, softplus, mean, p, noise, real):
        def network(name, x):
            return linear(tanh(linear(x, p[f"{name}/0"])), p[f"{name}/1"])

        fake = network("critic", network("maker", noise))
        critic = mean(softplus(fake)) + mean(softplus(-network("critic", real)))
        return {"critic": critic, "maker": mean(softplus(-fake))}

    sd = SameDiff(dtype="float64")
    ours = {name: sd.var(name, normal(*shape)) for name, shape in shapes.items()}
    inputs = sd.placeholder("noise", (None, 3)), sd.placeholder("real", (None, 2))
    declared = losses(sd.nn.linear, sd.nn.tanh, sd.nn.softplus, sd.mean, ours, *inputs)
    config = TrainingConfig(u.Adam(0.02, beta1=0.5))
    trainers = {
        name: sd.trainer(loss, config, sd.variables(name)) for name, loss in declared.items()
    }

    theirs = {name: tensor(normal(*shape)) for name, shape in shapes.items()}
    optimizers = {
        name: optim.Adam([theirs[f"{name}/{i}"] for i in (0, 1)], 0.02, (0.5, 0.999))
        for name in trainers
    }
    for step in range(20):
        batch = {"noise": normal(16, 3, seed=step), "real": 2 + normal(16, 2, seed=step)}
        for name, optimizer in optimizers.items():
            functions = functional.linear, torch.tanh, functional.softplus, torch.mean
            loss = losses(*functions, theirs, *map(torch.tensor, batch.values()))[name]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            assert trainers[name].fit_batch(batch) == pytest.approx(loss.item(), 1e-8)
    for name, value in theirs.items():
        assert_close(ours[name].value, value.detach(), 1e-8)


class Stream(IterableDataset):
    def __iter__(self):
        return ({"x": x, "y": y} for x, y in zip(X, Y, strict=True))


@pytest.mark.parametrize("dataset", [TensorDataset(torch.tensor(X), torch.tensor(Y)), Stream()])
def test_a_data_loader(dataset):
    loaded, sliced = (regression(SameDiff(), u.Adam(0.1)) for _ in range(2))
    loader = DataLoader(dataset, 16)
    assert loaded.fit(loader, 3, validation_data=loader) == sliced.fit(
        DATA, 3, 16, shuffle=False, validation_data=DATA
    )
    assert np.array_equal(loaded["w"].value, sliced["w"].value)
