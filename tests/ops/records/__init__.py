"""One record for each op: sample arguments, and a reference that shares no code with it.

Each module here has the `RECORDS` of one topic. Arrays among the arguments are tensors. Floats are
given as float64, and tests narrow them.
"""

import importlib
import pkgutil

RECORDS = {}
for _module in pkgutil.iter_modules(__path__):
    _found = getattr(importlib.import_module(f"{__name__}.{_module.name}"), "RECORDS", {})
    assert not RECORDS.keys() & _found.keys()
    RECORDS |= _found
