"""What a fit returns."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from fastgd import _archive, _inference, _migration, _prediction, _storage, _summary
from fastgd._files import FilePath
from fastgd._provenance import Provenance as Provenance  # pickles of 0.1.0 look for it here
from fastgd._run import Run, weight_names, weights_of
from fastgd._summary import LABEL_WIDTH as LABEL_WIDTH

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Result(Run):
    """A fitted model and the run that led to it. Immutable.

    `rmse` and `r2` are of the training data, weighted and without penalties.
    """

    def predict(self, X: Any) -> Any:
        """The fitted values: a 1-D array, or a lazy one for Dask. Frames are matched by name."""
        return _prediction.predict(X, self.coef, self.intercept, self._encoding)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on this data."""
        return _prediction.score(X, y, sample_weight, self.coef, self.intercept, self._encoding)

    def to_series(self) -> "pd.Series":
        """The intercept, if the model has one, and the coefficients, by name."""
        import pandas as pd

        return pd.Series(weights_of(self), weight_names(self), name=self.target_name)

    def inference(
        self, X: Any, y: Any, sample_weight: Any = None, robust: bool = False, level: float = 0.95
    ) -> "pd.DataFrame":
        """Standard errors, t-tests and confidence intervals, as statsmodels' OLS and WLS give them.

        Args:
            X, y, sample_weight: The training data. The weights count as inverse variances.
            robust: Allow each row a variance of its own (HC1).
            level: Of the intervals.

        Returns:
            The rows of `to_series`, with columns `coef`, `stderr`, `t`, `p`, `low` and `high`.
            The row of a coefficient that is not unique is NaN.

        Raises:
            ValueError: The fit is penalised, not least squares or not converged; the data is not
                the training data; or it has too many columns to factor.
        """
        return _inference.inference(self, X, y, sample_weight, robust, level)

    def summary(self) -> str:
        """A plain-text report: how the run went, the weights, and which are not unique."""
        return _summary.summary(self)

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, threshold=6, edgeitems=2, separator=", ")
        return (
            f"Result(status='{self.status}', n_iter={self.n_iter}, cost={self.cost:.6g}, "
            f"intercept={self.intercept:.6g}, coef={coef})"
        )

    def _repr_html_(self) -> str:
        return _summary.for_notebook(self)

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
