"""Arrays that enter a plan from outside it must have the types that its code was made for."""

from __future__ import annotations

from collections.abc import Sequence

from samediff.backends.backend import Run
from samediff.errors import DTypeError, ShapeError
from samediff.graph.arrays import has_shape
from samediff.graph.dtypes import Array
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable


def require_types(arrays: Sequence[Array], types: Sequence[TensorType]) -> None:
    """For what an array library has computed. A size that is still open may be anything."""
    for array, type in zip(arrays, types, strict=True):
        fits = array.shape == type.shape or has_shape(array, type.shape)  # The first is quicker.
        if array.dtype != type.dtype or not fits:
            raise ShapeError(f"expected a result of {type}, got {array.dtype}{array.shape}")


def taking_dtypes_of(parameters: Sequence[SDVariable], body: Run) -> Run:
    """For a body with plans of its own, which check shapes but not dtypes."""
    dtypes = [parameter.dtype for parameter in parameters]

    def checked(arrays: tuple[Array, ...]) -> Sequence[Array]:
        if (given := [array.dtype for array in arrays]) != dtypes:
            raise DTypeError(f"expected {dtypes} for a body's parameters, got {given}")
        return body(arrays)

    return checked
