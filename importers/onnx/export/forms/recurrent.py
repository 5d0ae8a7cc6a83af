"""LSTMs and GRUs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.graph import sizes
from samediff.graph.dtypes import INT32
from samediff.graph.operands import as_variable
from samediff.graph.sizes import Size
from samediff.graph.variable import SDVariable
from samediff.importers.onnx.export.building import OnnxGraph
from samediff.importers.onnx.export.forms.table import form
from samediff.importers.onnx.export.kernels import has_kernel
from samediff.importers.onnx.gates import GRU_GATES, LSTM_GATES, PEEPHOLES, in_onnx_order
from samediff.ops.elementwise.casting import convert
from samediff.ops.elementwise.logic import where
from samediff.ops.primitives.views import expand, join, move_axis, narrow, regroup, unwindow, window


def _reordered(x: SDVariable, order: Sequence[int]) -> SDVariable:
    """The gates in ONNX's order, under an axis for the one direction."""
    return regroup(in_onnx_order(x, order), (1, *x.sizes))


def _layer(
    onnx: OnnxGraph,
    op_type: str,
    order: Sequence[int],
    x: SDVariable,
    weights: Sequence[SDVariable],
    biases: Sequence[SDVariable | None],
    lengths: SDVariable | None,
    initial: Sequence[SDVariable | None],
    *others: SDVariable,
    **given: Any,
) -> list[SDVariable] | None:
    (batch, steps, _), hidden = x.sizes, weights[1].sizes[1]
    if not has_kernel(op_type, x.dtype) or not isinstance(hidden, int):
        return None
    zeros = expand.on(onnx)(np.zeros((), x.dtype), [len(order) * hidden])
    # ONNX Runtime aborts on an empty batch, so there is at least one sequence and one step.
    count, length = sizes.maximum(batch, 1), sizes.maximum(steps, 1)
    outputs, *last = onnx.nodes(
        op_type,
        _padded(move_axis(x, 1, 0), length, count),
        *(_reordered(w, order) for w in weights),
        join([_reordered(zeros if b is None else b, order) for b in biases], 1),
        None if lengths is None else _padded(convert(lengths, INT32), count),
        *(None if v is None else regroup(_padded(v, count), (1, count, hidden)) for v in initial),
        *others,
        dtypes=[None] * (1 + len(initial)),
        hidden_size=hidden,
        **given,
    )
    # A sequence without steps keeps its state.
    is_empty = (as_variable(onnx, steps) if lengths is None else regroup(lengths, (batch, 1))) == 0
    state = []
    for old, part in zip(initial, last, strict=True):
        new = narrow(regroup(onnx.shaped(part, (1, count, hidden)), (count, hidden)), 0, 0, batch)
        state.append(where(is_empty, 0 if old is None else old, new))
    rows = regroup(onnx.shaped(outputs, (length, 1, count, hidden)), (length, count, hidden))
    return [move_axis(window(rows, [0] * 3, [1] * 3, (steps, batch, hidden)), 0, 1), *state]


def _padded(x: SDVariable, *leading: Size) -> SDVariable:
    return unwindow(x, [0] * x.rank, [1] * x.rank, (*leading, *x.sizes[len(leading) :]))


def _direction(reverse: bool) -> str:
    return "reverse" if reverse else "forward"


@form("lstm")
def _lstm(
    onnx: OnnxGraph,
    x: SDVariable,
    w_input: SDVariable,
    w_hidden: SDVariable,
    bias: SDVariable | None,
    initial_h: SDVariable | None,
    initial_c: SDVariable | None,
    lengths: SDVariable | None,
    reverse: bool,
    peepholes: SDVariable | None,
    cell_clip: float | None,
) -> list[SDVariable] | None:
    if cell_clip is not None:  # ONNX clips the gates instead.
        return None
    return _layer(
        onnx,
        "LSTM",
        LSTM_GATES,
        x,
        [w_input, w_hidden],
        [bias, None],
        lengths,
        [initial_h, initial_c],
        *([] if peepholes is None else [_reordered(peepholes, PEEPHOLES)]),
        direction=_direction(reverse),
    )


@form("gru")
def _gru(
    onnx: OnnxGraph,
    x: SDVariable,
    w_input: SDVariable,
    w_hidden: SDVariable,
    bias: SDVariable | None,
    hidden_bias: SDVariable | None,
    initial_h: SDVariable | None,
    lengths: SDVariable | None,
    reverse: bool,
    reset_after: bool,
) -> list[SDVariable] | None:
    return _layer(
        onnx,
        "GRU",
        GRU_GATES,
        x,
        [w_input, w_hidden],
        [bias, hidden_bias],
        lengths,
        [initial_h],
        direction=_direction(reverse),
        linear_before_reset=int(reset_after),
    )
