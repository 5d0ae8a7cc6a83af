"""The options that choose a model, and opening it in whichever format it has."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from types import ModuleType

from samediff.cli import values
from samediff.errors import ArgumentError, ModelFormatError
from samediff.extras import require_extra
from samediff.front import SameDiff
from samediff.graph.variable import SDVariable
from samediff.importers import import_onnx, import_tensorflow
from samediff.importers.damage import HEAD_LENGTH, what_it_is_instead
from samediff.summary import has_default_name

_FORMATS = {
    "onnx": r"\.onnx",
    # Its importer says what to do with the other files of TensorFlow and Keras.
    "tensorflow": r"\.(pb|pbtxt|meta|h5|hdf5|keras|tflite|index|data-\d+-of-\d+)",
    "samediff": r"\.samediff",
}
_MOST_OFFERED = 5


def declare(parser: argparse.ArgumentParser, *, runs: bool = False, trains: bool = False) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="a .onnx, .pb, .pbtxt or .samediff file, or the folder of a SavedModel",
    )
    parser.set_defaults(backend=None if runs else "numpy", trainable=False)
    group = parser.add_argument_group("reading the model")
    group.add_argument(
        "--to",
        action="append",
        dest="outputs",
        metavar="TENSOR",
        help="make this tensor an output, in place of the model's own; may be repeated",
    )
    group.add_argument(
        "--from",
        action="append",
        dest="inputs",
        metavar="TENSOR",
        help="make this tensor an input, and drop what computes it; may be repeated",
    )
    group.add_argument(
        "--shape",
        action="append",
        default=[],
        type=values.named_shape,
        dest="shapes",
        metavar="INPUT=SIZES",
        help="give an input a shape, such as images=batch,3,224,224; may be repeated",
    )
    group.add_argument(
        "--signature", metavar="NAME", help="of a SavedModel (default: serving_default)"
    )
    group.add_argument("--format", choices=_FORMATS, help="if the file's suffix does not say")
    if trains:
        group.add_argument(
            "--trainable",
            action="store_true",
            help="make the learned weights variables, rather than constants",
        )
    if runs:
        group.add_argument(
            "--backend",
            choices=["native", "numpy", "cupy"],
            help="what to run it on (default: $SAMEDIFF_BACKEND, or else native)",
        )


def format_of(options: argparse.Namespace) -> str:
    format: str = options.format or _format_by_name(options.model)
    if options.signature is not None and format != "tensorflow":
        raise ArgumentError(f"--signature is for a SavedModel, which {options.model} is not")
    return format


def _format_by_name(path: Path) -> str:
    if path.is_dir():
        return "tensorflow"
    for format, suffix in _FORMATS.items():
        if re.fullmatch(suffix, path.suffix.lower()):
            return format
    with path.open("rb") as file:
        cause = what_it_is_instead(file.read(HEAD_LENGTH))
    raise ModelFormatError(
        f"expected a .onnx, .pb, .pbtxt or .samediff file, or a SavedModel, got {path}; "
        f"if it is one, give its --format{f' (by its contents, {cause})' if cause else ''}"
    )


def importer(format: str) -> ModuleType:
    """Each format has an extra of its name."""
    return require_extra(format, f"samediff.importers.{format}.importing")


def load(options: argparse.Namespace) -> SameDiff:
    format = format_of(options)
    if format == "samediff":
        return _load_saved(options)
    settings = {
        "inputs": options.inputs,
        "outputs": options.outputs,
        "input_shapes": dict(options.shapes),
        "trainable": options.trainable,
        "backend": options.backend,
    }
    if format == "onnx":
        return import_onnx(options.model, **settings)
    return import_tensorflow(options.model, signature=options.signature, **settings)


def _load_saved(options: argparse.Namespace) -> SameDiff:
    given = {"--from": options.inputs, "--shape": options.shapes, "--trainable": options.trainable}
    for flag in filter(given.get, given):
        raise ArgumentError(f"{flag} is for ONNX and TensorFlow models, not for a .samediff file")
    sd = SameDiff.load(options.model, options.backend)
    sd.outputs = options.outputs or sd.outputs
    return sd


def outputs_of(sd: SameDiff) -> list[SDVariable]:
    """A graph may have been saved without any."""
    if not sd.outputs:
        named = (v for v in sd.find("*") if v.op and not has_default_name(v.name, v.op.op_name))
        results = [variable.name for variable in named] or sd.loss_variables
        such_as = ", ".join(map(repr, results[-_MOST_OFFERED:]))
        raise ArgumentError(
            f"the model names no outputs; choose them with --to{such_as and f', such as {such_as}'}"
        )
    return [sd[name] for name in dict.fromkeys(sd.outputs)]
