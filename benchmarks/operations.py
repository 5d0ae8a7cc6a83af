"""The table of ops that the workloads use, in each engine's fastest form."""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

from functools import partial
from types import SimpleNamespace
from typing import Any


def _same(source: Any, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _rational_tanh(library: Any, x: Any) -> Any:
    u = x * (2 / 3)
    square = u * u
    return 1.7159 * library.sign(u) * (1 - 1 / (1 + abs(u) + square + 1.41645 * square * square))


def _second_derivative(grad: Any, u: Any, x: Any) -> Any:
    return grad(lambda a: grad(lambda b: u(b).sum())(a).sum())(x)


def for_torch(compiled: bool = False, channels_last: bool = True) -> SimpleNamespace:
    import torch
    from torch.nn import functional

    def second(u: Any, x: Any) -> Any:
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(u(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.sum(), x, create_graph=True)[0]

    def last_output(x: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
        state = [x.new_zeros(1, len(x), w_hidden.shape[1])] * 2
        weights = [w_input, w_hidden, bias, torch.zeros_like(bias)]
        _, h, _ = torch.lstm(x, state, weights, True, 1, 0.0, True, False, True)
        return h[0]

    layout = torch.channels_last if channels_last else torch.contiguous_format
    return SimpleNamespace(
        **_same(functional, "linear relu softsign gelu cross_entropy"),
        **_same(torch, "tanh minimum mean reshape"),
        transpose=torch.permute,
        rational_tanh=partial(_rational_tanh, torch),
        second_derivative=partial(_second_derivative, torch.func.grad) if compiled else second,
        as_images=lambda x: x.contiguous(memory_format=layout),
        convolve=partial(functional.conv2d, padding=1),
        halve=partial(functional.max_pool2d, kernel_size=2),
        channel_means=partial(torch.mean, dim=(2, 3)),
        last_output=torch.compiler.disable(last_output) if compiled else last_output,
        embed=lambda table, indices: functional.embedding(indices, table),
        layer_norm=lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
        causal_attention=partial(functional.scaled_dot_product_attention, is_causal=True),
    )


def for_jax() -> SimpleNamespace:
    import jax
    import jax.numpy as jnp

    def convolve(x: Any, kernel: Any, bias: Any) -> Any:
        layouts = "NHWC", "OIHW", "NHWC"
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, layouts) + bias

    def halve(x: Any) -> Any:
        return jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, *[(1, 2, 2, 1)] * 2, "VALID")

    def last_output(x: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
        def cell(state: Any, driven: Any) -> Any:
            i, f, g, o = jnp.split(driven + state[0] @ w_hidden.T, 4, 1)
            c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
            return (jax.nn.sigmoid(o) * jnp.tanh(c), c), None

        state = (jnp.zeros((len(x), w_hidden.shape[1])),) * 2
        # On a GPU, XLA runs each pass of a loop from the host.
        unroll = jax.default_backend() == "gpu"
        return jax.lax.scan(cell, state, x.swapaxes(0, 1) @ w_input.T + bias, unroll=unroll)[0][0]

    def causal_attention(q: Any, k: Any, v: Any) -> Any:
        scores = q @ k.mT / q.shape[-1] ** 0.5
        return jax.nn.softmax(jnp.where(jnp.tri(q.shape[2], dtype=bool), scores, -jnp.inf)) @ v

    return SimpleNamespace(
        **_same(jnp, "tanh minimum mean reshape transpose"),
        linear=lambda x, w, b: x @ w.T + b,
        relu=jax.nn.relu,
        softsign=jax.nn.soft_sign,
        gelu=partial(jax.nn.gelu, approximate=False),
        rational_tanh=partial(_rational_tanh, jnp),
        cross_entropy=lambda z, y: (
            -jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], 1).mean()
        ),
        second_derivative=partial(_second_derivative, jax.grad),
        as_images=lambda x: jnp.moveaxis(x, 1, -1),
        convolve=convolve,
        halve=halve,
        channel_means=partial(jnp.mean, axis=(1, 2)),
        last_output=last_output,
        embed=partial(jnp.take, axis=0),
        layer_norm=lambda x, gain, bias: jax.nn.standardize(x, epsilon=1e-5) * gain + bias,
        causal_attention=causal_attention,
    )


