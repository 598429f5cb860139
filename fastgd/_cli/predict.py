"""`fastgd predict`."""

import argparse
import csv
import io
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import fastgd
from fastgd._cli.outputs import check_output
from fastgd._cli.reader import read_table
from fastgd._cli.table import Table
from fastgd._extras import require
from fastgd._files import replacing
from fastgd._multi_result import Fitted, labels_of


def _model_columns(table: Table, model: Fitted, given: list[str] | None) -> list[int]:
    """By name; by position only where one side has no names and nothing else could be meant."""
    names = model.feature_names
    d = model.coef.shape[-1]
    if given:
        if len(given) != d:
            raise ValueError(f"--features names {len(given)} columns, but the model has {d}")
        return [table.find(column) for column in given]
    has_every_name = names is not None and all(map(table.named, names))
    if names is not None and table.has_header and (has_every_name or _are_real(names)):
        return _by_name(table, names)

    numeric = [j for j in range(len(table.names)) if table.kind(j) == "numeric"]
    if len(numeric) == d and _may_be_in_file_order(names):
        return numeric
    if names is not None and has_every_name:
        return _by_name(table, names)
    raise ValueError(
        f"{table.source} cannot be matched to the model by name, and has {len(numeric)} "
        f"numeric columns for its {d}. List them in the model's order with --features"
    )


def _by_name(table: Table, names: Sequence[str]) -> list[int]:
    return [table.find(name, by_position=False) for name in names]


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


def _as_csv(fitted: pd.DataFrame) -> str:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(fitted.columns)
    columns = [map(repr, cells.tolist()) for _, cells in fitted.items()]
    text = "\n".join([*map(",".join, zip(*columns, strict=True)), ""])
    # An empty cell is quoted, since readers pass over blank lines.
    return header.getvalue() + text.replace("nan", '""')


def _write(fitted: pd.DataFrame, path: str | None) -> None:
    if path is None or path == "-":
        sys.stdout.write(_as_csv(fitted))
        return
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        require("openpyxl", "excel")
        with replacing(path) as temporary, temporary.open("wb") as file:
            fitted.to_excel(file, index=False)
    elif suffix in (".parquet", ".pq"):
        require("pyarrow", "parquet")
        with replacing(path) as temporary, temporary.open("wb") as file:
            fitted.to_parquet(file, index=False)
    else:
        with replacing(path) as temporary:
            temporary.write_text(_as_csv(fitted), encoding="utf-8")


def run(flags: argparse.Namespace) -> None:
    if flags.output not in (None, "-"):
        check_output(flags.output, (flags.file, flags.model))
    model = fastgd.load(flags.model)
    table = read_table(flags.file, flags)
    columns = _model_columns(table, model, flags.features)
    X = np.array([table.numbers(j) for j in columns]).T
    missing = np.isnan(X).any(axis=1)
    X[missing] = 0
    fitted = model.predict(X)
    fitted[missing] = np.nan
    count = int(missing.sum())
    if count:
        print(
            f"fastgd: {count:,} of {len(X):,} rows lack a feature and are left empty",
            file=sys.stderr,
        )
    _write(pd.DataFrame(fitted, columns=_headings(model)), flags.output)
