"""The scikit-learn estimator (the extra `sklearn`)."""

import copy
import dataclasses
import numbers
from typing import Any, Self

from fastgd._interrupts import holding_interrupts

with holding_interrupts():  # half an import of NumPy or Numba cannot be done again
    import numpy as np

    from fastgd._checks import Schedule, positive
    from fastgd._data import has_several_columns
    from fastgd._data.convert import as_array, instance_of, is_arrow_column
    from fastgd._data.encoding import Encoding
    from fastgd._data.in_memory import as_matrix, is_dask
    from fastgd._data.names import column_labels, names_of
    from fastgd._data.queries import is_query
    from fastgd._data.tables import is_sparse
    from fastgd._extras import require
    from fastgd._fit import fit
    from fastgd._multi_result import MultiResult
    from fastgd._options import OPTIONS
    from fastgd._prediction import mean_score, predict, score
    from fastgd._result import Result

    require("sklearn", "sklearn")

    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

__all__ = ["GDRegressor"]


def _is_lazy(value: Any) -> bool:
    return is_dask(value) or is_query(value)


def _without_rows(X: Any) -> Any:
    """No rows, but the columns of X in a form whose names every scikit-learn reads."""
    labels = column_labels(X)
    if labels is None:
        return np.empty((0, *X.shape[1:]))
    import pandas as pd

    return pd.DataFrame(np.empty((0, len(labels))), columns=labels)


def _check_target(y: Any) -> None:
    """scikit-learn's warning for a column vector, and its error for complex numbers."""
    if _is_lazy(y) or is_arrow_column(y) or instance_of(y, "polars", "Series", "DataFrame"):
        return  # NumPy would compute it, or may have no type for it
    if has_several_columns(y):
        if isinstance(y, np.ndarray) and y.dtype.kind == "c":
            check_array(y)
        return
    target = np.asarray(y)
    if target.ndim == 2 or target.dtype.kind == "c":
        column_or_1d(target, warn=True)


def _row_weights(sample_weight: Any) -> Any:
    """One weight for all rows is no weighting, since the loss is a weighted mean."""
    if isinstance(sample_weight, numbers.Real):
        positive("sample_weight", sample_weight)
        return None
    return sample_weight


def _is_default(name: str, value: Any) -> bool:
    default = OPTIONS[name].default
    if value is default:
        return True
    return bool(default) and not isinstance(default, bool) and np.array_equal(value, default)


