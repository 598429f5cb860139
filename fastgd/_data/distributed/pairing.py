"""Pairing each chunk of a Dask X with the same rows of y and of the weights."""

from typing import Any

from fastgd._data.convert import Labels
from fastgd._data.distributed.order_check import ADVICE, check_same_order
from fastgd._data.distributed.partitioned import PairingError, Partitioned, count_rows
from fastgd._data.distributed.partitions import is_dask_frame, simplified_together, whole_rows
from fastgd._data.in_memory import check_length, is_dask
from fastgd._data.names import row_index
from fastgd._data.tables import as_table, as_vector


class Pairing:
    """A delayed `(X, y, sample_weight)` for each chunk of X, in one graph.

    Counting rows takes a pass. So parts of unknown size that are as many as those of X are
    taken to match them; whoever then meets a `find_mismatch` calls `recut`.
    """

    def __init__(
        self, X: Any, y: Any, sample_weight: Any, labels: Labels, has_several_targets: bool = False
    ) -> None:
        if not is_dask(X):
            raise TypeError(
                f"{labels.X} must be a Dask collection if {labels.y} or sample_weight is"
            )
        self._labels = labels
        named = {labels.X: X, labels.y: y, "sample_weight": sample_weight}
        arguments = _partition(named, table=labels.y if has_several_targets else None)
        self._X = arguments[0]
        self._others = arguments[1:]
        for other in self._others:
            check_same_order(self._X, other)
        self.is_recut = False
        if all(map(self._may_match, self._others)):
            self.chunks = self._zip({other.name: other.parts for other in self._others})
        else:
            self.recut()

    @property
    def rows(self) -> int | None:
        return None if self._X.known_sizes is None else sum(self._X.sizes)

    def recut(self) -> None:
        """Cut y and the weights where X is cut. X keeps its chunks."""
        X = self._X
        count_rows([X, *self._others])
        parts = {}
        for other in self._others:
            check_length(sum(X.sizes), sum(other.sizes), other.name, self._labels)
            # Labels that restart depend on the cuts, so they cannot be compared across others.
            keep_index = not (X.labels_restart or other.labels_restart)
            parts[other.name] = other.cut(X.sizes, keep_index)
        self.chunks = self._zip(parts)
        self.is_recut = True

    def _may_match(self, other: Partitioned) -> bool:
        X = self._X
        if len(other.parts) != len(X.parts):
            return False
        return X.known_sizes is None or other.known_sizes is None or X.sizes == other.sizes

    def _zip(self, parts: dict[str, list[Any]]) -> list[tuple[Any, ...]]:
        absent = [None] * len(self._X.parts)
        y = parts.get(self._labels.y, absent)
        sample_weight = parts.get("sample_weight", absent)
        return list(zip(self._X.parts, y, sample_weight, strict=True))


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
            return PairingError(f"{labels.X} and {argument} have different indexes. {ADVICE}")
    return None


def _partition(arguments: dict[str, Any], table: str | None) -> list[Partitioned]:
    """Those of the named arguments that are not None, in their order.

    Of those in memory, only the one called `table` may have several columns.
    """
    given = {
        name: whole_rows(values, name)
        if is_dask(values)
        else _in_memory(values, name, name == table)
        for name, values in arguments.items()
        if values is not None
    }
    frames = [name for name, values in given.items() if is_dask_frame(values)]
    if frames:
        simpler = simplified_together([given[name] for name in frames])
        given.update(zip(frames, simpler, strict=True))
    return [Partitioned(name, values) for name, values in given.items()]


def _in_memory(values: Any, name: str, is_table: bool) -> Any:
    """Numbers, which keep any labels of their rows for the tasks to check."""
    cells = as_table(values, name).cells[:] if is_table else as_vector(values, name)
    index = row_index(values)
    if index is None:
        return cells
    import pandas as pd

    return (pd.DataFrame if is_table else pd.Series)(cells, index, copy=False)
