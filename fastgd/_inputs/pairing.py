"""Pairing each chunk of a Dask X with the same rows of y and of the weights."""

import functools
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np

from fastgd._inputs.convert import Labels
from fastgd._inputs.in_memory import check_length, is_dask
from fastgd._inputs.names import row_index
from fastgd._inputs.partitions import (
    Sizes,
    dask,
    is_dask_frame,
    known_sizes,
    parts_of,
    simplified_together,
    whole_rows,
)
from fastgd._inputs.row_order import RowOrder, row_order
from fastgd._inputs.tables import as_vector

_LOW_LABELS = 256  # an index that counts anew in each partition repeats some below this
_ADVICE = "Pass columns of one Dask frame, and persist or repartition that frame, not its columns"
_NO_INDEX = (
    "and no index shows which rows belong together: a merge or a sort may order them "
    f"differently each time. {_ADVICE}"
)


class PairingError(ValueError):
    """Rows that would be paired by position are not known to belong together."""


def find_mismatch(X: Any, y: Any, sample_weight: Any, labels: Labels) -> PairingError | None:
    """What is wrong with one computed chunk, if anything."""
    for values, argument in (y, labels.y), (sample_weight, "sample_weight"):
        if values is None:
            continue
        if values.shape[0] != X.shape[0]:
            return PairingError(
                f"a chunk of {labels.X} has {X.shape[0]} rows but that of {argument} has "
                f"{values.shape[0]}. If the sizes change from pass to pass, call persist() first"
            )
        own, other = row_index(X), row_index(values)
        if own is not None and other is not None and len(own) and not own.equals(other):
            return PairingError(f"{labels.X} and {argument} have different indexes. {_ADVICE}")
    return None


class _Census(NamedTuple):
    """What one computed part shows of its rows. The defaults are those of an array."""

    rows: int
    is_unique: bool = False
    is_sorted: bool = False
    is_positional: bool = False  # the labels are 0, 1, 2, ...
    low_labels: tuple[int, ...] = ()


def _take_census(part: Any) -> _Census:
    index = row_index(part)
    if index is None:
        return _Census(part.shape[0])
    census = _Census(len(index), index.is_unique, index.is_monotonic_increasing)
    if index.dtype.kind not in "iu":
        return census
    numbers = index.dropna().to_numpy(np.int64)
    low = numbers[(numbers >= 0) & (numbers < _LOW_LABELS)]
    return census._replace(
        is_positional=np.array_equal(numbers, np.arange(len(index), dtype=np.int64)),
        low_labels=tuple(low[: _LOW_LABELS + 1].tolist()),  # any more must repeat
    )


def _share_an_index(a: Any, b: Any) -> bool:
    """Columns taken from one frame in memory keep its very index."""
    own, other = row_index(a), row_index(b)
    return own is not None and other is not None and len(own) > 1 and own.is_(other)


def _join(pieces: list[Any], sizes: Sizes, top: int, end: int, keep_index: bool) -> Any:
    """Rows `top` to `end` of some consecutive parts, which were counted to have these `sizes`."""
    if tuple(piece.shape[0] for piece in pieces) != sizes:
        raise PairingError("the sizes of chunks change from pass to pass: call persist() first")
    if row_index(pieces[0]) is None:
        has_mask = any(map(np.ma.isMaskedArray, pieces))
        return (np.ma.concatenate(pieces) if has_mask else np.concatenate(pieces))[top:end]
    import pandas as pd

    rows = pd.concat(pieces).iloc[top:end]
    return rows if keep_index else as_vector(rows, "y or sample_weight")


def _edges(sizes: Sizes) -> list[int]:
    return list(itertools.accumulate(sizes, initial=0))


class _Argument:
    """X, y or the weights: a Dask collection, or a vector in memory."""

    def __init__(self, name: str, values: Any) -> None:
        self.name, self.values, self.is_lazy = name, values, is_dask(values)
        self.parts = parts_of(values) if self.is_lazy else []
        self.sizes = known_sizes(values) if self.is_lazy else (len(values),)
        self.has_index = is_dask_frame(values) or row_index(values) is not None
        self.census: list[_Census] = []

    @functools.cached_property
    def order(self) -> RowOrder:
        return row_order(self.values) if self.is_lazy else RowOrder()

    @property
    def labels_restart(self) -> bool:
        """As after `read_csv`, `merge` or `reset_index`, which count anew in each partition."""
        low = [label for part in self.census for label in part.low_labels]
        return len(set(low)) < len(low)

    @property
    def labels_identify_rows(self) -> bool:
        filled = [part for part in self.census if part.rows]
        if not self.has_index or self.labels_restart:
            return False
        if len(filled) == 1 and filled[0].is_positional:
            return self.values.known_divisions  # otherwise it may have been counted afresh
        return all(part.is_unique for part in filled)

    def cut(self, sizes: Sizes, keep_index: bool) -> list[Any]:
        """Parts of these sizes. An empty one may be None."""
        spans = itertools.pairwise(_edges(sizes))
        if not self.is_lazy:
            rows = getattr(self.values, "iloc", self.values)
            return [rows[top:end] for top, end in spans]
        if self.sizes == sizes:
            return self.parts
        assert self.sizes is not None
        own_edges, join = np.array(_edges(self.sizes), np.int64), dask.delayed(_join, pure=False)
        parts = []
        for top, end in spans:
            first = int(own_edges.searchsorted(top, "right")) - 1
            within = slice(first, int(own_edges.searchsorted(end, "left")))
            start = int(own_edges[first])
            arguments = self.parts[within], self.sizes[within], top - start, end - start
            parts.append(join(*arguments, keep_index) if end > top else None)
        return parts


