"""Sizes that stay open: where an exported graph gets them, and what can be said about them."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import TypeAlias

import attrs

from samediff.graph import sizes
from samediff.graph.facts import Facts
from samediff.graph.sizes import Expr, Size, Symbol
from samediff.graph.types import public_shape
from samediff.importers.onnx.export.values import Value, next_serial

_BEYOND_ALL_SIZES = 2**31 - 1


@attrs.frozen
class Dimension:
    tensor: Value
    axis: int


@attrs.frozen
class Element:
    """The positive or the negative part of an element of an integer tensor."""

    tensor: Value
    index: int
    is_negated: bool


@attrs.frozen
class Broadcast:
    """The one among these that is not 1, if there is one."""

    members: frozenset[Expr]


@attrs.frozen
class Choice:
    sign: Size
    if_not_negative: Size
    if_negative: Size


Source: TypeAlias = Dimension | Element | Broadcast | Choice | Expr


@attrs.frozen
class Question:
    """Whether two sizes are equal, or else whether the first is at most the second."""

    a: Size
    b: Size
    is_equality: bool


class Undecided(Exception):  # noqa: N818 - a signal to the export, never shown
    """An expansion asked a question whose answer depends on the feeds."""

    def __init__(self, question: Question) -> None:
        self.question = question


class OpenFacts(Facts):
    """Facts without feeds. A size is bound if the exported graph can compute it."""

    def __init__(self, wants_answer: Callable[[], bool]) -> None:
        super().__init__()
        self.sources: dict[Symbol, Source] = {}
        self._wants_answer = wants_answer
        self._known_sources: dict[Source, Expr] = {}
        self._last_needed: dict[Symbol, int] = {}
        self._answers: dict[tuple[Size, bool], bool] = {}

    def size_from(self, source: Source, name: str | None = None) -> Expr:
        if source not in self._known_sources:
            symbol = Symbol(name)
            self.sources[symbol], self._known_sources[source] = source, sizes.size_of(symbol)
            match source:
                case Dimension(tensor) | Element(tensor):
                    self._last_needed[symbol] = tensor.serial
                case _:
                    self._last_needed[symbol] = max(map(self._latest, parts_of(source)))
        return self._known_sources[source]

    def _latest(self, size: Size) -> int:
        return max((self._last_needed[symbol] for symbol in sizes.symbols(size)), default=-1)

    def is_bound(self, size: Size) -> bool:
        return all(symbol in self.sources for symbol in sizes.symbols(size))

    def is_older(self, size: Size, start: int) -> bool:
        """Whether it follows from the values that were made before `start`."""
        return self.is_bound(size) and self._latest(size) < start

    def current(self, size: Size) -> Size:
        return self.resolve(size)

    def abbreviate(self, size: Expr) -> Expr:
        if size.is_long and self.is_bound(size):
            return self.size_from(size)
        return super().abbreviate(size)

    def broadcast(self, a: Size, b: Size) -> Size | None:
        a, b = self.resolve(a), self.resolve(b)
        if a == b or 1 in (a, b):
            return b if a == 1 else a
        if isinstance(a, int) or isinstance(b, int):
            return None if type(a) is type(b) else a if isinstance(a, int) else b
        if not self.is_bound(a) or not self.is_bound(b):
            return sizes.open_size()
        members = self._members(a) | self._members(b)
        kept = frozenset(m for m in members if not any(_is_clamped(m, other) for other in members))
        if len(kept) == 1:
            return next(iter(kept))
        # The inputs of an imported model give one name to sizes that need not be equal.
        name, *others = set(public_shape(tuple(kept)))
        return self.size_from(Broadcast(kept), None if others or name is None else str(name))

    def _members(self, size: Expr) -> frozenset[Expr]:
        source = self.sources.get(symbol) if (symbol := sizes.as_symbol(size)) else None
        return source.members if isinstance(source, Broadcast) else frozenset([size])

    def by_sign(self, size: Size, if_not_negative: Size, if_negative: Size) -> Size:
        slack = self.resolve(size)
        if (answer := self._recall(slack, is_equality=False)) is not None:
            return if_not_negative if answer else if_negative
        if not all(map(self.is_bound, (size, if_not_negative, if_negative))):
            return sizes.open_size()
        # A slice's bound may be -1, which no symbol can be.
        return self.size_from(Choice(slack, if_not_negative + 1, if_negative + 1)) - 1

    def equal(self, a: Size, b: Size) -> bool | None:
        return self._answer(Question(self.resolve(a), self.resolve(b), True))

    def at_most(self, a: Size, b: Size) -> bool | None:
        return self._answer(Question(self.resolve(a), self.resolve(b), False))

    def _answer(self, question: Question) -> bool | None:
        slack = question.b - question.a
        answer = self._recall(slack, is_equality=question.is_equality)
        if answer is None and self.is_bound(slack) and self._wants_answer():
            raise Undecided(question)
        return answer

    def _recall(self, slack: Size, *, is_equality: bool) -> bool | None:
        """Whether it is zero, or whether it is zero or more."""
        if isinstance(slack, int):
            return slack == 0 if is_equality else slack >= 0
        constant = slack.terms.get((), 0)
        if sizes.never_negative(-slack - 1) or constant <= -_BEYOND_ALL_SIZES:
            return False
        if sizes.never_negative(slack - is_equality) or constant >= _BEYOND_ALL_SIZES:
            return not is_equality
        return self._answers.get((slack, is_equality))

    def suppose(self, question: Question, answer: bool) -> None:
        a, b, slack = question.a, question.b, question.b - question.a
        self._answers[slack, question.is_equality] = answer
        if question.is_equality:
            self._answers[-slack, True] = answer
        elif not answer:
            self._answers[-slack, False] = self._answers[-slack - 1, False] = True
        if question.is_equality and not answer and isinstance(a, Expr) and isinstance(b, Expr):
            # What differs from the size that it was broadcast to is 1.
            fewer, more = sorted([self._members(a), self._members(b)], key=len)
            for member in fewer if fewer < more else ():
                self._solve(member, 1)

    def learn(self, question: Question, answer: bool) -> None:
        """As `suppose`, and equal sizes are spelt the same from now on."""
        self.suppose(question, answer)
        if answer and question.is_equality:
            self._solve(question.a, question.b)
        elif answer and (negative := self._negative_part(question.b - question.a)):
            self._solve(negative, 0)

    def _solve(self, a: Size, b: Size) -> None:
        """A symbol gives way only to older ones, as newer ones may be defined by it."""
        for old, new in ((b, a), (a, b)):
            symbol = sizes.as_symbol(old)
            is_newer = symbol and all(other.key < symbol.key for other in sizes.symbols(new))
            if isinstance(old, Expr) and (is_newer or isinstance(new, int)):
                self.solved[old] = new
                return

    def _resolve_symbol(self, symbol: Symbol) -> Size:
        source = self.sources.get(symbol)
        if not isinstance(source, Broadcast) or sizes.size_of(symbol) in self.solved:
            return super()._resolve_symbol(symbol)
        result, *others = members = [*map(self.resolve, parts_of(source))]
        if source.members == set(members):
            return sizes.size_of(symbol)
        for other in others:
            merged = self.broadcast(result, other)
            result = result if merged is None else merged
        return self.resolve(result)

    def _negative_part(self, size: Size) -> Expr | None:
        """If the size is an element of a tensor."""
        for symbol in sizes.symbols(size):
            source = self.sources[symbol]
            if isinstance(source, Element) and size == self.element(source.tensor, source.index):
                return self.size_from(attrs.evolve(source, is_negated=True))
        return None

    def element(self, tensor: Value, index: int) -> Size:
        positive, negative = (self.size_from(Element(tensor, index, s)) for s in (False, True))
        return positive - negative

    @contextlib.contextmanager
    def for_a_body(self) -> Iterator[int]:
        """What is learnt meanwhile holds only if the body runs. Gives its first serial."""
        before = dict(self.solved), dict(self._answers)
        try:
            yield next_serial()
        finally:
            self.solved, self._answers = before


def _is_clamped(size: Expr, whole: Expr) -> bool:
    """Whether it is `whole` up to a limit, as a slice of a table of positions is."""
    limit = sizes.substitute(size, lambda _: _BEYOND_ALL_SIZES)
    return size != whole and limit != 0 and size == sizes.minimum(whole, limit)


def parts_of(source: Source) -> list[Size]:
    """The sizes that it is computed from."""
    match source:
        case Broadcast(members):
            return [*sorted(members, key=operator.attrgetter("key"))]
        case Choice():
            return [*attrs.astuple(source, recurse=False)]
    return [source] if isinstance(source, Expr) else []
