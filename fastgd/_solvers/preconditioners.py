"""Approximate inverses of the Hessian, for the self-tuning descent and the test of convergence."""

import numpy as np
from scipy.linalg import lapack

from fastgd._engines.choice import SHORTEST_UP_TO, can_factor, factor_seconds, step_seconds
from fastgd._engines.landscape import Landscape, shared
from fastgd._inputs import Data
from fastgd._inputs.dense import Dense
from fastgd._inputs.hessian import (
    Factor,
    cholesky,
    factor_lower,
    hessian_product,
    pivoted_qr,
    solve_lower,
)
from fastgd._inputs.reduction import by_qr
from fastgd._linalg.vectors import inner

_CHEAP_PASSES = 25  # conjugate directions need about so many, even on easy data
_MAX_CONDITION = 1e12  # beyond this, Cholesky is too poor even as a preconditioner
_MAX_ROW_CONDITION = 1e9
_MAX_RIDGED_COLUMNS = 2000


def factor_passes(data: Data) -> float:
    return factor_seconds(data) / (step_seconds(data) + 3e-5)


def factors_at_once(data: Data) -> bool:
    """Whether to factor without first trying conjugate directions."""
    if data.n <= SHORTEST_UP_TO and not data.is_sparse:
        return can_factor(data)
    return factor_passes(data) <= (_CHEAP_PASSES if data.n > data.d else 0)


class RowSpace:
    """For wide data, where the products of rows are the smaller matrix."""

    def __init__(
        self, rows: np.ndarray, lower: np.ndarray, ridged: np.ndarray, condition: float
    ) -> None:
        self._rows, self._lower, self._ridged, self.condition = rows, lower, ridged, condition

    def _through(self, vector: np.ndarray, *factors: np.ndarray) -> np.ndarray:
        by_row = np.einsum("ij,j->i", self._rows, vector)
        for lower in factors:
            by_row = solve_lower(lower, by_row)
        return np.einsum("i,ij->j", by_row, self._rows)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        return self._through(gradient, self._lower, self._ridged)

    def shortest(self, coef: np.ndarray) -> np.ndarray:
        rest = coef - self._through(coef, self._lower)
        return coef - (rest - self._through(rest, self._lower))  # twice, for the lost digits


def _row_space(rows: np.ndarray, ridge: float, data: Data) -> RowSpace | None:
    count, width = rows.shape
    transposed = Dense(rows.T, np.zeros(width), None, data.labels, data.n_threads)
    row_products = transposed.products(np.zeros(count))
    lower, ridged = row_products.copy(), row_products + ridge * np.eye(count)
    if not (factor_lower(lower) and (not ridge or factor_lower(ridged))):
        return None
    reciprocal = lapack.dpocon(lower.T, np.abs(row_products).sum(axis=0).max())[0]
    if reciprocal * _MAX_ROW_CONDITION < 1:
        return None
    return RowSpace(rows, lower, ridged if ridge else lower, 1 / reciprocal)


def products(landscape: Landscape) -> np.ndarray:
    """The Hessian of half the mean squared residual, by the coefficients, once centred."""
    summary, d = landscape.data.summary(with_covariance=True), landscape.data.d
    assert summary.covariance is not None
    if landscape.settings.fit_intercept:
        return summary.covariance[:d, :d]
    return summary.covariance[:d, :d] + summary.mean[:d, None] * summary.mean[:d]


def _means(landscape: Landscape) -> np.ndarray:
    if landscape.is_centred:
        return landscape.objective.centre
    centre, d = landscape.data.zeros(), landscape.data.d
    centre[:d] = landscape.summary.mean[:d] * landscape.settings.fit_intercept
    return centre


@shared
def exact_inverse(landscape: Landscape) -> Factor | RowSpace | None:
    """Inverts `products` plus the ridge; None if that would not fit in memory."""
    data, settings, d = landscape.data, landscape.settings, landscape.data.d
    ridge = settings.l2 / settings.loss_factor
    if not can_factor(data):
        return None
    if data.n > d:
        hessian = products(landscape) + ridge * np.eye(d) if ridge else products(landscape)
        if factor := cholesky(data, hessian, _means(landscape), _MAX_CONDITION):
            return factor
    rows = by_qr(data).rows[:, :d]
    if not settings.fit_intercept:
        rows = np.vstack([landscape.summary.mean[:d], rows])
    if 0 < len(rows) <= d and data.n <= d and (space := _row_space(rows, ridge, data)):
        return space
    if ridge:
        if d > _MAX_RIDGED_COLUMNS and data.n <= d:
            return None  # the answer is unique, and conjugate directions will find it sooner
        rows = np.vstack([rows, ridge**0.5 * np.eye(d)])
    return pivoted_qr(rows, landscape.summary)


def newton_step(
    landscape: Landscape, inverse: Factor | RowSpace, gradient: np.ndarray
) -> np.ndarray:
    """The inverse Hessian times a gradient whose intercept is measured at the means."""
    step = gradient.copy()
    step[:-1] = inverse.solve(gradient[:-1])
    return step / 2 if landscape.settings.loss == "mse" else step


def is_well_conditioned(landscape: Landscape, passes: int) -> bool:
    """Whether scaled columns are far from dependent, shown within so many passes."""
    data = landscape.data
    # More rows only add curvature, so the first ones are proof enough if they pass.
    head = data.first_rows(max(data.n // 8, min(8 * data.d, data.n // 2), 3 * data.d))
    if head.n < 0.6 * data.n and _finds_zero(landscape, head, passes):
        return True
    return _finds_zero(landscape, data, passes)


def _finds_zero(landscape: Landscape, data: Data, passes: int) -> bool:
    """Set conjugate gradients a problem whose answer is known: from a random point, find zero.

    A small gradient proves little, for along nearly dependent columns it is small anywhere.
    """
    d, settings = data.d, landscape.settings
    product = hessian_product(data, _means(landscape))
    scale = landscape.objective.inverse_spread[: d + 1].copy()
    scale[d] = 0

    def hessian_times(vector: np.ndarray) -> np.ndarray:
        coef = vector * scale
        return scale * (settings.loss_factor * product(coef)[: d + 1] + settings.l2 * coef)

    error = np.random.default_rng(0).standard_normal(d + 1) * (scale > 0)
    start, goal = inner(error, error), 1e-5  # a hidden direction would keep about 1
    heading = gradient = hessian_times(error)
    size = inner(gradient, gradient)
    for done in range(1, passes):
        change = hessian_times(heading)
        if not (curvature := inner(heading, change)) > 1e-3 * inner(heading, heading):
            return False
        error, gradient = error - size / curvature * heading, gradient - size / curvature * change
        if (left := inner(error, error)) < goal:
            return True
        if done >= 2 and left > start * (goal / start) ** (done / passes):
            return False  # too slow to arrive in time
        size, earlier = inner(gradient, gradient), size
        heading = gradient + size / earlier * heading
    return False
