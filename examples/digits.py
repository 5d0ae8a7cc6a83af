"""Train a classifier of handwritten digits, built from the five founding ops.

The data is the test set of the UCI "Optical Recognition of Handwritten Digits" collection
(E. Alpaydin and C. Kaynak, 1998), which scikit-learn ships: 1,797 images of 8 by 8 pixels.
"""

import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from samediff import SameDiff, SDVariable, TrainingConfig
from samediff.updaters import Adam


def layer(sd: SameDiff, name: str, x: SDVariable, inputs: int, outputs: int) -> SDVariable:
    with sd.name_scope(name):
        w = sd.var("w", shape=(outputs, inputs), init="xavier")
        b = sd.var("b", shape=(outputs,), init="zeros")
        return sd.nn.linear(x, w, b)


def classifier(seed: int) -> SameDiff:
    sd = SameDiff(seed=seed)
    images = sd.placeholder("images", shape=("batch", 8, 8))
    labels = sd.placeholder("labels", shape=("batch",), dtype="int64")

    hidden = sd.nn.rational_tanh(layer(sd, "first", images / 16, 64, 128))
    value = sd.nn.tanh(layer(sd, "value", hidden, 128, 64))
    ceiling = sd.nn.softsign(layer(sd, "ceiling", hidden, 128, 64))
    logits = layer(sd, "last", sd.math.minimum(value, ceiling), 64, 10)

    sd.argmax(logits, axis=1, name="digit")
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels=labels, logits=logits))
    sd.training_config = TrainingConfig(updater=Adam(2e-3))
    return sd


def main() -> None:
    digits = load_digits()
    train_images, test_images, train_labels, test_labels = train_test_split(
        digits.images, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )
    sd = classifier(seed=0)

    start = time.perf_counter()
    history = sd.fit({"images": train_images, "labels": train_labels}, epochs=50, batch_size=32)
    seconds = time.perf_counter() - start

    accuracy = np.mean(sd["digit"].eval({"images": test_images}) == test_labels)
    print(f"trained on {len(train_labels)} digits in {seconds:.2f} s, on the {sd.backend} back end")
    print(f"loss: {history.loss[0]:.3f} in the first epoch, {history.loss[-1]:.4f} in the last")
    print(f"held-out accuracy: {accuracy:.2%} of {len(test_labels)} digits")


if __name__ == "__main__":
    main()
