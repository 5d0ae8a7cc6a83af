"""Writes docs/op-names.md from the registry and the tables of rules."""

from samediff.importers.formats import ONNX, TENSORFLOW
from samediff.importers.vocabulary import foreign_ops
from tests.support import ROOT

HEAD = """\
# TensorFlow's and ONNX's op names

`make docs` generates this page. It lists the ops that [`import_tensorflow`](tensorflow.md) and
[`import_onnx`](importing.md) read. An ONNX op that is missing here is read too if the standard
defines it by other ops.

- **op** is what `ops.by_tensorflow_name` or `ops.by_onnx_name` gives, by its name in
  [the catalogue](ops.md). It is in italics where that op's `.tensorflow_name` or `.onnx_name` is
  another.
- **read by** is "name" where the node becomes that op as it stands. Otherwise it is the module of
  the format's `rules` package that translates it, or "reader" for what shapes the graph itself.
- **attributes** are those that the latest version's rule takes. Any other is refused, unless it
  only restates the inputs.
"""
COLUMNS = "| name | op | read by | attributes |\n|---|---|---|---|"


def op_cell(foreign):
    op = foreign.our_op()
    if op is None or not op.is_built_in:
        return ""
    return op.op_name if op.foreign_names[foreign.format] == foreign.name else f"*{op.op_name}*"


def row(foreign):
    how = foreign.read_by
    if how == "rule":
        how = foreign.rule.function.__module__.rpartition(".")[2]
    return f"| {foreign.name} | {op_cell(foreign)} | {how} | {', '.join(foreign.attributes)} |"


def page():
    parts = [HEAD]
    for format in (TENSORFLOW, ONNX):
        rows = map(row, foreign_ops(format))
        parts += (f"## {format.name}\n", "\n".join([COLUMNS, *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    (ROOT / "docs" / "op-names.md").write_text(page(), "utf-8")
