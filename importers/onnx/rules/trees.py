"""The tree ensembles of ai.onnx.ml. Hit rates only describe the training data, and go unread."""

from collections.abc import Sequence
from typing import Any, Literal, get_args

import attrs
import numpy as np

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, widened
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.forests import MEMBER, MODES, Aggregate, Forest, Votes
from samediff.importers.onnx.rules.operands import (
    Floats,
    Numbers,
    require_indices,
    require_parallel,
)
from samediff.importers.onnx.rules.scores import Transform, as_batch, best_labels, transformed
from samediff.importers.rules import AttributeGroup


def _reals(plain: Floats, tensor: Array | None, x: SDVariable) -> Array:
    """An attribute that has two forms, in the dtype in which to compute."""
    values = np.array(plain, FLOAT32) if tensor is None else tensor.ravel()
    return values.astype(FLOAT64 if FLOAT64 in (x.dtype, values.dtype) else FLOAT32)


@attrs.frozen(kw_only=True)
class _NumberedNodes(AttributeGroup):
    """Nodes that go by a tree's number and their own. A tree's root is its first node."""

    nodes_treeids: Numbers
    nodes_nodeids: Numbers
    nodes_featureids: Numbers
    nodes_modes: Sequence[str]
    nodes_truenodeids: Numbers
    nodes_falsenodeids: Numbers
    nodes_missing_value_tracks_true: Numbers = ()
    nodes_values: Floats = ()
    nodes_values_as_tensor: Array | None = None
    nodes_hitrates: Floats = ()
    nodes_hitrates_as_tensor: Array | None = None

    def forest(
        self,
        x: SDVariable,
        vote_trees: Numbers,
        vote_ids: Numbers,
        targets: Numbers,
        weights: Array,
    ) -> Forest:
        trees, ids, modes = self.nodes_treeids, self.nodes_nodeids, self.nodes_modes
        features, branches = (
            self.nodes_featureids,
            (self.nodes_truenodeids, self.nodes_falsenodeids),
        )
        thresholds = _reals(self.nodes_values, self.nodes_values_as_tensor, x)
        missing_is_true = self.nodes_missing_value_tracks_true or [0] * len(ids)
        require_parallel(
            "nodes", trees, ids, features, thresholds, modes, missing_is_true, *branches
        )
        require_parallel("votes", vote_trees, vote_ids, targets, weights)
        if unknown := set(modes) - {*MODES[:MEMBER], "LEAF"}:
            raise ModelFormatError(f"expected a node's mode, got {min(unknown)!r}")
        position = {key: i for i, key in enumerate(zip(trees, ids, strict=True))}
        is_leaf = np.array([mode == "LEAF" for mode in modes], bool)

        def found(in_trees: Numbers, numbers: Numbers) -> Array:
            try:
                keys = zip(in_trees, numbers, strict=True)
                return np.array([position[key] for key in keys], INT64)
            except KeyError as error:
                tree, number = error.args[0]
                raise ModelFormatError(f"expected tree {tree} to have a node {number}") from None

        if_true, if_false = (found(trees, np.where(is_leaf, ids, b).tolist()) for b in branches)
        return Forest(
            np.unique(np.array(trees, INT64), return_index=True)[1],
            np.where(is_leaf, 0, np.array(features, INT64)),
            thresholds,
            np.array([0 if mode == "LEAF" else MODES.index(mode) for mode in modes], INT64),
            np.array(missing_is_true, bool),
            if_true,
            if_false,
            Votes(found(vote_trees, vote_ids), np.array(targets, INT64), weights),
        )


def _plus(scores: SDVariable, base: Array) -> SDVariable:
    return scores + base.astype(scores.dtype) if base.size else scores


@ONNX.rule("ai.onnx.ml.TreeEnsembleRegressor")
def regressor(
    x: SDVariable,
    *,
    n_targets: int,
    nodes: _NumberedNodes,
    target_treeids: Numbers,
    target_nodeids: Numbers,
    target_ids: Numbers,
    target_weights: Floats = (),
    target_weights_as_tensor: Array | None = None,
    base_values: Floats = (),
    base_values_as_tensor: Array | None = None,
    aggregate_function: Aggregate = "SUM",
    post_transform: Transform = "NONE",
) -> SDVariable:
    weights = _reals(target_weights, target_weights_as_tensor, x)
    forest = nodes.forest(x, target_treeids, target_nodeids, target_ids, weights)
    scores = forest.scores(as_batch(x), n_targets, aggregate_function)
    scores = _plus(scores, _reals(base_values, base_values_as_tensor, x))
    return cast_to(transformed(scores, post_transform), FLOAT32)


