"""Rows that sum up other rows, and so are no observations."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastgd._cli.column import Column, rows_holding
from fastgd._cli.numerals import DASHES, GAPS_AMONG_NUMBERS, form_of

_LABEL = re.compile(
    r"\b(?:(?:sub|grand)?total(?:s|e|es|t)?|sum(?:s|me|ma)?|somme|suma|soma|totaal|razem"
    r"|(?:ins)?gesamt\w*|overall|итого|всего|[合总總][计計])\b|^all\b|^Σ$",
    re.IGNORECASE,
)
# Unlike "Total Wine" or "All Saints", these can hardly be the names of things.
_BARE_LABEL = re.compile(r"^\W*(?:grand ?)?totals?\W*$", re.IGNORECASE)
_AVERAGE = re.compile(r"\b(?:average|avg|mean)\b", re.IGNORECASE)
_STATISTIC = re.compile(
    r"^\W*(?:median|min|minimum|max|maximum|range|count|n|var|variance|cv|sem?|sd|std|st\.? ?dev"
    r"|(?:std\.?|standard) ?(?:dev|deviation|error))\W*$",
    re.IGNORECASE,
)
_FAR = 2  # times the largest value
_MOST_FOOTER_ROWS = 8  # a row of totals, and the statistics and notes around it
_MOST_DECIMALS = 6  # figures with more were not rounded for show
_ROUNDING = 1e-7  # relative, of sums that were taken in single precision
_JUDGED_CELLS = 1000  # to find how finely a column's figures are written
_LEAST_SUMMED = 3  # rows above totals without a label. With two, 1, 2, 3 would be a sum.
# That data would hit the sums by chance. Two columns of 1, 2, 3, 4, 10 are just short of it.
_UNMISTAKABLE = 1e-3
_MOST_SUBTOTALS = 20  # labelled rows that are tried. One subtotal among them is enough.


class Totals(NamedTuple):
    row: int
    rows: slice  # those that are left as data
    is_sure: bool  # if not, the row only looks like totals


class _Cell(NamedTuple):
    """How a number stands to those that it may sum up."""

    is_sum: bool
    is_mean: bool
    is_within: bool  # their range, as any kind of average is
    is_far: bool  # beyond them all, as is a sum of these and others
    chance: float  # of being so near their sum, and so far from each. 1 if it tells nothing.


def _step(values: np.ndarray) -> float:
    """The last decimal place in which these are written, or 0 if they are not rounded."""
    for decimals in range(_MOST_DECIMALS + 1):
        if (np.round(values, decimals) == values).all():
            return 10.0**-decimals
    return 0.0


def _slack(value: float, parts: np.ndarray) -> float:
    """Rounding errors add up to a standard deviation of 0.29 sqrt(n) steps; this allows 3.5."""
    of_parts = _step(parts[:_JUDGED_CELLS]) * math.sqrt(len(parts))
    return of_parts + _step(np.array([value])) / 2 + _ROUNDING * abs(value)


@np.errstate(over="ignore", invalid="ignore")
def _compare(value: float, parts: np.ndarray) -> _Cell:
    total, largest = parts.sum(), np.abs(parts).max()
    miss = abs(value - total)
    # In small whole numbers, the slack alone would let an ordinary value pass for the sum.
    is_sum = miss <= _slack(value, parts) and miss <= abs(total) / 20 + _ROUNDING * largest
    chance = 1.0
    if is_sum and abs(value) > largest and np.count_nonzero(parts) >= _LEAST_SUMMED:
        step = _step(parts[:_JUDGED_CELLS])
        if step == 1 and largest < 2**53:
            step = float(np.gcd.reduce(parts.astype(np.int64)))  # as for round hundreds
        doubles = abs(2 * parts[-1] - total) <= max(step, _slack(value, parts))  # 1, 2, 4, 8
        if not doubles:
            chance = min(1.0, (2 * miss + step) / abs(value) * largest / abs(value))
    is_mean = abs(value - parts.mean()) <= _slack(value, parts[:1])
    is_within = parts.min() <= value <= parts.max()
    return _Cell(is_sum, is_mean, is_within, abs(value) > _FAR * largest, chance)


class Row:
    """One row's words and numbers."""

    def __init__(self, columns: Sequence[Column], row: int) -> None:
        self._row = row
        self.words: list[tuple[Column, str]] = []
        self.numeric: list[Column] = []
        self.has_gaps = False
        for column in columns:
            cell = column.values[row] if column.is_parsed else column.cells.iloc[row]
            word = "" if pd.isna(cell) else str(cell).strip()
            if word in GAPS_AMONG_NUMBERS or word in DASHES:
                self.has_gaps = True
            elif column.is_parsed or form_of(word):
                self.numeric.append(column)
            else:
                self.words.append((column, word))

    def is_labelled(self, label: re.Pattern[str] = _LABEL) -> bool:
        return any(label.search(word) for _, word in self.words)

    def has_only_new_words(self) -> bool:
        """An observation, unlike a label, shares its categories with other rows."""
        return not any(
            (column.cells == column.cells.iloc[self._row]).sum() > 1 for column, _ in self.words
        )

    def against(self, rows: slice) -> Iterator[_Cell]:
        for column in self.numeric:
            value, parts = column.values[self._row], column.values[rows]
            parts = parts[np.isfinite(parts)]
            if len(parts) and math.isfinite(value):
                yield _compare(value, parts)


