"""One column as a category: the levels that it holds, and each row's code."""

import re
from typing import Any, NamedTuple

import numpy as np

from fastgd._data.convert import QUOTED_CHARACTERS, instance_of, is_arrow_column
from fastgd._data.encoding import MISSING, Category, Level, shown

_GAP = -1  # as an index, it finds an entry that follows those of the values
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


class Factorized(NamedTuple):
    """A column as `values[indexes]`."""

    indexes: np.ndarray  # `_GAP` for a missing value
    values: Any  # a NumPy array, or a pandas index
    is_ordered: bool = False  # whether its type has put the values in order

    def in_use(self) -> "UsedLevels":
        is_used = np.zeros(len(self.values) + 1, bool)
        for top in range(0, len(self.indexes), _STRETCH):
            is_used[self.indexes[top : top + _STRETCH]] = True
            if is_used[:_GAP].all():  # as a rule the first rows show that
                is_used[_GAP] = self.indexes.min() == _GAP
                break
        places = np.flatnonzero(is_used)
        values = self.values if is_used[:_GAP].all() else self.values[is_used[:_GAP]]
        return UsedLevels(self, places, values.tolist() + [None] * int(is_used[_GAP]))


class UsedLevels:
    """The levels that some row of a column has, each with its place among the values."""

    def __init__(self, column: Factorized, places: np.ndarray, values: list[Any]) -> None:
        self._column, self._places, self._values = column, places, values
        self._is_plain = set(map(type, values)) <= _PLAIN_TYPES
        self._levels = values if self._is_plain else list(map(_as_level, values))

    def in_order(self, place: str) -> tuple[Level, ...]:
        """That of the type, or else sorted. A missing value comes last."""
        if self._is_plain and self._column.is_ordered and hasattr(self._column.values, "is_unique"):
            return tuple(self._levels)  # pandas has seen to it that they differ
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
        is_one_type = len(set(map(type, present))) == 1
        present.sort(key=None if is_one_type else _sort_key)
        return present + [None] * (len(present) < len(self._values))

    def refuse_unless_a_category(self, place: str, name: str | int) -> None:
        """For text, which may also be numbers with a stray word, or a name for each row."""
        indexes = self._column.indexes
        counts = np.roll(np.bincount(indexes - _GAP, minlength=len(self._column.values) + 1), -1)
        by_level = dict(zip(self._levels, counts[self._places].tolist(), strict=True))
        by_level.pop(None, None)
        present = sum(by_level.values())
        words = [each for each in by_level if not _LIKE_A_NUMBER.fullmatch(str(each))]
        if_it_is = f"If it is a category, pass categories=[{name!r}]"
        if 2 * sum(map(by_level.__getitem__, words)) < present:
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
        if None not in self._values[-1:] and np.array_equal(own, self._places + first):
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
            raise _unknown([self._levels[k] for k in np.flatnonzero(own == _UNKNOWN)], place)
        return own


def _quoted(level: Level) -> str:
    return repr(shown(level))[:QUOTED_CHARACTERS]


def _unknown(levels: list[Level], place: str) -> ValueError:
    others = f" (and {len(levels) - 1:,} more)" if len(levels) > 1 else ""
    return ValueError(
        f"{place} has the level {_quoted(levels[0])}{others}, which the model was not fitted on: "
        "leave those rows out. The result's `categories` lists the levels that it knows"
    )


# Each library's columns


def is_categorical_type(dtype: Any) -> bool:
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    return (
        instance_of(dtype, "pandas", "CategoricalDtype")
        or instance_of(dtype, "pyarrow", "DictionaryType")
        or instance_of(dtype, "polars", "Categorical", "Enum")
    )


def may_be_text(dtype: Any) -> bool:
    """Columns of Python objects may also hold numbers, or things that are neither."""
    if isinstance(dtype, np.dtype):
        return dtype.kind == "O"
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    if instance_of(dtype, "pyarrow", "DataType"):
        return str(dtype) in ("string", "large_string", "string_view")
    return instance_of(dtype, "pandas", "StringDtype") or instance_of(dtype, "polars", "String")


def holds_text(column: Any) -> bool:
    """For a column that `may_be_text`."""
    if not isinstance(getattr(column, "dtype", None), np.dtype):
        return True
    return any(isinstance(cell, str) for cell in column.to_numpy())


def factorized(column: Any, place: str) -> Factorized:
    if is_arrow_column(column):
        return _from_arrow(column)
    if instance_of(column, "polars", "Series"):
        return _from_polars(column)
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        return Factorized(column.array.codes, column.array.categories, is_ordered=True)
    if is_categorical_type(column.dtype):
        return _from_arrow(column.array.__arrow_array__())
    try:
        return Factorized(*pd.factorize(column))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{place} holds values that cannot be levels ({error})") from None


def _as_objects(values: list[Any]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def _from_arrow(column: Any) -> Factorized:
    is_ordered = is_categorical_type(column.type)
    column = column.dictionary_encode()
    if instance_of(column, "pyarrow", "ChunkedArray"):
        column = column.combine_chunks()  # which gives all chunks one dictionary
    indexes = column.indices.cast("int32").fill_null(_GAP).to_numpy()
    return Factorized(indexes, _as_objects(column.dictionary.to_pylist()), is_ordered)


def _from_polars(series: Any) -> Factorized:
    import polars as pl

    is_ordered = isinstance(series.dtype, pl.Enum)  # a `Categorical` has no order of its own
    distinct = series.unique().drop_nulls()
    if may_be_text(series.dtype):
        series, distinct = (each.cast(pl.Enum(distinct)) for each in (series, distinct))
    if is_categorical_type(series.dtype):
        places = distinct.to_physical().to_numpy()
        indexes = series.to_physical().cast(pl.Int32).fill_null(_GAP)
    else:
        places = np.arange(len(distinct))
        indexes = series.replace_strict(distinct, places, default=_GAP, return_dtype=pl.Int32)
    values = np.empty(int(places.max(initial=0)) + 1, object)
    values[places] = _as_objects(distinct.to_list())
    return Factorized(indexes.to_numpy(), values, is_ordered)
