"""Whether two ways to run a program agree, as far as rounding lets them.

A random program may cancel, or sit on a jump, so no fixed tolerance fits it. Where results differ,
the reference runs again with noise in each inexact primitive. An element may then differ by a few
times as much as the noise moved it.
"""

import contextlib
from unittest import mock

import ml_dtypes
import numpy as np

from samediff import SameDiffError
from samediff.autodiff.gradients import is_structural_zero
from samediff.backends.primitive_step import PrimitiveStep
from samediff.compiler import lowering, rewrites
from samediff.graph.dtypes import FLOATS, HALVES
from samediff.ops.elementwise.arithmetic import power
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives import winograd

TOLERANCES = {"float64": 1e-11, "float32": 2e-5, "float16": 2e-3, "bfloat16": 2e-2}
_NOISY_RUNS = 24
_NOISE_IN_ULPS = 16
_EXACT = {"abs", "neg", "where", "floor", "round", "copysign", "checked", "structural_zero"}
_CHOOSING = {"maximum", "minimum", "max", "min"}
_SUMMING = {"contract", "sum"}


def without_rewrites(run, backend, expected):
    """The outcomes of plans that are not simplified, but for what is meant to show.

    Dropping structural zeros keeps NaN away. Folding finds a bad constant that no result needs.
    An operand that a constant condition or exponent discards is not computed, so it cannot fail.
    """
    simplify, fold = rewrites.simplify, lowering.LoweredGraph._fold
    fails = any(isinstance(outcome, Exception) for outcome in expected)

    def drop_zeros(op, inputs, *rest):
        return simplify(op, inputs, *rest) if any(map(is_structural_zero, inputs)) else None

    def drop_operands(op, *rest):
        return (simplify if op in (where, power) else drop_zeros)(op, *rest)

    def nothing(*_):
        return None

    def run_with(stand_in):
        with (
            mock.patch.object(rewrites, "simplify", stand_in),
            mock.patch.object(lowering.LoweredGraph, "_fold", fold if fails else nothing),
        ):
            return run(backend)

    outcomes = run_with(nothing)
    if any(np.isnan(a).any() for o in outcomes if isinstance(o, list) for a in o):
        outcomes = run_with(drop_zeros)
    pairs = zip(outcomes, expected, strict=True)
    if any(isinstance(found, Exception) and isinstance(other, list) for found, other in pairs):
        outcomes = run_with(drop_operands)
    return outcomes


def with_tiles_if_finite(run, *arguments):
    """A convolution by tiles may give NaN for an infinity, so such a program is run without."""
    with mock.patch.object(winograd, "_places", wraps=winograd._places) as tiling:
        outcomes = run(*arguments)
    floats = (a for o in outcomes if isinstance(o, list) for a in o if a.dtype in FLOATS)
    if not tiling.called or all(np.isfinite(a).all() for a in floats):
        return outcomes
    with mock.patch.object(winograd, "pays", return_value=False):
        return run(*arguments)


def attempt(function, *arguments):
    """Its arrays, or else the error that it raises for its input."""
    try:
        return [*map(np.asarray, function(*arguments))]
    except SameDiffError as error:
        return error


