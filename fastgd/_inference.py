"""Standard errors, t-tests and confidence intervals for a least-squares fit.

With H the weighted mean of `x @ x.T` over the centred rows, the coefficients have the covariance
`inverse(H) * mean squared error / degrees of freedom`. The robust form is the sandwich HC1
(MacKinnon and White, 1985).
"""

import functools
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastgd import _checks, _cost_model
from fastgd._data.data import Block, Data
from fastgd._interrupts import holding_interrupts
from fastgd._inverses import Inverse, allowed_error, inverse_of
from fastgd._kernels.losses import HALF_SQUARED
from fastgd._linalg.vectors import EPS, inner, norm
from fastgd._objective import Objective, Scaling
from fastgd._objective.hessian import Hessian
from fastgd._options import DEFAULTS, LOSSES
from fastgd._prediction import matching_data
from fastgd._provenance import FINGERPRINT_ALGORITHM
from fastgd._run import Run, weight_names
from fastgd._solvers.finishing import can_refine

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = "coef", "stderr", "t", "p", "low", "high"
_NEAR_ENOUGH = 1e-6  # standard errors: a run that ends so near the best fit stands for it
_NEARLY_EXACT = 1e-6  # residuals so far below the spread of y may be all that rounding leaves


class TooWideError(ValueError):
    """The one refusal of a run's own data that `obstacle` cannot foresee."""


def obstacle(result: Run) -> str | None:
    """Why this fit has no standard errors. None if it has."""
    settings = result._settings
    if settings.l1 or settings.l2:
        return "it has a penalty, which biases the coefficients. Fit without l1 and l2"
    if LOSSES[settings.loss].class_name != "Squared":
        return f"it is not least squares, since its loss is {settings.loss!r}. Leave the loss out"
    if not result.converged:
        advice = "" if settings.optimizer == "auto" else ". Use the untuned fit(X, y)"
        return f"it has not converged: its status is '{result.status}'{advice}"
    return None


def inference(
    result: Run, X: Any, y: Any, sample_weight: Any, robust: bool, level: float
) -> "pd.DataFrame":
    """See `Result.inference`."""
    robust = _checks.flag("robust", robust)
    if not 0 < _checks.at_least_zero("level", level) < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    if reason := obstacle(result):
        raise ValueError(f"this fit has no standard errors: {reason}")
    data = _training_data(result, X, y, sample_weight)
    fit_intercept = result._settings.fit_intercept
    objective = Objective(data, HALF_SQUARED, fit_intercept=fit_intercept, scaling=Scaling.CENTRED)

    in_use: Any = slice(None)
    if (occupied := objective.occupied_columns()) is not None:
        objective, in_use = objective.on_columns(occupied), np.append(occupied, data.d)
    _refuse_too_wide(objective.hessian)
    weights = np.append(result.coef, result.intercept)
    estimates = _estimates(objective, weights[in_use], robust)

    table = np.full((len(weights), len(_COLUMNS)), np.nan)
    table[in_use] = _tests_and_intervals(estimates, level)
    table = np.vstack([table[-1], table[:-1]]) if fit_intercept else table[:-1]
    return _as_frame(table, weight_names(result), {"level": float(level), "robust": robust})


def _training_data(result: Run, X: Any, y: Any, sample_weight: Any) -> Data:
    provenance = result._provenance
    if provenance.algorithm != FINGERPRINT_ALGORITHM:
        raise ValueError(
            f"this fit knows its data by the fingerprint {provenance.algorithm!r}, which this "
            "fastgd cannot take. Upgrade fastgd, or fit again"
        )
    if provenance.is_weighted and sample_weight is None:
        raise ValueError("inference needs the training data, and that had sample_weight: pass it")
    data = matching_data(X, y, sample_weight, result._encoding, result._settings.n_threads)
    # The first pass takes along the Gram matrix, unless it may find most columns empty.
    with_gram = not data.is_sparse and data.is_tall and _cost_model.can_factor(data)
    if data.statistics(with_gram).fingerprint != provenance.fingerprint:
        raise ValueError(
            "inference needs the training data, and X, y or sample_weight differs from it. "
            "The rows must be in the same order, and as dense, sparse or chunked as they were"
        )
    return data


def _refuse_too_wide(hessian: Hessian) -> None:
    data = hessian.data
    if not (_cost_model.can_factor(data) or hessian.by_levels):
        raise TooWideError(
            f"standard errors need a factor of all {data.d:,} columns on {data.n:,} rows, "
            "which is too large: fit fewer columns or levels"
        )


class _Estimates(NamedTuple):
    """For the coefficients and then the intercept. Both are NaN for one that is not unique."""

    weights: np.ndarray
    stderr: np.ndarray
    degrees_of_freedom: int


