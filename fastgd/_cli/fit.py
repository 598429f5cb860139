"""`fastgd fit`."""

import argparse
import json
import math
import sys
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastgd
from fastgd._cli.arguments import FIT_OPTIONS
from fastgd._cli.outputs import check_output
from fastgd._cli.reader import read_table
from fastgd._cli.table import Table


class Columns(NamedTuple):
    features: list[int]
    target: int
    weight: int | None = None


class Rows(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weight: np.ndarray | None
    incomplete: int  # how many were left out


def _choose_columns(
    table: Table, flags: argparse.Namespace, resume: fastgd.Result | None
) -> tuple[Columns, list[str]]:
    """The columns to use, and notes on those that were passed over."""
    weight = None if flags.sample_weight is None else table.find(flags.sample_weight)
    features = flags.features and [table.find(column) for column in flags.features]
    target_name = flags.target or (resume.target_name if resume else None)
    target = None if target_name is None else table.find(target_name)
    if not features and resume and resume.feature_names:
        features = [table.find(name, by_position=False) for name in resume.feature_names]
    notes = []
    if not features or target is None:
        others = [
            j for j in range(len(table.names)) if j not in {*(features or ()), target, weight}
        ]
        kinds = {j: table.kind(j) for j in others}
        numeric = [j for j in others if kinds[j] == "numeric"]
        if target is None and numeric:
            target = numeric.pop()
        features = features or numeric
        left_out = [j for j in others if kinds[j] != "numeric" and not flags.features]
        notes = [
            f"{table.names[j]} ({kinds[j]})"
            for j in left_out
            if kinds[j] != "empty" or table.names[j] != f"column{j + 1}"
        ]
    if target is None or not features:
        raise ValueError(f"{table.source} needs two numeric columns: a target and a feature")
    used = [*features, target, weight]
    if len(set(used)) < len(used):
        twice = next(j for j in [*features, target] if used.count(j) > 1)
        raise ValueError(
            f"column {table.names[twice]!r} is named twice among target, features and weight"
        )
    return Columns(features, target, weight), notes


def _complete_rows(table: Table, columns: Columns, names: list[str]) -> Rows:
    used = [
        *columns.features,
        columns.target,
        *([] if columns.weight is None else [columns.weight]),
    ]
    values = [table.numbers(j) for j in used]
    missing = np.zeros(len(values[0]), bool)
    for column in values:
        missing |= np.isnan(column)
    if missing.all():
        gaps = [np.isnan(column).sum() for column in values]
        worst = table.names[used[int(np.argmax(gaps))]]
        raise ValueError(f"{table.source}: every row lacks a value, most often in column {worst!r}")
    if columns.weight is not None and (negative := (values[-1] < 0) & ~missing).any():
        raise ValueError(f"{table.place(int(negative.argmax()))}: the weight is negative")
    if missing.any():
        values = [column[~missing] for column in values]
    return Rows(
        pd.DataFrame(dict(zip(names, values, strict=False)), copy=False),
        pd.Series(values[len(names)], name=table.names[columns.target], copy=False),
        None if columns.weight is None else values[-1],
        int((missing & ~table.bare_rows).sum()),
    )


def _load(flags: argparse.Namespace, options: dict[str, Any]) -> tuple[Rows, list[tuple[str, str]]]:
    """The rows to fit, and lines for the report. Any validation set goes into `options`."""
    table = read_table(flags.file, flags)
    columns, left_out = _choose_columns(table, flags, options.get("resume"))
    names, target = [table.names[j] for j in columns.features], table.names[columns.target]
    rows = _complete_rows(table, columns, names)
    notes = [("Target", target)]
    if left_out:
        notes.append(("Left out", f"column{'s' * (len(left_out) > 1)} {', '.join(left_out)}"))
    incomplete = {"": rows.incomplete}
    if flags.validation:
        other = read_table(flags.validation, flags)
        *features, held_target = (other.find(name, by_position=False) for name in [*names, target])
        held_out = _complete_rows(other, Columns(features, held_target), names)
        options["validation"], incomplete["validation "] = held_out[:2], held_out.incomplete
    for kind, count in incomplete.items():
        if count:
            notes.append(
                ("Left out", f"{count:,} {kind}row{'s' * (count > 1)} with a missing value")
            )
    return rows, notes


def _as_json(result: fastgd.Result) -> str:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    coef = zip(result.feature_names or (), result.coef.tolist(), strict=True)
    return json.dumps(
        {
            "intercept": number(result.intercept),
            "coef": {name: number(value) for name, value in coef},
            "n_rows": result.n_rows,
            "n_iter": result.n_iter,
            "status": result.status,
            "cost": number(result.cost),
            "rmse": number(result.rmse),
            "r2": number(result.r2),
        }
    )


def _deliver(
    result: fastgd.Result, notes: list[tuple[str, str]], flags: argparse.Namespace
) -> None:
    """Save before printing, as the reader may be gone; and print even if saving fails."""
    try:
        if flags.save:
            result.save(flags.save)
    finally:
        lines = "\n".join(f"{label:<16}{text}" for label, text in notes)
        print(lines, file=sys.stderr if flags.json else sys.stdout)
        print(_as_json(result) if flags.json else result.summary(), flush=True)


def run(flags: argparse.Namespace) -> None:
    inputs = flags.file, flags.validation
    if flags.save:
        check_output(flags.save, inputs)
    if flags.plot:
        from fastgd._cli import pictures

        folder = pictures.prepare(flags.plot, (*inputs, flags.resume))
    options = {name: value for name, value in vars(flags).items() if name in FIT_OPTIONS}
    if flags.resume:
        options["resume"] = fastgd.load(flags.resume)
    rows, notes = _load(flags, options)
    try:
        result = fastgd.fit(rows.X, rows.y, sample_weight=rows.weight, **options)
    except KeyboardInterrupt as interrupt:
        if (so_far := getattr(interrupt, "result", None)) is not None:
            _deliver(so_far, notes, flags)
        raise
    _deliver(result, notes, flags)
    if flags.plot:
        pictures.draw_run(folder, "", result, rows.X, rows.y, rows.weight)
