"""The context in which nodes are read: the main graph, or one call of a function."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import attrs
from onnx import AttributeProto, NodeProto

from samediff.errors import ModelFormatError


class Attribute(NamedTuple):
    """A graph in an attribute sees the tensors of the site where it was written."""

    proto: AttributeProto
    site: Site


def _as_it_is(name: str | bytes) -> str:
    if isinstance(name, bytes):  # So protobuf gives a string that is not UTF-8.
        raise ModelFormatError(f"expected a name in UTF-8, got {name!r}")
    return name


@attrs.frozen(eq=False)
class Site:
    """Where a node was written.

    Attributes:
        rename: From a tensor's name here to its name in the model.
        attributes: Those of the call, to which the function's nodes may refer.
        prefix: For the names of nodes.
        callers: The functions that are being inlined, outermost first.
    """

    opsets: Mapping[str, int]
    rename: Callable[[str], str] = _as_it_is
    attributes: Mapping[str, Attribute] = attrs.Factory(dict)
    prefix: str = ""
    callers: tuple[tuple[str, str, str], ...] = ()

    def attributes_of(self, node: NodeProto) -> dict[str, Attribute]:
        """One that refers to an attribute which the call lacks is left out."""
        found = {}
        for proto in node.attribute:
            if proto.name in found:
                raise ModelFormatError(f"the attribute {proto.name!r} is given twice")
            if not proto.ref_attr_name:
                found[proto.name] = Attribute(proto, self)
            elif proto.ref_attr_name in self.attributes:
                found[proto.name] = self.attributes[proto.ref_attr_name]
        return found
