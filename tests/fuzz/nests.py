"""Random nests of loops and branches, against the same programs unrolled in Python."""

import numpy as np

from samediff import SameDiff
from tests.fuzz import guards
from tests.support import assert_close

SIZE = 3


class Unrolled:
    """Control flow that Python decides, so that the graph holds none."""

    def __init__(self, feeds):
        self.feeds = feeds

    def cond(self, predicate, if_true, if_false):
        return if_true() if predicate.eval(self.feeds) else if_false()

    def while_loop(self, cond, body, state):
        while cond(*state).eval(self.feeds):
            state = body(*state)
        return state

    def scan(self, body, carry, xs, reverse):
        ys = []
        for i in range(len(xs.eval(self.feeds)))[:: -1 if reverse else 1]:
            carry, y = body(carry, xs[i])
            ys.append(y)
        return carry, ys[:: -1 if reverse else 1]


def random_block(rng, depth):
    """A function from a graph, a kind of control flow and the vectors in reach, to a vector."""
    picks, number = rng.integers(100, size=3), rng.uniform(-0.5, 0.5)
    kind = (
        rng.choice(["scan", "while", "cond", "both"])
        if depth
        else rng.choice(["product", "matrix", "mix"])
    )
    first, second = (
        (random_block(rng, rng.integers(depth)) for _ in range(2)) if depth else (None, None)
    )
    count, reverse = int(rng.integers(4)), bool(rng.integers(2))

    def block(sd, flow, reach):
        a, b, c = reach[-1], *(reach[pick % len(reach)] for pick in picks[:2])
        if kind == "product":
            return sd.math.sin(a * b + number)
        if kind == "matrix":
            return sd.nn.tanh(a @ sd["w"] + b)
        if kind == "mix":
            return sd.nn.softmax(a) * sd.sum(b) - c[::-1] * number
        if kind == "both":
            return second(sd, flow, [*reach, first(sd, flow, reach)])
        if kind == "cond":
            return flow.cond(
                b[0] > number, lambda: first(sd, flow, reach), lambda: second(sd, flow, reach) * c
            )
        if kind == "while":
            _, u, v = flow.while_loop(
                lambda i, u, _: (i < count) & (u[1] < 0.9 + number),
                lambda i, u, v: [i + 1, first(sd, flow, [*reach, v, u]), u * 0.5 + v * number],
                [sd.identity(0), a, b],
            )
            return u + v

        def step(carry, row):
            return first(sd, flow, [*reach, row, carry]), second(sd, flow, [*reach, carry, row])

        last, ys = flow.scan(step, a, sd["xs"][:count], reverse=reverse)
        weights = np.arange(1.0, count + 1)
        return last + (
            sum(map(sd.math.multiply, ys, weights)) if isinstance(ys, list) else weights @ ys
        )

    return block


def check(seed, backend, depth):
    """Compares the values, and two orders of gradients."""
    rng = np.random.default_rng(seed)
    block = random_block(rng, depth)
    feeds = {
        "x": rng.normal(size=SIZE),
        "w": rng.normal(size=(SIZE, SIZE)),
        "xs": rng.normal(size=(3, SIZE)),
    }
    is_open = bool(rng.integers(2))

    def results(sd, flow):
        xs = [
            sd.placeholder(n, (None, *v.shape[1:]) if is_open else v.shape)
            for n, v in feeds.items()
        ]
        y = block(sd, flow, xs[:1])
        first = sd.gradients(y * y, xs)
        # Unlike a periodic function, this does not magnify the rounding of a large gradient.
        second = sd.gradients(sum(sd.sum(sd.math.sqrt(1 + g * g)) for g in first), xs)
        return sd.compile(xs, [y, *first, *second])(*feeds.values())

    sd = SameDiff(backend, dtype="float64")
    expected = results(SameDiff("numpy", dtype="float64"), Unrolled(feeds))
    for result, reference in zip(results(sd, sd), expected, strict=True):
        assert_close(result, reference, 1e-8)


def trial(seed):
    with guards.guarded(guards.EDGES[seed % 3]):
        check(seed, "native", depth=1 + seed // 3 % 3)
