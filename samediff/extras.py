"""Importing what an optional extra of the package brings."""

import importlib
from types import ModuleType

from samediff.errors import MissingExtraError


def require_extra(extra: str, module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs samediff's {extra!r} extra ({error}); "
            f'in a clone of samediff, run: pip install ".[{extra}]"'
        ) from error
