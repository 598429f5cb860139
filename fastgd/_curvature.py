"""`fastgd.curvature`."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastgd import _options
from fastgd._checks import positive
from fastgd._cost_model import step_seconds
from fastgd._data import as_data
from fastgd._inputs import new_encoding
from fastgd._kernels.optimizers import GradientDescent, Recurrence
from fastgd._objective.spectrum import modes_seconds
from fastgd._objective.stability import log_shrinkage, mean_square_limit, noise_share
from fastgd._plan import objective_of, optimizer_of

_OF_COST = "loss", "l2", "fit_intercept", "standardize", "sample_weight", "categories"
_ACCEPTED = *_OF_COST, "optimizer", "momentum", "batch_size", "n_threads"
# An answer may take about so many seconds, and so many passes over the data besides.
_SECONDS, _LEAST_PASSES = 3, 300
_MOST_PASSES = 5000  # beyond these, the tridiagonal problem of Lanczos's method grows slow itself
_PLAIN = tuple(GradientDescent.recurrence)
_TRISECTIONS = 90  # they leave a machine epsilon of the bracket
_LARGEST_CONDITION = 1e32  # about the square of 1 / epsilon: float64 resolves no larger one


@dataclasses.dataclass(frozen=True)
class Curvature:
    """What the shape of the cost allows the chosen optimizer and batch size.

    `smallest` and `largest` are the extreme eigenvalues of the Hessian. Zero eigenvalues are
    left out: along them the weights never move, and have no need to. So are those that lie
    within the rounding of the type in which X came. `eigenvalues` has them all, largest first,
    or is None where they would take long to find.
    """

    smallest: float
    largest: float
    eigenvalues: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    _recurrence: tuple[float, ...] = dataclasses.field(default=_PLAIN, repr=False)
    _limit: float | None = dataclasses.field(default=None, repr=False)  # None: plain descent's
    _is_batched: bool = dataclasses.field(default=False, repr=False)

    @property
    def max_learning_rate(self) -> float:
        """Descent is stable below this rate: `2 / largest` if it is plain and takes all rows.

        For mini-batches it is the limit of stability in the mean square.
        """
        return self._limit or 2 / self.largest

    @property
    def best_learning_rate(self) -> float:
        """The rate at which the slowest direction shrinks fastest.

        For plain descent that is `2 / (smallest + largest)`. Mini-batches get at most half of
        their limit, beyond which the noise grows faster than the progress.
        """
        most = self.max_learning_rate / 2 if self._is_batched else self.max_learning_rate
        if self._recurrence == _PLAIN:
            return min(2 / (self.smallest + self.largest), most)
        low, high = 0.0, most
        for _ in range(_TRISECTIONS):
            lower, higher = low + (high - low) / 3, high - (high - low) / 3
            low, high = (
                (lower, high) if self._slowest(lower) > self._slowest(higher) else (low, higher)
            )
        return low

    def _slowest(self, rate: float) -> float:
        pull = rate * np.array([self.smallest, self.largest])
        return float(log_shrinkage(Recurrence(*self._recurrence), pull).max())

    @property
    def condition_number(self) -> float:
        """`largest / smallest`. The steps that descent needs grow in proportion to it."""
        return self.largest / self.smallest

    def iterations_to_converge(
        self, learning_rate: float, tol: float = _options.DEFAULTS["tol"]
    ) -> float:
        """The steps that shrink the error by the factor `tol` in every direction.

        A whole number, or infinity for an unstable rate. For mini-batches it is the error of the
        expected weights. With momentum it is the long-run rate, and near critical damping a run
        takes up to a fifth longer.
        """
        rate, tol = positive("learning_rate", learning_rate), positive("tol", tol)
        slowest = self._slowest(rate) if rate < self.max_learning_rate else 0.0
        return max(math.ceil(math.log(tol) / slowest), 0) if slowest < 0 else math.inf


def curvature(X: Any, **options: Any) -> Curvature:
    """The stable and the best learning rates for `X`, and how hard it is to descend on.

    Takes the options of `fit` that shape the cost: `loss`, `l2`, `fit_intercept`,
    `standardize`, `sample_weight` and `categories`. It also takes `optimizer`, `momentum` and
    `batch_size`, to which the rates then belong, and `n_threads`. Where an exact answer would take
    long (thousands of columns), `smallest` is an estimate from above, which may miss an eigenvalue
    below 1e-12 of the largest. The limit of mini-batches is then an estimate too.

    Example:
        >>> round(curvature([1, 2, 3, 4]).max_learning_rate, 4)
        0.2395
    """
    given = _options.parse(options)
    unused = [name for name in options if name not in _ACCEPTED]
    if unused:
        raise ValueError(f"curvature takes only {', '.join(_ACCEPTED)}; not {unused[0]}")
    is_named = given.get("optimizer", "auto") != "auto"
    settings = _options.new_settings(given if is_named else given | {"optimizer": "gd"})
    optimizer = optimizer_of(settings)
    if optimizer.recurrence is None:
        raise ValueError(
            f"optimizer={settings.optimizer!r} has no stable limit that follows from the curvature"
        )
    rule = new_encoding(options, settings)
    data = as_data(X, None, options.get("sample_weight"), settings.n_threads, encoding=rule)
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
    share = noise_share(data.n, settings.batch_size or data.n, with_replacement=False)
    limit = optimizer.stability_limit / largest
    if share:
        limit = min(mean_square_limit(objective, optimizer, share, seconds), limit)
    return Curvature(
        smallest=max(smallest, largest / _LARGEST_CONDITION),
        largest=largest,
        eigenvalues=objective.spectrum.eigenvalues() if is_exact else None,
        _recurrence=tuple(optimizer.recurrence),
        _limit=limit,
        _is_batched=share > 0,
    )
