"""Branches and loops, as the reader leaves them: their bodies use what is around them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from samediff import ops
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.translation import Body


def _truth(x: SDVariable) -> SDVariable:
    """A scalar is true unless it is zero, and any other tensor unless it is empty."""
    if x.shape == ():
        return ops.base.cast(x, BOOL) if x.dtype != BOOL else x
    return ops.base.where(ops.base.rank(x) == 0, ops.base.any(x != 0), ops.base.size(x) > 0)


@TENSORFLOW.rule("If")
def if_(predicate: SDVariable, *, bodies: Sequence[Body]) -> list[SDVariable]:
    (if_true, if_false), is_true = bodies, _truth(predicate)
    # A branch that fixed sizes rule out need not fit them.
    if (known := if_true.known(is_true)) is not None:
        return (if_true if known else if_false)()
    return list(ops.base.cond(is_true, if_true, if_false))


@TENSORFLOW.rule("Case")
def case(index: SDVariable, *, bodies: Sequence[Body]) -> list[SDVariable]:
    """An index out of range takes the last branch."""
    position = ops.base.where(index < 0, len(bodies), index)

    def among(first: int, stop: int) -> list[SDVariable]:
        if (middle := (first + stop) // 2) == first:
            return bodies[first]()
        halves = functools.partial(among, first, middle), functools.partial(among, middle, stop)
        return list(ops.base.cond(position < middle, *halves))

    return among(0, len(bodies))


@TENSORFLOW.rule("While")
def while_(*first: SDVariable, bodies: Sequence[Body]) -> list[SDVariable]:
    cond, body = bodies
    return ops.base.while_loop(lambda *state: _truth(*cond(*state)), body, first)


@TENSORFLOW.rule("_Scan")
def scan(*operands: SDVariable, bodies: Sequence[Body], carried: int) -> list[SDVariable]:
    def step(
        state: list[SDVariable], rows: list[SDVariable]
    ) -> tuple[list[SDVariable], list[SDVariable]]:
        results = bodies[0](*state, *rows)
        return results[:carried], results[carried:]

    last, stacked = ops.base.scan(step, list(operands[:carried]), list(operands[carried:]))
    return [*last, *stacked]


@TENSORFLOW.rule("_Passes")
def passes(*bounds: SDVariable) -> SDVariable:
    """The numbers of the passes of a loop, from the start and the limit of each of its counters."""
    pairs = zip(bounds[::2], bounds[1::2], strict=True)
    counts = (ops.base.cast(limit, INT64) - start for start, limit in pairs)
    return ops.base.arange(functools.reduce(ops.math.minimum, counts))
