"""The scikit-learn estimator (the extra `sklearn`)."""

from typing import Any, Self

import numpy as np

from fastgd._extras import require
from fastgd._fit import fit
from fastgd._inputs.convert import as_array, instance_of
from fastgd._inputs.in_memory import as_matrix, is_sparse
from fastgd._inputs.prediction import predict
from fastgd._options import Schedule, Settings

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, RegressorMixin  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_is_fitted,
    column_or_1d,
    validate_data,
)

__all__ = ["GDRegressor"]


class GDRegressor(RegressorMixin, BaseEstimator):
    """`fastgd.fit` as a scikit-learn regressor. The parameters are its options.

    `Ridge(alpha)` is `l2=alpha / n_samples`, `Lasso(alpha)` is `l1=alpha`, and
    `ElasticNet(alpha, l1_ratio)` is `l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio)`.

    Attributes:
        coef_, intercept_, n_iter_: As in the `Result`.
        result_: The whole `Result`, with its history.
    """

    def __init__(
        self,
        *,
        learning_rate: float | Schedule | None = None,
        optimizer: str = "auto",
        momentum: float = 0.9,
        max_iter: float | None = None,
        tol: float = 1e-10,
        step_tol: float | None = None,
        init: Any = None,
        loss: str = "half_mse",
        huber_delta: float | None = None,
        l2: float = 0.0,
        l1: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        batch_size: int | None = None,
        seed: int = 0,
        history: Any = "auto",
        engine: str = "auto",
        n_threads: int | None = None,
        progress: bool | None = False,
    ) -> None:
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.momentum = momentum
        self.max_iter = max_iter
        self.tol = tol
        self.step_tol = step_tol
        self.init = init
        self.loss = loss
        self.huber_delta = huber_delta
        self.l2 = l2
        self.l1 = l1
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.batch_size = batch_size
        self.seed = seed
        self.history = history
        self.engine = engine
        self.n_threads = n_threads
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: Any, reset: bool) -> Any:
        """scikit-learn's checks, less its pass for NaN, which fastgd makes anyway."""
        if is_sparse(X):
            X = as_matrix(X, "X")  # before SciPy can trip over a malformed one
        elif instance_of(X, "numpy.ma", "MaskedArray"):
            X = as_array(X, "X")  # scikit-learn would drop the mask
        is_frame = instance_of(X, "pandas", "DataFrame")  # fastgd reads it without a copy
        options = {} if is_frame else {"accept_sparse": True, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, skip_check_array=is_frame, **options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """Fit the model. `validation` is a pair `(X_val, y_val)`, as in `fastgd.fit`."""
        if y is None:
            raise ValueError("GDRegressor requires y to be passed, but the target y is None")
        X = self._validate(X, reset=True)
        if np.asarray(y).ndim == 2 or np.asarray(y).dtype.kind == "c":
            column_or_1d(y, warn=True)
        options = {
            name: getattr(self, name) for name in Settings._fields
        }  # quicker than get_params
        if options["momentum"] == 0.9:  # the default, which `fit` refuses where it has no use
            del options["momentum"]
        self.result_ = fit(X, y, sample_weight=sample_weight, validation=validation, **options)
        self.coef_, self.intercept_ = self.result_.coef.copy(), self.result_.intercept
        self.n_iter_ = self.result_.n_iter
        return self

    def predict(self, X: Any) -> np.ndarray:
        """`X @ coef_ + intercept_`."""
        check_is_fitted(self)
        return predict(self._validate(X, reset=False), self.coef_, self.intercept_, None)
