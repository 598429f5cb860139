"""A cost function on a data set: all that runs at different rates can share."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from fastgd._data import Data
from fastgd._data.compression import compressed_rows
from fastgd._data.data import GradientPass, T
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.step import Objective
from fastgd._options import Settings


class Landscape:
    """Runs hold the intercept at `centre`: the column means if they centre, otherwise zero."""

    def __init__(self, data: Data, settings: Settings) -> None:
        self.data, self.settings, self.statistics = data, settings, data.statistics()
        self.shared: dict[str, Any] = {}
        d, mean, variance = data.d, self.statistics.mean, self.statistics.variance
        factor, fit_intercept = settings.loss_factor, settings.fit_intercept

        norm, l2, l1, centre, inverse_scale, offset, inverse_spread = aligned_zeros(7, d + 2)
        norm[: d + fit_intercept] = factor / self.statistics.weight
        l2[:d], l1[:d] = settings.l2, settings.l1
        self.is_centred = settings.standardize or settings.self_tuning
        if fit_intercept:
            (centre if self.is_centred else offset)[:d] = mean[:d]
        inverse_scale[: d + 1] = 1
        if settings.standardize and not settings.self_tuning:
            np.divide(1, np.sqrt(variance[:d]), inverse_scale[:d], where=variance[:d] > 0)

        square = variance if fit_intercept else variance + mean * mean
        self.target_spread = float(square[d] ** 0.5 or abs(mean[d]) or 1.0)
        square = factor * square + l2[: d + 1]
        square[d] = factor * fit_intercept
        self.spread = np.sqrt(square)  # how far each weight moves the fit, once centred
        np.divide(1, self.spread, inverse_spread[: d + 1], where=square > 0)
        self.objective = Objective(
            norm=norm,
            l2=l2,
            l1=l1,
            centre=centre,
            inverse_scale=inverse_scale,
            mean=offset,
            inverse_spread=inverse_spread,
            cost_norm=factor / self.statistics.weight / 2,
            d=d,
            has_l1=settings.l1 > 0,
            is_standardized=settings.standardize,
        )

    @functools.cached_property
    def _reduced(self) -> tuple[GradientPass, Objective]:
        rows = compressed_rows(self.data, self.objective.centre)
        norm, factor = self.data.zeros(), self.settings.loss_factor
        norm[: rows.d + self.settings.fit_intercept] = factor / rows.n
        objective = self.objective._replace(norm=norm, cost_norm=factor / rows.n / 2)
        return rows.gradient_pass(None, None, not self.settings.self_tuning), objective

    def source(self, engine: str, huber_delta: float | None) -> tuple[GradientPass, Objective]:
        """Where an engine gets its sums, and the objective that turns them into a cost."""
        if engine != "fused":
            return self._reduced
        centre = self.objective.centre if self.is_centred else None
        return self.data.gradient_pass(
            centre, huber_delta, not self.settings.self_tuning
        ), self.objective

    def threshold(self, settings: Settings) -> float:
        """`tol` as a squared distance of the fitted values from their best. Negative: off."""
        if settings.tol == 0:
            return -1.0
        # Outliers inflate the spread of y, but not the Huber gradient.
        spread = min(self.target_spread, settings.huber_delta or np.inf)
        return settings.loss_factor * (settings.tol * spread) ** 2

    def from_user(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """Weights as a run holds them."""
        return np.append(coef, intercept + (coef * self.objective.centre[: len(coef)]).sum())

    def penalty(self, coef: np.ndarray) -> float:
        l2, l1 = self.settings.l2, self.settings.l1
        if not (l2 or l1):
            return 0.0
        with np.errstate(over="ignore", invalid="ignore"):  # the run may have diverged
            return float((l2 / 2 * coef * coef + l1 * np.abs(coef)).sum())


def shared(function: Callable[[Landscape], T]) -> Callable[[Landscape], T]:
    """Work `function(landscape)` out once for each landscape."""

    @functools.wraps(function)
    def remembering(landscape: Landscape) -> T:
        if function.__name__ not in landscape.shared:
            landscape.shared[function.__name__] = function(landscape)
        return cast(T, landscape.shared[function.__name__])

    return remembering
