"""Holding calls to the signatures of the installed CuPy."""

import functools
import inspect
import re

_C_TYPE = re.compile(r"(?:(?<=\()|(?<=, ))(?:[\w.]+ )+(?=\w+[,)=])")


@functools.cache
def signature_of(real):
    """Compiled functions have theirs as the first line of their docstring."""
    if inspect.isfunction(real):
        return inspect.signature(real)
    written = re.match(r"\s*[\w.]+(\(.*?\))( ->.*)?$", real.__doc__, re.M)[1]
    plain = re.sub(r"=[^,)]+", "=None", _C_TYPE.sub("", written))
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