def _hold_sums(cells: list[_Cell]) -> bool:
    """For a labelled row: some sum that is no ordinary value, or else nothing but sums."""
    stands_out = any(cell.is_sum and not cell.is_within for cell in cells)
    return stands_out or (bool(cells) and all(cell.is_sum for cell in cells))


def _hold_means(cells: list[_Cell]) -> bool:
    return bool(cells) and all(cell.is_mean for cell in cells)


def _judge(row: Row, rows: slice) -> bool | None:
    """True if the row surely sums up these rows, None if it may, and otherwise False."""
    if row.is_labelled(_AVERAGE):
        return _hold_means(list(row.against(rows))) and row.has_only_new_words()
    if row.is_labelled():
        return _judge_labelled(row, list(row.against(rows)))
    return _judge_unlabelled(row, rows)


def _judge_labelled(row: Row, cells: list[_Cell]) -> bool | None:
    """A pivot table's totals may be means, and those of an extract cover rows that it lacks."""
    if _hold_sums(cells):
        return True
    if row.is_labelled(_BARE_LABEL) and row.has_only_new_words():
        are_far = 2 * sum(cell.is_far for cell in cells) > len(cells)
        if are_far or _hold_means(cells):
            return True
    return None if 2 * sum(cell.is_within for cell in cells) < len(cells) else False


def _judge_unlabelled(row: Row, rows: slice) -> bool | None:
    if not row.has_only_new_words():
        return False
    cells = []
    for cell in row.against(rows):
        if not cell.is_sum and not cell.is_within:
            return False
        cells.append(cell)
    sums = [cell for cell in cells if cell.chance < 1]
    if not sums or 2 * sum(cell.is_sum or cell.is_mean for cell in cells) <= len(cells):
        return False
    is_backed = len(sums) > 1 or (row.has_gaps and not row.words)
    return (is_backed and math.prod(cell.chance for cell in sums) < _UNMISTAKABLE) or None


def find_totals(columns: Sequence[Column], bare: np.ndarray) -> Totals | None:
    """The last row with numbers, or one that only labelled rows follow; or a labelled first."""
    filled = np.flatnonzero(~bare).tolist()
    found = None
    for index in reversed(filled[1:][-_MOST_FOOTER_ROWS:]):
        row = Row(columns, index)
        if not row.numeric:
            continue  # a note
        verdict = _judge(row, slice(index))
        if verdict or (verdict is None and found is None):
            found = Totals(index, slice(index), is_sure=bool(verdict))
        is_total = row.is_labelled() and (verdict or row.has_only_new_words())
        if not (is_total or row.is_labelled(_AVERAGE) or row.is_labelled(_STATISTIC)):
            break
    if found is None and len(filled) > _LEAST_SUMMED:
        first, below = Row(columns, filled[0]), slice(filled[0] + 1, None)
        if first.is_labelled() and _hold_sums(list(first.against(below))):
            return Totals(filled[0], below, is_sure=True)
    return found


def find_subtotal(columns: Sequence[Column]) -> int | None:
    """A row labelled as a total that holds the sums of the rows since the last such label."""
    is_labelled = np.zeros(len(columns[0].cells), bool)
    for column in columns:
        if not column.is_parsed:
            is_labelled |= rows_holding(column.cells, "(?i)total")
    start = 0
    for index in np.flatnonzero(is_labelled)[:_MOST_SUBTOTALS].tolist():
        row = Row(columns, index)
        if row.is_labelled() and index - start > 1:
            cells = list(row.against(slice(start, index)))
            sums = sum(cell.is_sum and not cell.is_within for cell in cells)
            if 2 * sums > len(cells) or sums > 1:
                return index
        start = index + 1
    return None
