"""Ops that users write as plain NumPy functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Unpack

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ShapeError
from samediff.graph import arrays
from samediff.graph.dtypes import Array, as_dtype
from samediff.graph.op import Op, OpOptions
from samediff.graph.signature import taking_what_it_names
from samediff.graph.sizes import open_size
from samediff.graph.types import TensorType, public_shape
from samediff.graph.variable import SDVariable

P = ParamSpec("P")


def numpy_function(
    *,
    shape: Callable[..., Sequence[Any] | None] | None = None,
    dtype: DTypeLike | None = None,
    **options: Unpack[OpOptions],
) -> Callable[[Callable[P, Any]], Op[P, SDVariable]]:
    """Define an op by a function of NumPy arrays, which gives one array and has no side effects.

    It runs as a step of its own between compiled regions, and has a gradient only by `do_diff`.

    Args:
        shape: Takes any of the function's arguments by name, with shapes in place of the tensors,
            and gives the result's shape. None in it is a size that depends on the data. By
            default the result has the shape of the first tensor.
        dtype: That of the first tensor by default.
    """

    def define(function: Callable[P, Any]) -> Op[P, SDVariable]:
        @functools.wraps(function)
        def type_rule(**arguments: Any) -> TensorType:
            tensors = {name: v for name, v in arguments.items() if isinstance(v, SDVariable)}
            first = tensors[op.signature.tensors[0].name]
            result_dtype = first.dtype if dtype is None else as_dtype(dtype)
            if shape is None:
                return TensorType(result_dtype, first.type.shape)
            shapes = {name: tensor.sizes for name, tensor in tensors.items()}
            sizes = taking_what_it_names(shape)(**(arguments | shapes))
            if sizes is None:
                return TensorType(result_dtype, None)
            return TensorType(result_dtype, tuple(open_size() if n is None else n for n in sizes))

        op: Op[Any, SDVariable] = Op(type_rule, True, {**options, "wants_types": True})

        @op.computes
        def compute(
            xp: Any, *inputs: Array, types: Sequence[TensorType], **attributes: Any
        ) -> Array:
            given: Any = op.signature.arguments([*map(_read_only, inputs)], attributes)
            plain: Callable[..., Any] = function
            return _fitted(plain(**given), types[0])

        return op

    return define


def _read_only(array: Array) -> Array:
    """The function must not change a feed or a variable's value."""
    view: Array = arrays.on_host(array).view()
    view.flags.writeable = False
    return view


def _fitted(result: Any, type: TensorType) -> Array:
    """A copy of the result, checked, as generated code will trust its type."""
    array = np.array(arrays.convert(result, type.dtype))
    if type.shape is not None and not arrays.has_shape(array, type.shape):
        raise ShapeError(
            f"expected the function to return shape {public_shape(type.shape)}, "
            f"got {array.shape}; say what it returns with numpy_function(shape=...)"
        )
    return array
