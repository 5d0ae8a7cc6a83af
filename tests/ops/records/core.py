"""The records of arithmetic, shapes, layers, control flow and the primitives."""

import attrs
import numpy as np
import scipy.signal
import scipy.special

from samediff import ops
from samediff.importers.deferral import imported
from samediff.ops.primitives.convolve import Geometry
from tests.ops.records.common import (
    BOOL_PAIR,
    INTEGER_DTYPES,
    INTEGER_PAIRS,
    INTEGERS,
    LABELS,
    MASK,
    OVER_NOTHING,
    SEVERAL_AXES,
    SHAPES,
    SPECIAL,
    Case,
    Record,
    binary,
    bitwise,
    extremes,
    ints,
    positive,
    reduction,
    structural,
    through,
    unary,
)
from tests.support import normal


def rational_tanh(x):
    u = 2 * x / 3
    return 1.7159 * np.sign(u) * (1 - 1 / (1 + abs(u) + u**2 + 1.41645 * u**4))


def rational_tanh_derivative(x):
    u = 2 * x / 3
    slope = 1 + np.sign(u) * (2 * u + 4 * 1.41645 * u**3)
    return 1.7159 * (2 / 3) * slope / (1 + abs(u) + u**2 + 1.41645 * u**4) ** 2


def linear(x, w, b=None, n_batch_axes=1):
    flat = x.reshape(*x.shape[:n_batch_axes], w.shape[1])
    return np.einsum("...i,oi->...o", flat, w) + (0 if b is None else b)


def layer_norm(x, gain, bias=None):
    scaled = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return scaled * gain + (0 if bias is None else bias)


def attention(q, k, v, causal=False):
    scores = np.einsum("bhqd,bhkd->bhqk", q, k) / np.sqrt(q.shape[-1])
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return np.einsum("bhqk,bhkd->bhqd", scipy.special.softmax(scores, -1), v)


