"""Sums of products over named axes, lowered to matrix products."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from samediff.errors import ArgumentError, ShapeError, UsageError
from samediff.graph.dtypes import NUMBERS
from samediff.graph.op import composite
from samediff.graph.signature import Name, Operand
from samediff.graph.sizes import Shape, Size, product, typical
from samediff.graph.types import (
    as_integer,
    broadcast_shapes,
    describe,
    may_be_equal,
    normalize_axes,
)
from samediff.graph.variable import SDVariable
from samediff.ops.matrices.diagonals import diagonal
from samediff.ops.primitives.contract import contract
from samediff.ops.primitives.reduce import reduce
from samediff.ops.primitives.views import permute, regroup

Label: TypeAlias = str | int
"""A letter, or the place of an axis under the ellipsis, counted from -1 backwards."""

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


class _Factor(NamedTuple):
    """A tensor with a different label for each axis."""

    tensor: SDVariable
    labels: Sequence[Label]

    def sizes(self, labels: Sequence[Label]) -> Shape:
        return tuple(self.tensor.sizes[self.labels.index(label)] for label in labels)

    def ordered(self, labels: Sequence[Label]) -> SDVariable:
        return permute(self.tensor, [*map(self.labels.index, labels)])

    def only(self, kept: Collection[Label]) -> "_Factor":
        """Summed over the other labels."""
        labels = [label for label in self.labels if label in kept]
        axes = [i for i, label in enumerate(self.labels) if label not in kept]
        summed = reduce(self.tensor, "sum", axes) if axes else self.tensor
        return _Factor(regroup(summed, self.sizes(labels)), labels)


def _product(a: _Factor, b: _Factor, kept: Collection[Label]) -> _Factor:
    """The product, summed over the shared labels that are not kept."""
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [c for c in shared if c in kept], [c for c in shared if c not in kept]
    rows, columns = ([c for c in factor.labels if c not in shared] for factor in (a, b))
    if not inner:
        # Broadcasting along the larger factor's own order moves nothing.
        if typical(product(a.tensor.sizes)) < typical(product(b.tensor.sizes)):
            a, b, columns = b, a, rows
        spread = [b.sizes([c])[0] if c in shared else 1 for c in a.labels]
        left = regroup(a.tensor, (*a.tensor.sizes, *[1] * len(columns)))
        right = b.ordered([*(c for c in a.labels if c in shared), *columns])
        return _Factor(left * regroup(right, (*spread, *b.sizes(columns))), [*a.labels, *columns])

    def matrices(factor: _Factor, down: list[Label], across: list[Label]) -> SDVariable:
        shape = *a.sizes(batch), product(factor.sizes(down)), product(factor.sizes(across))
        return regroup(factor.ordered([*batch, *down, *across]), shape)

    result = contract(matrices(a, rows, inner), matrices(b, inner, columns))
    shape = *a.sizes([*batch, *rows]), *b.sizes(columns)
    return _Factor(regroup(result, shape), [*batch, *rows, *columns])


@composite(dtypes=NUMBERS)
def tensordot(
    a: Operand,
    b: Operand,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    name: Name = None,
) -> SDVariable:
    """The sum of products over pairs of axes. The other axes of `a` and then of `b` remain.

    `axes` is the axes of `a` and those of `b`, or a count of the last of `a` and the first of `b`.

    >>> SameDiff().tensordot([[1, 2], [3, 4]], [10, 1], axes=(0, 0)).eval().tolist()
    [13, 24]
    """
    if not isinstance(axes, Sequence):
        if as_integer(axes, "axes") < 0:
            raise ArgumentError(f"expected a count of 0 or more axes, got {axes}")
        axes = range(-axes, 0), range(axes)
    if len(axes) != 2:
        raise ArgumentError(f"expected the axes of a and the axes of b, got {axes}")
    facts, ours, theirs = a.graph.facts, *map(normalize_axes, axes, (a.rank, b.rank))
    summed = [a.sizes[i] for i in ours], [b.sizes[i] for i in theirs]
    if not may_be_equal(facts, *summed):
        raise ShapeError(
            "expected equal sizes along the summed axes, "
            f"got {describe(facts, summed[0])} and {describe(facts, summed[1])}"
        )
    paired = dict(zip(theirs, ours, strict=True))
    left, right = range(a.rank), [paired.get(i, a.rank + i) for i in range(b.rank)]
    kept = [label for label in (*left, *right) if label not in ours]
    return _product(_Factor(a, left), _Factor(b, right), kept).ordered(kept)


def _split(term: str, equation: str) -> tuple[str, bool, str]:
    if not (match := _TERM.fullmatch(term)):
        raise ArgumentError(
            f"expected terms of letters with at most one '...', got {term!r} in {equation!r}"
        )
    return match[1], bool(match[2]), match[3]


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand, and those of the result."""
    left, arrow, right = "".join(equation.split()).partition("->")
    if len(terms := left.split(",")) != len(ranks):
        raise ArgumentError(f"expected {len(terms)} operands for {equation!r}, got {len(ranks)}")
    inputs: list[list[Label]] = []
    for term, rank in zip(terms, ranks, strict=True):
        front, has_ellipsis, back = _split(term, equation)
        spare = rank - len(front + back)
        if spare < 0 or (spare and not has_ellipsis):
            raise ShapeError(f"expected an operand with the axes {term!r}, got one of rank {rank}")
        inputs.append([*front, *range(-spare, 0), *back])
    counts = Counter(itertools.chain(*inputs))
    unnamed = sorted(label for label in counts if isinstance(label, int))
    if not arrow:
        return inputs, [
            *unnamed,
            *sorted(c for c in counts if isinstance(c, str) and counts[c] < 2),
        ]
    front, has_ellipsis, back = _split(right, equation)
    if len(set(front + back) & counts.keys()) < len(front + back):
        raise ArgumentError(f"expected distinct letters of the operands after '->', got {right!r}")
    return inputs, [*front, *(unnamed if has_ellipsis else ()), *back]


