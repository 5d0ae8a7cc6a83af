import json
import re
import tracemalloc

import numpy as np
import pytest

from samediff import FeedError, GraphError, SameDiff, ShapeError, TrainingConfig, schedules
from samediff.listeners import ProfilingListener
from samediff.updaters import Adam, Sgd
from tests.viz.models import BATCH, classifier, looping


def lines(plan):
    return [" ".join(line.split()) for line in str(plan).splitlines()]


def test_fused_ops_share_a_line_and_others_are_array_steps(compiled):
    sd = SameDiff(compiled)
    with sd.name_scope("front"):
        squashed = sd.nn.tanh(sd.math.exp(sd.placeholder("x", (7,))))
    sd.outputs = [sd.argsort(squashed, name="order")]
    text, library = lines(sd.explain()), {"native": "NumPy", "cupy": "CuPy"}[compiled]
    assert text[0] == f"Computing order on {compiled}, for front/x (7,)"
    assert "loop front/{exp, tanh} [exp, tanh]" in text
    assert f"1 {library} step: 1 ranking" in text
    assert f"{library} order [ranking]" in text


def test_a_training_step_names_gradients_and_updates(backend):
    sd = classifier(backend)
    plan = sd.explain(BATCH, training=True)
    assert str(plan) == repr(plan) == str(sd.trainers[0].explain(BATCH))
    for name in ("hidden/w", "hidden/b", "w"):
        assert f"update({name})" in str(plan)
    assert "grad(logits)" in str(plan)
    assert "grad(" not in str(sd.explain(BATCH, "loss", training=True))
    weights = sum(variable.value.nbytes for variable in sd.variables())
    assert plan.memory["updater state"] == 2 * weights + 8  # Two moments, and the count of steps.
    assert plan.memory["feeds"] == sum(array.nbytes for array in BATCH.values())
    assert sd.explain(BATCH).memory["variables and constants"] == weights
    assert sd.explain(BATCH).memory["results"] == sd.output(BATCH)["logits"].nbytes


def test_another_trainer_updates_only_its_variables():
    sd = classifier()
    trainer = sd.trainer("loss", TrainingConfig(Sgd(0.1)), ["hidden/b"])
    text = str(trainer.explain({sd[name]: array for name, array in BATCH.items()}))
    assert re.findall(r"update\((.*?)\)", text) == ["hidden/b"] * text.count("update(") != []


