"""The distinct slices of a tensor."""

from samediff import ops
from samediff.graph.sizes import product
from samediff.graph.types import normalize_axis
from samediff.graph.variable import SDVariable
from samediff.importers.rules import fixed


def ranks(x: SDVariable) -> SDVariable:
    """For each element, how many are smaller."""
    return ops.base.searchsorted(ops.base.sort(x, axis=None), x)


def _slice_keys(x: SDVariable, axis: int) -> SDVariable:
    """A number for each slice, in lexicographic order. Each round merges columns in pairs."""
    if x.rank == 1:
        return x
    others = [i for i in range(x.rank) if i != axis]
    width = fixed(product(x.sizes[i] for i in others))
    keys = ops.base.flatten(ops.base.transpose(x, [axis, *others]), 1)
    while width > 1:
        digits = ops.nn.pad(ranks(keys), [(0, 0), (0, width % 2)])
        keys, width = digits[:, ::2] * ops.base.size(keys) + digits[:, 1::2], (width + 1) // 2
    return ops.base.sum(keys, 1)


def distinct_slices(x: SDVariable, axis: int, *, ascending: bool) -> list[SDVariable]:
    """The slices, where each first occurs, which of them each slice of `x` is, and their counts.

    Unless `ascending`, they come in the order of their first occurrence.
    """
    axis = normalize_axis(axis, x.rank)
    _, first, inverse, counts = ops.base.unique(
        _slice_keys(x, axis), return_index=True, return_inverse=True, return_counts=True
    )
    if not ascending:
        order = ops.base.argsort(first)
        first, counts, inverse = first[order], counts[order], ops.base.argsort(order)[inverse]
    return [ops.base.gather(x, first, axis), first, inverse, counts]
