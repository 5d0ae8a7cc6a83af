"""A graph as a table."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from samediff.errors import printable
from samediff.graph.variable import SDVariable, VariableType


def summarize(
    variables: Sequence[SDVariable],
    losses: Sequence[SDVariable],
    key: SDVariable,
    users: Mapping[SDVariable, Sequence[str]] = {},
) -> str:
    """`users` names the nodes that use each imported weight."""
    keys = {key}
    for variable in variables:
        if (
            variable.dtype == key.dtype
            and variable.node
            and not keys.isdisjoint(variable.node.inputs[:1])
        ):
            keys.add(variable)
    variables = [variable for variable in variables if variable not in keys]

    def source(variable: SDVariable) -> str:
        if variable.node is None:
            return variable.variable_type.value
        operands = ", ".join(v.name for v in variable.node.inputs if v not in keys)
        return f"{variable.node.op.op_name}({operands})"

    rows = [
        ("name", "type", "from"),
        *((printable(v.name), str(v.type), source(v)) for v in variables),
    ]
    name_width, type_width = (max(len(row[column]) for row in rows) for column in (0, 1))
    lines = [f"{name:{name_width}}  {type:{type_width}}  {made}" for name, type, made in rows]
    trainable = [v.stored for v in variables if v.variable_type is VariableType.VARIABLE]
    count = sum(math.prod(value.shape) for value in trainable if value is not None)
    lines += ["", f"{count:,} parameters in {len(trainable)} trainable variables"]
    lines += (
        f"shared: {v.name}, by {', '.join(nodes)}"
        for v, nodes in users.items()
        if len(nodes) > 1 and v.variable_type is VariableType.VARIABLE
    )
    if losses:
        lines.append(f"loss: {' + '.join(loss.name for loss in losses)}")
    return "\n".join(map(printable, lines))
