"""The records of elementwise functions, activations and ops on bits."""

import math

import numpy as np
import scipy.special

from tests.ops.records.common import (
    BOOL_PAIR,
    MASK,
    SPECIAL,
    SPECIAL_PAIRS,
    Case,
    Record,
    extremes,
    ints,
    positive,
)
from tests.support import normal

X = 2 * normal(7)
INSIDE = np.tanh(normal(7) / 2)
PAIR = Case(normal(2, 3), normal(3, seed=1))
POSITIVE_PAIR = Case(positive(2, 3), 1.5 + positive(3, seed=1))
BOTH_SIDES = np.array([-2.3, -0.3, 0.45, 1.2, 3.4, 9.5])
SEVERAL = Case([normal(2, 3), normal(3), normal(2, 1)])
SEVERAL_EDGES = [Case([SPECIAL[:, None], SPECIAL]), Case([ints(1, 7), ints(7), ints(9, 7)])]
TRUTHS = [Case(SPECIAL[:, None], ints(0, 2))]
NARROW_PAIRS = [Case(extremes(dtype)[:, None], extremes(dtype)) for dtype in ("int8", "uint64")]
WIDTHS = [extremes(dtype) for dtype in ("int8", "uint16", "int32", "uint64")]
COUNTS = ints(0, 1, 7, 8, 33, 64, -3)


def function(reference, x=X, *edges):
    return Record(reference, [Case(x)], [Case(SPECIAL), *edges])


def of_two(reference, case=PAIR, *edges):
    return Record(reference, [case], [SPECIAL_PAIRS, *edges])


def on_python_integers(operation):
    """The elementwise operation without overflow, wrapped into the first operand's dtype."""

    def reference(x, *others):
        width = 8 * x.dtype.itemsize
        exact = np.frompyfunc(lambda *v: operation(width, *v) % 2**width, 1 + len(others), 1)
        return exact(x, *others).astype(f"u{x.dtype.itemsize}").view(x.dtype)

    return reference


def digits(width, x):
    return format(x % 2**width, f"0{width}b")


def rotated(width, x, count):
    text = digits(width, x)
    return int(text[count % width :] + text[: count % width], 2)


popcount = on_python_integers(lambda width, x: digits(width, x).count("1"))


@on_python_integers
def truncated_quotient(_, a, b):
    return b and abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def gated(gate):
    return function(lambda x: np.where(x == -np.inf, 0, x * gate(x)))


def elu(x, alpha=1.0):
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def leaky(x, alpha=0.01):
    return np.where(x > 0, x, alpha * x)


def merged(reduction):
    return Record(lambda xs: reduction(np.broadcast_arrays(*xs), 0), [SEVERAL], SEVERAL_EDGES)


