import pytest

from samediff import MissingExtraError, ops
from samediff.cli import models


def found(samediff, query):
    return [(each["format"], each["name"]) for each in samediff.json(f"ops {query}")]


def test_an_op_of_ours(samediff):
    assert samediff("ops softsign").splitlines()[2:] == [
        "  call        sd.nn.softsign(x, *, name=None)",
        "  number      transform_strict 34",
        "  TensorFlow  Softsign",
        "  ONNX        Softsign",
    ]


@pytest.mark.parametrize(
    "query", ["RationalTanh", "sd.nn.rational_tanh", "rationaltanh", "37 --family TRANSFORM_STRICT"]
)
def test_each_name_leads_to_the_op(samediff, query):
    assert found(samediff, query)[0] == ("samediff", "rational_tanh")


def test_hashes_as_python_and_java_show_them(samediff):
    number = ops.by_name("matmul").op_num
    assert number >= 2**63
    assert found(samediff, f"{number} {number:#x} {number - 2**64}") == [("samediff", "matmul")] * 3


def test_foreign_ops_say_how_they_are_read(samediff):
    records = samediff.json("ops FusedBatchNorm Switch HannWindow QuickGelu Softsign")
    assert {r["name"]: (r["read_by"], r["op"]) for r in records if "read_by" in r} == {
        "FusedBatchNorm": ("rule", "batch_norm"),
        "Switch": ("reader", None),
        "HannWindow": ("definition", None),
        "com.microsoft.QuickGelu": ("rule", None),
        "Softsign": ("name", "softsign"),
    }


def test_the_list_has_every_op(samediff):
    rows = {tuple(line.split()[:2]) for line in samediff("ops").splitlines()}
    ours = {("samediff", op.op_name) for op in ops.all_ops() if op.is_built_in}
    assert rows > ours | {("ONNX", "Loop"), ("TensorFlow", "StridedSlice")}


def test_what_is_not_there(samediff):
    assert "did you mean 'softmax'" in samediff.error("ops softmx")
    assert "number 37 in the family 'reduce3'" in samediff.error("ops 37 --family reduce3")


def test_without_the_extras(samediff, monkeypatch):
    def refuse(_):
        raise MissingExtraError("not installed")

    monkeypatch.setattr(models, "importer", refuse)
    code, out, err = samediff.run("ops RationalTanh")
    assert (code, out.split()[0], "'onnx' extra" in err) == (0, "rational_tanh", True)
