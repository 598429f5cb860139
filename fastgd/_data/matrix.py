"""What dense and sparse matrices have in common: above all, how their statistics are taken."""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastgd._data.checks import LARGEST, SMALLEST, refuse_bad_cells, refuse_magnitude
from fastgd._data.convert import Labels
from fastgd._data.local import Local
from fastgd._data.statistics import Statistics, without_rounding_noise
from fastgd._kernels.gram import centre_gram
from fastgd._kernels.statistics import ShiftedSums
from fastgd._linalg.vectors import EPS

_TYPICAL_ROWS = 7  # the median of so many is near the mean, even beside a few outliers
_WEIGHED_ROWS = 1024  # from which those are drawn by weight
_MOST_CANCELLATION = 256  # a shift may cost a variance 8 of its bits
_MOST_SHIFTS = 3  # each gains nearly 16 digits, so this only ends the search on a constant column


class Matrix(Local):
    """Data whose columns are all numbers."""

    @abc.abstractmethod
    def shifted_sums(self, shift: np.ndarray, with_gram: bool) -> ShiftedSums:
        """One pass over `[X y] - shift`."""

    @abc.abstractmethod
    def typical_row(self) -> np.ndarray:
        """Medians of a few rows of `[X y]`: near the means, and exact for a constant column."""

    @abc.abstractmethod
    def _take_columns(self, columns: np.ndarray) -> Any:
        """These columns of X, in the form that the constructor takes."""

    def _on_columns(self, columns: np.ndarray | None, weight: np.ndarray | None) -> Local:
        X = self.X if columns is None else self._take_columns(columns)
        return type(self)(X, self.y, weight, Labels(), self.n_threads)

    def _typical_rows(self) -> slice | np.ndarray:
        """Evenly spaced by weight, since rows without any may be unlike the others."""
        if self.sample_weight is not None:
            stride = math.ceil(self.n / _WEIGHED_ROWS)
            so_far = self.sample_weight[::stride].astype(float).clip(0, LARGEST).cumsum()
            if so_far[-1] > 0:  # not NaN either: the weights are not checked yet
                shares = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS
                return stride * so_far.searchsorted(shares * so_far[-1])
        return slice(0, self.n, math.ceil(self.n / _TYPICAL_ROWS))

    def compute_statistics(self, with_covariance: bool) -> Statistics:
        sums_about = functools.partial(self.shifted_sums, with_gram=with_covariance)
        statistics, _ = self.statistics_from(sums_about, self.typical_row())
        return statistics

    def statistics_from(
        self, sums_about: Callable[[np.ndarray], ShiftedSums], shift: np.ndarray
    ) -> tuple[Statistics, ShiftedSums]:
        """The shifted-data algorithm (Chan, Golub and LeVeque, 1983), and its last sums."""
        for attempt in range(1, _MOST_SHIFTS + 1):
            sums = sums_about(shift)
            self._check_sums(sums)
            if sums.weight == 0:
                return Statistics(0.0, shift, 0 * shift, None, sums.fingerprint), sums
            offset, square, size = sums.moments / sums.weight
            variance = square - offset * offset
            cancelled = np.count_nonzero(variance < square / _MOST_CANCELLATION)
            if not cancelled or attempt == _MOST_SHIFTS:
                break
            shift = shift + offset  # it was far from the mean, so start again from the mean itself

        mean = shift + offset
        mean_error = offset - (mean - shift)
        least_spread = max(variance.min(), 0) ** 0.5
        if least_spread <= max(SMALLEST, EPS * np.abs(mean).max()):  # rare, so checked at once
            self._check_magnitudes(mean, size)
            variance = without_rounding_noise(variance, mean)
        covariance = sums.gram
        if covariance is not None:
            centre_gram(covariance, sums.weight, offset)
            if np.count_nonzero(variance) < len(variance):
                is_constant = variance == 0
                covariance[is_constant] = covariance[:, is_constant[: self.d + 1]] = 0
        found = Statistics(sums.weight, mean, variance, covariance, sums.fingerprint, mean_error)
        return found, sums

    def _check_sums(self, sums: ShiftedSums) -> None:
        """Any bad cell spoils the sums, so the cells are searched only then."""
        weight, squares = sums.weight, sums.moments[1]
        has_usable_weight = SMALLEST < weight < LARGEST
        if has_usable_weight and squares.max() < LARGEST**2 * weight:
            return
        refuse_bad_cells(self.blocks_of_rows(), self.labels)
        if has_usable_weight:
            refuse_magnitude(~(squares < LARGEST**2 * weight), self.labels)
        if weight != 0:  # one chunk of many may have none
            raise ValueError(f"sample_weight adds up to {weight:.3g}: rescale it")

    def _check_magnitudes(self, mean: np.ndarray, mean_deviation: np.ndarray) -> None:
        magnitude = np.where(mean_deviation > 0, mean_deviation, np.abs(mean))
        is_tiny = (magnitude > 0) & (magnitude < SMALLEST)
        is_beyond = is_tiny | (np.abs(mean) > LARGEST)
        if is_beyond.any():
            refuse_magnitude(is_beyond, self.labels)
