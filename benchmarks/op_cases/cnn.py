"""Convolution, pooling and the rearrangements of pixels."""

import math
from typing import Any

from benchmarks.op_cases import Case, normal

CHANNELS = 16


def side(n: int, rank: int) -> int:
    return 2 * max(2, round((n * n / 4 / CHANNELS) ** (1 / rank) / 2))


def maps(n: int, rank: int = 2) -> Any:
    return normal(4, CHANNELS, *[side(n, rank)] * rank)


def like_torch(name: str, inputs: Any, *args: Any, **options: Any) -> Case:
    return Case(
        lambda t, *xs: getattr(t.nn.functional, name)(*xs, *args, **options),
        inputs,
        lambda op, *xs: op(*xs, *args, **options),
    )


def of_rank(rank: int) -> dict[str, Case]:
    def alone(n: int) -> list[Any]:
        return [maps(n, rank)]

    def filtered(n: int) -> list[Any]:
        return [maps(n, rank), normal(CHANNELS, CHANNELS, *[3] * rank), normal(CHANNELS)]

    arguments = {
        "conv": (filtered, (), {"padding": 1}),
        "conv_transpose": (filtered, (), {"stride": 2, "padding": 1, "output_padding": 1}),
        "max_pool": (alone, (3,), {"stride": 2, "padding": 1}),
        "avg_pool": (alone, (2,), {}),
    }
    return {
        f"cnn.{kind}{rank}d": like_torch(f"{kind}{rank}d", inputs, *args, **options)
        for kind, (inputs, args, options) in arguments.items()
    }


def images(n: int) -> list[Any]:
    return [maps(n)]


def unfolded(t: Any, x: Any) -> Any:
    return t.nn.functional.unfold(x, 3, padding=1).reshape(*x.shape[:2], 3, 3, *x.shape[2:])


def folded(t: Any, columns: Any) -> Any:
    space = columns.shape[-2:]
    return t.nn.functional.fold(
        columns.reshape(len(columns), -1, math.prod(space)), space, 3, padding=1
    )


def dilated(t: Any, x: Any, kernel: Any) -> Any:
    return (x.unfold(2, 3, 1).unfold(3, 3, 1) + kernel[:, None, None]).flatten(-2).max(-1).values


def space_to_batch(t: Any, x: Any) -> Any:
    return x.unflatten(3, (-1, 2)).unflatten(2, (-1, 2)).permute(3, 5, 0, 1, 2, 4).flatten(0, 2)


def batch_to_space(t: Any, x: Any) -> Any:
    return x.unflatten(0, (2, 2, -1)).permute(2, 3, 4, 0, 5, 1).flatten(4, 5).flatten(2, 3)


CASES = {
    **of_rank(1),
    **of_rank(2),
    **of_rank(3),
    "cnn.max_pool_with_argmax": Case(
        lambda t, x: t.nn.functional.max_pool2d(x, 2, return_indices=True),
        images,
        lambda op, x: op(x, 2),
    ),
    "cnn.im2col": Case(unfolded, images, lambda op, x: op(x, 3, padding=1)),
    "cnn.col2im": Case(
        folded,
        lambda n: [normal(4, 2, 3, 3, side(n, 2), side(n, 2))],
        lambda op, columns: op(columns, columns.shape[-2:], padding=1),
    ),
    "cnn.dilation2d": Case(dilated, lambda n: [maps(n), normal(CHANNELS, 3, 3)]),
    "cnn.local_response_norm": like_torch("local_response_norm", images, 5, alpha=0.5),
    "cnn.space_to_depth": Case(
        lambda t, x: t.nn.functional.pixel_unshuffle(x, 2),
        images,
        lambda op, x: op(x, 2, mode="CRD"),
    ),
    "cnn.depth_to_space": Case(
        lambda t, x: t.nn.functional.pixel_shuffle(x, 2), images, lambda op, x: op(x, 2, mode="CRD")
    ),
    "cnn.space_to_batch": Case(space_to_batch, images, lambda op, x: op(x, 2)),
    "cnn.batch_to_space": Case(batch_to_space, images, lambda op, x: op(x, 2)),
    "cnn.upsample": Case(
        lambda t, x: t.nn.functional.interpolate(x, scale_factor=2), images, lambda op, x: op(x, 2)
    ),
}
