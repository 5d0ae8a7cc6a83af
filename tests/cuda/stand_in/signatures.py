"""Holding calls to the signatures of the installed CuPy."""

import ast
import functools
import inspect
import re
import types
from pathlib import Path

import cupy

_C_TYPE = re.compile(r"(?:(?<=\()|(?<=, ))(?:[\w.]+ )+(?=\w+[,)=])")


@functools.cache
def signature_of(real):
    """Compiled functions have theirs as the first line of their docstring."""
    if inspect.isfunction(real):
        return inspect.signature(real)
    written = re.match(r"\s*[\w.]+(\(.*?\))( ->.*)?$", real.__doc__, re.M)[1]
    plain = re.sub(r"=(\([^)]*\)|[^,)]+)", "=None", _C_TYPE.sub("", written))
    return inspect.signature(eval(f"lambda {plain[1:-1]}: None"))


def like(real, function):
    """The function, for those calls alone that the real one would take."""

    def checked(*args, **kwargs):
        signature_of(real).bind(*args, **kwargs)
        return function(*args, **kwargs)

    return checked


def replace(patch, owner, **functions):
    for name, function in functions.items():
        patch.setattr(owner, name, like(getattr(owner, name), function))


def standing_in_for(real):
    """A class may have only what the real one has, and its methods take the same calls."""

    def check(cls):
        for name, member in list(vars(cls).items()):
            if not name.startswith("_"):
                counterpart = getattr(real, name)
                if inspect.isfunction(member):
                    setattr(cls, name, like(counterpart, member))
        return cls

    return check


def unimported(package):
    """The functions of a package that will not import without CUDA, as its source declares them."""
    found = types.SimpleNamespace()
    for path in Path(cupy.__file__).parent.parent.joinpath(*package.split(".")).glob("_*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
                written = f"{node.name}({ast.unparse(node.args)})"
                setattr(found, node.name, type(node.name, (), {"__doc__": written}))
    return found
