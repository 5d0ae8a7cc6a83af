"""Complex tensors, which are held as floats with a last axis of real and imaginary parts.

An op that takes any dtype gets a name of its own where it works on complex numbers, such as
"Mul with complex T". So no rule for real tensors ever sees one.
"""

from __future__ import annotations

import math
from typing import Any

import attrs
import numpy as np

from samediff.errors import ModelFormatError, UnsupportedOpError
from samediff.graph.dtypes import DType
from samediff.importers.foreign import ForeignGraph, ForeignNode
from samediff.importers.tensorflow.nodes import COMPLEX_MARK, Index, complex_name
from samediff.importers.tensorflow.values import read_fixed_shape

COMPLEX_DTYPES: dict[str, DType] = {
    "DT_COMPLEX64": np.dtype("complex64"),
    "DT_COMPLEX128": np.dtype("complex128"),
}
_TO_COMPLEX = (
    "Complex",
    "Conj",
    *(kind + axes for kind in ("FFT", "IFFT", "RFFT") for axes in ("", "2D", "3D")),
)
_TO_REAL = ("Angle", "ComplexAbs", "Imag", "Real", "IRFFT", "IRFFT2D", "IRFFT3D")
_MARKED_TO_REAL = (
    complex_name("Cast", "SrcT"),
    *(complex_name(op_type, "T") for op_type in ("Rank", "Shape", "Size")),
)


def _stored(constant: ForeignNode) -> dict[str, Any]:
    """The shape of a constant, and the pairs that it lists. The last stands for all after it."""
    tensor, dtype = constant.attributes["value"], constant.attributes["dtype"]
    shape, part = read_fixed_shape(tensor.tensor_shape), np.finfo(dtype).dtype
    listed = np.array(tensor.scomplex_val or tensor.dcomplex_val or [0, 0], part).tobytes()
    raw = tensor.tensor_content or listed
    if len(raw) % dtype.itemsize or len(raw) > max(math.prod(shape), 1) * dtype.itemsize:
        raise ModelFormatError(
            f"expected a {dtype} tensor of shape {shape} in {constant.name!r}, got {len(raw)} bytes"
        )
    return {"pairs": np.frombuffer(raw, part).reshape(-1, 2), "shape": shape}


def marked(node: ForeignNode) -> ForeignNode:
    """The node under its new name, with the dtypes of the parts in place of complex ones."""
    parts = {
        key: np.finfo(value).dtype
        for key, value in node.attributes.items()
        if isinstance(value, np.dtype) and value.kind == "c"
    }
    if not parts:
        return node
    if node.op_type == "Const":
        return attrs.evolve(node, op_type=complex_name("Const", "dtype"), attributes=_stored(node))
    keeps_name = node.op_type in ("Identity", *_TO_COMPLEX, *_TO_REAL)
    op_type = node.op_type if keeps_name else complex_name(node.op_type, *sorted(parts))
    return attrs.evolve(node, op_type=op_type, attributes={**node.attributes, **parts})


def require_real_outputs(model: ForeignGraph) -> None:
    index = Index(model)
    for name in model.outputs:
        maker = index.producers.get(index.origin(name))
        op_type = maker.op_type if maker else ""
        if op_type in _TO_COMPLEX or (COMPLEX_MARK in op_type and op_type not in _MARKED_TO_REAL):
            raise UnsupportedOpError(
                f"the output {name!r} is complex; export its real and imaginary parts instead"
            )
