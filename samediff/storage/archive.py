"""The model file's container: a zip of one JSON document and one safetensors file."""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from samediff.errors import MISFITS, ModelFormatError, SameDiffError, UnsupportedOpError
from samediff.files import replacing
from samediff.graph.dtypes import Array
from samediff.storage import safetensors
from samediff.storage.limits import require_limits
from samediff.storage.values import Json

VERSION = 1
_FORMAT, _DOCUMENT, _WEIGHTS = "samediff", "model.json", "weights.safetensors"
_MOST_INFLATION, _LEAST_REFUSED_BYTES = 100, 2**22


def write(path: str | os.PathLike[str], document: Json, tensors: Mapping[str, Array]) -> None:
    try:
        require_limits(document["graph"])
    except ModelFormatError as error:
        raise UnsupportedOpError(f"cannot save the graph, as {error}") from None
    header = {"format": _FORMAT, "version": VERSION}
    text = json.dumps(header | document, separators=(",", ":"), allow_nan=False)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        # Entries without a date make equal models equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        with archive.open(zipfile.ZipInfo(_WEIGHTS), "w", force_zip64=True) as weights:
            safetensors.write(weights, tensors)


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str],
) -> Iterator[tuple[Json, list[safetensors.Entry], IO[bytes]]]:
    """The document, the tensors' entries, and the stream of their bytes.

    Whatever goes wrong with them inside the block is the file's fault, and is reported as that.
    """
    with Path(path).open("rb") as file:
        try:
            with _as_zip(file) as archive:
                member = _member(archive, _DOCUMENT, file)
                with archive.open(member) as text:
                    # Without a count, all of it is unzipped before its declared size applies.
                    document = json.loads(text.read(member.file_size))
                _require_version(document)
                require_limits(document["graph"])
                member = _member(archive, _WEIGHTS, file)
                with archive.open(member) as weights:
                    yield document, safetensors.read_header(weights, member.file_size), weights
        except (ModelFormatError, UnsupportedOpError) as error:
            raise error.within(os.fspath(path)) from None
        except MemoryError:
            raise
        except RecursionError:
            raise ModelFormatError(f"{os.fspath(path)}: it nests too deeply") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
            raise ModelFormatError(f"{os.fspath(path)}: it is damaged ({error})") from None
        except (SameDiffError, *MISFITS) as error:
            raise ModelFormatError(f"{os.fspath(path)}: it is malformed ({error!r:.500})") from None


def _as_zip(file: IO[bytes]) -> zipfile.ZipFile:
    start = file.read(32)
    if start.startswith(b"PK"):
        try:
            return zipfile.ZipFile(file)
        except zipfile.BadZipFile:
            raise ModelFormatError("it is cut short or damaged") from None
    if not start:
        raise ModelFormatError("it is empty")
    if start.startswith(b"version https://git-lfs"):
        raise ModelFormatError("it is a Git LFS pointer; fetch the file itself with `git lfs pull`")
    raise ModelFormatError(
        "it is not a samediff model; see sd.load_weights for .safetensors files, "
        "and samediff.importers for ONNX and TensorFlow"
    )


def _member(archive: zipfile.ZipFile, name: str, file: IO[bytes]) -> zipfile.ZipInfo:
    if name not in archive.namelist():
        raise ModelFormatError(f"it is a zip without {name}, so it is not a samediff model")
    member, size = archive.getinfo(name), os.fstat(file.fileno()).st_size
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # Python unzips the others with no bound on their size.
        raise ModelFormatError(f"its {name} is compressed by another method than Deflate")
    if member.file_size > max(_MOST_INFLATION * size, _LEAST_REFUSED_BYTES):
        raise ModelFormatError(f"its {name} unzips to over {_MOST_INFLATION} times the file's size")
    return member


def _require_version(document: Json) -> None:
    if document["format"] != _FORMAT:
        raise ModelFormatError("it is not a samediff model")
    if document["version"] > VERSION:
        raise ModelFormatError(
            f"it has format version {document['version']!r}, from a newer samediff; "
            f"this one reads up to version {VERSION}, so upgrade it"
        )
