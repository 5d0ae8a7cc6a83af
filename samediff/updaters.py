"""The rules that turn gradients into changes of the variables.

Each is written as graph ops, so it fuses into the training step on every back end.
"""

from __future__ import annotations

import abc
import math
import numbers
from collections.abc import Sequence
from typing import Any, ClassVar

import attrs

from samediff.errors import ArgumentError
from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.elementary import expm1, sqrt

__all__ = ["Adam", "Sgd", "Updater"]


def _below(limit: float) -> Any:
    def validate(updater: object, field: attrs.Attribute[float], value: object) -> None:
        if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
            raise ArgumentError(
                f"expected {field.name} from 0 to below {limit}, got {value!r}"
            ).within(type(updater).__name__)

    return validate


@attrs.frozen
class Updater(abc.ABC):
    """An update rule. `state_names` are the tensors that it keeps for each variable, from zero."""

    state_names: ClassVar[tuple[str, ...]] = ()

    learning_rate: float = attrs.field(default=1e-3, validator=_below(math.inf))

    @abc.abstractmethod
    def update(
        self, gradient: SDVariable, state: Sequence[SDVariable], rate: SDVariable, step: SDVariable
    ) -> tuple[SDVariable, Sequence[SDVariable]]:
        """What to subtract from the variable, and the new state. `step` counts from 1."""


@attrs.frozen
class Sgd(Updater):
    """Plain gradient descent."""

    def update(
        self, gradient: SDVariable, state: Sequence[SDVariable], rate: SDVariable, step: SDVariable
    ) -> tuple[SDVariable, Sequence[SDVariable]]:
        return rate * gradient, ()


@attrs.frozen
class Adam(Updater):
    """Adam as in its paper: `epsilon` is added to the root of the corrected second moment."""

    state_names = ("mean", "mean_square")

    beta1: float = attrs.field(default=0.9, validator=_below(1))
    beta2: float = attrs.field(default=0.999, validator=_below(1))
    epsilon: float = attrs.field(default=1e-8, validator=_below(math.inf))

    def update(
        self, gradient: SDVariable, state: Sequence[SDVariable], rate: SDVariable, step: SDVariable
    ) -> tuple[SDVariable, Sequence[SDVariable]]:
        mean = self.beta1 * state[0] + (1 - self.beta1) * gradient
        mean_square = self.beta2 * state[1] + (1 - self.beta2) * (gradient * gradient)
        # Both corrections move into scalars, which leaves one division for each element.
        root = sqrt(_bias(self.beta2, step))
        scale = rate * root / _bias(self.beta1, step)
        return scale * mean / (sqrt(mean_square) + self.epsilon * root), (mean, mean_square)


def _bias(beta: float, step: SDVariable) -> SDVariable:
    """``1 - beta ** step``, without the cancellation."""
    return -expm1(step * (math.log(beta) if beta else -math.inf))
