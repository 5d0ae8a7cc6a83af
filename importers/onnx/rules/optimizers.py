"""The update rules of ai.onnx.preview.training.

After the rate and the step come all weights, all gradients, and all of each part of the state.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT64
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX


def _for_each_weight(
    update: Callable[..., Sequence[SDVariable]],
    tensors: Sequence[SDVariable],
    kinds: int,
    decay: float,
) -> list[SDVariable]:
    count, rest = divmod(len(tensors), kinds)
    if rest or not count:
        raise ModelFormatError(f"expected {kinds} inputs for each weight, got {len(tensors)}")
    groups = (tensors[i::count] for i in range(count))
    results = [update(x, grad + decay * x, *state) for x, grad, *state in groups]
    return [result for kind in zip(*results, strict=True) for result in kind]


@ONNX.rule("ai.onnx.preview.training.Adagrad")
def adagrad(
    rate: SDVariable,
    step: SDVariable,
    *tensors: SDVariable,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[SDVariable]:
    decayed = rate / (1 + cast_to(step, rate.dtype) * decay_factor)

    def update(x: SDVariable, grad: SDVariable, squares: SDVariable) -> list[SDVariable]:
        squares = squares + grad * grad
        return [x - cast_to(decayed, x.dtype) * grad / (ops.math.sqrt(squares) + epsilon), squares]

    return _for_each_weight(update, tensors, 3, norm_coefficient)


@ONNX.rule("ai.onnx.preview.training.Momentum")
def momentum(
    rate: SDVariable,
    step: SDVariable,
    *tensors: SDVariable,
    alpha: float,
    beta: float,
    mode: Literal["standard", "nesterov"],
    norm_coefficient: float,
) -> list[SDVariable]:
    def update(x: SDVariable, grad: SDVariable, velocity: SDVariable) -> list[SDVariable]:
        velocity = alpha * velocity + ops.base.where(step > 0, beta * grad, grad)
        direction = grad + alpha * velocity if mode == "nesterov" else velocity
        return [x - cast_to(rate, x.dtype) * direction, velocity]

    return _for_each_weight(update, tensors, 3, norm_coefficient)


@ONNX.rule("ai.onnx.preview.training.Adam")
def adam(
    rate: SDVariable,
    step: SDVariable,
    *tensors: SDVariable,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[SDVariable]:
    steps = cast_to(step, FLOAT64)
    correction = ops.base.where(step > 0, ops.math.sqrt(1 - beta**steps) / (1 - alpha**steps), 1)
    corrected = cast_to(rate, FLOAT64) * correction

    def update(
        x: SDVariable, grad: SDVariable, mean: SDVariable, squares: SDVariable
    ) -> list[SDVariable]:
        mean = alpha * mean + (1 - alpha) * grad
        squares = beta * squares + (1 - beta) * grad * grad
        moved = x - cast_to(corrected, x.dtype) * mean / (ops.math.sqrt(squares) + epsilon)
        return [(1 - norm_coefficient_post) * moved, mean, squares]

    return _for_each_weight(update, tensors, 4, norm_coefficient)
