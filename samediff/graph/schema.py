"""What an op takes and gives, for tools and documentation."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs

from samediff.graph.dtypes import DTypeSet
from samediff.graph.signature import Role

if TYPE_CHECKING:
    from samediff.graph.op import AnyOp


@attrs.frozen
class Schema:
    """An op's arity, documentation and type rules.

    Attributes:
        inputs: The documentation of each tensor parameter, by name.
        output: The documentation of the result.
        max_inputs: None for an op that takes a list.
        same_type_as_input: Whether the result has the dtype and shape of the only input.
        may_overwrite: The inputs whose memory the result may take, if nothing else reads them.
    """

    inputs: Mapping[str, str]
    output: str
    attributes: tuple[str, ...]
    min_inputs: int
    max_inputs: int | None
    dtypes: DTypeSet
    same_type_as_input: bool
    may_overwrite: tuple[str, ...]


def _section(docstring: str, title: str) -> str:
    match = re.search(rf"^{title}:\n((?: +.*\n?)+)", docstring, re.MULTILINE)
    return match[1] if match else ""


def schema_of(op: AnyOp) -> Schema:
    """Documentation comes from the docstring's Args and Returns, else from the op's types."""
    docstring = inspect.cleandoc(op.__doc__ or op.op_name)
    entries = re.findall(
        r"^ {4}(\w+): (.*(?:\n {8}.*)*)", _section(docstring, "Args"), re.MULTILINE
    )
    written = {name: " ".join(text.split()) for name, text in entries}
    by_role = {
        Role.PROMOTED: f"A tensor of {op.dtypes.description} elements.",
        Role.INDEPENDENT: "A tensor with a dtype of its own.",
        Role.INDICES: "A tensor of integers.",
    }
    tensors = op.signature.tensors
    promoted = tuple(tensor.name for tensor in tensors if tensor.role is Role.PROMOTED)
    may_overwrite = promoted if op.is_elementwise and op.keeps_dtype else ()
    return Schema(
        inputs={t.name: written.get(t.name, by_role[t.role]) for t in tensors},
        output=" ".join(_section(docstring, "Returns").split()) or docstring.splitlines()[0],
        attributes=op.signature.attribute_names,
        min_inputs=sum(not tensor.is_optional for tensor in tensors),
        max_inputs=None if any(tensor.is_list for tensor in tensors) else len(tensors),
        dtypes=op.dtypes,
        same_type_as_input=len(tensors) == len(may_overwrite) == 1,
        may_overwrite=may_overwrite,
    )
