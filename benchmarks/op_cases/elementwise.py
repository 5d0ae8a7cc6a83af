"""Elementwise functions, activations and ops on bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, matrices, normal, uniform

Inputs = Callable[[int], list[Any]]

PAIR, FRACTIONS, FRACTION_PAIR = matrices(2), matrices(1, uniform), matrices(2, uniform)


def masks(count: int) -> Inputs:
    return lambda n: [normal(n, n, seed=seed) > 0 for seed in range(count)]


def words(count: int, limit: int = 2**31) -> Inputs:
    return lambda n: [below(limit, n, n, seed=seed).astype("int32") for seed in range(count)]


def words_and_counts(n: int) -> list[Any]:
    return words(1)(n) + words(1, 32)(n)


def same(names: str, inputs: Inputs) -> dict[str, Case]:
    """Functions that PyTorch has under the same names."""
    return {
        f"math.{name}": Case(lambda t, *xs, name=name: getattr(t, name)(*xs), inputs)
        for name in names.split()
    }


def activation(peer_name: str) -> Case:
    return Case(lambda t, x: getattr(t.nn.functional, peer_name)(x))


def merging(peer: Callable[..., Any]) -> Case:
    return Case(peer, matrices(3), lambda op, *xs: op(xs))


def rational_tanh(t: Any, x: Any) -> Any:
    u = x * (2 / 3)
    return 1.7159 * t.sign(u) * (1 - 1 / (1 + u.abs() + u**2 + 1.41645 * u**4))


def rotation(way: int) -> Case:
    def peer(_: Any, x: Any, count: Any) -> Any:
        bits, places = x.view("uint32"), (way * count).view("uint32") & 31
        return ((bits << places) | (bits >> (32 - places))).view("int32")

    return Case(peer, words_and_counts, on_numpy=True)


CASES = {
    **same("abs ceil floor negative round sign square trunc isfinite isinf isnan", matrices()),
    **same("asinh atan cos cosh erf erfc exp expm1 sin sinh tan tanh nan_to_num", matrices()),
    **same("acos asin atanh digamma lgamma log log1p reciprocal rsqrt sqrt", FRACTIONS),
    **same("add subtract multiply maximum minimum atan2 copysign hypot logaddexp", PAIR),
    **same("greater greater_equal less less_equal not_equal isclose", PAIR),
    **same("divide fmod pow", FRACTION_PAIR),
    **same("logical_and logical_or logical_xor", masks(2)),
    **same("logical_not", masks(1)),
    "math.acosh": Case(lambda t, x: t.acosh(x), lambda n: [1 + uniform(n, n)]),
    "math.clip": Case(lambda t, x: t.clip(x, -1, 1), ours=lambda op, x: op(x, -1, 1)),
    "math.cube": Case(lambda t, x: x**3),
    "math.divide_no_nan": Case(lambda t, a, b: t.where(b == 0, 0, a / b), FRACTION_PAIR),
    "math.equal": Case(lambda t, a, b: a == b, PAIR),
    "math.floor_divide": Case(lambda t, a, b: t.div(a, b, rounding_mode="floor"), FRACTION_PAIR),
    "math.log_base": Case(lambda t, x: t.log10(x), FRACTIONS, lambda op, x: op(x, 10)),
    "math.mod": Case(lambda t, a, b: a % b, FRACTION_PAIR),
    "math.polygamma": Case(lambda t, x: t.polygamma(1, x), FRACTIONS, lambda op, x: op(1, x)),
    "math.squared_difference": Case(lambda t, a, b: (a - b) ** 2, PAIR),
    "math.step": Case(lambda t, x: (x > 0).float()),
    "math.truncate_divide": Case(lambda t, a, b: t.div(a, b, rounding_mode="trunc"), FRACTION_PAIR),
    "math.add_n": merging(lambda t, a, b, c: a + b + c),
    "math.mean_n": merging(lambda t, a, b, c: (a + b + c) / 3),
    "math.maximum_n": merging(lambda t, a, b, c: t.maximum(t.maximum(a, b), c)),
    "math.argmax_n": merging(lambda t, *xs: t.stack(xs).max(0).indices),
    "cast": Case(lambda t, x: x.double(), ours=lambda op, x: op(x, "float64")),
    "identity": Case(lambda t, x: x.clone()),
    "where": Case(lambda t, c, a, b: t.where(c, a, b), lambda n: masks(1)(n) + PAIR(n)),
    **{f"nn.{name}": activation(name) for name in ("relu", "relu6", "leaky_relu", "elu", "selu")},
    **{f"nn.{name}": activation(name) for name in ("gelu", "mish", "softplus", "softsign")},
    **{f"nn.{name}": activation(name) for name in ("sigmoid", "tanh")},
    "nn.hard_swish": activation("hardswish"),
    "nn.hard_tanh": activation("hardtanh"),
    "nn.log_sigmoid": activation("logsigmoid"),
    "nn.swish": activation("silu"),
    "nn.hard_sigmoid": activation("hardsigmoid")._replace(ours=lambda op, x: op(x, 1 / 6)),
    "nn.crelu": Case(lambda t, x: t.cat([x, -x], -1).relu()),
    "nn.log_softmax": Case(lambda t, x: t.log_softmax(x, -1)),
    "nn.prelu": Case(lambda t, x, alpha: t.prelu(x, alpha), lambda n: [normal(n, n), uniform(n)]),
    "nn.rational_tanh": Case(rational_tanh),
    "nn.rectified_tanh": Case(lambda t, x: x.tanh().relu()),
    "nn.softmax": Case(lambda t, x: t.softmax(x, -1)),
    "bitwise.and_": Case(lambda t, a, b: a & b, words(2)),
    "bitwise.or_": Case(lambda t, a, b: a | b, words(2)),
    "bitwise.xor": Case(lambda t, a, b: a ^ b, words(2)),
    "bitwise.not_": Case(lambda t, x: ~x, words(1)),
    "bitwise.left_shift": Case(lambda t, x, count: x << count, words_and_counts),
    "bitwise.right_shift": Case(lambda t, x, count: x >> count, words_and_counts),
    "bitwise.rotate_left": rotation(1),
    "bitwise.rotate_right": rotation(-1),
    "bitwise.popcount": Case(lambda _, x: np.bitwise_count(x), words(1), on_numpy=True),
    "bitwise.hamming_distance": Case(
        lambda _, a, b: np.bitwise_count(a ^ b).sum(), words(2), on_numpy=True
    ),
}
