"""Fourier transforms."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from samediff.graph.sizes import Size, product
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.forms.table import form
from samediff.ops.elementwise.arithmetic import minimum
from samediff.ops.elementwise.casting import cast
from samediff.ops.elementwise.elementary import sqrt
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.fourier import Kind, Norm
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.take import take
from samediff.ops.primitives.views import narrow, regroup


def _along(onnx: OnnxGraph, x: SDVariable, axis: int) -> SDVariable:
    """From real or complex numbers along the last axis, to complex ones."""
    lines = regroup(
        x, (product(x.sizes[:axis]), x.sizes[axis], product(x.sizes[axis + 1 : -1]), x.sizes[-1])
    )
    spectrum = onnx.node("DFT", lines, None, onnx.scalar(1))
    return regroup(onnx.shaped(spectrum, (*lines.sizes[:-1], 2)), (*x.sizes[:-1], 2))


def _mirrored(onnx: OnnxGraph, half: SDVariable, axis: int, length: Size) -> SDVariable:
    """The whole spectrum of a real signal."""
    k = iota.on(onnx)(length)
    is_conjugate = regroup(2 * k > length, (length, *[1] * (half.rank - axis - 1)))
    factors = where(is_conjugate, np.array([1, -1], half.dtype), 1)
    return take(half, minimum(k, -k + length), axis) * factors


@form("fourier_transform", in_halves=False)
def _fourier_transform(
    onnx: OnnxGraph, x: SDVariable, kind: Kind, axes: Sequence[int], length: Size, norm: Norm
) -> SDVariable:
    x = regroup(x, (*x.sizes, 1)) if kind == "rfft" else x
    *others, last = (x.rank - 1 + axis for axis in axes)
    is_inverse, count = kind.startswith("i"), length * product(x.sizes[axis] for axis in others)
    # ONNX Runtime's inverse divides in float32. Conjugating before and after has the same effect.
    conjugate = np.array([1, -1], x.dtype)
    x = x * conjugate if is_inverse else x
    for axis in others:
        x = _along(onnx, x, axis)
    x = _along(onnx, _mirrored(onnx, x, last, length) if kind == "irfft" else x, last)
    if kind == "rfft":
        x = narrow(x, last, 0, length // 2 + 1)
    elif kind == "irfft":
        x = regroup(narrow(x, x.rank - 1, 0, 1), x.sizes[:-1])
    elif kind == "ifft":
        x = x * conjugate
    if norm == ("forward" if is_inverse else "backward"):
        return x
    scale = cast.on(onnx)(count, x.dtype)
    return x / (sqrt(scale) if norm == "ortho" else scale)
