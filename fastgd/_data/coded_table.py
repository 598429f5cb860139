"""A table with categories: its numbers where they lie, and a code for each row's levels."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastgd._data.convert import ColumnList
from fastgd._data.encoding import NO_COLUMN

# Up to so many 0/1 columns are quicker to work out in vectors than codes are to look up. They then
# count as numbers in the fingerprint, so this is part of the saved format.
_FEW_LEVELS = 6


def empty_codes(spans: tuple[range, ...], n: int) -> np.ndarray:
    return np.empty((len(spans), n), np.min_scalar_type(max(map(len, spans), default=0)))


def tallied(spans: tuple[range, ...]) -> tuple[range, ...]:
    """The categories that passes look up by their codes."""
    return tuple(span for span in spans if len(span) > _FEW_LEVELS)


@dataclasses.dataclass(frozen=True, eq=False)
class LevelColumns:
    """Numbers, and after them the 0/1 columns of some levels. It is sliced like a 2-D array."""

    numbers: np.ndarray | ColumnList
    codes: np.ndarray
    levels: np.ndarray  # as in `WithLevels`

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.numbers.shape[1] + len(self.levels)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        categories, codes = self.levels.T
        return np.hstack([self.numbers[rows], codes == self.codes[:, rows][categories].T])


@dataclasses.dataclass(frozen=True, eq=False)
class CodedTable:
    """It stands for the one-hot table."""

    numbers: Any  # an array, a `ColumnList` or `LevelColumns`
    places: np.ndarray  # of those, among the one-hot table's columns
    codes: np.ndarray  # a row for each category
    spans: tuple[range, ...]  # each category's columns, of which it has at least one

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], len(self.places) + sum(map(len, self.spans))

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        return np.array([span.start for span in self.spans], np.int64)

    def with_few_levels_as_numbers(self) -> "CodedTable":
        spans = tallied(self.spans)
        if len(spans) == len(self.spans):
            return self
        is_tallied = np.array([len(span) > _FEW_LEVELS for span in self.spans])
        few = {k: self.spans[k] for k in np.flatnonzero(~is_tallied).tolist()}
        levels = [(k, code) for k, span in few.items() for code in range(1, len(span) + 1)]
        numbers = LevelColumns(self.numbers, self.codes, np.array(levels, np.int64))
        places = np.concatenate([self.places, *few.values()])
        return CodedTable(numbers, places, self.codes[is_tallied], spans)

    def add_level_terms(self, coef: np.ndarray, fitted: np.ndarray) -> None:
        """To the fitted values of the numbers. `coef` may have a column for each target."""
        for codes, span in zip(self.codes, self.spans, strict=True):
            by_code = np.insert(coef[span.start : span.stop], NO_COLUMN, 0.0, axis=0)
            fitted += by_code.take(codes, axis=0)

    def numbers_at(self, positions: np.ndarray) -> np.ndarray | ColumnList:
        if not len(positions):
            return np.empty((self.shape[0], 0))
        if isinstance(self.numbers, ColumnList):
            return ColumnList([self.numbers.columns[j] for j in positions])
        return self.numbers if len(positions) == len(self.places) else self.numbers[:, positions]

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
