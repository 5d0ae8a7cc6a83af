"""`samediff convert`."""

from __future__ import annotations

import argparse

from samediff.cli import destinations, models
from samediff.errors import ArgumentError
from samediff.extras import require_extra
from samediff.importers import export_onnx

PURPOSE = "write a model as a .samediff or an ONNX file"
DESCRIPTION = """\
Write a model in the format that the output's suffix names. A .samediff file
loads without the extras. An ONNX model past 2 GB has its weights in FILE.data."""
EXAMPLES = """\
samediff convert saved_model/ -o model.onnx
samediff convert bert.onnx --trainable -o bert.samediff
samediff convert frozen.pb --from resized --to pool --shape resized=n,224,224,3 -o body.onnx
"""


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser, trains=True)
    destinations.declare(parser, ".samediff", ".onnx")


def execute(options: argparse.Namespace) -> None:
    path = options.destination
    destinations.require_writable(path, options)
    if path.suffix.lower() == ".samediff":
        models.load(options).save(path)
        return
    if options.trainable:
        raise ArgumentError("--trainable is for a .samediff file, as ONNX has no variables")
    writing = require_extra("onnx", "samediff.importers.onnx.export.writing")
    destinations.require_writable(writing.data_path(path), options)
    sd = models.load(options)
    outputs = models.outputs_of(sd)
    # Without a list, it also checks that no trained variable is left out.
    export_onnx(sd, path, outputs if options.outputs else None)
