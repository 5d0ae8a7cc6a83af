"""Reading and updating variables. A variable is its value, and an update gives the next one."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from samediff import ops
from samediff.graph.dtypes import INT32, DType
from samediff.graph.variable import SDVariable
from samediff.importers.arithmetic import divide_in_dtype
from samediff.importers.formats import TENSORFLOW
from samediff.importers.rules import here
from samediff.importers.tensorflow.rules import indexing
from samediff.importers.tensorflow.rules.indexing import Policy
from samediff.importers.tensorflow.rules.inputs import from_front

Update = Callable[[SDVariable, SDVariable, SDVariable], SDVariable]


@TENSORFLOW.rule("ReadVariableOp")
def read(variable: SDVariable, *, dtype: DType | None = None) -> SDVariable:
    return variable


@TENSORFLOW.rule("IsVariableInitialized", "VarIsInitializedOp")
def is_initialized(variable: SDVariable, *, dtype: DType | None = None) -> SDVariable:
    """One without a value is refused."""
    return here().literal(np.array(True))


@TENSORFLOW.rule("VariableShape")
def variable_shape(variable: SDVariable, *, out_type: DType = INT32) -> SDVariable:
    return ops.base.cast(ops.base.shape(variable), out_type)


@TENSORFLOW.rule("ResourceGather")
def gather(
    variable: SDVariable,
    indices: SDVariable,
    *,
    dtype: DType | None = None,
    batch_dims: int = 0,
    validate_indices: bool = True,
) -> SDVariable:
    return indexing.gather(variable, indices, np.array(batch_dims), batch_dims=batch_dims)


@TENSORFLOW.rule("ResourceGatherNd")
def gather_nd(
    variable: SDVariable,
    indices: SDVariable,
    *,
    dtype: DType | None = None,
    bad_indices_policy: Policy = "",
) -> SDVariable:
    return indexing.gather_nd(variable, indices, bad_indices_policy=bad_indices_policy)


@TENSORFLOW.rule("AssignAdd", "AssignAddVariableOp")
def add(
    variable: SDVariable, x: SDVariable, *, dtype: DType | None = None, use_locking: bool = False
) -> SDVariable:
    return variable + x


@TENSORFLOW.rule("AssignSub", "AssignSubVariableOp")
def subtract(
    variable: SDVariable, x: SDVariable, *, dtype: DType | None = None, use_locking: bool = False
) -> SDVariable:
    return variable - x


def _divide(x: SDVariable, rows: SDVariable, divisors: SDVariable) -> SDVariable:
    product = ops.base.scatter(ops.base.ones_like(x), rows, divisors, reduction="prod")
    return divide_in_dtype(x, product)


def _on_rows(update: Update) -> Callable[..., SDVariable]:
    def rule(
        variable: SDVariable,
        indices: SDVariable,
        updates: SDVariable,
        *,
        dtype: DType | None = None,
        use_locking: bool = False,
    ) -> SDVariable:
        return update(variable, from_front(indices), updates)

    return rule


def _on_elements(scatter: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    def rule(
        variable: SDVariable,
        indices: SDVariable,
        updates: SDVariable,
        *,
        use_locking: bool = False,
        bad_indices_policy: Policy = "",
    ) -> SDVariable:
        return scatter(variable, indices, updates, bad_indices_policy=bad_indices_policy)

    return rule


_UPDATES: dict[str, Update] = {
    "Update": ops.base.scatter,
    "Add": lambda x, rows, y: ops.base.scatter(x, rows, y, reduction="sum"),
    "Sub": lambda x, rows, y: ops.base.scatter(x, rows, -y, reduction="sum"),
    "Mul": lambda x, rows, y: ops.base.scatter(x, rows, y, reduction="prod"),
    "Div": _divide,
    "Min": lambda x, rows, y: ops.base.scatter(x, rows, y, reduction="min"),
    "Max": lambda x, rows, y: ops.base.scatter(x, rows, y, reduction="max"),
}
for _kind, _update in _UPDATES.items():
    TENSORFLOW.rule(f"Scatter{_kind}", f"ResourceScatter{_kind}")(_on_rows(_update))
for _kind, _scatter in indexing.SCATTERS.items():
    TENSORFLOW.rule(f"ScatterNd{_kind}", f"ResourceScatterNd{_kind}")(_on_elements(_scatter))
