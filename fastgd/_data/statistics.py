"""What one pass tells of a data set, and how that of two is merged."""

from typing import Any, NamedTuple

import numpy as np

from fastgd._linalg.gram import fewest_rows
from fastgd._linalg.vectors import EPS


class Statistics(NamedTuple):
    """Weighted moments of the columns of `[X y]`, with ddof 0."""

    weight: float
    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray | None
    fingerprint: int
    mean_error: np.ndarray | float = 0.0  # what rounding took from `mean`

    def of_columns(self, columns: slice) -> "Statistics":
        """With the same fingerprint."""
        return self._replace(
            mean=self.mean[columns],
            variance=self.variance[columns],
            covariance=None if self.covariance is None else self.covariance[columns, columns],
            mean_error=np.broadcast_to(self.mean_error, len(self.mean))[columns],
        )


class RoughCovariance(NamedTuple):
    """That of `[X y]`. Entry i, j is off by less than `errors[i] * errors[j]`."""

    matrix: np.ndarray
    errors: np.ndarray


class Compression(NamedTuple):
    """All that a squared loss can see: `rows.T @ rows` is the covariance of `[X y]`.

    Unlike the covariance, the rows keep their digits where columns are nearly dependent.
    """

    weight: float
    mean: np.ndarray
    rows: np.ndarray
    mean_error: np.ndarray | float = 0.0


class CrossTabs(NamedTuple):
    """The Gram matrix of `[X y] - shift`, without the zeros between one category's own levels.

    Its entries are weighted sums. That category has a column here for each of its codes.
    """

    columns: np.ndarray  # all the others, in the order of the rows below. y is the last.
    gram: np.ndarray  # of those
    by_level: np.ndarray  # their products with the category's
    level_weights: np.ndarray


def merge_cross_tabs(a: CrossTabs, b: CrossTabs) -> CrossTabs:
    return CrossTabs(a.columns, *map(np.add, a[1:], b[1:]))


def without_rounding_noise(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A column that varies in its last bit alone is constant."""
    return np.where(variance > (EPS * mean) ** 2, variance, 0.0)


def _merge_means(a: Statistics | Compression, b: Statistics | Compression) -> tuple[Any, ...]:
    """Each part's share of the weight, the gap between their means, the mean and its error."""
    weight = a.weight + b.weight
    share_a, share_b = a.weight / weight, b.weight / weight
    apart = (b.mean - a.mean) + (b.mean_error - a.mean_error)
    heavier, towards = (a, share_b * apart) if share_a >= share_b else (b, -share_a * apart)
    shift = heavier.mean_error + towards
    mean = heavier.mean + shift
    return share_a, share_b, apart, mean, shift - (mean - heavier.mean)


def merge_statistics(a: Statistics, b: Statistics) -> Statistics:
    """The means and variances of two data sets together (Chan, Golub and LeVeque, 1979)."""
    if not a.weight or not b.weight:
        return a if a.weight else b
    share_a, share_b, apart, mean, error = _merge_means(a, b)
    variance = share_a * a.variance + share_b * b.variance + share_a * share_b * apart**2
    return Statistics(a.weight + b.weight, mean, variance, None, 0, error)


def merge_compressions(a: Compression, b: Compression, d: int) -> Compression:
    """The compression of two data sets together. The columns after the first d are targets."""
    if not a.weight or not b.weight:
        return a if a.weight else b
    share_a, share_b, apart, mean, error = _merge_means(a, b)
    parts = a.rows * share_a**0.5, b.rows * share_b**0.5, apart * (share_a * share_b) ** 0.5
    return Compression(a.weight + b.weight, mean, fewest_rows(np.vstack(parts), d), error)
