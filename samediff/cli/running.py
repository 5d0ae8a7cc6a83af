"""`samediff run`."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import Any

import numpy as np

from samediff.cli import array_files, destinations, feeds, models
from samediff.cli.printing import print_table, type_text
from samediff.errors import ArgumentError
from samediff.graph.dtypes import Array

PURPOSE = "compute a model's outputs from arrays in files"
DESCRIPTION = """\
Compute a model's outputs. A .npz file gets all of them by name, and a .npy file
the only one. Without a file they are printed, and shortened if they are long."""
EXAMPLES = """\
samediff run model.onnx images.npy -o scores.npy
samediff run bert.onnx tokens.npz -o results.npz
samediff run frozen.pb x=images.npy keep_prob=1 --to logits
"""
_MOST_PRINTED_ELEMENTS = 200


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser, runs=True)
    feeds.declare(parser)
    destinations.declare(parser, ".npy", ".npz", required=False)


def execute(options: argparse.Namespace) -> None:
    sd, path = models.load(options), options.destination
    outputs = models.outputs_of(sd)
    given = feeds.Feeds.read(sd, outputs, options.feeds)
    given.require_all()
    if path:
        destinations.require_writable(path, options, given.files)
        if path.suffix.lower() == ".npy" and (len(outputs) > 1 or outputs[0].type.element):
            raise ArgumentError(
                f"a .npy file holds one tensor, and the model gives {sd.outputs}; "
                "write a .npz file, or choose one with --to"
            )
    arrays = _flattened(sd.output(given.values, outputs))
    if path:
        array_files.write(path, arrays)
    given.mention_unused()
    headings = [(name, type_text(array.dtype, array.shape)) for name, array in arrays.items()]
    if path:
        print_table(headings)
        return
    for heading, array in zip(headings, arrays.values(), strict=True):
        print_table([heading])
        print(np.array2string(array, separator=", ", threshold=_MOST_PRINTED_ELEMENTS))


def _flattened(results: Mapping[str, Any]) -> dict[str, Array]:
    """A list's items become "name/0" and so on. An optional value that is absent is left out."""
    arrays: dict[str, Array] = {}
    pending = [*results.items()][::-1]
    while pending:
        name, value = pending.pop()
        if isinstance(value, list):
            pending += [(f"{name}/{i}", item) for i, item in enumerate(value)][::-1]
        elif name in arrays:
            raise ArgumentError(f"an output and an item of a list are both {name!r}; use --to")
        elif value is not None:
            arrays[name] = value
    return arrays
