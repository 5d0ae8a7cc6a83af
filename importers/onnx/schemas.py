"""What the standard says about an op, as the onnx package knows it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto, defs

from samediff.errors import ModelFormatError, UnsupportedOpError

OLDEST_OPSET = 7
_NEWEST_READ = {"": 29, "ai.onnx.ml": 5}  # The rules follow the specification up to these.


def domain_of(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(imports: Sequence[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(opset.domain): opset.version for opset in imports}


def version_of(domain: str, opsets: Mapping[str, int]) -> int:
    if not domain and domain not in opsets:
        raise ModelFormatError("the model names no opset; it may be cut short")
    version = opsets.get(domain, 1)
    known = defs.onnx_ml_opset_version() if domain else defs.onnx_opset_version()
    if domain in _NEWEST_READ and version > known:
        raise UnsupportedOpError(
            f"the model has opset {version} of {domain or 'ONNX'}, and the installed onnx package "
            f"knows those up to {known}; upgrade it, or export the model at an older opset"
        )
    return version


@functools.lru_cache(maxsize=1024)
def schema_of(domain: str, name: str, version: int) -> defs.OpSchema | None:
    is_defined = 0 < version < 2**31 and defs.has(name, version, domain)
    return defs.get_schema(name, version, domain) if is_defined else None


def is_too_old(domain: str, name: str, version: int) -> bool:
    """An op that has not changed up to the oldest opset is read in any older one too."""
    if domain or version >= OLDEST_OPSET:
        return False
    oldest = schema_of(domain, name, OLDEST_OPSET)
    return oldest is None or oldest.since_version > version


def is_too_new(schema: defs.OpSchema) -> bool:
    return schema.since_version > _NEWEST_READ.get(schema.domain, schema.since_version)


def require_attribute_types(schema: defs.OpSchema, given: Mapping[str, AttributeProto]) -> None:
    declared = schema.attributes if given else {}
    for name in given.keys() & declared.keys():
        kinds = int(declared[name].type), given[name].type  # type: ignore[call-overload]
        if kinds[0] != kinds[1] and kinds != (AttributeProto.FLOAT, AttributeProto.INT):
            wanted, found = map(AttributeProto.AttributeType.Name, kinds)
            raise ModelFormatError(f"expected the attribute {name!r} to be {wanted}, got {found}")


def has_function(schema: defs.OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def defined_by_other_ops() -> set[str]:
    """The standard's ops that need no rule."""
    found = (schema for schema in defs.get_all_schemas() if has_function(schema))
    return {f"{schema.domain}.{schema.name}".removeprefix(".") for schema in found}


def default_attributes(schema: defs.OpSchema) -> Iterator[AttributeProto]:
    return (a.default_value for a in schema.attributes.values() if a.default_value.type)


def function_of(
    schema: defs.OpSchema, version: int, node: NodeProto, types: Sequence[TypeProto]
) -> FunctionProto:
    """The standard's definition of the node by other ops."""
    versions = schema.context_dependent_function_opset_versions or schema.function_opset_versions  # type: ignore[attr-defined]
    chosen = max((v for v in versions if v <= version), default=min(versions))
    if not schema.has_context_dependent_function:  # type: ignore[attr-defined]
        return FunctionProto.FromString(schema.get_function_with_opset_version(chosen))  # type: ignore[attr-defined]
    try:
        built = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            chosen, node.SerializeToString(), [type.SerializeToString() for type in types]
        )
    except Exception as error:  # The builder's errors have no common class.
        raise UnsupportedOpError(f"the standard cannot define it: {error}") from None
    if not built:
        raise UnsupportedOpError(
            "the standard does not define it for these attributes and types; "
            "if ranks are unknown, see input_shapes"
        )
    return FunctionProto.FromString(built)
