"""Which draws differ, and which are the same."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from samediff import SameDiff, TrainingConfig, check_gradients, ops
from samediff.errors import NotFiniteError, ShapeError, UnsupportedOpError
from samediff.updaters import Sgd
from tests.support import assert_close


@ops.composite()
def jittered(x):
    return x * ops.random.uniform(1, 2, ops.base.shape(x))


@ops.composite()
def jittered_twice(x):
    return jittered(jittered(x))


def jitter(sd, x):
    return x * sd.random.uniform(1, 2, sd.shape(x))


def assert_all_differ(*arrays):
    values = np.concatenate([np.ravel(array) for array in arrays])
    assert len(set(values)) == len(values)


def in_while(sd, x):
    def body(i, y):
        return [i + 1, sd.where(np.arange(3)[:, None] == i, jitter(sd, y[0] * 0 + x[i]), y)]

    return sd.while_loop(lambda i, _: i < 3, body, [0, x])[1]


def in_scan(sd, x):
    return sd.scan(lambda _, row: (None, jitter(sd, row)), None, x)[1]


def in_calls(sd, x):
    function = sd.function(lambda row: jitter(sd, row))
    return sd.stack([*map(function, x)])


PLACES = {
    "nodes": lambda sd, x: sd.stack([jitter(sd, row) for row in x]),
    "scan": in_scan,
    "while": in_while,
    "calls": in_calls,
    "vmap": lambda sd, x: sd.vmap(lambda row: jitter(sd, row), [x]),
    "cond": lambda sd, x: sd.cond(x[0, 0] > 0, lambda: jitter(sd, x), lambda: x),
    "recompute": lambda sd, x: sd.recompute(lambda x: jitter(sd, x), [x]),
    "composite": lambda sd, x: sd.stack([jittered_twice(row) for row in x]),
    "scan in vmap": lambda sd, x: sd.vmap(lambda row: in_scan(sd, row), [x]),
    "vmap in scan": lambda sd, x: sd.scan(lambda _, r: (None, sd.vmap(jittered, [r])), None, x)[1],
}


@pytest.mark.parametrize("place", PLACES)
def test_draws_differ_but_a_gradient_shares_its_value(sd64, place):
    """At 1, a product with noise equals its own gradient."""
    x = sd64.placeholder("x", (3, 2))
    ys = [PLACES[place](sd64, x) for _ in range(2)]
    run = sd64.compile([x], [*ys, *sd64.gradients(ys[0], [x])])
    (y, other, slope), (later, _, _) = (run(np.ones((3, 2))) for _ in range(2))
    assert_all_differ(y, other, later)
    assert_close(slope, y, 1e-12)
    assert sd64.inputs == ["x"]
    assert "key" not in sd64.summary()


@pytest.mark.parametrize("place", PLACES)
def test_higher_derivatives_share_the_draw(place):
    sd = SameDiff("numpy", dtype="float64")
    x = sd.var("x", np.ones((3, 2)))
    y = PLACES[place](sd, x)
    value, jacobian = sd.compile([], [y, sd.jacobian(y, x)])()
    assert_close(jacobian.reshape(6, 6), np.diag(value.ravel()), 1e-12)
    assert check_gradients(sd, y=y * y, order=2, most_elements=2)


def test_a_draw_from_outside_a_body_stays_the_same(cpu_sd):
    noise = cpu_sd.random.normal()
    rows = cpu_sd.vmap(lambda x: x * noise + 0 * cpu_sd.random.normal(), [np.ones(3, "float32")])
    assert len(set(rows.eval())) == 1


def test_the_condition_of_a_loop_draws_on_each_pass(cpu_sd):
    (passes,) = cpu_sd.while_loop(
        lambda n: (cpu_sd.random.uniform() < 0.75) & (n < 1000), lambda n: [n + 1], [0]
    )
    assert 2.5 < np.mean([passes.eval() for _ in range(400)]) < 3.5


def test_a_seed_gives_one_sequence_on_every_back_end(compiled):
    def sequence(backend, seed):
        sd = SameDiff(backend, seed)
        draws = in_scan(sd, sd.constant("x", np.ones((3, 40), "float32")))
        return np.stack([draws.eval(), sd.output({}, [draws])[draws.name]])

    assert_close(sequence(compiled, 7), sequence("numpy", 7), 0)
    assert not np.array_equal(sequence("numpy", 8), sequence("numpy", 7))
    assert not np.array_equal(sequence("numpy", None), sequence("numpy", None))


def test_a_failed_declaration_leaves_the_sequence_alone():
    graphs = SameDiff("numpy", 1), SameDiff("numpy", 1)
    with pytest.raises(ShapeError):
        graphs[0].random.normal([0, 0], 1, (3,))
    assert len({sd.random.normal().eval().item() for sd in graphs}) == 1


def test_threads_never_share_a_draw(sd64):
    draw = sd64.compile([], [sd64.random.uniform()])
    with ThreadPoolExecutor(4) as pool:
        assert_all_differ(*pool.map(lambda _: draw(), range(200)))


def test_only_steps_that_succeed_move_the_draws_of_training(backend):
    def losses(is_disturbed):
        sd = SameDiff(backend, seed=3, dtype="float64")
        x = sd.placeholder("x", ())
        sd.set_loss_variables(sd.var("w", 1.0) * x * sd.random.normal())
        sd.training_config, seen = TrainingConfig(updater=Sgd(1e-30)), []
        for _ in range(3):
            seen.append(sd.fit_batch({x: 1.0}))
            if is_disturbed:
                assert sd.calculate_gradients({x: 1.0}, training=True)["w"] not in seen
                with pytest.raises(NotFiniteError):
                    sd.fit_batch({x: np.nan})
        return seen

    assert_all_differ(undisturbed := losses(False))
    assert losses(True) == undisturbed


def test_a_users_random_op_keeps_its_own_gradient(cpu_sd):
    @ops.composite()
    def sampled(p):
        return ops.random.bernoulli(p)

    sampled.do_diff(lambda grad: 3 * grad)
    p = cpu_sd.var("p", [0.0, 1.0])
    y = sampled(p)
    assert y.op is sampled
    assert_close(cpu_sd.compile([], [y, *cpu_sd.gradients(y, [p])])(), [[0, 1], [3, 3]])


def test_an_op_that_draws_only_while_planning_must_say_so(cpu_sd):
    def sometimes(x):
        return jittered(x) if x.shape != (None,) or x.graph.current.is_planning else x

    x = cpu_sd.placeholder("x", (None,))
    with pytest.raises(UnsupportedOpError, match="is_random=True"):
        ops.composite()(sometimes)(x).eval({x: [1.0]})
    assert ops.composite(is_random=True)(sometimes)(x).eval({x: [1.0]}) > 1
