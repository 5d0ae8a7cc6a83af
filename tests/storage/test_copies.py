"""Pickling and copying."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from samediff import (
    GraphError,
    OutOfRangeError,
    SameDiff,
    TrainingConfig,
    UnsupportedOpError,
    ops,
)
from samediff.updaters import Adam, Sgd
from tests.storage import sample


def pickled(value):
    return pickle.loads(pickle.dumps(value))


either_way = pytest.mark.parametrize("copied", [pickled, copy.deepcopy])


@ops.formula()
def tripled_elsewhere(x):
    return 3 * x


class Line(SameDiff):
    def __init__(self, slope):
        super().__init__("numpy")
        self.x, self.w = self.placeholder("x", ()), self.var("w", slope)
        self.predict = self.compile([self.x], [self.w * self.x])


@pytest.mark.parametrize("copied", [pickled, copy.deepcopy, copy.copy])
def test_a_copy_goes_on_alone_as_the_original_does(copied):
    sd = sample.half_trained()
    other = copied(sd)
    assert other.summary() == sd.summary()
    np.testing.assert_equal(sample.behaviour(other), sample.behaviour(sd))
    other.placeholder("extra")
    assert "extra" not in sd


@either_way
@pytest.mark.parametrize("order", [1, -1])
def test_what_is_copied_with_a_graph_belongs_to_the_copy(sd, copied, order):
    x, w = sd.placeholder("x", ()), sd.var("w", 3.0)
    loss = (w * x) ** 2
    trainer = sd.trainer(loss, TrainingConfig(Sgd(0.25)))
    parts = [sd, {x: 1}, w, sd.math, sd.compile([x], [loss]), trainer.fit_batch, trainer]
    other, feeds, its_w, math, run, step, its_trainer = copied(parts[::order])[::order]
    assert (other.backend, other["w"] is its_w) == (sd.backend, True)
    assert other.trainers[1] is its_trainer
    assert (step(feeds), its_trainer.steps, run(2), math.abs(-its_w).eval()) == (9, 1, (9,), 1.5)
    assert (w.value, trainer.steps) == (3, 0)
    with pytest.raises(GraphError, match="another graph"):
        w + its_w


@pytest.mark.parametrize("copied", [pickled, copy.deepcopy, copy.copy])
def test_a_subclass_keeps_its_attributes(copied):
    line = Line(2.0)
    other = copied(line)
    other.w.value = 5
    assert (type(other), other.predict(3), line.predict(3)) == (Line, (15,), (6,))
    w = copied(line.w)  # The way from the variable leads back to it.
    assert w.graph.model.w is w


def test_a_shallow_copy_of_a_part_is_the_part():
    sd = SameDiff("numpy")
    for part in (sd.var("w", 1.0), sd.trainers[0], ops.by_name("add")):
        assert copy.copy(part) is part


def test_only_a_loaded_model_hands_out_its_trainers_again(tmp_path):
    sd = SameDiff("numpy")
    loss, config = (sd.var("w", 1.0) ** 2).rename("loss"), TrainingConfig(Adam())
    sd.trainer(loss, config).fit_batch()
    sd.save(tmp_path / "model")
    models = [sd, SameDiff.load(tmp_path / "model")]
    assert [pickled(model).trainer("loss", config).steps for model in models] == [0, 1]


def test_a_chain_of_ten_thousand_ops_is_saved_and_pickled(tmp_path):
    sd = SameDiff("numpy")
    x = y = sd.placeholder("x", ())
    one = sd.constant("one", 1.0)
    for _ in range(10_000):
        y = y + one
    sd.outputs = [y, *sd.gradients(y, [x])]
    sd.save(tmp_path / "model")
    assert [*pickled(SameDiff.load(tmp_path / "model")).output({"x": 0}).values()] == [10_000, 1]


def test_an_op_that_was_defined_again_keeps_its_meaning():
    def scaling(factor):
        @ops.formula()
        def scaled_again(x):
            return factor * x

        return scaled_again

    y = scaling(2)(SameDiff("numpy").var("w", 1.0))
    scaling(5)
    assert copy.deepcopy(y).eval() == 2
    with pytest.raises(UnsupportedOpError, match="scaled_again was defined again"):
        pickle.dumps(y)


def test_a_variable_of_a_body_cannot_be_copied():
    sd, kept = SameDiff("numpy"), []
    sd.scan(lambda c, x: (kept.append(x) or c, None), 0.0, [1.0])
    with pytest.raises(GraphError, match="only inside the body"):
        pickle.dumps(kept)


def test_a_spawned_process_takes_and_gives_back_graphs():
    sd = SameDiff("native")
    i, w = sd.placeholder("i", (), "int64"), sd.var("w", [1.0, 2])
    run = sd.compile([i], [tripled_elsewhere(w)[i]])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert [*pool.map(run, [0, 1])] == [(3,), (6,)]
        assert pool.submit(w.rename, "v").result().graph.model["v"].value.tolist() == [1, 2]
        with pytest.raises(OutOfRangeError, match=f"declared at {__file__.rpartition('/')[2]}"):
            pool.submit(run, 2).result()
