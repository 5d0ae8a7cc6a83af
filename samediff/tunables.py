"""Settings that are a number or a schedule. The built-in schedules are in `samediff.schedules`."""

from __future__ import annotations

import abc
import math
from typing import Any, Literal, TypeAlias

import attrs

from samediff.ops.options import require_among
from samediff.settings import as_number, checked_by


@attrs.frozen
class Schedule(abc.ABC):
    """To write your own, derive an `attrs.frozen` class whose fields are numbers or schedules."""

    per: Literal["step", "epoch"] = attrs.field(default="step", kw_only=True)

    @per.validator
    def _require_unit(self, _: object, per: object) -> None:
        require_among("per", per, ("step", "epoch"))

    @abc.abstractmethod
    def at(self, i: int) -> float: ...

    def __call__(self, step: int, epoch: int = 0) -> float:
        return self.at(step if self.per == "step" else epoch)


Tunable: TypeAlias = float | Schedule


def as_tunable(what: str, value: Any, below: float = math.inf) -> Tunable:
    if isinstance(value, Schedule):
        return value
    return as_number(f"{what} as a schedule or a number", value, below)


def tunable(default: Any = attrs.NOTHING, below: float = math.inf) -> Any:
    """A field that takes a number or a schedule."""
    return checked_by(
        lambda what, value: as_tunable(what, value, below),
        default=default,
        metadata={"is_tunable": True},
    )
