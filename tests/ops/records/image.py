"""Resizing, colours and boxes."""

import colorsys

import numpy as np
import scipy.ndimage

from tests.ops.records.common import Case, Record, ints
from tests.support import normal


def keys(a):
    return lambda d: np.polyval([a + 2, -a - 3, 0, 1] if d < 1 else [a, -5 * a, 8 * a, -4 * a], d)


FILTERS = {
    "bilinear": (1, lambda d: 1 - d),
    "bicubic": (2, keys(-0.5)),
    "lanczos": (3, lambda d: np.sinc(d) * np.sinc(d / 3)),
    "lanczos5": (5, lambda d: np.sinc(d) * np.sinc(d / 5)),
    "gaussian": (1.5, lambda d: np.exp(-0.5 * (d / 0.5) ** 2)),
    "mitchell": (2, lambda d: np.polyval([21, -36, 0, 16] if d < 1 else [-7, 36, -60, 32], d)),
}


def resampling(old, new, method, antialias=False, align_corners=False, half_pixel_centers=True):
    """The matrix from the old pixels to the new."""
    if method == "area":
        return np.eye(old).repeat(new, 0).reshape(new, old, old).mean(1)
    if align_corners:
        centres = np.linspace(0, old - 1, new)
    else:
        shift = 0.5 * half_pixel_centers
        centres = (np.arange(new) + shift) * old / new - shift
    if method == "nearest":
        return np.eye(old)[(centres + 0.5 * (align_corners or half_pixel_centers)).astype(int)]
    repeats = method == "bicubic" and not antialias
    radius, weight = (2, keys(-0.75)) if repeats else FILTERS[method]
    matrix = np.zeros((new, old))
    for i, centre in enumerate(centres):
        for j in range(-2, old + 2) if repeats else range(old):
            distance = abs(j - centre) / (max(old / new, 1) if antialias else 1)
            matrix[i, np.clip(j, 0, old - 1)] += weight(distance) if distance < radius else 0
    return matrix / matrix.sum(1, keepdims=True)


def resize(images, size, method="bilinear", **options):
    rows, columns = (
        resampling(old, new, method, **options)
        for old, new in zip(images.shape[-3:-1], size, strict=True)
    )
    y = np.einsum("ih,jw,...hwc->...ijc", rows, columns, images)
    return y.astype(images.dtype) if method == "nearest" else y


def crop_and_resize(images, boxes, indices, size, method="bilinear", extrapolation_value=0.0):
    crops = np.zeros((len(boxes), *size, images.shape[-1]))
    for k, c in np.ndindex(len(boxes), images.shape[-1]):
        lines = [
            (np.linspace(*ends, count) if count > 1 else [np.mean(ends)]) * np.array(length - 1)
            for ends, count, length in zip(
                boxes[k].reshape(2, 2).T, size, images.shape[1:3], strict=True
            )
        ]
        crops[k, ..., c] = scipy.ndimage.map_coordinates(
            images[indices[k], ..., c],
            np.meshgrid(*lines, indexing="ij"),
            order=int(method == "bilinear"),
            cval=extrapolation_value,
        )
    return crops


def overlap(a, b):
    (a0, a1), (b0, b1) = np.sort(a.reshape(2, 2), 0), np.sort(b.reshape(2, 2), 0)
    common = np.clip(np.fmin(a1, b1) - np.fmax(a0, b0), 0, None).prod()
    return common and common / ((a1 - a0).prod() + (b1 - b0).prod() - common)


def non_max_suppression(boxes, scores, max_count=None, iou_threshold=0.5, score_threshold=-np.inf):
    taken = []
    for i in sorted(np.flatnonzero(scores > score_threshold), key=lambda i: -scores[i]):
        if all(overlap(boxes[i], boxes[j]) <= iou_threshold for j in taken):
            taken.append(i)
    return ints(*taken[:max_count])


def per_pixel(function):
    return lambda x: np.apply_along_axis(lambda pixel: np.array(function(*pixel), float), -1, x)


to_hsv = per_pixel(colorsys.rgb_to_hsv)
from_hsv = per_pixel(lambda h, s, v: colorsys.hsv_to_rgb(h % 1, s, v))


