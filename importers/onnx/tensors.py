"""From ONNX's tensors and types to arrays and ours."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, helper, numpy_helper

from samediff.errors import ModelFormatError, SameDiffError, UnsupportedOpError
from samediff.graph.dtypes import BOOL, Array
from samediff.graph.types import TensorType
from samediff.importers.allowance import is_storable
from samediff.importers.foreign import InputType
from samediff.importers.onnx.dtypes import dtype_of, number_of
from samediff.importers.onnx.sources import ModelFile
from samediff.importers.onnx.wire import Span

_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2, "float4": 4, "float6": 6}


class Constants(Mapping[str, Array]):
    """Reads an array whenever it is asked for, and keeps none."""

    def __init__(self) -> None:
        self.readers: dict[str, Callable[[], Array]] = {}

    def add(self, name: str, read: Callable[[], Array]) -> None:
        if self.readers.setdefault(name, read) is not read:
            raise ModelFormatError(f"the model defines the tensor {name!r} twice")

    def __getitem__(self, name: str) -> Array:
        try:
            return self.readers[name]()
        except ModelFormatError as error:
            raise error.within(f"the tensor {name!r}") from None

    def __contains__(self, name: object) -> bool:
        return name in self.readers

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def _shape(tensor: TensorProto | SparseTensorProto) -> tuple[int, ...]:
    shape = tuple(tensor.dims)
    if not is_storable(shape):
        raise ModelFormatError(f"expected the shape of an array, got {shape[:65]}")
    return shape


def dense_array(file: ModelFile, tensor: TensorProto, span: Span | None = None) -> Array:
    """Nothing is allocated for a shape that the data does not fill."""
    if not tensor.data_type:
        raise ModelFormatError("it has no element type")
    dtype, shape = dtype_of(tensor.data_type), _shape(tensor)
    bits = _PACKED_BITS.get(dtype.name.partition("_")[0], 8 * dtype.itemsize)
    length = -(-math.prod(shape) * bits // 8)
    raw = file.raw_data(tensor, span, length)
    if raw is None:
        numbers = len(getattr(tensor, helper.tensor_dtype_to_field(tensor.data_type)))
        wanted = length if bits in (2, 4) else math.prod(shape)
        if numbers != wanted or tensor.HasField("segment"):
            raise ModelFormatError(f"expected {wanted} numbers for shape {shape}, got {numbers}")
        return numpy_helper.to_array(tensor)
    if raw.size != length:
        raise ModelFormatError(f"expected {length} bytes for {dtype}{shape}, got {raw.size}")
    if bits < 8:
        packed = TensorProto(data_type=tensor.data_type, dims=shape, raw_data=raw.tobytes())
        return numpy_helper.to_array(packed)
    return (raw != 0 if dtype == BOOL else raw.view(dtype)).reshape(shape)


def sparse_array(file: ModelFile, tensor: SparseTensorProto) -> Array:
    values, indices = dense_array(file, tensor.values), dense_array(file, tensor.indices)
    shape = _shape(tensor)
    dense = np.zeros(shape, values.dtype)
    try:
        if indices.ndim == 1:
            indices = np.transpose(np.unravel_index(indices, shape))
        dense.reshape(-1)[np.ravel_multi_index(tuple(indices.T), shape)] = values
    except (TypeError, ValueError):
        raise ModelFormatError(f"expected an index within {shape} for each value") from None
    return dense


def dense_bytes(tensor: SparseTensorProto) -> int:
    """What `sparse_array` will take. Nothing, if it is going to refuse the tensor."""
    try:
        return math.prod(_shape(tensor)) * dtype_of(tensor.values.data_type).itemsize
    except SameDiffError:
        return 0


def input_type(declared: TypeProto) -> InputType:
    """The shapes of a sequence's items are left open, as no runtime holds models to them."""
    if is_optional := declared.HasField("optional_type"):
        declared = declared.optional_type.elem_type
    if is_list := declared.HasField("sequence_type"):
        declared = declared.sequence_type.elem_type
    kind, tensor = declared.WhichOneof("value"), declared.tensor_type
    if kind not in ("tensor_type", None):
        nesting = "nested " * (is_list or is_optional)
        raise UnsupportedOpError(f"a {nesting}{str(kind).removesuffix('_type').replace('_', ' ')}")
    if not tensor.elem_type:
        raise ModelFormatError("it has no element type")
    # Exporters also write open sizes as -1, as 0, and as expressions.
    shape = [
        size.dim_value if size.dim_value > 0 else _label(size.dim_param)
        for size in tensor.shape.dim
    ]
    has_shape = tensor.HasField("shape") and not is_list
    return InputType(dtype_of(tensor.elem_type), shape if has_shape else None, is_list, is_optional)


def _label(name: str) -> str | None:
    return name if isinstance(name, str) and name.replace(" ", "_").isidentifier() else None


def type_proto(type: TensorType | None) -> TypeProto:
    if type is None:
        return TypeProto()
    if type.element is not None:
        return helper.make_sequence_type_proto(type_proto(type.element))
    shape = None if type.shape is None else [n if isinstance(n, int) else None for n in type.shape]
    return helper.make_tensor_type_proto(number_of(type.dtype), shape)
