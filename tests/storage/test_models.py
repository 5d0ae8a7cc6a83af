import json
import tracemalloc
import zipfile

import attrs
import numpy as np
import pytest

from samediff import ModelFormatError, SameDiff, TrainingConfig, UnsupportedOpError, ops
from samediff.graph import registry
from samediff.graph.dtypes import FLOATS, as_dtype
from samediff.schedules import Schedule
from samediff.updaters import Adam, Sgd
from tests.ops.records import RECORDS
from tests.ops.test_every_op import declare
from tests.storage import sample
from tests.support import assert_close, normal, run_python


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.samediff"


def reloaded(sd, path, backend=None):
    sd.save(path)
    return SameDiff.load(path, backend or sd.backend)


def test_every_op_and_its_gradient_survives(path):
    for op_name, record in RECORDS.items():
        case = (record.cases or record.edges)[-1]
        sd = SameDiff("numpy", seed=0, dtype="float64")
        shape_of = np.shape if record.needs_sizes else lambda array: (None,) * array.ndim
        results, feeds = declare(sd, op_name, case, shape_of)
        floats = [variable for variable in feeds if variable.dtype in FLOATS]
        if floats and record.cases and results[0].dtype in FLOATS:
            results += sd.gradients(results[0], floats)
        sd.outputs, named = results, {variable.name: array for variable, array in feeds.items()}
        loaded = reloaded(sd, path)
        assert loaded.summary() == sd.summary()
        np.testing.assert_equal(loaded.output(named), sd.output(named), op_name)


def test_a_model_moves_between_back_ends_and_trains_on(backend, path):
    sd = sample.half_trained()
    there = reloaded(sd, path, backend)
    first = path.read_bytes()
    back = reloaded(there, path, "numpy")
    assert path.read_bytes() == first
    for expected, *found in zip(*map(sample.behaviour, (sd, there, back)), strict=True):
        assert_close(found, [expected] * 2, 1e-9)


def test_a_loaded_graph_can_be_extended(path):
    sd = reloaded(sample.declared(), path)
    extra = sd.placeholder("extra", ("batch", 3))
    assert (sd["logits"] + extra).shape == (sd["logits"] * 2).shape
    with pytest.raises(ValueError, match="the size 'batch' to be 10"):
        (sd["logits"] + extra).eval(sample.DATA | {"extra": np.ones((1, 3))})
    assert sd.placeholder("z").name == "z"
    first, second = sd.nn.dropout(extra, 0.5), sd.nn.dropout(extra, 0.5)
    assert (first != second).eval({extra: np.ones((20, 3))}, training=True).any()
    assert sd["w"].origin.startswith("sample.py:")


def test_settings_survive_in_a_new_process(path):
    sd = SameDiff("numpy")
    y = sd.cnn.conv2d(sd.constant("x", [[[[1.0, 2, 3, 4, 5]]]]), [[[[1.0, 1]]]], stride=2)
    zeros = np.zeros(y.shape, "float32")
    losses = [sd.loss.mean_squared_error(zeros, y, reduction=how) for how in ("mean", "sum")]
    sd.outputs = [y, *losses]
    sd.save(path)
    script = f"""
        from samediff import SameDiff
        print([value.ravel().tolist() for value in SameDiff.load({str(path)!r}).output().values()])
    """
    assert run_python(script) == "[[3.0, 7.0], [29.0], [58.0]]"


def test_a_deep_graph(path):
    sd = SameDiff("numpy")
    x = y = sd.placeholder("x", ())
    one = sd.constant("one", 1.0)
    for _ in range(3000):
        y = y + one
    assert reloaded(sd, path)[y.name].eval({x.name: 0}) == 3000


def test_replaced_frozen_and_assigned_values(cpu_sd, path):
    sd = cpu_sd
    w, c = sd.var("w", [1.0, 2]), sd.constant("__metadata__", [3, 4])
    h = sd.identity(w * c, name="#1")
    sd.outputs = [h + sd.var("#0", [0.5, 0.5])]
    sd.replace(h, h * 10)
    sd.convert_to_constants(w)
    c.value = [5, 6]
    loaded = reloaded(sd, path)
    assert [variable.name for variable in loaded.variables()] == ["#0"]
    assert loaded.output()["add"].tolist() == [50.5, 120.5]
    loaded["w"].value, loaded[c.name].value = [2, 2], [1, 1]
    assert loaded.output()["add"].tolist() == [20.5, 20.5]


@pytest.mark.parametrize("dtype", ["bool", "uint64", "float16", "bfloat16", "float8_e5m2", "int4"])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)])
def test_dtypes_and_shapes(path, dtype, shape):
    sd = SameDiff("numpy")
    value = abs(normal(*shape) * 2).astype(as_dtype(dtype)).T
    sd.constant("c", value)
    found = reloaded(sd, path)["c"].value
    assert (found.dtype, found.shape, found.tobytes()) == (
        value.dtype,
        value.shape,
        value.tobytes(),
    )


