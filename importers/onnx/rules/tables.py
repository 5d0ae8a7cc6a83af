"""Looking values up in a table that the model holds."""

import numpy as np

from samediff import ops
from samediff.graph.dtypes import FLOATS, Array
from samediff.graph.variable import SDVariable


def position_in(keys: Array, x: SDVariable) -> SDVariable:
    """For each element, the index of the last key that equals it, and ``len(keys)`` if none does.

    NaN equals NaN. It takes a binary search, so the table may be long.
    """
    order = np.argsort(keys, kind="stable")
    ascending = keys[order]
    after = ops.base.searchsorted(ascending, x, "right")
    nearest = ops.base.gather(np.append(np.zeros(1, keys.dtype), ascending), after)
    is_found = nearest == x
    if x.dtype in FLOATS:
        is_found = is_found | (ops.math.isnan(nearest) & ops.math.isnan(x))
    return ops.base.where(is_found, ops.base.gather(np.append(len(keys), order), after), len(keys))
