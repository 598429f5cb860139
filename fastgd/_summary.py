"""The report of a fit of one target or of several, as text or for a notebook."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastgd._data.convert import Names
from fastgd._options import cost_options
from fastgd._run import INTERCEPT, Run, is_untuned, weight_names, weights_of
from fastgd._text import Table, aligned, as_html, on_the_point, printable, readable

LABEL_WIDTH = 16  # of a report: its longest label, and a space
_PRINTED_ROWS, _NOTEBOOK_ROWS = 1000, 30  # text can be searched; a cell should stay short
_SHOWN_TARGETS = 6  # side by side, in the table of weights
_NAMED_COLUMNS = 30  # that are not unique: a few lines
_NAMED_LEVELS = 3  # of one category, where the columns are more than that

_DIGITS, _MOST_DIGITS = 6, 10  # of an untuned fit; the default `tol` vouches for no more
_RUN_DIGITS = 12  # of steps at a rate, which people compare with their own
_SPARE_DIGITS = 2  # beyond those that the data settles
_STDERR_DIGITS, _P_DIGITS = 5, 3
_LEAST_P = 1e-16  # a smaller one says more of the assumptions than of the data

Facts = list[tuple[str, str]]


class Several(Protocol):
    """What a report reads of a `MultiResult`, which builds each run only when asked."""

    @property
    def target_names(self) -> Names | None: ...

    @property
    def status(self) -> np.ndarray: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Run]: ...


class _Report(NamedTuple):
    facts: Facts
    tables: list[Table]


def summary(result: Run | Several, inference: Any = None) -> str:
    """`inference` is the frame from `Result.inference`, or for several targets a list of them."""
    facts, tables = _report(result, inference, _PRINTED_ROWS)
    lines = [f"{label:<{LABEL_WIDTH}}{printable(value)}" for label, value in facts]
    for table in tables:
        lines += ["", *aligned(table)]
    return "\n".join(lines)


def for_notebook(result: Run | Several) -> str:
    facts, tables = _report(result, None, _NOTEBOOK_ROWS)
    return as_html(facts, False) + "".join(as_html(table, True) for table in tables)


def _report(result: Run | Several, inference: Any, most: int) -> _Report:
    if not isinstance(result, Run):
        return _of_several(result, inference, most)
    facts = _setting(result) + _outcome(result) + _uniqueness(result) + _errors(inference)
    if is_untuned(result) or inference is not None:
        return _Report(facts, [_estimates(result, inference, most)])
    return _Report(facts, [_first_and_last(result, most)])


# Facts


def _setting(run: Run) -> Facts:
    settings = run._settings
    if is_untuned(run):
        method = "self-tuning"
    elif run.learning_rate is None:
        method = f"{settings.optimizer}, rate schedule"
    else:
        method = f"{settings.optimizer}, learning rate {run.learning_rate:g}"
    if settings.batch_size:
        method += f", batches of {settings.batch_size:,}"
    if settings.sampling != "shuffle":
        method += f" ({settings.sampling})"
    if settings.average:
        method += ", averaged"
        method += "" if settings.average is True else f" after step {settings.average:,}"
    terms = cost_options(settings)
    loss = [terms.pop("loss")]
    for name, value in terms.items():
        if value:
            loss.append(f"{name.removeprefix(f'{settings.loss}_')} {value:g}")
    return [
        ("Status", f"{run.status} ({run.status.meaning})"),
        ("Method", f"{method}, {run.engine} engine"),
        ("Loss", ", ".join(loss)),
        ("Rows", f"{run.n_rows:,}"),
    ]


def _cost(run: Run, cost: float) -> str:
    return readable(cost, _DIGITS if is_untuned(run) else _RUN_DIGITS)


def _outcome(run: Run) -> Facts:
    facts = [
        ("Iterations", f"{run.n_iter:,}"),
        ("Initial cost", _cost(run, run.initial_cost)),
        ("Final cost", _cost(run, run.cost)),
    ]
    if (validation := run.history.validation_cost) is not None:
        best = run.history.best
        lowest = f"lowest {best.validation_cost:.6g}, at step {best.iteration:,}"
        facts.append(("Validation cost", f"{_cost(run, validation[-1])} ({lowest})"))
    rmse = readable(run.rmse, _DIGITS) if is_untuned(run) else f"{run.rmse:.6g}"
    return [*facts, ("RMSE", rmse), ("R-squared", f"{run.r2:.6g}")]


def _uniqueness(run: Run) -> Facts:
    """Nothing, unless the rank is known to be short."""
    settings, rank, d = run._settings, run._rank, len(run.coef)
    verdict = "the coefficients are not unique" + (" without the penalty" if settings.l1 else "")
    if rank is None:
        highest = run.n_rows - settings.fit_intercept
        is_short = highest < d and not (settings.l1 or settings.l2)
        return [("Rank", f"at most {highest:,} of {d:,}, so {verdict}")] if is_short else []
    if rank.undetermined is None:
        return []
    return [
        ("Rank", f"{rank.value:,} of {d:,}, so {verdict}"),
        ("Dependent", _listed(run, np.flatnonzero(rank.undetermined))),
    ]


def _listed(run: Run, columns: np.ndarray) -> str:
    """By name. Of too many, a category's levels are counted, and then the rest."""
    encoding, names = run._encoding, run.feature_names
    counted = {}
    if len(columns) > _NAMED_COLUMNS:
        for category, span in zip(encoding.categories, encoding.spans, strict=True):
            first, stop = columns.searchsorted([span.start, span.stop]).tolist()
            if stop - first > _NAMED_LEVELS:
                counted[first] = f"{encoding.name_of(category)} ({stop - first:,} levels)", stop
    items: list[str] = []
    place = 0
    while place < len(columns) and len(items) < _NAMED_COLUMNS:
        j = columns.item(place)
        item, place = counted.get(place, (names[j] if names else f"x{j}", place + 1))
        items.append(item)
    rest = len(columns) - place
    return ", ".join(items) + (f" and {rest:,} more" if rest else "")


