"""Values that change as training goes on, such as a learning rate.

A schedule is a function of i, the number of updates since it was set, or of epochs if it has
``per="epoch"``. Its values are fed to the step, so nothing is compiled again.
"""

from __future__ import annotations

import bisect
import math
import sys
from collections.abc import Mapping
from typing import Any

import attrs

from samediff.errors import ArgumentError
from samediff.settings import as_count, as_number, checked_by, count, number
from samediff.tunables import Schedule, Tunable, tunable

__all__ = [
    "Cosine",
    "Cycle",
    "Exponential",
    "Fixed",
    "Inverse",
    "Map",
    "Poly",
    "Ramp",
    "Schedule",
    "Sigmoid",
    "Step",
    "WarmUp",
]

_LARGEST_EXPONENT = math.log(sys.float_info.max)


@attrs.frozen
class Fixed(Schedule):
    """``value``"""

    value: float = number()

    def at(self, i: int) -> float:
        return self.value


@attrs.frozen
class Exponential(Schedule):
    """``initial * gamma ** i``"""

    initial: float = number()
    gamma: float = number()

    def at(self, i: int) -> float:
        return self.initial * self.gamma**i


@attrs.frozen
class Inverse(Schedule):
    """``initial / (1 + gamma * i) ** power``"""

    initial: float = number()
    gamma: float = number()
    power: float = number(1.0)

    def at(self, i: int) -> float:
        return self.initial * math.pow(1 + self.gamma * i, -self.power)


@attrs.frozen
class Step(Schedule):
    """``initial * decay ** (i // every)``"""

    initial: float = number()
    decay: float = number()
    every: int = count()

    def at(self, i: int) -> float:
        return self.initial * self.decay ** (i // self.every)


@attrs.frozen
class Sigmoid(Schedule):
    """``initial / (1 + exp(-gamma * (i - middle)))``, which falls if gamma is negative."""

    initial: float = number()
    gamma: float = number(least=-sys.float_info.max)
    middle: float = number()

    def at(self, i: int) -> float:
        exponent = min(-self.gamma * (i - self.middle), _LARGEST_EXPONENT)
        return self.initial / (1 + math.exp(exponent))


@attrs.frozen
class Poly(Schedule):
    """``initial * (1 - i / length) ** power``, and 0 from `length` on."""

    initial: float = number()
    length: int = count()
    power: float = number(1.0)

    def at(self, i: int) -> float:
        return self.initial * math.pow(1 - i / self.length, self.power) if i < self.length else 0.0


@attrs.frozen
class Cosine(Schedule):
    """Half a cosine wave from `initial` to `final`, where it stays from `length` on."""

    initial: float = number()
    length: int = count()
    final: float = number(0.0)

    def at(self, i: int) -> float:
        share = (1 + math.cos(math.pi * min(i / self.length, 1))) / 2
        return self.final + (self.initial - self.final) * share


def _as_points(what: str, values: Any) -> tuple[tuple[int, float], ...]:
    points = dict(values) if isinstance(values, Mapping | tuple) else {}
    if 0 not in points:
        raise ArgumentError(f"expected {what} as a dict that has the key 0, got {values!r}")
    return tuple(
        sorted((as_count("a key", i, 0), as_number("a value", v)) for i, v in points.items())
    )


@attrs.frozen
class Map(Schedule):
    """The value at the largest key that is not above i."""

    values: Any = checked_by(_as_points)

    def at(self, i: int) -> float:
        return float(self.values[bisect.bisect(self.values, (i, math.inf)) - 1][1])


@attrs.frozen
class Cycle(Schedule):
    """In each `length`: straight from `initial` up to `peak` and back, then `annealing` further.

    Those last values are `initial` times ``decay ** k`` for k from 0. By default `initial` is a
    tenth of `peak`, and `annealing` a tenth of `length`.
    """

    peak: float = number()
    length: int = count()
    initial: float | None = number(None)
    annealing: int | None = count(None, least=0)
    decay: float = number(0.1)

    def __attrs_post_init__(self) -> None:
        if (self.annealing or 0) > self.length:
            raise ArgumentError(f"expected annealing of at most length, got {self.annealing}")

    def at(self, i: int) -> float:
        initial = self.peak / 10 if self.initial is None else self.initial
        annealing = (self.length + 5) // 10 if self.annealing is None else self.annealing
        position, half = i % self.length, (self.length - annealing) // 2
        if position < 2 * half:
            return self.peak - (self.peak - initial) * abs(position - half) / half
        return initial * self.decay ** max(annealing - (self.length - position), 0)


@attrs.frozen
class Ramp(Schedule):
    """Another schedule or a number, times ``min(1, (i + 1) / length)``."""

    base: Tunable = tunable()
    length: int = count()

    def at(self, i: int) -> float:
        return self(i, i)

    def __call__(self, step: int, epoch: int = 0) -> float:
        i = step if self.per == "step" else epoch
        return self._base_value(step, epoch) * min(1, (i + 1) / self.length)

    def _base_value(self, step: int, epoch: int) -> float:
        return self.base(step, epoch) if isinstance(self.base, Schedule) else self.base


@attrs.frozen
class WarmUp(Ramp):
    """As `Ramp`, except that a `base` with the same `per` starts only once `length` has passed."""

    def _base_value(self, step: int, epoch: int) -> float:
        if self.per == "step":
            return super()._base_value(max(step - self.length, 0), epoch)
        return super()._base_value(step, max(epoch - self.length, 0))
