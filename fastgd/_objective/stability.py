"""How fast linear steps shrink an error, and the rate at which mini-batches stop shrinking it.

Each batch has a Hessian of its own, and its difference from the whole one adds noise in proportion
to the error. Steps are *stable in the mean square* while that noise, once the optimizer has
gathered it up, is smaller than the error that caused it. For plain descent this is the condition of
Mulayoff and Michaeli, "Exact mean square linear stability analysis for SGD" (2024).
"""

import functools

import numpy as np

from fastgd import _cost_model
from fastgd._data.data import Block
from fastgd._kernels.optimizers import Optimizer, Recurrence
from fastgd._objective.objective import Objective
from fastgd._objective.spectrum import decay

_LEAST_ITERATIONS, _MOST_ITERATIONS = 8, 200  # of the power method, which usually needs about five
_SETTLED = 1e-7  # a relative change of the limit
_BISECTIONS = 40  # they leave twelve digits of the bracket


def log_shrinkage(recurrence: Recurrence, pull: np.ndarray) -> np.ndarray:
    """For each `rate * eigenvalue`, the log of the spectral radius of a step's matrix."""
    at_one, determinant = _characteristic(recurrence, pull)
    # The roots, taken from 1 so that a slow one keeps its digits, have this sum and product.
    total, product = 1 - determinant + at_one, at_one
    discriminant = total**2 - 4 * product
    larger = (total + np.sqrt(discriminant.clip(0))) / 2
    with np.errstate(divide="ignore"):
        if_complex = np.log(np.abs(determinant)) / 2
    return np.where(
        discriminant < 0, if_complex, np.maximum(decay(larger), decay(product / larger))
    )


def _characteristic(recurrence: Recurrence, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The characteristic polynomial of a step's matrix, at 1 and at 0."""
    of_gradient, of_velocity, beta = recurrence
    lag = of_velocity - of_gradient * beta
    return pull * (of_gradient + lag), beta + pull * lag


def _response(recurrence: Recurrence, rate: float, eigenvalues: np.ndarray) -> np.ndarray:
    """The lasting covariance of two modes' errors, for each unit of that of their gradients' noise.

    It is the inner product of their impulse responses, in a form that does not cancel.
    """
    of_gradient, of_velocity, beta = recurrence
    lag = of_velocity - of_gradient * beta
    at_one, determinant = _characteristic(recurrence, rate * eigenvalues)
    in_step = 1 - np.outer(determinant, determinant)
    shortfall = at_one[:, None] - np.outer(determinant, at_one)
    both = shortfall + shortfall.T
    numerator = (of_gradient + lag) ** 2 * in_step - of_gradient * lag * both
    return rate**2 * numerator / (in_step * both - shortfall * shortfall.T)


def noise_share(n: int, size: int, with_replacement: bool) -> float:
    """The variance of the mean of a batch, as a share of that of one of the `n` rows."""
    if with_replacement:
        return 1 / size
    return (n - size) / (size * (n - 1)) if size < n else 0.0


def stable_limit(objective: Objective, optimizer: Optimizer) -> float:
    """The largest rate at which full-batch descent does not blow up."""
    largest = objective.spectrum.largest
    return optimizer.stability_limit / largest if largest else np.inf


def mean_square_limit(
    objective: Objective, optimizer: Optimizer, share: float, seconds: float
) -> float:
    """For independent batches with this `noise_share`. Exact, if so many seconds allow."""
    full_limit = stable_limit(objective, optimizer)
    if not share or full_limit == np.inf:
        return full_limit
    recurrence = optimizer.recurrence
    iterations = min(
        int(seconds / _cost_model.fourth_moment_seconds(objective.data)), _MOST_ITERATIONS
    )
    if (
        recurrence
        and iterations >= _LEAST_ITERATIONS
        and objective.spectrum.has_modes_within(seconds)
    ):
        return _by_power_method(objective, recurrence, share, full_limit, iterations)
    # This is exact for plain descent on Gaussian columns of one size.
    of_rows = optimizer.gain * objective.spectrum.typical_of_a_row / 2
    return 1 / ((1 - share) / full_limit + share * of_rows)


def _by_power_method(
    objective: Objective, recurrence: Recurrence, share: float, full_limit: float, iterations: int
) -> float:
    """Find the covariance of errors that keeps itself up, and the rate at which it does."""
    modes, data, l2 = objective.spectrum.modes, objective.data, objective.penalty.l2
    # Fourth powers would overflow, so the largest eigenvalue is the unit.
    unit = modes.singular.max()
    eigenvalues, full_limit = (modes.singular / unit) ** 2, full_limit * unit**2
    directions = modes.right * objective.coordinates.inverse_scale / unit
    of_ridge = l2**0.5 * directions[:, :-1]
    of_loss = np.diag(eigenvalues) - of_ridge @ of_ridge.T
    mean_weight = data.statistics().weight / data.n
    directions *= (objective.loss.multiple / mean_weight) ** 0.5
    intercepts = directions[:, -1] * objective.fit_intercept
    fourth_moment = functools.partial(
        _fourth_moment, objective.coordinates.centre, directions, intercepts
    )

    covariance, limit = np.eye(len(eigenvalues)), full_limit
    for _ in range(iterations):
        moment = (
            data.map_reduce_dense(functools.partial(fourth_moment, covariance), np.add) / data.n
        )
        noise = share * (moment - of_loss @ covariance @ of_loss)
        cause = (covariance * noise).sum()
        if not cause > _SETTLED**2 * share * (covariance * moment).sum():
            break  # the rows are all alike
        low, high = 0.0, full_limit  # for the rate at which the Rayleigh quotient is 1
        for _ in range(_BISECTIONS):
            rate = (low + high) / 2
            effect = (noise**2 * _response(recurrence, rate, eigenvalues)).sum()
            low, high = (rate, high) if 0 <= effect < cause else (low, rate)
        has_settled, limit = abs(high - limit) < _SETTLED * limit, high
        if has_settled:
            break
        covariance = noise * _response(recurrence, low, eigenvalues)
        covariance /= np.abs(covariance).max()
    return float(limit / unit**2)


def _fourth_moment(
    centre: np.ndarray,
    directions: np.ndarray,
    intercepts: np.ndarray,
    covariance: np.ndarray,
    block: Block,
) -> np.ndarray:
    """The sum over the rows of `H @ covariance @ H`, for each row's own Hessian H, in the modes."""
    rows = (block.dense() - centre[:-1]) @ directions[:, :-1].T + intercepts
    rows *= np.sqrt(block.weight)[:, None]
    factors = np.einsum("ij,ij->i", rows @ covariance, rows)
    return (rows.T * factors) @ rows
