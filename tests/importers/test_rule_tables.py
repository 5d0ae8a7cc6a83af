"""Which rule an op gets."""

import pkgutil
import runpy
from collections import Counter
from importlib import import_module

import numpy as np
import pytest

from samediff.importers import import_onnx, onnx_rule
from samediff.importers.formats import ONNX, TENSORFLOW
from tests.importers.onnx.support import one_node
from tests.support import assert_close, run_python


def test_a_users_rule_comes_before_all_later_versions_of_the_built_in_one(monkeypatch):
    monkeypatch.setattr(ONNX.users, "_rules", {})
    onnx_rule("Softmax", since=11)(lambda x: 2 * x)
    x = np.zeros((1, 2), "float32")
    for opset, expected in {9: x + 0.5, 11: x, 21: x}.items():
        built, feeds = one_node("Softmax", x, opset=opset)
        assert_close(import_onnx(built, backend="numpy").output(feeds)["y0"], expected)


def test_threads_that_ask_first_all_get_the_rule():
    """Loading may also begin at a module from which others import."""
    run_python(
        """
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import samediff.importers.onnx.rules.attention
from samediff.importers.formats import ONNX

barrier = Barrier(2)

def ask(_):
    barrier.wait()
    return ONNX.find("Unique", 21).function.__module__

assert {*ThreadPoolExecutor(2).map(ask, range(2))} == {"samediff.importers.onnx.rules.sorting"}
"""
    )


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("format", [ONNX, TENSORFLOW], ids=["onnx", "tensorflow"])
def test_no_built_in_rule_hides_another(format, monkeypatch):
    op_types, counts = set(format.built_in.op_types), Counter()

    def count(*names, since=0, **_):
        counts.update((name, since) for name in names)
        return lambda function: function

    monkeypatch.setattr(format, "rule", count)
    package = import_module(f"samediff.importers.{format.name.lower()}.rules")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        runpy.run_module(module.name)
    assert {name for name, _ in counts} == op_types
    assert [key for key, times in counts.items() if times > 1] == []
