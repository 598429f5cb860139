"""X, y or the weights of a Dask fit as a list of parts, which can be counted and cut anew."""

import bisect
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.distributed.partitions import Sizes, dask, is_dask_frame, known_sizes, parts_of
from fastgd._data.distributed.row_order import RowOrder, row_order
from fastgd._data.in_memory import is_dask
from fastgd._data.names import row_index
from fastgd._data.tables import as_table

# An index that counts anew in each partition repeats some labels below this. A higher limit would
# see through heavier filtering of the rows, but each part sends its low labels to the client.
_LOW_LABELS = 256


class PairingError(ValueError):
    """Rows that would be paired by position are not known to belong together."""


class Census(NamedTuple):
    """What one computed part shows of its rows. The defaults are those of an array."""

    rows: int
    is_unique: bool = False
    is_sorted: bool = False
    is_positional: bool = False  # the labels are 0, 1, 2, ...
    low_labels: tuple[int, ...] = ()


class Partitioned:
    """A Dask collection, or numbers in memory that go with one."""

    def __init__(self, name: str, values: Any) -> None:
        self.name = name
        self.values = values
        self.is_lazy = is_dask(values)
        self.has_index = is_dask_frame(values) or row_index(values) is not None
        self.parts = parts_of(values) if self.is_lazy else []
        self.known_sizes = known_sizes(values) if self.is_lazy else (len(values),)
        self.census: list[Census] = []  # taken by `count_rows`, if the sizes were unknown

    @property
    def sizes(self) -> Sizes:
        assert self.known_sizes is not None, "count_rows comes first"
        return self.known_sizes

    @functools.cached_property
    def order(self) -> RowOrder:
        return row_order(self.values) if self.is_lazy else RowOrder()

    @property
    def labels_restart(self) -> bool:
        """As after `read_csv`, `merge` or `reset_index`, which count anew in each partition."""
        low = [label for part in self.census for label in part.low_labels]
        return len(set(low)) < len(low)

    def cut(self, sizes: Sizes, keep_index: bool) -> list[Any]:
        """Parts of these sizes. An empty one may be None."""
        spans = itertools.pairwise(_edges(sizes))
        if not self.is_lazy:
            rows = getattr(self.values, "iloc", self.values)
            return [rows[top:end] for top, end in spans]
        if self.sizes == sizes:
            return self.parts
        edges = _edges(self.sizes)
        return [
            self._rows(edges, top, end, keep_index) if end > top else None for top, end in spans
        ]

    def _rows(self, edges: list[int], top: int, end: int, keep_index: bool) -> Any:
        """A delayed part of the rows from `top` to `end`."""
        first = bisect.bisect_right(edges, top) - 1
        needed = slice(first, bisect.bisect_left(edges, end))
        rows = slice(top - edges[first], end - edges[first])
        join = dask.delayed(_join, pure=False)
        return join(self.parts[needed], self.sizes[needed], rows, keep_index)


def count_rows(arguments: list[Partitioned]) -> None:
    """One pass for all those whose sizes are unknown."""
    unknown = [each for each in arguments if each.known_sizes is None]
    take = dask.delayed(_take_census, pure=False)
    tasks = [[take(part) for part in each.parts] for each in unknown]
    found = dask.compute(*tasks)
    for each, census in zip(unknown, found, strict=True):
        each.census = census
        each.known_sizes = tuple(part.rows for part in census)


def _take_census(part: Any) -> Census:
    index = row_index(part)
    if index is None:
        return Census(part.shape[0])
    census = Census(len(index), index.is_unique, index.is_monotonic_increasing)
    if index.dtype.kind not in "iu":
        return census
    numbers = index.dropna().to_numpy(np.int64)
    low = numbers[(numbers >= 0) & (numbers < _LOW_LABELS)]
    return census._replace(
        is_positional=np.array_equal(numbers, np.arange(len(index), dtype=np.int64)),
        low_labels=tuple(low[: _LOW_LABELS + 1].tolist()),  # any more must repeat
    )


def _edges(sizes: Sizes) -> list[int]:
    return list(itertools.accumulate(sizes, initial=0))


def _join(parts: list[Any], sizes: Sizes, rows: slice, keep_index: bool) -> Any:
    """Some `rows` of consecutive parts, which were counted to have these `sizes`."""
    if tuple(part.shape[0] for part in parts) != sizes:
        raise PairingError("the sizes of chunks change from pass to pass: call persist() first")
    if row_index(parts[0]) is None:
        has_mask = any(map(np.ma.isMaskedArray, parts))
        cells = np.ma.concatenate(parts) if has_mask else np.concatenate(parts)
        return cells[rows]
    import pandas as pd

    joined = pd.concat(parts).iloc[rows]
    return joined if keep_index else as_table(joined, "y or sample_weight").cells[:]