def for_tensorflow() -> SimpleNamespace:
    import tensorflow as tf

    def linear(x: Any, w: Any, b: Any) -> Any:
        return tf.nn.bias_add(tf.matmul(x, w, transpose_b=True), b)

    def convolve(x: Any, kernel: Any, bias: Any) -> Any:
        return tf.nn.bias_add(tf.nn.conv2d(x, tf.transpose(kernel, (2, 3, 1, 0)), 1, "SAME"), bias)

    def last_output(x: Any, w_input: Any, w_hidden: Any, bias: Any) -> Any:
        h = c = tf.zeros((x.shape[0], w_hidden.shape[1]), x.dtype)
        for driven in tf.unstack(tf.einsum("btf,gf->tbg", x, w_input) + bias):
            i, f, g, o = tf.split(driven + tf.matmul(h, w_hidden, transpose_b=True), 4, 1)
            c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
            h = tf.sigmoid(o) * tf.tanh(c)
        return h

    def layer_norm(x: Any, gain: Any, bias: Any) -> Any:
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, -1, keepdims=True), bias, gain, 1e-5)

    def causal_attention(q: Any, k: Any, v: Any) -> Any:
        scores, time = tf.matmul(q, k, transpose_b=True) / q.shape[-1] ** 0.5, tf.range(q.shape[2])
        return tf.nn.softmax(tf.where(time <= time[:, None], scores, -float("inf"))) @ v

    return SimpleNamespace(
        **_same(tf, "tanh minimum reshape transpose"),
        **_same(tf.nn, "relu softsign gelu"),
        linear=linear,
        rational_tanh=partial(_rational_tanh, tf),
        mean=tf.reduce_mean,
        cross_entropy=lambda z, y: tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(y, z)
        ),
        second_derivative=lambda u, x: tf.gradients(tf.gradients(u(x), x)[0], x)[0],
        as_images=partial(tf.transpose, perm=(0, 2, 3, 1)),
        convolve=convolve,
        halve=partial(tf.nn.max_pool2d, ksize=2, strides=2, padding="VALID"),
        channel_means=partial(tf.reduce_mean, axis=(1, 2)),
        last_output=last_output,
        embed=tf.gather,
        layer_norm=layer_norm,
        causal_attention=causal_attention,
    )


def for_pytensor() -> SimpleNamespace:
    import pytensor.tensor as pt

    return SimpleNamespace(
        **_same(pt, "tanh minimum mean"),
        linear=lambda x, w, b: x @ w.T + b,
        relu=lambda x: pt.maximum(x, 0),
        softsign=lambda x: x / (1 + abs(x)),
        rational_tanh=partial(_rational_tanh, pt),
        cross_entropy=lambda z, y: -pt.special.log_softmax(z, -1)[pt.arange(z.shape[0]), y].mean(),
        second_derivative=lambda u, x: pt.grad(pt.grad(u(x).sum(), x).sum(), x),
    )


def for_samediff(sd: Any) -> SimpleNamespace:
    return SimpleNamespace(
        **_same(sd.nn, "linear tanh relu softsign gelu rational_tanh layer_norm"),
        **_same(sd, "mean reshape transpose"),
        minimum=sd.math.minimum,
        cross_entropy=lambda z, y: sd.loss.sparse_softmax_cross_entropy(labels=y, logits=z),
        second_derivative=lambda u, x: sd.gradients(sd.gradients(u(x), [x])[0], [x])[0],
        as_images=lambda x: x,
        convolve=partial(sd.cnn.conv2d, padding=1),
        halve=partial(sd.cnn.max_pool2d, size=2),
        channel_means=partial(sd.mean, axis=(2, 3)),
        last_output=lambda *operands: sd.rnn.lstm(*operands)[1],
        embed=sd.gather,
        causal_attention=partial(sd.nn.dot_product_attention, causal=True),
    )