def _errors(inference: Any) -> Facts:
    is_robust = inference is not None and inference.attrs.get("robust")
    return [("Std. errors", "robust (HC1)")] if is_robust else []


# Tables


def _digits(run: Run) -> int:
    """Enough that rounding the weights moves the fit far less than its own error does."""
    if not (run.rmse > 0 and run.r2 < 1):
        return _MOST_DIGITS
    size = max(abs(run.intercept) / run.rmse, (1 - run.r2) ** -0.5, 1.0)  # over the residuals'
    settled = min(math.log10(size * run.n_rows**0.5), _MOST_DIGITS)
    return min(max(math.ceil(settled) + _SPARE_DIGITS, _DIGITS), _MOST_DIGITS)


def _column(heading: str, values: Iterable[float], digits: int) -> list[str]:
    return [heading, *on_the_point(readable(value, digits) for value in values)]


def _table(columns: Sequence[Sequence[str]], left_out: int) -> Table:
    """With a last row that says how many were left out, if any."""
    rows = list(zip(*columns, strict=True))
    if left_out > 0:
        rows.append((f"and {left_out:,} more", *[""] * (len(columns) - 1)))
    return rows


def _first_and_last(run: Run, most: int) -> Table:
    history, names = run.history, weight_names(run, most)
    if not run._settings.fit_intercept:
        names.insert(0, INTERCEPT)
    first, last = (np.append(history.intercept[row], history.coef[row, :most]) for row in (0, -1))
    columns = [
        ["Weight", *names],
        ["Initial", *(f"{weight:.{_DIGITS}g}" for weight in first)],
        ["Final", *(f"{weight:.{_RUN_DIGITS}g}" for weight in last)],
    ]
    return _table(columns, len(run.coef) - most)


