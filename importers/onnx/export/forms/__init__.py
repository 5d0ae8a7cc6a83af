"""The ONNX forms of ops, by topic.

A form takes the graph and the op's arguments. It gives ONNX values, or variables that it declared
with other ops, or None if the op had better be expanded for these arguments.
"""

from samediff.importers.onnx.export.forms import (  # noqa: F401 - they register their forms
    control,
    elementwise,
    fourier,
    functions,
    images,
    item_runs,
    lists,
    matrices,
    networks,
    recurrent,
    reductions,
    spatial,
    structure,
)
from samediff.importers.onnx.export.forms.table import form_of

__all__ = ["form_of"]