def _without_repeats(x: SDVariable, labels: Sequence[Label]) -> _Factor:
    """A label that occurs twice takes a diagonal."""
    facts = x.graph.facts
    for label in dict.fromkeys(labels):
        while len(pair := [i for i, other in enumerate(labels) if other == label][:2]) == 2:
            sizes = [x.sizes[i] for i in pair]
            if facts.equal(*sizes) is False:
                raise ShapeError(
                    f"expected equal sizes for a repeated {label!r}, got {describe(facts, sizes)}"
                )
            others = [i for i in range(x.rank) if i not in pair]
            x, labels = diagonal(permute(x, others + pair)), [*(labels[i] for i in others), label]
    return _Factor(x, labels)


def _sizes_by_label(factors: Sequence[_Factor]) -> dict[Label, Size]:
    facts = factors[0].tensor.graph.facts
    found: dict[Label, Size] = {}
    for tensor, labels in factors:
        for label, size in zip(labels, tensor.sizes, strict=True):
            try:
                (found[label],) = broadcast_shapes(facts, (found.get(label, 1),), (size,))
            except ShapeError:
                raise ShapeError(
                    f"expected one size for {label if isinstance(label, str) else '...'!r}, "
                    f"got {describe(facts, (found[label], size))}"
                ) from None
    return found


def _needed(factors: Sequence[_Factor], besides: Collection[int], out: list[Label]) -> set[Label]:
    return set(out).union(*(f.labels for i, f in enumerate(factors) if i not in besides))


def _best_pair(
    factors: Sequence[_Factor], output: list[Label], sizes: dict[Label, Size]
) -> tuple[int, int]:
    """Greedily, the product that shrinks the data most. Outer products come last."""

    def volume(labels: set[Label]) -> int:
        return typical(product(sizes[label] for label in labels))

    def cost(pair: tuple[int, int]) -> tuple[bool, int, int]:
        a, b = (set(factors[i].labels) for i in pair)
        growth = volume((a | b) & _needed(factors, pair, output)) - volume(a) - volume(b)
        return a.isdisjoint(b), growth, volume(a | b)

    return min(itertools.combinations(range(len(factors)), 2), key=cost)


@composite(onnx_name="Einsum", tensorflow_name="Einsum", dtypes=NUMBERS)
def einsum(equation: str, operands: Sequence[Operand], *, name: Name = None) -> SDVariable:
    """The product of the operands, summed over the letters that the result does not have.

    Without ``->``, the result has the axes under ``...`` and then the letters that occur once, in
    alphabetical order. A letter twice in one operand takes a diagonal, and a size of 1 broadcasts.
    Operands are multiplied two at a time, in an order that keeps the partial results small.

    >>> SameDiff().einsum("ii,i->i", [[1, 2], [3, 4]], [10, 100]).eval().tolist()
    [10, 400]
    """
    if not isinstance(equation, str):
        raise UsageError(f"expected an equation such as 'ij,jk->ik', got {equation!r}")
    inputs, output = _parse(equation, [x.rank for x in operands])
    facts, factors = operands[0].graph.facts, [*map(_without_repeats, operands, inputs)]
    sizes = _sizes_by_label(factors)
    # An axis that broadcasts is as good as absent.
    factors = [
        f.only([c for c in f.labels if facts.equal(f.sizes([c])[0], sizes[c]) is not False])
        for f in factors
    ]
    factors = [f.only(_needed(factors, [i], output)) for i, f in enumerate(factors)]
    while len(factors) > 1:
        i, j = _best_pair(factors, output, sizes)
        # With the result's last axis among the columns, its rows need no gathering.
        a, b = sorted((factors[i], factors[j]), key=lambda f: set(output[-1:]) <= set(f.labels))
        factors[i] = _product(a, b, _needed(factors, (i, j), output))
        del factors[j]
    return regroup(factors[0].ordered(output), [sizes[label] for label in output])
