"""`samediff ops`."""

from __future__ import annotations

import argparse
import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from samediff.cli.messages import tell
from samediff.cli.op_index import Entry, OpIndex
from samediff.cli.printing import print_json, print_table
from samediff.graph.op import AnyOp
from samediff.graph.registry import Family, all_ops
from samediff.importers.vocabulary import ForeignOp

PURPOSE = "look up an op by any of its names, or by its number"
DESCRIPTION = """\
Look up an op by its name here, in ONNX or in TensorFlow, or by its ND4J number.
Without a name, list our ops and all the foreign ones that can be imported."""
EXAMPLES = """\
samediff ops rational_tanh
samediff ops FusedBatchNormV3 LayerNormalization
samediff ops 37 --family transform_strict
samediff ops | grep -i pool
"""
_READINGS = {
    "name": "as the op of that name",
    "rule": "by a rule",
    "reader": "as part of the graph's structure",
    "definition": "as the standard defines it by other ops",
}


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "queries",
        nargs="*",
        default=[],
        metavar="OP",
        help="a name, a call such as nn.relu, or a number, decimal or with 0x",
    )
    parser.add_argument(
        "--family",
        choices=[family.value for family in Family],
        type=str.lower,
        metavar="FAMILY",
        help=f"keep numbers and the list to one family: {', '.join(Family)}",
    )
    parser.add_argument("--json", action="store_true", help="print a list in JSON")


def execute(options: argparse.Namespace) -> None:
    index, family = OpIndex(), options.family
    for format in index.unread:
        tell(f"note: the ops that {format}'s rules read need the {format.lower()!r} extra")
    entries: list[Entry] = [
        e for query in options.queries for e in index.find(query.strip(), family)
    ]
    if not options.queries:
        entries += (op for op in all_ops() if family in (None, op.family))
        entries += () if family else index.foreign
    records = [_record(index, entry) for entry in entries]
    if options.json:
        print_json(records)
    elif options.queries:
        for position, record in enumerate(records):
            print(end="\n" * bool(position))
            _print_one(record)
    else:
        print_table(_rows(records))


def _record(index: OpIndex, entry: Entry) -> dict[str, Any]:
    if isinstance(entry, ForeignOp):
        op = entry.our_op()
        return {
            "format": entry.format,
            "name": entry.name,
            "read_by": entry.read_by,
            "op": op and op.op_name,
            "attributes": entry.attributes if entry.rule else None,
        }
    return {
        "format": "samediff",
        "name": entry.op_name,
        "calls": [f"{call}({_parameters(entry)})" for call in index.calls[entry]],
        "family": entry.family.value,
        "number": entry.op_num,
        "tensorflow": index.foreign_names(entry, "TensorFlow"),
        "onnx": index.foreign_names(entry, "ONNX"),
        "summary": " ".join((inspect.getdoc(entry) or "").partition("\n\n")[0].split()),
    }


def _parameters(op: AnyOp) -> str:
    signature = inspect.signature(op)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))[1:-1]


def _number(record: Mapping[str, Any]) -> str:
    is_hash = record["family"] == Family.CUSTOM
    return f"{record['family']} {record['number']:{'#018x' if is_hash else ''}}"


def _print_one(record: Mapping[str, Any]) -> None:
    if record["format"] == "samediff":
        title = record["name"]
        rows = [
            ("does", record["summary"].replace("``", "`")),
            *(("call", call) for call in record["calls"]),
            ("number", _number(record)),
            ("TensorFlow", ", ".join(record["tensorflow"])),
            ("ONNX", ", ".join(record["onnx"])),
        ]
    else:
        title = f"{record['name']}, in {record['format']}"
        rows = [
            ("imported", _READINGS[record["read_by"]]),
            ("op", record["op"]),
            ("attributes", ", ".join(record["attributes"] or ())),
        ]
    print_table([[title]])
    print_table((row for row in rows if row[1]), indent=2)


def _rows(records: Sequence[Mapping[str, Any]]) -> Iterator[Sequence[str]]:
    for record in records:
        if record["format"] == "samediff":
            calls = (call.partition("(")[0] for call in record["calls"])
            yield record["format"], record["name"], ", ".join([_number(record), *calls])
        else:
            rest = [f"by {record['read_by']}", *filter(None, [record["op"]])]
            yield record["format"], record["name"], ", ".join(rest)
