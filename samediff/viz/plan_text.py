"""A plan's parts as text, under the names that the user knows."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from samediff.backends.outline import Part
from samediff.errors import counted, printable
from samediff.graph.node import Node
from samediff.ops.primitives.reduce import reduce
from samediff.summary import Text, in_units, listed

_MOST_NAMES = 5
_KIND_WIDTH = 15


def written(
    title: str, parts: Sequence[Part], memory: Mapping[str, int], updated: Mapping[Node, str]
) -> Text:
    sizes = {**{name: size for name, size in memory.items() if size}, "total": sum(memory.values())}
    lines = [title, *_census(parts), "", "memory"]
    lines += (f"  {name:24}{in_units(size):>9}" for name, size in sizes.items())
    if parts:
        lines += "", *_lines(parts, updated, "")
    return Text("\n".join(map(printable, lines)))


def _all(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield part
        yield from _all(part.parts)


def _census(parts: Sequence[Part]) -> Iterator[str]:
    everything = [*_all(parts)]
    counts = Counter(part.kind for part in everything)
    fused = {node for part in everything if part.kind == "kernel" for node in part.nodes}
    if counts["stage"]:
        kernels, stages = (
            counted(counts["kernel"], "kernel call"),
            counted(counts["stage"], "stage"),
        )
        yield f"{counted(len(fused), 'primitive')} fused into {kernels} in {stages}"
    if counts["launch"]:
        yield f"{counted(len(fused), 'primitive')} fused into {counted(counts['launch'], 'kernel')}"
    steps = [part for part in everything if part.kind in ("library", "array")]
    for label in dict.fromkeys(part.label for part in steps):
        ops = Counter(_primitive(p.nodes[0]) for p in steps if p.label == label and p.nodes)
        most = listed([f"{count} {name}" for name, count in ops.most_common()])
        yield f"{counted(ops.total(), f'{label} step')}: {most}"
    if counts["deferred"]:
        yield "Sizes depend on the data, so this is only the first plan, and the memory for it."


def _lines(parts: Sequence[Part], updated: Mapping[Node, str], indent: str) -> Iterator[str]:
    def subject(part: Part) -> object:
        """Calls for the same primitives share a line, as do array steps for one op."""
        if part.parts or part.kind not in ("kernel", "array"):
            return id(part)
        return _names(part.nodes, updated) if part.kind == "array" else part.nodes

    for _, group in itertools.groupby(parts, subject):
        first, *_ = alike = [*group]
        names = _names(first.nodes, updated)
        if first.kind in ("stage", "launch"):
            yield f"{indent}{'stage' if first.kind == 'stage' else 'kernel'}: {first.label}"
        elif first.kind == "deferred":
            yield f"{indent}{first.label}: {names}"
        elif first.kind == "control" or first.parts:
            op_name = first.nodes[0].op.op_name.removesuffix("_rows")
            place = f"on {first.label}" if first.kind == "array" else first.label
            yield f"{indent}{op_name}, {place}: {names}"
        else:
            kind = " + ".join(dict.fromkeys(part.label for part in alike))
            primitives = {_primitive(node): None for part in alike for node in part.nodes}
            work = f"{names}  [{listed([*primitives], _MOST_NAMES)}]" if names else "(a copy)"
            yield f"{indent + kind:{_KIND_WIDTH}}  {work}"
        yield from _lines(first.parts, updated, indent + "  ")


def _primitive(node: Node) -> str:
    return str(node.attributes["kind"]) if node.op is reduce else node.op.op_name


def _names(nodes: Sequence[Node], updated: Mapping[Node, str]) -> str:
    """A scope that several share is written once, as in "layer/{add, tanh}"."""
    by_role: dict[str, dict[str, None]] = defaultdict(dict)
    for node in nodes:
        if node.declared in updated:
            by_role["update({})"][updated[node.declared]] = None
        else:
            by_role["grad({})" if node.is_gradient else "{}"][node.declared.outputs[0].name] = None
    return ", ".join(role.format(_factored([*names])) for role, names in by_role.items())


def _factored(names: Sequence[str]) -> str:
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    shared = itertools.takewhile(lambda level: len(set(level)) == 1, levels)
    scope = "".join(f"{level[0]}/" for level in shared)
    if len(names) == 1 or not scope.strip("/"):
        return listed(names, _MOST_NAMES)
    return f"{scope}{{{listed([name.removeprefix(scope) for name in names], _MOST_NAMES)}}}"
