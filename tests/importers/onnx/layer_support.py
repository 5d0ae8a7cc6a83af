"""What the tests of the network ops share."""

import itertools

import numpy as np

from tests.importers.onnx.support import Const, check
from tests.support import normal


def floats(*shape, seed=0):
    return normal(*shape, seed=seed, dtype="float32")


def weights(*shape, seed=1):
    return Const(floats(*shape, seed=seed) / 2)


def int32(values):
    return np.array(values, "int32")


def check_open(op_type, *inputs, **keywords):
    """With open sizes alone, which takes a third of the time."""
    return check(op_type, *inputs, shapes=["open"], **keywords)


def each(**choices):
    """All combinations, as keywords."""
    return [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]
