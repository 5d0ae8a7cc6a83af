"""Train a small convolutional network on Fashion-MNIST, with checkpoints that it resumes from.

The data is by Zalando Research (H. Xiao, K. Rasul and R. Vollgraf, 2017; MIT licence): 70,000
pictures of clothes, 28 by 28 pixels. Without --data or Debian's dataset-fashion-mnist, it is
downloaded once.
The script also runs under an MPI launcher: mpiexec -n 2 python examples/fashion_mnist.py
"""

import argparse
import gzip
import math
from pathlib import Path

import downloads
import numpy as np

from samediff import SameDiff, TrainingConfig, distributed
from samediff.evaluation import Classification
from samediff.listeners import CheckpointListener, Listener, ScoreListener
from samediff.schedules import Cosine, WarmUp
from samediff.updaters import AdamW

CLASSES = "T-shirt trousers pullover dress coat sandal shirt sneaker bag boot".split()  # noqa: SIM905
BATCH_SIZE = 64
HELD_OUT = 5000


def read(folder: Path, part: str) -> dict[str, np.ndarray]:
    def contents(name: str, header_bytes: int) -> np.ndarray:
        raw = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header_bytes)

    return {
        "images": contents("images-idx3", 16).reshape(-1, 1, 28, 28),
        "labels": contents("labels-idx1", 8),
    }


def load(folder: Path | None = None) -> list[dict[str, np.ndarray]]:
    """The images and labels for training, for validation and for the test."""
    folder = folder or downloads.fashion_mnist()
    everything = read(folder, "train")
    train = {name: array[:-HELD_OUT] for name, array in everything.items()}
    validation = {name: array[-HELD_OUT:] for name, array in everything.items()}
    return [train, validation, read(folder, "t10k")]


def classifier(steps: int) -> SameDiff:
    sd = SameDiff(seed=0)
    h = sd.placeholder("images", ("batch", 1, 28, 28), "uint8") / 255 - 0.3
    labels = sd.placeholder("labels", ("batch",), "uint8")

    for layer, (inputs, outputs) in enumerate([(1, 32), (32, 64)]):
        with sd.name_scope(f"conv{layer}"):
            kernel = sd.var("kernel", shape=(outputs, inputs, 3, 3), init="relu")
            h = sd.cnn.conv2d(h, kernel, sd.var("bias", shape=outputs), padding=1)
            h = sd.nn.relu(sd.cnn.max_pool2d(h, 2))
    with sd.name_scope("hidden"):
        w = sd.var("weight", shape=(128, 64 * 7 * 7), init="relu")
        h = sd.nn.relu(sd.nn.linear(sd.nn.dropout(h, 0.2), w, sd.var("bias", shape=128)))
    with sd.name_scope("head"):
        w = sd.var("weight", shape=(len(CLASSES), 128))
        logits = sd.nn.linear(sd.nn.dropout(h, 0.3), w, sd.var("bias", shape=len(CLASSES)))

    sd.outputs = [logits.rename("logits")]
    sd.set_loss_variables(sd.loss.sparse_softmax_cross_entropy(labels=labels, logits=logits))
    sd.training_config = TrainingConfig(
        updater=AdamW(WarmUp(Cosine(2e-3, steps), 100), weight_decay=0.05),
        per_variable={"*/bias": {"weight_decay": 0}},
    )
    return sd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder that holds the four .gz files")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--checkpoints", type=Path, help="a folder to save to and to resume from")
    arguments = parser.parse_args()
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"{arguments.data} is not a folder")

    train, validation, test = load(arguments.data)
    sd = classifier(arguments.epochs * math.ceil(len(train["labels"]) / BATCH_SIZE))
    listeners: list[Listener] = [ScoreListener(every=500)]
    if arguments.checkpoints:
        listeners.append(checkpoints := CheckpointListener(arguments.checkpoints, every_seconds=10))
        sd = SameDiff.load(checkpoints.latest) if checkpoints.latest else sd
    sd.fit(
        train,
        arguments.epochs,
        BATCH_SIZE,
        validation_data=validation,
        listeners=listeners,
        distributed=True,
        resume=True,
    )

    evaluation = sd.evaluate(test, "logits", "labels", Classification(CLASSES), distributed=True)
    if distributed.rank() == 0:
        print(f"\nOn the test set:\n{evaluation}")


if __name__ == "__main__":
    main()
