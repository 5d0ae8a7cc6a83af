"""The names of the foreign ops that the importers read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import attrs

from samediff.graph.op import AnyOp, Op
from samediff.graph.registry import all_ops, find_in
from samediff.importers.formats import ONNX, TENSORFLOW, Format
from samediff.importers.rules import Rule

_LATEST = 10**6
_ARRAY_OPS = ["Concat", "Gather", "Read", "Scatter", "Size", "Split", "Write"]
READ_AS_STRUCTURE = {
    ONNX: {"Constant"},
    TENSORFLOW: {
        *"""Assert Assign AssignVariableOp Case Const Enter Exit IdentityN If IteratorGetNext
        IteratorGetNextSync IteratorV2 LoopCond Merge NextIteration NoOp PartitionedCall Placeholder
        PlaceholderV2 Print StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile Switch
        TensorArrayV3 VarHandleOp Variable VariableV2 While""".split(),  # noqa: SIM905
        *(f"TensorArray{op}{version}" for op in _ARRAY_OPS for version in ("", "V2", "V3")),
    },
}
"""These shape the graph itself, and are gone before rules run."""


@attrs.frozen(eq=False)
class ForeignOp:
    """One name of a format, and how a node of that name is read.

    Attributes:
        read_by: "name" if it becomes our op as it stands, "definition" if the standard defines it.
        rule: That of the latest version.
    """

    format: str
    name: str
    read_by: Literal["name", "rule", "reader", "definition"]
    rule: Rule | None = None

    def our_op(self) -> AnyOp | None:
        """That which goes by this name, if one does."""
        return find_in(self.format, self.name)

    @property
    def attributes(self) -> list[str]:
        keywords = self.rule.keywords if self.rule else ()
        return [keyword for keyword in keywords if keyword not in ("node", "name")]


def foreign_ops(format: Format) -> Iterator[ForeignOp]:
    """Those that are read by their name, by a rule or as structure, in the order of their names."""
    by_name = {op.foreign_names[format.name] for op in all_ops() if format.name in op.foreign_names}
    with_rules = format.built_in.op_types | format.users.op_types
    for name in sorted({*by_name, *with_rules, *READ_AS_STRUCTURE[format]}):
        if name in READ_AS_STRUCTURE[format]:
            yield ForeignOp(format.name, name, "reader")
        # The reader's own ops start with "_", and those on complex tensors have more words.
        elif not name.startswith("_") and " " not in name:
            rule = format.find(name, _LATEST)
            is_plain = name not in with_rules or (rule and isinstance(rule.function, Op))
            yield ForeignOp(format.name, name, "name" if is_plain else "rule", rule)
