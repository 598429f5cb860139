"""The coordinates in which a run holds its weights, and the way to and from the user's."""

import enum
from typing import Any

import numpy as np

from fastgd._data.statistics import Statistics
from fastgd._kernels.buffers import aligned_zeros
from fastgd._kernels.cost import uncentre
from fastgd._kernels.gradient import sums_length
from fastgd._linalg.vectors import add_inner_exactly


class Scaling(enum.Enum):
    """The columns as the descent sees them. Without an intercept they are never centred."""

    AS_GIVEN = enum.auto()
    CENTRED = enum.auto()
    STANDARDIZED = enum.auto()


def spreads(
    mean_square: np.ndarray, fit_intercept: bool, multiple: float, l2: float
) -> tuple[np.ndarray, np.ndarray]:
    """`Coordinates.spread` and its inverse, from the mean squares of the columns of `[X y]`."""
    curvature = multiple * mean_square + l2
    curvature[-1] = multiple * fit_intercept
    spread = np.sqrt(curvature)
    return spread, np.divide(1, spread, np.zeros(len(spread)), where=spread > 0)


def target_spread(mean_square: Any, mean: Any) -> Any:
    """The root of the mean square, or else the size of the mean, or else 1. Arrays too."""
    size = abs(mean) + (mean == 0)
    return mean_square**0.5 + (mean_square == 0) * size


class Coordinates:
    """Runs hold the coefficients in the user's units, and then the intercept at `centre`.

    Each array has an entry for each of those weights.

    Attributes:
        centre: The column means if the run centres, and otherwise zeros.
        offset: The column means less `centre`; zeros without an intercept.
        inverse_scale: The optimizer acts on `weights / inverse_scale`.
        spread: How far each weight moves the fit, once centred: the root of its curvature.
        inverse_spread: Frees a gradient of units. It is zero for a weight that moves nothing.
        padded: `centre`, `offset`, `inverse_scale` and `inverse_spread`, for kernels.
        target_spread: The scale of y, to which `tol` is relative.
    """

    def __init__(
        self,
        statistics: Statistics,
        scaling: Scaling,
        fit_intercept: bool,
        multiple: float,
        l2: float,
    ) -> None:
        mean, variance = statistics.mean, statistics.variance
        self._is_centred = fit_intercept and scaling is not Scaling.AS_GIVEN
        self.padded = aligned_zeros(4, sums_length(len(mean) - 1))
        unpadded = self.padded[:, : len(mean)]
        self.centre, self.offset, self.inverse_scale, self.inverse_spread = unpadded
        if self._is_centred:
            self.centre[:-1] = mean[:-1]
        elif fit_intercept:
            self.offset[:-1] = mean[:-1]

        self.inverse_scale[:] = 1
        if scaling is Scaling.STANDARDIZED:
            deviation = np.sqrt(variance[:-1])
            np.divide(1, deviation, self.inverse_scale[:-1], where=deviation > 0)

        mean_square = variance if fit_intercept else variance + mean * mean
        self.target_spread: float = target_spread(mean_square.item(-1), mean.item(-1))
        self.spread, self.inverse_spread[:] = spreads(mean_square, fit_intercept, multiple, l2)

    @property
    def column_means(self) -> np.ndarray:
        """Where the intercept is independent of the coefficients; zeros if there is none."""
        return self.centre if self._is_centred else self.offset

    def from_user(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        weights = np.empty(len(self.centre))
        weights[:-1], weights[-1] = coef, intercept
        if self._is_centred:
            weights[-1] += (coef * self.centre[:-1]).sum()
        return weights

    def convert_to_user(self, table: np.ndarray) -> None:
        """In place, for rows of weights."""
        if self._is_centred:
            uncentre(table, self.centre)

    def to_user(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The coefficients and the intercept."""
        table = np.array([weights])
        self.convert_to_user(table)
        return table[0, :-1], table.item(-1)

    # Large offsets cancel in those sums. These two round once, for the last digits of a fit.

    def from_user_exactly(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        return np.append(coef, add_inner_exactly(intercept, coef, self.centre[:-1]))

    def exact_intercept(self, weights: np.ndarray) -> float:
        return add_inner_exactly(weights[-1], -weights[:-1], self.centre[:-1])