def test_the_stages_are_those_that_run(tmp_path):
    sd = classifier("native")
    planned = re.split(r"^stage: .*\n", str(sd.explain(BATCH, training=True)), flags=re.M)[1:]
    sd.fit(BATCH, 2, None, listeners=ProfilingListener(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    run = [set(event["name"].split(" + ")) for event in events if event["args"].get("kernels")]
    kinds = (
        {k for line in s.splitlines() for k in line.split("  ")[1].split(" + ")} for s in planned
    )
    assert [*kinds] == run


@pytest.mark.cupy
@pytest.mark.needs_stand_in
def test_the_kernels_are_those_that_are_launched(cupy, monkeypatch):
    launched, launch = [], cupy.cuda.driver.launchKernel
    monkeypatch.setattr(
        cupy.cuda.driver, "launchKernel", lambda *a: launched.append((a[1], a[4])) or launch(*a)
    )
    sd = classifier("cupy")
    text = str(sd.explain(BATCH, training=True)).replace(",", "")
    assert not launched
    sd.fit_batch(BATCH)
    grids = re.findall(r"^kernel: (\d+) blocks? of (\d+) threads", text, re.M)
    assert [(int(blocks), int(threads)) for blocks, threads in grids] == launched != []


@pytest.mark.cupy
def test_library_calls_are_named(cupy):
    sd = SameDiff("cupy")
    image, matrix = sd.placeholder("image", (2, 8, 6, 6)), sd.placeholder("matrix", (512, 512))
    outputs = [
        sd.cnn.conv2d(image, sd.var("k", shape=(8, 8, 3, 3), init="xavier")),
        matrix @ matrix,
    ]
    text = lines(sd.explain(outputs=outputs))
    assert {"cuDNN conv2d [convolve]", "cuBLAS matmul [contract]"} <= set(text)


def test_memory_is_what_a_call_takes(cpu_sd):
    sd, feeds = cpu_sd, {"x": np.ones((500, 500), "float32")}
    squared = sd.math.exp(x := sd.placeholder("x", (None, None))) @ x
    sd.outputs = [sd.sum(sd.math.sin(squared.T) @ squared, axis=0)]
    memory = sd.explain(feeds).memory
    sd.output({"x": np.ones((501, 501), "float32")[:499, :499]})  # So that planning is not counted.
    tracemalloc.start()
    sd.output(feeds)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert memory["working memory"] + memory["results"] == pytest.approx(peak, rel=0.1)


def test_it_changes_nothing(tmp_path):
    def model():
        sd = SameDiff("numpy", seed=0)
        x = sd.placeholder("x", (None, 6)) * sd.var("w", np.ones(6, "float32"))
        mean, variance = (sd.constant(name, np.ones(6, "float32")) for name in ("mean", "variance"))
        normal = sd.nn.batch_norm(sd.nn.dropout(x, 0.5), None, None, mean, variance)
        sd.set_loss_variables(sd.sum(normal**3, name="loss"))
        sd.training_config = TrainingConfig(Adam(schedules.Exponential(0.1, 0.5)))
        return sd

    explained, untouched, feeds = model(), model(), {"x": BATCH["x"]}
    assert "batch_norm" in str(explained.explain(feeds, training=True))
    explained.explain(feeds, "loss", training=True)
    explained.save(tmp_path / "explained")
    untouched.save(tmp_path / "untouched")
    assert (tmp_path / "explained").read_bytes() == (tmp_path / "untouched").read_bytes()
    assert explained.fit_batch(feeds) == untouched.fit_batch(feeds)


def test_it_runs_nothing(cpu_sd):
    sd = cpu_sd
    sd.outputs = [sd.gather(sd.var("w", [1.0]), sd.placeholder("i", (), "int64"), name="y")]
    assert "checked" in str(sd.explain({"i": 5}))


def test_bodies_are_indented(cpu_sd):
    text = str(looping(cpu_sd.backend).explain({"x": np.ones((3, 4))}))
    assert re.search(r"^while, .*\n(  .*\n)*  .* squashed  \[tanh\]", text, re.M)
    assert re.search(r"^cond, .*: result\n  ", text, re.M)


def test_what_waits_for_the_data_is_named():
    sd = SameDiff("numpy")
    values = sd.unique(sd.placeholder("x", (5,)))[0]
    text = lines(sd.explain(outputs=sd.sum(values, name="total")))
    assert re.fullmatch("planned later: .*total", text[-1])
    assert "only the first plan" in text[2]


def test_open_sizes_are_assumed_without_feeds():
    sd = classifier()
    assert lines(sd.explain())[0].endswith("for x (32, 6) (open sizes taken as 32)")
    with pytest.raises(ShapeError, match="the feed for 'x'"):
        sd.explain({"x": np.ones((2, 7))})
    with pytest.raises(FeedError, match="placeholder 'y'"):
        sd.explain({"x": BATCH["x"]}, training=True)
    with pytest.raises(FeedError, match="no plan with open sizes taken as 32"):
        sd.explain(outputs=sd.placeholder("a", (None,)) + np.ones(5, "float32"))
    with pytest.raises(FeedError, match="'b', as its rank is not declared"):
        sd.explain(outputs=-sd.placeholder("b"))
    with pytest.raises(FeedError, match="too large a guess"):
        sd.explain(outputs=-sd.placeholder("c", (None,) * 9))
    with pytest.raises(GraphError, match="expected outputs"):
        SameDiff("numpy").explain()


def test_names_stay_text():
    sd, name = SameDiff("numpy"), "{0}\x1b[2J\n"
    sd.set_loss_variables(
        sd.sum(sd.placeholder(name, (2,)) * sd.var(f"w{name}", [1.0]), name=f"y{name}")
    )
    sd.training_config = TrainingConfig(Sgd(0.1))
    text = str(sd.explain(training=True))
    assert r"update(w{0}\x1b[2J\n)" in text
    assert text.replace("\n", "").isprintable()
    assert repr(sd).isprintable()
