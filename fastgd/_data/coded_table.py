"""A table with categories: its numbers where they lie, and a code for each row's levels."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastgd._data.convert import ColumnList
from fastgd._data.encoding import NO_COLUMN


def empty_codes(spans: tuple[range, ...], n: int) -> np.ndarray:
    """Only two types, since each is compiled separately."""
    is_short = max(map(len, spans), default=0) <= np.iinfo(np.uint16).max
    return np.empty((len(spans), n), np.uint16 if is_short else np.uint32)


@dataclasses.dataclass(frozen=True, eq=False)
class CodedTable:
    """It stands for the one-hot table, and gives any rows of that as a CSR matrix."""

    numbers: np.ndarray | ColumnList  # an array if there are none
    places: np.ndarray  # of those, among the one-hot table's columns
    codes: np.ndarray  # a row for each category
    spans: tuple[range, ...]  # each category's columns, of which it has at least one

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], len(self.places) + sum(map(len, self.spans))

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        return np.array([span.start for span in self.spans], np.int64)

    def __getitem__(self, rows: slice | np.ndarray) -> Any:
        import scipy.sparse

        codes, count = self.codes[:, rows].T, len(self.places)
        shape = len(codes), count + len(self.spans)
        # Each row has an entry for each of the table's columns, in their order.
        ranks = np.append(self.places, self.firsts).argsort().argsort()
        of_numbers, of_codes = ranks[:count], ranks[count:]
        values, columns = np.ones(shape), np.empty(shape, np.int32)
        values[:, of_numbers], columns[:, of_numbers] = self.numbers[rows], self.places
        columns[:, of_codes] = codes + (self.firsts - 1)
        is_stored = np.ones(shape, bool)
        is_stored[:, of_codes] = codes != NO_COLUMN
        starts = np.append(0, is_stored.sum(axis=1).cumsum())
        parts = values[is_stored], columns[is_stored], starts
        return scipy.sparse.csr_matrix(parts, shape=(len(codes), self.shape[1]))

    def add_level_terms(self, coef: np.ndarray, fitted: np.ndarray) -> None:
        """To the fitted values of the numbers. `coef` may have a column for each target."""
        for codes, span in zip(self.codes, self.spans, strict=True):
            by_code = np.insert(coef[span.start : span.stop], NO_COLUMN, 0.0, axis=0)
            fitted += by_code.take(codes, axis=0)

    def levels_among(self, columns: np.ndarray) -> tuple[np.ndarray, tuple[range, ...]]:
        """The codes and the spans in a table of these columns, which are in rising order."""
        spans = [range(*columns.searchsorted([span.start, span.stop])) for span in self.spans]
        kept = [k for k, span in enumerate(spans) if span]
        kept_spans = tuple(spans[k] for k in kept)
        codes = empty_codes(kept_spans, self.shape[0])
        for new_codes, k in zip(codes, kept, strict=True):
            lookup = np.full(len(self.spans[k]) + 1, NO_COLUMN, codes.dtype)
            old = columns[spans[k].start : spans[k].stop] - self.spans[k].start + 1
            lookup[old] = np.arange(len(old)) + 1
            lookup.take(self.codes[k], out=new_codes, mode="clip")
        return codes, kept_spans
