"""Matching a file's cells to the levels that a model knows."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np
import pandas as pd

from fastgd._cli.column import Column
from fastgd._cli.numerals import Marks
from fastgd._cli.table import Table
from fastgd._data.encoding import MISSING, Level, shown

_UNKNOWN = -1
_TRUTHS = {"false": "0", "true": "1"}  # as in Python, where True equals 1


class Matched(NamedTuple):
    cells: pd.Categorical  # of the model's levels. A row whose level is unknown has the first.
    is_unknown: np.ndarray
    unknown: dict[str, int]  # each such level's count of rows, the largest first


def match_levels(table: Table, j: int, levels: Sequence[Level], counted: np.ndarray) -> Matched:
    """Only the rows marked in `counted` go into the counts.

    A model from Python may have any text, number or truth value as a level. A cell is matched by
    its text; or else as the reader spells both; or else by its value, so that `020` finds 20.
    """
    texts = [None if level is None else str(level) for level in levels]
    read = _as_read(texts)
    # A level such as `NA` for Namibia would be read as a gap, which it must not stand for.
    spellings = [word or text or None for word, text in zip(read, texts, strict=True)]
    if spellings == read and len(set(read)) == len(levels):
        cells = table.levels(j)
    else:  # only the cells as written can tell `NA` from a gap, or `a` from `a `
        written, is_data = table.verbatim([j])
        cells = pd.Categorical(written[j][is_data].astype("string").replace("", None))
    words = [*cells.categories, None]  # pandas' code for a gap, -1, finds the last

    by_text = _places(map(shown, texts)) | _places(texts)
    places = np.array([by_text.get(word, _UNKNOWN) for word in words])
    by_spelling, by_value = _places(spellings), _places(map(_value, spellings))
    unmatched = np.flatnonzero(places == _UNKNOWN)
    for k, word in zip(unmatched, _as_read([words[k] for k in unmatched]), strict=True):
        places[k] = by_spelling.get(word, by_value.get(_value(word), _UNKNOWN))

    codes = places[cells.codes]
    is_unknown = codes == _UNKNOWN
    counts = pd.Series(cells.codes[is_unknown & counted]).value_counts()
    unknown = {words[code] or MISSING: count for code, count in counts.items()}
    return Matched(_as_categorical(codes.clip(0), levels), is_unknown, unknown)


def _as_read(texts: list[str | None]) -> list[str | None]:
    """The level that each would be, as a cell of a file."""
    cells = Column(pd.Series(texts, dtype=object), Marks(".")).levels()
    words = [*cells.categories, None]
    return [words[code] for code in cells.codes]


def _value(word: str | None) -> Decimal | str | None:
    """The exact number, or the word itself if it is none."""
    try:
        number = Decimal(_TRUTHS.get(str(word).lower(), str(word)))
    except InvalidOperation:
        return word
    return number if number.is_finite() else word


def _places(keys: Iterable[Hashable]) -> dict[Hashable, int]:
    """A key that two levels share finds neither."""
    places: dict[Hashable, int] = {}
    for place, key in enumerate(keys):
        places[key] = _UNKNOWN if key in places else place
    return places


def _as_categorical(codes: np.ndarray, levels: Sequence[Level]) -> pd.Categorical:
    """The missing level comes last, if there is one."""
    present = [level for level in levels if level is not None]
    codes = np.where(codes < len(present), codes, -1)
    return pd.Categorical.from_codes(codes, pd.Index(present, dtype=object))
