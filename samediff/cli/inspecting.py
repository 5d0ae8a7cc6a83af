"""`samediff inspect`."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from samediff.cli import models
from samediff.cli.printing import print_json, print_table, type_text
from samediff.errors import counted
from samediff.front import SameDiff
from samediff.graph.subgraph import Subgraph
from samediff.graph.variable import SDVariable, VariableType
from samediff.graph.walk import ancestors, nodes_for
from samediff.importers.allowance import blaming_the_model
from samediff.importers.foreign import InputType
from samediff.importers.options import Options
from samediff.importers.survey import Survey
from samediff.summary import in_units, listed

PURPOSE = "show a model's inputs, outputs, parameters and ops"
DESCRIPTION = """\
Show a model's inputs, outputs, parameters and ops, and all that it needs and
is not supported. So it also reads a model that cannot be imported."""
EXAMPLES = """\
samediff inspect model.onnx
samediff inspect saved_model/ --signature classify
samediff inspect frozen.pb --from decoded --json
"""


def declare(parser: argparse.ArgumentParser) -> None:
    models.declare(parser)
    parser.add_argument(
        "--json", action="store_true", help="print JSON, which also lists each parameter"
    )


def execute(options: argparse.Namespace) -> None:
    (print_json if options.json else _print)(_report(_surveyed(options)))


def _surveyed(options: argparse.Namespace) -> Survey:
    format = models.format_of(options)
    if format == "samediff":
        return _survey_of_graph(models.load(options), is_cut=bool(options.outputs))
    settings = Options(options.inputs, options.outputs, dict(options.shapes), True, "numpy")
    signature = [options.signature] if format == "tensorflow" else []
    importer = models.importer(format)
    with blaming_the_model():
        survey: Survey = importer.survey_model(options.model, *signature, settings)
    return survey


def _survey_of_graph(sd: SameDiff, *, is_cut: bool) -> Survey:
    variables = ancestors(map(sd.__getitem__, sd.outputs)) if is_cut else sd.find("*")
    nodes, bodies = nodes_for(variables), set()
    for node in nodes:
        for body in node.attributes.values():
            if isinstance(body, Subgraph) and body not in bodies:
                bodies.add(body)
                nodes += nodes_for(body.results)
    present = set(variables)
    return Survey(
        "samediff",
        {"losses": sd.loss_variables},
        {name: InputType.of(sd[name].type) for name in sd.inputs if sd[name] in present},
        {name: InputType.of(sd[name].type) for name in sd.outputs},
        [variable for variable in variables if variable.stored is not None],
        Counter(node.op.op_name for node in nodes),
    )


def _report(survey: Survey) -> dict[str, Any]:
    trainable = [v for v in survey.tensors if v.variable_type is VariableType.VARIABLE]
    constants = [v for v in survey.tensors if v.variable_type is not VariableType.VARIABLE]
    described = [_tensor(v.name, InputType.of(v.type)) for v in trainable]
    return {
        "format": survey.format,
        **survey.details,
        "inputs": [_tensor(*pair) for pair in survey.inputs.items()],
        "outputs": [_tensor(*pair) for pair in survey.outputs.items()],
        "parameters": _totals(trainable) | {"list": described},
        "constants": _totals(constants),
        "ops": dict(sorted(survey.ops.items(), key=lambda pair: (-pair[1], pair[0]))),
        "unsupported": [
            {"problem": problem, "where": places} for problem, places in survey.unsupported.items()
        ],
    }


def _tensor(name: str, type: InputType | None) -> dict[str, Any]:
    if type is None:
        return {"name": name, "dtype": None, "shape": None}
    kinds = {"list": type.is_list, "optional": type.is_optional}
    described = {"name": name, "dtype": type.dtype.name, "shape": type.shape}
    return described | {kind: True for kind, holds in kinds.items() if holds}


def _totals(variables: Sequence[SDVariable]) -> dict[str, Any]:
    arrays = [variable.stored for variable in variables if variable.stored is not None]
    by_dtype: Counter[str] = Counter()
    for array in arrays:
        by_dtype[array.dtype.name] += array.size
    return {
        "count": by_dtype.total(),
        "tensors": len(arrays),
        "bytes": sum(array.nbytes for array in arrays),
        "by_dtype": dict(by_dtype.most_common()),
    }


def _print(report: Mapping[str, Any]) -> None:
    details = list(report)[: list(report).index("inputs")]
    print_table(
        [
            *((key, _plain(report[key])) for key in details if report[key]),
            *((key, _totals_text(report[key])) for key in ("parameters", "constants")),
        ]
    )
    for key in ("inputs", "outputs"):
        rows = [(each["name"], _type_text(each)) for each in report[key]]
        _print_section(key, rows)
    rows = [(name, f"{count:,}") for name, count in report["ops"].items()]
    _print_section(f"ops ({counted(sum(report['ops'].values()), 'node')})", rows, right=[1])
    rows = [(each["problem"], listed(each["where"], most=1)) for each in report["unsupported"]]
    _print_section("unsupported", rows)
    if rows:
        print("\nTo use the model, cut these out with --from and --to, or add rules with --define.")


def _print_section(title: str, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
    print(f"\n{title}")
    print_table(rows or [["none"]], indent=2, right=right)


def _plain(detail: Any) -> str:
    if isinstance(detail, dict):
        detail = [f"{key} {value}" for key, value in detail.items()]
    return ", ".join(detail) if isinstance(detail, list) else str(detail)


def _type_text(tensor: Mapping[str, Any]) -> str:
    text = type_text(tensor["dtype"], tensor["shape"]) if tensor["dtype"] else "unknown"
    return "optional " * ("optional" in tensor) + "list of " * ("list" in tensor) + text


def _totals_text(totals: Mapping[str, Any]) -> str:
    if not totals["tensors"]:
        return "none"
    return (
        f"{totals['count']:,} in {counted(totals['tensors'], 'tensor')}, "
        f"{in_units(totals['bytes'])} of {', '.join(totals['by_dtype'])}"
    )
