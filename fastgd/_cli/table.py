"""A table from a file: finding its columns, and turning them into numbers."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fastgd._cli.layout import MISSING, NUMBER_LIKE
from fastgd._data.convert import NUMERIC_KINDS, QUOTED_CHARACTERS

# Spread evenly over a column. Enough to tell what most of it holds; each is matched in Python.
_JUDGED_CELLS = 10_000
_LEAST_LIKENESS = 0.5  # of a name to suggest; below difflib's 0.6, as a wrong guess costs little
_LISTED_NAMES = 12  # about a line of an error message
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def nearest_floats(words: Iterable[str], decimal: str, thousands: str | None) -> np.ndarray:
    """NaN for a word that is not a plain number. Python rounds rightly where pandas may not."""
    marks = {decimal: ".", ".": decimal}  # swapped, so that a point is no longer accepted
    if thousands:
        marks[thousands] = ""
    table = str.maketrans(marks)
    plain = (word.strip().translate(table) for word in words)
    return np.array([float(word) if _PLAIN_NUMBER.fullmatch(word) else np.nan for word in plain])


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


def _kind_of_text(cells: pd.Series) -> str:
    """'numeric', 'text' or 'empty', for a column that pandas did not read as numbers."""
    cells = cells.dropna()
    stride = len(cells) // _JUDGED_CELLS + 1
    words = cells.iloc[::stride].astype(str).str.strip()
    counts = Counter(word for word in words if word not in MISSING)
    if not counts:
        return "empty"
    number_counts = [
        count
        for word, count in counts.items()
        if NUMBER_LIKE.fullmatch(word) or word in ("True", "False")
    ]
    by_cells = sum(number_counts) >= counts.total() / 2
    # By distinct values too, so that one oft-repeated word cannot hide a numeric column.
    by_values = len(number_counts) > len(counts) / 2
    return "numeric" if by_cells or by_values else "text"


class Table:
    """Columns are numbered from 0, and rows by their lines in the file."""

    def __init__(
        self,
        source: str,
        frame: pd.DataFrame,
        header: list[str] | None,
        decimal: str = ".",
        thousands: str | None = None,
        row_word: str = "line",
    ) -> None:
        bare = frame.pop("bare").to_numpy() if "bare" in frame else np.zeros(len(frame), bool)
        if bare.all():
            raise ValueError("it has no rows")
        self._frame = frame
        self.bare_rows = bare  # those of separators alone
        self.source = source
        self.has_header = header is not None
        self.names = _column_names(header or [""] * frame.shape[1])
        # The first column with any values is a row index if the names start only after it.
        first = next((j for j, cells in frame.items() if cells.notna().any()), 0)
        self._index = first if header and not any(header[: first + 1]) else None
        self._decimal = decimal
        self._thousands = thousands
        self._row_word = row_word
        self._keys = [_key(name) for name in self.names]
        self._by_name = {name: j for j, name in enumerate(self.names)}

    def named(self, name: str) -> list[int]:
        """The columns of this name; letter case counts only where it tells them apart."""
        if name in self._by_name:
            return [self._by_name[name]]
        return [j for j, key in enumerate(self._keys) if key == _key(name)]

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
        raise ValueError(f"{self.source} has no column {column!r}. {self._advice_on_name(column)}")

    def _advice_on_name(self, column: str) -> str:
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

    def kind(self, j: int) -> str:
        """'numeric', or why the column is left out unless asked for."""
        if j == self._index:
            return "row index"
        cells = self._frame[j]
        if cells.dtype.kind in NUMERIC_KINDS:
            return "numeric" if cells.notna().any() else "empty"
        return _kind_of_text(cells)

    def numbers(self, j: int) -> np.ndarray:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        cells = self._frame[j]
        if cells.dtype.kind in NUMERIC_KINDS:
            values = cells.to_numpy(dtype=float, na_value=np.nan)
            wrong = np.isinf(values)
        else:
            values, wrong = self._convert(cells.astype(object))
        if wrong.any():
            row = int(wrong.argmax())
            cell = str(cells.iloc[row])
            quoted = repr(cell)[:QUOTED_CHARACTERS]
            raise ValueError(
                f"{self.place(row)}, column {self.names[j]!r}: "
                f"{quoted} is not a plain number. {self._advice_on_cell(cell)}"
            )
        return values

    def _advice_on_cell(self, cell: str) -> str:
        word = cell.strip()
        without_point = word.replace(".", "", 1) if self._decimal == "." else word
        if NUMBER_LIKE.fullmatch(word) and not without_point.isalnum():
            return "If that is how the file writes numbers, see --decimal and --thousands"
        return "Correct it, or leave the column out with --features"

    def _convert(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The values of mixed cells, and which cells are neither finite numbers nor missing."""
        is_text = cells.map(lambda cell: isinstance(cell, str)).to_numpy(bool)
        words = cells[is_text].astype(str).str.strip()
        missing = cells.isna().to_numpy().copy()
        missing[is_text] = words.isin(MISSING)
        values = np.empty(len(cells))
        values[is_text] = nearest_floats(words.tolist(), self._decimal, self._thousands)
        values[~is_text] = pd.to_numeric(cells[~is_text], errors="coerce")
        return values, ~np.isfinite(values) & ~missing

    def place(self, row: int) -> str:
        return f"{self.source}, {self._row_word} {self._frame.index[row]}"
