"""Telling what a file is, when it is not the model that it should be."""

from __future__ import annotations

_SIGNATURES = {
    b"version https://git-lfs": "it is a Git LFS pointer; fetch the file with `git lfs pull`",
    b"<!doctype html": "it is a web page; download the raw file",
    b"<html": "it is a web page; download the raw file",
    b"<?xml": "it is an XML document, such as a server's error message",
    b"{": "it is JSON, such as a configuration or a server's error message",
    b"pk\x03\x04": "it is a zip archive, such as a file of PyTorch, Keras or SameDiff.save",
    b"\x1f\x8b": "it is compressed with gzip; unpack it",
    b"\xff\xfe": "it is text in UTF-16; save it as UTF-8",
    b"\x89hdf": "it is an HDF5 file, such as a Keras model",
}
_FLATBUFFERS = {b"ORTM": "ONNX Runtime's own format", b"TFL3": "TensorFlow Lite's format"}

HEAD_LENGTH = 256


def what_it_is_instead(head: bytes) -> str | None:
    """A clause for an error message, from the first bytes of a file that cannot be read."""
    if not head:
        return "it is empty"
    if format := _FLATBUFFERS.get(head[4:8]):
        return f"it is in {format}"
    start = head[:HEAD_LENGTH].lstrip().lower()
    return next((clause for mark, clause in _SIGNATURES.items() if start.startswith(mark)), None)