class Pairing:
    """A delayed `(X, y, sample_weight)` for each chunk of X, in one graph.

    Counting rows takes a pass. So parts of unknown size that are as many as those of X are
    taken to match them; whoever then meets a `find_mismatch` calls `recut`.
    """

    chunks: list[tuple[Any, ...]]

    def __init__(self, X: Any, y: Any, sample_weight: Any, labels: Labels) -> None:
        if not is_dask(X):
            raise TypeError(
                f"{labels.X} must be a Dask collection if {labels.y} or sample_weight is"
            )
        self._labels = labels
        self._X, *self._partners = _arguments(X, y, sample_weight, labels)
        self._given = [each for each in self._partners if each is not None]
        self.is_counted = False
        for each in self._given:
            self._check_order(each)
        if self.is_counted or not all(map(self._may_match, self._given)):
            self.recut()
        else:
            self._assemble([each.parts for each in self._given])

    @property
    def rows(self) -> int | None:
        return None if self._X.sizes is None else sum(self._X.sizes)

    def recut(self) -> None:
        """Cut y and the weights where X is cut. X keeps its chunks."""
        X = self._X
        self._count()
        assert X.sizes is not None
        columns = []
        for each in self._given:
            assert each.sizes is not None
            check_length(sum(X.sizes), sum(each.sizes), each.name, self._labels)
            # Labels that restart depend on the cuts, so they cannot be compared across others.
            keep_index = not (X.labels_restart or each.labels_restart)
            columns.append(each.cut(X.sizes, keep_index))
        self._assemble(columns)

    def _may_match(self, other: _Argument) -> bool:
        X = self._X
        if len(other.parts) != len(X.parts):
            return False
        return X.sizes is None or other.sizes is None or X.sizes == other.sizes

    def _assemble(self, columns: list[list[Any]]) -> None:
        given, absent = iter(columns), [None] * len(self._X.parts)
        partners = [absent if each is None else next(given) for each in self._partners]
        self.chunks = list(zip(self._X.parts, *partners, strict=True))

    def _count(self) -> None:
        """One pass for all the arguments whose sizes are unknown."""
        unknown = [each for each in (self._X, *self._given) if each.sizes is None]
        take = dask.delayed(_take_census, pure=False)
        found = dask.compute(*([take(part) for part in each.parts] for each in unknown))
        for each, census in zip(unknown, found, strict=True):
            each.census = census
            each.sizes = tuple(part.rows for part in census)
        self.is_counted = True

    def _check_order(self, other: _Argument) -> None:
        """Where the graph does not show that rows keep one order, their labels must."""
        X = self._X
        if not X.order.may_differ(other.order):
            return
        self._count()
        if self._labels_vouch_for(other):
            return
        both = f"{X.name} and {other.name}"
        if X.order.shuffles != other.order.shuffles:
            raise PairingError(f"{both} do not come from the same shuffle, {_NO_INDEX}")
        if self._came_from_one_frame(other):
            return
        message = f"{both} were persisted apart, {_NO_INDEX}"
        if not (X.order.is_bare_array or other.order.is_bare_array):
            raise PairingError(message)
        warnings.warn(message, stacklevel=1)  # right, unless a shuffle lies further back

    def _labels_vouch_for(self, other: _Argument) -> bool:
        X = self._X
        if not X.labels_identify_rows:
            return False
        if other.has_index:  # then every pass compares the two indexes
            return not other.is_lazy or other.labels_identify_rows
        # Sorted by distinct labels, X has one order whatever its shuffle did.
        return other.order == RowOrder() and all(part.is_sorted for part in X.census)

    def _came_from_one_frame(self, other: _Argument) -> bool:
        if other.sizes != self._X.sizes:
            return False
        share = dask.delayed(_share_an_index, pure=False)
        return any(dask.compute(*map(share, self._X.parts, other.parts)))


def _arguments(X: Any, y: Any, sample_weight: Any, labels: Labels) -> list[Any]:
    """An `_Argument` for each of the three, or None for one that is absent."""
    given = {}
    for name, values in (labels.X, X), (labels.y, y), ("sample_weight", sample_weight):
        if is_dask(values):
            given[name] = whole_rows(values, name)
        elif values is not None:
            # pandas keeps its index, for the tasks to check.
            given[name] = values if hasattr(values, "iloc") else as_vector(values, name)
    if frames := [name for name, values in given.items() if is_dask_frame(values)]:
        simpler = simplified_together([given[name] for name in frames])
        given.update(zip(frames, simpler, strict=True))
    names = labels.X, labels.y, "sample_weight"
    return [_Argument(name, given[name]) if name in given else None for name in names]
