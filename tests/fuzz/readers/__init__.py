"""Spoils model files, loads them and runs what loads. Each gives a result or a SameDiffError."""

import tempfile
from pathlib import Path

import hypothesis
from hypothesis import strategies

from tests.fuzz.readers import corpus, imported, saved

EXAMPLES_PER_TRIAL = 40

ATTEMPTS = {
    "saved op": saved.attempt_op,
    "saved training": saved.attempt_training,
    "weights": saved.attempt_weights,
    "ONNX": lambda random, folder: imported.attempt(random, folder, corpus.of_tests()["onnx"]),
    "TensorFlow": lambda random, folder: imported.attempt(
        random, folder, corpus.of_tests()["tensorflow"]
    ),
    "SavedModel": imported.attempt_bundle,
}
_TURNS = [*ATTEMPTS, "saved op", "saved op", "ONNX", "ONNX", "TensorFlow"]


def trial(seed):
    kind = _TURNS[seed % len(_TURNS)]

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=EXAMPLES_PER_TRIAL,
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(strategies.randoms(use_true_random=True))
    def survives(random):
        with tempfile.TemporaryDirectory() as folder:
            ATTEMPTS[kind](random, Path(folder))

    survives()
    return kind
