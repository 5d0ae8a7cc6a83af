"""What records are made of."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tests.support import normal


class Case:
    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs


@dataclass
class Record:
    """
    reference: takes the op's arguments, and gives a list or a tuple if the op does.
    edges: cases at kinks or with special values, where finite differences say nothing.
    declare: takes a graph and the arguments, if the op is not simply called on them.
    needs_sizes: for a structural primitive, whose attributes hold its operands' sizes.
    stops_gradient: its gradient is zero by definition, not by calculus.
    takes_sizes: its result's shape depends on the elements of its integer or bool operands.
    depends_on_data: its result's shape may depend on any elements.
    varied: makes another valid operand from one, as a second row for `vmap`.
    """

    reference: Callable
    cases: list[Case]
    edges: list[Case] = field(default_factory=list)
    declare: Callable | None = None
    needs_sizes: bool = False
    stops_gradient: bool = False
    takes_sizes: bool = False
    depends_on_data: bool = False
    varied: Callable = lambda array: array * 0.9 if array.dtype == float else np.flip(array)


def ints(*values, dtype="int64"):
    return np.array(values, dtype)


def positive(*shape, seed=0):
    return np.asarray(np.abs(normal(*shape, seed=seed)) + 0.3)


SPECIAL = np.array([0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 100.0, -100.0, np.inf, -np.inf, np.nan])
SPECIAL_PAIRS = Case(SPECIAL[:, None], SPECIAL)
SHAPES = [(), (37,), (3, 1, 5), (0, 4)]
PAIRS = [((), ()), ((3, 18), (18,)), ((2, 1, 3), (4, 1)), ((), (5,)), ((0, 3), (1,))]
INTEGER_DTYPES = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def extremes(dtype):
    limits = np.iinfo(dtype)
    signed = [-9, -4, -1] if limits.min else []
    return ints(limits.min, *signed, 0, 1, 4, 9, limits.max, dtype=dtype)


INTEGERS = [Case(extremes(dtype)) for dtype in INTEGER_DTYPES]
INTEGER_PAIRS = [Case(extremes(dtype)[:, None], extremes(dtype)) for dtype in INTEGER_DTYPES]
BOOL_PAIR = Case(np.array([[True], [False]]), np.array([True, False]))
MASK = normal(3, 4, seed=7) > 0
LABELS = ints(2, 0, 1, 2)


def unary(reference, values=normal, edges=(), special=SPECIAL):
    return Record(reference, [Case(values(*shape)) for shape in SHAPES], [Case(special), *edges])


def binary(reference, values=normal, edges=INTEGER_PAIRS, special=(SPECIAL_PAIRS,)):
    cases = [Case(values(*a), values(*b, seed=1)) for a, b in PAIRS]
    return Record(reference, cases, [*special, *edges])


def bitwise(reference):
    return Record(reference, [BOOL_PAIR, *INTEGER_PAIRS])


def reduction(reference, edges=()):
    cases = [
        Case(normal()),
        Case(normal(3, 19)),
        Case(normal(3, 19), axis=0),
        Case(normal(3, 19), axis=-1, keepdims=True),
        Case(normal(2, 3, 4), axis=1),
        Case(normal(0, 3), axis=1),
    ]
    special = Case(np.stack([SPECIAL, np.ones(11)]), axis=0)
    return Record(reference, cases, [special, Case(MASK, axis=1), Case(ints(3, -7, 3)), *edges])


SEVERAL_AXES = Case(normal(2, 3, 4), axis=(0, 2))
OVER_NOTHING = Case(normal(0, 3), axis=0)


def structural(reference, *cases):
    return Record(reference, list(cases), needs_sizes=True)


def through(reference, declare, edges=()):
    """For an op that is reached through a small program on one matrix."""
    return Record(reference, [Case(normal(3, 2))], list(edges), declare)
