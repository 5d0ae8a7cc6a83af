"""From gradients to new values: clipping, penalties, and the updaters with their state."""

from __future__ import annotations

import fnmatch
import functools
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from samediff.backends.runner import Runner
from samediff.errors import GraphError, VariableNotFoundError, suggest
from samediff.graph.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, widened
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable, VariableType
from samediff.ops.checks import finite
from samediff.ops.elementwise.arithmetic import maximum, minimum, sign
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.reducing.reductions import reduce_sum
from samediff.training.config import OPTIONAL_SETTINGS, TrainingConfig
from samediff.training.tuning import Clock, Knob, Tuning, settings_for, structure_of
from samediff.updaters import Step, Updater

_CLIP_NORM = Knob("", "clip_norm")
_NORM_NOT_FINITE = "the gradient's norm is {value}, so no variable was changed; see sd.debug"


@attrs.define
class Slot:
    """What an updater keeps for one variable.

    Attributes:
        count: Of its steps. Variables share one for as long as they are trained together.
    """

    kind: type[Updater]
    tensors: list[SDVariable]
    count: SDVariable | None = None


class Optimizer:
    """`generation` is replaced whenever the updates that were declared so far go stale."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.config: TrainingConfig | None = None
        self.tuning = Tuning(runner, self.new_state)
        self.slots: dict[SDVariable, Slot] = {}
        self.generation = object()

    def configure(self, config: TrainingConfig, now: Clock) -> None:
        if self.config is None or structure_of(self.config) != structure_of(config):
            self.generation = object()
        self.config = config
        self.tuning.set(config, now)
        self.slots = {v: s for v, s in self.slots.items() if s.kind is type(self.settings(v)[0])}

    @property
    def required_config(self) -> TrainingConfig:
        if self.config is None:
            raise GraphError(
                "expected sd.training_config = TrainingConfig(updater=...) before fitting"
            )
        return self.config

    def settings(self, variable: SDVariable) -> tuple[Updater, dict[str, Knob]]:
        """Its updater, and the knobs that have an effect on it."""
        updater, knobs = settings_for(self.required_config, lambda p: self._matches(variable, p))
        values = self.tuning.values
        return updater, {n: k for n, k in knobs.items() if values[k] or n not in OPTIONAL_SETTINGS}

    def updates(self, gradients: Mapping[SDVariable, SDVariable]) -> dict[SDVariable, SDVariable]:
        """The new values of the variables and of the updaters' state."""
        self._require_matches()
        settings = {variable: self.settings(variable) for variable in gradients}
        for variable, (updater, _) in settings.items():
            if variable not in self.slots or self.slots[variable].kind is not type(updater):
                self.slots[variable] = self._new_slot(variable, updater)
        counts = self._counts_for(list(gradients))
        updates = {count: count + 1 for count in dict.fromkeys(counts.values())}

        @functools.cache
        def step_for(count: SDVariable, dtype: DType, /, **knobs: Knob) -> Step:
            numbers = {name: cast_to(self.tuning.variable(k), dtype) for name, k in knobs.items()}
            return Step(cast_to(updates[count], dtype), numbers)

        steps = {v: step_for(counts[v], widened(v.dtype), **settings[v][1]) for v in gradients}
        clipped = self._clipped({v: _bounded(g, steps[v].settings) for v, g in gradients.items()})
        for variable, gradient in clipped.items():
            (updater, _), step = settings[variable], steps[variable]
            state, old = self.slots[variable].tensors, cast_to(variable, gradient.dtype)
            penalized = _penalized(gradient, old, step.settings)
            change, new_state = updater.update(penalized, state, step)
            if "weight_decay" in step.settings:
                change += (step.rate * step.settings["weight_decay"]) * old
            updates[variable] = cast_to(old - change, variable.dtype)
            updates.update(zip(state, new_state, strict=True))
        return updates

    def _matches(self, variable: SDVariable, pattern: str) -> bool:
        is_named = variable.name == pattern or fnmatch.fnmatchcase(variable.name, pattern)
        return is_named or self._runner.graph.is_in_scope(variable, pattern)

    def _require_matches(self) -> None:
        held = [
            variable for variable in self._runner.graph.variables if variable.stored is not None
        ]
        for pattern, _ in self.required_config.per_variable:
            if not any(self._matches(variable, pattern) for variable in held):
                near = suggest(pattern, (variable.name for variable in held))
                raise VariableNotFoundError(
                    f"no variable matches {pattern!r} in per_variable{near}"
                )

    def _clipped(self, gradients: dict[SDVariable, SDVariable]) -> dict[SDVariable, SDVariable]:
        if not self.tuning.values.get(_CLIP_NORM):
            return gradients
        dtype = FLOAT64 if any(g.dtype == FLOAT64 for g in gradients.values()) else FLOAT32
        squares = (cast_to(reduce_sum(g * g), dtype) for g in gradients.values())
        norm = sqrt(functools.reduce(operator.add, squares))
        norm = finite(norm, _NORM_NOT_FINITE)
        limit = cast_to(self.tuning.variable(_CLIP_NORM), dtype)
        scale = where(norm > limit, limit / norm, 1)
        return {variable: g * cast_to(scale, g.dtype) for variable, g in gradients.items()}

    def _new_slot(self, variable: SDVariable, updater: Updater) -> Slot:
        assert variable.stored is not None
        tensors = []
        for name in updater.state_names:
            shape = () if name in updater.scalar_names else variable.stored.shape
            initial = np.array(updater.initial(name), widened(variable.dtype))
            tensors.append(self.new_state(np.broadcast_to(initial, shape)))
        return Slot(type(updater), tensors)

    def _counts_for(self, trained: Sequence[SDVariable]) -> dict[SDVariable, SDVariable]:
        """Step counts that only the trained variables have."""
        groups: dict[SDVariable | None, list[SDVariable]] = defaultdict(list)
        for variable in trained:
            groups[self.slots[variable].count].append(variable)
        resting = {self.slots[variable].count for variable in self.slots.keys() - set(trained)}
        counts = {}
        for shared, variables in groups.items():
            if shared is None:
                count = self.new_state(np.zeros((), INT64))
            elif shared in resting:
                count, self.generation = self.new_state(self._runner.graph.read(shared)), object()
            else:
                count = shared
            for variable in variables:
                self.slots[variable].count = counts[variable] = count
        return counts

    def new_state(self, value: Array) -> SDVariable:
        return self._runner.graph.keeper_of(value, VariableType.VARIABLE)

    def not_finite(self) -> list[SDVariable]:
        """The trained variables that hold NaN or an infinity. It reads them all."""
        return [v for v in self.slots if not np.isfinite(self._runner.graph.read(v)).all()]

    def learning_rate(self, now: Clock) -> float:
        _, knobs = settings_for(self.required_config, lambda _: False)
        return self.tuning.value(knobs["learning_rate"], *now)

    def penalty(self, variable: SDVariable, now: Clock) -> float:
        knobs, value = self.settings(variable)[1], self._runner.graph.read(variable).astype(FLOAT64)
        l1, l2, decay = (
            self.tuning.value(knobs[name], *now) if name in knobs else 0
            for name in ("l1", "l2", "weight_decay")
        )
        return float(l1 * np.abs(value).sum() + (l2 + decay) / 2 * np.square(value).sum())


def _bounded(gradient: SDVariable, numbers: Mapping[str, SDVariable]) -> SDVariable:
    wide, limit = cast_to(gradient, widened(gradient.dtype)), numbers.get("clip_value")
    return wide if limit is None else minimum(maximum(wide, -limit), limit)


def _penalized(
    gradient: SDVariable, value: SDVariable, numbers: Mapping[str, SDVariable]
) -> SDVariable:
    if "l1" in numbers:
        gradient += numbers["l1"] * sign(value)
    return gradient + numbers["l2"] * value if "l2" in numbers else gradient
