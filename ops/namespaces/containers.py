"""The namespace of lists."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from samediff.graph.namespace import Namespace
from samediff.graph.signature import Name
from samediff.graph.variable import SDVariable
from samediff.ops import lists


class Lists(Namespace, written_as="sd.lists"):
    """``sd.lists``: lists of tensors."""

    append = lists.list_append
    get = lists.list_get
    length = lists.list_length
    pop = lists.list_pop
    set = lists.list_set
    stack = lists.list_stack
    unstack = lists.list_unstack

    def empty(
        self,
        dtype: DTypeLike | None = None,
        shape: Sequence[int | None] | None = None,
        *,
        name: Name = None,
    ) -> SDVariable:
        """A list without items. `shape` is what `stack` takes theirs to be while it stays empty."""
        return lists.empty(self._op_graph, dtype, shape, name)
