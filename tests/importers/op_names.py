"""Writes docs/op-names.md from the registry and the tables of rules."""

from samediff import NoOpNameFoundError, Op, ops
from samediff.graph.registry import by_name_in
from samediff.importers.formats import ONNX, TENSORFLOW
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
ARRAY_OPS = ["Concat", "Gather", "Read", "Scatter", "Size", "Split", "Write"]
# Each of these is gone before rules run. tests/importers/tensorflow imports them.
READ_AS_STRUCTURE = {
    *"""Assert Assign AssignVariableOp Case Const Enter Exit IdentityN If IteratorGetNext
    IteratorGetNextSync IteratorV2 LoopCond Merge NextIteration NoOp PartitionedCall Placeholder
    PlaceholderV2 Print StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile Switch
    TensorArrayV3 VarHandleOp Variable VariableV2 While""".split(),  # noqa: SIM905
    *(f"TensorArray{op}{version}" for op in ARRAY_OPS for version in ("", "V2", "V3")),
}
LATEST = 10**6


def names_of(format):
    by_name = {op.foreign_names.get(format.name) for op in ops.all_ops() if op.is_built_in}
    structural = READ_AS_STRUCTURE if format is TENSORFLOW else ()
    names = {*by_name, *format.built_in.op_types, *structural} - {None}
    # The reader's own ops start with "_", and those on complex tensors have more words.
    return sorted(name for name in names if not name.startswith("_") and " " not in name)


def op_cell(format, name):
    try:
        op = by_name_in(format.name, name)
    except NoOpNameFoundError:
        return ""
    is_own = op.foreign_names[format.name] == name
    return "" if not op.is_built_in else op.op_name if is_own else f"*{op.op_name}*"


def row(format, name):
    if format is TENSORFLOW and name in READ_AS_STRUCTURE:
        how, attributes = "reader", []
    else:
        rule = format.find(name, LATEST)
        is_translated = name in format.built_in.op_types and not isinstance(rule.function, Op)
        how = rule.function.__module__.rpartition(".")[2] if is_translated else "name"
        attributes = [keyword for keyword in rule.keywords if keyword not in ("node", "name")]
    return f"| {name} | {op_cell(format, name)} | {how} | {', '.join(attributes)} |"


def page():
    parts = [HEAD]
    for format in (TENSORFLOW, ONNX):
        rows = [row(format, name) for name in names_of(format)]
        parts += (f"## {format.name}\n", "\n".join([COLUMNS, *rows, ""]))
    return "\n".join(parts)


if __name__ == "__main__":
    (ROOT / "docs" / "op-names.md").write_text(page(), "utf-8")
