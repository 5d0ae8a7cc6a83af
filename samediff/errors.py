"""The errors that a user can cause. Each also derives from the built-in that fits."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self


class SameDiffError(Exception):
    """The base of all this library's errors."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.problem = problem
        self._names_a_node = False

    def __str__(self) -> str:
        return "\n".join(map(printable, str(self.args[0]).split("\n")))

    def within(self, context: str) -> Self:
        """Say where the problem arose. The outermost context wins, as it is the user's own."""
        if not self._names_a_node:
            self.args = (f"{context}: {self.problem}",)
        return self

    def plainly(self) -> Self:
        """Drop a context that names only the library's own ops."""
        if not self._names_a_node:
            self.args = (self.problem,)
        return self

    def at(self, node: object) -> Self:
        """Name the node that failed. The innermost wins, as the others are loops around it."""
        if not self._names_a_node:
            self.args = (f"{self}\n  in {node}",)
            self._names_a_node = True
        return self


class ShapeError(SameDiffError, ValueError):
    """A rank or a size does not fit."""


class DTypeError(SameDiffError, TypeError):
    """A dtype does not fit."""


class ArgumentError(SameDiffError, ValueError):
    """An argument or a setting has a value that makes no sense."""


class UsageError(SameDiffError, TypeError):
    """Something was called with the wrong kind of object."""


class GraphError(SameDiffError, ValueError):
    """A request conflicts with what the graph holds."""


class FeedError(SameDiffError, ValueError):
    """A feed is missing, or cannot be used."""


class OutOfRangeError(SameDiffError, IndexError):
    """An index or a class label lies outside its axis."""


class NotFiniteError(SameDiffError, FloatingPointError):
    """The loss of a training step is NaN or infinite. From `fit`, it has the batch in `feeds`."""

    feeds: Mapping[Any, Any] | None = None


class GradientCheckError(SameDiffError, AssertionError):
    """A gradient disagrees with finite differences."""


class VariableNotFoundError(SameDiffError, KeyError):
    """No variable or scope has the name."""


class NoOpNameFoundError(SameDiffError, LookupError):
    """No op has the name or number, or the op has no name in that format."""


class UnsupportedOpError(SameDiffError, NotImplementedError):
    """An op cannot do what was asked of it."""


class ModelFormatError(SameDiffError, ValueError):
    """A model file cannot be read."""


class MissingExtraError(SameDiffError, ImportError):
    """A feature needs an optional part of the package that is not installed."""


class BackendError(SameDiffError, RuntimeError):
    """A back end cannot start, or what it runs on has failed."""


class OutOfMemoryError(SameDiffError, MemoryError):
    """There is too little memory, or a tensor is too large for any."""

    _owner = "the computer"

    @classmethod
    def because(cls, cause: object) -> Self:
        return cls(
            f"{cls._owner} is out of memory ({cause}); use a smaller batch or sd.recompute, "
            "or free what other arrays and processes hold"
        )


class DeviceMemoryError(OutOfMemoryError):
    """The GPU has too little memory."""

    _owner = "the GPU"


def suggest(wrong: str, names: Iterable[str]) -> str:
    """The end of an error message, offering the names nearest to a wrong one."""
    return offer(nearest(wrong, names))


def nearest(wrong: str, names: Iterable[str]) -> list[str]:
    """Those that differ only in their scope, their case or their underscores, or else any near."""

    def plain(name: str) -> str:
        return f"/{name}".replace("_", "").lower()

    candidates, ending = list(names), plain(wrong)
    alike = [name for name in candidates if plain(name).endswith(ending)]
    return alike[:3] or difflib.get_close_matches(wrong, candidates)


def offer(names: Sequence[str]) -> str:
    return f"; did you mean {' or '.join(map(repr, names))}?" if names else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """The text with escapes, as in Python, for all characters that a terminal might act on."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


MISFITS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RecursionError,
    StopIteration,
    TypeError,
    ValueError,
)
"""What code raises when it is given values of a kind that it was not written for."""


def misfit(error: Exception) -> GraphError:
    """For one of `MISFITS` from a built-in op, whose node a model file may have made up.

    Raise it ``from None``: it has the frames of the cause, whose own message is not escaped.
    """
    problem = f"the op cannot use its operands and attributes: {error!r:.500}"
    return GraphError(problem).with_traceback(error.__traceback__)
