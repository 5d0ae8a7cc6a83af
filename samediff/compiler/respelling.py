"""Bringing a plan's types and keys up to date with the equalities between sizes."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any, TypeVar

from samediff.compiler.scopes import Scope
from samediff.graph import sizes
from samediff.graph.facts import Facts
from samediff.graph.sizes import Symbol
from samediff.graph.variable import SDVariable

K = TypeVar("K")


class Respelling:
    """Types and keys are filed under their symbols, so an equality costs only what it changes."""

    def __init__(self, facts: Facts, variables: dict[SDVariable, Scope]) -> None:
        self._facts, self._variables = facts, variables
        self._solved_count = self._variable_count = 0
        self._key_counts: Counter[Scope] = Counter()
        self._typed_with: dict[Symbol, dict[SDVariable, None]] = defaultdict(dict)
        self._keyed_with: dict[Symbol, dict[tuple[Scope, Hashable], None]] = defaultdict(dict)

    def catch_up(self, innermost: Scope) -> None:
        solved = self._facts.solved
        if self._solved_count == len(solved):
            return
        variables = _since(self._variable_count, self._variables)
        scopes = list(innermost.outwards())
        keys = [(s, key) for s in scopes for key in _since(self._key_counts[s], s.computed)]
        for symbol in _symbols(tuple(_since(self._solved_count, solved))):
            variables += self._typed_with.pop(symbol, ())
            keys += self._keyed_with.pop(symbol, ())
        for variable in variables:
            variable.type = variable.type.map_sizes(self._facts.resolve)
            for symbol in _symbols(variable.type.shape):
                self._typed_with[symbol][variable] = None
        for scope, key in keys:
            respelt = sizes.map_nested(key, self._facts.resolve)
            scope.computed.setdefault(respelt, scope.computed[key])
            for symbol in _symbols(respelt):
                self._keyed_with[symbol][scope, respelt] = None
        self._solved_count, self._variable_count = len(solved), len(self._variables)
        for scope in scopes:
            self._key_counts[scope] = len(scope.computed)


def _since(count: int, growing: dict[K, Any]) -> list[K]:
    """The keys after the first `count`, without a pass over those."""
    return list(itertools.islice(reversed(growing), len(growing) - count))[::-1]


def _symbols(nested: object) -> list[Symbol]:
    return [symbol for size in sizes.nested_expressions(nested) for symbol in sizes.symbols(size)]