class GDRegressor(RegressorMixin, BaseEstimator):
    """`fastgd.fit` as a scikit-learn regressor. The parameters are its options.

    `Ridge(alpha)` is `l2=alpha / n_samples`, `Lasso(alpha)` is `l1=alpha`, and
    `ElasticNet(alpha, l1_ratio)` is `l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio)`.

    Attributes:
        coef_, intercept_, n_iter_: As in the `Result`. For k targets, `coef_` has shape (k, d),
            `intercept_` has shape (k,), and `n_iter_` is the most steps that any took.
        result_: The whole `Result` or `MultiResult`, with its history.
    """

    result_: Result | MultiResult

    # Written out, since scikit-learn and editors read the signature. A test holds it to `OPTIONS`.
    def __init__(
        self,
        *,
        learning_rate: float | Schedule | None = None,
        optimizer: str = "auto",
        momentum: float = 0.9,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        average: bool | int = False,
        max_iter: float | None = None,
        tol: float = 1e-10,
        step_tol: float | None = None,
        init: Any = None,
        loss: str = "half_mse",
        huber_delta: float | None = None,
        l2: float = 0.0,
        l1: float = 0.0,
        categories: Any = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        batch_size: int | None = None,
        seed: int = 0,
        sampling: str = "shuffle",
        drop_last: bool = False,
        history: Any = "auto",
        engine: str = "auto",
        n_threads: int | None = None,
        progress: bool | None = False,
    ) -> None:
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.momentum = momentum
        self.betas = betas
        self.eps = eps
        self.average = average
        self.max_iter = max_iter
        self.tol = tol
        self.step_tol = step_tol
        self.init = init
        self.loss = loss
        self.huber_delta = huber_delta
        self.l2 = l2
        self.l1 = l1
        self.categories = categories
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.batch_size = batch_size
        self.seed = seed
        self.sampling = sampling
        self.drop_last = drop_last
        self.history = history
        self.engine = engine
        self.n_threads = n_threads
        self.progress = progress

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_DEFAULTS | state)  # an earlier release had fewer parameters

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        return tags

    def _validate(self, X: Any, reset: bool) -> Any:
        """scikit-learn's checks, less its pass for NaN, which fastgd makes anyway."""
        if instance_of(X, "pandas", "DataFrame") or (is_sparse(X) and X.ndim == 2):
            checked = X
        elif _is_lazy(X) or column_labels(X) is not None:
            checked = _without_rows(X)
        else:
            return self._validate_array(X, reset)
        if checked.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, not {checked.ndim}")
        # fastgd reads X itself, which keeps its names and types and makes no copy.
        validate_data(self, checked, reset=reset, skip_check_array=True)
        return X

    def _validate_array(self, X: Any, reset: bool) -> Any:
        if is_sparse(X):
            X = as_matrix(X, "X").cells  # a 1-D one is a column
        elif instance_of(X, "numpy.ma", "MaskedArray"):
            X = as_array(X, "X")  # scikit-learn would drop the mask
        has_levels = (
            self.categories is not None if reset else bool(self.result_._encoding.categories)
        )
        dtype = None if has_levels else "numeric"
        array = validate_data(
            self, X, reset=reset, accept_sparse=True, dtype=dtype, ensure_all_finite=False
        )
        # An array has one type for all its columns, and xarray's would lose its index.
        says_more = isinstance(X, list | tuple) or instance_of(X, "xarray", "DataArray")
        return X if says_more else array

    def _encoding_for(self, X: Any) -> Encoding:
        """scikit-learn checks only names that are text; numbered columns can be reordered too."""
        encoding, found = self.result_._encoding, names_of(X)
        if found is None or set(encoding.names or ()) == set(found):
            return encoding
        return dataclasses.replace(encoding, names=None)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """Fit the model. `validation` is a pair `(X_val, y_val)`, as in `fastgd.fit`."""
        if y is None:
            raise ValueError("GDRegressor requires y to be passed, but the target y is None")
        X = self._validate(X, reset=True)
        _check_target(y)
        sample_weight = _row_weights(sample_weight)
        # `fit` refuses even the default of an option that it has no use for.
        values = ((name, getattr(self, name)) for name in _DEFAULTS)  # quicker than get_params
        options = {name: value for name, value in values if not _is_default(name, value)}
        self.result_ = fit(X, y, sample_weight=sample_weight, validation=validation, **options)
        self.coef_, self.intercept_ = self.result_.coef.copy(), copy.copy(self.result_.intercept)
        self.n_iter_ = self.result_.n_iter
        if isinstance(self.result_, MultiResult):
            self.n_iter_ = int(self.result_.n_iter.max())
        return self

    def predict(self, X: Any) -> Any:
        """`X @ coef_.T + intercept_`: an array, or for Dask a lazy one."""
        check_is_fitted(self)
        X = self._validate(X, reset=False)
        return predict(X, self.coef_, self.intercept_, self._encoding_for(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on this data; for several targets, its mean."""
        check_is_fitted(self)
        sample_weight = _row_weights(sample_weight)
        if not _is_lazy(y) and hasattr(y, "__len__") and len(y) == 1:
            return super().score(X, y, sample_weight)  # warns that one row has no R²
        # scikit-learn would ignore the indexes, and compute lazy predictions apart from y.
        X = self._validate(X, reset=False)
        encoding = self._encoding_for(X)
        if isinstance(self.result_, MultiResult):
            model = self.coef_, np.asarray(self.intercept_), encoding, self.result_.target_names
            return mean_score(X, y, sample_weight, *model)
        return score(X, y, sample_weight, self.coef_, self.intercept_, encoding)


_DEFAULTS: dict[str, Any] = GDRegressor.__init__.__kwdefaults__ or {}