def test_asking_again_for_a_saved_trainer_gives_it(path):
    sd = SameDiff("numpy")
    loss = ((sd.var("w", 0.0) - 3) ** 2).rename("loss")
    trainer = sd.trainer(loss, TrainingConfig(Adam(0.1)), "w")
    trainer.fit([{}] * 3)
    loaded = reloaded(sd, path)
    first, second = (loaded.trainer("loss", trainer.config, "w") for _ in range(2))
    assert (first.steps, second.steps) == (3, 0)
    assert first.fit([{}] * 3) == trainer.fit([{}] * 3)


def test_weights_are_held_once(path):
    sd = SameDiff()
    size = sd.var("w", np.ones(2**24, "float32")).stored.nbytes
    tracemalloc.start()
    sd.save(path)
    saving = tracemalloc.get_traced_memory()[1]
    loaded = SameDiff.load(path)
    loading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (saving < 0.25 * size, loading < 1.25 * size) == (True, True)
    assert loaded["w"].value.all()


def test_users_ops_and_schedules_must_be_defined(path, monkeypatch):
    @ops.formula()
    def saved_twice(x, factor=2):
        return factor * x

    @attrs.frozen
    class Halving(Schedule):
        first: float

        def at(self, i):
            return self.first / 2**i

    sd = SameDiff("numpy")
    sd.set_loss_variables(sd.function(saved_twice)(sd.var("w", 1.0)))
    sd.training_config = TrainingConfig(Sgd(Halving(0.25)))
    assert reloaded(sd, path).fit([{}], 3).loss == [2, 1, 0.5]

    @ops.formula()
    def saved_twice(x, factor=2, shift=1):
        return factor * x + shift

    assert SameDiff.load(path).fit_batch() == 3

    @ops.formula()
    def saved_twice(x):
        return x

    with pytest.raises(UnsupportedOpError, match="another saved_twice: .*'factor'"):
        SameDiff.load(path)
    monkeypatch.delitem(registry._by_name["samediff"], "saved_twice")
    with pytest.raises(UnsupportedOpError, match="not registered: 'saved_twice'"):
        SameDiff.load(path)


def test_two_ops_of_one_name_are_not_saved_as_one(path):
    def scaling(factor):
        return ops.formula(op_name="saved_scaling")(lambda x: factor * x)

    sd = SameDiff("numpy")
    scaling(2)(scaling(3)(sd.var("w", 1.0)))
    with pytest.raises(UnsupportedOpError, match="one op named 'saved_scaling'"):
        sd.save(path)


def test_what_cannot_be_saved_leaves_the_old_file(path):
    @ops.composite()
    def saved_with(x, function=abs):
        return function(x)

    (sd := SameDiff("numpy")).save(path)
    before = path.read_bytes()
    saved_with(sd.var("w", 1.0), name="odd")
    with pytest.raises(UnsupportedOpError, match="so that they can be saved(.|\n)*'odd'"):
        sd.save(path)
    assert ([*path.parent.iterdir()], path.read_bytes()) == ([path], before)
    with pytest.raises(FileNotFoundError, match="missing/model'"):
        SameDiff("numpy").save(path.parent / "missing" / "model")
    with pytest.raises(FileNotFoundError):
        SameDiff.load(path.parent / "missing")


def rewrite(path, change=lambda document: None, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(document := json.loads(members["model.json"]))
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.write_bytes(b""), "it is empty"),
        (lambda p: p.write_bytes(p.read_bytes()[:-100]), "cut short"),
        (lambda p: p.write_text("version https://git-lfs.github.com/spec/v1"), "LFS pointer"),
        (lambda p: sample.declared().save_weights(p), "see sd.load_weights"),
        (lambda p: zipfile.ZipFile(p, "w").close(), "without model.json"),
        (lambda p: rewrite(p, lambda d: d.update(version=99)), "version 99, from a newer"),
        (lambda p: rewrite(p, lambda d: d["graph"]["steps"].pop(3)), "malformed|tensors"),
        (lambda p: rewrite(p, lambda d: d.update(a=" " * 10**8), zipfile.ZIP_DEFLATED), "unzips"),
    ],
)
def test_a_bad_file_is_named(path, spoil, message):
    sample.declared().save(path)
    spoil(path)
    with pytest.raises(ModelFormatError, match=f"model.samediff: .*({message})"):
        SameDiff.load(path)


def test_a_file_that_was_zipped_again_loads(path):
    (sd := sample.declared()).save(path)
    rewrite(path, compression=zipfile.ZIP_DEFLATED)
    assert SameDiff.load(path).summary() == sd.summary()


def test_no_changed_byte_gives_another_model(path, tmp_path):
    sd = SameDiff("numpy", seed=0)
    sd.var("w", shape=(5, 5))
    sd.save(path)
    whole, refusals = path.read_bytes(), 0
    for position in (positions := range(0, len(whole), 3)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            loaded = SameDiff.load(path, "numpy")
        except ModelFormatError:
            refusals += 1
        else:
            loaded.save(tmp_path / "again")
            assert (tmp_path / "again").read_bytes() == whole
    assert refusals > 0.8 * len(positions)
