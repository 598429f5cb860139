"""A table from a file: finding its columns, and turning them into numbers."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fastgd._cli.layout import MISSING, NUMBER_LIKE

_JUDGED_CELLS = 10_000
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def nearest_floats(words: Iterable[str], decimal: str, thousands: str | None) -> np.ndarray:
    """NaN for a word that is not a plain number. Python rounds rightly where pandas may not."""
    marks = {decimal: ".", ".": decimal}  # swapped, so that a point is no longer accepted
    table = str.maketrans({**marks, thousands: ""} if thousands else marks)
    plain = (word.strip().translate(table) for word in words)
    return np.array([float(word) if _PLAIN_NUMBER.fullmatch(word) else np.nan for word in plain])


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def _column_names(header: list[str]) -> list[str]:
    """Printable and distinct."""
    names = [
        " ".join("".join(c if c.isprintable() else " " for c in name).split()) for name in header
    ]
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} (column{j})" if name else f"column{j}"
        for j, name in enumerate(names, 1)
    ]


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
        self._frame, self.bare_rows = frame, bare
        self.source, self.has_header = source, header is not None
        self.names = _column_names(header or [""] * frame.shape[1])
        first = next((j for j, cells in frame.items() if cells.notna().any()), 0)
        self._index = first if header and not any(header[: first + 1]) else None
        self._decimal, self._thousands, self._row_word = decimal, thousands, row_word
        self._keys = [_key(name) for name in self.names]
        self._numbers = {name: j for j, name in enumerate(self.names)}

    def named(self, name: str) -> list[int]:
        """The columns of this name; letter case counts only where it tells them apart."""
        if name in self._numbers:
            return [self._numbers[name]]
        return [j for j, key in enumerate(self._keys) if key == _key(name)]

    def find(self, column: str, by_position: bool = True) -> int:
        """The column with this name, or else at this position from 1."""
        if len(found := self.named(column)) == 1:
            return found[0]
        if found:
            options = " or ".join(repr(self.names[j]) for j in found)
            raise ValueError(f"{self.source}: {column!r} could be {options}")
        if by_position and column.isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        if not self.has_header:
            advice = f"It has no header: give positions from 1 to {len(self.names)}"
        elif close := difflib.get_close_matches(_key(column), self._keys, cutoff=0.5):
            nearest = (repr(self.names[self._keys.index(key)]) for key in close)
            advice = f"Did you mean {' or '.join(nearest)}?"
        else:
            advice = (
                f"Its columns are {', '.join(self.names[:12])}{', ...' * (len(self.names) > 12)}"
            )
        raise ValueError(f"{self.source} has no column {column!r}. {advice}")

    def kind(self, j: int) -> str:
        """'numeric', or why the column is left out unless asked for."""
        cells = self._frame[j]
        if cells.dtype.kind in "fiub":
            kind = "numeric" if cells.notna().any() else "empty"
        else:
            cells = cells.dropna()
            words = cells.iloc[:: len(cells) // _JUDGED_CELLS + 1].astype(str).str.strip()
            counts = Counter(word for word in words if word not in MISSING)
            numbers = [
                count
                for word, count in counts.items()
                if NUMBER_LIKE.fullmatch(word) or word in ("True", "False")
            ]
            # By distinct values too, so that one oft-repeated word cannot hide a numeric column.
            is_numeric = 2 * sum(numbers) >= counts.total() or 2 * len(numbers) > len(counts)
            kind = "empty" if not counts else "numeric" if is_numeric else "text"
        return "row index" if j == self._index else kind

    def numbers(self, j: int) -> np.ndarray:
        """NaN where a value is missing. Anything else that is not a number is an error."""
        cells = self._frame[j]
        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(dtype=float, na_value=np.nan)
            wrong = np.isinf(values)
        else:
            values, wrong = self._convert(cells.astype(object))
        if wrong.any():
            row = int(wrong.argmax())
            cell, fix = str(cells.iloc[row]), "Correct it, or leave the column out with --features"
            if (
                NUMBER_LIKE.fullmatch(cell.strip())
                and not cell.strip().replace(".", "", self._decimal == ".").isalnum()
            ):
                fix = "If that is how the file writes numbers, see --decimal and --thousands"
            raise ValueError(
                f"{self.source}, {self._row_word} {cells.index[row]}, column {self.names[j]!r}: "
                f"{cell!r:.40} is not a plain number. {fix}"
            )
        return values

    def _convert(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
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
