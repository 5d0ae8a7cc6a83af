"""Complex tensors, which are held as floats with a last axis of real and imaginary parts.

An op that takes any dtype gets a name of its own where it works on complex numbers, such as
"Mul with complex T". So no rule for real tensors ever sees one.
"""

from __future__ import annotations

import attrs
import numpy as np

from samediff.errors import UnsupportedOpError
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import Index

COMPLEX_DTYPES = {"DT_COMPLEX64": np.dtype("complex64"), "DT_COMPLEX128": np.dtype("complex128")}
_MARK = " with complex "
_TO_COMPLEX = (
    "Complex",
    "Conj",
    *(kind + axes for kind in ("FFT", "IFFT", "RFFT") for axes in ("", "2D", "3D")),
)
_TO_REAL = ("Angle", "ComplexAbs", "Imag", "Real", "IRFFT", "IRFFT2D", "IRFFT3D")


def complex_name(op_type: str, *attributes: str) -> str:
    return op_type + _MARK + " and ".join(attributes)


_MARKED_TO_REAL = (complex_name("Cast", "SrcT"), complex_name("Shape", "T"))


def marked(node: ForeignNode) -> ForeignNode:
    """The node under its new name, with the dtypes of the parts in place of complex ones."""
    parts = {
        key: np.finfo(value).dtype
        for key, value in node.attributes.items()
        if isinstance(value, np.dtype) and value.kind == "c"
    }
    if not parts:
        return node
    keeps_name = node.op_type in ("Identity", *_TO_COMPLEX, *_TO_REAL)
    op_type = node.op_type if keeps_name else complex_name(node.op_type, *sorted(parts))
    return attrs.evolve(node, op_type=op_type, attributes={**node.attributes, **parts})


def require_real_outputs(model: ForeignGraph) -> None:
    index = Index(model)
    for name in model.outputs:
        maker = index.producers.get(index.origin(name))
        op_type = maker.op_type if maker else ""
        if op_type in _TO_COMPLEX or (_MARK in op_type and op_type not in _MARKED_TO_REAL):
            raise UnsupportedOpError(
                f"the output {name!r} is complex; export its real and imaginary parts instead"
            )
