"""Writes docs/ops.md from the registry. The records say which ops have a gradient."""

import inspect
import re

from samediff import Op, SameDiff, ops
from samediff.graph.dtypes import FLOATS
from samediff.graph.namespace import Namespace
from tests.ops.records import RECORDS
from tests.ops.test_every_op import declare
from tests.support import ROOT

HEAD = """\
# Ops

`make docs` generates this page from the registry. Each op takes a keyword `name=`, and has its
arguments and its formula in its docstring: `help(sd.nn.linear)`. Variables also have Python's
arithmetic, comparison, bitwise and `@` operators, NumPy's indexing, and `.T`.

A gradient marked "yes" is checked to second order. "Zero" is so by definition, and "no" means that
no float goes both in and out. The number of an op without a family is the hash of its name. See
also [writing an op](writing-ops.md) and [coming from SameDiff](from-samediff.md).
"""
COLUMNS = "| call | op name | number | TensorFlow | ONNX | gradient |\n|---|---|---|---|---|---|"


def namespaces():
    sd = SameDiff("numpy")
    held = {f"sd.{name}": type(v) for name, v in vars(sd).items() if isinstance(v, Namespace)}
    return {"sd": ops.namespaces.BaseOps} | held


def public_ops():
    """By the name after ``sd.``."""
    return {call.removeprefix("sd."): op for call, op in ops.namespaces.calls().items()}


def gradient(op):
    record = RECORDS[op.op_name]
    for case in record.cases:
        results, feeds = declare(SameDiff("numpy", dtype="float64"), op.op_name, case)
        if all(any(v.dtype in FLOATS for v in side) for side in (results, feeds)):
            return "zero" if record.stops_gradient else "yes"
    return "no"


def row(call, op):
    number = f"{op.op_num:#018x}" if op.family == "custom" else f"{op.family} {op.op_num}"
    foreign = (op.foreign_names.get(convention, "") for convention in ("TensorFlow", "ONNX"))
    return f"| {' | '.join([call, op.op_name, number, *foreign, gradient(op)])} |"


def page():
    parts = [HEAD]
    for prefix, namespace in namespaces().items():
        members = sorted((n, v) for n, v in vars(namespace).items() if not n.startswith("_"))
        rows = [row(f"`{name}`", op) for name, op in members if isinstance(op, Op)]
        about = re.sub(r"^``[\w.]+``: ", "", inspect.getdoc(namespace)).replace("``", "`")
        parts += (
            f"## `{prefix}`\n",
            f"{about[0].upper()}{about[1:]}\n",
            "\n".join([COLUMNS, *rows, ""]),
        )
        if methods := [f"`{name}`" for name, member in members if not isinstance(member, Op)]:
            parts.append(f"These declare several ops: {', '.join(methods)}.\n")
    public = set(public_ops().values())
    inner = [op for op in ops.all_ops() if op.is_built_in and op not in public]
    parts += (
        "## Other ops\n",
        "Operators, gradients, control flow and the ops above declare these.\n",
    )
    return "\n".join([*parts, COLUMNS, *(row("", op) for op in inner), ""])


if __name__ == "__main__":
    (ROOT / "docs" / "ops.md").write_text(page(), "utf-8")