@per_pixel
def to_yuv(r, g, b):
    y = 0.299 * r + 0.587 * g + 0.114 * b
    return y, 0.492111 * (b - y), 0.877283 * (r - y)


def to_yiq(x):
    y, u, v = np.moveaxis(to_yuv(x), -1, 0)
    turned = (v + 1j * u) * np.exp(1j * np.radians(33))
    return np.stack([y, turned.real, turned.imag], -1)


def inverse(linear):
    return per_pixel(lambda *pixel: np.linalg.solve(linear(np.eye(3)).T, pixel))


def adjust_contrast(images, factor):
    factor = np.expand_dims(factor, (-1, -2, -3))
    return factor * images + (1 - factor) * images.mean((-3, -2), keepdims=True)


def adjust_hue(images, delta):
    hsv = to_hsv(images)
    hsv[..., 0] += np.expand_dims(delta, (-1, -2))
    return from_hsv(hsv)


def adjust_saturation(images, factor):
    hsv = to_hsv(images)
    hsv[..., 1] = np.clip(hsv[..., 1] * np.expand_dims(factor, (-1, -2)), 0, 1)
    return from_hsv(hsv)


COLOURS = np.random.default_rng(0).uniform(0.1, 0.9, (2, 2, 3, 3))
CORNERS = np.indices((2, 2, 2), float).reshape(3, 2, 4).transpose(1, 2, 0)
CROPS = np.array([[0.13, 0.21, 0.83, 0.94], [0.9, -0.35, 0.2, 0.8]])
BOXES = np.array([[0, 0, 2, 2], [2, 3, 0, 0], [0, 1, 2, 4], [5, 5, 6, 6], [1, 1, 1, 1]], float)
SCORES = np.array([0.5, 0.75, 0.25, 0.5, 0.125])


def colours(reference):
    return Record(reference, [Case(COLOURS)], [Case(CORNERS)])


RECORDS = {
    "resize": Record(
        resize,
        [Case(normal(2, 3, 5, 2), (5, 2), antialias=True)],
        [
            Case(normal(3, 4, 1), ints(2, 7), "bicubic", align_corners=True),
            Case(ints(*range(12), dtype="uint8").reshape(3, 4, 1), (5, 3), "nearest"),
            Case(ints(*range(12), dtype="uint8").reshape(3, 4, 1), (2, 3), "area"),
        ],
        takes_sizes=True,
    ),
    "crop_and_resize": Record(
        crop_and_resize,
        [Case(normal(2, 4, 5, 2), CROPS, ints(1, 0), (2, 3), extrapolation_value=0.5)],
        [
            Case(normal(1, 4, 5, 1), CROPS, ints(0, 0), ints(1, 3), "nearest"),
            Case(normal(1, 2, 2, 1), np.zeros((0, 4)), ints(), (2, 2)),
        ],
        takes_sizes=True,
    ),
    "non_max_suppression": Record(
        non_max_suppression,
        [Case(BOXES, SCORES)],
        [
            Case(BOXES, SCORES, 2, iou_threshold=0.75),
            Case(BOXES, np.array([1, np.nan, 3, 0.5, 2]), score_threshold=0.5),
            Case(BOXES[:0], SCORES[:0]),
        ],
        depends_on_data=True,
    ),
    "rgb_to_hsv": colours(to_hsv),
    "hsv_to_rgb": colours(from_hsv),
    "rgb_to_yuv": colours(to_yuv),
    "yuv_to_rgb": colours(inverse(to_yuv)),
    "rgb_to_yiq": colours(to_yiq),
    "yiq_to_rgb": colours(inverse(to_yiq)),
    "adjust_contrast": Record(adjust_contrast, [Case(COLOURS, np.array([0.5, 2.0]))]),
    "adjust_hue": Record(adjust_hue, [Case(COLOURS, np.array([0.3, -0.4]))], [Case(CORNERS, 0.25)]),
    "adjust_saturation": Record(
        adjust_saturation, [Case(COLOURS, np.array([0.5, 1.7]))], [Case(CORNERS, -1.0)]
    ),
}
