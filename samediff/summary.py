"""A graph as a table, and as one line."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from samediff.errors import counted, printable
from samediff.graph.dtypes import FLOATS
from samediff.graph.variable import SDVariable, VariableType

_MOST_LINES_SHOWN = 80
_MOST_NAMES = 4
_UNITS = "B", "kB", "MB", "GB"
_WIDEST = 64, 40  # One long name or type must not pad all rows.


class Text(str):
    """A string that a prompt or a notebook shows as it prints, without the middle if it is long."""

    __slots__ = ()

    def __repr__(self) -> str:
        lines, half = self.split("\n"), _MOST_LINES_SHOWN // 2
        if len(lines) > _MOST_LINES_SHOWN + 1:
            lines[half:-half] = [
                f"... {len(lines) - 2 * half:,} more lines, which print() shows ..."
            ]
        return "\n".join(lines)


def listed(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    if len(names) > most + 1:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return ", ".join(names)


def in_units(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, len(_UNITS) - 1)
    return f"{size / 1000**power:,.{min(power, 1)}f} {_UNITS[power]}"


def has_default_name(name: str, stem: str) -> bool:
    return re.fullmatch(rf"{re.escape(stem)}(_\d+)?", name.rpartition("/")[2]) is not None


def _elements(variables: Iterable[SDVariable], kind: VariableType) -> int:
    values = (variable.stored for variable in variables if variable.variable_type is kind)
    return sum(math.prod(value.shape) for value in values if value is not None)


def weights_in(variables: Sequence[SDVariable]) -> list[str]:
    """How many numbers are trainable, and how many are frozen in tensors of floats, if any are."""
    tensors = (variable for variable in variables if variable.dtype in FLOATS and variable.shape)
    trainable = _elements(variables, VariableType.VARIABLE)
    frozen = _elements(tensors, VariableType.CONSTANT)
    return [counted(trainable, "parameter")] * bool(trainable) + [f"{frozen:,} frozen"] * bool(
        frozen
    )


def without_keys(variables: Sequence[SDVariable], key: SDVariable) -> list[SDVariable]:
    """Users never handle the graph's random key, or those that are split from it."""
    keys = {key}
    for variable in variables:
        if (
            variable.dtype == key.dtype
            and variable.node
            and not keys.isdisjoint(variable.node.inputs[:1])
        ):
            keys.add(variable)
    return [variable for variable in variables if variable not in keys]


def in_a_line(
    variables: Sequence[SDVariable], inputs: Sequence[str], outputs: Sequence[str]
) -> str:
    ops = len({variable.node for variable in variables if variable.node})
    ends = [
        f"{word} {listed(names)}" for word, names in (("from", inputs), ("to", outputs)) if names
    ]
    return printable("; ".join([" ".join([counted(ops, "op"), *ends]), *weights_in(variables)]))


def summarize(
    variables: Sequence[SDVariable],
    losses: Sequence[SDVariable],
    key: SDVariable,
    users: Mapping[SDVariable, Sequence[str]] = {},
) -> Text:
    """`users` names the nodes that use each imported weight."""
    shown = without_keys(variables, key)
    keys = {key, *variables}.difference(shown)

    def source(variable: SDVariable) -> str:
        if variable.node is None:
            return variable.variable_type.value
        operands = ", ".join(v.name for v in variable.node.inputs if v not in keys)
        return f"{variable.node.op.op_name}({operands})"

    rows = [
        ("name", "type", "from"),
        *((printable(v.name), str(v.type), source(v)) for v in shown),
    ]
    name_width, type_width = (
        min(max(len(row[column]) for row in rows), most) for column, most in enumerate(_WIDEST)
    )
    lines = [f"{name:{name_width}}  {type:{type_width}}  {made}" for name, type, made in rows]
    count = _elements(variables, VariableType.VARIABLE)
    trainable = sum(v.variable_type is VariableType.VARIABLE for v in variables)
    lines += ["", f"{count:,} parameters in {trainable} trainable variables"]
    lines += (
        f"shared: {v.name}, by {', '.join(nodes)}"
        for v, nodes in users.items()
        if len(nodes) > 1 and v.variable_type is VariableType.VARIABLE
    )
    if losses:
        lines.append(f"loss: {' + '.join(loss.name for loss in losses)}")
    return Text("\n".join(map(printable, lines)))
