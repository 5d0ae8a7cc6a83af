"""The rules that turn gradients into changes of the variables.

Each is written as graph ops, so it fuses into the training step on every back end.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar

import attrs

from samediff.graph.variable import SDVariable
from samediff.ops.elementwise.arithmetic import maximum
from samediff.ops.elementwise.elementary import exp, expm1, sqrt
from samediff.settings import number
from samediff.tunables import Tunable, tunable

__all__ = [
    "AMSGrad",
    "AdaBelief",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "Adam",
    "AdamW",
    "Nadam",
    "Nesterovs",
    "NoOp",
    "RmsProp",
    "Sgd",
    "Step",
    "Updater",
]

T = TypeVar("T")
State: TypeAlias = Sequence[SDVariable]
Update: TypeAlias = tuple[SDVariable, State]


@attrs.frozen
class Step:
    """Scalars of the step at hand: its `number`, from 1, and the settings that may be scheduled."""

    number: SDVariable
    settings: Mapping[str, SDVariable]
    _declared: dict[object, Any] = attrs.field(factory=dict, init=False, eq=False, repr=False)

    @property
    def rate(self) -> SDVariable:
        return self.settings["learning_rate"]

    def once(self, declare: Callable[[Step], T]) -> T:
        """What a method declares from these scalars alone, for all variables that share them."""
        if declare not in self._declared:
            self._declared[declare] = declare(self)
        scalars: T = self._declared[declare]
        return scalars


@attrs.frozen
class Updater(abc.ABC):
    """An update rule. To write your own, derive an `attrs.frozen` class.

    Attributes:
        state_names: The tensors that it keeps for each variable.
        scalar_names: Those among them that are one number, whatever the variable's shape.
    """

    state_names: ClassVar[tuple[str, ...]] = ()
    scalar_names: ClassVar[tuple[str, ...]] = ()

    learning_rate: Tunable = tunable(1e-3)

    @abc.abstractmethod
    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        """What to subtract from the variable, and the new state."""

    def initial(self, state_name: str) -> float:
        return 0.0

    def fields(self, *, are_tunable: bool) -> dict[str, Any]:
        """Those that may be scheduled and so are inputs of a step, or those built into it."""
        return {
            field.name: getattr(self, field.name)
            for field in attrs.fields(type(self))
            if field.metadata.get("is_tunable", False) == are_tunable
        }


@attrs.frozen
class Sgd(Updater):
    """Plain gradient descent."""

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        return step.rate * gradient, ()


@attrs.frozen
class NoOp(Sgd):
    """The gradient itself is the change. This does not freeze a variable."""

    learning_rate: Tunable = tunable(1.0)


@attrs.frozen
class Nesterovs(Updater):
    """Nesterov's momentum. The velocity holds the learning rates of its time."""

    state_names = ("velocity",)

    learning_rate: Tunable = tunable(0.1)
    momentum: Tunable = tunable(0.9, below=1)

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        momentum, push = step.settings["momentum"], step.rate * gradient
        velocity = momentum * state[0] + push
        return momentum * velocity + push, (velocity,)


@attrs.frozen
class Adam(Updater):
    """Adam as in its paper: `epsilon` is added to the root of the corrected second moment."""

    state_names: ClassVar[tuple[str, ...]] = ("mean", "mean_square")

    beta1: float = number(0.9, below=1)
    beta2: float = number(0.999, below=1)
    epsilon: float = number(1e-8)

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean, mean_square = self._moments(gradient, state)
        return self._quotient(mean, mean_square, step), (mean, mean_square)

    def _moments(self, gradient: SDVariable, state: State) -> tuple[SDVariable, SDVariable]:
        squares = gradient * gradient
        return _moved(state[0], gradient, self.beta1), _moved(state[1], squares, self.beta2)

    def _quotient(self, mean: SDVariable, mean_square: SDVariable, step: Step) -> SDVariable:
        scale, epsilon = step.once(self._corrections)
        return scale * mean / (sqrt(mean_square) + epsilon)

    def _corrections(self, step: Step) -> tuple[SDVariable, SDVariable]:
        """Both move into the rate and epsilon, which leaves one division for each element."""
        root = sqrt(_bias(self.beta2, step))
        return step.rate * root / _bias(self.beta1, step), self.epsilon * root


@attrs.frozen
class AdamW(Adam):
    """Adam with a `weight_decay` that the gradient's moments do not see."""

    weight_decay: Tunable = tunable(1e-2)


