"""Choosing the subcommand, and turning the ways in which it can end into exit codes."""

from __future__ import annotations

import argparse
import io
import os
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import samediff
from samediff.cli import converting, drawing, inspecting, lookup, running, timing
from samediff.cli.messages import one_line, tell
from samediff.errors import SameDiffError, suggest

_COMMANDS = {
    "inspect": inspecting,
    "run": running,
    "convert": converting,
    "bench": timing,
    "draw": drawing,
    "ops": lookup,
}
_ABOUT = "Look into, run, convert, time and draw ONNX, TensorFlow and samediff models."
_EXAMPLES = """\
samediff inspect model.onnx
samediff run model.onnx images.npy -o scores.npy
samediff convert saved_model/ -o model.onnx
samediff run --help
"""
_FAILED, _MISUSED, _SIGNALLED = 1, 2, 128
_SIGPIPE = 13  # Windows has no name for it.


class _Parser(argparse.ArgumentParser):
    def __init__(self, examples: str, **options: Any) -> None:
        super().__init__(
            epilog="examples:\n" + "".join(f"  {line}\n" for line in examples.splitlines()),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
            **options,
        )

    def error(self, message: str) -> NoReturn:
        tell(f"error: {message}; see `{self.prog} --help`")
        raise SystemExit(_MISUSED)


def _parsed(arguments: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(_EXAMPLES, prog="samediff", description=_ABOUT)
    parser.add_argument("--version", action="version", version=f"samediff {samediff.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, examples=module.EXAMPLES, help=module.PURPOSE, description=module.DESCRIPTION
        )
        module.declare(command)
        command.add_argument(
            "--define",
            action="append",
            default=[],
            metavar="FILE.py",
            help="first run this program, which defines ops or import rules of your own",
        )
        command.set_defaults(execute=module.execute)
    first, *rest = arguments or [""]
    if first in _COMMANDS:  # Only the subcommand's own parser lets feeds come after options.
        return commands.choices[first].parse_intermixed_args(rest)
    if not arguments:
        parser.print_help(sys.stderr)
        raise SystemExit(_MISUSED)
    if not first.startswith("-"):
        among = ", ".join(_COMMANDS)
        near = suggest(first, _COMMANDS).removesuffix("?")
        parser.error(f"expected a command ({among}), got {first!r}{near}")
    return parser.parse_args(arguments)


def main(arguments: Sequence[str]) -> int:
    """Carry out a command, and give its exit code."""
    try:
        try:
            options = _parsed(arguments)
            for program in options.define:
                sys.path.insert(0, str(Path(program).resolve().parent))  # As Python itself does.
                runpy.run_path(program)
            options.execute(options)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        return _SIGNALLED + _SIGPIPE
    except (SameDiffError, OSError, MemoryError) as error:
        tell(f"error: {one_line(error)}")
        return _FAILED
    return 0


def start() -> NoReturn:
    """The whole process."""
    sys.stdout = sys.stdout or io.StringIO()  # It is None if the caller closed it.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # As an exception, it lets half-written files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
    try:
        code = main(sys.argv[1:])
    except KeyboardInterrupt:
        # Python then dies of the signal, which is what stops a loop in the shell.
        sys.excepthook = lambda *_: None
        raise
    if code and sys.__stdout__:  # Python would try again to write what the output did not take.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(code)
