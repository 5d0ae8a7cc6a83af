"""Cost grows with the work. It is counted in calls, which do not depend on the machine."""

import cProfile
import functools
import gc
import itertools
import operator
import pstats

import numpy as np
import pytest

from samediff import SameDiff, ShapeError, TrainingConfig
from samediff.backends.regions.buffers import Buffer
from samediff.backends.regions.dependencies import dependencies
from samediff.compiler.fusion import fuse
from samediff.graph.collector import postponing_full_collections
from samediff.graph.walk import ancestors, nodes_for
from samediff.updaters import Sgd

X = np.linspace(0.1, 1, 12, dtype="float32").reshape(3, 4)


def start(backend="numpy"):
    sd = SameDiff(backend)
    return sd, sd.placeholder("x", (None, 4)), sd.var("w", np.ones(4, "float32"))


def inputs(sd, count):
    return [sd.placeholder(f"p{i}", (None, 4)) for i in range(count)]


def checked(sd, y, expected):
    """A call that plans and runs."""
    feeds = dict.fromkeys(sd.inputs, X)
    return lambda: np.testing.assert_allclose(y.eval(feeds), expected, rtol=1e-4)


def sizes_that_turn_out_equal(count):
    sd, x, _ = start()
    for p in inputs(sd, count):
        x = p + x
    return checked(sd, x, (count + 1) * X)


def sizes_that_are_equal_in_pairs(count):
    sd, _, _ = start()
    ps = inputs(sd, 2 * count)
    sums = [sd.sum(a + b) for a, b in zip(ps[::2], ps[1::2], strict=True)]
    return checked(sd, functools.reduce(operator.add, sums), 2 * count * X.sum())


def fusing_many_shapes(count):
    sd, _, _ = start()
    results = [-sd.placeholder(f"p{i}", (i + 2,)) for i in range(count)]

    def fuse_smallest_first():
        groups = fuse(nodes_for(results[::-1]), results)
        assert [group.space for group in groups] == [(i + 2,) for i in range(count)]

    return fuse_smallest_first


def joined_open_sizes(count):
    sd, _, w = start("native")
    joined = sd.concat([p * w for p in inputs(sd, count)])
    return checked(sd, sd.gradients(joined * joined, [w])[0], 2 * count * (X * X).sum(0))


def gradient_of_many_while_loops(count):
    sd, x, w = start()
    for _ in range(count // 4):
        _, x = sd.while_loop(lambda i, _: i < 2, lambda i, x: [i + 1, x * w], [0, x])
    return checked(sd, sd.gradients(x, [w])[0], count // 2 * X.sum(0))


def gradient_of_a_long_body(count):
    sd, x, _ = start()
    weights = [sd.var(f"v{i}", np.eye(32, dtype="float32")) for i in range(count // 2)]
    end, _ = sd.scan(
        lambda h, _: (functools.reduce(operator.matmul, weights, h), None),
        sd.concat([x] * 8, 1),
        np.arange(2),
    )
    column = np.tile(X.sum(0), 8)[:, None]
    return checked(
        sd, sd.stack(sd.gradients(end, weights)), 2 * column + np.zeros((count // 2, 1, 32))
    )


def an_adapter_in_each_layer(count):
    sd, x, w = start()
    layers = [x]
    for _ in range(count):
        layers.append(layers[-1] * w)
    end = layers[-1] * w

    def adapt():
        for before, after in reversed([*itertools.pairwise(layers)]):
            sd.replace(after, after + before * 0.01)
        checked(sd, end, 1.01**count * X)()

    return adapt


def calls(function):
    profile = cProfile.Profile()
    profile.runcall(function)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize(
    "job",
    [
        sizes_that_turn_out_equal,
        sizes_that_are_equal_in_pairs,
        fusing_many_shapes,
        joined_open_sizes,
        gradient_of_many_while_loops,
        gradient_of_a_long_body,
        an_adapter_in_each_layer,
    ],
)
def test_four_times_the_nodes_take_four_times_the_calls(job):
    for count in (24, 96):
        job(count)()  # Modules and kernels load once.
    assert calls(job(96)) < 4.4 * calls(job(24))


def test_a_walk_goes_over_the_inputs_of_a_node_with_many_results_once():
    def walk(count):
        sd, x, _ = start()
        ends, _ = sd.scan(lambda hs, _: (hs[::-1], None), [x] * count, np.arange(2))
        return calls(lambda: ancestors(ends))

    assert walk(40) < 4.4 * walk(10)


class Touch:
    def __init__(self, buffer, writes=False, is_piece=False):
        self.buffer, self.writes, self.is_piece = buffer, writes, is_piece


class Work:
    def __init__(self, *pointers, may_stop=False):
        self.pointers, self.may_stop = pointers, may_stop


@pytest.mark.parametrize("kind", ["pieces and readers", "checks and updates"])
def test_many_wait_for_many_without_a_dependency_for_each_pair(kind):
    joined, *protected = (Buffer(X.dtype, 1) for _ in range(201))
    if kind == "pieces and readers":
        early = [Work(Touch(joined, writes=True, is_piece=True)) for _ in range(200)]
        late = [Work(Touch(joined), Touch(joined)) for _ in range(200)]
    else:
        early = [Work(may_stop=True) for _ in range(200)]
        late = [Work(Touch(buffer, writes=True)) for buffer in protected]
    found = list(dependencies({work: work.pointers for work in early + late}, set(protected)))
    awaited = {work: set() for work in early + late}
    for dependency in found:
        awaited[dependency.second] |= {dependency.first, *awaited[dependency.first]}
    assert all(awaited[work].issuperset(early) and work not in awaited[work] for work in late)
    assert len(found) < 1000


def test_a_failed_check_among_many_leaves_all_variables_as_they_were():
    sd, _, _ = start("native")
    tables = [sd.var(f"t{i}", X) for i in range(70)]
    rows = [sd.placeholder(f"k{i}", (2,), "int64") for i in range(70)]
    sd.set_loss_variables([*map(sd.gather, tables, rows)])
    sd.training_config = TrainingConfig(updater=Sgd(1.0))
    feeds = {row: [0, 2] for row in rows}
    with pytest.raises(IndexError):
        sd.fit_batch(feeds | {rows[-1]: [0, 3]})
    sd.fit_batch(feeds)
    np.testing.assert_array_equal([t.value for t in tables], [X - np.float32([[1], [0], [1]])] * 70)


def test_replacing_keeps_track_of_earlier_replacements():
    sd, x, w = start()
    early = x * w
    first = early + 1
    deep = functools.reduce(operator.add, [x] * 5)
    second = deep * 2
    sd.replace(early, second)  # Now `first` comes after what was declared later.
    sd.replace(deep, deep + first)  # Both users of `deep` are ancestors of its successor.
    checked(sd, first, 10 * X + 1)()
    with pytest.raises(ShapeError):
        sd.replace(x, sd.placeholder("p", (None, 5)))
    sd.replace(second, x)
    checked(sd, first, X + 1)()


def test_full_collections_are_postponed_only_for_a_while():
    before, during = gc.get_threshold(), []
    with pytest.raises(KeyError), postponing_full_collections():  # noqa: PT012
        with postponing_full_collections():
            pass
        during.append(gc.get_threshold())
        raise KeyError
    assert during[0][:2] == before[:2]
    assert during[0][2] > before[2]
    assert gc.get_threshold() == before
