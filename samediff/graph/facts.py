"""Questions about sizes, and the record of their answers."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

import attrs

from samediff.graph import sizes
from samediff.graph.sizes import Expr, Size, SizeValues, Symbol

Definition: TypeAlias = Callable[[SizeValues], int]


@attrs.frozen
class Guard:
    """An answer that a plan relies on: whether a size is zero, or whether it is zero or more."""

    size: Expr
    is_equality: bool
    answer: bool

    def holds(self, values: SizeValues) -> bool:
        value = sizes.evaluate(self.size, values)
        return (value == 0 if self.is_equality else value >= 0) == self.answer


class Facts:
    """Answers questions about sizes with True, False, or None where it cannot tell.

    While declaring, only algebra gives answers. While planning, `values` holds the sizes of the
    feeds at hand, and each answer that needed them is kept as a guard.
    """

    def __init__(self) -> None:
        self.values: dict[Symbol, int] = {}
        self.guards: dict[Guard, None] = {}
        self.solved: dict[Expr, Size] = {}
        self.definitions: dict[Symbol, Definition] = {}
        self._abbreviations: dict[Expr, Expr] = {}
        self._merged: Counter[Size] = Counter()

    def open_size(self, value: int, name: str | None = None) -> Expr:
        """A new open size that has `value` for the feeds at hand."""
        symbol = Symbol(name)
        self.values[symbol] = value
        return sizes.size_of(symbol)

    def define(self, definition: Definition) -> Expr:
        """A new size that follows from those before it."""
        symbol = Symbol()
        self.values[symbol], self.definitions[symbol] = definition(self.values), definition
        return sizes.size_of(symbol)

    def abbreviate(self, size: Expr) -> Expr:
        """A symbol for a long size. Slices of slices would otherwise grow it exponentially."""
        if not size.is_long:
            return size
        if size not in self._abbreviations:
            definition = functools.partial(sizes.evaluate, size)
            is_bound = self.is_bound(size)
            self._abbreviations[size] = self.define(definition) if is_bound else sizes.open_size()
        return self._abbreviations[size]

    def starts(self, lengths: Iterable[Size]) -> Iterator[Size]:
        """Where each part begins when they are laid end to end."""
        start: Size = 0
        for length in lengths:
            yield start
            start += length
            if isinstance(start, Expr) and start.is_long and self.is_bound(start):
                start = self.abbreviate(start)

    def is_bound(self, size: Size) -> bool:
        return isinstance(size, int) or all(s in self.values for s in sizes.symbols(size))

    def current(self, size: Size) -> Size:
        """The size as it is for the feeds at hand. For messages: it leaves no guard."""
        return sizes.evaluate(size, self.values) if self.is_bound(size) else size

    def pinned(self, shape: Sequence[Size]) -> list[Size]:
        """The sizes as they are for the feeds at hand. The plan then holds for no others."""
        numbers = {size: self.current(size) for size in shape}
        for size, number in numbers.items():
            self.equal(size, number)
        return [*map(numbers.__getitem__, shape)]

    def resolve(self, size: Size) -> Size:
        """The size in terms of what the equalities found so far leave open."""
        if isinstance(size, int) or not self.solved:
            return size
        size = self.solved.get(size, size)
        size = sizes.substitute(size, self._resolve_symbol)
        return self.solved.get(size, size) if isinstance(size, Expr) else size

    def _resolve_symbol(self, symbol: Symbol) -> Size:
        size = sizes.size_of(symbol)
        return self.resolve(self.solved[size]) if size in self.solved else size

    def equal(self, a: Size, b: Size) -> bool | None:
        if a == b:
            return True
        a, b = self.resolve(a), self.resolve(b)
        difference = a - b
        if isinstance(difference, int):
            return difference == 0
        answer = self._ask(difference, is_equality=True)
        if answer:
            self._solve(a, b)
        return answer

    def at_most(self, a: Size, b: Size) -> bool | None:
        slack = self.resolve(b - a)
        if isinstance(slack, int):
            return slack >= 0
        return sizes.never_negative(slack) or self._ask(slack, is_equality=False)

    def by_sign(self, size: Size, if_not_negative: Size, if_negative: Size) -> Size:
        """One of two sizes. Where the sign is not known, nor is the result."""
        answer = self.at_most(0, size)
        return sizes.open_size() if answer is None else if_not_negative if answer else if_negative

    def broadcast(self, a: Size, b: Size) -> Size | None:
        """The size to which both broadcast, or None if there is none."""
        if a == 1:
            return b
        if b == 1 or (equal := self.equal(a, b)):
            return a
        a_is_one, b_is_one = self.equal(a, 1), self.equal(b, 1)
        if a_is_one or b_is_one:
            return b if a_is_one else a
        if equal is False and a_is_one is False and b_is_one is False:
            return None
        if a_is_one is False or b_is_one is False:
            return a if a_is_one is False else b
        # The inputs of an imported model give one name to sizes that need not be equal.
        first, second = (s.name if s else None for s in map(sizes.as_symbol, (a, b)))
        return sizes.open_size(first if first == second else None)

    def _ask(self, size: Expr, *, is_equality: bool) -> bool | None:
        if not self.is_bound(size):
            return None
        answer = Guard(size, is_equality, True).holds(self.values)
        self.guards[Guard(size, is_equality, answer)] = None
        return answer

    def _solve(self, a: Size, b: Size) -> None:
        """Spell one side as the other from now on, where that cannot go round in circles."""
        # The size that more are spelt as stays, so that none is spelt anew more than log n times.
        if self._merged[b] > self._merged[a] and sizes.as_symbol(a):
            a, b = b, a
        for old, new in ((b, a), (a, b)):
            if isinstance(old, int):
                continue
            symbol = sizes.as_symbol(old)
            if isinstance(new, int) or (symbol and symbol not in set(sizes.symbols(new))):
                self.solved[old] = new
                self._merged[new] += 1 + self._merged[old]
                return
