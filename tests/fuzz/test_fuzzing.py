"""The fuzzer finds faults that are planted for it."""

import signal

import pytest

from samediff.compiler import rewrites
from samediff.ops.elementwise.arithmetic import subtract
from tests.fuzz import graphs
from tests.support import run_python

STRAYING = """
import os, resource, numpy as np
from samediff import SameDiff
from samediff.backends.native.codegen.machine import Register
from samediff.backends.native.table import Table
from tests.fuzz.guards import guarded

def kind(table, storage):
    if storage.register is None:
        return "shared" if table._arena.places[storage].lane_stride is None else "block"
    return ["feed", "output"][storage.register - Register.FIRST_ARRAY]

def run(edge, straying, shift):
    address = Table._address

    def astray(table, pointer):
        base, offset = address(table, pointer)
        return base, offset + shift * (kind(table, pointer.buffer.storage) == straying)

    Table._address = astray
    with guarded(edge):
        sd = SameDiff("native")
        x = sd.placeholder("x", (24, 24))
        y = sd.nn.softmax(x @ x)
        (y @ y).eval({x: np.eye(24)})

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
SameDiff("native")
for straying in (None, "feed", "output", "shared", "block"):
    for edge, shift in (("start", -4), ("end", 4)):
        if not os.fork():
            run(edge, straying, shift)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_guards_catch_an_access_that_is_one_element_off():
    statuses = [*map(int, run_python(STRAYING, SAMEDIFF_NUM_THREADS="1").split())]
    assert statuses[:2] == [0, 0]
    assert len(statuses) == 10
    assert set(statuses[2:]) <= {-signal.SIGSEGV, -signal.SIGBUS}


def test_noise_does_not_excuse_a_slightly_wrong_rewrite(monkeypatch):
    monkeypatch.setitem(
        rewrites._RULES, subtract, [lambda a, b: a + b * -1.001 if b.dtype.kind == "f" else None]
    )
    with pytest.raises(AssertionError, match="without rewrites"):
        [graphs.check(seed, "numpy") for seed in range(40)]
