"""Numbers as people write them: `1,234.5`, `1 234,5`, `(US$5.00)`, `12%`, `1248 CC`."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

GAPS = frozenset({"", "?", "NA", "N/A", "n/a", "na", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
# Among words, `None` is an answer like any other, as in "Discount: None, Low, High".
GAPS_AMONG_NUMBERS = GAPS | {"None"}
DASHES = frozenset("-\u2013\u2014\u2212")

_SIGN = r"[-+(\u2212\u2013]"
_SYMBOL = "[$€£¥₹₩₽₺₪₱฿₫₴₦]"
_CURRENCY = (
    rf"[A-Z]{{0,3}}{_SYMBOL}|Rs\.?|Rp|kr\.?"
    "|USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|HKD|SGD|AED"
)
_LETTER = r"[^\W\d_]"
_UNIT = rf"(?:{_LETTER}|{_SYMBOL}|[%‰°])(?:\s?{_LETTER}|{_SYMBOL}|[/.°]){{0,11}}"
_NUMBER = re.compile(
    rf"(?P<outer>{_SIGN}?)\s?(?:(?P<currency>{_CURRENCY})\s*(?P<inner>{_SIGN}?)\s?)?"
    r"(?P<figure>(?P<digits>[.,]?[0-9]+(?:[.,'\u2019\s][0-9]+)*\.?)(?:[eE][-+]?[0-9]+)?)"
    rf"(?!(?:st|nd|rd|th)\b)(?P<space>\s?)(?P<unit>{_UNIT})?(?P<close>\s?\)|-)?"
)
# The accounting format of spreadsheets shows a zero amount so.
_ZERO_AMOUNT = re.compile(rf"(?P<currency>{_CURRENCY})\s*-|-\s*(?P<unit>{_SYMBOL})")
_SIGNS = {"": 1, "+": 1, "-": -1, "\u2212": -1, "\u2013": -1, "()": -1}
_GROUP_MARKS = "'\u2019 "  # besides the point or comma that is not the decimal mark
_POINT_CURRENCIES = ("$", "us$", "£")  # written with a decimal point wherever they are at home
_LONGEST_SYMBOL = 3  # of a unit, such as "mAh". Longer ones are words.
_REMEMBERED_SHAPES = 2**12


def _digits_pattern(decimal: str, other: str) -> re.Pattern[str]:
    """Groups are of three, or of two before the last as in India."""
    mark = rf"[{other}'\u2019\s]"
    grouped = rf"[1-9]\d{{0,2}}({mark})(?:\d{{3}}\1)*\d{{3}}|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"
    return re.compile(rf"(?:{grouped}|\d*)(?:[{decimal}]\d*)?")


OTHER_MARK = {".": ",", ",": "."}
_DIGITS = {decimal: _digits_pattern(decimal, other) for decimal, other in OTHER_MARK.items()}
_TO_NINES = bytes.maketrans(b"12345678", b"99999999")
_INNER_ZERO = re.compile(rb"0(?<=[0-9.,]0)")


class Marks(NamedTuple):
    """What is known of a file's decimal mark."""

    decimal: str | None = None
    is_given: bool = False  # by the user, so that no column may differ
    thousands: str | None = None  # as given
    doubts_point: bool = False  # whether `1.234` alone could be thousands


class Form(NamedTuple):
    """How a number is written. Words that differ only in their digits have the same form."""

    figure: slice  # where its digits, marks and exponent stand
    sign: int  # 0 for the dash of a zero amount
    unit: str  # or currency, in one spelling
    is_worded: bool  # its unit is letters that follow it, so it may be a label, such as `2 Door`
    is_joined: bool  # no space comes before such a unit
    decimals: str  # the decimal marks with which it can be read
    doubtful_mark: str  # one that could be a decimal mark or stand for thousands, as in `1,234`


def _one_spelling(unit: str) -> str:
    """Case and plurals do not count, except that milli is not mega."""
    word = unit.casefold().replace(" ", "").replace(".", "")
    if len(word) <= _LONGEST_SYMBOL and unit.startswith("M"):
        word = "M" + word[1:]
    return word.removesuffix("s") if len(word) >= _LONGEST_SYMBOL else word


def _shape(text: str) -> str:
    """With a 9 for each digit but a leading zero.

    A million amounts have a few dozen shapes, and patterns need be matched only against those.
    """
    # The powers of units are no figures.
    text = text.replace("m2", "m²").replace("m3", "m³").replace("ft2", "ft²")
    return _INNER_ZERO.sub(b"9", text.encode().translate(_TO_NINES)).decode()


def form_of(word: str) -> Form | None:
    """None if the word is no number."""
    return _form_of_shape(_shape(word))


