"""`fastgd predict`."""

import argparse
from collections.abc import Sequence

import numpy as np
import pandas as pd

import fastgd
from fastgd._cli.kept import with_kept_columns
from fastgd._cli.outputs import check_output
from fastgd._cli.reader import read_table
from fastgd._cli.roles import columns_named
from fastgd._cli.rows import Losses, as_frame, checked_measures, levels_of, read_cells
from fastgd._cli.table import Table
from fastgd._cli.units import Measures, saved_measures
from fastgd._cli.wording import tell
from fastgd._cli.writer import writer_for
from fastgd._data.encoding import Encoding
from fastgd._multi_result import Fitted
from fastgd._summary import labels_of


def _model_columns(table: Table, encoding: Encoding, given: list[str] | None) -> list[int]:
    """By name; by position only where one side has no names and nothing else could be meant."""
    names, width = encoding.names, encoding.table_width
    if given:
        if len(given) != width:
            raise ValueError(f"--features names {len(given)} columns, but the model has {width}")
        return [table.find(column) for column in given]
    has_every_name = names is not None and all(map(table.named, names))
    if names is not None and table.has_header and (has_every_name or _are_real(names)):
        return columns_named(table, names)

    kinds = [table.kind(j) for j in range(len(table.names))]
    # A few new rows cannot show whether their text is a category.
    usable = ("numeric", "category", "free text", "dates") if encoding.categories else ("numeric",)
    for accepted in usable, (*usable, "identifier", "dates as numbers"):
        columns = [j for j, kind in enumerate(kinds) if kind in accepted]
        if len(columns) == width and _may_be_in_file_order(names):
            return columns
    if names is not None and has_every_name:
        return columns_named(table, names)
    raise ValueError(
        f"{table.source} cannot be matched to the model by name, and has {len(columns)} "
        f"possible columns for its {width}. List them in the model's order with --features"
    )


def _are_real(names: Sequence[str]) -> bool:
    """Not if they only number the columns, as `column1`, `column2`, ... do."""
    return not all(name.removeprefix("column").isdecimal() for name in names)


def _may_be_in_file_order(names: Sequence[str] | None) -> bool:
    """Only names that number the columns can show that they were fitted in another order."""
    if names is None or _are_real(names):
        return True
    return list(names) == sorted(names, key=lambda name: (len(name), name))  # 9 before 10


def _headings(model: Fitted) -> list[str]:
    if isinstance(model, fastgd.Result):
        return ["prediction"]
    names = labels_of(model)
    if len(set(names)) < len(names):
        names = tuple(f"{name} ({position})" for position, name in enumerate(names, 1))
    return [f"prediction[{name}]" for name in names]


def _predictions(
    model: Fitted, table: Table, used: list[int], fitted_measures: Measures
) -> pd.DataFrame:
    """NaN for a row that the model cannot take."""
    encoding = model._encoding
    columns, is_usable, losses = read_cells(table, used, levels_of(encoding))
    checked_measures(table, used, columns, fitted_measures)
    headings = _headings(model)
    fitted = np.full((len(is_usable), len(headings)), np.nan)
    if is_usable.any():
        X = as_frame(range(len(used)), columns, is_usable)
        X.columns = encoding.names or X.columns
        fitted[is_usable] = model.predict(X).reshape(len(X), -1)
    _tell_losses(losses, len(is_usable))
    return pd.DataFrame(fitted, columns=headings, copy=False)


def _tell_losses(losses: Losses, rows: int) -> None:
    if losses.incomplete:
        lacking = f"{losses.incomplete:,} of {rows:,} rows lack a feature and are left empty"
        tell(lacking, losses.gaps_by_column())
    if losses.unmatched:
        unknown = f"{losses.unmatched:,} of {rows:,} rows have an unknown level and are left empty"
        tell(unknown, losses.unknown_levels())
    if losses.totals:
        tell("a row of totals is left empty", losses.totals)


def run(flags: argparse.Namespace) -> None:
    path = None if flags.output == "-" else flags.output
    if path is not None:
        check_output(path, (flags.file, flags.model))
    writer = writer_for(path)
    model = fastgd.load(flags.model)
    table = read_table(flags.file, flags)
    kept = list(dict.fromkeys(map(table.find, flags.keep or ())))
    used = _model_columns(table, model._encoding, flags.features)
    predictions = _predictions(model, table, used, saved_measures(flags.model))
    writer.write(with_kept_columns(table, kept, predictions, writer.has_types))
