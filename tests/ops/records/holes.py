"""Lists with items that have no value yet."""

import numpy as np

from samediff.ops.primitives.items import clear_items
from tests.ops.records.common import through


def first_two_items(sd, x):
    items = clear_items(sd.lists.unstack(x), 0, 1, keeps_places=True)
    return sd.stack([sd.lists.get(items, 0), sd.lists.get(items, 1)])


RECORDS = {"clear_items": through(lambda x: np.stack([0 * x[0], x[1]]), first_two_items)}
