"""`fastgd fit`."""

import argparse
import shlex
import sys
from typing import Any

import fastgd
from fastgd._cli.arguments import FIT_OPTIONS
from fastgd._cli.cautions import cautions
from fastgd._cli.outputs import check_output
from fastgd._cli.reader import read_table
from fastgd._cli.report import Inputs, Report, runs_of
from fastgd._cli.roles import Roles, choose_columns, columns_named
from fastgd._cli.rows import Levels, Rows, complete_rows, levels_of
from fastgd._cli.table import CellError, Table
from fastgd._cli.units import save_with_measures
from fastgd._cli.wording import speaking_in_flags, tell
from fastgd._multi_result import Fitted


def _read_inputs(flags: argparse.Namespace, resume: Fitted | None) -> Inputs:
    table = read_table(flags.file, flags)
    roles, left_out = choose_columns(table, flags, resume)
    fitted_names = resume._encoding.names if resume else None
    names = fitted_names or [table.names[j] for j in roles.features]
    targets = [table.names[j] for j in roles.targets]
    known = levels_of(resume._encoding) if resume else {}
    try:
        rows = complete_rows(table, roles, names, targets, known, fitted={})
    except CellError as error:
        if resume or error.column not in roles.features:
            raise
        raise ValueError(f"{error}{_way_around(table, error.column, roles, flags)}") from error
    held_out = None
    if flags.validation:
        weight = None if roles.weight is None else table.names[roles.weight]
        held_out = _held_out_rows(flags, rows, weight, known or rows.levels())
    return Inputs(rows, left_out, held_out)


def _way_around(table: Table, j: int, roles: Roles, flags: argparse.Namespace) -> str:
    """Advice on doing without a feature's numbers."""
    name = shlex.quote(table.names[j])
    as_labels = f"; or, if its values are labels, use --categories {name}"
    if len(roles.features) == 1:
        return as_labels
    without = "drop it from --features" if flags.features else f"use --exclude {name}"
    return f"; or {without}{as_labels}"


def _held_out_rows(
    flags: argparse.Namespace, rows: Rows, weight: str | None, known: Levels
) -> Rows:
    """With the columns of `rows`. The column of weights may be absent."""
    table = read_table(flags.validation, flags)
    names, targets = list(rows.X.columns), list(rows.y.columns)
    roles = Roles(
        features=columns_named(table, names),
        categories=frozenset(),
        targets=columns_named(table, targets),
        weight=table.find(weight) if weight and table.named(weight) else None,
    )
    return complete_rows(table, roles, names, targets, known, rows.measures)


def _fit(inputs: Inputs, options: dict[str, Any]) -> Fitted:
    rows, _, held_out = inputs
    validation = None if held_out is None else (held_out.X, held_out.y)
    with speaking_in_flags():
        return fastgd.fit(
            rows.X, rows.y, sample_weight=rows.weight, validation=validation, **options
        )


def _deliver(result: Fitted, inputs: Inputs, flags: argparse.Namespace) -> None:
    """Save before printing, as the reader may be gone; and print even if the rest fails."""
    report = Report(result, inputs)
    try:
        if flags.save:
            save_with_measures(result, inputs.rows.measures, flags.save)
        report.add_inference()
    finally:
        print(report.notes(), file=sys.stderr if flags.json else sys.stdout)
        print(report.as_json() if flags.json else report.as_text(), flush=True)


def run(flags: argparse.Namespace) -> None:
    paths = flags.file, flags.validation
    if flags.save:
        check_output(flags.save, paths)
    if flags.plot:
        from fastgd._cli import pictures

        pictures.prepare(flags.plot, prefixes=())  # a bad folder fails before the table is read
    options = {name: value for name, value in vars(flags).items() if name in FIT_OPTIONS}
    if flags.resume:
        options["resume"] = fastgd.load(flags.resume)
    inputs = _read_inputs(flags, options.get("resume"))
    rows = inputs.rows
    if flags.plot:
        prefixes = pictures.prefixes_for(list(rows.y.columns))
        folder = pictures.prepare(flags.plot, (*paths, flags.resume), prefixes.values())
    try:
        result = _fit(inputs, options)
    except KeyboardInterrupt as interrupt:
        so_far = getattr(interrupt, "result", None)
        if so_far is not None:
            _deliver(so_far, inputs, flags)
        raise
    _deliver(result, inputs, flags)
    if not flags.resume:  # its columns are settled
        for caution in cautions(rows, result._encoding, flags):
            tell("warning", caution)
    if flags.plot:
        for each, (name, y) in zip(runs_of(result), rows.y.items(), strict=True):
            pictures.draw_run(folder, prefixes[name], each, rows.X, y, rows.weight)