@ONNX.rule("ai.onnx.ml.TreeEnsembleClassifier")
def classifier(
    x: SDVariable,
    *,
    nodes: _NumberedNodes,
    class_treeids: Numbers,
    class_nodeids: Numbers,
    class_ids: Numbers,
    classlabels_int64s: Numbers,
    class_weights: Floats = (),
    class_weights_as_tensor: Array | None = None,
    base_values: Floats = (),
    base_values_as_tensor: Array | None = None,
    post_transform: Transform = "NONE",
) -> tuple[SDVariable, SDVariable]:
    weights = _reals(class_weights, class_weights_as_tensor, x)
    base = _reals(base_values, base_values_as_tensor, x)
    # Exporters score only the second of two classes, under whichever number.
    is_binary = len(classlabels_int64s) == 2 and len(set(class_ids)) == 1
    classes = (0,) * len(class_ids) if is_binary else class_ids
    forest = nodes.forest(x, class_treeids, class_nodeids, classes, weights)
    if is_binary:
        second = _plus(
            forest.scores(as_batch(x), 1), base[class_ids[0] if base.size > 1 else 0 :][:1]
        )
        is_probability = post_transform in ("NONE", "PROBIT") and (weights >= 0).all()
        scores = ops.base.concat([1 - second if is_probability else -second, second], 1)
    else:
        scores = _plus(forest.scores(as_batch(x), len(classlabels_int64s)), base)
    labels = best_labels(scores, classlabels_int64s)
    return labels, cast_to(transformed(scores, post_transform), FLOAT32)


def _sets(values: Array | None, count: int) -> list[Array]:
    """Each set ends at a NaN."""
    values = np.zeros(0) if values is None else values.ravel()
    parts = np.split(values, np.flatnonzero(np.isnan(values)) + 1) if values.size else []
    sets = [part[~np.isnan(part)] for part in parts if part.size]
    if len(sets) != count:
        raise ModelFormatError(f"expected {count} sets of membership values, got {len(sets)}")
    return sets


@ONNX.rule("ai.onnx.ml.TreeEnsemble")
def ensemble(
    x: SDVariable,
    *,
    tree_roots: Numbers,
    nodes_featureids: Numbers,
    nodes_splits: Array,
    nodes_modes: Array,
    nodes_truenodeids: Numbers,
    nodes_trueleafs: Numbers,
    nodes_falsenodeids: Numbers,
    nodes_falseleafs: Numbers,
    leaf_targetids: Numbers,
    leaf_weights: Array,
    n_targets: int | None = None,
    nodes_missing_value_tracks_true: Numbers = (),
    nodes_hitrates: Array | None = None,
    membership_values: Array | None = None,
    aggregate_function: Literal[0, 1, 2, 3] = 1,
    post_transform: Literal[0, 1, 2, 3, 4] = 0,
) -> SDVariable:
    inner, wide = len(nodes_modes), widened(x.dtype)
    missing_is_true = nodes_missing_value_tracks_true or [0] * inner
    branches = nodes_truenodeids, nodes_trueleafs, nodes_falsenodeids, nodes_falseleafs
    require_parallel(
        "nodes", nodes_modes, nodes_featureids, nodes_splits, missing_is_true, *branches
    )
    require_parallel("leaves", leaf_targetids, leaf_weights)
    leaves, roots = inner + np.arange(len(leaf_weights)), np.array(tree_roots, INT64)
    require_indices("roots", roots, inner)

    def with_leaves(values: Any, dtype: DType) -> Array:
        return np.pad(np.asarray(values, dtype), (0, len(leaves)))

    def successors(numbers: Numbers, are_leaves: Numbers) -> Array:
        given, is_leaf = np.array(numbers, INT64), np.array(are_leaves, bool)
        require_indices("leaves", given[is_leaf], len(leaves))
        require_indices("nodes", given[~is_leaf], inner)
        return np.concatenate([given + inner * is_leaf, leaves])

    forest = Forest(
        roots,
        with_leaves(nodes_featureids, INT64),
        with_leaves(np.where(nodes_modes == MEMBER, np.nan, nodes_splits), wide),
        with_leaves(nodes_modes, INT64),
        with_leaves(missing_is_true, np.dtype(bool)),
        successors(*branches[:2]),
        successors(*branches[2:]),
        Votes(leaves, np.array(leaf_targetids, INT64), leaf_weights.astype(wide)),
        _sets(membership_values, nodes_modes.tolist().count(MEMBER)),
    )
    targets = max(leaf_targetids, default=0) + 1 if n_targets is None else n_targets
    scores = forest.scores(as_batch(x), targets, get_args(Aggregate)[aggregate_function])
    return cast_to(transformed(scores, get_args(Transform)[post_transform]), x.dtype)
