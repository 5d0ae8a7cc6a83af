"""Help, misuse, and the ways in which the process ends."""

import os
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from samediff import __version__
from samediff.cli import main
from tests.cli.support import files_here
from tests.support import ROOT, run_python


def process(arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "samediff", *arguments.split()],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        timeout=300,
        check=False,
        **options,
    )


@pytest.mark.parametrize("command", ["", *main._COMMANDS])
def test_the_examples_in_the_help_parse(samediff, command):
    examples = samediff(f"{command} --help").partition("examples:\n")[2].splitlines()
    assert examples
    for example in (each for each in examples if "--help" not in each):
        program, *arguments = shlex.split(example.partition("|")[0])
        assert program == "samediff"
        assert main._parsed(arguments).execute is main._COMMANDS[command or arguments[0]].execute


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspct net.onnx", "did you mean 'inspect'"),
        ("run", "required: MODEL; see `samediff run --help`"),
        ("convert net.onnx -o net.pb", "ends in .samediff or .onnx"),
        ("inspect net.onnx --shape 1,2", "expected a name and a value"),
        ("inspect net.onnx --shape x=1.5,2", "expected a whole number"),
        ("bench net.onnx --seconds nan", "expected a number of seconds"),
        ("--verbose", "see `samediff --help`"),
    ],
)
def test_misuse(samediff, arguments, message):
    assert message in samediff.error(arguments, code=2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.onnx", "absent.onnx: No such file"),
        ("absent", "absent: No such file"),
        ("pointer.onnx", "Git LFS pointer"),
        ("pointer.pb", "Git LFS pointer"),
        ("pointer.samediff", "Git LFS pointer"),
        ("pointer.keras", "is a Keras model"),
        ("x.npy", "give its --format"),
    ],
)
def test_what_is_no_model(samediff, name, message):
    if name.startswith("pointer"):
        Path(name).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert message in samediff.error(f"inspect {name}")


def test_a_format_that_the_name_does_not_tell(samediff):
    Path("net.onnx").rename("net.pb")
    assert samediff.json("inspect net.pb --format onnx")["format"] == "ONNX"


def test_the_installed_command_starts_without_anything_slow():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]
    script = f"""
        import atexit, pkgutil, sys
        slow = {{"llvmlite", "onnx", "scipy", "tensorboard"}}
        atexit.register(lambda: print(slow & sys.modules.keys()))
        sys.argv = ["samediff", "--version"]
        pkgutil.resolve_name({scripts["samediff"]!r})()
    """
    assert run_python(script) == f"samediff {__version__}\nset()"


@pytest.mark.skipif(sys.platform == "win32", reason="signals and pipes of POSIX")
class TestEndings:
    def test_a_closed_pipe(self, samediff):
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing) as pipe:
            done = process("inspect net.onnx", stdout=pipe)
        assert (done.returncode, done.stderr) == (141, b"")

    @pytest.mark.parametrize(("name", "code"), [("SIGINT", -signal.SIGINT), ("SIGTERM", 143)])
    def test_a_signal_while_writing(self, samediff, name, code):
        Path("interrupt.py").write_text(
            "import os, signal\n"
            "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"os.fsync = lambda _: signal.raise_signal(signal.{name})\n"
        )
        Path("y.npy").write_text("earlier")
        before = files_here()
        done = process("run net.onnx x.npy -o y.npy --define interrupt.py")
        assert (done.returncode, done.stderr, files_here()) == (code, b"", before)