@attrs.frozen
class AMSGrad(Adam):
    """Adam on the largest second moment so far."""

    state_names = (*Adam.state_names, "largest_mean_square")

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean, mean_square = self._moments(gradient, state)
        largest = maximum(state[2], mean_square)
        return self._quotient(mean, largest, step), (mean, mean_square, largest)


@attrs.frozen
class AdaBelief(Adam):
    """Adam on the variance of the gradient about its mean."""

    state_names = ("mean", "variance")

    epsilon: float = number(1e-14)

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean = _moved(state[0], gradient, self.beta1)
        surprise = gradient - mean
        variance = _moved(state[1], surprise * surprise, self.beta2) + self.epsilon
        return self._quotient(mean, variance, step), (mean, variance)


@attrs.frozen
class AdaMax(Adam):
    """Adam on a decaying maximum of the gradient's size."""

    state_names = ("mean", "largest")

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean = _moved(state[0], gradient, self.beta1)
        largest = maximum(self.beta2 * state[1], abs(gradient) + self.epsilon)
        return step.once(self._corrected_rate) * mean / largest, (mean, largest)

    def _corrected_rate(self, step: Step) -> SDVariable:
        return step.rate / _bias(self.beta1, step)


@attrs.frozen
class Nadam(Adam):
    """Adam with Nesterov's momentum, which grows from half of `beta1` by `momentum_decay`."""

    state_names = (*Adam.state_names, "momentum_product")
    scalar_names = ("momentum_product",)

    # attrs moves a field that is declared again to the end, so those after it are repeated.
    learning_rate: Tunable = tunable(2e-3)
    beta1: float = number(0.9, below=1)
    beta2: float = number(0.999, below=1)
    epsilon: float = number(1e-8)
    momentum_decay: float = number(4e-3)

    def initial(self, state_name: str) -> float:
        return float(state_name in self.scalar_names)

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean, mean_square = self._moments(gradient, state)
        now, following, scale, epsilon = step.once(self._scalars)
        product = state[2] * now
        ahead = (scale * following / (1 - product * following)) * mean
        ahead += (scale * (1 - now) / (1 - product)) * gradient
        return ahead / (sqrt(mean_square) + epsilon), (mean, mean_square, product)

    def _scalars(self, step: Step) -> tuple[SDVariable, ...]:
        """The momentum of this step and of the next, and the corrected rate and epsilon."""
        momenta = [
            self.beta1 * (1 - 0.5 * exp(t * (self.momentum_decay * math.log(0.96))))
            for t in (step.number, step.number + 1)
        ]
        root = sqrt(_bias(self.beta2, step))
        return *momenta, step.rate * root, self.epsilon * root


@attrs.frozen
class AdaGrad(Updater):
    """Divides by the root of the sum of all squared gradients, which starts at `initial_sum`."""

    state_names = ("sum_of_squares",)

    learning_rate: Tunable = tunable(0.1)
    epsilon: float = number(1e-6)
    initial_sum: float = number(1e-6)

    def initial(self, state_name: str) -> float:
        return self.initial_sum

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        total = state[0] + gradient * gradient
        return step.rate * gradient / (sqrt(total) + self.epsilon), (total,)


@attrs.frozen
class RmsProp(Updater):
    """Divides by the root of a moving mean of squared gradients, which starts at `epsilon`."""

    state_names = ("mean_square",)

    learning_rate: Tunable = tunable(0.1)
    rho: float = number(0.95, below=1)
    epsilon: float = number(1e-8)

    def initial(self, state_name: str) -> float:
        return self.epsilon

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean_square = _moved(state[0], gradient * gradient, self.rho)
        return step.rate * gradient / (sqrt(mean_square) + self.epsilon), (mean_square,)


@attrs.frozen
class AdaDelta(Updater):
    """Scales the gradient by the size of recent changes over that of recent gradients."""

    state_names = ("mean_square", "mean_square_change")

    learning_rate: Tunable = tunable(1.0)
    rho: float = number(0.95, below=1)
    epsilon: float = number(1e-6)

    def update(self, gradient: SDVariable, state: State, step: Step) -> Update:
        mean_square = _moved(state[0], gradient * gradient, self.rho)
        change = gradient * sqrt((state[1] + self.epsilon) / (mean_square + self.epsilon))
        return step.rate * change, (mean_square, _moved(state[1], change * change, self.rho))


def _moved(mean: SDVariable, value: SDVariable, kept: float) -> SDVariable:
    return kept * mean + (1 - kept) * value


def _bias(beta: float, step: Step) -> SDVariable:
    """``1 - beta ** step``, without the cancellation."""
    return -expm1(step.number * (math.log(beta) if beta else -math.inf))
