"""Sizes: integers, or expressions over sizes that are known only at run time.

An expression is a polynomial in a canonical form, so sizes that are equal by algebra compare equal.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias, overload

_serials = itertools.count()
_LONGEST_KEY = 400
_MOST_QUOTIENT_TERMS = 64
_TYPICAL_SIZE = 256

# Planning does the same arithmetic on the same few sizes for each node.
_remembered = functools.lru_cache(maxsize=4096, typed=True)


class Symbol:
    """One open size, which is never negative."""

    __slots__ = ("key", "name")

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self.key = f"s{next(_serials):012d}"


class _Call:
    """A part of an expression that is not polynomial."""

    __slots__ = ("arguments", "function", "key")

    def __init__(self, function: Callable[..., Size], *arguments: Size) -> None:
        self.function = function
        self.arguments = arguments
        keys = (a.key if isinstance(a, Expr) else str(a) for a in arguments)
        self.key: str = f"{function.__name__}({','.join(keys)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Call) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


_Monomial: TypeAlias = "tuple[Symbol | _Call, ...]"


class Expr:
    """A size that holds at least one symbol. Arithmetic gives an `int` when they all cancel."""

    __slots__ = ("key", "symbol", "terms")

    def __init__(self, terms: Mapping[_Monomial, int]) -> None:
        keyed = sorted(("*".join(a.key for a in m), m) for m in terms)
        self.terms = {monomial: terms[monomial] for _, monomial in keyed}
        self.key: str = "+".join(f"{terms[monomial]}*{key}" for key, monomial in keyed)
        self.symbol: Symbol | None = None
        match list(self.terms.items()):
            case [((Symbol() as symbol,), 1)]:
                self.symbol = symbol

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def is_long(self) -> bool:
        return len(self.key) > _LONGEST_KEY

    def __add__(self, other: Size) -> Size:
        return self if other == 0 else _sum(self, other)

    def __mul__(self, other: Size) -> Size:
        return self if other == 1 else _product(self, other)

    def __radd__(self, other: int) -> Size:
        return self + other

    def __rmul__(self, other: int) -> Size:
        return self * other

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: int) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> Size:
        return floor_divide(other, self)

    def __repr__(self) -> str:
        def show(atom: Symbol | _Call) -> str:
            if isinstance(atom, Symbol):
                return atom.name or "?"
            form = "max({}, 0)" if atom.function is positive_part else "(({})//({}))"
            return form.format(*atom.arguments)

        products = [
            "*".join([str(factor)] * (factor != 1 or not monomial) + [*map(show, monomial)])
            for monomial, factor in sorted(self.terms.items(), key=lambda term: not term[0])
        ]
        return " + ".join(products).replace("+ -", "- ")


Size: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Size, ...]
SizeValues: TypeAlias = Mapping[Symbol, int]


def _terms(size: Size) -> Mapping[_Monomial, int]:
    return size.terms if isinstance(size, Expr) else {(): size}


def _from_terms(terms: Mapping[_Monomial, int]) -> Size:
    kept = {monomial: factor for monomial, factor in terms.items() if factor}
    return Expr(kept) if any(kept) else kept.get((), 0)


def total(sizes: Iterable[Size]) -> Size:
    """As `sum`, which would build an expression for each partial sum."""
    terms: dict[_Monomial, int] = defaultdict(int)
    for size in sizes:
        for monomial, factor in _terms(size).items():
            terms[monomial] += factor
    return _from_terms(terms)


@_remembered
def _sum(a: Expr, b: Size) -> Size:
    return total((a, b))


@_remembered
def _product(first: Expr, second: Size) -> Size:
    terms: dict[_Monomial, int] = defaultdict(int)
    for (m, a), (n, b) in itertools.product(first.terms.items(), _terms(second).items()):
        terms[tuple(sorted(m + n, key=lambda atom: atom.key))] += a * b
    return _from_terms(terms)


@_remembered
def size_of(symbol: Symbol) -> Expr:
    return Expr({(symbol,): 1})


def open_size(name: str | None = None) -> Expr:
    """A size that is equal to no other."""
    return size_of(Symbol(name))


def as_symbol(size: Size) -> Symbol | None:
    """The symbol that the size consists of, if it is nothing more."""
    return size.symbol if isinstance(size, Expr) else None


def symbols(size: Size) -> Iterator[Symbol]:
    for monomial in _terms(size):
        for atom in monomial:
            if isinstance(atom, Symbol):
                yield atom
            else:
                for argument in atom.arguments:
                    yield from symbols(argument)


def never_negative(size: Size) -> bool:
    """Whether the form of the size alone shows it to be zero or more."""
    for monomial, factor in _terms(size).items():
        match monomial:
            case (_Call() as call,) if factor < 0 and call.function is positive_part:
                # This is the smaller of two sizes.
                rest = size - Expr({monomial: factor})
                return never_negative(rest) and never_negative(rest + factor * call.arguments[0])
    return all(
        factor >= 0 and all(map(_atom_never_negative, monomial))
        for monomial, factor in _terms(size).items()
    )


def _atom_never_negative(atom: Symbol | _Call) -> bool:
    if isinstance(atom, Symbol) or atom.function is positive_part:
        return True
    return all(map(never_negative, atom.arguments))


def floor_divide(a: Size, b: Size) -> Size:
    """``a // b``, and 0 where ``b`` is 0."""
    if b == 0:
        return 0
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    terms = dict(_terms(a))
    constant = terms.pop((), 0)
    match list(terms.items()):
        # Dividing twice as once keeps the sizes in a strided network short.
        case [((_Call(arguments=(x, int(c))) as call,), 1)] if call.function is floor_divide:
            if isinstance(b, int) and b > 1 and c > 0:
                return floor_divide(x + constant * c, c * b)
    return _long_division(a, b)


