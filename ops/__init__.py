"""The op catalogue, and the registry in which to look ops up."""

from samediff.graph.registry import (
    Family,
    all_ops,
    by_name,
    by_number,
    by_onnx_name,
    by_tensorflow_name,
)
from samediff.ops import namespaces

__all__ = [
    "Family",
    "all_ops",
    "by_name",
    "by_number",
    "by_onnx_name",
    "by_tensorflow_name",
    "namespaces",
]
