"""Ways to use a program. Each gives a function from a back end to the outcomes of some calls."""

import contextlib
import math

import numpy as np

from samediff import SameDiffError, TrainingConfig, updaters
from samediff.graph.dtypes import FLOATS
from tests.fuzz.comparing import attempt
from tests.fuzz.programs import Unfit

UPDATERS = [updaters.Sgd, updaters.Sgd, updaters.Nesterovs, updaters.Adam, updaters.AdaGrad]


def bent(sd, x):
    """Not linear, and yet as well conditioned as `x` itself."""
    return sd.math.sqrt(1 + x * x)


def awkward(p, array):
    """The same values, read-only, and perhaps strided, reversed, byte-swapped or unaligned."""
    kind = p.choose("plain", "plain", "strided", "reversed", "by columns", "swapped", "unaligned")
    if kind == "strided":
        array = np.stack([array, array], -1)[..., 0]
    elif kind == "reversed" and array.ndim:
        array = array[::-1].copy()[::-1]
    elif kind == "by columns":
        array = array.copy("F")
    elif kind == "swapped" and array.dtype.kind in "fiu":
        array = array.astype(array.dtype.newbyteorder())
    elif kind == "unaligned":
        array = np.ndarray(array.shape, array.dtype, b"\0" + array.tobytes(), 1)
    view = array.view()
    view.flags.writeable = False
    return view


def _declared_shapes_and_feeds(p, inputs):
    """Some sizes are open, and change between calls. Sizes that were equal stay equal."""
    sizes = sorted({size for array in inputs.values() for size in array.shape})
    open_sizes = [n for n in sizes if p.chance(0.15 if n == 1 else 0.5)] if p.chance(0.8) else []
    names = {n: p.choose(None, None, f"n{n}") for n in open_sizes}
    shapes = {i: tuple(names.get(n, n) for n in array.shape) for i, array in inputs.items()}
    calls, largest = [inputs], max(math.prod(p.shape(i)) for i in range(len(p.entries)))
    growth = 9 if largest < 10_000 else 2
    for _ in range(2):
        new = {
            n: p.choose(n, n + 1, n + p.between(2, growth), p.between(0, n + 1)) for n in open_sizes
        }
        calls.append(
            {i: _resized(p, a, [new.get(n, n) for n in a.shape]) for i, a in inputs.items()}
        )
    return shapes, [{i: awkward(p, a) for i, a in feeds.items()} for feeds in [*calls, inputs]]


def _resized(p, array, shape):
    """Integers may be indices, so they keep their range."""
    if array.dtype not in FLOATS or list(array.shape) == shape:
        return np.resize(array, shape)
    return p.rng.normal(size=shape).astype(array.dtype)


def _loss(sd, values):
    terms = [sd.sum(bent(sd, sd.cast(v, sd.dtype))) for v in values if v.dtype in FLOATS]
    return sum(terms, sd.zeros(()))


def calling(p, *, with_gradients):
    shapes, calls = _declared_shapes_and_feeds(p, p.inputs)
    wanted, training = p.some_positions(), p.chance()

    def declare(sd, shapes):
        xs = {i: sd.placeholder(f"x{i}", shapes[i], a.dtype) for i, a in p.inputs.items()}
        values = p.declare(sd, xs)
        results, floats = [values[i] for i in wanted], [x for x in xs.values() if x.dtype in FLOATS]
        if with_gradients and floats:
            results += sd.gradients(_loss(sd, results), floats)
        return sd.compile(list(xs.values()), results, training=training)

    def run(backend):
        function = declare(p.graph(backend), shapes)
        return [attempt(function, *feeds.values()) for feeds in calls]

    def run_with_fixed_sizes(expected):
        """A graph for each call. One that is refused says nothing, as it may be for a dead step."""
        outcomes = list(expected)
        for k, feeds in enumerate(calls[:3]):
            sd = p.graph("numpy")
            with contextlib.suppress(SameDiffError, Unfit):
                function = declare(sd, {i: a.shape for i, a in feeds.items()})
                if not sd._graph.draws.count:
                    outcomes[k] = attempt(function, *feeds.values())
        return outcomes

    return run, run_with_fixed_sizes


def training(p):
    """Steps overwrite the variables. One that fails must leave them as they were."""
    trained = {i: a for i, a in p.inputs.items() if a.dtype in FLOATS and p.chance(0.7)}
    fed = {i: a for i, a in p.inputs.items() if i not in trained}
    shapes, calls = _declared_shapes_and_feeds(p, fed)
    wanted, updater = [*p.some_positions(), *list(trained)[:1]], p.choose(UPDATERS)
    hides_special_values = p.chance(0.7)

    def run(backend):
        sd = p.graph(backend)
        variables = {i: sd.var(f"w{i}", a, dtype=a.dtype) for i, a in trained.items()}
        xs = {i: sd.placeholder(f"x{i}", shapes[i], a.dtype) for i, a in fed.items()}
        values = p.declare(sd, variables | xs)
        terms = [values[i] for i in wanted if values[i].dtype in FLOATS]
        if hides_special_values:
            terms = [sd.math.nan_to_num(term, 0, 0, 0) for term in terms]
        sd.set_loss_variables(_loss(sd, terms))
        sd.training_config = TrainingConfig(updater=updater(1e-3))

        def step(feeds):
            return [np.asarray(sd.fit_batch({xs[i]: a for i, a in feeds.items()})).astype(sd.dtype)]

        outcomes = []
        for feeds in calls[:3]:
            outcomes += [attempt(step, feeds), [v.value for v in variables.values()]]
        return outcomes

    return run
