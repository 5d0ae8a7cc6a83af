"""Checking gradients against finite differences."""

from __future__ import annotations

from collections.abc import Sequence

import attrs
import numpy as np

from samediff.autodiff.gradients import gradients
from samediff.backends.program import converted
from samediff.backends.runner import Runner, split_feeds
from samediff.errors import ArgumentError, DTypeError, GradientCheckError
from samediff.front import Reference, References, SameDiff
from samediff.graph.dtypes import FLOAT64, FLOATS, Array
from samediff.graph.variable import Feeds, SDVariable, VariableType
from samediff.graph.walk import ancestors


def check_gradients(
    sd: SameDiff,
    feeds: Feeds | None = None,
    y: Reference | None = None,
    wrt: References | None = None,
    *,
    order: int = 1,
    step: float = 1e-5,
    rtol: float = 1e-5,
    atol: float = 1e-6,
    most_elements: int = 64,
    training: bool = False,
) -> bool:
    """Compare gradients with central differences, and raise `GradientCheckError` if they differ.

    The graph and its values are left as they were. The result is True, for use in an assertion.
    Random ops keep one draw throughout.

    Args:
        sd: A graph in float64, as finite differences need its precision.
        y: What to differentiate. By default it is the loss variables.
        wrt: By default, all trainable variables and fed floats that `y` depends on.
        order: 2 also checks the gradients of the gradients, and so on.
        most_elements: In a larger variable, this many elements are chosen at random.
        training: Whether dropout and batch norm are in training mode.
    """
    graph = sd._graph
    names, values = split_feeds(feeds)
    point = {
        v: converted(v, value) for v, value in zip(graph.resolve_all(names), values, strict=True)
    }
    ys = graph.resolve_all(sd.loss_variables if y is None else y)
    used = ancestors(ys, point.__contains__)
    free = [v for v in used if v.variable_type is VariableType.VARIABLE or v in point]
    xs = [v for v in free if v.dtype in FLOATS] if wrt is None else graph.resolve_all(wrt)
    if not ys or not xs or order < 1:
        raise ArgumentError("expected y or a loss, a float that it depends on, and an order from 1")
    for variable in (*ys, *xs):
        if variable.dtype != FLOAT64:
            raise DTypeError(
                f"expected float64 for the check, got {variable.name!r} of {variable.dtype}; "
                "declare the graph with SameDiff(dtype='float64')"
            )
    point[graph.draws.key] = np.zeros((), graph.draws.key.dtype)
    unfed = [x for x in xs if x not in point]
    point |= zip(unfed, sd._runner.run(point, unfed, training=training), strict=True)
    check = _Check(sd._runner, point, xs, step, rtol, atol, most_elements, training)
    with graph.child():
        for level in range(1, order + 1):
            ys = check.run(ys, level)
    return True


@attrs.frozen
class _Check:
    runner: Runner
    point: dict[SDVariable, Array]
    xs: Sequence[SDVariable]
    step: float
    rtol: float
    atol: float
    most_elements: int
    training: bool
    rng: np.random.Generator = attrs.Factory(lambda: np.random.default_rng(0))

    def run(self, ys: Sequence[SDVariable], level: int) -> list[SDVariable]:
        """Check the gradients of a random weighting of `ys`, and return them."""
        fed, graph = list(self.point), self.runner.graph.current
        compute = self.runner.function(fed, ys, training=self.training)
        # A plain sum would hide errors that cancel, as all do in a softmax.
        weights = [
            self.rng.uniform(0.5, 1.5, value.shape) for value in compute(*self.point.values())
        ]
        seeds = [(y, graph.literal(weight)) for y, weight in zip(ys, weights, strict=True)]
        slopes = gradients(seeds, self.xs, stop=self.point)
        analytic = self.runner.function(fed, slopes, training=self.training)(*self.point.values())

        def shifted(x: SDVariable, index: tuple[int, ...], shift: float) -> float:
            moved = self.point[x].copy()
            moved[index] += shift
            results = compute(*(self.point | {x: moved}).values())
            return sum(
                float(np.sum(w * result)) for w, result in zip(weights, results, strict=True)
            )

        for x, slope in zip(self.xs, analytic, strict=True):
            for position in sorted(self.rng.permutation(slope.size)[: self.most_elements]):
                index = tuple(map(int, np.unravel_index(position, slope.shape)))
                numeric = (shifted(x, index, self.step) - shifted(x, index, -self.step)) / (
                    2 * self.step
                )
                if not abs(slope[index] - numeric) <= self.atol + self.rtol * abs(numeric):
                    raise GradientCheckError(
                        f"the derivative of order {level} for {x.name!r} at {index} is "
                        f"{slope[index]:.9g} by do_diff, but {numeric:.9g} by finite differences "
                        "(both of a sum of the results with random weights)"
                    )
        return slopes
