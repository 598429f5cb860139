"""What a fit of several targets returns, and `load`, which reads either kind of result."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from fastgd import _archive, _prediction, _storage
from fastgd._data.convert import Names
from fastgd._data.encoding import Encoding, Level
from fastgd._files import FilePath
from fastgd._history import default_names
from fastgd._result import LABEL_WIDTH, Result, aligned, as_html
from fastgd._status import Status
from fastgd._sweeps.part import Gathered, Part, part_of, read_only

_PRINTED_ROWS, _NOTEBOOK_ROWS = 1000, 30  # text can be searched; a cell should stay short
_SHOWN_TARGETS = 6  # side by side, in the table of weights


class MultiResult(Sequence[Result]):
    """The fits of several targets: a sequence of `Result`s, found by position or by name.

    Each equals, up to rounding, the fit of its target alone, and is built when it is first asked
    for. A slice gives a tuple of them.

    Attributes:
        coef: Read-only, with a row for each target.
        intercept, status, n_iter, cost, rmse, r2: Read-only, with an entry for each target.
        target_names: The names of the columns of y, if it had any.
    """

    def __init__(self, parts: Sequence[Part], target_names: Names | None) -> None:
        self._results, self.target_names = Gathered(parts), target_names
        endings = self._results.endings
        self.coef = read_only(endings.coef)
        self.intercept = read_only(endings.intercept)
        self.status = read_only(endings.status)
        self.n_iter = read_only(endings.n_iter)
        self.cost = read_only(endings.cost)
        self.rmse = read_only(endings.rmse)
        self.r2 = read_only(endings.r2)

    @property
    def feature_names(self) -> Names | None:
        """As in a `Result`."""
        return self[0].feature_names

    @property
    def categories(self) -> dict[str, tuple[Level, ...]]:
        """For each category column, its levels in order."""
        return self[0].categories

    @property
    def _encoding(self) -> Encoding:
        return self[0]._encoding

    @property
    def converged(self) -> bool:
        """Whether every target did."""
        return bool((self.status == Status.CONVERGED).all())

    def __len__(self) -> int:
        return len(self.intercept)

    def __iter__(self) -> Iterator[Result]:
        return map(self._results.result, range(len(self)))

    def __contains__(self, value: object) -> bool:
        return value in self._positions if isinstance(value, str) else super().__contains__(value)

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Result: ...

    @overload
    def __getitem__(self, key: slice) -> tuple[Result, ...]: ...

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return tuple(map(self._results.result, range(len(self))[key]))
        if isinstance(key, str):
            return self._results.result(self._position_of(key))
        if not isinstance(key, SupportsIndex):
            raise TypeError(f"give a target's position or name, or a slice, not {key!r}")
        position = operator.index(key)
        if not -len(self) <= position < len(self):
            raise IndexError(f"there is no target {position}: there are {len(self)}")
        return self._results.result(position % len(self))

    @functools.cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.target_names or ()):
            positions.setdefault(name, []).append(position)
        return positions

    def _position_of(self, name: str) -> int:
        if self.target_names is None:
            raise KeyError(f"there is no target {name!r}: y had no names, so give a position")
        if name not in self._positions:
            import difflib

            close = difflib.get_close_matches(name, self.target_names, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise KeyError(f"there is no target {name!r}{hint}")
        first, *others = self._positions[name]
        if others:
            raise KeyError(f"the targets at {[first, *others]} are all {name!r}: give a position")
        return first

    def predict(self, X: Any) -> Any:
        """The fitted values, with a column for each target. For Dask they are lazy."""
        coef = np.ascontiguousarray(self.coef)  # as once it is saved: BLAS rounds by the layout
        return _prediction.predict(X, coef, self.intercept, self._encoding)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean of the targets' R² on this data. Frames are matched by name, y too."""
        model = self.coef, self.intercept, self._encoding, self.target_names
        return _prediction.mean_score(X, y, sample_weight, *model)

    def _status_counts(self) -> str:
        statuses, counts = np.unique(self.status, return_counts=True)
        return ", ".join(f"{n:,} {status}" for status, n in zip(statuses, counts, strict=True))

    def _facts(self, most: int) -> list[tuple[str, str]]:
        """Those that hold for all targets. fastgd may choose a rate or a threshold for each."""
        facts = [("Status", self._status_counts())]
        shown = [dict(each._facts()) for each in self[:most]]
        for label in "Method", "Loss", "Rows":
            first = shown[0][label]
            is_common = all(each[label] == first for each in shown)
            facts.append((label, first if is_common else f"{first} (for {labels_of(self)[0]})"))
        return facts

    def _outcomes(self, most: int) -> list[tuple[str, ...]]:
        columns = labels_of(self), self.status, self.n_iter, self.cost, self.rmse, self.r2
        rows = zip(*(column[:most] for column in columns), strict=True)
        table = [
            (name, str(status), f"{steps:,}", f"{cost:.12g}", f"{rmse:.6g}", f"{r2:.6g}")
            for name, status, steps, cost, rmse, r2 in rows
        ]
        heading = "Target", "Status", "Iterations", "Final cost", "RMSE", "R-squared"
        return _with_rest([heading, *table], len(self) - most)

    def _weights(self, most: int) -> list[tuple[str, ...]]:
        d, shown = self.coef.shape[1], slice(_SHOWN_TARGETS)
        names = "intercept", *(self.feature_names or default_names(min(d, most)))
        weights = np.column_stack([self.intercept[shown], self.coef[shown, :most]])
        table = [("Weight", *labels_of(self)[shown])]
        for name, row in zip(names, weights.T, strict=False):
            table.append((name, *(f"{weight:.9g}" for weight in row)))
        if len(self) > _SHOWN_TARGETS:
            table = [(*row, "...") for row in table]
        return _with_rest(table, d - most)

    def summary(self) -> str:
        """A plain-text report: how each target ended, and the weights of the first few."""
        facts = [f"{label:<{LABEL_WIDTH}}{value}" for label, value in self._facts(_PRINTED_ROWS)]
        outcomes, weights = self._outcomes(_PRINTED_ROWS), self._weights(_PRINTED_ROWS)
        return "\n".join([*facts, "", *aligned(outcomes), "", *aligned(weights)])

    def __repr__(self) -> str:
        count, d = self.coef.shape
        return f"MultiResult({count:,} targets × {d:,} coefficients, {self._status_counts()})"

    def _repr_html_(self) -> str:
        most = _NOTEBOOK_ROWS
        return as_html(self._facts(most), self._outcomes(most), self._weights(most))

    def save(self, path: FilePath) -> None:
        """Write all the targets' results to one `.npz` file, which `fastgd.load` reads back."""
        _archive.write(path, self._document())

    def _document(self) -> _archive.Document:
        return _storage.encode_several([vars(each) for each in self])

    # As for a `Result`, a pickle holds the saved format.

    def __getstate__(self) -> dict[str, Any]:
        return self._document()._asdict()

    def __setstate__(self, state: dict[str, Any]) -> None:
        document = _archive.Document(**state)
        _archive.check_version(document.version, "the pickled result")
        MultiResult.__init__(self, *_decoded(document))


Fitted = Result | MultiResult


def labels_of(results: MultiResult) -> Names:
    """What reports call the targets."""
    return results.target_names or tuple(f"y{number}" for number in range(len(results)))


def _with_rest(table: list[tuple[str, ...]], count: int) -> list[tuple[str, ...]]:
    """With a last row that says how many were left out, if any."""
    if count <= 0:
        return table
    return [*table, (f"and {count:,} more", *[""] * (len(table[0]) - 1))]


def _decoded(document: _archive.Document) -> tuple[list[Part], Names | None]:
    results = [Result(**fields) for fields in _storage.decode_several(document)]
    names = tuple(each.target_name for each in results if each.target_name is not None)
    is_named = len(names) == len(results)
    return [part_of(np.arange(len(results)), results)], names if is_named else None


def load(path: FilePath) -> Any:
    """Read the `Result` or `MultiResult` that `save` wrote, in any release.

    A damaged or newer file raises `ValueError`.
    """
    document = _archive.read(path)
    try:
        if _storage.holds_several(document):
            return MultiResult(*_decoded(document))
        return Result(**_storage.decode(document))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise _archive.damaged(path, f"{type(error).__name__}: {error}") from error
