"""ONNX and TensorFlow models, in and out. Each function needs the extra of its format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from samediff.errors import UsageError
from samediff.extras import require_extra
from samediff.front import References, SameDiff
from samediff.importers import deferral as _deferral  # noqa: F401 - saved models need its op
from samediff.importers.allowance import blaming_the_model
from samediff.importers.formats import ONNX, TENSORFLOW
from samediff.importers.options import DeclaredShape, Names, Options
from samediff.importers.rules import Known

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = [
    "Known",
    "export_onnx",
    "import_onnx",
    "import_tensorflow",
    "onnx_rule",
    "tensorflow_rule",
]

onnx_rule, tensorflow_rule = ONNX.users.rule, TENSORFLOW.users.rule


def import_onnx(
    source: str | os.PathLike[str] | bytes | ModelProto,
    *,
    inputs: Names = None,
    outputs: Names = None,
    input_shapes: Mapping[str, DeclaredShape] | None = None,
    trainable: bool = False,
    backend: str | None = None,
    seed: int | None = None,
) -> SameDiff:
    """An ONNX model as an ordinary graph, in which every tensor keeps its name.

    Args:
        inputs, outputs: Cut the model at these tensors. What lies outside need not be supported.
        input_shapes: Replace the shapes that the model declares for its inputs.
        trainable: Make the learned weights variables, rather than constants.
        backend, seed: As for `SameDiff`.
    """
    require_extra("onnx", "onnx")
    from samediff.importers.onnx.importing import import_model  # noqa: PLC0415 - needs the extra

    options = Options(inputs, outputs, input_shapes, trainable, backend, seed)
    with blaming_the_model():
        return import_model(source, options)


def import_tensorflow(
    source: str | os.PathLike[str] | bytes,
    *,
    signature: str | None = None,
    inputs: Names = None,
    outputs: Names = None,
    input_shapes: Mapping[str, DeclaredShape] | None = None,
    trainable: bool = False,
    backend: str | None = None,
    seed: int | None = None,
) -> SameDiff:
    """As `import_onnx`, for a frozen GraphDef or for one signature of a SavedModel."""
    require_extra("tensorflow", "tensorboard.compat.proto")
    from samediff.importers.tensorflow.importing import import_model  # noqa: PLC0415 - as above

    options = Options(inputs, outputs, input_shapes, trainable, backend, seed)
    with blaming_the_model():
        return import_model(source, signature, options)


def export_onnx(
    sd: SameDiff, path: str | os.PathLike[str], outputs: References | None = None
) -> None:
    """Write what computes the outputs, by default `sd.outputs`, outside training mode."""
    if not isinstance(sd, SameDiff):
        raise UsageError(f"expected a SameDiff and then a path, got {sd!r} first")
    require_extra("onnx", "onnx")
    from samediff.importers.onnx.export.exporting import export_model  # noqa: PLC0415 - as above

    export_model(sd, path, outputs)
