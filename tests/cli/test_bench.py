import itertools
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from samediff.cli import timing
from tests.cli.support import FROZEN, PAIR, write_onnx


def shapes(report):
    return {each["name"]: (each["shape"], each["made_up"]) for each in report["inputs"]}


def test_the_figures_are_those_of_the_clock(samediff, monkeypatch):
    steps = [0, 7, 0, 5, 0, *(step for n in (3, 1, 2, 100) for step in (0, n)), 0]
    clock = itertools.accumulate(steps)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=clock.__next__))
    report = samediff.json("bench net.onnx x.npy --seconds 10")
    figures = [report[key] for key in ("load", "first_call", "calls", "fastest", "median")]
    assert figures == [7, 5, 4, 1, 2.5]


def test_inputs_without_feeds_are_made_up(samediff):
    write_onnx("pair.onnx", PAIR)
    report = samediff.json("bench pair.onnx a=[1,2,3] --seconds 0")
    assert shapes(report) == {"a": ([3], False), "b": ([3], True)}
    assert "x float32[8, 2], made up" in samediff("bench net.onnx --size batch=8 --seconds 0")
    samediff("convert net.onnx -o net.samediff")
    report = samediff.json("bench net.samediff --shape x=4,2 --seconds 0 --backend native")
    assert (report["backend"], shapes(report)) == ("native", {"x": ([4, 2], True)})


def test_a_guessed_size_is_mentioned(samediff):
    _, out, err = samediff.run("bench net.onnx --seconds 0 --json")
    assert shapes(json.loads(out)) == {"x": ([1, 2], True)}
    assert "--size batch=N" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("net.onnx --size bach=2", "did you mean 'batch'"),
        ("net.onnx --size batch=999999999999999999", "out of memory"),
        ("frozen.pbtxt", "expected a feed or a --shape for 'in/x'"),
    ],
)
def test_mistakes(samediff, arguments, message):
    Path("frozen.pbtxt").write_text(FROZEN)
    assert message in samediff.error(f"bench {arguments}")
