"""Warnings about a fit that is right for its rows, but may not be the model that was wanted."""

import argparse
import shlex
import unicodedata
from collections.abc import Iterator

from fastgd._cli.roles import LEAST_ROWS_PER_LEVEL
from fastgd._cli.rows import Rows
from fastgd._data.encoding import Encoding

_MOST_CHECKED_LEVELS = 100  # for near twins. Among more, two that are alike matter little.


def cautions(rows: Rows, encoding: Encoding, flags: argparse.Namespace) -> list[str]:
    found = (
        _most_rows_lost(rows, flags),
        _too_many_levels(rows, encoding, flags),
        _constant_target(rows, flags),
        *_near_twins(encoding),
    )
    return list(filter(None, found))


def _most_rows_lost(rows: Rows, flags: argparse.Namespace) -> str | None:
    """Gaps in a target or a weight alone are no surprise, and no choice of features helps."""
    kept, lost = len(rows.X), rows.losses.incomplete
    of_features = [name for name in rows.losses.gaps if name in rows.X]
    if lost <= kept or not of_features:
        return None
    name = of_features[0]
    return (
        f"only {kept:,} of {kept + lost:,} rows are complete. {name!r} has "
        f"{rows.losses.gaps[name]:,} gaps: fill them{_or_leave_out(name, rows, flags)}"
    )


def _too_many_levels(rows: Rows, encoding: Encoding, flags: argparse.Namespace) -> str | None:
    count = sum(len(category.levels) - 1 for category in encoding.categories)
    if LEAST_ROWS_PER_LEVEL * count <= len(rows.X):
        return None
    largest = max(encoding.categories, key=lambda category: len(category.levels))
    name = encoding.name_of(largest)
    return (
        f"with so many levels for {len(rows.X):,} rows, R-squared says little about new rows. "
        f"{name!r} has {len(largest.levels):,}: group them{_or_leave_out(name, rows, flags)}"
    )


def _constant_target(rows: Rows, flags: argparse.Namespace) -> str | None:
    """A last column such as the year of an export."""
    if flags.target or rows.y.min().item() < rows.y.max().item():
        return None
    return f"the target {rows.y.columns[0]!r} is the same in every row: name another with --target"


def _near_twins(encoding: Encoding) -> Iterator[str]:
    """`north` and `North` may be a slip, but `Aa` and `aa` are two genotypes."""
    for category in encoding.categories:
        if len(category.levels) > _MOST_CHECKED_LEVELS:
            continue
        firsts: dict[str, str] = {}
        for level in (each for each in category.levels if isinstance(each, str)):
            key = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
            if firsts.setdefault(key, level) != level:
                yield (
                    f"column {encoding.name_of(category)!r}: {firsts[key]!r} and {level!r} are "
                    "taken as two levels. If they are one, spell them alike"
                )
                break


def _or_leave_out(name: str, rows: Rows, flags: argparse.Namespace) -> str:
    if rows.X.shape[1] == 1:
        return ""
    if flags.features:
        return ", or leave the column out of --features"
    if flags.categories and rows.X[name].dtype == "category":
        return ", or leave the column out"  # --exclude could contradict --categories
    return f", or use --exclude {shlex.quote(name)}"
