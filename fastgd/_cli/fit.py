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
from fastgd._multi_result import Fitted
from fastgd._result import LABEL_WIDTH


class ColumnRoles(NamedTuple):
    """Which columns of a table play which part in the fit."""

    features: list[int]
    targets: list[int]
    weight: int | None = None


class CompleteCases(NamedTuple):
    """The rows of a table that have a value in every column used."""

    X: pd.DataFrame
    y: pd.DataFrame  # a column for each target
    weight: np.ndarray | None
    incomplete: int  # how many were left out


def _fitted_targets(resume: Fitted | None) -> tuple[str, ...]:
    """Their names, if they had any."""
    if isinstance(resume, fastgd.MultiResult):
        return resume.target_names or ()
    return (resume.target_name,) if resume and resume.target_name else ()


def _check_resumed_targets(names: list[str], resume: Fitted | None) -> None:
    """Reports follow the model's order of targets, which must then be the user's too."""
    fitted = list(_fitted_targets(resume))
    if len(fitted) > 1 and list(map(str.casefold, names)) != list(map(str.casefold, fitted)):
        raise ValueError(
            f"the model to resume has the targets {', '.join(map(repr, fitted))}, in this order: "
            "leave --target out"
        )


def _choose_columns(
    table: Table, flags: argparse.Namespace, resume: Fitted | None
) -> tuple[ColumnRoles, list[str]]:
    """The columns to use, and notes on those that were passed over."""
    weight = None if flags.sample_weight is None else table.find(flags.sample_weight)
    features = [table.find(column) for column in flags.features or ()]
    targets = [table.find(column) for column in flags.target or _fitted_targets(resume)]
    _check_resumed_targets([table.names[j] for j in targets], resume)
    if not features and resume and resume.feature_names:
        features = [table.find(name, by_position=False) for name in resume.feature_names]
    notes = []
    if not features or not targets:
        taken = {*features, *targets, weight}
        kinds = {j: table.kind(j) for j in range(len(table.names)) if j not in taken}
        numeric = [j for j, kind in kinds.items() if kind == "numeric"]
        if not targets and numeric:
            targets = [numeric.pop()]
        features = features or numeric
        if not flags.features:
            notes = _notes_on_left_out(table, kinds)
    if len(targets) > 1 and not features:
        raise ValueError(f"{table.source} has no numeric column besides the targets")
    if not targets or not features:
        raise ValueError(f"{table.source} needs two numeric columns: a target and a feature")
    used = [*features, *targets, weight]
    if len(set(used)) < len(used):
        twice = next(j for j in [*features, *targets] if used.count(j) > 1)
        raise ValueError(
            f"column {table.names[twice]!r} is named twice among target, features and weight"
        )
    return ColumnRoles(features, targets, weight), notes


def _notes_on_left_out(table: Table, kinds: dict[int, str]) -> list[str]:
    notes = []
    for j, kind in kinds.items():
        is_mere_gap = kind == "empty" and table.names[j] == f"column{j + 1}"
        if kind != "numeric" and not is_mere_gap:
            notes.append(f"{table.names[j]} ({kind})")
    return notes


def _complete_cases(
    table: Table, columns: ColumnRoles, names: list[str], targets: list[str]
) -> CompleteCases:
    """The columns take these names, whatever their letter case in this table."""
    used = [*columns.features, *columns.targets]
    if columns.weight is not None:
        used.append(columns.weight)
    values = [table.numbers(j) for j in used]
    missing = np.zeros(len(values[0]), bool)
    for column in values:
        missing |= np.isnan(column)
    if missing.all():
        gaps = [np.isnan(column).sum() for column in values]
        worst = table.names[used[int(np.argmax(gaps))]]
        raise ValueError(f"{table.source}: every row lacks a value, most often in column {worst!r}")
    if columns.weight is not None:
        negative = (values[-1] < 0) & ~missing
        if negative.any():
            raise ValueError(f"{table.place(int(negative.argmax()))}: the weight is negative")
    if missing.any():
        values = [column[~missing] for column in values]
    return CompleteCases(
        X=pd.DataFrame(dict(zip(names, values, strict=False)), copy=False),
        y=pd.DataFrame(dict(zip(targets, values[len(names) :], strict=False)), copy=False),
        weight=None if columns.weight is None else values[-1],
        incomplete=int((missing & ~table.bare_rows).sum()),
    )


