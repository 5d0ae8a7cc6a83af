"""Well-conditioned steps, which plain NumPy can take as well as a graph."""

import types

import numpy as np
import scipy.special

from tests.fuzz.programs import SIZES

PLAIN = types.SimpleNamespace(
    **{
        name: getattr(np, name)
        for name in ("where", "mean", "max", "reshape", "transpose", "expand_dims")
    },
    concat=np.concatenate,
    gather=np.take,
    math=np,
    nn=types.SimpleNamespace(
        tanh=np.tanh,
        relu=lambda x: np.maximum(x, 0),
        softsign=lambda x: x / (1 + abs(x)),
        softmax=scipy.special.softmax,
    ),
)


def smooth(p):
    i, j = p.pick(), p.pick()
    shape = p.shape(i) or (1,)
    axis, order, keep = (
        p.between(0, len(shape) - 1),
        tuple(p.rng.permutation(len(shape))),
        p.chance(),
    )
    axes = tuple(a for a in range(len(shape)) if a == axis or p.chance())
    part = p.choose(np.s_[-2:], np.s_[::-1], np.s_[::2], np.s_[:2], 0, None)
    length, depth = shape[axis], max(shape[-1], 1)
    indices = p.rng.integers(-length, length, p.choose(SIZES[:6])) if length else np.zeros(0, int)
    return p.choose(
        lambda f, v: v[i] + v[j],
        lambda f, v: v[i] * f.nn.tanh(v[j]),
        lambda f, v: (v[i] - 0.5) / (1 + v[j] * v[j]),
        lambda f, v: f.nn.softsign(v[i]) - f.math.sin(v[j]),
        lambda f, v: f.nn.relu(v[i] + 0.123),
        lambda f, v: f.math.minimum(v[i], v[j] + 0.321),
        lambda f, v: f.where(v[i] > 0.217, v[j], -v[i]),
        lambda f, v: f.mean(v[i], axis=axes, keepdims=keep),
        lambda f, v: v[i] - f.mean(v[i], axis=axis, keepdims=True),
        lambda f, v: f.max(v[i], axis=axis, keepdims=keep),
        lambda f, v: f.nn.softmax(v[i], axis),
        lambda f, v: v[i] @ v[j] / depth**0.5,
        lambda f, v: v[i] @ v[j].T / depth**0.5,
        lambda f, v: v[i].T @ v[j] / max(shape[0], 1) ** 0.5,
        lambda f, v: f.transpose(v[i], order),
        lambda f, v: f.reshape(v[i], (-1, depth)),
        lambda f, v: f.reshape(v[i], (-1,)),
        lambda f, v: f.expand_dims(v[i], axis),
        lambda f, v: v[i][(*[slice(None)] * axis, part)],
        lambda f, v: f.concat([v[i], v[j]], axis),
        lambda f, v: f.gather(v[i], indices, axis),
    )
