"""One column of a file: what it holds, its numbers and its levels."""

import re
import unicodedata
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastgd._cli.numerals import (
    DASHES,
    GAPS,
    GAPS_AMONG_NUMBERS,
    OTHER_MARK,
    Marks,
    Numerals,
    shapes_of,
)
from fastgd._data.convert import NUMERIC_KINDS, QUOTED_CHARACTERS
from fastgd._data.levels import are_nearly_all_different

_JUDGED_CELLS = 10_000  # drawn from a longer column: enough to tell what most of it holds
_MOST_LABELS = 12  # so few values, if they recur, are labels such as `1Story` or `6 months`
_MOST_UNITS = 3  # with more, and none that prevails, the words are codes or addresses
_EXACT_WHOLE = 2**53  # floats hold every whole number up to here
_COMPACT_DATES = 1900_01_01, 2099_12_31
_TRUTHS = {"false": 0.0, "true": 1.0}
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_CODE = re.compile(r"[1-9]\d*|0\d.*")  # as a number, it could lose its leading zeros or last digits
_MIDNIGHT = re.compile(r"[ T]00:00:00$")

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:\d{4}|'?\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)?(?: ?[a-z]{1,4})?(?: ?[-+][\d:]+)?"
_DATES = (
    r"\d{4}([-/.])\d\d?\1\d\d?",
    rf"\d\d?([-/.]) ?\d\d?\2 ?{_YEAR}",
    r"\d{4}[-/]\d\d|\d\d?/\d{4}",
    rf"{_DAY}[- /]?(?:of )?{_MONTH}(?:,?[- /]?{_YEAR})?",
    rf"{_MONTH}[- /](?:{_DAY},?[- /])?{_YEAR}|{_MONTH} {_DAY}|\d{{4}}[- ]{_MONTH}(?:[- ]{_DAY})?",
    r"\d{4}[- ]?(?:q\d|[mw]\d\d)|q\d[- /]\d{4}|\d{8}t\d{6}z?|\d{4}年\d\d?月(?:\d\d?日)?",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DATE_OR_TIME = re.compile(
    rf"(?:{_WEEKDAY})?(?:{'|'.join(_DATES)})(?:(?:t|,? | at ){_TIME})?|{_TIME}", re.IGNORECASE
)


class Fault(NamedTuple):
    """The first cell of a column that cannot be read as a number."""

    row: int
    cause: str
    cure: str


def _tidy(words: list[str]) -> list[str]:
    """Without padding, line breaks or invisible characters, and with accents composed."""
    text = "\n".join([" ".join(word.split()) for word in words])
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return text.split("\n")[: len(words)]


def _quoted(word: str) -> str:
    return repr(word)[:QUOTED_CHARACTERS]


def _respelled(word: str) -> str:
    """Spreadsheets write `TRUE` for `True`, and give a date a time."""
    return word.capitalize() if word.lower() in _TRUTHS else _MIDNIGHT.sub("", word)


def _spelled(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) <= _EXACT_WHOLE else repr(value)


def rows_holding(cells: pd.Series, pattern: str) -> np.ndarray:
    """Whether each cell is text in which the pattern occurs."""
    is_typed = isinstance(cells.dtype, pd.CategoricalDtype)
    if pd.api.types.infer_dtype(cells.cat.categories if is_typed else cells) != "string":
        return np.zeros(len(cells), bool)
    return cells.str.contains(pattern, na=False).to_numpy(bool)


def untyped_columns(frame: pd.DataFrame) -> list[int]:
    """Those of Python objects that are not all of one plain type."""
    objects = frame.dtypes.index[frame.dtypes.map(pd.api.types.is_object_dtype).astype(bool)]
    return [j for j in objects if pd.api.types.infer_dtype(frame[j]).startswith(("mixed", "unk"))]


class Words:
    """Cells as text. All work is done once for each distinct word."""

    def __init__(self, cells: pd.Series, marks: Marks) -> None:
        self._is_typed = isinstance(cells.dtype, pd.CategoricalDtype)
        codes, distinct = pd.factorize(cells, sort=self._is_typed)
        distinct = pd.Index(np.asarray(distinct), dtype=None if self._is_typed else distinct.dtype)
        # The marks are those of the file's text, not of the values that Python spells here.
        self._marks = marks if distinct.inferred_type == "string" else Marks(".")
        words = np.array([*_tidy(distinct.astype(str).tolist()), ""], object)
        merged, self._words = pd.factorize(words)
        self._codes = merged[codes]  # pandas' code for a gap, -1, finds the empty word
        self._counts = np.bincount(self._codes, minlength=len(self._words))

    def _among(self, words: frozenset[str]) -> np.ndarray:
        return np.fromiter(map(words.__contains__, self._words), bool, len(self._words))

    @cached_property
    def _numerals(self) -> Numerals:
        return Numerals(self._words, self._marks)

    @cached_property
    def _is_present(self) -> np.ndarray:
        """For each word, whether it would be more than a gap among numbers."""
        return ~self._among(GAPS_AMONG_NUMBERS)

    @cached_property
    def are_truths(self) -> bool:
        return all(word.lower() in _TRUTHS for word in self._words[self._is_present])

    def _prevail(self, chosen: np.ndarray) -> bool:
        """By cells, or by words so that one oft-repeated word cannot hide a numeric column."""
        present = self._is_present
        by_cells = self._counts[chosen].sum() >= self._counts[present].sum() / 2
        return bool(by_cells or chosen.sum() > present.sum() / 2)

    def are_gaps(self) -> bool:
        return not self._is_present.any()

    def are_dates(self) -> bool:
        codes, shapes = shapes_of(self._words.tolist())
        is_date = np.array([bool(_DATE_OR_TIME.fullmatch(shape)) for shape in shapes])[codes]
        return bool(self._counts[is_date].sum() > self._counts[self._is_present].sum() / 2)

    def are_numbers(self) -> bool:
        """Whether they were meant as numbers, even if some cannot be read."""
        numerals, present = self._numerals, self._is_present
        if self._prevail(numerals.is_number & ~numerals.is_worded):
            return True
        if not self._prevail(numerals.is_number):
            return False
        units = set(numerals.units[numerals.is_number])
        if present.sum() <= min(_MOST_LABELS, self._counts[present].sum() / 2):
            are_alike = len(units) == 1 and numerals.is_number[present].all()
            return bool(are_alike and not numerals.is_joined.any())
        return len(units) <= _MOST_UNITS or self._prevail(self._in_usual_unit)

    def are_free_text(self, rows: int) -> bool:
        counts = self._counts[~self._among(GAPS)]
        return are_nearly_all_different(len(counts), int(counts.sum()), rows)

    @cached_property
    def _in_usual_unit(self) -> np.ndarray:
        numerals = self._numerals
        codes, _ = pd.factorize(numerals.units)
        usual = np.bincount(codes, self._counts * numerals.is_number).argmax()
        return numerals.is_number & (codes == usual)

    def unit(self) -> str:
        return str(self._numerals.units[self._in_usual_unit.argmax()])

    @cached_property
    def _values(self) -> np.ndarray:
        if self.are_truths:
            return np.array([_TRUTHS.get(word.lower(), np.nan) for word in self._words])
        return self._numerals.values()

    def values(self) -> np.ndarray:
        return self._values[self._codes]

    def fault(self) -> Fault | None:
        if self.are_truths:
            return None
        values = self._values
        is_sound = np.isfinite(values) & (self._in_usual_unit | (values == 0))  # 0 needs no unit
        is_wrong = self._is_present & ~is_sound
        example = str(self._words[self._in_usual_unit.argmax()])
        if is_wrong.any() and self._numerals.is_worded[self._in_usual_unit].any():
            is_wrong &= self._words != example.rpartition(" ")[2]  # a unit alone is a gap
        if not is_wrong.any():
            return None
        row = int(is_wrong[self._codes].argmax())
        return Fault(row, *self._explain(self._codes[row], example))

    def _explain(self, k: int, example: str) -> tuple[str, str]:
        """Why this word cannot be read, and the cure."""
        word = _quoted(self._words[k])
        form, decimal = self._numerals.form(k), self._numerals.decimal
        if self._words[k] in DASHES:
            return f"{word} could be zero or a gap", "Write 0, or leave the cell empty"
        if form is None or np.isinf(self._values[k]):
            return f"{word} is not a plain number", "Correct it"
        if np.isfinite(self._values[k]):
            return f"it mixes units, as in {word} and {_quoted(example)}", "Convert them to one"
        if decimal is None:
            mark = form.doubtful_mark
            cure = f"Say which with --decimal '{mark}' or --thousands '{mark}'"
            return f"{word} could be a fraction or thousands", cure
        cause = f"{word} is not a plain number where the decimal mark is {decimal!r}"
        return f"{cause} and {OTHER_MARK[decimal]!r} marks thousands", "Correct it"

    def _level_names(self) -> np.ndarray:
        """One spelling for a value, however a program saves it. None for a gap."""
        names = np.array([_respelled(word) for word in self._words], object)
        is_plain = np.isfinite(self._values) & (self._numerals.units == "")
        for k in np.flatnonzero(is_plain & self._numerals.is_number):
            if not _CODE.fullmatch(names[k]):
                names[k] = _spelled(float(self._values[k]))
        are_numbers = is_plain.any() and is_plain[self._is_present].all()
        names[self._among(GAPS_AMONG_NUMBERS if are_numbers else GAPS)] = None
        return names

    def levels(self) -> pd.Categorical:
        names = self._level_names()
        order = np.flatnonzero(pd.notna(names))
        if not self._is_typed:
            order = order[np.argsort(names[order])]
            if np.isfinite(self._values[order]).all():
                order = order[np.argsort(self._values[order], kind="stable")]
        codes = np.full(len(names), -1)
        codes[order], levels = pd.factorize(names[order])
        return pd.Categorical.from_codes(codes[self._codes], levels.tolist())


class Column:
    """Cells as the file's reader typed them."""

    def __init__(self, cells: pd.Series, marks: Marks) -> None:
        self.cells = cells
        self.is_parsed = cells.dtype.kind in NUMERIC_KINDS  # as numbers, already
        self._marks = marks

    @cached_property
    def _words(self) -> Words:
        return Words(self.cells, self._marks)

    def _sample(self) -> Words:
        if len(self.cells) <= _JUDGED_CELLS:
            return self._words
        present = np.flatnonzero(self.cells.notna())
        # At random, as even steps could fall in with a pattern in the rows.
        count = min(len(present), _JUDGED_CELLS)
        drawn = np.random.default_rng(0).choice(present, count, replace=False)
        return Words(self.cells.iloc[drawn], self._marks)

    def kind(self, rows: int) -> str:
        """`rows` does not count those of bare separators."""
        cells = self.cells
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return "category" if cells.notna().any() else "empty"
        if self.is_parsed and cells.dtype.kind != "b":
            return "empty" if np.isnan(self.values).all() else "numeric"
        sample = self._sample()
        if sample.are_gaps() and self._words.are_gaps():
            return "empty"
        if cells.dtype.kind in "Mm" or sample.are_dates():
            return "dates"
        if sample.are_truths and self._words.are_truths:
            return "numeric" if np.isfinite(self.values).sum() == rows else "category"
        if sample.are_numbers():
            return "numeric"
        return "free text" if self._is_free_text(rows) else "category"

    def _is_free_text(self, rows: int) -> bool:
        """In a long column, tidying could not make enough words alike to be worth its time."""
        cells = self.cells
        is_long = len(cells) > _JUDGED_CELLS
        if is_long and are_nearly_all_different(cells.nunique(), cells.count(), rows):
            return True
        return self._words.are_free_text(rows)

    @cached_property
    def values(self) -> np.ndarray:
        """NaN for a gap, and for what cannot be read."""
        if self.is_parsed:
            return self.cells.to_numpy(dtype=float, na_value=np.nan)
        return self._words.values()

    def unit(self) -> str:
        """Or currency, in one spelling. Plain numbers have an empty one."""
        return "" if self.is_parsed else self._words.unit()

    def is_whole(self) -> bool:
        return np.array_equal(self.values, np.round(self.values), equal_nan=True)

    def holds_compact_dates(self) -> bool:
        """Whether all its numbers are dates, such as 20240131."""
        first, last = _COMPACT_DATES
        if not first <= np.fmin.reduce(self.values) <= np.fmax.reduce(self.values) <= last:
            return False
        days = pd.Series(self.values).dropna().drop_duplicates().map(_spelled)
        return bool(pd.to_datetime(days, format="%Y%m%d", errors="coerce").notna().all())

    def fault(self) -> Fault | None:
        if self.is_parsed and not np.isinf(self.values).any():
            return None
        return self._words.fault()

    def levels(self) -> pd.Categorical:
        return self._words.levels()
