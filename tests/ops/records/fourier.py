"""Fourier transforms."""

import numpy as np

from tests.ops.records.common import Case, Record, structural
from tests.support import normal


def transform(kind):
    def reference(x, n=None, axis=-1, norm="backward"):
        z = x if kind == "rfft" else x[..., 0] + 1j * x[..., 1]
        axes, lengths = np.atleast_1d(axis).tolist(), None if n is None else np.atleast_1d(n)
        y = getattr(np.fft, f"{kind}n")(z, lengths, axes, norm)
        return y if kind == "irfft" else np.stack([y.real, y.imag], -1)

    return reference


def record(kind, *pair):
    return Record(
        transform(kind),
        [Case(normal(2, 4, *pair)), Case(normal(4, 3, *pair), (2, 5), (1, 0), "ortho")],
        [Case(normal(3, 2, *pair), axis=0, norm="forward"), Case(normal(0, 3, *pair))],
    )


RECORDS = {
    "fft": record("fft", 2),
    "ifft": record("ifft", 2),
    "rfft": record("rfft"),
    "irfft": record("irfft", 2),
    "fourier_transform": structural(
        lambda x, kind, axes, length, norm: transform(kind)(x, length, axes, norm),
        Case(normal(3, 2, 2), "irfft", (-2,), 4, "forward"),
    ),
}
