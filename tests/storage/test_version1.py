"""Files of format version 1 must always load. None of the version1 files may be made again."""

import json
from pathlib import Path

from samediff import SameDiff, ops
from tests.storage import sample
from tests.support import assert_close

FOLDER = Path(__file__).parent


def test_the_fixture_runs_and_trains_on_as_the_model_that_it_was_saved_from(backend):
    sd = SameDiff.load(FOLDER / "version1.samediff", backend)
    expected = json.loads((FOLDER / "version1_behaviour.json").read_text("utf-8"))
    for found, wanted in zip(sample.behaviour(sd), expected, strict=True):
        assert_close(found, wanted, 1e-9)


def test_every_op_still_takes_the_nodes_that_a_file_may_hold():
    """A line has an op's name, its tensors, and after a bar its attributes."""
    for line in (FOLDER / "version1_ops.txt").read_text("utf-8").splitlines():
        (name, *tensors), attributes = (part.split() for part in line.split("|"))
        signature = ops.by_name(name).signature
        assert [tensor.name for tensor in signature.tensors] == tensors, name
        assert signature.misfit(len(tensors), dict.fromkeys(attributes)) is None, name
