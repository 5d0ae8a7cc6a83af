"""Ops that pass their inputs on, perhaps after a check."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import FeedError, NotFiniteError, ShapeError
from samediff.graph.dtypes import DType
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType, describe, may_be_equal
from samediff.graph.variable import SDVariable
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import here
from samediff.importers.settings import decided
from samediff.ops.checks import checked
from samediff.ops.gradient_support import identity

DeclaredShape = tuple[int | None, ...] | None


@TENSORFLOW.rule("DeepCopy", "Snapshot", "RefIdentity", "GuaranteeConst", "DebugGradientIdentity")
def same(x: SDVariable) -> SDVariable:
    return x


@TENSORFLOW.rule("Copy", "CopyHost")
def copy(x: SDVariable, *, tensor_name: str = "", debug_ops_spec: Any = ()) -> SDVariable:
    return x


@TENSORFLOW.rule("PreventGradient")
def prevent_gradient(x: SDVariable, *, message: str = "") -> SDVariable:
    """It marks a gradient that TensorFlow lacks, and we have."""
    return x


@TENSORFLOW.rule("PlaceholderWithDefault")
def with_default(
    default: SDVariable, *, dtype: DType | None = None, shape: DeclaredShape = None
) -> SDVariable:
    """What is declared downstream must hold for any feed, and not just for the default."""
    declared = None if shape is None else tuple(open_size() if n is None else n for n in shape)
    return here().add_node(identity, [default], {}, [TensorType(default.dtype, declared)])[0]


@TENSORFLOW.rule("EnsureShape")
def ensure_shape(x: SDVariable, *, shape: DeclaredShape) -> SDVariable:
    if shape is None:
        return x
    facts = here().facts
    wanted = [n if size is None else size for size, n in zip(shape, x.sizes, strict=False)]
    if len(shape) != x.rank or not may_be_equal(facts, wanted, x.sizes):
        raise ShapeError(f"expected shape {shape}, got {describe(facts, x.sizes)}")
    for a, b in zip(wanted, x.sizes, strict=True):
        decided(facts.equal(a, b))
    return x


@TENSORFLOW.rule("CheckNumerics", "CheckNumericsV2")
def check_numerics(x: SDVariable, *, message: str = "") -> SDVariable:
    problem = f"{message}{': ' * bool(message)}expected finite values, got {{value}}"
    return checked(x, ops.math.isfinite(x), NotFiniteError.__name__, problem)


@TENSORFLOW.rule("Assert")
def assert_(condition: SDVariable, *, message: str) -> SDVariable:
    holds = ops.base.all(condition)
    return checked(holds, holds, FeedError.__name__, message)


@TENSORFLOW.rule("_Checks")
def all_checks(*checks: SDVariable) -> SDVariable:
    return functools.reduce(operator.and_, checks, here().literal(np.array(True)))


@TENSORFLOW.rule("_Checked")
def after_checks(x: SDVariable, *checks: SDVariable) -> SDVariable:
    """Each check fails by itself, so this only has to need them."""
    return checked(x, all_checks(*checks), FeedError.__name__, "an assertion failed")
