"""Random ops and batch norm."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, matrices, normal, uniform


def drawn(peer: Callable[..., Any], inputs: Callable[[int], list[Any]], **options: Any) -> Case:
    return Case(peer, inputs, is_comparable=False, **options)


def truncated(t: Any, mean: Any, stddev: Any) -> Any:
    return mean + stddev * t.nn.init.trunc_normal_(t.empty_like(mean))


def cropped(t: Any, x: Any) -> Any:
    side = x.shape[1] * 3 // 4
    top, left = t.randint(x.shape[1] - side + 1, (2,)).tolist()
    return x[top : top + side, left : left + side]


def channels(n: int) -> list[Any]:
    return [normal(max(2, n // 64), n // 8, 32, 16), *(normal(n // 8, seed=i) for i in (1, 2))]


CASES = {
    "random.uniform": drawn(
        lambda t, low, high: low + (high - low) * t.rand_like(low),
        lambda n: [-uniform(n, n), uniform(n, n)],
    ),
    "random.normal": drawn(lambda t, a, b: a + b * t.randn_like(a), matrices(2, uniform)),
    "random.truncated_normal": drawn(truncated, matrices(2, uniform)),
    "random.log_normal": drawn(
        lambda t, a, b: (a + b * t.randn_like(a)).exp(), matrices(2, uniform)
    ),
    "random.exponential": drawn(
        lambda t, rate: t.empty_like(rate).exponential_() / rate, matrices(1, uniform)
    ),
    "random.bernoulli": drawn(lambda t, p: t.bernoulli(p.detach()), matrices(1, uniform)),
    "random.binomial": drawn(
        lambda t, n, p: t.binomial(n.detach(), p.detach()),
        lambda n: [below(100, n, n).astype(np.float32), uniform(n, n)],
    ),
    "random.integers": drawn(
        lambda t, low: low + t.randint_like(low, 100),
        lambda n: [below(9, n, n)],
        ours=lambda op, low: op(low, low + 100),
    ),
    "random.categorical": drawn(
        lambda t, logits: t.multinomial(logits.softmax(-1), 1)[:, 0], matrices()
    ),
    "nn.dropout": drawn(
        lambda t, x: t.nn.functional.dropout(x, 0.3), matrices(), ours=lambda op, x: op(x, 0.3)
    ),
    "nn.batch_norm": Case(
        lambda t, x, gain, bias: t.nn.functional.batch_norm(x, None, None, gain, bias, True),
        channels,
    ),
    "image.random_crop": drawn(
        cropped, matrices(), ours=lambda op, x: op(x, [x.shape[1] * 3 // 4] * 2)
    ),
}
