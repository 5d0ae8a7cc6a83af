"""The numbers in a config as inputs of a step, so that changing them compiles nothing."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from samediff.backends.runner import Runner
from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT64, Array
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, VariableType
from samediff.training.config import TrainingConfig
from samediff.tunables import Schedule, Tunable
from samediff.updaters import Updater


class Knob(NamedTuple):
    """One number, by the pattern of the layer that gives it."""

    pattern: str
    name: str
    is_the_updaters: bool = False


class Clock(NamedTuple):
    """How many updates and epochs a trainer has finished."""

    step: int = 0
    epoch: int = 0


def knobs_of(config: TrainingConfig) -> dict[Knob, Tunable]:
    knobs: dict[Knob, Tunable] = {}
    for pattern, layer in config.layers.items():
        for name, value in layer.items():
            if isinstance(value, Updater):
                own = value.fields(are_tunable=True)
                knobs |= {Knob(pattern, name, True): value for name, value in own.items()}
            else:
                knobs[Knob(pattern, name)] = value
    return knobs


def structure_of(config: TrainingConfig) -> object:
    """Equal for configs that one compiled step serves."""
    updaters = ((pattern, layer.get("updater")) for pattern, layer in config.layers.items())
    return (
        tuple((p, type(u), u and tuple(u.fields(are_tunable=False).values())) for p, u in updaters),
        tuple((k, isinstance(v, Schedule), v == 0) for k, v in knobs_of(config).items()),
    )


def settings_for(
    config: TrainingConfig, matches: Callable[[str], bool]
) -> tuple[Updater, dict[str, Knob]]:
    """The updater and the knobs of a variable that some patterns match."""
    updater = config.updater
    knobs: dict[str, Knob] = {}
    for pattern, layer in config.layers.items():
        if pattern and not matches(pattern):
            continue
        if "updater" in layer:
            updater = layer["updater"]
            knobs = {n: k for n, k in knobs.items() if not k.is_the_updaters}
            knobs |= {n: Knob(pattern, n, True) for n in updater.fields(are_tunable=True)}
        knobs |= {name: Knob(pattern, name) for name in layer if name != "updater"}
    return updater, knobs


class Tuning:
    """A fixed number stays in the back end's memory, and a scheduled one is fed to each step.

    Attributes:
        starts: When each schedule was set, which is where it counts from.
    """

    def __init__(self, runner: Runner, new_state: Callable[[Array], SDVariable]) -> None:
        self._runner, self._new_state = runner, new_state
        self.values: Mapping[Knob, Tunable] = {}
        self.starts: dict[Knob, Clock] = {}
        self._fixed: dict[Knob, SDVariable] = {}
        self._fed: dict[Knob, SDVariable] = {}

    def set(self, config: TrainingConfig, now: Clock) -> None:
        values = knobs_of(config)
        self.starts = {
            knob: self.starts[knob] if self.values.get(knob) == value else now
            for knob, value in values.items()
            if isinstance(value, Schedule)
        }
        self.values = values
        for knob, value in values.items():
            if knob in self.starts:
                type = TensorType(FLOAT64, ())
                fed = SDVariable(self._runner.graph, type, VariableType.PLACEHOLDER)
                self._fed.setdefault(knob, fed)
            elif (fixed := self._fixed.get(knob)) is None:
                self._fixed[knob] = self._new_state(np.array(value, FLOAT64))
            else:
                assert fixed.stored is not None
                self._runner.write(fixed.stored, np.array(value, FLOAT64))

    def variable(self, knob: Knob) -> SDVariable:
        return (self._fed if knob in self.starts else self._fixed)[knob]

    @property
    def fed(self) -> list[SDVariable]:
        return [self._fed[knob] for knob in self.starts]

    def feeds(self, step: int, epoch: int) -> list[Array]:
        """The values for `fed`."""
        return [np.array(self.value(knob, step, epoch)) for knob in self.starts]

    def value(self, knob: Knob, step: int, epoch: int) -> float:
        setting = self.values[knob]
        if not isinstance(setting, Schedule):
            return setting
        start = self.starts[knob]
        try:
            value = float(setting(step - start.step, epoch - start.epoch))
        except OverflowError:
            value = math.inf
        if not 0 <= value < math.inf:
            raise ArgumentError(
                f"expected a finite {knob.name} of 0 or more, got {value} from {setting} "
                f"at step {step - start.step}"
            )
        return value