def _estimates(run: Run, inference: Any, most: int, heading: str = "Estimate") -> Table:
    names, digits = weight_names(run, most), _digits(run)
    first, last = (weights_of(run, row)[: len(names)] for row in (0, -1))
    columns = [["Weight", *names]]
    if first.any():
        columns.append(_column("Initial", first, _DIGITS))
    columns.append(_column(heading, last, digits))
    if inference is not None:
        columns += _uncertainties(inference.iloc[: len(names)], digits)
    return _table(columns, len(run.coef) - most)


def _uncertainties(inference: Any, digits: int) -> list[list[str]]:
    def texts(name: str, digits: int) -> list[str]:
        values = inference[name].tolist()
        return on_the_point("" if math.isnan(each) else readable(each, digits) for each in values)

    stderr = texts("stderr", _STDERR_DIGITS)
    for row in np.flatnonzero(inference["coef"].isna()):
        stderr[row] = "not unique"
    p = texts("p", _P_DIGITS)
    p = [f"<{_LEAST_P:g}" if each < _LEAST_P else p[row] for row, each in enumerate(inference["p"])]
    level = inference.attrs.get("level")
    share = "" if level is None else f" {100 * level:g}%"
    return [
        ["Std. error", *stderr],
        [f"Low{share}", *texts("low", digits)],
        [f"High{share}", *texts("high", digits)],
        ["p", *map(str.strip, p)],
    ]


# Several targets


def labels_of(results: Several) -> Names:
    """What reports call the targets."""
    return results.target_names or tuple(f"y{number}" for number in range(len(results)))


def status_counts(results: Several) -> str:
    statuses, counts = np.unique(results.status, return_counts=True)
    return ", ".join(f"{n:,} {status}" for status, n in zip(statuses, counts, strict=True))


def _of_several(results: Several, inferences: Any, most: int) -> _Report:
    runs = list(itertools.islice(results, most))
    labels = labels_of(results)[:most]
    facts = [("Status", status_counts(results)), *_common_facts(runs, labels[0])]
    outcomes = _outcomes(runs, labels, len(results) - most)
    if inferences is None:
        return _Report(facts, [outcomes, _side_by_side(runs, labels, most)])
    each = zip(runs, inferences, labels, strict=False)
    tables = [_estimates(run, inference, most, label) for run, inference, label in each]
    return _Report(facts + _errors(inferences[0]), [outcomes, *tables])


def _common_facts(runs: list[Run], first_label: str) -> Facts:
    """fastgd may choose a rate or a threshold for each target."""
    first, *others = (dict(_setting(run)) for run in runs)
    facts = []
    for label in "Method", "Loss", "Rows":
        is_common = all(other[label] == first[label] for other in others)
        facts.append((label, first[label] if is_common else f"{first[label]} (for {first_label})"))
    return facts + _uniqueness(next((run for run in runs if run._rank), runs[0]))


def _outcomes(runs: list[Run], labels: Names, left_out: int) -> Table:
    columns = [
        ["Target", *labels],
        ["Status", *(str(run.status) for run in runs)],
        ["Iterations", *(f"{run.n_iter:,}" for run in runs)],
        ["Final cost", *on_the_point(_cost(run, run.cost) for run in runs)],
        _column("RMSE", (run.rmse for run in runs), _DIGITS),
        _column("R-squared", (run.r2 for run in runs), _DIGITS),
    ]
    return _table(columns, left_out)


def _side_by_side(runs: list[Run], labels: Names, most: int) -> Table:
    names = weight_names(runs[0], most)
    columns = [["Weight", *names]]
    for run, label in zip(runs[:_SHOWN_TARGETS], labels, strict=False):
        digits = _digits(run) if is_untuned(run) else _MOST_DIGITS
        columns.append(_column(label, weights_of(run)[: len(names)], digits))
    if len(runs) > _SHOWN_TARGETS:
        columns.append(["..."] * len(columns[0]))
    return _table(columns, len(runs[0].coef) - most)
