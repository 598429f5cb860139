"""What a fit returns, and its saved form."""

import dataclasses
import html
from typing import Any, NamedTuple

import numpy as np

from fastgd import _archive
from fastgd._engines.run import Checkpoint
from fastgd._files import FilePath
from fastgd._history import History, default_names
from fastgd._options import Settings, parse
from fastgd._prediction import mean_squared_error, predict
from fastgd._status import Status

_SHOWN_WEIGHTS = 30
_HISTORY_ARRAYS = ("iteration", "cost", "intercept", "coef", "validation_cost")


class Provenance(NamedTuple):
    """What a resumed run must be given again."""

    fingerprint: int
    validation_fingerprint: int | None
    is_weighted: bool
    is_scheduled: bool


def r_squared(error: float, variance: float, mean: float) -> float:
    """A constant target is explained wholly or not at all."""
    return 1 - error / variance if variance else float(error <= (1e-9 * mean) ** 2)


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

    @property
    def coef(self) -> np.ndarray:
        """One coefficient for each column of X, in the data's own units."""
        return self.history.coef[-1]

    @property
    def intercept(self) -> float:
        """The constant term; 0 with `fit_intercept=False`."""
        return float(self.history.intercept[-1])

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The column names, if X had any."""
        return self.history.feature_names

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
        rate = self._settings.learning_rate
        return None if callable(rate) else rate

    @property
    def huber_delta(self) -> float | None:
        """The Huber threshold, given or chosen. None for a squared loss."""
        return self._settings.huber_delta

    def predict(self, X: Any) -> Any:
        """The fitted values: a 1-D array, or a lazy one for Dask. Frames are matched by name."""
        return predict(X, self.coef, self.intercept, self.feature_names)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on this data."""
        model = self.coef, self.intercept, self.feature_names
        return r_squared(*mean_squared_error(X, y, sample_weight, *model))

    def _facts(self) -> list[tuple[str, str]]:
        settings = self._settings
        method = "self-tuning" if settings.self_tuning else settings.optimizer
        if not settings.self_tuning:
            rate = self.learning_rate
            method += ", rate schedule" if rate is None else f", learning rate {rate:g}"
        if settings.batch_size:
            method += f", batches of {settings.batch_size:,}"
        terms = {"delta": settings.huber_delta, "l2": settings.l2, "l1": settings.l1}
        loss = [settings.loss, *(f"{name} {value:g}" for name, value in terms.items() if value)]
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
        weights = self._weights(1000)
        name, first, last = (max(map(len, column)) for column in zip(*weights, strict=True))
        lines = [f"{label:<16}{value}" for label, value in self._facts()]
        table = [f"{a:<{name}}  {b:>{first}}  {c:>{last}}".rstrip() for a, b, c in weights]
        return "\n".join([*lines, "", *table])

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, threshold=6, edgeitems=2, separator=", ")
        return (
            f"Result(status='{self.status}', n_iter={self.n_iter}, cost={self.cost:.6g}, "
            f"intercept={self.intercept:.6g}, coef={coef})"
        )

    def _repr_html_(self) -> str:
        def cell(text: str) -> str:  # notebooks would typeset what stands between two dollars
            return "<td>" + html.escape(text).replace("$", "<span>$</span>") + "</td>"

        tables = (
            "".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
            for rows in (self._facts(), self._weights(_SHOWN_WEIGHTS))
        )
        return "".join(f'<table class="tex2jax_ignore">{table}</table>' for table in tables)

    def save(self, path: FilePath) -> None:
        """Write the model, settings, optimizer state and history to one `.npz` file.

        The data is not stored. `fastgd.load` reads the file back.
        """
        checkpoint = self._checkpoint
        header = {
            "status": self.status,
            "engine": self.engine,
            "n_rows": self.n_rows,
            "feature_names": self.feature_names,
            "target_name": self.target_name,
            "settings": self._settings._asdict(),
            "provenance": self._provenance._asdict(),
            "origin_step": checkpoint.origin_step,
            "solver": checkpoint.solver,
            "notes": dict(checkpoint.notes),
        }
        history = {name: getattr(self.history, name) for name in _HISTORY_ARRAYS}
        arrays = {f"history_{name}": array for name, array in history.items() if array is not None}
        arrays |= {
            "scores": [self.rmse, self.r2],
            "weights": checkpoint.weights,
            "levels": checkpoint.levels,
            "memory": checkpoint.memory or np.empty((0, len(checkpoint.weights))),
        }
        _archive.write(path, header, arrays)


def load(path: FilePath) -> Result:
    """Read what `Result.save` wrote. A damaged or newer file raises `ValueError`."""
    header, arrays = _archive.read(path)
    try:
        return _restore(header, arrays)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise _archive.damaged(path, f"{type(error).__name__}: {error}") from error


def _restore(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Result:
    rows, d = arrays["history_coef"].shape
    provenance, names = Provenance(**header["provenance"]), header["feature_names"]
    shapes = {"history_iteration": (rows,), "history_cost": (rows,), "history_intercept": (rows,)}
    shapes |= {"scores": (2,), "weights": (d + 1,), "levels": (4,)}
    if provenance.validation_fingerprint is not None:
        shapes["history_validation_cost"] = (rows,)
    agree = all(arrays[name].shape == shape for name, shape in shapes.items())
    agree = agree and all(array.dtype.kind in "fi" for array in arrays.values())
    _, width = arrays["memory"].shape
    # The self-tuning descent keeps no state for empty columns.
    agree = agree and (width == d + 1 or (width <= d and bool(header.get("solver"))))
    if not (agree and rows and len(names or range(d)) == d):
        raise ValueError("its arrays do not fit together")
    columns: list[Any] = [arrays.get(f"history_{name}") for name in _HISTORY_ARRAYS]
    history = History(*columns, feature_names=None if names is None else tuple(names))  # type: ignore[misc]
    checkpoint = Checkpoint(
        step=int(history.iteration[-1]),
        weights=arrays["weights"],
        levels=arrays["levels"],
        memory=tuple(arrays["memory"]),
        origin_step=int(header["origin_step"]),
        solver=header.get("solver", ""),
        notes=tuple(dict(header.get("notes", {})).items()),
    )
    rmse, r2 = arrays["scores"].tolist()
    return Result(
        status=Status(header["status"]),
        engine=header["engine"],
        history=history,
        rmse=rmse,
        r2=r2,
        n_rows=header["n_rows"],
        target_name=header["target_name"],
        _settings=Settings(**parse(header["settings"])),
        _checkpoint=checkpoint,
        _provenance=provenance,
    )
