"""The two tables of rules."""

from typing import Any

import numpy as np

from samediff.importers.rules import Format

_DTYPES_OF_INPUTS = ("Index", "SrcT", "index_type", "shape_type", "S", "R")


def _is_implied_in_tensorflow(name: str, value: Any) -> bool:
    """Internal attributes start with "_", and those with the inputs' dtypes mostly with "T"."""
    dtypes = value if isinstance(value, tuple) else (value,)
    is_named_so = name.startswith("T") or name in _DTYPES_OF_INPUTS
    is_dtype = is_named_so and all(isinstance(item, np.dtype) for item in dtypes)
    return is_dtype or name.startswith("_") or name == "N"


ONNX = Format("ONNX", "samediff.importers.onnx.rules")
TENSORFLOW = Format("TensorFlow", "samediff.importers.tensorflow.rules", _is_implied_in_tensorflow)
FORMATS = {format.name: format for format in (ONNX, TENSORFLOW)}
