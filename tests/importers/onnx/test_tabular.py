"""The numeric ops of ai.onnx.ml, and counting n-grams."""

import numpy as np
import pytest

from samediff import ArgumentError, ModelFormatError, UnsupportedOpError
from samediff.importers import import_onnx
from tests.importers.onnx.support import Const, check, one_node
from tests.support import normal

X = normal(6, 3, dtype="float32")
GAPS = np.where(X > 0.8, np.nan, X.round())
CODES = np.array([[4, -2, 7], [0, 4, 9]])
TRANSFORMS = pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"])


@pytest.mark.parametrize(
    ("op_type", "x", "attributes"),
    [
        ("Scaler", X, {"offset": [1.0, 2.0, 3.0], "scale": [2.0, 0.5, -1.0]}),
        ("Scaler", CODES, {"offset": [1.0], "scale": [0.5]}),
        ("Normalizer", X * np.float32([[0], *[[1]] * 5]), {"norm": "L2"}),
        ("Normalizer", CODES, {"norm": "L1"}),
        ("Normalizer", X[0], {}),
        ("Binarizer", X, {"threshold": 0.3}),
        (
            "Imputer",
            GAPS,
            {"imputed_value_floats": [5.0, 6.0, 7.0], "replaced_value_float": np.nan},
        ),
        ("Imputer", CODES, {"imputed_value_int64s": [1], "replaced_value_int64": 4}),
        ("OneHotEncoder", CODES, {"cats_int64s": [7, 4, 0]}),
        ("LabelEncoder", CODES, {"keys_int64s": [9, 4, -2], "values_floats": [0.5, 1.5, 2.5]}),
        ("LabelEncoder", GAPS, {"keys_floats": [np.nan, 0.0], "values_int64s": [8, 3]}),
        ("FeatureVectorizer", CODES, {"inputdimensions": [5]}),
        (
            "LinearRegressor",
            X,
            {"coefficients": [1.0, -2.0, 3.0] * 2, "intercepts": [1.0, 0.0], "targets": 2},
        ),
    ],
)
def test_preprocessing(op_type, x, attributes):
    check(f"ai.onnx.ml.{op_type}", x, opsets={"ai.onnx.ml": 4}, **attributes)


def test_selecting_and_joining_features():
    check("ai.onnx.ml.ArrayFeatureExtractor", X, np.array([[2], [0]]), gradient=True)
    check("ai.onnx.ml.ArrayFeatureExtractor", CODES[0], Const([1, 1]))
    check("ai.onnx.ml.FeatureVectorizer", X, X, inputdimensions=[2, 3])


def test_labels_as_tensors_and_a_repeated_key():
    tensors = {"keys_tensor": np.int32([4, 0, 4]), "values_tensor": np.int16([1, 2, 3])}
    expected = [np.int16([[3, 5, 5], [2, 3, 5]])]
    x, default = CODES.astype("int32"), np.int16([5])
    check("ai.onnx.ml.LabelEncoder", x, default_tensor=default, expected=expected, **tensors)


def test_an_unknown_category_can_be_an_error():
    with pytest.raises(ArgumentError, match="categories, got -2"):
        check("ai.onnx.ml.OneHotEncoder", CODES, cats_int64s=[4], zeros=0, expected=[X])


@TRANSFORMS
def test_linear_classifier(transform):
    weights = {"coefficients": [*X[:2].ravel().tolist(), 0, 0, 0], "intercepts": [0.1, -0.2, 0]}
    weights |= {"classlabels_ints": [7, 3, 5], "post_transform": transform}
    check("ai.onnx.ml.LinearClassifier", X, outputs=2, gradient=True, **weights)


def test_probit_is_exact_where_onnx_runtime_approximates():
    shares = np.float32([[0.025], [0.5], [0.841345]])
    how = {"coefficients": [1.0], "post_transform": "PROBIT"}
    check(
        "ai.onnx.ml.LinearRegressor", shares, expected=[np.float32([[-1.959964], [0], [1]])], **how
    )
    check("ai.onnx.ml.LinearRegressor", shares, tolerance=2e-3, **how)


