"""The mapping between foreign names and ops, and its page."""

import subprocess
import sys

import pytest

from samediff import NoOpNameFoundError, ops
from samediff.importers.formats import TENSORFLOW
from samediff.importers.vocabulary import READ_AS_STRUCTURE
from tests.importers.tensorflow.support import run_op
from tests.support import ROOT, assert_close, normal


def test_the_page_is_up_to_date():
    """In a process of its own, where no test has added a rule or an op."""
    program = "from tests.importers.op_names import page; print(page(), end='')"
    page = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert (ROOT / "docs" / "op-names.md").read_text("utf-8") == page, "run `make docs`"


def test_names_lead_back_to_their_ops():
    named = [op for op in ops.all_ops() if "TensorFlow" in op.foreign_names]
    assert ops.by_name("rational_tanh") in named
    assert all(ops.by_tensorflow_name(op.tensorflow_name) is op for op in named)
    with pytest.raises(NoOpNameFoundError, match="did you mean 'MatMul'"):
        ops.by_tensorflow_name("Matmul")


def test_an_op_may_have_several_names():
    assert ops.by_tensorflow_name("Add") is ops.by_tensorflow_name("AddV2") is ops.by_name("add")
    assert (ops.by_name("add").tensorflow_name, ops.by_name("svd").tensorflow_name) == (
        "AddV2",
        "Svd",
    )


def test_a_further_name_is_never_imported_as_it_stands():
    further = {
        name for names in ops.namespaces.tensorflow_names.NAMES.values() for name in names.split()
    }
    assert further - {*TENSORFLOW.built_in.op_types, *READ_AS_STRUCTURE[TENSORFLOW]} == set()


def test_a_users_op_is_imported_by_its_name():
    @ops.formula(tensorflow_name="TestCubed")
    def cubed(x):
        return x * x * x

    x = normal(3, dtype="float32")
    assert_close(run_op("TestCubed", x), x**3)
