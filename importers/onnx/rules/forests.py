"""Decision trees as tables. All examples go down all trees together, one level at a time."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs
import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import Array
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.rules.operands import require_indices
from samediff.importers.onnx.rules.tables import position_in
from samediff.importers.rules import here

Aggregate: TypeAlias = Literal["AVERAGE", "SUM", "MIN", "MAX"]

# Whether each test holds for a feature that is below, at or above the threshold, or NaN.
_TESTS = {
    "BRANCH_LEQ": (1, 1, 0, 0),
    "BRANCH_LT": (1, 0, 0, 0),
    "BRANCH_GTE": (0, 1, 1, 0),
    "BRANCH_GT": (0, 0, 1, 0),
    "BRANCH_EQ": (0, 1, 0, 0),
    "BRANCH_NEQ": (1, 0, 1, 1),
    "BRANCH_MEMBER": (0, 1, 0, 0),
}
MODES = list(_TESTS)
MEMBER = MODES.index("BRANCH_MEMBER")
_BELOW, _AT, _ABOVE, _MISSING = _OUTCOMES = range(4)
_MOST_LEVELS = 4096


@attrs.frozen
class Votes:
    """Parallel vectors: a leaf adds a weight to a target. It may do so for several."""

    leaves: Array
    targets: Array
    weights: Array

    def by_node(self, nodes: int, unused: int) -> tuple[Array, Array]:
        """A row of targets and one of weights for each node, filled up with the target `unused`."""
        order = np.argsort(self.leaves, kind="stable")
        rows = self.leaves[order]
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        shape = nodes, columns.max(initial=0) + 1
        targets, weights = np.full(shape, unused), np.zeros(shape, self.weights.dtype)
        targets[rows, columns], weights[rows, columns] = self.targets[order], self.weights[order]
        return targets, weights


@attrs.frozen
class Forest:
    """The arrays but `roots` have an entry for each node. A leaf leads to itself either way.

    Attributes:
        thresholds: NaN for a node that tests membership.
        modes: Positions in `MODES`.
        members: A set of values for each node that tests membership, in their order.
    """

    roots: Array
    features: Array
    thresholds: Array
    modes: Array
    missing_is_true: Array
    if_true: Array
    if_false: Array
    votes: Votes
    members: Sequence[Array] = ()

    def scores(self, x: SDVariable, targets: int, aggregate: Aggregate = "SUM") -> SDVariable:
        """Of shape (examples, targets). A target that gets no vote has 0."""
        require_indices("targets", self.votes.targets, targets)
        leaves, examples = self._leaves(x), ops.base.size(x, 0)
        tables = self.votes.by_node(len(self.modes), targets)
        columns, weights = (ops.base.gather(table, leaves) for table in tables)
        cells = ops.base.arange(examples)[:, None, None] * (targets + 1) + columns
        reduction: Literal["min", "max", "sum"] = (
            "min" if aggregate == "MIN" else "max" if aggregate == "MAX" else "sum"
        )
        flat = ops.base.segment_reduce(weights, cells, examples * (targets + 1), reduction)
        result = ops.base.reshape(flat, [examples, targets + 1])[:, :targets]
        if reduction != "sum":
            return ops.base.where(ops.math.isinf(result), 0, result)
        return result / len(self.roots) if aggregate == "AVERAGE" else result

    def _leaves(self, x: SDVariable) -> SDVariable:
        """Of shape (examples, trees)."""
        require_indices("modes", self.modes, len(MODES))
        holds = np.array([*_TESTS.values()], bool)[self.modes]
        holds[:, _MISSING] |= self.missing_is_true
        following = np.where(holds, self.if_true[:, None], self.if_false[:, None]).ravel()
        # Each table becomes a constant once, for all levels.
        features, thresholds, successors = map(
            here().literal, (self.features, self.thresholds, following)
        )
        x = cast_to(x, self.thresholds.dtype)
        nodes = ops.base.broadcast_to(self.roots, [ops.base.size(x, 0), len(self.roots)])
        for _ in range(self._levels()):
            value, threshold = ops.base.take_along_axis(x, features[nodes], 1), thresholds[nodes]
            is_at = value == threshold
            if self.members:
                is_at = is_at | self._is_member(nodes, value)
            off = ops.base.where(value < threshold, _BELOW, _ABOVE)
            outcome = ops.base.where(
                is_at, _AT, ops.base.where(ops.math.isnan(value), _MISSING, off)
            )
            nodes = successors[nodes * len(_OUTCOMES) + outcome]
        return nodes

    def _is_member(self, nodes: SDVariable, value: SDVariable) -> SDVariable:
        """Each pair of a node and a value of its set is one key of a table."""
        owners = np.repeat(np.flatnonzero(self.modes == MEMBER), [*map(len, self.members)])
        values, codes = np.unique(np.concatenate(self.members), return_inverse=True)
        stride = len(values) + 1
        pairs = owners * stride + codes
        code = position_in(values.astype(value.dtype), value)
        return position_in(pairs, nodes * stride + code) < len(pairs)

    def _levels(self) -> int:
        level = self.roots
        for depth in range(_MOST_LEVELS + 1):
            inner = level[(self.if_true[level] != level) | (self.if_false[level] != level)]
            if not inner.size:
                return depth
            level = np.union1d(self.if_true[inner], self.if_false[inner])
        raise ModelFormatError(f"expected trees without cycles, of at most {_MOST_LEVELS} levels")
