"""Running one op at once on arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from samediff.backends import backend_named
from samediff.backends.backend import NUMPY, Context
from samediff.backends.interpreter import Function
from samediff.backends.seeding import Keys
from samediff.compiler.specialization import Computation
from samediff.errors import ArgumentError, DTypeError, ShapeError
from samediff.graph import arrays
from samediff.graph.draws import Stream, open_key
from samediff.graph.dtypes import FLOAT32, Array, as_dtype
from samediff.graph.graph import Graph
from samediff.graph.inference import as_tuple
from samediff.graph.op import AnyOp
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable


def run(op: AnyOp, args: Sequence[Any], kwargs: Mapping[str, Any], out: Array | None) -> Any:
    graph = Graph(FLOAT32)
    graph.stream = stream = Stream(open_key(graph))
    given: dict[SDVariable, Array] = {}

    def stand_in(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [*map(stand_in, value)]
        if isinstance(value, np.ndarray):
            array = arrays.as_array(value)
        elif arrays.is_cupy(value):
            array = value
        else:
            return value
        variable = graph.parameter(TensorType(as_dtype(array.dtype), array.shape))
        variable.label = "array"
        given[variable] = array
        return variable

    results = op.on(graph)(*map(stand_in, args), **{k: stand_in(v) for k, v in kwargs.items()})
    if stream.count:
        given[stream.key] = Keys(seed=None).for_call()
    is_on_gpu = any(map(arrays.is_cupy, [out, *given.values()]))
    backend = backend_named("cupy") if is_on_gpu else NUMPY
    computation = Computation(list(given), as_tuple(results))
    function = Function(computation, Context(backend, FLOAT32, training=False))
    values = backend.serving(
        lambda: function(
            tuple(backend.place(a, "C" if is_on_gpu else None) for a in given.values())
        )
    )
    if out is None:
        return op.packed(values)
    _require_room(op, out, values)
    out[...] = values[0] if arrays.is_cupy(out) else arrays.on_host(values[0])
    return out


def _require_room(op: AnyOp, out: Array, values: Sequence[Array]) -> None:
    context = f"{op.op_name}.run"
    is_writable = arrays.is_cupy(out) or (isinstance(out, np.ndarray) and out.flags.writeable)
    if len(values) != 1 or not is_writable:
        raise ArgumentError("expected out to be a writable array for the one result").within(
            context
        )
    if out.shape != values[0].shape:
        raise ShapeError(f"expected out of shape {values[0].shape}, got {out.shape}").within(
            context
        )
    if out.dtype != values[0].dtype:
        raise DTypeError(f"expected out of {values[0].dtype}, got {out.dtype}").within(context)
