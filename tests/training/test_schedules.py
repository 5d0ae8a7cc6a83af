import math

import pytest

from samediff import ArgumentError
from samediff import schedules as s


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (s.Fixed(2), [2, 2]),
        (s.Exponential(8, 0.5), [8, 4, 2]),
        (s.Inverse(36, 1, 2), [36, 9, 4]),
        (s.Step(9, 1 / 3, 2), [9, 9, 3, 3, 1]),
        (s.Sigmoid(4, -math.log(3), 1), [3, 2, 1]),
        (s.Sigmoid(4, 1000, 1), [0, 2, 4]),
        (s.Poly(16, 4, 2), [16, 9, 4, 1, 0, 0]),
        (s.Map({3: 1, 0: 5, 1: 2}), [5, 2, 2, 1, 1]),
        (s.Ramp(s.Exponential(81, 1 / 3), 3), [27, 18, 9, 3]),
        (s.WarmUp(s.Exponential(81, 1 / 3), 3), [27, 54, 81, 81, 27]),
        (s.WarmUp(4, 2), [2, 4, 4]),
        (s.Cosine(5, 3, 1), [5, 4, 2, 1, 1]),
        (s.Cycle(5, 7, 1, 3, 0.5), [1, 3, 5, 3, 1, 0.5, 0.25, 1, 3]),
        (s.Cycle(10, 20), [*range(1, 11), *range(9, 1, -1), 1, 0.1, 1]),
    ],
)
def test_values(schedule, values):
    assert [schedule(step) for step in range(len(values))] == pytest.approx(values)


def test_a_warm_up_by_steps_leads_into_a_decay_by_epochs():
    schedule = s.WarmUp(s.Exponential(8, 0.5, per="epoch"), 4)
    assert [schedule(step, step // 3) for step in range(7)] == [2, 4, 6, 4, 4, 4, 2]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: s.Map({1: 0.1}), "Map: .*key 0"),
        (lambda: s.Cosine(0.1, 0), "length as a whole number from 1"),
        (lambda: s.Fixed(math.nan), "value from 0"),
        (lambda: s.Fixed(1, per="batch"), "per among"),
        (lambda: s.Cycle(1, 5, annealing=6), "annealing"),
        (lambda: s.Ramp(lambda i: i, 5), "a schedule or a number"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ArgumentError, match=message):
        mistake()