@_remembered
def _long_division(a: Size, b: Size) -> Size:
    """It is of use only if it leaves nothing."""
    divisor, scale = _leading_term(b)
    quotient: Size = 0
    rest = a
    while rest != 0:
        monomial, factor = _leading_term(rest)
        is_endless = len(_terms(quotient)) > _MOST_QUOTIENT_TERMS
        if is_endless or factor % scale or Counter(divisor) - Counter(monomial):
            return Expr({(_Call(floor_divide, a, b),): 1})
        others = tuple((Counter(monomial) - Counter(divisor)).elements())
        term = _from_terms({others: factor // scale})
        quotient, rest = quotient + term, rest - term * b
    return quotient


def _leading_term(size: Size) -> tuple[_Monomial, int]:
    return max(_terms(size).items(), key=lambda term: (len(term[0]), [a.key for a in term[0]]))


@overload
def ceil_divide(a: int, b: int) -> int: ...
@overload
def ceil_divide(a: Size, b: int) -> Size: ...
def ceil_divide(a: Size, b: int) -> Size:
    exact = a // b
    return exact if exact * b == a else (a + b - 1) // b


def positive_part(size: Size) -> Size:
    """``max(size, 0)``. Minima and maxima are all spelt with it, so that equal ones cancel."""
    if isinstance(size, int):
        return max(size, 0)
    if never_negative(size):
        return size
    if never_negative(-size):
        return 0
    if next(reversed(size.terms.values())) < 0:
        return size + positive_part(-size)
    return Expr({(_Call(positive_part, size),): 1})


def maximum(a: Size, b: Size) -> Size:
    return b + positive_part(a - b)


def minimum(a: Size, b: Size) -> Size:
    return a - positive_part(a - b)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def substitute(size: Size, lookup: Callable[[Symbol], Size]) -> Size:
    if isinstance(size, int):
        return size
    if size.symbol is not None:
        return lookup(size.symbol)
    result: Size = 0
    for monomial, factor in size.terms.items():
        term: Size = factor
        for atom in monomial:
            if isinstance(atom, Symbol):
                term = term * lookup(atom)
            else:
                term = term * atom.function(*(substitute(a, lookup) for a in atom.arguments))
        result = result + term
    return result


def evaluate(size: Size, values: SizeValues) -> int:
    result = substitute(size, values.__getitem__)
    assert isinstance(result, int)
    return result


def map_nested(attribute: Any, function: Callable[[Expr], Size]) -> Any:
    """A shape or an attribute of a node, with the function applied to each expression in it."""
    if isinstance(attribute, tuple):
        return tuple([map_nested(item, function) for item in attribute])
    return function(attribute) if isinstance(attribute, Expr) else attribute


def evaluate_nested(attribute: Any, values: SizeValues) -> Any:
    return map_nested(attribute, lambda size: evaluate(size, values))


def nested_expressions(attribute: object) -> Iterator[Expr]:
    if isinstance(attribute, Expr):
        yield attribute
    elif isinstance(attribute, tuple):
        for item in attribute:
            yield from nested_expressions(item)


def typical(size: Size) -> int:
    """A guess for choices that affect only speed, so that they do not vary with the feeds."""
    result = substitute(size, lambda _: _TYPICAL_SIZE)
    assert isinstance(result, int)
    return result