@contextlib.contextmanager
def _noise(rng):
    bind = PrimitiveStep.bind

    def shaken(array, ulps):
        if array.dtype.kind != "f":
            return array
        limits, coins = np.finfo(array.dtype), rng.random(array.shape) < 0.5
        factor = 1 + ulps * limits.eps * rng.uniform(-1, 1, array.shape)
        # The order of a sum also decides whether it overflows, and the sign of a zero or a NaN.
        is_huge = ulps > 0 and abs(array) > limits.max * limits.eps
        moved = (array * np.where(is_huge, limits.eps * factor, factor)).astype(array.dtype)
        return np.where(coins & ~(abs(array) > 0), -moved, moved)

    def noisy_bind(step, values):
        run, node = bind(step, values), step._node
        name = node.attributes.get("kind", node.op.op_name)
        if name == "convert" and node.output.dtype in HALVES:
            # Whatever lies near the middle between two such numbers may be rounded to either.
            spread = float(ml_dtypes.finfo(node.output.dtype).eps) / 4
            return lambda xs: run([x * (1 + rng.uniform(-spread, spread, x.shape)) for x in xs])
        if node.op.only_moves_data or name in _EXACT or node.outputs[0].dtype not in FLOATS:
            return run
        ulps = 0 if name in _CHOOSING else _NOISE_IN_ULPS

        def noisy_run(arrays):
            results = run([shaken(x, ulps) for x in arrays])
            if name in _SUMMING and all(np.isfinite(x).all() for x in arrays):
                # In another order, a sum that overflowed here might not have.
                results = [np.where(np.isfinite(y), y, np.zeros_like(y)) for y in results]
            if name == "prod" and node.op.op_name == "reduce":
                # In another order, a product may overflow or vanish before it meets other factors.
                (x,), axes = arrays, node.attributes["axes"]
                reach = np.abs(np.log(abs(x), where=x != 0, out=np.zeros_like(x)))
                reach = reach.sum(axes, keepdims=True, where=np.isfinite(reach))
                is_open = reach > -np.log(np.finfo(x.dtype).tiny)
                results = [np.where(is_open, rng.choice([0, np.nan]), results[0]).astype(x.dtype)]
            return [shaken(y, ulps) for y in results]

        return noisy_run

    with mock.patch.object(PrimitiveStep, "bind", noisy_bind):
        yield


def _distance(a, b):
    """Zero between equal infinities or two NaNs, and infinite from those to anything else."""
    is_same = (a == b) | ((a != a) & (b != b))  # noqa: PLR0124 - for NaN of any dtype
    if a.dtype not in FLOATS:
        return np.where(is_same, 0, np.inf)
    distance = np.abs(a.astype(float) - b.astype(float))
    return np.where(is_same, 0, np.where(np.isnan(distance), np.inf, distance))


def _scale(array):
    return 1 + np.abs(np.nan_to_num(array.astype(float), posinf=0, neginf=0))


def _form(outcome):
    return "an error" if isinstance(outcome, Exception) else [(a.shape, a.dtype) for a in outcome]


class _Difference:
    """Between two outcomes of one call, and the part of it that noise has not yet explained."""

    def __init__(self, found, expected):
        self.found, self.expected = found, expected
        self.is_of_form, self.unexplained = _form(found) != _form(expected), {}
        if not self.is_of_form and not isinstance(found, Exception):
            for k, (a, b) in enumerate(zip(found, expected, strict=True)):
                distance = _distance(a, b)
                is_near = distance <= TOLERANCES.get(b.dtype.name, 0) * _scale(b)
                self.unexplained[k] = np.where(is_near, 0, distance)

    def explain(self, noisy):
        if _form(noisy) != _form(self.expected):
            self.is_of_form, self.unexplained = False, {}
        for k, distance in self.unexplained.items():
            moved = _distance(noisy[k], self.expected[k])
            has_no_digits = 2 * moved > _scale(self.expected[k])  # As at a pole.
            distance[(distance <= 4 * moved) | has_no_digits] = 0

    def describe(self):
        if self.is_of_form:
            shown = (
                o if isinstance(o, Exception) else _form(o) for o in (self.found, self.expected)
            )
            return "found {!r}, expected {!r}".format(*shown)
        return "\n".join(
            f"result {k}, {self.found[k].dtype}{d.shape}, at {np.count_nonzero(d)} places: "
            f"found {self.found[k][d > 0][:4]}, expected {self.expected[k][d > 0][:4]}"
            for k, d in self.unexplained.items()
            if d.any()
        )


@np.errstate(all="ignore")
def require_agreement(what, found, expected, run_reference):
    """Takes lists of what `attempt` gives, and returns whether it took noise to agree."""
    differences = [_Difference(*pair) for pair in zip(found, expected, strict=True)]
    for count in range(_NOISY_RUNS):
        if not any(difference.describe() for difference in differences):
            return count > 0
        with _noise(np.random.default_rng(count)):
            for difference, noisy in zip(differences, run_reference(), strict=True):
                difference.explain(noisy)
    report = [f"call {i}: {text}" for i, d in enumerate(differences) if (text := d.describe())]
    assert not report, "\n".join([what, *report])
    return True
