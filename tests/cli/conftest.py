import json

import attrs
import numpy as np
import onnx
import pytest

from samediff.cli.main import main
from tests.cli.support import NETWORK, X, write_onnx


@attrs.frozen
class Command:
    """Runs `samediff` in this process, with arguments that spaces separate or in a list."""

    capsys: object

    def run(self, arguments):
        try:
            code = main(arguments.split() if isinstance(arguments, str) else arguments)
        except SystemExit as exit:
            code = exit.code
        return code, *self.capsys.readouterr()

    def __call__(self, arguments):
        code, out, err = self.run(arguments)
        assert (code, err) == (0, "")
        return out

    def json(self, arguments):
        return json.loads(self(f"{arguments} --json"))

    def error(self, arguments, code=1):
        """The one line that it fails with."""
        found, out, err = self.run(arguments)
        assert (found, out) == (code, "")
        (line,) = err.splitlines()
        assert line.startswith("samediff: error: ")
        assert line.isprintable()
        return line


@pytest.fixture
def samediff(capsys, tmp_path, monkeypatch):
    """In a folder that holds net.onnx and x.npy."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAMEDIFF_BACKEND", "numpy")
    write_onnx("net.onnx", NETWORK)
    onnx.checker.check_model("net.onnx")
    np.save("x.npy", X)
    return Command(capsys)
