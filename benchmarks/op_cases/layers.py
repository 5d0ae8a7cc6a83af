"""Dense layers, attention, and the layers that normalise each example."""

from typing import Any

from benchmarks.op_cases import Case, normal

HEADS, GROUPS = 4, 4


def affine(n: int) -> list[Any]:
    return [normal(n, n), normal(n, n, seed=1), normal(n)]


def rows(n: int) -> list[Any]:
    return [normal(n, n), normal(n, seed=1), normal(n, seed=2)]


def images(n: int) -> list[Any]:
    side, channels = round(n**0.5), max(8, n // 16)
    return [normal(n // channels, channels, side, side), normal(channels), normal(channels, seed=1)]


def heads(n: int) -> list[Any]:
    return [normal(4, HEADS, n // 4, max(4, n // 16), seed=seed) for seed in range(3)]


def sequences_and_projections(n: int) -> list[Any]:
    width = max(8, n // 4)
    weights = [normal(width, width, seed=seed) * width**-0.5 for seed in range(4)]
    return [*(normal(4, n // 4, width, seed=seed) for seed in range(3)), *weights]


def multi_head_attention(t: Any, *operands: Any) -> Any:
    functional = t.nn.functional
    projected = [
        functional.linear(x, w).unflatten(2, (HEADS, -1)).transpose(1, 2)
        for x, w in zip(operands[:3], operands[3:6], strict=True)
    ]
    attended = functional.scaled_dot_product_attention(*projected)
    return functional.linear(attended.transpose(1, 2).flatten(2), operands[6])


CASES = {
    "nn.dense": Case(lambda t, *xs: t.nn.functional.linear(*xs), affine),
    "nn.dot_product_attention": Case(
        lambda t, *xs: t.nn.functional.scaled_dot_product_attention(*xs), heads
    ),
    "nn.group_norm": Case(
        lambda t, x, *rest: t.nn.functional.group_norm(x, GROUPS, *rest),
        images,
        lambda op, x, *rest: op(x, GROUPS, *rest),
    ),
    "nn.instance_norm": Case(
        lambda t, x, gain, bias: t.nn.functional.instance_norm(x, weight=gain, bias=bias), images
    ),
    "nn.layer_norm": Case(
        lambda t, x, *rest: t.nn.functional.layer_norm(x, x.shape[1:], *rest), rows
    ),
    "nn.linear": Case(lambda t, *xs: t.nn.functional.linear(*xs), affine),
    "nn.multi_head_attention": Case(
        multi_head_attention, sequences_and_projections, lambda op, *xs: op(*xs, HEADS)
    ),
    "nn.rms_norm": Case(
        lambda t, x, gain: t.nn.functional.rms_norm(x, gain.shape, gain, 1e-5),
        lambda n: rows(n)[:2],
    ),
}
