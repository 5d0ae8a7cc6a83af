"""The feeds of `run` and `bench`, from arguments such as "all.npz", "x=one.npy" and "rate=0.5"."""

from __future__ import annotations

import argparse
import itertools
import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from os.path import exists, expanduser
from pathlib import Path
from typing import Any

import attrs

from samediff.backends.program import converted
from samediff.cli import array_files
from samediff.cli.messages import tell
from samediff.errors import FeedError, suggest
from samediff.front import SameDiff
from samediff.graph.dtypes import Array
from samediff.graph.variable import SDVariable
from samediff.graph.walk import ancestors
from samediff.summary import listed

_MOST_NAMED = 8


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "feeds",
        nargs="*",
        default=[],
        metavar="FEED",
        help="FILE.npz, with arrays named as the inputs are; NAME=FILE.npy; "
        "NAME=VALUE, with a number or a list in JSON; or FILE.npy for the only input",
    )


@attrs.define
class Feeds:
    """The values that the arguments give for computing the outputs.

    Attributes:
        files: Those that were read.
        unused: The names of the arrays in .npz files that are not those of inputs.
    """

    _sd: SameDiff
    _outputs: Sequence[SDVariable]
    values: dict[SDVariable, Any] = attrs.Factory(dict)
    files: list[Path] = attrs.Factory(list)
    unused: list[str] = attrs.Factory(list)

    @classmethod
    def read(cls, sd: SameDiff, outputs: Sequence[SDVariable], arguments: Sequence[str]) -> Feeds:
        feeds, nameless = cls(sd, outputs), []
        for argument in arguments:
            name, source = _split(sd, argument)
            if name is not None:
                feeds._add(sd[name], feeds._value(name, source))
            elif (array := feeds._add_by_names(source)) is not None:
                nameless.append((source, array))
        for source, array in nameless:
            if len(missing := feeds.missing) != 1:
                state = f"still needs {_listed(missing)}" if missing else "needs no more feeds"
                raise FeedError(f"the model {state}, so say what {source} is for: NAME={source}")
            feeds._add(missing[0], array)
        return feeds

    @property
    def missing(self) -> list[SDVariable]:
        """The inputs that the outputs need, and that have no value yet."""
        needed = set(ancestors(self._outputs, self.values.__contains__)) - self.values.keys()
        inputs = (self._sd[name] for name in self._sd.inputs)
        return [v for v in inputs if v in needed and not v.type.is_optional]

    def converted(self, variable: SDVariable) -> Any:
        """A tensor in the variable's dtype, which no call has to convert again."""
        value = self.values[variable]
        return value if variable.type.element else converted(variable, value)

    def require_all(self) -> None:
        if missing := self.missing:
            got = (
                f", got {_listed(self.unused)}" if self.unused else "; give NAME=FILE.npy or a .npz"
            )
            raise FeedError(f"expected a feed for {_listed(missing)}{got}")

    def mention_unused(self) -> None:
        if self.unused:
            unused = _listed(self.unused)
            tell(f"note: ignored {unused}, as only inputs are fed without NAME=")

    def _add(self, variable: SDVariable, value: Any) -> None:
        if variable in self.values:
            raise FeedError(f"{variable.name!r} is fed twice")
        self.values[variable] = value

    def _opened(self, source: str) -> AbstractContextManager[array_files.Readers]:
        self.files.append(Path(source))
        return array_files.opened(Path(source))

    def _add_by_names(self, source: str) -> Array | None:
        """Gives back an array that has no name of its own.

        Only inputs are taken, as an expected result in the same file would be fed as that result.
        """
        with self._opened(source) as arrays:
            for name in self._sd.inputs:
                if (value := _take(arrays, self._sd[name])) is not None:
                    self._add(self._sd[name], value)
            if [*arrays] in ([array_files.UNNAMED], ["arr_0"]):
                return arrays.popitem()[1]()
        self.unused += arrays
        return None

    def _value(self, name: str, source: str) -> Any:
        if not _exists(source) and (literal := _literal(source)) is not None:
            return literal
        with self._opened(source) as arrays:
            if (value := _take(arrays, self._sd[name])) is not None:
                return value
            if len(arrays) == 1:
                return arrays.popitem()[1]()
        raise FeedError(f"expected {name!r} or one array in {source}, got {_listed([*arrays])}")


def _split(sd: SameDiff, argument: str) -> tuple[str | None, str]:
    """A tensor's name and its source. Either may hold "=", so it tries each place."""
    places = (i for i, letter in enumerate(argument) if letter == "=" and argument[:i] in sd)
    # A shell leaves a "~" alone after most names.
    named = [(argument[:i], expanduser(argument[i + 1 :])) for i in places]  # noqa: PTH111
    usable: list[tuple[str | None, str]] = [
        (name, source) for name, source in named if _exists(source) or _literal(source) is not None
    ]
    if _exists(argument) or "=" not in argument:
        usable.append((None, argument))
    if len(usable) > 1:
        raise FeedError(f"{argument!r} can be read in several ways; give the file by its full path")
    if not (usable or named):
        name = argument.rpartition("=")[0]
        raise FeedError(
            f"there is no file {argument}, and the model has no tensor named {name!r}"
            f"{suggest(name, sd.inputs)}"
        )
    return usable[0] if usable else named[-1]


def _exists(text: str) -> bool:
    return exists(text)  # noqa: PTH110 - `Path.exists` fails for a value too long to be a name


def _literal(text: str) -> Any:
    try:
        value = json.loads({"True": "true", "False": "false"}.get(text, text))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, int | float | list) else None


def _take(arrays: array_files.Readers, variable: SDVariable) -> Any:
    """Remove the variable's value, if it is there. A list's items are "name/0" and so on."""
    name, type = variable.name, variable.type
    if (type.item if type.is_optional else type).element is None:
        read = arrays.pop(name if name in arrays else f"{name}:0", None)
        return read and read()
    keys = itertools.takewhile(arrays.__contains__, (f"{name}/{i}" for i in itertools.count()))
    return [arrays.pop(key)() for key in keys] or None


def _listed(items: Sequence[SDVariable] | Sequence[str]) -> str:
    names = [repr(item if isinstance(item, str) else item.name) for item in items]
    return listed(names, _MOST_NAMED) or "none"
