"""Forms and checks of the inputs and attributes that many rules meet."""

from collections.abc import Sized
from typing import Literal, TypeAlias

from samediff import ops
from samediff.errors import ModelFormatError
from samediff.graph.dtypes import Array
from samediff.graph.variable import SDVariable

Flag: TypeAlias = Literal[0, 1]
Numbers: TypeAlias = tuple[int, ...]
Floats: TypeAlias = tuple[float, ...]
Omissible: TypeAlias = SDVariable | None


def scalar(x: SDVariable) -> SDVariable:
    """Exporters often write a vector of one element where the standard asks for a scalar."""
    return x if x.shape == () else ops.base.reshape(x, ())


def vector(x: SDVariable, length: int) -> SDVariable:
    """`x` with a length that is fixed before it is fed."""
    return x if x.shape == (length,) else ops.base.reshape(x, (length,))


def require_parallel(what: str, *lists: Sized) -> None:
    if len(set(lengths := [*map(len, lists)])) > 1:
        raise ModelFormatError(f"expected lists of one length for the {what}, got {lengths}")


def require_indices(what: str, indices: Array, length: int) -> None:
    if (outside := indices[(indices < 0) | (indices >= length)]).size:
        raise ModelFormatError(f"expected {what} from 0 up to {length}, got {outside[0]}")
