"""Colour spaces and adjustments. The channels are the last axis."""

import math
from collections.abc import Sequence

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.types import describe
from samediff.graph.variable import SDVariable
from samediff.ops.arranging.broadcasting import broadcast_axes
from samediff.ops.elementwise.arithmetic import floor, maximum, minimum
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.views import join, narrow, regroup
from samediff.ops.reducing.reductions import reduce_mean
from samediff.ops.spatial.sliding import require_images

# U and V are scaled differences of blue and red from the luma. I and Q are those, turned by 33°.
_LUMA = np.array([0.299, 0.587, 0.114])
_YUV = np.array([_LUMA, 0.492111 * ([0, 0, 1] - _LUMA), 0.877283 * ([1, 0, 0] - _LUMA)])
_SINE, _COSINE = math.sin(math.radians(33)), math.cos(math.radians(33))
_YIQ = np.array([[1, 0, 0], [0, -_SINE, _COSINE], [0, _COSINE, _SINE]]) @ _YUV


def _channels(x: SDVariable) -> list[SDVariable]:
    facts = x.graph.facts
    if not x.rank or facts.equal(x.sizes[-1], 3) is False:
        raise ShapeError(
            f"expected 3 channels along the last axis, got shape {describe(facts, x.sizes)}"
        )
    return [narrow(x, x.rank - 1, i, 1) for i in range(3)]


def _joined(channels: Sequence[SDVariable]) -> SDVariable:
    return join(channels, channels[0].rank - 1)


def _mixed(x: SDVariable, matrix: Array) -> SDVariable:
    a, b, c = _channels(x)
    return _joined([p * a + q * b + r * c for p, q, r in matrix.tolist()])


def _value_and_chroma(r: SDVariable, g: SDVariable, b: SDVariable) -> tuple[SDVariable, SDVariable]:
    # A tie is broken as in the sector of hues that starts there. Then a round trip through the hue
    # has the right gradient at pure colours too.
    value = where(b <= r, maximum(g, r), maximum(b, g))
    return value, value - where(b < r, minimum(b, g), minimum(g, r))


def _ratio(a: SDVariable, b: SDVariable) -> SDVariable:
    """``a / b``, and 0 unless `b` is positive. No derivative meets a division by 0."""
    return where(b <= 0, 0, a / where(b <= 0, 1, b))


def _hue(r: SDVariable, g: SDVariable, b: SDVariable, chroma: SDVariable) -> SDVariable:
    is_green, is_blue = (g >= r) & (g > b), (b >= g) & (b > r)
    off = _ratio(where(is_green, b - r, where(is_blue, r - g, g - b)), chroma)
    return where(is_green, off + 2, where(is_blue, off + 4, where(off < 0, off + 6, off))) / 6


def _rgb(hue: SDVariable, value: SDVariable, chroma: SDVariable) -> SDVariable:
    sixths = 6 * (hue - floor(hue))

    def channel(start: int) -> SDVariable:
        # Each sector holds its start, so that at a corner all channels take the same side's slope.
        k = where(sixths < start, sixths + (6 - start), sixths - start)
        return value - chroma * where(k < 1, k, where(k < 3, 1, where(k >= 4, 0, 4 - k)))

    return _joined([channel(1), channel(3), channel(5)])


def _per_image(amount: SDVariable, images: SDVariable) -> SDVariable:
    require_images(images)
    broadcast_axes(amount, images.sizes[:-3])
    return regroup(amount, (*amount.sizes, 1, 1, 1))


@composite(tensorflow_name="RGBToHSV", dtypes=FLOATS)
def rgb_to_hsv(x: Operand, *, name: Name = None) -> SDVariable:
    """Hue, saturation and value. The hue is in turns from red, and 0 for grey.

    >>> SameDiff().image.rgb_to_hsv([0.25, 0.5, 0.5]).eval().tolist()
    [0.5, 0.5, 0.5]
    """
    r, g, b = _channels(x)
    value, chroma = _value_and_chroma(r, g, b)
    return _joined([_hue(r, g, b, chroma), _ratio(chroma, value), value])


@composite(tensorflow_name="HSVToRGB", dtypes=FLOATS)
def hsv_to_rgb(x: Operand, *, name: Name = None) -> SDVariable:
    """The inverse of `rgb_to_hsv`. The hue wraps around."""
    hue, saturation, value = _channels(x)
    return _rgb(hue, value, value * saturation)


@composite(dtypes=FLOATS)
def rgb_to_yuv(x: Operand, *, name: Name = None) -> SDVariable:
    """``Y = 0.299 R + 0.587 G + 0.114 B``, ``U = 0.492111 (B - Y)``, ``V = 0.877283 (R - Y)``."""
    return _mixed(x, _YUV)


@composite(dtypes=FLOATS)
def yuv_to_rgb(x: Operand, *, name: Name = None) -> SDVariable:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(x, np.linalg.inv(_YUV))


@composite(dtypes=FLOATS)
def rgb_to_yiq(x: Operand, *, name: Name = None) -> SDVariable:
    """From `rgb_to_yuv`: Y, ``I = V cos 33° - U sin 33°`` and ``Q = V sin 33° + U cos 33°``."""
    return _mixed(x, _YIQ)


@composite(dtypes=FLOATS)
def yiq_to_rgb(x: Operand, *, name: Name = None) -> SDVariable:
    """The inverse of `rgb_to_yiq`."""
    return _mixed(x, np.linalg.inv(_YIQ))


@composite(tensorflow_name="AdjustContrastv2", dtypes=FLOATS)
def adjust_contrast(images: Operand, factor: Operand, *, name: Name = None) -> SDVariable:
    """``(images - mean) * factor + mean``, with the mean of each channel of each image.

    `images` is (..., height, width, channels), and `factor` one number or one for each image.

    >>> SameDiff().image.adjust_contrast([[[1.0], [3.0]]], 2).eval().tolist()
    [[[0.0], [4.0]]]
    """
    factor = _per_image(factor, images)
    mean = reduce_mean(images, (-3, -2), keepdims=True)
    return (images - mean) * factor + mean


@composite(tensorflow_name="AdjustHue", dtypes=FLOATS)
def adjust_hue(images: Operand, delta: Operand, *, name: Name = None) -> SDVariable:
    """Turn the hue of RGB images by `delta` turns: one number, or one for each image.

    >>> SameDiff().image.adjust_hue([[[1.0, 0.0, 0.0]]], 0.5).eval().tolist()
    [[[0.0, 1.0, 1.0]]]
    """
    delta, (r, g, b) = _per_image(delta, images), _channels(images)
    value, chroma = _value_and_chroma(r, g, b)
    return _rgb(_hue(r, g, b, chroma) + delta, value, chroma)


@composite(tensorflow_name="AdjustSaturation", dtypes=FLOATS)
def adjust_saturation(images: Operand, factor: Operand, *, name: Name = None) -> SDVariable:
    """Multiply the saturation of RGB images by `factor`, keeping it between 0 and 1.

    `factor` is one number, or one for each image.
    """
    factor, channels = maximum(_per_image(factor, images), 0), _channels(images)
    value, chroma = _value_and_chroma(*channels)
    # Scaling the distances from the value needs no hue, which has no gradient at grey.
    factor = where(chroma * factor > value, _ratio(value, chroma), factor)
    return _joined([value - (value - channel) * factor for channel in channels])
