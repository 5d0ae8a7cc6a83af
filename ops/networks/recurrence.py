"""What the ops on padded sequences share: their checks, their masks and the loop over time."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from samediff.errors import OutOfRangeError
from samediff.graph.dtypes import INT64
from samediff.graph.op import Gradients, composite
from samediff.graph.signature import Operand
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import zeros_like
from samediff.ops.arranging.shaping import concat, require_shape
from samediff.ops.checks import checked
from samediff.ops.control import tracing
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.logic import where
from samediff.ops.options import require_number
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import expand, move_axis, narrow, regroup
from samediff.ops.ranks import require_axes

State: TypeAlias = list[SDVariable]
Step: TypeAlias = Callable[..., State]
"""The next state, from a state and one step's row of each tensor that drives it."""

_MOST_GATES = 16


@composite(only_moves_data=True)
def gates(x: Operand, count: int) -> list[SDVariable]:
    """Equal parts of the last axis. Unlike slices, they have one gradient, which joins theirs."""
    require_number("count", count, least=1, most=_MOST_GATES)
    width = x.sizes[-1] // count
    return [narrow(x, x.rank - 1, i * width, width) for i in range(count)]


@gates.do_diff
def _gates_diff(out: list[SDVariable], grad: list[SDVariable | None]) -> Gradients:
    parts = [zeros_like(part) if g is None else g for part, g in zip(out, grad, strict=True)]
    return (concat(parts, -1),)


def checked_lengths(what: str, lengths: SDVariable, batch: Size, longest: Size) -> SDVariable:
    """The length of each sequence, as int64."""
    require_shape(what, lengths, (batch,))
    wide = cast(lengths, INT64)
    problem = f"expected {what} from 0 to {{limit}}, got {{value}}"
    fits = (wide >= 0) & (wide <= longest)
    return checked(wide, fits, OutOfRangeError.__name__, problem, longest)


def active_steps(what: str, lengths: SDVariable, batch: Size, steps: Size) -> SDVariable:
    """Which steps are not padding, in the shape (time, batch, 1)."""
    lengths = regroup(checked_lengths(what, lengths, batch, steps), (batch, 1))
    return regroup(iota.on(lengths.graph)(steps), (steps, 1, 1)) < lengths


def time_first(x: SDVariable, lengths: SDVariable | None) -> tuple[SDVariable, SDVariable | None]:
    """The sequences in the shape (time, batch, features), and their `active_steps` if they differ.

    The padding becomes zeros, since a NaN there would reach the gradients of the weights.
    """
    batch, steps, _ = require_axes("x", x, "batch", "time", "features")
    if lengths is None:
        return move_axis(x, 1, 0), None
    active = active_steps("lengths", lengths, batch, steps)
    return where(active, move_axis(x, 1, 0), 0), active


def initial_state(x: SDVariable, width: Size, **given: SDVariable | None) -> State:
    """A row for each sequence of `x` in each part of the state. What is not given is zeros."""
    shape = (x.sizes[0], width)
    for what, part in given.items():
        if part is not None:
            require_shape(what, part, shape)
    zero = np.zeros((), x.dtype)
    return [expand.on(x.graph)(zero, shape) if part is None else part for part in given.values()]


def recur(
    step: Step, state: State, driven: list[SDVariable], active: SDVariable | None, reverse: bool
) -> tuple[State, SDVariable]:
    """Take a step for each row of `driven`. Gives the last state, and all values of its first part.

    A sequence keeps its state through its padding and gives zeros there. So in reverse it starts
    at its own end, and no sequence has to be turned round.
    """

    def body(before: State, rows: list[SDVariable]) -> tuple[State, SDVariable]:
        after = step(before, *rows[: len(driven)])
        if active is None:
            return after, after[0]
        kept = [where(rows[-1], new, old) for new, old in zip(after, before, strict=True)]
        return kept, where(rows[-1], after[0], 0)

    scanned = driven if active is None else [*driven, active]
    return tracing.scan(state[0].graph.current, body, state, scanned, bool(reverse))
