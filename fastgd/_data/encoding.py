"""How a table's columns become a model's: a category gives a 0/1 column for each of its levels."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastgd._history import default_names

Level = str | int | float | bool | None  # None stands for a missing value

MISSING = "(missing)"  # what users see of that level
NO_COLUMN = 0  # the code of a level without a column. The others count from 1.


def shown(level: Level) -> Level:
    return MISSING if level is None else level


@dataclasses.dataclass(frozen=True)
class Category:
    position: int  # in the table
    levels: tuple[Level, ...]
    has_baseline: bool  # then the first level has no column

    @property
    def width(self) -> int:
        return len(self.levels) - self.has_baseline

    @property
    def first_code(self) -> int:
        return NO_COLUMN if self.has_baseline else NO_COLUMN + 1

    @functools.cached_property
    def codes(self) -> dict[Level, int]:
        codes = dict(zip(self.levels, range(self.first_code, self.width + 1), strict=True))
        if None in codes:  # users see that level by its name, and may write it so
            codes[MISSING] = codes[None]
        return codes


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Of a table of so many columns, which have these names if any."""

    names: tuple[str, ...] | None
    table_width: int
    categories: tuple[Category, ...] = ()

    @property
    def d(self) -> int:
        return self.table_width + sum(category.width - 1 for category in self.categories)

    @functools.cached_property
    def _labels(self) -> tuple[str, ...]:
        return self.names or default_names(self.table_width)

    def name_of(self, category: Category) -> str:
        return self._labels[category.position]

    @functools.cached_property
    def feature_names(self) -> tuple[str, ...] | None:
        if not self.categories:
            return self.names
        names = list(self._labels)
        for category in reversed(self.categories):
            name, levels = self.name_of(category), category.levels[category.has_baseline :]
            columns = [f"{name}[{MISSING if level is None else level}]" for level in levels]
            names[category.position : category.position + 1] = columns
        return tuple(names)

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        """For each of the table's columns, the first of the model's that it gives."""
        widths = np.ones(self.table_width, np.int64)
        for category in self.categories:
            widths[category.position] = category.width
        return widths.cumsum() - widths

    @property
    def spans(self) -> tuple[range, ...]:
        """The model's columns for each category."""
        firsts = (self.firsts.item(category.position) for category in self.categories)
        widths = (category.width for category in self.categories)
        return tuple(
            range(first, first + width) for first, width in zip(firsts, widths, strict=True)
        )

    def levels_by_name(self) -> dict[str, tuple[Level, ...]]:
        return {self.name_of(each): tuple(map(shown, each.levels)) for each in self.categories}

    def as_option(self) -> tuple[str | int, ...]:
        """A value of `categories` that names them all."""
        return tuple(
            self.name_of(each) if self.names else each.position for each in self.categories
        )


class NewEncoding(NamedTuple):
    """What decides the encoding of a new model, besides the table."""

    named: Any = None  # the option `categories`
    is_penalised: bool = False
    fit_intercept: bool = True

    def has_baseline(self, number: int) -> bool:
        """For the first category, the second, and so on.

        A penalty would treat a baseline unlike the other levels. Without one, something must take
        the place of its column: the intercept, or the columns of the first category.
        """
        return not self.is_penalised and (self.fit_intercept or number > 0)


def as_json(encoding: Encoding) -> dict[str, Any]:
    categories = [
        {"position": each.position, "levels": each.levels, "has_baseline": each.has_baseline}
        for each in encoding.categories
    ]
    return {"names": encoding.names, "table_width": encoding.table_width, "categories": categories}


def from_json(fields: Mapping[str, Any]) -> Encoding:
    categories = tuple(
        Category(each["position"], tuple(each["levels"]), bool(each["has_baseline"]))
        for each in fields["categories"]
    )
    names, width = fields["names"], fields["table_width"]
    positions = [category.position for category in categories]
    are_in_place = positions == sorted(set(positions)) and all(0 <= j < width for j in positions)
    are_distinct = all(len(set(each.levels)) == len(each.levels) > 0 for each in categories)
    if not (are_in_place and are_distinct and (names is None or len(names) == width)):
        raise ValueError("its categories do not fit together")
    return Encoding(names and tuple(names), width, categories)
