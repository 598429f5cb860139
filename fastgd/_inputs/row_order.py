"""Where a Dask collection gets the order of its rows from, as its tasks' names tell.

A shuffle (in `merge`, `set_index`, `sort_values`, `drop_duplicates` and others) returns its rows
in another order each time it runs. Two collections agree only if they share that one run.
"""

import re
from typing import Any, NamedTuple

from fastgd._inputs.partitions import dask, is_dask_frame

# Not the shuffles of Dask arrays, which move rows to places that are fixed beforehand.
_SHUFFLE = re.compile(r"(?:(?:disk|task|simple|p2p)shuffle|hashjoinp2p|broadcastjoin)-")
# Fused tasks are named after their first step. These steps keep the order of their source.
_READER = re.compile(r"read[-_]|frompandas-|from_?array-|array-|original-")
_FRAME_TO_ARRAY = re.compile(r"(?:^|-)values-")


class RowOrder(NamedTuple):
    """The names of the tasks on which the order may depend."""

    shuffles: frozenset[str] = frozenset()
    persisted: frozenset[str] = frozenset()  # parts of frames, whose history is lost

    @property
    def is_bare_array(self) -> bool:
        """Persisted straight from `from_pandas`, `repartition` or `concat`, not from a shuffle."""
        return any(map(_FRAME_TO_ARRAY.match, self.persisted))

    def may_differ(self, other: "RowOrder") -> bool:
        return self.shuffles != other.shuffles or self.is_persisted_apart(other)

    def is_persisted_apart(self, other: "RowOrder") -> bool:
        return bool(self.persisted and other.persisted and not self.persisted & other.persisted)


def row_order(collection: Any) -> RowOrder:
    names, computed = set(), set()
    for key, task in collection.__dask_graph__().items():
        name = str(key[0] if isinstance(key, tuple) else key)
        names.add(name)
        is_alias = isinstance(task, tuple)
        if isinstance(key, tuple) and not is_alias and not dask.core.istask(task):
            computed.add(name)
    if not (is_dask_frame(collection) or any(map(_FRAME_TO_ARRAY.search, names))):
        computed.clear()  # arrays that were never frames have their rows at fixed places
    persisted = frozenset(name for name in computed if not _READER.match(name))
    shuffles = set(filter(_SHUFFLE.match, names))
    # Dask joins Parquet partitions by how few columns are read, so their cuts vary by query.
    if is_dask_frame(collection) and any(name.startswith("read_parquet") for name in names):
        steps = collection.expr.lower_completely().walk()
        shuffles.update(step._name for step in steps if _order_follows_cuts(step))
    return RowOrder(frozenset(shuffles), persisted)


def _order_follows_cuts(step: Any) -> bool:
    """Whether a step on each partition gives other rows, or another order, if the cuts move."""
    kind = type(step).__name__
    if kind != "BlockwiseMerge":
        return kind == "Sample"
    leading_side = step.right if step.how == "right" else step.left
    return step.how == "outer" or leading_side.npartitions < step.npartitions