def _estimates(objective: Objective, weights: np.ndarray, robust: bool) -> _Estimates:
    data, centre = objective.data, objective.hessian.centre[:-1]
    inverse = inverse_of(objective.hessian)
    has_intercept = objective.fit_intercept and inverse.determines(centre)
    is_unique = np.append(~inverse.undetermined(), has_intercept)
    count = inverse.rank + objective.fit_intercept
    spare = data.n - count  # as in statsmodels, rows of weight zero count
    stderr = np.full(len(weights), np.nan)
    if is_unique.any():
        weights, rmse = _best_fit(objective, inverse, weights)
        if spare > 0 and not _only_interpolates(objective, rmse, count):
            is_exact = rmse <= EPS**2 * objective.coordinates.target_spread  # nothing to weigh by
            if robust and not is_exact:
                variances = _robust_variances(objective, inverse, weights, rmse)
            else:
                variances = np.append(inverse.diagonal(), 1 + inner(centre, inverse.solve(centre)))
            stderr[is_unique] = rmse * np.sqrt(variances[is_unique] / spare)
    return _Estimates(np.where(is_unique, weights, np.nan), stderr, spare)


def _best_fit(
    objective: Objective, inverse: Inverse, weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights, moved there if a loose `tol` left them short of the best; the best's RMSE."""
    step, decrement, error = _newton_step(objective, inverse, weights)
    of_default_tol = objective.threshold(DEFAULTS["tol"])
    if decrement > max(of_default_tol, _NEAR_ENOUGH**2 * error / objective.data.n):
        weights = weights - np.append(*objective.coordinates.to_user(step))
        _, decrement, error = _newton_step(objective, inverse, weights)
    return weights, max(error - decrement, 0.0) ** 0.5


def _newton_step(
    objective: Objective, inverse: Inverse, weights: np.ndarray
) -> tuple[np.ndarray, float, float]:
    """By one pass: the step, what it gains, and the mean squared error before it."""
    data, coordinates = objective.data, objective.coordinates
    total = data.statistics().weight
    centred = coordinates.from_user_exactly(weights[:-1], weights[-1])
    gradient, error = data.gradient_pass(HALF_SQUARED, coordinates.centre)(centred).divided_by(
        total
    )

    # Each residual is rounded as its terms are, and those errors average out over the rows.
    rounding = EPS * norm(centred * coordinates.spread) / data.n**0.5
    has_cancelled = rounding > allowed_error(data) * error**0.5
    if has_cancelled and can_refine(objective, objective.hessian.whole):
        terms = data.extended_sums(weights, coordinates.centre)[: len(weights) + 1]
        means = np.array([math.fsum(row) for row in terms.tolist()]) / total
        gradient, error = means[:-1], means[-1]

    step = np.append(inverse.solve(gradient[:-1]), gradient[-1] * objective.fit_intercept)
    return step, inner(gradient, step), error


def _only_interpolates(objective: Objective, rmse: float, count: int) -> bool:
    """Whether no more rows have any weight than so many parameters can fit exactly."""
    data = objective.data
    if not data.is_weighted or rmse > _NEARLY_EXACT * objective.coordinates.target_spread:
        return False
    return bool(data.map_reduce(lambda block: np.count_nonzero(block.weight), np.add) <= count)


def _robust_variances(
    objective: Objective, inverse: Inverse, weights: np.ndarray, rmse: float
) -> np.ndarray:
    """In units of the mean squared error over the degrees of freedom."""
    data, centre = objective.data, objective.hessian.centre
    mean_weight = data.statistics().weight / data.n
    reweighed = data.select(None, functools.partial(_squared_scores, weights, rmse, mean_weight))
    of_coef = inverse.sandwich_diagonal(reweighed)
    of_intercept = math.nan
    if objective.fit_intercept:  # each row moves it through the mean, and through the coefficients
        influence = np.append(-inverse.solve(centre[:-1]), 1.0)
        of_intercept = reweighed.gram_product(centre)(influence).twice_loss
    return np.append(of_coef, of_intercept) * (reweighed.statistics().weight / data.n)


def _squared_scores(
    weights: np.ndarray, rmse: float, mean_weight: float, block: Block
) -> np.ndarray:
    """`(weight * residual)**2`, free of units. Rounding cannot leave them all zero."""
    sizes = np.abs(block.residuals(weights[:-1], weights[-1]))
    sizes += EPS * rmse
    sizes *= block.weight
    sizes /= rmse * mean_weight
    return np.square(sizes, out=sizes)


@functools.cache
def _student_t() -> tuple[Any, Any]:
    """Its distribution function, and the inverse of that. A plain fit does not wait for them."""
    with holding_interrupts():
        from scipy.special import stdtr, stdtrit

    return stdtr, stdtrit


def _tests_and_intervals(estimates: _Estimates, level: float) -> np.ndarray:
    """A column for each of `_COLUMNS`."""
    stdtr, stdtrit = _student_t()
    weights, stderr, degrees_of_freedom = estimates
    degrees_of_freedom = max(degrees_of_freedom, 1)  # without any, each `stderr` is NaN
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no errors
        t = weights / stderr
    p = 2 * stdtr(degrees_of_freedom, -np.abs(t))
    margin = -stdtrit(degrees_of_freedom, (1 - level) / 2) * stderr
    return np.array([weights, stderr, t, p, weights - margin, weights + margin]).T


def _as_frame(table: np.ndarray, names: list[str], attributes: dict[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame(table, names, _COLUMNS, copy=False)
    frame.attrs = attributes  # for the headings of reports and pictures
    return frame
