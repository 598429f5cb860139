"""The rows of a table that a model can use, and counts of those that it cannot."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastgd._cli.known_levels import match_levels
from fastgd._cli.roles import Roles
from fastgd._cli.table import Table
from fastgd._cli.units import Measures, measure_of, refuse_other_unit
from fastgd._cli.wording import listed
from fastgd._data.convert import QUOTED_CHARACTERS
from fastgd._data.encoding import Encoding, Level

_LISTED_COLUMNS, _LISTED_LEVELS = 12, 5  # about two lines of either

Levels = Mapping[int, Sequence[Level]]  # of each category, by its place among the features


class Losses(NamedTuple):
    """What a table's rows lack. A row may be counted for several columns."""

    gaps: dict[str, int]  # by column, the largest count first
    incomplete: int  # rows with any gap
    unknown: dict[str, dict[str, int]]  # by column, the rows of each level that the model lacks
    unmatched: int  # rows with any such level
    totals: str | None  # where a row of totals was

    def gaps_by_column(self) -> str:
        return listed((f"{name} ({count:,})" for name, count in self.gaps.items()), _LISTED_COLUMNS)

    def unknown_levels(self) -> str:
        def of_column(counts: dict[str, int]) -> str:
            levels = (f"{level[:QUOTED_CHARACTERS]!r} ({n:,})" for level, n in counts.items())
            return listed(levels, _LISTED_LEVELS)

        return "; ".join(f"{name} {of_column(counts)}" for name, counts in self.unknown.items())


class Cells(NamedTuple):
    """Columns of a table, with all their rows."""

    columns: list[Any]  # arrays of numbers, and categoricals
    is_usable: np.ndarray
    losses: Losses


class Rows(NamedTuple):
    """Those that have a usable value in every column."""

    X: pd.DataFrame
    y: pd.DataFrame  # a column for each target
    weight: np.ndarray | None
    losses: Losses
    measures: Measures

    def levels(self) -> Levels:
        """Those that a fit to these rows will know."""
        return {
            place: sorted(cells.unique().to_numpy(object, na_value=None), key=lambda v: v is None)
            for place, (_, cells) in enumerate(self.X.items())
            if isinstance(cells.dtype, pd.CategoricalDtype)
        }


def levels_of(encoding: Encoding) -> Levels:
    return {category.position: category.levels for category in encoding.categories}


def read_cells(
    table: Table, used: list[int], known: Levels, new_categories: frozenset[int] = frozenset()
) -> Cells:
    """A gap in a category is a level, which a model may or may not know."""
    counted = ~table.bare_rows  # a row of separators alone is no loss
    lacks, is_unknown = np.zeros_like(counted), np.zeros_like(counted)
    columns, gaps, unknown = [], {}, {}
    for place, j in enumerate(used):
        if place in known:
            matched = match_levels(table, j, known[place], counted)
            columns.append(matched.cells)
            is_unknown |= matched.is_unknown
            if matched.unknown:
                unknown[table.names[j]] = matched.unknown
        elif j in new_categories:
            columns.append(table.levels(j))
        else:
            columns.append(table.numbers(j))
            is_gap = np.isnan(columns[-1])
            if is_gap.any() and (count := int((is_gap & counted).sum())):
                lacks |= is_gap
                gaps[table.names[j]] = count
    losses = Losses(
        gaps=dict(sorted(gaps.items(), key=lambda item: -item[1])),
        incomplete=int((lacks & counted).sum()),
        unknown=unknown,
        unmatched=int((is_unknown & counted).sum()),
        totals=table.totals,
    )
    return Cells(columns, counted & ~lacks & ~is_unknown, losses)


def as_frame(names: Sequence[Any], columns: Sequence[Any], chosen: np.ndarray) -> pd.DataFrame:
    """Of the `chosen` rows."""
    if not chosen.all():
        columns = [column[chosen] for column in columns]
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def complete_rows(
    table: Table,
    roles: Roles,
    names: Sequence[str],
    targets: Sequence[str],
    known: Levels,
    fitted: Measures,
) -> Rows:
    """The columns take these names, whatever their letter case in this table."""
    weights = [] if roles.weight is None else [roles.weight]
    used = [*roles.features, *roles.targets, *weights]
    columns, is_usable, losses = read_cells(table, used, known, roles.categories)
    if not is_usable.any():
        raise _no_rows(table, losses)
    weight = None
    if weights:
        weight = _checked_weights(table, columns.pop(), is_usable)
    X = as_frame(names, columns[: len(names)], is_usable)
    y = as_frame(targets, columns[len(names) :], is_usable)
    return Rows(X, y, weight, losses, checked_measures(table, used, columns, fitted))


def checked_measures(
    table: Table, used: list[int], columns: list[Any], fitted: Measures
) -> Measures:
    """Of the numeric ones among these `columns`, which must be in the units that were `fitted`."""
    measures = {}
    for place, (j, cells) in enumerate(zip(used, columns, strict=False)):
        if isinstance(cells, np.ndarray):
            measures[place] = found = measure_of(table.unit(j), cells)
            if place in fitted:
                column = f"{table.source}, column {table.names[j]!r}"
                refuse_other_unit(column, found, fitted[place])
    return measures


def _checked_weights(table: Table, weights: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    is_negative = (weights < 0) & is_usable
    if is_negative.any():
        raise ValueError(f"{table.place(int(is_negative.argmax()))}: the weight is negative")
    if not weights[is_usable].any():
        raise ValueError(f"{table.source}: the weight is zero in every complete row")
    return weights[is_usable]


def _no_rows(table: Table, losses: Losses) -> ValueError:
    if losses.incomplete >= losses.unmatched:
        worst = next(iter(losses.gaps))
        return ValueError(
            f"{table.source}: every row lacks a value, most often in column {worst!r}"
        )
    name, levels = next(iter(losses.unknown.items()))
    return ValueError(
        f"{table.source}: no row can be used, as column {name!r} has levels that the model is "
        f"not fitted on, such as {next(iter(levels))!r}"
    )
