import functools

import pytest

from samediff import SameDiff
from tests.importers.onnx.export.support import Exported


@pytest.fixture
def sd():
    return SameDiff("numpy", seed=0)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def export(sd, path):
    return functools.partial(Exported, sd, path)
