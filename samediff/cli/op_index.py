"""Every op that a name or a number can lead to: ours, and the foreign ones that are read."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

from samediff.cli import models
from samediff.errors import MissingExtraError, NoOpNameFoundError, suggest
from samediff.extras import require_extra
from samediff.graph.op import AnyOp
from samediff.graph.registry import all_ops
from samediff.importers.formats import FORMATS, ONNX, Format
from samediff.importers.vocabulary import ForeignOp, foreign_ops
from samediff.ops.namespaces import calls

Entry: TypeAlias = AnyOp | ForeignOp

_DECIMAL, _HEXADECIMAL = re.compile(r"-?[0-9]{1,20}"), re.compile(r"0[xX][0-9a-fA-F]{1,16}")


class OpIndex:
    """`unread` has the formats whose rules are left out, as their extras are not installed."""

    def __init__(self) -> None:
        self.foreign: list[ForeignOp] = []
        self.unread: list[str] = []
        for format in FORMATS.values():
            try:
                self.foreign += _all_of(format)
            except MissingExtraError:
                self.unread.append(format.name)
        self.calls: dict[AnyOp, list[str]] = defaultdict(list)
        for call, op in calls().items():
            self.calls[op].append(call)
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        for op in all_ops():
            self._add(op, [op.op_name, *self.calls[op], *op.foreign_names.values()])
        for each in self.foreign:
            self._add(each, [each.name])

    def _add(self, entry: Entry, names: Iterable[str]) -> None:
        for name in dict.fromkeys(short for full in names for short in _short_forms(full)):
            self._by_name[name].append(entry)

    def foreign_names(self, op: AnyOp, format: str) -> list[str]:
        """Its own comes first."""
        own = [op.foreign_names[format]] if format in op.foreign_names else []
        further = (
            each.name for each in self.foreign if each.our_op() is op and each.format == format
        )
        return list(dict.fromkeys([*own, *further]))

    def find(self, query: str, family: str | None) -> list[Entry]:
        """Our ops come first. `family` narrows a number."""
        if _DECIMAL.fullmatch(query):
            return _numbered(int(query), family)
        if _HEXADECIMAL.fullmatch(query):
            return _numbered(int(query, 16), family)
        alike = [name for name in self._by_name if _plain(name) == _plain(query)]
        if not alike:
            near = suggest(query, (n for n in self._by_name if "." in query or "." not in n))
            raise NoOpNameFoundError(f"no op that is supported has the name {query!r}{near}")
        found = [e for name in ([query] if query in alike else alike) for e in self._by_name[name]]
        ours = (entry.our_op() if isinstance(entry, ForeignOp) else entry for entry in found)
        return list(dict.fromkeys([*filter(None, ours), *found]))


def _all_of(format: Format) -> list[ForeignOp]:
    models.importer(format.name.lower())
    found = list(foreign_ops(format))
    if format is ONNX:
        schemas = require_extra("onnx", "samediff.importers.onnx.schemas")
        defined = schemas.defined_by_other_ops() - {each.name for each in found}
        found += (ForeignOp(format.name, name, "definition") for name in defined)
    return sorted(found, key=lambda each: each.name)


def _numbered(number: int, family: str | None) -> list[Entry]:
    """Java shows the upper half of the hashes as negative."""
    unsigned = number + 2**64 * (number < 0)
    if found := [op for op in all_ops() if op.op_num == unsigned and family in (None, op.family)]:
        return [*found]
    where = f" in the family {family!r}" if family else ""
    raise NoOpNameFoundError(f"no op has the number {number}{where}")


def _short_forms(name: str) -> list[str]:
    """A call may leave out ``sd`` and its namespace, and an ONNX op its domain."""
    return [name, name.removeprefix("sd."), name.rpartition(".")[2]]


def _plain(name: str) -> str:
    return name.replace("_", "").lower()
