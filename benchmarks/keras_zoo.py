"""Keras models with random weights, as SavedModels with TensorFlow's results beside them.

Running this module exports the named models to the user's cache folder.
"""

import hashlib
import importlib
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import platformdirs
from numpy.typing import NDArray

SIDE, WORDS, FEATURES, CLASSES = 96, 2000, 32, 10
IMAGE = (SIDE, SIDE, 3)
PACKAGES = {"keras3": "keras", "keras2": "tf_keras"}


def images(random: np.random.Generator, batch: int, steps: int) -> NDArray[Any]:
    """Each has its own contrast and tint, which survive global pooling."""
    contrast, tint = (
        random.uniform(0.5, 1, (batch, 1, 1, 1)),
        random.uniform(0, 60, (batch, 1, 1, 3)),
    )
    return (random.uniform(0, 190, (batch, *IMAGE)) * contrast + tint).astype("float32")


def signals(random: np.random.Generator, batch: int, steps: int) -> NDArray[Any]:
    return random.standard_normal((batch, steps, FEATURES), "float32")


def sentences(random: np.random.Generator, batch: int, steps: int) -> NDArray[Any]:
    """Zeros pad them to one length."""
    is_word = np.arange(steps) < random.integers(steps // 3, steps + 1, (batch, 1))
    return (random.integers(1, WORDS, (batch, steps)) * is_word).astype("int32")


def application(name: str) -> Callable[[Any], Any]:
    def build(keras: Any) -> Any:
        return getattr(keras.applications, name)(
            weights=None, input_shape=IMAGE, classes=CLASSES, classifier_activation=None
        )

    return build


def chain(keras: Any, x: Any, *layers: Any) -> Any:
    y = x
    for layer in layers:
        y = layer(y)
    return keras.Model(x, keras.layers.Dense(CLASSES)(y))


def words(keras: Any) -> Any:
    return keras.Input((None,), dtype="int32")


def segmenter(keras: Any) -> Any:
    layers = keras.layers
    return chain(
        keras,
        keras.Input(IMAGE),
        layers.Resizing(64, 64),
        layers.Rescaling(1 / 255),
        layers.Conv2D(16, 3, padding="same", activation="elu"),
        layers.MaxPooling2D(),
        layers.SeparableConv2D(32, 3, strides=2, padding="same", depth_multiplier=2),
        layers.BatchNormalization(),
        layers.Conv2D(32, 3, padding="same", dilation_rate=2, activation="selu"),
        layers.Conv2DTranspose(16, 3, strides=2, padding="same"),
        layers.LeakyReLU(),
        layers.UpSampling2D(),
    )


def lstm(keras: Any) -> Any:
    first, second = keras.layers.LSTM(128, return_sequences=True), keras.layers.LSTM(128)
    return chain(keras, keras.Input((None, FEATURES)), first, second)


def gru(keras: Any) -> Any:
    return chain(keras, keras.Input((None, FEATURES)), keras.layers.GRU(128, return_sequences=True))


def bidirectional(keras: Any) -> Any:
    both = keras.layers.Bidirectional(keras.layers.LSTM(64, return_sequences=True))
    return chain(keras, keras.Input((None, FEATURES)), both, keras.layers.SimpleRNN(64))


def masked(keras: Any) -> Any:
    layers = keras.layers
    embedding = layers.Embedding(WORDS, 64, mask_zero=True)
    both = layers.Bidirectional(layers.GRU(64, return_sequences=True))
    return chain(keras, words(keras), embedding, both, layers.LSTM(64))


def attention(keras: Any) -> Any:
    layers, x = keras.layers, keras.Input((None, FEATURES))
    y = layers.Dense(128)(x)
    for is_causal in (False, True):
        attended = layers.MultiHeadAttention(4, 32, dropout=0.1)(y, y, use_causal_mask=is_causal)
        y = layers.LayerNormalization()(y + attended)
        wide = layers.Dropout(0.1)(layers.Dense(512, activation="gelu")(y))
        y = layers.LayerNormalization()(y + layers.Dense(128)(wide))
    return keras.Model(x, layers.Dense(CLASSES)(layers.GlobalAveragePooling1D()(y)))


def text_embedding(keras: Any) -> Any:
    layers = keras.layers
    return chain(
        keras,
        words(keras),
        layers.Embedding(WORDS, 64, mask_zero=True),
        layers.GlobalAveragePooling1D(),
        layers.Dense(64, activation="relu"),
    )


def text_convolution(keras: Any) -> Any:
    layers = keras.layers
    return chain(
        keras,
        words(keras),
        layers.Embedding(WORDS, 64),
        layers.Conv1D(128, 5, padding="causal", activation="tanh"),
        layers.MaxPooling1D(),
        layers.Conv1D(128, 3, padding="same", strides=2, activation="relu"),
        layers.GlobalAveragePooling1D(),
    )


@attrs.frozen
class Design:
    build: Callable[[Any], Any]
    sample: Callable[[np.random.Generator, int, int], NDArray[Any]]


DESIGNS = {
    "text_embedding": Design(text_embedding, sentences),
    "text_convolution": Design(text_convolution, sentences),
    "lstm": Design(lstm, signals),
    "gru": Design(gru, signals),
    "bidirectional": Design(bidirectional, signals),
    "masked": Design(masked, sentences),
    "attention": Design(attention, signals),
    "segmenter": Design(segmenter, images),
    "mobilenet_v2": Design(application("MobileNetV2"), images),
    "mobilenet_v3": Design(application("MobileNetV3Small"), images),
    "efficientnet": Design(application("EfficientNetB0"), images),
    "densenet": Design(application("DenseNet121"), images),
}
_IN_KERAS_3_ONLY = ("keras2-densenet", "keras2-mobilenet_v3")  # They add no op, and export slowly.
MODELS = [m for v in PACKAGES for d in DESIGNS if (m := f"{v}-{d}") not in _IN_KERAS_3_ONLY]


def sample(name: str, batch: int, steps: int, seed: int = 0) -> NDArray[Any]:
    return DESIGNS[name.split("-")[1]].sample(np.random.default_rng(seed), batch, steps)


def folder_of(name: str) -> Path:
    recipe = Path(__file__).read_text() + metadata.version("keras")
    key = hashlib.sha256(recipe.encode()).hexdigest()[:12]
    return platformdirs.user_cache_path("samediff") / "keras" / key / name


def exported(name: str) -> Path:
    """A folder with saved_model/ and results.npz. Only another process imports TensorFlow."""
    if not folder_of(name).exists():
        command = [sys.executable, "-m", "benchmarks.keras_zoo", name]
        subprocess.run(command, check=True, cwd=Path(__file__).parents[1])
    return folder_of(name)


def enliven(keras: Any, model: Any, batch: NDArray[Any]) -> None:
    """Make all weights differ, and give batch norm the statistics of real activations.

    With the initial statistics, the outputs and gradients of a deep network vanish.
    """
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        if np.ptp(weight.numpy()) == 0:
            weight.assign(weight.numpy() + random.normal(0, 0.1, weight.shape).astype("float32"))
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)


