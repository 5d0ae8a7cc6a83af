"""Pictures of graphs, and plans as text. `import samediff` leaves them until they are used."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samediff.viz.picture import Picture, draw, for_notebook
    from samediff.viz.plan import Plan, explain_outputs, explain_step

__all__ = ["Picture", "Plan", "draw", "explain_outputs", "explain_step", "for_notebook"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "plan" if name in ("Plan", "explain_outputs", "explain_step") else "picture"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
