"""The preprocessing and the linear models of ai.onnx.ml, on numbers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError, ModelFormatError
from samediff.graph.dtypes import FLOAT32, FLOAT64, FLOATS, INT64, Array
from samediff.graph.operands import cast_to
from samediff.graph.variable import SDVariable
from samediff.importers.formats import ONNX
from samediff.importers.onnx.rules.layer_inputs import real
from samediff.importers.onnx.rules.operands import require_parallel
from samediff.importers.onnx.rules.scores import Transform, as_batch, best_labels, transformed
from samediff.importers.onnx.rules.tables import position_in
from samediff.ops.checks import checked


def _features(x: SDVariable) -> SDVariable:
    """These ops compute in float32, unless they are given float64."""
    return x if x.dtype == FLOAT64 else cast_to(x, FLOAT32)


@ONNX.rule("ai.onnx.ml.Scaler")
def scaler(
    x: SDVariable, *, offset: Sequence[float] = (0.0,), scale: Sequence[float] = (1.0,)
) -> SDVariable:
    return cast_to((_features(x) - offset) * scale, FLOAT32)


@ONNX.rule("ai.onnx.ml.Normalizer")
def normalizer(x: SDVariable, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> SDVariable:
    x = _features(x)
    measure = {"MAX": ops.base.max, "L1": ops.base.norm1, "L2": ops.base.norm2}[norm]
    divisor = measure(x, -1, keepdims=True)
    return cast_to(x / ops.base.where(divisor == 0, 1, divisor), FLOAT32)


@ONNX.rule("ai.onnx.ml.Binarizer")
def binarizer(x: SDVariable, *, threshold: float = 0.0) -> SDVariable:
    return cast_to(real(x) > threshold, x.dtype)


@ONNX.rule("ai.onnx.ml.Imputer")
def imputer(
    x: SDVariable,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0.0,
    replaced_value_int64: int = 0,
) -> SDVariable:
    is_real = x.dtype in FLOATS
    replaced = replaced_value_float if is_real else replaced_value_int64
    if not (imputed := imputed_value_floats if is_real else imputed_value_int64s):
        raise ModelFormatError(f"expected values to impute for an input of {x.dtype}")
    return ops.base.where(ops.math.isnan(x) if np.isnan(replaced) else x == replaced, imputed, x)


@ONNX.rule("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(x: SDVariable, indices: SDVariable) -> SDVariable:
    return ops.base.gather(as_batch(x), ops.base.flatten(indices), -1)


@ONNX.rule("ai.onnx.ml.FeatureVectorizer")
def join_features(*xs: SDVariable, inputdimensions: Sequence[int]) -> SDVariable:
    """Each input is cut, or filled up with zeros, to its stated width."""
    require_parallel("inputs", xs, inputdimensions)
    parts = []
    for x, width in zip(xs, inputdimensions, strict=True):
        rows = cast_to(ops.base.flatten(as_batch(x), 1), FLOAT32)
        fits = rows.sizes[1] == width
        parts.append(rows if fits else ops.nn.pad(rows, [(0, 0), (0, width)])[:, :width])
    return ops.base.concat(parts, 1)


@ONNX.rule("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(x: SDVariable, *, cats_int64s: Sequence[int], zeros: int = 1) -> SDVariable:
    codes = cast_to(x, INT64)[..., None]
    hot = codes == cats_int64s
    if not zeros:
        problem = "expected one of the model's categories, got {value}"
        is_category = ops.base.any(hot, -1, keepdims=True)
        hot = checked(codes, is_category, ArgumentError.__name__, problem) == cats_int64s
    return cast_to(hot, FLOAT32)


def _one_form(
    what: str, tensor: Array | None, integers: Sequence[int], floats: Sequence[float]
) -> Array:
    if tensor is None and not integers and not floats:
        raise ModelFormatError(f"expected {what} as integers, floats or a tensor")
    if tensor is not None:
        return tensor.ravel()
    return np.array(integers, INT64) if integers else np.array(floats, FLOAT32)


@ONNX.rule("ai.onnx.ml.LabelEncoder", since=2)
def label_encoder(
    x: SDVariable,
    *,
    keys_tensor: Array | None = None,
    keys_int64s: Sequence[int] = (),
    keys_floats: Sequence[float] = (),
    values_tensor: Array | None = None,
    values_int64s: Sequence[int] = (),
    values_floats: Sequence[float] = (),
    default_tensor: Array | None = None,
    default_int64: int = -1,
    default_float: float = -0.0,
    default_string: str = "",  # It goes with values that are strings, and those are refused.
) -> SDVariable:
    keys = _one_form("keys", keys_tensor, keys_int64s, keys_floats)
    values = _one_form("values", values_tensor, values_int64s, values_floats)
    require_parallel("keys and values", keys, values)
    by_kind = default_float if values.dtype in FLOATS else default_int64
    default = np.array(by_kind if default_tensor is None else default_tensor, values.dtype)
    return ops.base.gather(np.append(values, default), position_in(keys.astype(x.dtype), x))


def _affine(
    x: SDVariable, coefficients: Sequence[float], intercepts: Sequence[float], rows: int
) -> SDVariable:
    if rows < 1 or len(coefficients) % rows:
        raise ModelFormatError(
            f"expected {rows} rows of coefficients, got {len(coefficients)} in all"
        )
    x = _features(as_batch(x))
    weights = np.array(coefficients, x.dtype).reshape(rows, -1)
    return ops.nn.linear(x, weights, intercepts or None)


@ONNX.rule("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: SDVariable,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: Transform = "NONE",
) -> SDVariable:
    scores = _affine(x, coefficients, intercepts, targets)
    return cast_to(transformed(scores, post_transform), FLOAT32)


@ONNX.rule("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    x: SDVariable,
    *,
    coefficients: Sequence[float],
    classlabels_ints: Sequence[int],
    intercepts: Sequence[float] = (),
    multi_class: int = 0,  # How it was trained. The transform says how it predicts.
    post_transform: Transform = "NONE",
) -> tuple[SDVariable, SDVariable]:
    rows = len(intercepts or classlabels_ints)
    scores = _affine(x, coefficients, intercepts, rows)
    if rows == 1 and len(classlabels_ints) == 2:
        scores = ops.base.concat([-scores, scores], 1)
    labels = best_labels(scores, classlabels_ints)
    return labels, cast_to(transformed(scores, post_transform), FLOAT32)