RECORDS = {
    # Algebra
    "Reciprocal": function(lambda x: 1 / x, positive(7), Case(ints(2, -4))),
    "rsqrt": function(lambda x: 1 / np.sqrt(x), positive(7)),
    "cube": function(lambda x: x**3, X, Case(extremes("int8"))),
    "squared_difference": of_two(lambda a, b: (a - b) ** 2, PAIR, *NARROW_PAIRS),
    "divide_no_nan": of_two(lambda a, b: np.where(b == 0, 0, a / b), POSITIVE_PAIR),
    "hypot": of_two(np.hypot),
    "logaddexp": of_two(np.logaddexp),
    "log_x": of_two(lambda x, base: np.log2(x) / np.log2(base), POSITIVE_PAIR),
    # Floats
    "copysign": of_two(np.copysign),
    "isinf": function(np.isinf, X, Case(ints(1, 0))),
    "isfinite": function(np.isfinite, X, Case(MASK)),
    "isclose": Record(
        np.isclose,
        [Case(normal(2, 3), normal(3), rtol=0.5, atol=0.25)],
        [SPECIAL_PAIRS, Case(*SPECIAL_PAIRS.args, equal_nan=True)],
    ),
    "nan_to_num": Record(
        np.nan_to_num, [Case(X)], [Case(SPECIAL, nan=3, posinf=7, neginf=-8), Case(ints(1, -2))]
    ),
    # Rounding
    "round": function(np.round, X, Case(np.arange(-4, 4) + 0.5)),
    "ceil": function(np.ceil),
    "trunc": function(np.trunc),
    "truncate_divide": of_two(
        lambda a, b: np.trunc(a / b) if a.dtype == float else truncated_quotient(a, b),
        PAIR,
        *NARROW_PAIRS,
    ),
    "fmod": of_two(np.fmod, PAIR, *NARROW_PAIRS),
    "clip": Record(
        lambda x, low=None, high=None: np.clip(x, low, high),
        [Case(normal(3, 4), -positive(4), positive(3, 1))],
        [Case(SPECIAL, -1, 2), Case(ints(-5, 1, 9), high=2), Case(SPECIAL, low=SPECIAL[:, None])],
    ),
    "step": function(
        lambda x, threshold=0: np.heaviside(x - threshold, 0).astype(x.dtype),
        X,
        Case(ints(1, 2, 3), 2),
    ),
    # Transcendental functions
    "tan": function(np.tan, INSIDE),
    "atan": function(np.arctan),
    "asin": function(np.arcsin, INSIDE),
    "acos": function(np.arccos, INSIDE),
    "atan2": of_two(np.arctan2),
    "sinh": function(np.sinh),
    "cosh": function(np.cosh),
    "asinh": function(np.arcsinh),
    "acosh": function(np.arccosh, 1 + positive(7)),
    "atanh": function(np.arctanh, INSIDE),
    "erfc": function(scipy.special.erfc),
    "lgamma": function(
        lambda x: np.where(np.isinf(x), np.inf, scipy.special.gammaln(x)), BOTH_SIDES
    ),
    "digamma": function(scipy.special.digamma, BOTH_SIDES),
    "polygamma": Record(
        scipy.special.polygamma,
        [Case(1, BOTH_SIDES)],
        [Case(n, np.array([0, 2.5, -2.25, np.inf, np.nan])) for n in (0, 2)],
    ),
    # Merging
    "add_n": merged(np.sum),
    "mean_n": merged(np.mean),
    "maximum_n": merged(np.max),
    "argmax_n": merged(np.argmax),
    # Activations
    "prelu": of_two(leaky),
    "leakyrelu": function(leaky, X, Case(X, alpha=3.0)),
    "relu6": function(lambda x: np.clip(x, 0, 6), 3 * X),
    "crelu": Record(
        lambda x, axis=-1: np.maximum(np.concatenate([x, -x], axis), 0),
        [Case(normal(2, 3), axis=0)],
        [Case(SPECIAL)],
    ),
    "elu": function(elu, X, Case(X, alpha=0.5)),
    "selu": function(lambda x: 1.05070098735548049342 * elu(x, 1.67326324235437728482)),
    "rectified_tanh": function(lambda x: np.tanh(np.maximum(x, 0))),
    "hardtanh": function(lambda x: np.clip(x, -1, 1)),
    "hard_sigmoid": function(
        lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1), X, Case(X, 0.5, 0.25)
    ),
    "logsigmoid": function(scipy.special.log_expit),
    "swish": gated(scipy.special.expit),
    "hard_swish": gated(lambda x: np.clip(x / 6 + 0.5, 0, 1)),
    "mish": gated(lambda x: np.tanh(np.logaddexp(0, x))),
    "precise_gelu": gated(
        lambda x: (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    ),
    # Logic and bits
    "logical_and": Record(np.logical_and, [BOOL_PAIR], TRUTHS),
    "logical_or": Record(np.logical_or, [BOOL_PAIR], TRUTHS),
    "logical_xor": Record(np.logical_xor, [BOOL_PAIR], TRUTHS),
    "logical_not": function(np.logical_not, MASK),
    "rotate_left": Record(
        on_python_integers(rotated),
        [Case(ints(-7, 5, dtype="int16"), ints(3, 17))],
        [Case(x[:, None], COUNTS) for x in WIDTHS],
    ),
    "rotate_right": Record(
        on_python_integers(lambda width, x, count: rotated(width, x, -count)),
        [Case(ints(-7, 5, dtype="int16"), ints(3, 17, dtype="uint8"))],
        [Case(WIDTHS[-1][:, None], COUNTS)],
    ),
    "popcount": Record(popcount, [Case(extremes("int64"))], [*map(Case, WIDTHS)]),
    "bits_hamming_distance": Record(
        lambda a, b, **options: np.sum(popcount(a ^ b), dtype="int64", **options),
        [Case(*NARROW_PAIRS[0].args, axis=1)],
        NARROW_PAIRS,
    ),
}
