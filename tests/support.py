"""What several test modules share."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import numpy as np

from samediff.backends import interpreter

ROOT = Path(__file__).parent.parent


def assert_close(actual, expected, tolerance=1e-5):
    """Equal shapes, and values that agree to a tolerance that is both relative and absolute."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        np.testing.assert_allclose(
            actual.astype(float), expected.astype(float), tolerance, tolerance
        )


def normal(*shape, seed=0, dtype="float64"):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


@contextlib.contextmanager
def counting_plans():
    """A list that grows by one for each plan that is made meanwhile."""
    made, specialize = [], interpreter.specialize
    with mock.patch.object(
        interpreter, "specialize", lambda *a, **k: made.append(1) or specialize(*a, **k)
    ):
        yield made


def run_python(source, **environment):
    """What a script prints in a process of its own."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env=os.environ
        | {"PYTHONPATH": os.pathsep.join([str(ROOT), *filter(None, sys.path)])}
        | environment,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()
