"""The first lines of a text table as rows of cells, and which of their columns hold numbers."""

import csv
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fastgd._cli.numerals import GAPS_AMONG_NUMBERS, form_of

# A column is numeric if over a third of its values are numbers. Stray words then get an error
# that names them, where a stricter vote would hide the column.
_NUMBER_VOTE, _WORD_VOTE = 2, -1
ENOUGH_NUMBERS = 2  # to be taken for data: a feature and a target
_LONGEST_UNIT = 3  # in letters


class Row(NamedTuple):
    line: int  # from 1
    cells: list[str]  # without trailing empty ones
    fields: int  # with them

    @property
    def next_line(self) -> int:
        """Quoted cells can span lines."""
        return self.line + 1 + sum(cell.count("\n") for cell in self.cells)


class Contents(NamedTuple):
    """What one row holds in the numeric columns."""

    numbers: int
    words: int


def split_rows(lines: list[str], separator: str) -> tuple[list[Row], int]:
    """The rows that are not empty, and the most fields in any."""
    lines = [line.lstrip("#") if line.startswith("# ") else line for line in lines]
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    most_fields = 0
    for fields in reader:
        most_fields = max(most_fields, len(fields))
        cells = [field.strip(" \t\u00a0") for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(line, cells, len(fields)))
        line = reader.line_num + 1
    return rows, most_fields


def is_number(cell: str) -> bool:
    """Not `1stFloor` or `2020 sales`, which are more likely names."""
    form = form_of(cell)
    return form is not None and not form.is_joined and len(form.unit) <= _LONGEST_UNIT


def count_numbers(cells: Iterable[str]) -> int:
    return sum(map(is_number, cells))


def cells_in(row: Row, columns: list[int]) -> list[str]:
    return [row.cells[j] for j in columns if j < len(row.cells)]


def contents(row: Row, numeric: list[int]) -> Contents:
    cells = [cell for cell in cells_in(row, numeric) if cell not in GAPS_AMONG_NUMBERS]
    numbers = count_numbers(cells)
    return Contents(numbers, words=len(cells) - numbers)


def later_half(rows: list[Row]) -> list[Row]:
    """These are past any title."""
    return rows[len(rows) // 2 :]


def usual_width(rows: list[Row]) -> int:
    """Of widths that are equally common, the one that occurs last."""
    widths = Counter(len(row.cells) for row in reversed(later_half(rows)))
    return max(widths, key=widths.__getitem__)


def numeric_columns(rows: list[Row]) -> list[int]:
    votes: Counter[int] = Counter()
    for row in later_half(rows):
        for j, cell in enumerate(row.cells):
            if cell not in GAPS_AMONG_NUMBERS:
                votes[j] += _NUMBER_VOTE if is_number(cell) else _WORD_VOTE
    return sorted(j for j, total in votes.items() if total > 0)


def first_of_numbers(rows: list[Row], numeric: list[int]) -> int:
    """The index of the first row that is surely made of numbers, or else `len(rows)`."""
    enough = min(len(numeric), ENOUGH_NUMBERS)
    for index, row in enumerate(rows):
        numbers, words = contents(row, numeric)
        if numbers >= enough and not words:
            return index
    return len(rows)