def results(model: Any, x: NDArray[Any]) -> dict[str, Any]:
    """The output, and the gradients of its summed squares."""
    import tensorflow as tf  # noqa: PLC0415 - only the exporting process needs it

    given, weights = tf.constant(x), model.trainable_weights
    with tf.GradientTape() as tape:
        if given.dtype.is_floating:
            tape.watch(given)
        y = model(given, training=False)
        loss = tf.reduce_sum(y * y)
    sources = {f"gradient {i}": weight for i, weight in enumerate(weights)}
    if given.dtype.is_floating:
        sources["x gradient"] = given
    gradients = {k: tf.convert_to_tensor(g) for k, g in tape.gradient(loss, sources).items()}
    tensors = {"x": given, "y": y} | gradients | {f"weight {i}": w for i, w in enumerate(weights)}
    return {key: tensor.numpy() for key, tensor in tensors.items()}


def export(name: str) -> None:
    version, design = name.split("-")
    keras, folder = importlib.import_module(PACKAGES[version]), folder_of(name)
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    model = DESIGNS[design].build(keras)
    enliven(keras, model, sample(name, 16, 12, seed=1))
    folder.parent.mkdir(parents=True, exist_ok=True)
    unfinished = Path(tempfile.mkdtemp(dir=folder.parent))
    if version == "keras3":
        model.export(str(unfinished / "saved_model"), verbose=False)
    else:
        model.save(str(unfinished / "saved_model"))
    np.savez(unfinished / "results.npz", **results(model, sample(name, 3, 11)))
    unfinished.rename(folder)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        export(argument)