def _plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def _note_on_incomplete(count: int, noun: str) -> tuple[str, str]:
    return "Left out", f"{count:,} {_plural(noun, count)} with a missing value"


def _load(
    flags: argparse.Namespace, options: dict[str, Any]
) -> tuple[CompleteCases, list[tuple[str, str]]]:
    """The rows to fit, and lines for the report. Any validation set goes into `options`."""
    table = read_table(flags.file, flags)
    columns, left_out = _choose_columns(table, flags, options.get("resume"))
    names = [table.names[j] for j in columns.features]
    targets = [table.names[j] for j in columns.targets]
    rows = _complete_cases(table, columns, names, targets)
    notes = [(_plural("Target", len(targets)), ", ".join(targets))]
    if left_out:
        notes.append(("Left out", f"{_plural('column', len(left_out))} {', '.join(left_out)}"))
    if rows.incomplete:
        notes.append(_note_on_incomplete(rows.incomplete, "row"))
    if flags.validation:
        other = read_table(flags.validation, flags)
        other_columns = ColumnRoles(
            features=[other.find(name, by_position=False) for name in names],
            targets=[other.find(name, by_position=False) for name in targets],
        )
        held_out = _complete_cases(other, other_columns, names, targets)
        options["validation"] = held_out.X, held_out.y
        if held_out.incomplete:
            notes.append(_note_on_incomplete(held_out.incomplete, "validation row"))
    return rows, notes


def _as_json(result: Fitted) -> str:
    if isinstance(result, fastgd.MultiResult):
        return json.dumps(list(map(_facts, result)))
    return json.dumps(_facts(result))


def _facts(result: fastgd.Result) -> dict[str, Any]:
    def number(value: float) -> float | None:
        return value if math.isfinite(value) else None

    coef = zip(result.feature_names or (), result.coef.tolist(), strict=True)
    return {
        "intercept": number(result.intercept),
        "coef": {name: number(value) for name, value in coef},
        "n_rows": result.n_rows,
        "n_iter": result.n_iter,
        "status": result.status,
        "cost": number(result.cost),
        "rmse": number(result.rmse),
        "r2": number(result.r2),
    }


def _deliver(result: Fitted, notes: list[tuple[str, str]], flags: argparse.Namespace) -> None:
    """Save before printing, as the reader may be gone; and print even if saving fails."""
    try:
        if flags.save:
            result.save(flags.save)
    finally:
        lines = "\n".join(label.ljust(LABEL_WIDTH) + text for label, text in notes)
        print(lines, file=sys.stderr if flags.json else sys.stdout)
        print(_as_json(result) if flags.json else result.summary(), flush=True)


def run(flags: argparse.Namespace) -> None:
    inputs = flags.file, flags.validation
    if flags.save:
        check_output(flags.save, inputs)
    if flags.plot:
        from fastgd._cli import pictures

        pictures.prepare(flags.plot, prefixes=())  # a bad folder fails before the table is read
    options = {name: value for name, value in vars(flags).items() if name in FIT_OPTIONS}
    if flags.resume:
        options["resume"] = fastgd.load(flags.resume)
    rows, notes = _load(flags, options)
    if flags.plot:
        prefixes = pictures.prefixes_for(list(rows.y.columns))
        folder = pictures.prepare(flags.plot, (*inputs, flags.resume), prefixes.values())
    try:
        result: Fitted = fastgd.fit(rows.X, rows.y, sample_weight=rows.weight, **options)
    except KeyboardInterrupt as interrupt:
        so_far = getattr(interrupt, "result", None)
        if so_far is not None:
            _deliver(so_far, notes, flags)
        raise
    _deliver(result, notes, flags)
    if flags.plot:
        runs = result if isinstance(result, fastgd.MultiResult) else [result]
        for each in runs:
            name = str(each.target_name)
            pictures.draw_run(folder, prefixes[name], each, rows.X, rows.y[name], rows.weight)
