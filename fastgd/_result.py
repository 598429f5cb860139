"""What a fit returns."""

import dataclasses
import html
import types
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastgd import _archive, _migration, _prediction, _storage
from fastgd._data.encoding import Encoding, Level
from fastgd._files import FilePath
from fastgd._history import History, default_names
from fastgd._options import Settings, cost_options, defining_options
from fastgd._provenance import Provenance  # pickles of 0.1.0 look for it in this module
from fastgd._solvers.checkpoint import Checkpoint
from fastgd._status import Status

LABEL_WIDTH = 16  # of a report: its longest label, and a space
_PRINTED_WEIGHTS, _NOTEBOOK_WEIGHTS = 1000, 30  # text can be searched; a cell should stay short


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A fitted model and the run that led to it. Immutable.

    `rmse` and `r2` are of the training data, weighted and without penalties.
    """

    status: Status
    engine: str
    history: History
    rmse: float
    r2: float
    n_rows: int
    target_name: str | None
    _settings: Settings
    _checkpoint: Checkpoint
    _provenance: Provenance
    _encoding: Encoding

    @property
    def coef(self) -> np.ndarray:
        """One coefficient for each column of X, or level of a category, in the data's own units."""
        return self.history.coef[-1]

    @property
    def intercept(self) -> float:
        """The constant term; 0 with `fit_intercept=False`."""
        return float(self.history.intercept[-1])

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """A name for each coefficient, such as `region[north]`. None for a plain array."""
        return self.history.feature_names

    @property
    def categories(self) -> dict[str, tuple[Level, ...]]:
        """For each category column, its levels in order."""
        return self._encoding.levels_by_name()

    @property
    def n_iter(self) -> int:
        """How many steps were taken."""
        return int(self.history.iteration[-1])

    @property
    def initial_cost(self) -> float:
        """The cost at the starting weights."""
        return float(self.history.cost[0])

    @property
    def cost(self) -> float:
        """The final cost, with its penalties."""
        return float(self.history.cost[-1])

    @property
    def converged(self) -> bool:
        """Whether the weights were shown to be the best ones, within `tol`."""
        return self.status == Status.CONVERGED

    @property
    def learning_rate(self) -> float | None:
        """The rate, given or chosen. None for a schedule and for the self-tuning descent."""
        return self._settings.learning_rate

    @property
    def huber_delta(self) -> float | None:
        """The Huber threshold, given or chosen. None for a squared loss."""
        return self._settings.huber_delta

    @property
    def options(self) -> Mapping[str, Any]:
        """Those that defined the run, with the values that fastgd chose. Read-only.

        A schedule is not kept: `learning_rate` is then None.
        """
        options = defining_options(self._settings) | {"engine": self.engine}
        start = np.append(self.history.intercept[0], self.history.coef[0])
        if start.any():
            options["init"] = tuple(start[0 if self._settings.fit_intercept else 1 :].tolist())
        if self._encoding.categories:
            options["categories"] = self._encoding.as_option()
        return types.MappingProxyType(options)

    def predict(self, X: Any) -> Any:
        """The fitted values: a 1-D array, or a lazy one for Dask. Frames are matched by name."""
        return _prediction.predict(X, self.coef, self.intercept, self._encoding)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on this data."""
        return _prediction.score(X, y, sample_weight, self.coef, self.intercept, self._encoding)

    def _facts(self) -> list[tuple[str, str]]:
        settings = self._settings
        if settings.optimizer == "auto":
            method = "self-tuning"
        elif self.learning_rate is None:
            method = f"{settings.optimizer}, rate schedule"
        else:
            method = f"{settings.optimizer}, learning rate {self.learning_rate:g}"
        if settings.batch_size:
            method += f", batches of {settings.batch_size:,}"
        if settings.sampling != "shuffle":
            method += f" ({settings.sampling})"
        if settings.average:
            method += ", averaged" + (
                "" if settings.average is True else f" after step {settings.average:,}"
            )
        terms = cost_options(settings)
        loss = [terms.pop("loss")]
        for name, value in terms.items():
            if value:
                loss.append(f"{name.removeprefix(f'{settings.loss}_')} {value:g}")
        facts = [
            ("Status", f"{self.status} ({self.status.meaning})"),
            ("Method", f"{method}, {self.engine} engine"),
            ("Loss", ", ".join(loss)),
            ("Rows", f"{self.n_rows:,}"),
            ("Iterations", f"{self.n_iter:,}"),
            ("Initial cost", f"{self.initial_cost:.12g}"),
            ("Final cost", f"{self.cost:.12g}"),
        ]
        if (validation := self.history.validation_cost) is not None:
            best = self.history.best
            lowest = f"lowest {best.validation_cost:.6g}, at step {best.iteration:,}"
            facts.append(("Validation cost", f"{validation[-1]:.12g} ({lowest})"))
        return [*facts, ("RMSE", f"{self.rmse:.6g}"), ("R-squared", f"{self.r2:.6g}")]

    def _weights(self, most: int) -> list[tuple[str, str, str]]:
        history, d = self.history, len(self.coef)
        names = "intercept", *(self.feature_names or default_names(min(d, most)))
        ends = [np.append(history.intercept[row], history.coef[row, :most]) for row in (0, -1)]
        table = [(name, f"{a:.6g}", f"{b:.12g}") for name, a, b in zip(names, *ends, strict=False)]
        more = [(f"and {d - most:,} more", "", "")] if d > most else []
        return [("Weight", "Initial", "Final"), *table, *more]

    def summary(self) -> str:
        """A plain-text report: how the run went, and the first and last weights."""
        lines = [f"{label:<{LABEL_WIDTH}}{value}" for label, value in self._facts()]
        return "\n".join([*lines, "", *aligned(self._weights(_PRINTED_WEIGHTS))])

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, threshold=6, edgeitems=2, separator=", ")
        return (
            f"Result(status='{self.status}', n_iter={self.n_iter}, cost={self.cost:.6g}, "
            f"intercept={self.intercept:.6g}, coef={coef})"
        )

    def _repr_html_(self) -> str:
        return as_html(self._facts(), self._weights(_NOTEBOOK_WEIGHTS))

    def save(self, path: FilePath) -> None:
        """Write the model, its history, its options and the solver's state to one `.npz` file.

        The data is not stored. `fastgd.load` reads the file back.
        """
        _archive.write(path, _storage.encode(vars(self)))

    # A pickle holds the saved format too, so that no private class becomes stored data.

    def __getstate__(self) -> dict[str, Any]:
        return _storage.encode(vars(self))._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" in state:
            document = _archive.Document(**state)
        else:
            document = _migration.from_pickled_fields(state)
        _archive.check_version(document.version, "the pickled result")
        vars(self).update(_storage.decode(document))


def aligned(table: Sequence[tuple[str, ...]]) -> list[str]:
    """Lines of text, with the first column set to the left and the others to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in table
    ]


def as_html(*tables: Sequence[tuple[str, ...]]) -> str:
    def cell(text: str) -> str:  # notebooks would typeset what stands between two dollars
        return "<td>" + html.escape(text).replace("$", "<span>$</span>") + "</td>"

    bodies = ("".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows) for rows in tables)
    return "".join(f'<table class="tex2jax_ignore">{body}</table>' for body in bodies)