def trees(prefix, targets, weights):
    """Two trees with all the kinds of test between them, and a third that is one leaf."""
    modes = ["LEQ", "GT", "NEQ", *[None] * 4, "GTE", "LT", "EQ", *[None] * 5]
    leaves = [(tree, leaf) for tree in (0, 5) for leaf in range(3, 7)] + [(6, 0)]
    leaves += [(0, 3)] * (targets > 1)  # A second vote.
    return {
        "nodes_treeids": [0] * 7 + [5] * 7 + [6],
        "nodes_nodeids": [*range(7), *range(7), 0],
        "nodes_featureids": [0, 1, 2, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 0, 0],
        "nodes_modes": [f"BRANCH_{mode}" if mode else "LEAF" for mode in modes],
        "nodes_values": [0.0] * 15,
        "nodes_truenodeids": [1, 3, 5, 0, 0, 0, 0] * 2 + [0],
        "nodes_falsenodeids": [2, 4, 6, 0, 0, 0, 0] * 2 + [0],
        "nodes_missing_value_tracks_true": [1, 0] * 7 + [0],
        f"{prefix}_treeids": [tree for tree, _ in leaves],
        f"{prefix}_nodeids": [leaf for _, leaf in leaves],
        f"{prefix}_ids": [i % targets for i in [*range(9), 1][: len(leaves)]],
        f"{prefix}_weights": weights[: len(leaves)].tolist(),
    }


ROWS = np.float32([*np.ndindex(4, 4, 4)]) - 1
ROWS[ROWS == 2] = np.nan


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_tree_regressor(aggregate):
    for targets, base in [(3, {}), (1, {"base_values": [2.0]})]:
        forest = trees("target", targets, normal(10)) | base | {"aggregate_function": aggregate}
        check(
            "ai.onnx.ml.TreeEnsembleRegressor", ROWS, n_targets=targets, shapes=["open"], **forest
        )


@pytest.mark.parametrize(
    ("scored", "labels", "weights", "more"),
    [
        (3, [4, 2, 9], abs(normal(10)), {"post_transform": "SOFTMAX", "base_values": [0.1] * 3}),
        (1, [0, 1], abs(normal(10)) / 4, {}),
        (1, [0, 1], normal(10), {"post_transform": "LOGISTIC", "base_values": [0.3]}),
    ],
    ids=["three classes", "a forest's two", "boosting's two"],
)
def test_tree_classifier(scored, labels, weights, more):
    forest = trees("class", scored, weights)
    check(
        "ai.onnx.ml.TreeEnsembleClassifier",
        ROWS,
        outputs=2,
        classlabels_int64s=labels,
        **forest,
        **more,
    )


def test_trees_that_test_membership(cpu_sd):
    forest = {
        "tree_roots": [0, 2],
        "nodes_featureids": [0, 1, 2],
        "nodes_splits": np.float32([0, 0, 0]),
        "nodes_modes": np.uint8([6, 1, 6]),
        "nodes_truenodeids": [1, 0, 3],
        "nodes_trueleafs": [0, 1, 1],
        "nodes_falsenodeids": [2, 1, 4],
        "nodes_falseleafs": [1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 1],
        "leaf_weights": np.float32([1, 2, 4, 8, 16]),
        "membership_values": np.float32([1, -1, np.nan, 0, np.nan]),
        "n_targets": 2,
    }
    how = {"opsets": {"ai.onnx.ml": 5}, "shapes": ["open"], "backend": cpu_sd.backend}
    check("ai.onnx.ml.TreeEnsemble", ROWS, **how, **forest)


@pytest.mark.parametrize(
    ("change", "error", "problem"),
    [
        ({"nodes_truenodeids": [1, 0, 5, 0, 0, 0, 0] * 2 + [0]}, ModelFormatError, "cycles"),
        ({"nodes_truenodeids": [9] * 15}, ModelFormatError, "tree 0 to have a node 9"),
        ({"nodes_values": [0.0]}, ModelFormatError, "one length for the nodes"),
        ({"n_targets": 2}, ModelFormatError, "targets from 0 up to 2"),
        ({"post_transform": "CUBE"}, UnsupportedOpError, "CUBE"),
    ],
)
def test_malformed_trees_are_refused(change, error, problem):
    forest = trees("target", 3, normal(10)) | {"n_targets": 3} | change
    with pytest.raises(error, match=problem):
        import_onnx(one_node("ai.onnx.ml.TreeEnsembleRegressor", ROWS, **forest)[0])


@pytest.mark.parametrize(("mode", "shortest"), [("TF", 1), ("IDF", 2), ("TFIDF", 1)])
def test_ngrams(mode, shortest):
    tokens = np.random.default_rng(0).integers(0, 4, (3, 30), "int32")
    pool = {
        "pool_int64s": [2, 0, 0, 1, 0, 2, 1, 0, 0, 1, 2, 0, 1, 1, 2, 2, 2],
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [3, 0, 1, 2, 7, 6, 5, 4],
        "weights": [0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0],
    }
    how = {"mode": mode, "min_gram_length": shortest, "max_gram_length": 3, "max_skip_count": 2}
    check("TfIdfVectorizer", tokens, shapes=["open"], **pool, **how)
    check("TfIdfVectorizer", tokens[0, :2], shapes=["fixed"], **pool, **how)
