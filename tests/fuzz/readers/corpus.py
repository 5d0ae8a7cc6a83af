"""The models that the importers' tests build. As a plugin of pytest, it collects them."""

import contextlib
import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef

from samediff import SameDiff
from samediff.importers.onnx import importing as onnx_importing
from samediff.importers.tensorflow import importing as tensorflow_importing

MOST_BYTES = 20_000
_FOLDERS = ["tests/importers/onnx", "tests/importers/tensorflow"]

_found = {"onnx": {}, "tensorflow": {}}
_feeds = {}


class Sample(NamedTuple):
    model: onnx.ModelProto | GraphDef
    outputs: list[str] | None
    feeds: dict[str, np.ndarray]


def _path():
    return Path(os.environ["SAMEDIFF_FUZZ_CORPUS"])


@functools.cache
def of_tests():
    """By format. It is collected once for all the processes of a run."""
    folder = Path(os.environ["SAMEDIFF_CACHE_DIR"])
    os.environ.setdefault("SAMEDIFF_FUZZ_CORPUS", str(folder / "corpus.pickle"))
    if not _path().exists():
        choice = ["-k", "not cupy and not native and not export"]
        command = [sys.executable, "-m", "pytest", "-q", "-p", __name__, *choice, *_FOLDERS]
        subprocess.run(command, check=False, stdout=subprocess.DEVNULL)
    return pickle.loads(_path().read_bytes())


def _recording(format, kind, import_model):
    def recorded(source, *rest):
        sd = import_model(source, *rest)
        data = source.SerializeToString() if isinstance(source, kind) else source
        if isinstance(data, bytes) and len(data) < MOST_BYTES and data not in _found[format]:
            with contextlib.suppress(DecodeError):  # It is in text form.
                _found[format][data] = Sample(kind.FromString(data), sd.outputs, feeds := {})
                _feeds[sd] = feeds
        return sd

    return recorded


@pytest.fixture(autouse=True)
def _record(monkeypatch):
    def output(sd, feeds=None, *rest, **options):
        _feeds.pop(sd, {}).update((k, v) for k, v in (feeds or {}).items() if isinstance(k, str))
        return plain_output(sd, feeds, *rest, **options)

    plain_output = SameDiff.output
    monkeypatch.setattr(SameDiff, "output", output)
    for format, kind, module in (
        ("onnx", onnx.ModelProto, onnx_importing),
        ("tensorflow", GraphDef, tensorflow_importing),
    ):
        monkeypatch.setattr(module, "import_model", _recording(format, kind, module.import_model))


def pytest_sessionfinish():
    _path().write_bytes(pickle.dumps({name: [*found.values()] for name, found in _found.items()}))
