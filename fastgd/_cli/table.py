"""A table from a file: its columns by name, and each as numbers or as a category."""

import difflib
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd

from fastgd._cli.column import Column
from fastgd._cli.identifiers import is_named_like_identifier
from fastgd._cli.numerals import Marks
from fastgd._cli.totals import Row, find_subtotal, find_totals

_LEAST_LIKENESS = 0.5  # of a name to suggest; below difflib's 0.6, as a wrong guess costs little
_LISTED_NAMES = 12  # about a line of an error message


class CellError(ValueError):
    """A cell cannot be read as a number. The message ends in a cure, so more can follow."""

    def __init__(self, message: str, column: int) -> None:
        super().__init__(message)
        self.column = column


def _key(name: str) -> str:
    """The same for names that differ only in case, spacing or the encoding of accents."""
    return unicodedata.normalize("NFC", _single_spaced(name)).casefold()


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _column_names(header: list[str]) -> list[str]:
    """Printable and distinct."""
    names = [_single_spaced(_printable(name)) for name in header]
    counts = Counter(names)
    distinct = []
    for position, name in enumerate(names, 1):
        if not name:
            distinct.append(f"column{position}")
        elif counts[name] > 1:
            distinct.append(f"{name} (column{position})")
        else:
            distinct.append(name)
    return distinct


def words_alone(place: str) -> str:
    return (
        f"{place} has words and no numbers. "
        "If units, a note or a second table stand there, remove that from the file"
    )


