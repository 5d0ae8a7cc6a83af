"""Checking the file that a command will write, before the work and before anything is lost."""

from __future__ import annotations

import argparse
import functools
from collections.abc import Iterable
from pathlib import Path

from samediff.cli import models
from samediff.errors import ArgumentError
from samediff.extras import require_extra

_PARTS = ("saved_model.pb*", "variables/*", "*.index", "*.data-*-of-*")
"""Those of a TensorFlow model."""


def declare(parser: argparse.ArgumentParser, *suffixes: str, required: bool = True) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=functools.partial(_with_suffix, suffixes),
        required=required,
        dest="destination",
        metavar="FILE",
        help=f"the {' or '.join(suffixes)} file to write",
    )


def _with_suffix(suffixes: tuple[str, ...], text: str) -> Path:
    if Path(text).suffix.lower() not in suffixes:
        wanted = " or ".join(suffixes)
        raise argparse.ArgumentTypeError(f"expected a name that ends in {wanted}, got {text!r}")
    return Path(text)


def require_writable(path: Path, options: argparse.Namespace, feeds: Iterable[Path] = ()) -> None:
    """An earlier file may be replaced, unless the command reads it."""
    if not path.parent.is_dir():
        raise ArgumentError(f"cannot write {path}, as there is no folder {path.parent}")
    if not path.exists():
        return
    if not path.is_file():
        raise ArgumentError(f"cannot write {path}, as it is no regular file")
    sources = [*feeds, *map(Path, options.define), *_files_of_model(options)]
    if any(source.exists() and source.samefile(path) for source in sources):
        raise ArgumentError(f"cannot write {path}, as the command reads it; choose another name")


def _files_of_model(options: argparse.Namespace) -> list[Path]:
    model: Path = options.model
    match models.format_of(options):
        case "onnx":
            sources = require_extra("onnx", "samediff.importers.onnx.sources")
            return [model, *sources.data_files(model)]
        case "tensorflow":
            folder = model if model.is_dir() else model.parent
            return [model, *(file for part in _PARTS for file in folder.glob(part))]
    return [model]
