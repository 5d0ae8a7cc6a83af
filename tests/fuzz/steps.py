"""Makers of steps: one for the whole catalogue, and others where sizes and options matter most."""

import numpy as np

from samediff import ops
from samediff.graph.dtypes import FLOATS
from samediff.graph.inference import as_tuple
from tests.fuzz.programs import Unfit, is_large
from tests.ops.catalogue import public_ops
from tests.ops.records import RECORDS
from tests.ops.test_every_op import apply, map_arrays, with_arrays

# An inner op trusts its operands, so it is reached only as a user would reach it.
_CATALOGUE = sorted(
    {op.op_name for op in public_ops().values()}
    | {"einsum"}
    | {n for n, r in RECORDS.items() if r.declare}
)
_ELEMENTWISE = [name for name in _CATALOGUE if ops.by_name(name).is_elementwise]
# Far below zero, rounding alone decides whether a computed value lands on one of their poles.
_WITH_MANY_POLES = {"lgamma", "digamma", "polygamma"}


def is_float(probe):
    return probe.dtype in FLOATS


def _with_axis(p, fits=lambda probe: True):
    i = p.pick(lambda probe: probe.shape and fits(probe))
    return i, p.shape(i), p.between(0, len(p.shape(i)) - 1), p.probes[i].dtype


def _indices(p, length, shape):
    """Now and then, one is out of range."""
    indices = np.asarray(p.rng.integers(-length, max(length, 1), shape))
    if indices.size and p.chance(0.02):
        indices.flat[p.rng.integers(indices.size)] = p.choose(length, -length - 1, 2**31 - 1)
    return p.given(indices.astype(p.choose("int32", "int64")))


def recorded(p, names=_CATALOGUE):
    """Any op, with the options of a case from its record, on old values or new ones."""
    name = p.choose(names)
    case, arrays = p.choose(RECORDS[name].cases + RECORDS[name].edges), []
    map_arrays(arrays.append, case)
    sizes = {n: p.size() for n in range(2, 9) if p.chance(0.4)}
    takes_any, reuses = name in _ELEMENTWISE, p.chance(0.6)

    def operand(array):
        if takes_any and p.chance(0.85):
            return p.pick()
        is_real, shape = array.dtype == float, [sizes.get(n, n) for n in array.shape]
        if is_large(shape):
            raise Unfit
        if is_real and array.ndim:
            if reuses and array is arrays[0]:
                return p.pick(lambda probe: len(probe.shape) == array.ndim)
            if p.chance():
                return p.operand(shape, p.dtypes[0])
        return p.given(np.resize(array, shape).astype(p.dtypes[0] if is_real else array.dtype))

    positions, which = [*map(operand, arrays)], p.between(0, 11)
    mirrored = set(positions) - set(p.inputs) if name in _WITH_MANY_POLES else ()

    def step(f, v):
        values = [abs(v[i]) if i in mirrored else v[i] for i in positions]
        results = apply(f, name, *with_arrays(case, values))
        if not results or results[which % len(results)].type.element:
            raise Unfit
        return results[which % len(results)]

    step.__qualname__ = name
    return step


def elementwise(p):
    return recorded(p, _ELEMENTWISE)


def with_number(p):
    """What the rewrites look for."""
    i, number = p.pick(), p.choose(0, 1, -1, 2, 3, -2, 0.5, 0.0, -0.0, 1.0, np.inf, np.nan)
    name = p.choose("add", "subtract", "multiply", "divide", "pow", "maximum", "mod", "less")
    dtype, own = p.choose(p.dtypes), p.probes[i].dtype
    return p.choose(
        lambda f, v: getattr(f.math, name)(v[i], number),
        lambda f, v: getattr(f.math, name)(number, v[i]),
        lambda f, v: getattr(f.math, name)(v[i], f.full(f.shape(v[i]), number)),
        lambda f, v: f.where(number > 0, v[i], f.zeros_like(v[i])),
        lambda f, v: f.cast(v[i], dtype),
        lambda f, v: f.cast(f.cast(v[i], dtype), own),
    )