@functools.lru_cache(_REMEMBERED_SHAPES)
def _form_of_shape(shape: str) -> Form | None:
    found = _NUMBER.fullmatch(shape)
    if found is None:
        if zero := _ZERO_AMOUNT.fullmatch(shape):
            unit = _one_spelling(zero["currency"] or zero["unit"])
            return Form(slice(0), 0, unit, False, False, ".,", "")
        return None
    parts = found.groupdict("")
    digits = parts["digits"]
    sign = _SIGNS.get(parts["outer"] + parts["inner"] + parts["close"].strip())
    decimals = "".join(mark for mark, pattern in _DIGITS.items() if pattern.fullmatch(digits))
    is_range = parts["close"] == "-" and digits.isdecimal()  # `65-`, unlike the debit `65.00-`
    if sign is None or not decimals or is_range:
        return None
    unit = _one_spelling(parts["currency"] + parts["unit"])
    if unit == "%" and parts["figure"] != digits:  # with an exponent besides
        return None
    if "," in digits and "." in decimals and unit in _POINT_CURRENCIES:
        decimals = "."
    is_worded = not parts["currency"] and parts["unit"][:1].isalpha()
    return Form(
        figure=slice(*found.span("figure")),
        sign=sign,
        unit=unit,
        is_worded=is_worded,
        is_joined=is_worded and not parts["space"],
        decimals=decimals,
        doubtful_mark="".join(mark for mark in decimals if mark in digits and len(decimals) > 1),
    )


def shapes_of(words: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """For each word, the number of its shape; and the shapes. No word may hold a line break."""
    shapes = _shape("\n".join(words)).split("\n")[: len(words)]
    codes, distinct = pd.factorize(np.array(shapes, object))
    return codes, distinct.tolist()


class Numerals:
    """The distinct words of one column, read as numbers. Arrays have an item for each word."""

    def __init__(self, words: np.ndarray, marks: Marks) -> None:
        if marks.thousands and marks.thousands not in f".,{_GROUP_MARKS}":
            words = np.array([word.replace(marks.thousands, "'") for word in words], object)
        self._words = words
        self._marks = marks
        self._codes, shapes = shapes_of(words.tolist())
        self._forms = [_form_of_shape(shape) for shape in shapes]
        self.is_number = self._each([form is not None for form in self._forms], bool)
        self.is_worded = self._each([form and form.is_worded for form in self._forms], bool)
        self.is_joined = self._each([form and form.is_joined for form in self._forms], bool)
        self.units = self._each([form.unit if form else "" for form in self._forms], object)
        self.decimal = self._find_decimal()

    def _each(self, by_shape: Sequence[object], dtype: type) -> np.ndarray:
        return np.array(by_shape, dtype)[self._codes]

    def _find_decimal(self) -> str | None:
        """The column's own, if most of its marks show it. Otherwise the file's comes first."""
        if self._marks.is_given:
            return self._marks.decimal
        shown: Counter[str] = Counter()
        doubtful = 0
        for form, count in zip(self._forms, np.bincount(self._codes), strict=True):
            if form and form.doubtful_mark:
                doubtful += count
            elif form and len(form.decimals) == 1:
                shown[form.decimals] += count
        own = max(shown, key=shown.__getitem__, default=None)
        if own and shown[own] > max(doubtful, shown[OTHER_MARK[own]]):
            return own
        return self._marks.decimal or own

    def _decimal_of(self, form: Form) -> str | None:
        """None if it is in doubt, or does not suit the column."""
        if self.decimal:
            return self.decimal if self.decimal in form.decimals else None
        is_foreign_amount = re.search(_SYMBOL, form.unit) and form.unit not in _POINT_CURRENCIES
        if form.doubtful_mark == "." and (self._marks.doubts_point or is_foreign_amount):
            return None
        return None if form.doubtful_mark == "," else "."

    def form(self, k: int) -> Form | None:
        return self._forms[self._codes[k]]

    def values(self) -> np.ndarray:
        """The nearest floats, which Python finds where pandas may not. NaN where there is none."""
        values = np.full(len(self._words), np.nan)
        for code, places in pd.Series(self._codes).groupby(self._codes).indices.items():
            form = self._forms[code]
            if form and (decimal := self._decimal_of(form)):
                values[places] = _read(self._words[places], form, decimal)
        return values


def _read(words: np.ndarray, form: Form, decimal: str) -> np.ndarray:
    """The values of words that have one form."""
    if not form.sign:
        return np.zeros(len(words))
    text = "\n".join([word[form.figure] for word in words])
    for mark in OTHER_MARK[decimal] + _GROUP_MARKS:
        text = text.replace(mark, "")
    figures = text.replace(decimal, ".").split("\n")
    if form.unit == "%":  # a spreadsheet holds 0.12 where it shows, and exports, 12%
        figures = [f"{figure}e-2" for figure in figures]
    return form.sign * np.fromiter(map(float, figures), float, len(figures))
