"""`fastgd predict`."""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import fastgd
from fastgd._cli.outputs import check_output
from fastgd._cli.reader import read_table
from fastgd._cli.table import Table
from fastgd._extras import require
from fastgd._files import replacing


def _model_columns(table: Table, model: fastgd.Result, given: list[str] | None) -> list[int]:
    """By name; by position only where one side has no names and nothing else could be meant."""
    names, d = model.feature_names, len(model.coef)
    if given:
        if len(given) != d:
            raise ValueError(f"--features names {len(given)} columns, but the model has {d}")
        return [table.find(column) for column in given]
    were_named = names is not None and not all(
        name.removeprefix("column").isdecimal() for name in names
    )
    if names is None or not (table.has_header and (were_named or all(map(table.named, names)))):
        filled = [j for j in range(len(table.names)) if table.kind(j) == "numeric"]
        in_file_order = (
            were_named
            or names is None
            or list(names) == sorted(names, key=lambda name: (len(name), name))
        )
        if len(filled) == d and in_file_order:
            return filled
        if names is None or not all(map(table.named, names)):
            raise ValueError(
                f"{table.source} cannot be matched to the model by name, and has {len(filled)} "
                f"numeric columns for its {d}. List them in the model's order with --features"
            )
    return [table.find(name, by_position=False) for name in names]


def _write(fitted: np.ndarray, path: str | None) -> None:
    suffix = Path(path or "").suffix.lower()
    if path and suffix in (".parquet", ".pq", ".xlsx"):
        require(*(("openpyxl", "excel") if suffix == ".xlsx" else ("pyarrow", "parquet")))
        frame = pd.DataFrame({"prediction": fitted})
        with replacing(path) as temporary, temporary.open("wb") as file:
            (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(file, index=False)
        return
    # An empty cell is quoted, since readers pass over blank lines.
    text = "\n".join(["prediction", *map(repr, fitted.tolist()), ""]).replace("nan", '""')
    if path in (None, "-"):
        sys.stdout.write(text)
        return
    with replacing(path or "") as temporary:
        temporary.write_text(text)


def run(flags: argparse.Namespace) -> None:
    if flags.output not in (None, "-"):
        check_output(flags.output, (flags.file, flags.model))
    model, table = fastgd.load(flags.model), read_table(flags.file, flags)
    X = np.array([table.numbers(j) for j in _model_columns(table, model, flags.features)]).T
    missing = np.isnan(X).any(axis=1)
    X[missing] = 0
    fitted = model.predict(X)
    fitted[missing] = np.nan
    if count := int(missing.sum()):
        print(
            f"fastgd: {count:,} of {len(X):,} rows lack a feature and are left empty",
            file=sys.stderr,
        )
    _write(fitted, flags.output)
