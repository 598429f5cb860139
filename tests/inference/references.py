"""Standard errors and dependences, worked out without fastgd."""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import scipy.linalg
import statsmodels.api as sm


def noisy(n=60, d=3, seed=0):
    """Columns off the origin, and noise that grows with the first."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n, d)) + np.arange(d) % 3
    return X, 2 + X @ np.linspace(-1, 1, d) + (1 + abs(X[:, 0])) * random.standard_normal(n)


def design(X, fit_intercept):
    X = np.asarray(X.toarray() if hasattr(X, "toarray") else X, float)
    return np.column_stack([np.ones(len(X)), X]) if fit_intercept else X


def by_statsmodels(X, y, weight=None, robust=False, level=0.95, fit_intercept=True):
    table, y = design(X, fit_intercept), np.asarray(y, float)
    with warnings.catch_warnings(action="ignore"):  # of short rank, and of weights of zero
        model = sm.OLS(y, table) if weight is None else sm.WLS(y, table, weight)
        fit = model.fit(cov_type="HC1" if robust else "nonrobust", use_t=True)
        columns = fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int(1 - level)
    return np.column_stack(columns)


def not_unique(X, fit_intercept=True):
    """For each weight, by the SVD of columns of equal length."""
    table = design(X, fit_intercept)
    lengths = np.linalg.norm(table, axis=0)
    null = scipy.linalg.null_space(table / np.where(lengths, lengths, 1), rcond=1e-11)
    return (abs(null) > 1e-8).any(axis=1)


def on_independent_columns(X, y, weight=None, robust=False, fit_intercept=True):
    """statsmodels on a basis of the columns, with NaN for the weights that are not unique."""
    table, is_nan = design(X, fit_intercept), not_unique(X, fit_intercept)
    lengths = np.linalg.norm(table, axis=0)
    lengths[lengths == 0] = 1
    upper, order = scipy.linalg.qr(table / lengths, mode="r", pivoting=True)
    basis = order[: np.count_nonzero(abs(upper.diagonal()) > 1e-10)]
    expected = np.full((table.shape[1], 6), np.nan)
    scaled = (table / lengths)[:, basis]
    expected[basis] = by_statsmodels(scaled, y, weight, robust, fit_intercept=False)
    expected[:, [0, 1, 4, 5]] /= lengths[:, None]
    expected[is_nan] = np.nan
    return expected


def exact_errors(X, y, robust):
    """In rational arithmetic, with an intercept."""
    rational = np.vectorize(Fraction, otypes=[object])
    table, y = rational(design(X, True)), rational(y)
    n, d = table.shape
    system = np.hstack([table.T @ table, table.T])
    for j in range(d):  # Gauss-Jordan elimination
        system[j] /= system[j, j]
        for i in set(range(d)) - {j}:
            system[i] -= system[i, j] * system[j]
    influences = system[:, d:]
    squares = (y - table @ (influences @ y)) ** 2
    noise = squares * n if robust else np.full(n, squares.sum())
    return (influences**2 @ noise / (n - d)).astype(float) ** 0.5


def ames(reference_data):
    table = pd.read_csv(reference_data / "tables/AmesHousing.csv").drop(columns=["Order", "PID"])
    table = table.dropna(subset=table.select_dtypes("number").columns)
    return table, table.pop("SalePrice")
