"""Values alone, by name, in a .safetensors file."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path

import attrs
import numpy as np

from samediff.backends.runner import Runner
from samediff.errors import DTypeError, ModelFormatError, ShapeError, VariableNotFoundError
from samediff.files import replacing
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.named import NamedGraph
from samediff.graph.variable import SDVariable
from samediff.storage import safetensors

_NAME_OF_AN_OPERAND = re.compile(r"(.*/)?constant(_\d+)?")


@attrs.frozen
class LoadedWeights:
    """By name: what was assigned, what the file lacks, and what the graph has no place for."""

    loaded: list[str]
    missing: list[str]
    unexpected: list[str]


def _weights(graph: NamedGraph) -> dict[str, SDVariable]:
    """Variables and named constants. Numbers and arrays that were operands are part of the ops."""
    return {
        v.name: v
        for v in graph.variables
        if v.stored is not None and v not in graph.built_in
        if not (graph.is_fixed(v) and _NAME_OF_AN_OPERAND.fullmatch(v.name))
    }


def save_weights(runner: Runner, path: str | os.PathLike[str]) -> None:
    tensors = {n: v.stored for n, v in _weights(runner.graph).items() if v.stored is not None}
    with replacing(path) as file:
        runner.lock.reading(lambda _: safetensors.write(file, tensors), None)


def load_weights(graph: NamedGraph, path: str | os.PathLike[str], *, strict: bool) -> LoadedWeights:
    weights = _weights(graph)
    with Path(path).open("rb") as file:
        try:
            entries = safetensors.read_header(file, os.fstat(file.fileno()).st_size)
        except ModelFormatError as error:
            raise error.within(os.fspath(path)) from None
        matched = {entry.name: entry for entry in entries if entry.name in weights}
        missing = [name for name in weights if name not in matched]
        unexpected = [entry.name for entry in entries if entry.name not in weights]
        if strict and (missing or unexpected):
            raise VariableNotFoundError(
                f"the file lacks {_some(missing)} and the graph lacks {_some(unexpected)}; "
                "pass strict=False to load what matches"
            )
        # All is checked before anything is assigned.
        dtypes = {name: _dtype_to_read(entry, weights[name]) for name, entry in matched.items()}
        start = file.tell()
        for name, entry in matched.items():
            file.seek(start + entry.start)
            array: Array = np.empty(entry.shape, dtypes[name])
            graph.write(weights[name], safetensors.read_into(file, array))
    return LoadedWeights(list(matched), missing, unexpected)


def _dtype_to_read(entry: safetensors.Entry, variable: SDVariable) -> np.dtype[np.generic]:
    if entry.shape != variable.shape:
        raise ShapeError(
            f"expected {entry.name!r} of shape {variable.shape} in the file, got {entry.shape}"
        )
    if entry.code == safetensors.code_of(variable.dtype):
        return variable.dtype
    if entry.dtype not in FLOATS or variable.dtype not in FLOATS:
        raise DTypeError(
            f"expected {entry.name!r} of {variable.dtype} in the file, got {entry.dtype}"
        )
    return entry.dtype


def _some(names: Collection[str], most: int = 5) -> str:
    shown = ", ".join(map(repr, list(names)[:most])) or "nothing"
    return shown + f" and {len(names) - most} more" * (len(names) > most)
