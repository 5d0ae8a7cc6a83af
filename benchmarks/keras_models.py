"""Time SavedModels from Keras on samediff and on TensorFlow, and print the ratio to the best peer.

A task is inference on one example or on a batch, or a step of gradient descent on a batch. A time
counts only if the outputs, or the loss and how far the weights moved, match TensorFlow's.
"""

# ruff: noqa: PLC0415 - a process imports only the engine that it times

import argparse
import json
import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import keras_zoo
from benchmarks.harness import KEEP_MEMORY, Result, in_process, median_ms, report, summarize

BATCHES = {"one": 1, "batch": 32, "step": 32}
STEPS, RATE = 64, 1e-4

Engine = tuple[Callable[[Any], Any], list[Callable[[], Any]], Callable[[float], object]]
"""Functions from an input to the output or the loss, to read each weight, and to set the rate."""


@cache
def _loaded(folder: Path) -> Any:
    import tensorflow as tf

    return tf.saved_model.load(str(folder))


def tensorflow_engine(folder: Path, trains: bool, xla: bool = False) -> Engine:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    import tensorflow as tf

    loaded = _loaded(folder)
    weights, rate = list(loaded.trainable_variables), tf.Variable(0.0)

    def predict(x: Any) -> Any:
        (y,) = loaded.signatures["serving_default"](x).values()
        return y

    def step(x: Any) -> Any:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(predict(x)))
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(rate * tf.convert_to_tensor(gradient))
        return loss

    run = tf.function(step if trains else predict, jit_compile=xla)
    return lambda x: run(x).numpy(), [weight.numpy for weight in weights], rate.assign


def samediff_engine(folder: Path, trains: bool) -> Engine:
    from samediff import TrainingConfig
    from samediff.importers import import_tensorflow
    from samediff.updaters import Sgd

    sd = import_tensorflow(folder, trainable=trains)
    if not trains:
        run = sd.compile(sd.inputs, sd.outputs)
        return lambda x: run(x)[0], [], float
    (name,), y = sd.inputs, sd[sd.outputs[0]]
    sd.set_loss_variables(sd.mean(y * y))

    def set_rate(rate: float) -> None:
        sd.training_config = TrainingConfig(updater=Sgd(rate))

    set_rate(0)
    readers = [partial(getattr, variable, "value") for variable in sd.variables()]
    return lambda x: sd.fit_batch({name: x}), [*readers], set_rate


ENGINES: dict[str, Callable[[Path, bool], Engine]] = {
    "tensorflow": tensorflow_engine,
    "tensorflow-xla": partial(tensorflow_engine, xla=True),
    "samediff": samediff_engine,
}


def measure(engine: str, model: str, task: str) -> Result:
    """Steps are timed at a rate of 0, which costs the same, as some of the models would diverge."""
    folder = keras_zoo.exported(model) / "saved_model"
    run, readers, set_rate = ENGINES[engine](folder, task == "step")
    x = keras_zoo.sample(model, BATCHES[task], STEPS)
    ms, before = median_ms(lambda: run(x)), [np.array(read()) for read in readers]
    set_rate(RATE)
    first = np.ravel(run(x))[:100].tolist()
    moves = [np.linalg.norm(read() - old) for read, old in zip(readers, before, strict=True)]
    return {"first": first, "moved": float(np.linalg.norm(moves)), "ms": ms}


def agree(run: Result, reference: Result) -> bool:
    same_results = np.allclose(run["first"], reference["first"], rtol=2e-3, atol=1e-3)
    return bool(same_results and np.isclose(run["moved"], reference["moved"], rtol=2e-2))


def main() -> None:
    usual = [model for model in keras_zoo.MODELS if model.startswith("keras3")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(keras_zoo.MODELS)}")
    parser.add_argument("--tasks", nargs="+", choices=BATCHES, default=list(BATCHES))
    parser.add_argument("--peers", nargs="+", choices=ENGINES, default=[])
    parser.add_argument("--measure", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    tasks, ratios = arguments.tasks, []
    if arguments.measure:
        (model,) = arguments.models
        print(json.dumps({task: measure(arguments.measure, model, task) for task in tasks}))
        return
    # Loading takes TensorFlow long, so one process does all tasks, and keeps its memory.
    timed = partial(in_process, "benchmarks.keras_models", **KEEP_MEMORY)
    engines = dict.fromkeys(["tensorflow", *arguments.peers, "samediff"])
    for model in arguments.models or usual:
        runs = {e: timed(model, "--measure", e, "--tasks", *tasks) or {} for e in engines}
        for task in tasks:
            by_engine = {engine: run.get(task) for engine, run in runs.items()}
            ratios.append(report(f"{model} {task}", by_engine, agree))
    summarize(ratios)


if __name__ == "__main__":
    main()