def correlate(x, kernel, bias=None, stride=1, padding=0, dilation=1, groups=1):
    stride, padding, dilation = (
        np.broadcast_to(v, x.ndim - 2) for v in (stride, padding, dilation)
    )
    x = np.pad(x, [(0, 0), (0, 0), *((p, p) for p in padding)])
    spread = np.zeros((*kernel.shape[:2], *((np.array(kernel.shape[2:]) - 1) * dilation + 1)))
    spread[(..., *(slice(None, None, d) for d in dilation))] = kernel
    y = np.zeros((len(x), len(kernel), *(np.subtract(x.shape[2:], spread.shape[2:]) + 1)))
    for n, f in np.ndindex(y.shape[:2]):
        channels = np.split(x[n], groups)[f // (len(kernel) // groups)]
        y[n, f] = scipy.signal.correlate(channels, spread[f], "valid", "direct")[0]
        y[n, f] += 0 if bias is None else bias[f]
    return y[(..., *(slice(None, None, s) for s in stride))]


def convolve(x, kernel, geometry):
    return correlate(x, kernel, None, *attrs.astuple(geometry)[:4])


def adjoint(linear_map, y, shape):
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.reshape([np.sum(linear_map(unit) * y) for unit in units], shape)


def patches(x, kernel, strides, dilations):
    places = [
        (n - (k - 1) * d - 1) // s + 1
        for n, k, s, d in zip(x.shape[-2:], kernel, strides, dilations, strict=True)
    ]
    i, j, p, q = np.indices((*places, *kernel))
    return x[..., i * strides[0] + p * dilations[0], j * strides[1] + q * dilations[1]]


def max_pool(x, size, stride=None):
    size, stride = np.broadcast_to(size, 2), np.broadcast_to(stride or size, 2)
    return patches(x, size, stride, (1, 1)).max((-2, -1))


def lstm(x, w_input, w_hidden, bias=0):
    h = c = np.zeros((len(x), w_hidden.shape[1]))
    outputs = np.zeros((*x.shape[:2], w_hidden.shape[1]))
    for t in range(x.shape[1]):
        i, f, g, o = np.split(x[:, t] @ w_input.T + h @ w_hidden.T + bias, 4, 1)
        c = scipy.special.expit(f) * c + scipy.special.expit(i) * np.tanh(g)
        h = outputs[:, t] = scipy.special.expit(o) * np.tanh(c)
    return outputs + (2 * h + 3 * c)[:, None]


def all_of_lstm(sd, *operands):
    outputs, h, c = sd.rnn.lstm(*operands)
    return outputs + (2 * h + 3 * c)[:, None]


def two_of_three_gates(_, x):
    first, _, last = ops.by_name("gates")(x, 3)
    return first * last


STRIDED_1D = Geometry((2,), (1,), (1,), 2)


def reduced(losses, weights=None, reduction="mean"):
    weights = np.broadcast_to(1.0 if weights is None else weights, losses.shape)
    if reduction == "none":
        return weights * losses
    count = {"sum": 1, "mean": np.count_nonzero(weights), "mean_by_weight": weights.sum()}[
        reduction
    ]
    return (weights * losses).sum() / count if count else 0.0


def sparse_cross_entropy(labels, logits, ignore_index=None, weights=None, **options):
    kept = labels != ignore_index
    chosen = np.where(kept, labels, 0)[..., None]
    losses = -np.take_along_axis(scipy.special.log_softmax(logits, -1), chosen, -1)[..., 0]
    return reduced(losses, kept * (1.0 if weights is None else weights), **options)


def loss(each, labels, outputs, weights):
    cases = [
        Case(labels, outputs),
        Case(labels, outputs, reduction="none"),
        Case(labels, outputs, weights=weights, reduction="sum"),
        Case(labels, outputs, weights=weights, reduction="mean_by_weight"),
    ]
    edges = [Case(labels, outputs, weights=w) for w in (weights * (weights > 1), weights * 0)]
    return Record(lambda a, b, **options: reduced(each(a, b), **options), cases, edges)


def sum_like(x, like):
    total = x.sum(tuple(range(x.ndim - like.ndim)))
    return total.sum(tuple(i for i, size in enumerate(like.shape) if size == 1), keepdims=True)


def unwindow(x, starts, steps, shape):
    result = np.zeros(shape, x.dtype)
    for index in np.ndindex(x.shape):
        result[tuple(np.add(starts, np.multiply(steps, index)))] = x[index]
    return result


def untake(x, indices, axis, length, kind="sum"):
    slices = [getattr(np.compress(indices == i, x, axis), kind)(axis) for i in range(length)]
    return np.stack(slices, axis)


def cast(x, dtype):
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    finite = np.clip(np.nan_to_num(x.astype(float)), -1e30, 1e30)
    return np.array([min(max(int(v), limits.min), limits.max) for v in finite], dtype)


def halve_until_small(x):
    while np.sum(x * x) > 1:
        x = np.sin(x) / 2
    return x


def sum_of_items(sd, items, first, second):
    return sd.lists.get(items, first) + sd.lists.get(items, second)


def rest_times_last(sd, x):
    rest, last = sd.lists.pop(sd.lists.unstack(x))
    return sd.lists.stack(rest) * last


RUNNING_PRODUCT = through(
    lambda x: np.cumprod(x, 0),
    lambda sd, x: sd.scan(lambda total, row: (total * row,) * 2, sd.ones_like(x[0]), x)[1],
)

RECORDS = {
    # Arithmetic
    "add": binary(np.add),
    "subtract": binary(np.subtract),
    "multiply": binary(np.multiply),
    "divide": binary(np.divide, positive, edges=[Case(ints(1, 2, -3), ints(2, 0, 4))]),
    "floordiv": binary(np.floor_divide),
    "floormod": binary(np.mod),
    "minimum": binary(np.minimum),
    "maximum": binary(np.maximum),
    "pow": binary(np.power, positive, edges=[Case(ints(2, -3, 0), ints(10, 3, 0))]),
    "neg": unary(np.negative, edges=INTEGERS),
    "abs": unary(np.abs, edges=INTEGERS),
    "sign": unary(np.sign, edges=INTEGERS),
    "square": unary(np.square, edges=INTEGERS),
    "floor": unary(np.floor),
    "chain": binary(lambda g, slope: np.where(g == 0, 0, g * slope), edges=()),
    "chain_both": binary(lambda a, b: np.where((a == 0) | (b == 0), 0, a * b), edges=()),
    "identity": unary(lambda x: x, edges=INTEGERS),
    "stop_gradient": Record(lambda x: x, [Case(normal(3))], stops_gradient=True),
    # Elementary functions
    "sqrt": unary(np.sqrt, positive, edges=[Case(ints(4, 2))]),
    "exp": unary(np.exp, special=SPECIAL * 20),
    "expm1": unary(np.expm1, special=SPECIAL * 20 - 1e3 * (SPECIAL == 2.5)),
    "log": unary(np.log, positive),
    "log1p": unary(np.log1p, positive),
    "sin": unary(np.sin),
    "cos": unary(np.cos),
    "erf": unary(scipy.special.erf),
    # Activations
    "tanh": unary(np.tanh),
    "softsign": unary(lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x)))),
    "rational_tanh": unary(rational_tanh),
    "rational_tanh_derivative": unary(rational_tanh_derivative, special=SPECIAL[:8]),
    "relu": unary(lambda x: np.maximum(x, 0)),
    "sigmoid": unary(scipy.special.expit),
    "softplus": unary(lambda x: np.logaddexp(0, x)),
    "gelu": unary(lambda x: np.where(x == -np.inf, 0, x * scipy.special.ndtr(x))),
    "softmax": Record(
        lambda x, axis=-1: scipy.special.softmax(x, axis),
        [Case(normal(3, 19)), Case(normal(2, 3, 4), axis=1)],
        [Case(np.array([[1000.0, -np.inf, 999.0]]))],
    ),
    "log_softmax": Record(
        lambda x, axis=-1: scipy.special.log_softmax(x, axis),
        [Case(normal(3, 19)), Case(normal(2, 3, 4), axis=0)],
        [Case(np.array([[1000.0, -np.inf, -999.0]]))],
    ),
    # Logic
    "less": binary(np.less, edges=[BOOL_PAIR, *INTEGER_PAIRS]),
    "less_equal": binary(np.less_equal, edges=[BOOL_PAIR, *INTEGER_PAIRS]),
    "greater": binary(np.greater),
    "greater_equal": binary(np.greater_equal),
    "equals": binary(np.equal, edges=[BOOL_PAIR, *INTEGER_PAIRS]),
    "not_equals": binary(np.not_equal),
    "isnan": unary(np.isnan),
    "and": bitwise(np.bitwise_and),
    "or": bitwise(np.bitwise_or),
    "xor": bitwise(np.bitwise_xor),
    "left_shift": Record(np.left_shift, INTEGER_PAIRS),
    "right_shift": Record(np.right_shift, INTEGER_PAIRS),
    "bool_not": Record(np.invert, [Case(MASK), *INTEGERS]),
    "where": Record(
        np.where,
        [Case(MASK, normal(3, 4), normal(4)), Case(MASK[:1], normal(), normal(2, 1, 1))],
        [Case(MASK, ints(1), ints(2)), Case(MASK, ~MASK, MASK[0])],
    ),
    "cast": Record(
        cast,
        [Case(normal(5), dtype="float64")],
        [
            *(
                Case(SPECIAL * 200, dtype=d)
                for d in [*INTEGER_DTYPES, "bool", "float16", "float32"]
            ),
            *(
                Case(extremes(a), dtype=b)
                for a in ("int8", "uint64")
                for b in ("int32", "bool", "float32")
            ),
            Case(MASK, dtype="float32"),
        ],
    ),
    # Reductions
    "reduce_sum": reduction(np.sum, [SEVERAL_AXES, OVER_NOTHING, *INTEGERS]),
    "reduce_mean": reduction(np.mean, [SEVERAL_AXES]),
    "reduce_max": reduction(np.max, [SEVERAL_AXES, *INTEGERS]),
    "reduce_min": reduction(np.min, [SEVERAL_AXES, *INTEGERS]),
    "any": reduction(np.any, [OVER_NOTHING, Case(MASK, axis=0)]),
    "all": reduction(np.all, [OVER_NOTHING, Case(MASK, axis=0)]),
    "reduce_norm2": reduction(lambda x, **options: np.sqrt(np.sum(1.0 * x * x, **options))),
    "argmax": reduction(np.argmax),
    # Shapes
    "shape_of": Record(lambda x: np.array(x.shape, "int64"), [Case(normal(*s)) for s in SHAPES]),
    "reshape": Record(
        np.reshape,
        [
            Case(normal(2, 3, 4), (4, -1)),
            Case(normal(1), ()),
            Case(normal(0, 3), (3, 0)),
            Case(normal(2, 6), ints(-1, 3)),
        ],
    ),
    "broadcast_to": Record(
        np.broadcast_to, [Case(normal(3, 1), (2, 3, 4)), Case(normal(), ints(2))]
    ),
    "transpose": Record(
        np.transpose, [Case(normal(2, 3, 19)), Case(normal(2, 3, 4), axes=(1, -1, 0))]
    ),
    "expand_dims": Record(np.expand_dims, [Case(normal(2, 3), -1), Case(normal(2), (0, 2))]),
    "squeeze": Record(np.squeeze, [Case(normal(2, 1), 1), Case(normal(1, 3, 1), (0, -1))]),
    "concat": Record(
        np.concatenate,
        [
            Case([normal(2, 3), normal(0, 3), normal(1, 3)]),
            Case([normal(2, 1), normal(2, 19)], axis=-1),
        ],
    ),
    "stack": Record(
        np.stack, [Case([normal(), normal(seed=1)]), Case([normal(2, 3)] * 3, axis=-1)]
    ),
    "zeros_like": unary(np.zeros_like, edges=[Case(MASK)]),
    "ones_like": unary(np.ones_like, edges=[Case(MASK)]),
    "zero_gradient": unary(np.zeros_like),
    "broadcast_like": Record(
        lambda x, like: np.broadcast_to(x, like.shape), [Case(normal(3, 1), normal(2, 3, 4))]
    ),
    "sum_like": Record(sum_like, [Case(normal(2, 3, 4), normal(3, 1)), Case(normal(2), normal(2))]),
    # Indexing
    "gather": Record(
        lambda x, indices, axis=0: np.take(x, indices, axis),
        [
            Case(normal(5, 19), ints([0, 4], [-1, 0])),
            Case(normal(2, 5), ints(3, 3, -5, dtype="int32"), axis=1),
            Case(normal(2, 3, 4), np.array(1), axis=1),
            Case(normal(3), ints()),
        ],
        [Case(MASK, ints(2, 0, dtype="uint8"))],
    ),
    "getitem": Record(
        lambda x, rows: x[rows, None, ::-2],
        [Case(normal(4, 5), ints(3, 0, 3)), Case(normal(3, 5), MASK[:, 0])],
        declare=lambda _, x, rows: x[rows, None, ::-2],
    ),
    "nonzero": Record(
        lambda x: np.array(np.nonzero(x)), [Case(MASK), Case(SPECIAL), Case(normal(0, 2))]
    ),
    # Products and layers
    "matmul": Record(
        np.matmul,
        [
            Case(normal(*a), normal(*b, seed=1))
            for a, b in [
                ((7, 5), (5, 19)),
                ((5,), (5,)),
                ((5,), (2, 5, 3)),
                ((2, 3, 5), (5,)),
                ((2, 3, 5), (5, 4)),
                ((2, 1, 3, 5), (4, 5, 2)),
                ((3, 0), (0, 2)),
                ((0, 3), (3, 2)),
            ]
        ],
        [Case(ints([1, 2], [3, 4]), ints([5, 6], [7, 8]))],
    ),
    "linear": Record(
        linear,
        [
            Case(normal(4, 5), normal(3, 5), normal(3)),
            Case(normal(4, 2, 3), normal(19, 6)),
            Case(normal(2, 3, 5), normal(4, 5), normal(4), n_batch_axes=2),
            Case(normal(0, 5), normal(3, 5), normal(3)),
        ],
    ),
    "dense": Record(
        lambda x, w, b=None: linear(x, w, b, x.ndim - 1),
        [Case(normal(5), normal(3, 5), normal(3)), Case(normal(2, 3, 5), normal(4, 5))],
    ),
    "layer_norm": Record(
        layer_norm,
        [Case(normal(2, 3, 5), normal(5), normal(5, seed=1)), Case(normal(19), normal(19))],
    ),
    "dot_product_attention": Record(
        attention,
        [
            Case(normal(2, 2, 3, 4), normal(2, 2, 5, 4), normal(2, 2, 5, 3)),
            Case(*(normal(1, 2, 4, 3, seed=i) for i in range(3)), causal=True),
        ],
    ),
    "conv2d": Record(
        correlate,
        [
            Case(normal(2, 3, 5, 4), normal(4, 3, 3, 3) / 3, normal(4), padding=1),
            Case(normal(1, 4, 6, 7), normal(6, 2, 2, 3) / 3, stride=(2, 1), dilation=2, groups=2),
            Case(normal(2, 2, 4, 4), normal(3, 2, 1, 1), stride=3, padding=(0, 2)),
        ],
        [Case(normal(0, 2, 3, 3), normal(3, 2, 2, 2))],
    ),
    "max_pool2d": Record(
        max_pool,
        [Case(normal(2, 3, 4, 6), 2), Case(normal(1, 2, 6, 5), (3, 2), stride=(2, 1))],
        [Case(np.tile(SPECIAL, (1, 1, 2, 1)), 2), Case(normal(0, 1, 2, 2), 2)],
    ),
    "lstm": Record(
        lstm,
        [
            Case(normal(2, 3, 5), normal(12, 5) / 2, normal(12, 3) / 2, normal(12)),
            Case(normal(1, 1, 2), normal(8, 2), normal(8, 2, seed=1)),
        ],
        [Case(normal(2, 0, 2), normal(4, 2), normal(4, 1))],
        declare=all_of_lstm,
    ),
    # Losses
    "sparse_softmax_cross_entropy": Record(
        sparse_cross_entropy,
        [
            Case(LABELS, normal(4, 3)),
            Case(LABELS.reshape(2, 2).astype("int32"), normal(2, 2, 19), reduction="none"),
            Case(LABELS, normal(4, 3), weights=positive(4), reduction="mean_by_weight"),
            Case(ints(2, -100, 1, 0), normal(4, 3), ignore_index=-100),
            Case(LABELS, normal(4, 3), weights=positive(4), ignore_index=2, reduction="sum"),
        ],
        [Case(ints(7, 7), normal(2, 3), ignore_index=7), Case(ints(), normal(0, 3))],
    ),
    "softmax_cross_entropy": loss(
        lambda p, z: -(p * scipy.special.log_softmax(z, -1)).sum(-1),
        scipy.special.softmax(normal(4, 3, seed=1), -1),
        normal(4, 3),
        positive(4),
    ),
    "sigmoid_cross_entropy": loss(
        lambda p, z: -p * scipy.special.log_expit(z) - (1 - p) * scipy.special.log_expit(-z),
        scipy.special.expit(normal(4, 3, seed=1)),
        normal(4, 3),
        positive(4, 1),
    ),
    "mean_squared_error": loss(
        lambda a, b: (a - b) ** 2, normal(4, 3, seed=1), normal(4, 3), positive(3)
    ),
    # Control flow
    "while": through(
        halve_until_small,
        lambda sd, x: sd.while_loop(
            lambda v: sd.sum(v * v) > 1, lambda v: [sd.math.sin(v) / 2], [x]
        )[0],
        edges=[Case(normal(2) / 10)],
    ),
    "cond": through(
        lambda x: np.sin(x) if x.sum() > 0 else x * x,
        lambda sd, x: sd.cond(sd.sum(x) > 0, lambda: sd.math.sin(x), lambda: x * x),
        edges=[Case(-normal(3, 2))],
    ),
    "scan": RUNNING_PRODUCT,
    "scan_rows": RUNNING_PRODUCT,
    "repeat": through(
        lambda x: 4 * x**3,
        lambda sd, x: sd.gradients(
            sd.while_loop(lambda i, _: i < 2, lambda i, v: [i + 1, v * v], [0, x])[1], [x]
        )[0],
    ),
    "call": through(np.sin, lambda sd, x: sd.function(sd.math.sin)(x)),
    "recompute": through(np.sin, lambda sd, x: sd.recompute(sd.math.sin, [x])),
    "after": Record(lambda x, _: x, [Case(normal(19), normal(2))]),
    "batched": through(
        lambda x: x * x[:, :1], lambda sd, x: sd.vmap(lambda row: row * row[0], [x])
    ),
    "first_row": Record(lambda x: x[:1].sum(0), [Case(normal(3, 2)), Case(normal(0, 2))]),
    "rows_like": Record(
        lambda x, like, has_rows: x if has_rows else np.array([x] * len(like)),
        [Case(normal(2), normal(3), has_rows=False), Case(normal(3, 2), normal(3), has_rows=True)],
    ),
    "cheaper_jacobian": Record(
        lambda by_rows, by_columns, y, x: by_columns if y.size > 2 * x.size else by_rows,
        [Case(normal(2), normal(2, seed=1), normal(size), normal(3)) for size in (1, 9)],
    ),
    "unit_tensors": Record(lambda x: np.eye(x.size).reshape(-1, *x.shape), [Case(normal(2, 3))]),
    "as_jacobian": Record(
        lambda rows, y, x, by_columns: (rows.T if by_columns else rows).reshape(y.shape + x.shape),
        [
            Case(normal(6, 6), normal(2, 3), normal(6), by_columns=choice)
            for choice in (False, True)
        ],
    ),
    # Lists: each public op, and beside it the primitives that it and its gradient use
    **dict.fromkeys(
        ["list_unstack", "list_stack", "split_items", "stack_items"],
        through(lambda x: x, lambda sd, x: sd.lists.stack(sd.lists.unstack(x))),
    ),
    **dict.fromkeys(
        ["list_length", "count_items"],
        through(lambda x: np.int64(len(x)), lambda sd, x: sd.lists.length(sd.lists.unstack(x))),
    ),
    **dict.fromkeys(
        ["list_get", "locate_item", "read_item", "add_items"],
        through(lambda x: x[-1] + x[1], lambda sd, x: sum_of_items(sd, sd.lists.unstack(x), -1, 1)),
    ),
    **dict.fromkeys(
        ["list_append", "no_items"],
        through(
            lambda x: 2 * x,
            lambda sd, x: sum_of_items(sd, sd.lists.append(sd.lists.empty(), x), 0, -1),
        ),
    ),
    **dict.fromkeys(
        ["list_set", "write_item"],
        through(
            lambda x: x[[0, 2, 2]],
            lambda sd, x: sd.lists.stack(sd.lists.set(sd.lists.unstack(x), 1, x[2])),
        ),
    ),
    **dict.fromkeys(
        ["list_pop", "drop_item"],
        through(lambda x: x[:-1] * x[-1], rest_times_last),
    ),
    # What only gradients and plans hold
    "imported": Record(
        np.tanh,
        [Case(normal(3, 2))],
        declare=lambda sd, x: imported([x], "ONNX", "Tanh", 13, [True], [True]),
    ),
    "composite_gradient": Record(
        lambda x, g: g * np.ones_like(x) / x.size,
        [Case(normal(2, 3), normal())],
        declare=lambda _, x, g: ops.by_name("reduce_mean").do_diff(x, grad=g)[0],
    ),
    "checked": Record(
        lambda x, ok, **_: x, [Case(normal(19), np.array(True), error="ShapeError", problem="")]
    ),
    "convert": Record(lambda x, dtype: x.astype(dtype), [Case(normal(3), dtype=np.dtype(float))]),
    "reinterpret": Record(
        lambda x, dtype: x.view(dtype), [Case(ints(-1, 7, dtype="int32"), dtype=np.dtype("uint32"))]
    ),
    "sizes": structural(np.array, Case((2, 3)), Case(5)),
    "iota": structural(np.arange, Case(5), Case(2000)),
    "structural_zero": structural(lambda dtype: np.zeros((), dtype), Case(np.dtype("int32"))),
    "regroup": structural(np.reshape, Case(normal(2, 6), (3, 4))),
    "permute": structural(np.transpose, Case(normal(2, 3, 4), (2, 0, 1))),
    "expand": structural(np.broadcast_to, Case(normal(3, 1), (2, 3, 4))),
    "window": structural(lambda x, *_: x[1:3, 4::-2], Case(normal(4, 5), (1, 4), (1, -2), (2, 3))),
    "unwindow": structural(unwindow, Case(normal(2, 3), (1, 4), (1, -2), (4, 5))),
    "join": structural(np.concatenate, Case([normal(2, 3), normal(2, 1)], 1)),
    "reduce": structural(
        lambda x, kind, axes: getattr(np, kind)(x, axes, keepdims=True),
        *(Case(normal(2, 3, 4), kind, (0, 2)) for kind in ("sum", "max", "min")),
    ),
    "contract": structural(np.matmul, Case(normal(2, 3, 4), normal(2, 4, 5))),
    "patches": structural(patches, Case(normal(2, 5, 6), (2, 3), (2, 1), (1, 2))),
    "unpatch": structural(
        lambda x, strides, dilations, shape: adjoint(
            lambda unit: patches(unit, x.shape[-2:], strides, dilations), x, shape
        ),
        Case(normal(2, 2, 2, 3, 2), (2, 3), (1, 2), (2, 6, 6)),
        Case(normal(2, 3, 2, 2), (2, 2), (1, 1), (4, 6)),
    ),
    "cropped": structural(
        lambda x, start, axis, size: x[:, start : start + size],
        Case(normal(2, 5, 3), np.array(1), 1, 3),
    ),
    "window_max": structural(max_pool, Case(normal(2, 4, 5), (2, 2), (1, 2))),
    "window_sum": structural(
        lambda x, kernel, strides: patches(x, kernel, strides, (1, 1)).sum((-2, -1)),
        Case(normal(2, 4, 5), (2, 2), (1, 2)),
        Case(normal(2, 4, 11), (3, 2), (1, 5)),
    ),
    "gates": Record(
        lambda x: x[:, :2] * x[:, 4:], [Case(normal(3, 6))], declare=two_of_three_gates
    ),
    "convolve": structural(
        convolve,
        Case(normal(2, 4, 6), normal(2, 2, 3), STRIDED_1D),
        Case(
            normal(1, 2, 3, 4, 3), normal(2, 2, 2, 2, 2), Geometry((1, 2, 1), (0, 1, 0), (1, 1, 2))
        ),
    ),
    "convolve_for_input": structural(
        lambda y, kernel, geometry, shape: adjoint(
            lambda x: convolve(x, kernel, geometry), y, shape
        ),
        Case(normal(2, 2, 3), normal(2, 2, 3, seed=1), STRIDED_1D, (2, 4, 6)),
    ),
    "convolve_for_kernel": structural(
        lambda x, y, geometry, shape: adjoint(lambda k: convolve(x, k, geometry), y, shape),
        Case(normal(2, 4, 6), normal(2, 2, 3), STRIDED_1D, (2, 2, 3)),
    ),
    "take": structural(np.take, Case(normal(3, 4), ints(2, 0, 2), 1)),
    "untake": structural(
        untake,
        Case(normal(3, 19), ints(2, 0, 2), 0, 4),
        Case(normal(2, 3), ints(1, 1, 0), 1, 2),
        Case(normal(2, 3), ints(1, 1, 0), 1, 2, "min"),
    ),
}

for _name in ("reshape", "broadcast_to", "getitem"):
    RECORDS[_name].takes_sizes = True
for _name in ("nonzero", "list_stack", "list_set", "list_pop"):
    RECORDS[_name].depends_on_data = True
