"""A model's names reach no terminal as commands, and no code or path at all."""

import io
import traceback

import matplotlib
import numpy as np
import pytest

from samediff import SameDiff, SameDiffError, TrainingConfig
from samediff.backends.native.codegen import ir
from samediff.evaluation import ROC, Classification
from samediff.importers import export_onnx, import_onnx
from samediff.listeners import HistoryListener, ScoreListener
from samediff.updaters import Sgd
from tests.fuzz.readers.mutations import ESCAPE
from tests.fuzz.readers.saved import packed, unpacked
from tests.fuzz.readers.using import require_plain
from tests.importers.onnx.support import model, node

NAME = f"marked{ESCAPE}"


def named(backend="numpy"):
    sd = SameDiff(backend)
    x, w = sd.placeholder(NAME, (NAME,), "int64"), sd.var(f"w{NAME}", [1.0, 2.0])
    sd.outputs = [sd.sum(sd.gather(w, x) * 1.75, name=f"y{NAME}")]
    sd.set_loss_variables(sd.outputs)
    sd.training_config = TrainingConfig(Sgd(0.1))
    return sd


def shown(action):
    with pytest.raises(SameDiffError) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


def test_summaries_reprs_and_errors(tmp_path):
    document, weights = unpacked(named(), tmp_path)
    for step in document["graph"]["steps"]:
        step.get("outputs", [step])[0]["origin"] = NAME
    (path := tmp_path / "model.samediff").write_bytes(packed(document, weights))
    sd = SameDiff.load(path, "numpy")
    assert sd.summary().count("\n") == len(sd._graph.variables) + 3
    for text in (
        sd.summary(),
        repr([sd[NAME], sd[f"y{NAME}"].node, sd.trainers]),
        repr(sd.debug({NAME: [0], f"w{NAME}": [np.nan, 0]})),
        shown(sd.output),
        shown(lambda: sd.output({NAME: [7]})),
        shown(lambda: import_onnx(model([node(NAME.replace(".", ""), "", "y")], {}))),
    ):
        require_plain(text)
        assert r"marked\x1b]0;x\x07" in text


def test_generated_code_and_files(tmp_path, monkeypatch):
    sources, as_text = [], ir.Function.__str__
    monkeypatch.setattr(ir.Function, "__str__", lambda f: sources.append(as_text(f)) or as_text(f))
    sd = named("native")
    slope = sd.math.erf(sd.math.atan(sd[f"y{NAME}"]) * 0.8125).rename(f"z{NAME}")
    assert slope.eval({NAME: [0, 1]}) > 0
    assert sources
    assert "marked" not in "".join(sources)
    export_onnx(sd, tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    assert import_onnx(tmp_path / "model.onnx", backend="numpy").outputs == [f"y{NAME}"]


def test_score_lines():
    lines = []
    listeners = [HistoryListener(**{NAME: lambda _: 1}), ScoreListener(write=lines.append)]
    named().fit([{NAME: [0]}], listeners=listeners)
    assert lines[-1].isprintable()
    assert "marked" in lines[-1]


@pytest.mark.parametrize("kind", [Classification, ROC])
def test_reports_and_plots(kind, figures):
    evaluation = kind(["_first", NAME.replace("\u202e", "<svg>")])
    evaluation.update([0, 1], [[0.8, 0.2], [0.3, 0.7]])
    require_plain(evaluation.report())
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        evaluation.plot().savefig(picture := io.StringIO(), format="svg")
    require_plain(picture.getvalue())
    assert all(text in picture.getvalue() for text in ("_first", r"$\bad$", "&lt;svg&gt;"))
