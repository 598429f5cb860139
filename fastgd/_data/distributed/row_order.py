"""Where a Dask collection gets the order of its rows from, as its tasks' names tell.

A shuffle (in `merge`, `set_index`, `sort_values`, `drop_duplicates` and others) returns its rows
in another order each time it runs. Two collections agree only if they share that one run.
"""

import re
from typing import Any, NamedTuple

from fastgd._data.distributed.partitions import dask, is_dask_frame

# Not the shuffles of Dask arrays, which move rows to places that are fixed beforehand.
_SHUFFLE = re.compile(r"(?:(?:disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
# Fused tasks are named after their first step. These steps keep the order of their source.
_READER = re.compile(r"read[-_]|frompandas-|from_?array-|array-|original-")
# A shuffle ends by dropping a column of its own, and later steps are fused with that.
_AFTER_SHUFFLE = re.compile(rf"getitem-(?!values-|_to_string_dtype-)\w+-|{_SHUFFLE.pattern}")
_FRAME_TO_ARRAY = re.compile(r"(?:^|-)values-")


class RowOrder(NamedTuple):
    """The names of the tasks on which the order may depend."""

    shuffles: frozenset[str] = frozenset()
    persisted: frozenset[str] = frozenset()  # parts of frames, whose history is lost

    @property
    def hints_at_a_shuffle(self) -> bool:
        """Whether the lost history seems to have ended in one."""
        return any(map(_AFTER_SHUFFLE.match, self.persisted))

    @property
    def may_hide_a_shuffle(self) -> bool:
        """A broadcast merge leaves no more trace than the taking of columns."""
        return self.hints_at_a_shuffle or any(each.startswith("getitem") for each in self.persisted)

    def is_persisted_apart(self, other: "RowOrder") -> bool:
        return bool(self.persisted and other.persisted and not self.persisted & other.persisted)


def row_order(collection: Any) -> RowOrder:
    graph = dict(collection.__dask_graph__())
    names = set(map(_name, graph))
    shuffles = set(filter(_SHUFFLE.match, names))
    # Dask joins Parquet partitions by how few columns are read, so their cuts vary by query.
    if is_dask_frame(collection) and any(name.startswith("read_parquet") for name in names):
        steps = collection.expr.lower_completely().walk()
        shuffles.update(step._name for step in steps if _order_follows_cuts(step))
    was_a_frame = is_dask_frame(collection) or any(map(_FRAME_TO_ARRAY.search, names))
    if not was_a_frame:
        return RowOrder(frozenset(shuffles))  # arrays that were never frames keep their order
    computed = {_name(key) for key, task in graph.items() if _is_computed_part(key, task)}
    persisted = {name for name in computed if not _READER.match(name)}
    return RowOrder(frozenset(shuffles), frozenset(persisted))


def _name(key: Any) -> str:
    """The key of a part is a name and its place."""
    return str(key[0] if isinstance(key, tuple) else key)


def _is_computed_part(key: Any, task: Any) -> bool:
    is_alias = isinstance(task, tuple)
    return isinstance(key, tuple) and not is_alias and not dask.core.istask(task)


def _order_follows_cuts(step: Any) -> bool:
    """Whether a step on each partition gives other rows, or another order, if the cuts move."""
    kind = type(step).__name__
    if kind != "BlockwiseMerge":
        return kind == "Sample"
    leading_side = step.right if step.how == "right" else step.left
    return step.how == "outer" or leading_side.npartitions < step.npartitions
