"""What the command says on standard error."""

from __future__ import annotations

import re
import sys

from samediff.errors import printable

_RESPELLINGS = {
    # The line that declares an imported model is one of this command's.
    r",? \(?declared at [^\n;]*?:\d+\)?": "",
    r"register a rule, or cut the model with inputs= and outputs=": (
        "cut it with --from and --to, or add rules with --define"
    ),
    r"\b(in|by) inputs=": r"\1 --from",
    r"\b(in|by) outputs=": r"\1 --to",
    r"\b(in|see) input_shapes": r"\1 --shape",
    r"\b(use|try) backend='(\w+)'": r"\1 --backend \2",
    r"give it a shape, with None for": "give the inputs a --shape, with ? for",
    r"\buse import_onnx": "name the .onnx file",
    r"pass the outputs to export, or assign sd\.outputs": "choose the outputs with --to",
    r"\bsd\.outputs leaves out": "the model's outputs leave out",
    r"import the code that defines them before loading it": "name their program in --define",
    r"; see sd\.load_weights for .*": "",
    r"use a smaller batch or sd\.recompute": "use a smaller batch",
}


def tell(message: str) -> None:
    print(f"samediff: {printable(message)}", file=sys.stderr)


def one_line(error: Exception) -> str:
    """The error's message, with its advice in terms of this command rather than of Python."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    message = str(error) or "the computer is out of memory"
    for pattern, replacement in _RESPELLINGS.items():
        message = re.sub(pattern, replacement, message)
    first, *rest = (line.strip() for line in message.split("\n"))
    return f"{first.removesuffix(':')} ({'; '.join(rest)})" if rest else first