def reduction(p):
    i, shape, axis, _ = _with_axis(p)
    axes = tuple(a for a in range(len(shape)) if a == axis or p.chance())
    name = p.choose("sum", "sum", "mean", "max", "min", "prod", "any", "all", "variance", "norm2")
    first, second, place = p.chance(), p.chance(), p.choose("argmax", "argmin")
    return p.choose(
        lambda f, v: getattr(f, name)(v[i], axes, first),
        lambda f, v: getattr(f, name)(v[i], axis, first),
        lambda f, v: getattr(f, place)(v[i], axis, first),
        lambda f, v: f.cumsum(v[i], axis, first, second),
        lambda f, v: f.nn.layer_norm(v[i], axis=axis),
        lambda f, v: f.nn.log_softmax(v[i], axis),
    )


def view(p):
    i, shape, axis, dtype = _with_axis(p)
    ends = [None, None, None, 0, 1, 2, -1, -3, 20]
    index = tuple(slice(p.choose(ends), p.choose(ends), p.choose(1, 1, 2, -1, -3)) for _ in shape)
    widths = [(p.between(0, 2), p.between(0, 2)) for _ in shape]
    mode, count = p.choose("constant", "constant", "reflect", "edge", "wrap"), p.between(0, 3)
    order, j = p.rng.permutation(len(shape)).tolist(), p.operand(shape, dtype)
    return p.choose(
        lambda f, v: v[i][index],
        lambda f, v: f.nn.pad(v[i], widths, mode),
        lambda f, v: f.transpose(v[i], order),
        lambda f, v: f.reshape(f.transpose(v[i], order), f.shape(v[i])),
        lambda f, v: f.broadcast_to(v[i], (count, *shape)),
        lambda f, v: f.repeat(v[i], count, axis),
        lambda f, v: f.roll(v[i], count, axis),
        lambda f, v: f.stack([v[i], v[j], v[i]], axis),
        lambda f, v: f.concat([v[i], v[j]], axis)[index],
    )


def product(p):
    i, shape, _, dtype = _with_axis(p)
    batch = [p.choose(1, n) for n in shape[:-2]][p.between(0, 2) :]
    columns = p.choose(p.size(), p.between(1, 50))
    is_transposed = p.chance()
    j = p.operand([*batch, *[shape[-1], columns][:: -1 if is_transposed else 1]], dtype)

    def right(f, v):
        return f.linalg.matrix_transpose(v[j]) if is_transposed else v[j]

    return p.choose(
        lambda f, v: v[i] @ right(f, v) / max(shape[-1], 1) ** 0.5,
        lambda f, v: f.flip(v[i]) @ right(f, v)[..., ::2],
        lambda f, v: f.einsum("...ij,...ik->...kj", v[i], v[i]) / 4,
        lambda f, v: f.nn.dot_product_attention(v[i], v[i], v[i], causal=is_transposed),
    )


def gather_or_scatter(p):
    i, shape, axis, dtype = _with_axis(p)
    places = [p.choose(p.size(), 1, 4) for _ in range(p.choose(0, 1, 1, 1, 2))]
    how = p.choose(None, "sum", "sum", "max", "min", "prod")
    kind = p.choose("gather", "scatter", "along", "segments", "pairs")
    if kind == "along":
        k = _indices(p, shape[axis], [*shape[:axis], p.size(), *shape[axis + 1 :]][:3])
        return lambda f, v: f.take_along_axis(v[i], v[k], axis)
    if kind == "segments":
        count = p.between(1, 9)
        k = p.given(p.rng.integers(count, size=shape[0]))
        return lambda f, v: f.segment_reduce(v[i], v[k], count, how or "mean")
    if kind == "pairs":
        k, j = _indices(p, min(shape[:2]), [*places, 2]), p.operand([*places, *shape[2:]], dtype)
        return p.choose(
            lambda f, v: f.gather_nd(v[i], v[k]), lambda f, v: f.scatter_nd(v[i], v[k], v[j], how)
        )
    k = _indices(p, shape[axis], places)
    if kind == "gather":
        return lambda f, v: f.gather(v[i], v[k], axis)
    j = p.operand([*shape[:axis], *places, *shape[axis + 1 :]], dtype)
    return lambda f, v: f.scatter(v[i], v[k], v[j], axis, how)