class Table:
    """Columns are numbered from 0, and rows by their lines in the file.

    `as_text` reads some columns again as they are written, with any leading zeros. The last
    `key_count` columns were a frame's index.
    """

    def __init__(
        self,
        source: str,
        frame: pd.DataFrame,
        header: list[str] | None,
        marks: Marks,
        row_word: str = "line",
        as_text: Callable[[list[int]], pd.DataFrame] | None = None,
        key_count: int = 0,
    ) -> None:
        bare = frame.pop("bare").to_numpy() if "bare" in frame else np.zeros(len(frame), bool)
        if bare.all():
            raise ValueError("it has no rows")
        self.source = source
        self.has_header = header is not None
        self.names = _column_names(header or [""] * frame.shape[1])
        self.own_width = len(self.names) - key_count  # a key is no default target
        self.totals: str | None = None  # where a row of them was, which is not among the rows
        self._marks = marks
        self._row_word = row_word
        self._frame = frame
        self._as_text = as_text
        self._written: dict[int, pd.Series] = {}
        self.is_typed = as_text is None  # its file has types, not text alone
        self._keys = [_key(name) for name in self.names]
        self._by_name = {name: j for j, name in enumerate(self.names)}
        self._take_rows(frame, bare)
        # The first column with any values is a row index if the names start only after it.
        first = next((j for j, cells in frame.items() if cells.notna().any()), 0)
        self._index = first if header and not any(header[: first + 1]) else None
        self._leave_out_totals()

    def _take_rows(self, frame: pd.DataFrame, bare: np.ndarray) -> None:
        self.bare_rows = bare  # those of separators alone
        self._lines = frame.index
        self._columns = [Column(cells, self._marks) for _, cells in frame.items()]

    def _summable_columns(self) -> list[Column]:
        """A row index or an identifier may run on through a row of totals."""
        return [
            column
            for j, column in enumerate(self._columns)
            if not (column.is_parsed and self._numbers_the_rows(j))
        ]

    def _leave_out_totals(self) -> None:
        totals = find_totals(self._summable_columns(), self.bare_rows)
        if totals and totals.is_sure:
            self.totals = self._where(totals.row)
            self._take_rows(self._frame.iloc[totals.rows], self.bare_rows[totals.rows])
        subtotal = find_subtotal(self._summable_columns() or self._columns)
        if subtotal is not None:
            raise ValueError(
                f"{self._where(subtotal)} holds a subtotal of the rows above it. "
                "Delete the rows of subtotals"
            )
        if totals and not totals.is_sure:
            warnings.warn(
                f"{self.place(totals.row)} is taken as data. If it is a row of totals, delete it",
                stacklevel=1,
            )

    def named(self, name: str) -> list[int]:
        """The columns of this name; letter case counts only where it tells them apart."""
        if name in self._by_name:
            return [self._by_name[name]]
        wanted = _key(name)
        return [j for j, key in enumerate(self._keys) if key == wanted]

    def find(self, column: str, by_position: bool = True) -> int:
        """The column with this name, or else at this position from 1."""
        found = self.named(column)
        if len(found) == 1:
            return found[0]
        if found:
            options = " or ".join(repr(self.names[j]) for j in found)
            raise ValueError(f"{self.source}: {column!r} could be {options}")
        if by_position and column.isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        advice = self._advice_on_name(column, by_position)
        raise ValueError(f"{self.source} has no column {column!r}. {advice}")

    def _advice_on_name(self, column: str, by_position: bool) -> str:
        if not self.has_header and not by_position:
            return "It has no header: add a line of column names"
        if not self.has_header:
            return f"It has no header: give positions from 1 to {len(self.names)}"
        close = difflib.get_close_matches(_key(column), self._keys, cutoff=_LEAST_LIKENESS)
        if close:
            nearest = [self.names[self._keys.index(key)] for key in close]
            return f"Did you mean {' or '.join(map(repr, nearest))}?"
        listed = self.names[:_LISTED_NAMES]
        if len(self.names) > _LISTED_NAMES:
            listed.append("...")
        return f"Its columns are {', '.join(listed)}"

    def _numbers_the_rows(self, j: int) -> bool:
        if j == self._index:
            return True
        if not is_named_like_identifier(self.names[j]):
            return False
        column = self._columns[j]
        # As floats, long identifiers would lose their last digits.
        values = column.cells if column.is_parsed else pd.Series(column.values)
        return column.is_whole() and values.dropna().is_unique

    def kind(self, j: int) -> str:
        """'numeric', 'category', or why the column is left out unless asked for.

        That is 'free text', 'dates', 'empty', 'row index', 'identifier' or 'dates as numbers'.
        """
        if j == self._index:
            return "row index"
        kind = self._columns[j].kind(rows=int(np.count_nonzero(~self.bare_rows)))
        if kind != "numeric":
            return kind
        if self._numbers_the_rows(j):
            return "identifier"
        return "dates as numbers" if self._columns[j].holds_compact_dates() else kind

    def numbers(self, j: int) -> np.ndarray:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        column = self._columns[j]
        if fault := column.fault():
            if self._has_words_alone(fault.row):
                raise ValueError(words_alone(self.place(fault.row)))
            place = f"{self.place(fault.row)}, column {self.names[j]!r}"
            raise CellError(f"{place}: {fault.cause}. {fault.cure}", j)
        return column.values

    def unit(self, j: int) -> str:
        return self._columns[j].unit()

    def _has_words_alone(self, row: int) -> bool:
        """As the names have, or where other rows have several numbers."""
        cells = Row(self._columns, row)
        repeats_names = [word for _, word in cells.words] == self.names
        has_several = any(len(Row(self._columns, other).numeric) > 1 for other in (0, -1))
        return not cells.numeric and (has_several or repeats_names)

    def levels(self, j: int) -> pd.Categorical:
        """The column as a category whose levels are text. NaN where a value is missing."""
        column = self._columns[j]
        if self._as_text and column.is_parsed:
            if j not in self._written:  # other codes may be wanted next: one reading serves all
                whole = [
                    k for k, each in enumerate(self._columns) if each.is_parsed and each.is_whole()
                ]
                self._written.update(self._as_text(whole if j in whole else [j]).items())
            column = Column(self._written[j].loc[self._lines], self._marks)
        return column.levels()

    def verbatim(self, columns: list[int]) -> tuple[pd.DataFrame, np.ndarray]:
        """As the file has them, with any totals; and which of those rows are the table's own."""
        lines = self._frame.index
        cells = self._as_text(columns) if self._as_text and columns else self._frame
        return cells.loc[lines, columns].reset_index(drop=True), lines.isin(self._lines)

    def _where(self, row: int) -> str:
        return f"{self._row_word} {self._lines[row]}"

    def place(self, row: int) -> str:
        return f"{self.source}, {self._where(row)}"
