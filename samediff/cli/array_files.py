"""NumPy's .npy and .npz files. `np.savez` would take some tensors' names for its own keywords."""

from __future__ import annotations

import contextlib
import functools
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.lib import format as npy

from samediff.errors import ArgumentError, FeedError, SameDiffError
from samediff.files import replacing
from samediff.graph.dtypes import FLOAT32, Array, is_bfloat16, unpacked
from samediff.importers.damage import HEAD_LENGTH, what_it_is_instead

Readers: TypeAlias = dict[str, Callable[[], Array]]

UNNAMED = ""
"""The key of the one array in a .npy file."""

_DAMAGE = (
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Readers]:
    """Only the arrays that are asked for are read, and nothing is unpickled."""
    with path.open("rb") as file:
        try:
            head = file.read(HEAD_LENGTH)
            file.seek(0)
            if head.startswith(npy.MAGIC_PREFIX):
                yield {UNNAMED: functools.partial(_read_array, file)}
            elif head.startswith(b"PK"):
                with zipfile.ZipFile(file) as archive:
                    yield _members(archive)
            else:
                raise ValueError(what_it_is_instead(head) or "it was not written by np.save")
        except SameDiffError:
            raise
        except _DAMAGE as error:
            raise FeedError(f"cannot read {path} as a .npy or .npz file: {error}") from None


def _members(archive: zipfile.ZipFile) -> Readers:
    def read(name: str) -> Array:
        with archive.open(name) as member:
            return _read_array(member)

    names = archive.namelist()
    for name in (name for name in names if not name.endswith(".npy")):
        raise ValueError(f"it is a zip archive that holds {name!r}")
    return {name.removesuffix(".npy"): functools.partial(read, name) for name in names}


def _read_array(file: IO[bytes]) -> Array:
    try:
        array: Array = npy.read_array(file, allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" in str(error):
            raise ValueError("it holds pickled objects, which are never loaded") from None
        raise
    return array


def write(path: Path, arrays: Mapping[str, Array]) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            (only,) = arrays.values()
            _write_array(file, only)
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                if entry.filename != f"{name}.npy" or len(name.encode(errors="replace")) > 2**15:
                    raise ArgumentError(f"a .npz file cannot hold the name {name!r:.200}")
                with archive.open(entry, "w", force_zip64=True) as member:
                    _write_array(member, array)


def _write_array(file: IO[bytes], array: Array) -> None:
    """The format has no names for the dtypes of ml_dtypes, so those are widened."""
    dtype = FLOAT32 if is_bfloat16(array.dtype) else unpacked(array.dtype)
    npy.write_array(file, np.asarray(array, dtype), allow_pickle=False)
