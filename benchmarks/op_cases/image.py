"""Resizing, colours and boxes. PyTorch has few of these, so most peers are short programs."""

from typing import Any

import numpy as np

from benchmarks.op_cases import Case, below, uniform

YUV = np.array(
    [[0.299, 0.587, 0.114], [-0.14714, -0.28887, 0.43601], [0.61498, -0.51497, -0.10001]]
)
YIQ = np.array([[0.299, 0.587, 0.114], [0.5959, -0.27456, -0.32134], [0.21154, -0.52274, 0.3112]])
CROP = 14


def images(n: int) -> list[Any]:
    return [uniform(4, n // 4, n // 4, 3)]


def larger(x: Any) -> list[int]:
    return [size * 3 // 2 for size in x.shape[1:3]]


def resized(t: Any, x: Any) -> Any:
    y = t.nn.functional.interpolate(x.permute(0, 3, 1, 2), larger(x), mode="bilinear")
    return y.permute(0, 2, 3, 1)


def cropped(t: Any, x: Any, boxes: Any, indices: Any) -> Any:
    steps = t.linspace(0, 1, CROP)
    rows, columns = (t.lerp(boxes[:, i, None], boxes[:, i + 2, None], steps) for i in (0, 1))
    # The images lie below each other, so that one call samples all of them.
    rows = (rows * (x.shape[1] - 1) + indices[:, None] * x.shape[1]) / (len(x) * x.shape[1] - 1)
    grid = t.stack(t.broadcast_tensors(columns[:, None], rows[:, :, None]), -1) * 2 - 1
    tall = x.flatten(0, 1).permute(2, 0, 1)[None]
    y = t.nn.functional.grid_sample(tall, grid.flatten(0, 1)[None], align_corners=True)
    return y[0].permute(1, 2, 0).unflatten(0, (-1, CROP))


def patches(t: Any, x: Any) -> Any:
    return x.unfold(1, 3, 1).unfold(2, 3, 1).permute(0, 1, 2, 4, 5, 3).flatten(3)


def scored_boxes(n: int) -> list[Any]:
    corners = uniform(n, 2)
    return [np.hstack([corners, corners + uniform(n, 2, seed=1) / 2]), uniform(n, seed=2)]


def suppressed(xp: Any, boxes: Any, scores: Any) -> Any:
    areas, waiting, taken = (boxes[:, 2:] - boxes[:, :2]).prod(1), xp.argsort(-scores), []
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        taken.append(best)
        low, high = xp.maximum(boxes[best], boxes[waiting]), xp.minimum(boxes[best], boxes[waiting])
        common = xp.maximum(high[:, 2:] - low[:, :2], 0).prod(1)
        waiting = waiting[common <= 0.5 * (areas[best] + areas[waiting] - common)]
    return xp.array(taken)


def hsv(t: Any, x: Any) -> tuple[Any, Any, Any]:
    r, g, b = x.unbind(-1)
    value = t.maximum(t.maximum(r, g), b)
    chroma = value - t.minimum(t.minimum(r, g), b)
    sixths = t.where(r == value, g - b, t.where(g == value, b - r + 2 * chroma, r - g + 4 * chroma))
    return sixths / (6 * chroma) % 1, chroma / value, value


def rgb(t: Any, hue: Any, saturation: Any, value: Any) -> Any:
    places = ((start + 6 * hue) % 6 for start in (5, 3, 1))
    return t.stack([value * (1 - saturation * t.minimum(k, 4 - k).clamp(0, 1)) for k in places], -1)


def turned(t: Any, x: Any) -> Any:
    hue, saturation, value = hsv(t, x)
    return rgb(t, hue + 0.2, saturation, value)


def saturated(t: Any, x: Any) -> Any:
    hue, saturation, value = hsv(t, x)
    return rgb(t, hue, (saturation * 1.5).clamp(0, 1), value)


def mixing(matrix: Any) -> Case:
    columns = np.ascontiguousarray(matrix.T, np.float32)
    return Case(lambda t, x: x @ t.from_numpy(columns), images)


CASES = {
    "image.resize": Case(resized, images, lambda op, x: op(x, larger(x))),
    "image.crop_and_resize": Case(
        cropped,
        lambda n: [*images(n), uniform(n // 4, 4), below(4, n // 4)],
        lambda op, *inputs: op(*inputs, (CROP, CROP)),
    ),
    "image.extract_patches": Case(patches, images, lambda op, x: op(x, 3)),
    "image.non_max_suppression": Case(suppressed, scored_boxes, on_numpy=True),
    "image.adjust_contrast": Case(
        lambda t, x: t.lerp(x.mean((1, 2), keepdim=True), x, 1.5), images, lambda op, x: op(x, 1.5)
    ),
    "image.adjust_hue": Case(turned, images, lambda op, x: op(x, 0.2)),
    "image.adjust_saturation": Case(saturated, images, lambda op, x: op(x, 1.5)),
    "image.rgb_to_hsv": Case(lambda t, x: t.stack(hsv(t, x), -1), images),
    "image.hsv_to_rgb": Case(lambda t, x: rgb(t, *x.unbind(-1)), images),
    "image.rgb_to_yuv": mixing(YUV),
    "image.yuv_to_rgb": mixing(np.linalg.inv(YUV)),
    "image.rgb_to_yiq": mixing(YIQ),
    "image.yiq_to_rgb": mixing(np.linalg.inv(YIQ)),
}