def shape_arithmetic(p):
    (i, _, axis, _), (j, _, other, _) = _with_axis(p), _with_axis(p)
    count = p.between(1, 4)
    size = p.choose(
        lambda a, b: a // count,
        lambda a, b: a - b,
        lambda a, b: (a + b) % count,
        lambda a, b: a * b // (b + 1),
        lambda a, b: (count - a) // 2,
    )

    def n(f, v):
        return size(f.shape(v[i])[axis], f.size(v[j], other))

    return p.choose(
        lambda f, v: v[i][(*[slice(None)] * axis, slice(n(f, v)))],
        lambda f, v: v[i][(*[slice(None)] * axis, slice(n(f, v), None, count))],
        lambda f, v: v[i] + f.cast(n(f, v), v[i].dtype),
        lambda f, v: f.arange(n(f, v)),
        lambda f, v: f.reshape(v[i], f.shape(v[i])[::-1]),
        lambda f, v: f.reshape(v[i], [f.size(v[i], axis), -1]),
        lambda f, v: f.broadcast_to(v[j], f.shape(v[i]), mutual=True),
    )


def sliding(p):
    """A convolution or a pool."""
    rank, is_last = p.choose(1, 2, 2, 2, 3), p.chance(0.4)
    if p.chance(0.7):
        i = p.pick(lambda probe: is_float(probe) and len(probe.shape) == rank + 2)
    else:
        space = [p.between(1, 40 // rank) for _ in range(rank)]
        depth = [p.choose(1, 2, 3, 4, 8, 16, 17, 24, 64)]
        image = space + depth if is_last else depth + space
        i = p.operand([p.choose(1, 2, 3, p.size()), *image], p.dtypes[0])
    channels, dtype = p.shape(i)[-1 if is_last else 1], p.probes[i].dtype

    def each(*options):
        return tuple(p.choose(options) for _ in range(rank))

    size = p.choose(each(1, 2, 3, 3, 5), (1,) * rank, (3,) * rank)
    options = {
        "stride": p.choose(1, 2, each(1, 2, 3)),
        "dilation": p.choose(1, 1, each(1, 2)),
        "padding": p.choose(0, 1, "same", "same_lower", each((0, 1), (1, 0), (2, 1))),
        "channels_last": is_last,
    }
    if rank == 2 and channels >= 16 and p.chance():  # As a convolution by tiles needs them.
        size, options = (3, 3), options | {"stride": 1, "dilation": 1}
    kind = p.choose("conv", "conv", "conv", "conv_transpose", "max_pool", "avg_pool")
    name = f"{kind}{rank}d"
    if "pool" in kind:
        options["ceil_mode"] = p.chance()
        options |= {"count_include_pad": p.chance()} if kind == "avg_pool" else {}
        return lambda f, v: getattr(f.cnn, name)(v[i], size, **options)
    groups = p.choose(1, 1, max(channels, 1), 2 - channels % 2)
    width = p.choose(1, 1, 2) if groups > 2 else p.choose(1, 2, 5, 16, p.between(9, 80))
    leading = (groups * width, channels // groups) if kind == "conv" else (channels, width)
    operands = [i, p.operand([*leading, *size], dtype), p.operand([groups * width], dtype)]
    del operands[p.between(2, 3) :]
    is_guarded = p.special > 0

    def convolve(f, v):
        image, kernel, *bias = (v[k] for k in operands)
        # Whether a weight that is not finite meets the zeros past an edge is not defined.
        kernel = f.math.nan_to_num(kernel, 0, 0, 0) if is_guarded else kernel
        return getattr(f.cnn, name)(image, kernel, *bias, groups=groups, **options) / 4

    return convolve


def slope(p):
    """A gradient as an ordinary value, so that others follow it and are taken of it."""
    i, j = p.pick(is_float), p.pick(is_float)
    return lambda f, v: as_tuple(f.gradients(v[max(i, j)], [v[min(i, j)]]))[0]
