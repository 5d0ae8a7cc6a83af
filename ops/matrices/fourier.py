"""Discrete Fourier transforms.

A complex tensor has a last axis of size 2 for the real and imaginary parts, which `axis` does not
count. `axis` is one axis or several, and `n` has a length for each, to which the input is cut or
padded with zeros. `norm` says which direction divides by the length: "backward", "forward", or
"ortho" for both by its root.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.dtypes import FLOATS
from samediff.graph.op import Gradients, composite, primitive
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, Size
from samediff.graph.types import Axes, TensorType, as_integer, describe, normalize_axes
from samediff.graph.variable import SDVariable
from samediff.ops.control.batching import takes_batches
from samediff.ops.elementwise.logic import where
from samediff.ops.matrices.linalg import smaller
from samediff.ops.options import require_among
from samediff.ops.primitives.lapack import as_complex, as_pairs, scipy_module
from samediff.ops.primitives.sources import iota
from samediff.ops.primitives.views import regroup, unwindow, window
from samediff.threads import thread_count

Kind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft"]
Norm: TypeAlias = Literal["backward", "forward", "ortho"]
Lengths: TypeAlias = int | Sequence[int] | None

_ADJOINT_KIND: dict[Kind, Kind] = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}
_ADJOINT_NORM: dict[Norm, Norm] = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
_LEAST_FOR_THREADS = 2**15


def _signal_shape(x: SDVariable, kind: Kind) -> Shape:
    if kind == "rfft":
        return x.sizes
    if not x.rank or x.graph.facts.equal(x.sizes[-1], 2) is False:
        raise ShapeError(
            "expected complex numbers, as a last axis of size 2, "
            f"got shape {describe(x.graph.facts, x.sizes)}; for real ones see sd.fft.rfft"
        )
    return x.sizes[:-1]


def _transform(x: SDVariable, kind: Kind, n: Lengths, axis: Axes, norm: Norm) -> SDVariable:
    facts, shape = x.graph.facts, _signal_shape(x, kind)
    require_among("a norm", norm, get_args(Norm))
    if not (axes := normalize_axes(axis, len(shape))):
        raise ShapeError("expected at least one axis to transform, got none")
    lengths = [shape[i] for i in axes]
    if n is not None:
        lengths = [as_integer(size, "n") for size in (n if isinstance(n, tuple) else [n])]
        if len(lengths) != len(axes):
            raise ArgumentError(f"expected a length for each of {len(axes)} axes, got {n}")
    elif kind == "irfft":
        lengths[-1] = 2 * (lengths[-1] - 1)
    if any(facts.at_most(1, length) is False for length in lengths):
        raise ShapeError(f"expected lengths of 1 or more, got {describe(facts, lengths)}")
    wanted = dict(zip(axes, lengths, strict=True))
    if kind == "irfft" and n is not None:
        wanted[axes[-1]] = lengths[-1] // 2 + 1
    if n is not None:
        x = _resized(x, [wanted.get(i, size) for i, size in enumerate(x.sizes)])
    return fourier_transform(x, kind, [i - len(shape) for i in axes], lengths[-1], norm)


def _resized(x: SDVariable, shape: Sequence[Size]) -> SDVariable:
    starts, steps = [0] * x.rank, [1] * x.rank
    kept = [smaller(x, old, new) for old, new in zip(x.sizes, shape, strict=True)]
    return unwindow(window(x, starts, steps, kept), starts, steps, shape)


@composite(dtypes=FLOATS, converts_integers=True)
def fft(
    x: Operand, n: Lengths = None, axis: Axes = -1, norm: Norm = "backward", *, name: Name = None
) -> SDVariable:
    """``y[k] = sum(x[j] * exp(-2j * pi * j * k / n))``, from complex to complex.

    A last axis of size 2, which `axis` does not count, holds real and imaginary parts.

    >>> SameDiff().fft.fft([[1.0, 0.0], [2.0, 1.0]]).eval().tolist()
    [[3.0, 1.0], [-1.0, -1.0]]
    """
    return _transform(x, "fft", n, axis, norm)


@composite(dtypes=FLOATS, converts_integers=True)
def ifft(
    x: Operand, n: Lengths = None, axis: Axes = -1, norm: Norm = "backward", *, name: Name = None
) -> SDVariable:
    """The inverse of `fft`: ``y[j] = sum(x[k] * exp(2j * pi * j * k / n)) / n``."""
    return _transform(x, "ifft", n, axis, norm)


@composite(dtypes=FLOATS, converts_integers=True)
def rfft(
    x: Operand, n: Lengths = None, axis: Axes = -1, norm: Norm = "backward", *, name: Name = None
) -> SDVariable:
    """`fft` of real numbers. The last of the axes keeps its first ``n // 2 + 1`` frequencies.

    >>> SameDiff().fft.rfft([1.0, 2.0, 3.0, 4.0]).eval().tolist()
    [[10.0, 0.0], [-2.0, 2.0], [-2.0, 0.0]]
    """
    return _transform(x, "rfft", n, axis, norm)


@composite(dtypes=FLOATS, converts_integers=True)
def irfft(
    x: Operand, n: Lengths = None, axis: Axes = -1, norm: Norm = "backward", *, name: Name = None
) -> SDVariable:
    """The inverse of `rfft`. `n` is the result's length, by default the even one that fits."""
    return _transform(x, "irfft", n, axis, norm)


