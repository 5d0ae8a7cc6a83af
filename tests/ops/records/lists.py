"""The ops behind ONNX's sequences. Each record also covers the primitives of its gradient."""

import numpy as np

from samediff.ops import lists
from samediff.ops.primitives.item_runs import make_items
from tests.ops.records.common import Case, Record, ints
from tests.support import normal


def on_rows(reference, declare):
    return Record(reference, [Case(normal(3, 4))], declare=declare, depends_on_data=True)


def inserted(sd, x):
    return sd.lists.stack(lists.list_insert(sd.lists.unstack(x), -1, x[0]))


def removed(sd, x):
    return lists.list_concat(lists.list_remove(sd.lists.unstack(x), 1))


def last_part(sd, x):
    lengths = sd.cast(sd.constant("lengths", [1.0, 3.0]), "int64")
    return sd.lists.get(lists.list_split(x, lengths, 1), -1)


def paired(sd, x):
    return sd.lists.stack(make_items([x, x * x]))


RECORDS = {
    **dict.fromkeys(["list_insert", "shift_items"], on_rows(lambda x: x[[0, 1, 0, 2]], inserted)),
    **dict.fromkeys(
        ["list_remove", "list_concat", "join_items", "measure_items"],
        on_rows(lambda x: x[[0, 2]].ravel(), removed),
    ),
    **dict.fromkeys(
        ["list_split", "cut_items", "uncut_items"], on_rows(lambda x: x[:, 1:], last_part)
    ),
    "make_items": on_rows(lambda x: np.stack([x, x * x]), paired),
    "moveaxis": Record(np.moveaxis, [Case(normal(2, 3, 4), 0, -1), Case(normal(2, 3, 4), 2, 1)]),
    "part_lengths": Record(
        lambda total, parts: parts if parts.ndim else np.diff([*range(0, total, parts), total]),
        [Case(np.array(7), parts) for parts in (np.array(3), np.array(7), ints(2, 5))],
        takes_sizes=True,
    ),
}
