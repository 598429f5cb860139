"""`fastgd.curvature`."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastgd import _options
from fastgd._checks import positive
from fastgd._cost_model import step_seconds
from fastgd._data import as_data
from fastgd._objective.spectrum import decay, modes_seconds
from fastgd._plan import objective_of

_ACCEPTED = ("loss", "l2", "fit_intercept", "standardize", "sample_weight", "n_threads")
# An answer may take about so many seconds, and so many passes over the data besides.
_SECONDS, _LEAST_PASSES = 3, 300
_MOST_PASSES = 5000  # beyond these, the tridiagonal problem of Lanczos's method grows slow itself
_LARGEST_CONDITION = 1e32  # about the square of 1 / epsilon: float64 resolves no larger one


@dataclasses.dataclass(frozen=True)
class Curvature:
    """What the shape of the cost allows plain, full-batch descent.

    `smallest` and `largest` are the extreme eigenvalues of the Hessian. Zero eigenvalues are
    left out: along them the weights never move, and have no need to. So are those that lie
    within the rounding of the type in which X came.
    """

    smallest: float
    largest: float

    @property
    def max_learning_rate(self) -> float:
        """Descent is stable below this rate: `2 / largest`."""
        return 2 / self.largest

    @property
    def best_learning_rate(self) -> float:
        """The rate at which the slowest direction shrinks fastest: `2 / (smallest + largest)`."""
        return 2 / (self.smallest + self.largest)

    @property
    def condition_number(self) -> float:
        """`largest / smallest`. The steps that descent needs grow in proportion to it."""
        return self.largest / self.smallest

    def iterations_to_converge(
        self, learning_rate: float, tol: float = _options.DEFAULTS["tol"]
    ) -> float:
        """The steps that shrink the error by the factor `tol` in every direction.

        A whole number, or infinity for an unstable rate.
        """
        rate, tol = positive("learning_rate", learning_rate), positive("tol", tol)
        slowest = decay(rate * np.array([self.smallest, self.largest])).max()
        return max(math.ceil(math.log(tol) / slowest), 0) if slowest < 0 else math.inf


def curvature(X: Any, **options: Any) -> Curvature:
    """The stable and the best learning rates for `X`, and how hard it is to descend on.

    Takes the options of `fit` that shape the cost: `loss`, `l2`, `fit_intercept`,
    `standardize` and `sample_weight`, and also `n_threads`. Where an exact answer would take
    long (thousands of columns), `smallest` is an estimate from above, which may miss an
    eigenvalue below 1e-12 of the largest.

    Example:
        >>> round(curvature([1, 2, 3, 4]).max_learning_rate, 4)
        0.2395
    """
    given = _options.parse(options)
    unused = [name for name in options if name not in _ACCEPTED]
    if unused:
        raise ValueError(f"curvature takes only {', '.join(_ACCEPTED)}; not {unused[0]}")
    settings = _options.Settings(**given)
    data = as_data(X, None, options.get("sample_weight"), settings.n_threads)
    objective = objective_of(settings, data)

    pass_seconds = step_seconds(data)
    seconds = _SECONDS + _LEAST_PASSES * pass_seconds
    is_exact = modes_seconds(data, objective.has_uneven_ridge) <= seconds
    data.statistics(with_covariance=is_exact and data.is_tall)
    if is_exact:
        smallest, largest = objective.spectrum.exact_extremes()
    else:
        passes = min(int(seconds / pass_seconds), _MOST_PASSES)
        smallest, largest = objective.spectrum.estimated_extremes(passes)
    if not largest:
        raise ValueError("X is all zeros, so the cost is flat")
    return Curvature(max(smallest, largest / _LARGEST_CONDITION), largest)
