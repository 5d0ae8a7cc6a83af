"""Steps whose bodies repeat a stretch of the program, from another value than it first had."""

from tests.fuzz.programs import Input, Unfit
from tests.fuzz.steps import is_float


def control(p):
    first = p.pick(is_float)
    entries = p.entries[first + 1 :]
    if sum(not isinstance(entry, Input) for entry in entries) > 4 or None in p.probes[first].shape:
        raise Unfit
    count, reverse, number = p.between(0, 3), p.chance(), p.rng.uniform(-1, 1)
    limit = p.given(count)

    def repeated(f, v, x):
        values = [*v[:first], x]
        for entry in entries:
            values.append(v[len(values)] if isinstance(entry, Input) else entry(f, values))
        return values[-1]

    keeps_shape = p.probes[first + len(entries)].shape == p.probes[first].shape

    def advanced(f, v, x):
        y = f.cast(repeated(f, v, x), x.dtype)
        return x * number + f.nn.tanh(y if keeps_shape else f.sum(y) / 64)

    def rows(f, v):
        return f.stack([v[first], v[first] * number, v[first] + number])[: v[limit]]

    def branch(f, v):
        x = v[first]
        return f.cond(f.sum(x) > number, lambda: advanced(f, v, x), lambda: x if reverse else -x)

    def loop(f, v):
        return f.while_loop(
            lambda n, *_: n < v[limit],
            lambda n, x, y: [n + 1, advanced(f, v, y), x],
            [0, v[first], v[first] * number],
        )[1 + reverse]

    def scan(f, v):
        def body(carry, row):
            return advanced(f, v, carry) + row, repeated(f, v, row + carry)

        return f.scan(body, v[first], rows(f, v), reverse=reverse)[number > 0]

    def mapped(f, v):
        return f.vmap(lambda row: repeated(f, v, row), rows(f, v))

    return p.choose(branch, loop, scan, mapped)
