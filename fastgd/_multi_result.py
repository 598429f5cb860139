"""What a fit of several targets returns, and `load`, which reads either kind of result."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from fastgd import _archive, _prediction, _storage, _summary
from fastgd._data.convert import Names
from fastgd._data.encoding import Encoding, Level
from fastgd._files import FilePath
from fastgd._result import Result
from fastgd._run import weight_names
from fastgd._status import Status
from fastgd._summary import labels_of as labels_of
from fastgd._sweeps.part import Gathered, Part, part_of, read_only

if TYPE_CHECKING:
    import pandas as pd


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

    def to_frame(self) -> "pd.DataFrame":
        """Each target's `to_series` as a column."""
        import pandas as pd

        first = self[0]
        weights = np.vstack([self.intercept, self.coef.T])[
            0 if first._settings.fit_intercept else 1 :
        ]
        return pd.DataFrame(weights, weight_names(first), labels_of(self))

    def summary(self) -> str:
        """A plain-text report: how each target ended, and the weights of the first few."""
        return _summary.summary(self)

    def __repr__(self) -> str:
        count, d = self.coef.shape
        statuses = _summary.status_counts(self)
        return f"MultiResult({count:,} targets × {d:,} coefficients, {statuses})"

    def _repr_html_(self) -> str:
        return _summary.for_notebook(self)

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