@primitive()
def fourier_transform(
    x: Operand, kind: Kind, axes: Sequence[int], length: Size, norm: Norm
) -> TensorType:
    """A transform along axes counted from the back. The signal has `length` along the last."""
    shape = list(_signal_shape(x, kind))
    if kind in ("rfft", "irfft"):
        shape[axes[-1]] = length // 2 + 1 if kind == "rfft" else length
    return TensorType(x.dtype, tuple(shape) if kind == "irfft" else (*shape, 2))


@fourier_transform.computes
def _fourier_transform(
    xp: Any, x: Any, *, kind: Kind, axes: tuple[int, ...], length: int, norm: Norm
) -> Any:
    library, last = scipy_module(xp, "fft"), axes[-1]
    options: dict[str, Any] = {"norm": norm}
    if xp is np and x.size >= _LEAST_FOR_THREADS:
        options["workers"] = thread_count()
    z = x if kind == "rfft" else as_complex(xp, x)
    if not z.size:
        shape = list(z.shape)
        shape[last] = length // 2 + 1 if kind == "rfft" else length
        return xp.zeros(shape if kind == "irfft" else (*shape, 2), x.dtype)
    if kind != "irfft" and len(axes) == 1:
        return as_pairs(xp, getattr(library, kind)(z, axis=last, **options), x.dtype)
    if kind != "irfft":
        return as_pairs(xp, getattr(library, f"{kind}n")(z, axes=axes, **options), x.dtype)
    if len(axes) > 1:
        z = library.ifftn(z, axes=axes[:-1], **options)
    if xp is not np:
        # No real signal has these imaginary parts. SciPy ignores them, which cuFFT may not.
        z = z.copy()
        z.swapaxes(last, 0).imag[:: length // 2 if length % 2 == 0 else length] = 0
    return library.irfft(z, length, last, **options)


@fourier_transform.do_diff
def _fourier_transform_diff(
    kind: Kind, axes: Sequence[int], length: Size, norm: Norm, grad: SDVariable
) -> Gradients:
    def where_mirrored(spectrum: SDVariable, factor: float) -> SDVariable:
        """Scale the frequencies that also stand for their negatives."""
        count = spectrum.sizes[axes[-1] - 1]
        k = regroup(iota.on(grad.graph)(count), (count, *[1] * -axes[-1]))
        return spectrum * where((k > 0) & (2 * k < length), np.array(factor, grad.dtype), 1)

    if kind == "rfft":
        grad = where_mirrored(grad, 0.5)
    slope = fourier_transform(grad, _ADJOINT_KIND[kind], axes, length, _ADJOINT_NORM[norm])
    return (where_mirrored(slope, 2) if kind == "irfft" else slope,)


takes_batches(fourier_transform)
