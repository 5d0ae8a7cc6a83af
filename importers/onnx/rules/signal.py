"""Fourier transforms and mel filters. A last axis holds the real part and any imaginary one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError, ShapeError, UnsupportedOpError
from samediff.graph.dtypes import FLOAT64, INT64, Array, DType
from samediff.graph.operands import cast_to
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.folding import MOST_FOLDED_ELEMENTS
from samediff.importers.formats import ONNX
from samediff.importers.onnx.dtypes import dtype_of
from samediff.importers.onnx.rules.operands import scalar
from samediff.importers.rules import Known, fixed
from samediff.importers.settings import one_integer


def _transformed(
    x: SDVariable, length: int | None, axis: int, inverse: int, onesided: int
) -> SDVariable:
    if (axis := normalize_axis(axis, x.rank)) == x.rank - 1:
        raise ShapeError("expected an axis of the signal, got that of its real and imaginary parts")
    is_real = fixed(x.sizes[-1]) == 1
    if is_real and onesided and not inverse:
        return ops.fft.rfft(x[..., 0], length, axis)
    if is_real:
        x = ops.base.concat([x, ops.base.zeros_like(x)], -1)
    if inverse:
        return (
            ops.fft.irfft(x, length, axis)[..., None] if onesided else ops.fft.ifft(x, length, axis)
        )
    spectrum = ops.fft.fft(x, length, axis)
    if not onesided:
        return spectrum
    return spectrum[(*[slice(None)] * axis, slice(ops.base.size(spectrum, axis) // 2 + 1))]


@ONNX.rule("DFT")
def dft_by_attribute(
    x: SDVariable,
    length: Known | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> SDVariable:
    count = None if length is None else one_integer(length, "the length")
    return _transformed(x, count, axis, inverse, onesided)


@ONNX.rule("DFT", since=20)
def dft(
    x: SDVariable,
    length: Known | None = None,
    axis: Known | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> SDVariable:
    along = -2 if axis is None else one_integer(axis, "the axis")
    return dft_by_attribute(x, length, axis=along, inverse=inverse, onesided=onesided)


@ONNX.rule("STFT")
def stft(
    signal: SDVariable,
    step: SDVariable,
    window: SDVariable | None = None,
    frame_length: SDVariable | None = None,
    *,
    onesided: int = 1,
) -> SDVariable:
    signal = signal[..., None] if signal.rank == 2 else signal  # PyTorch leaves that axis out.
    whole = ops.base.size(signal, 1)
    if frame_length is not None:
        length = cast_to(scalar(frame_length), INT64)
    else:
        length = whole if window is None else ops.base.size(window)
    starts = ops.base.arange(0, whole - length + 1, cast_to(scalar(step), INT64))
    frames = ops.base.gather(signal, starts[:, None] + ops.base.arange(length), 1)
    if window is not None:
        frames = frames * ops.base.reshape(window, [length, 1])
    return _transformed(frames, None, 2, 0, onesided)


def _output_dtype(_: Sequence[SDVariable], attributes: Mapping[str, Any]) -> list[DType]:
    return [dtype_of(attributes.get("output_datatype", 1))]


@ONNX.rule("MelWeightMatrix", dtypes=_output_dtype)
def mel_filters(
    bands: Known,
    dft_length: Known,
    sample_rate: Known,
    lower_hertz: Known,
    upper_hertz: Known,
    *,
    output_datatype: int = 1,
) -> Array:
    """Triangles whose corners are evenly spaced in mels, and rounded down to whole bins."""
    count, length = one_integer(bands, "the bands"), one_integer(dft_length, "the length")
    rate = one_integer(sample_rate, "the sample rate")
    edges = np.append(lower_hertz, upper_hertz).astype(FLOAT64)
    if min(count, length, rate) < 1 or not ((edges >= 0) & (edges <= rate / 2)).all():
        raise ArgumentError(
            "expected positive counts, and edges from 0 to half the sample rate, "
            f"got {count} bands over {length} samples and {edges.tolist()} at {rate} Hz"
        )
    if count * length > MOST_FOLDED_ELEMENTS:
        raise UnsupportedOpError(f"{count:,} bands over {length:,} samples")
    first, last = np.log1p(edges / 700)
    hertz = 700 * np.expm1(np.linspace(first, last, count + 2, endpoint=False))
    corners = (length + 1) * hertz // rate
    low, peak, high = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    run = np.where(bins < peak, peak - low, high - peak)
    heights: Array = np.maximum(1 - abs(bins - peak) / np.maximum(run, 1), 0)
    return heights.astype(dtype_of(output_datatype))
