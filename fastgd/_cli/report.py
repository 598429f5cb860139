"""What `fastgd fit` prints: text for people, or JSON."""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import fastgd
from fastgd._cli.rows import Losses, Rows
from fastgd._cli.wording import counted, plural
from fastgd._data.encoding import Category, shown
from fastgd._inference import TooWideError, obstacle
from fastgd._multi_result import Fitted
from fastgd._prediction import r_squared_of_each
from fastgd._summary import LABEL_WIDTH, summary
from fastgd._text import aligned, printable, readable

_DIGITS = 6
_PENALTIES = "l1", "l2"


class Inputs(NamedTuple):
    rows: Rows
    left_out: dict[str, str]  # the reason for each column
    held_out: Rows | None


class Scores(NamedTuple):
    """With an entry for each target."""

    rmse: np.ndarray
    r2: np.ndarray


def runs_of(result: Fitted) -> list[fastgd.Result]:
    return list(result) if isinstance(result, fastgd.MultiResult) else [result]


def _scores(result: Fitted, rows: Rows) -> Scores:
    """As for the training rows: of plain residuals, weighted, whatever the loss and the penalty."""
    y = rows.y.to_numpy()

    def mean(values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=rows.weight)

    with np.errstate(over="ignore", invalid="ignore"):  # a run may be on its way to diverge
        errors = mean((result.predict(rows.X).reshape(y.shape) - y) ** 2)
    centre = y[0] + mean(y - y[0])  # exact for a constant target
    return Scores(np.sqrt(errors), r_squared_of_each(errors, centre, mean((y - centre) ** 2)))


def _score_row(label: str, rows: int, rmse: float, r2: float) -> tuple[str, str, str, str]:
    return label, f"{rows:,}", readable(rmse, _DIGITS), readable(r2, _DIGITS)


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _left_out_rows(losses: Losses) -> dict[str, Any]:
    facts: dict[str, Any] = {"rows": losses.gaps}
    if losses.unknown:
        facts["levels"] = losses.unknown
    if losses.totals:
        facts["totals"] = losses.totals
    return facts


def _notes_on_rows(losses: Losses, row: str) -> Iterator[str]:
    if losses.totals:
        yield f"a {row} of totals: {losses.totals}"
    if losses.incomplete:
        yield f"{counted(losses.incomplete, row)} with a missing value: {losses.gaps_by_column()}"
    if losses.unmatched:
        yield f"{counted(losses.unmatched, row)} with an unknown level: {losses.unknown_levels()}"


class Report:
    def __init__(self, result: Fitted, inputs: Inputs) -> None:
        self._result, self._inputs, self._runs = result, inputs, runs_of(result)
        self._scores = None if inputs.held_out is None else _scores(result, inputs.held_out)
        self._inferences: list[pd.DataFrame] | None = None
        self._refusal: str | None = None

    def add_inference(self) -> None:
        """Where the fit is plain least squares."""
        if any(map(obstacle, self._runs)):
            return
        X, y, weight, *_ = self._inputs.rows
        try:
            self._inferences = [
                run.inference(X, target, weight)
                for run, (_, target) in zip(self._runs, y.items(), strict=True)
            ]
        except TooWideError as error:  # the fit itself still stands
            self._refusal = str(error)

    def notes(self) -> str:
        """On what was fitted, and what was not."""
        lines = (label.ljust(LABEL_WIDTH) + printable(text) for label, text in self._notes())
        return "\n".join(lines)

    def _notes(self) -> Iterator[tuple[str, str]]:
        rows, left_out, held_out = self._inputs
        yield plural("Target", rows.y.shape[1]), ", ".join(rows.y.columns)
        for category in self._result._encoding.categories:
            yield "Category", self._about(category)
        names = [*rows.X.columns, *rows.y.columns]
        if fractions := [names[place] for place, each in rows.measures.items() if each.unit == "%"]:
            yield "Percentages", f"{', '.join(fractions)}: read as fractions, so 12% is 0.12"
        if left_out:
            columns = ", ".join(f"{name} ({reason})" for name, reason in left_out.items())
            yield "Left out", f"{plural('column', len(left_out))} {columns}"
        for note in _notes_on_rows(rows.losses, "row"):
            yield "Left out", note
        for note in _notes_on_rows(held_out.losses, "validation row") if held_out else ():
            yield "Left out", note
        if self._refusal:
            yield "Note", self._refusal

    def _about(self, category: Category) -> str:
        """The baseline has no coefficient, and would otherwise be named nowhere."""
        facts = counted(len(category.levels), "level")
        if category.has_baseline:
            facts += f", baseline {shown(category.levels[0])!r}"
        return f"{self._result._encoding.name_of(category)}: {facts}"

    def as_text(self) -> str:
        inference: Any = self._inferences
        if inference and isinstance(self._result, fastgd.Result):
            (inference,) = inference
        return "\n\n".join([summary(self._result, inference), *self._comparison()])

    def _comparison(self) -> Iterator[str]:
        """Of the validation rows with the training rows, if there are both."""
        rows, _, held_out = self._inputs
        if held_out is None or self._scores is None:
            return
        is_unlike = rows.weight is not None and held_out.weight is None
        validation = "Validation, unweighted" if is_unlike else "Validation"
        table = [("", "Rows", "RMSE", "R-squared")]
        for name, run, *scores in zip(rows.y.columns, self._runs, *self._scores, strict=True):
            of_target = f" of {name}" if len(self._runs) > 1 else ""
            table.append(_score_row(f"Training{of_target}", run.n_rows, run.rmse, run.r2))
            table.append(_score_row(f"{validation}{of_target}", len(held_out.y), *scores))
        yield "\n".join(aligned(table))

    def as_json(self) -> str:
        objects = list(map(self._facts, range(len(self._runs))))
        return json.dumps(objects if isinstance(self._result, fastgd.MultiResult) else objects[0])

    def _facts(self, k: int) -> dict[str, Any]:
        """Of target `k`."""
        run, (rows, left_out, held_out) = self._runs[k], self._inputs
        coef = zip(run.feature_names or (), run.coef.tolist(), strict=True)
        facts = {
            "intercept": _number(run.intercept),
            "coef": {name: _number(value) for name, value in coef},
            "n_rows": run.n_rows,
            "n_iter": run.n_iter,
            "status": run.status,
            "cost": _number(run.cost),
            "rmse": _number(run.rmse),
            "r2": _number(run.r2),
            "left_out": {"columns": left_out, **_left_out_rows(rows.losses)},
        }
        if self._inferences:
            errors = self._inferences[k]["stderr"].items()
            facts["stderr"] = {name: _number(value) for name, value in errors}
        for name in _PENALTIES:
            if penalty := getattr(run._settings, name):
                facts[name] = penalty
        if held_out and self._scores:
            facts["validation"] = {
                "rmse": _number(self._scores.rmse[k]),
                "r2": _number(self._scores.r2[k]),
                "n_rows": len(held_out.y),
                "left_out": _left_out_rows(held_out.losses),
            }
        return facts
