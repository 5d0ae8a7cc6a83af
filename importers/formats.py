"""The two tables of rules."""

from typing import Any

import numpy as np

from samediff.importers.rules import Format


def _is_implied_in_tensorflow(name: str, value: Any) -> bool:
    """Internal attributes start with "_", and those with the inputs' dtypes with "T"."""
    dtypes = value if isinstance(value, tuple) else (value,)
    is_dtype = name.startswith("T") and all(isinstance(item, np.dtype) for item in dtypes)
    return is_dtype or name.startswith("_") or name == "N"


ONNX = Format("ONNX", "samediff.importers.onnx.rules")
TENSORFLOW = Format("TensorFlow", "samediff.importers.tensorflow.rules", _is_implied_in_tensorflow)
FORMATS = {format.name: format for format in (ONNX, TENSORFLOW)}
