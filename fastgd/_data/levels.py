"""One column as a category: the levels that it holds, and each row's code."""

import re
from typing import Any

import numpy as np

from fastgd._data.convert import QUOTED_CHARACTERS
from fastgd._data.encoding import MISSING, Category, Level, shown
from fastgd._data.factorized import GAP, Factorized

_STRETCH = 2**14  # rows at a time: NumPy widens their indexes, and that copy stays in the cache
_PLAIN_TYPES = {str, int, bool}
_UNKNOWN = -1

_NEARLY_ALL, _TELLING_VALUES = 0.9, 10
# With any sign, currency, separators, exponent or percent sign.
_LIKE_A_NUMBER = re.compile(
    r"\s*[-+−(]?\s*[$€£¥]?\s*[-+−]?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][-+]?\d+)?\s*[%$€£¥]?\)?\s*"  # noqa: RUF001
)


def are_nearly_all_different(distinct: int, present: int, rows: int) -> bool:
    """As in free text or identifiers. A few values among many gaps do not show that."""
    is_telling = present >= min(rows, _TELLING_VALUES)
    return is_telling and distinct > max(_NEARLY_ALL * present, 1)


def _as_level(value: Any) -> Level:
    """In a type that can be saved. Intervals, dates and the like are known by their text."""
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if value is None or value != value:
        return None
    return value if type(value) in _PLAIN_TYPES or type(value) is float else str(value)


def _sort_key(value: Any) -> tuple[bool, Any]:
    level = _as_level(value)
    return isinstance(level, str), level


def _are_used(column: Factorized) -> np.ndarray:
    """For each value, and then for gaps, whether some row has it."""
    is_used = np.zeros(len(column.values) + 1, bool)
    for top in range(0, len(column.indexes), _STRETCH):
        is_used[column.indexes[top : top + _STRETCH]] = True
        if is_used[:GAP].all():  # as a rule the first rows show that
            is_used[GAP] = column.indexes.min() == GAP
            break
    return is_used


class UsedLevels:
    """The levels that some row of a column has, each with its place among the values."""

    def __init__(self, column: Factorized) -> None:
        is_used = _are_used(column)
        present = column.values if is_used[:GAP].all() else column.values[is_used[:GAP]]
        self._column, self._places, self._has_gaps = column, np.flatnonzero(is_used), is_used[GAP]
        self._values = present.tolist() + [None] * int(self._has_gaps)
        self._is_plain = set(map(type, self._values)) <= _PLAIN_TYPES
        self._levels = self._values if self._is_plain else list(map(_as_level, self._values))

    def in_order(self, place: str) -> tuple[Level, ...]:
        """That of the type, or else sorted. A missing value comes last."""
        if self._is_plain and self._column.is_ordered and not self._column.may_repeat:
            return tuple(self._levels)
        if self._column.is_ordered:
            levels = dict.fromkeys(self._levels)
        else:
            levels = dict.fromkeys(map(_as_level, self._sorted_values()))
        if None in levels:
            if MISSING in levels:
                raise ValueError(
                    f"{place} has both gaps and the level {MISSING!r}, which is their name: "
                    "fill the gaps, or rename that level"
                )
            levels[None] = levels.pop(None)
        return tuple(levels)

    def _sorted_values(self) -> list[Any]:
        pairs = zip(self._values, self._levels, strict=True)
        present = [value for value, level in pairs if level is not None]
        try:
            present.sort()
        except TypeError:  # text among numbers, or objects without an order
            present.sort(key=_sort_key)
        return present + [None] * (len(present) < len(self._values))

    def refuse_unless_a_category(self, place: str, name: str | int) -> None:
        """For text, which may also be numbers with a stray word, or a name for each row."""
        indexes = self._column.indexes
        counts = np.roll(np.bincount(indexes - GAP, minlength=len(self._column.values) + 1), -1)
        by_level = dict(zip(self._levels, counts[self._places].tolist(), strict=True))
        by_level.pop(None, None)
        present = sum(by_level.values())
        words = [each for each in by_level if not _LIKE_A_NUMBER.fullmatch(str(each))]
        if_it_is = f"If it is a category, pass categories=[{name!r}]"
        by_rows = 2 * sum(map(by_level.__getitem__, words)) < present
        # By distinct values too, so that a frequent word for a gap cannot hide the numbers.
        by_values = len(by_level) - len(words) > max(len(words), _TELLING_VALUES)
        if by_rows or by_values:
            exception = f", but for {_quoted(words[0])}" if words else ""
            raise TypeError(
                f"{place} is text that looks like numbers{exception}: convert it, "
                f"as with pandas.to_numeric. {if_it_is}"
            )
        if are_nearly_all_different(len(by_level), present, len(indexes)):
            raise TypeError(
                f"{place} is text whose values nearly all differ ({len(by_level):,} in "
                f"{present:,} rows), as names and identifiers do: leave it out. {if_it_is}"
            )

    def write_codes(self, category: Category, codes: np.ndarray, place: str) -> None:
        """Each row's, into `codes`."""
        own, indexes = self._codes_in(category, place), self._column.indexes
        first = category.first_code
        if not self._has_gaps and np.array_equal(own, self._places + first):
            np.add(indexes, first, out=codes, dtype=codes.dtype, casting="unsafe")  # the usual case
            return
        lookup = np.zeros(len(self._column.values) + 1, codes.dtype)
        lookup[self._places] = own
        for top in range(0, len(codes), _STRETCH):
            rows = slice(top, top + _STRETCH)
            lookup.take(indexes[rows], out=codes[rows], mode="wrap")

    def _codes_in(self, category: Category, place: str) -> np.ndarray:
        if tuple(self._levels) == category.levels:
            return np.arange(category.first_code, category.width + 1)
        known = category.codes
        own = np.array([known.get(level, _UNKNOWN) for level in self._levels], np.int64)
        if (own == _UNKNOWN).any():
            raise _unknown(
                [self._levels[k] for k in np.flatnonzero(own == _UNKNOWN)], category, place
            )
        return own


def _quoted(level: Level) -> str:
    return repr(shown(level))[:QUOTED_CHARACTERS]


def _unknown(levels: list[Level], category: Category, place: str) -> ValueError:
    others = f" (and {len(levels) - 1:,} more)" if len(levels) > 1 else ""
    return ValueError(
        f"{place} has the level {_quoted(levels[0])}{others}, which the model was not fitted on. "
        f"It knows those in its `categories`, such as {_quoted(category.levels[0])}: "
        "write the level as one of them, or leave those rows out"
    )
